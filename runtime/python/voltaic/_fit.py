"""Runs the callbacks of `Model.fit` between steps. The library chooses the batches."""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ._arrays import Rows
from ._errors import Interrupted
from ._library import call
from ._state import Handle, Metrics, MetricSums, Piece, Signature, State

Hook = Callable[[State, Metrics], bool | None]


class Callback:
    """Override either method. Returning True ends `fit`. The state is yours to keep."""

    def on_step(self, state: State, metrics: Metrics) -> bool | None:
        return None

    def on_epoch(self, state: State, metrics: Metrics) -> bool | None:
        """Also follows the last step, if that is within an epoch."""
        return None


def hooks_of(callbacks: Iterable[Callback | Hook]) -> tuple[list[Hook], list[Hook]]:
    """Those for each step, and those for each epoch, to which plain functions belong."""
    on_step: list[Hook] = []
    on_epoch: list[Hook] = []
    for callback in callbacks:
        if isinstance(callback, Callback):
            on_step.append(callback.on_step)
            on_epoch.append(callback.on_epoch)
        elif callable(callback):
            on_epoch.append(callback)
        else:
            raise TypeError(f"{callback!r} is neither a voltaic.Callback nor a function")
    return on_step, on_epoch


@dataclass
class Fit:
    signature: Signature
    handle: Handle
    rows: Rows
    validation: Rows | None
    batch: int
    shuffles: bool
    on_step: list[Hook]
    on_epoch: list[Hook]

    def run(self) -> tuple[State, list[Metrics]]:
        history: list[Metrics] = []
        stops = False
        try:
            while not stops and self.handle.info.step < self.handle.info.total_steps:
                stops = self._run_epoch(history)
        except KeyboardInterrupt:
            raise Interrupted(State(self.signature, self.handle, is_shared=True)) from None
        return State(self.signature, self.handle), history

    def _run_epoch(self, history: list[Metrics]) -> bool:
        epoch = self.handle.info.step // self.handle.info.steps_per_epoch
        sums = MetricSums()
        stops = False
        for piece in self._batches(epoch):
            latest = MetricSums()
            with piece:
                self.handle.measure("step", self.rows[piece.members], sums, latest)
            if stops := self._notify(self.on_step, latest.means()):
                break
        metrics = {"epoch": epoch + 1, "step": self.handle.info.step, **sums.means()}
        if self.validation is not None:
            held_out = self.handle.evaluate(self.validation, self.batch)
            metrics |= {f"val_{name}": value for name, value in held_out.items()}
        history.append(metrics)
        return self._notify(self.on_epoch, metrics) or stops

    def _batches(self, epoch: int) -> Iterator[Piece]:
        """Yields the rest of the epoch's batches, as the library chooses them."""
        indices, count = np.empty(self.batch, np.uint32), ctypes.c_size_t()
        end = min((epoch + 1) * self.handle.info.steps_per_epoch, self.handle.info.total_steps)
        address = indices.ctypes.data
        while self.handle.info.step < end:
            call("next_batch", self.handle, address, count)
            # Rows that stay in order are given to the step in place.
            first = int(indices[0])
            members = indices[: count.value] if self.shuffles else slice(first, first + count.value)
            yield Piece(members)

    def _notify(self, hooks: list[Hook], metrics: Metrics) -> bool:
        """Says whether to stop. The state is copied only if a callback has kept it."""
        if not hooks:
            return False
        state = State(self.signature, self.handle, is_shared=True)
        answers = [hook(state, dict(metrics)) for hook in hooks]
        kept = weakref.ref(state)
        del state
        if kept() is not None:
            self.handle = self.handle.copy()
        return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
