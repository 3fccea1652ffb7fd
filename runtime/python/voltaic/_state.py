import ctypes
import os
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays
from ._arrays import Inputs, Rows, Tensor
from ._errors import ArgumentError, DTypeError, StateError
from ._library import FINGERPRINT_SIZE, FilePath, Owner, StateInfo, call, to_integer, to_text

Metrics = dict[str, float]

# Python handles Ctrl-C between calls, so one call covers only so many batches.
BATCHES_PER_CALL = 8


class MetricSums:
    """Adds up the metrics of several calls."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, float]] = {}

    def add(self, info: StateInfo) -> None:
        for metric in info.metrics[: info.metric_count]:
            name = metric.name.decode()
            total, weight = self._sums.get(name, (0.0, 0.0))
            is_mean = metric.weight != 0
            self._sums[name] = (
                (total + metric.sum, weight + metric.weight) if is_mean else (metric.value, 1.0)
            )

    def means(self) -> Metrics:
        return {name: total / weight for name, (total, weight) in self._sums.items() if weight}


class Handle(Owner):
    """A state of the library, which changes in place."""

    def __init__(self, maker: str, *arguments: object) -> None:
        super().__init__("state", maker, *arguments)
        info = ctypes.POINTER(StateInfo)()
        call("state_info", self, ctypes.byref(info))
        self.info: StateInfo = info.contents
        # Another thread's call would move the metrics before they are read.
        self._reading = threading.Lock()

    def copy(self) -> "Handle":
        return Handle("state_copy", self)

    def measure(self, function: str, rows: Rows, *sums: MetricSums) -> None:
        with self._reading:
            call(function, self, *rows.arguments())
            for one in sums:
                one.add(self.info)

    def evaluate(self, rows: Rows, batch: int) -> Metrics:
        sums = MetricSums()
        for piece in pieces(max(len(rows), 1), batch):
            with piece:
                self.measure("evaluate", rows[piece.members], sums)
        return sums.means()


class Piece:
    """The rows of one call. The library numbers them from 1, so an error is told where they lie."""

    def __init__(self, members: slice | NDArray[np.uint32]) -> None:
        self.members = members

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and (named := re.search(r"\brow (\d+)", str(error))):
            members, place = self.members, int(named[1]) - 1
            index = members.start + place if isinstance(members, slice) else members[place]
            error.add_note(f"that row is at index {index} of the arrays")


def pieces(rows: int, batch: int) -> Iterator[Piece]:
    size = batch * BATCHES_PER_CALL
    return (Piece(slice(first, first + size)) for first in range(0, rows, size))


class Signature:
    """What a state needs to know of its model."""

    def __init__(self, inputs: tuple[Tensor, ...], weights: tuple[Tensor, ...]) -> None:
        self.inputs = inputs
        self.weights = {tensor.name: tensor for tensor in weights}

    def conform(self, given: Mapping[str, ArrayLike], *, whole: bool) -> dict[str, NDArray[Any]]:
        """Names every fault at once."""
        faults = [f"`{name}` is missing" for name in self.weights if whole and name not in given]
        arrays = {}
        for name in given:
            try:
                if name not in self.weights:
                    raise ArgumentError(f"the model has no `{name}`")
                arrays[name] = _arrays.conform(self.weights[name], given[name], has_rows=False)
            except (ArgumentError, DTypeError) as error:
                faults.append(str(error))
        if faults:
            raise ArgumentError("\n  ".join(["the weights do not fit the model:", *faults]))
        return arrays


class State:
    """Weights, optimizer state, key and step count. It never changes. `Model.init` makes one."""

    __slots__ = ("__weakref__", "_held", "_is_shared", "_signature")

    def __init__(self, signature: Signature, handle: Handle, *, is_shared: bool = False) -> None:
        self._signature = signature
        self._held: Handle | None = handle
        # Others may hold the same handle, so a donation must not change it.
        self._is_shared = is_shared

    @property
    def _handle(self) -> Handle:
        if self._held is None:
            raise StateError("this state was donated; use the one that the call returned")
        return self._held

    def _take(self, *, donate: bool) -> Handle:
        """A handle that the caller may change."""
        if not donate or self._is_shared:
            return self._handle.copy()
        handle, self._held = self._handle, None
        return handle

    @property
    def step(self) -> int:
        """The steps taken."""
        return int(self._handle.info.step)

    @property
    def skipped_steps(self) -> int:
        """How many of them `on_nonfinite skip` has skipped."""
        return int(self._handle.info.skipped_steps)

    @property
    def seed(self) -> int:
        return int(self._handle.info.seed)

    @property
    def fingerprint(self) -> str:
        """What the command line prints for these weights."""
        text = ctypes.create_string_buffer(FINGERPRINT_SIZE)
        call("fingerprint", self._handle, text, FINGERPRINT_SIZE)
        return text.value.decode()

    @property
    def weights(self) -> Mapping[str, NDArray[Any]]:
        """Read-only copies by name, each made when it is asked for."""
        return _Weights(self)

    def replace(
        self,
        *,
        weights: Mapping[str, ArrayLike] | None = None,
        lr: float | None = None,
        total_steps: int | None = None,
        steps_per_epoch: int | None = None,
        statistics_of: Inputs | None = None,
    ) -> Self:
        """A state that differs in some weights, a constant `lr`, the length that a schedule is
        told, or the inputs whose statistics `standardize` applies."""
        arrays = self._signature.conform(weights or {}, whole=False)
        handle = self._handle.copy()
        for name, array in arrays.items():
            values = _arrays.view(self._signature.weights[name], array)
            call("set_weight", handle, name.encode(), values)
        if lr is not None:
            call("set_lr", handle, float(lr))
        if total_steps is not None:
            steps = to_integer(total_steps, "total_steps")
            call("set_length", handle, steps, handle.info.steps_per_epoch)
        if steps_per_epoch is not None:
            steps = to_integer(steps_per_epoch, "steps_per_epoch", 1)
            call("set_length", handle, handle.info.total_steps, steps)
        if statistics_of is not None:
            rows = Rows.of(self._signature.inputs, statistics_of)
            call("measure_inputs", handle, *rows.arguments())
        return type(self)(self._signature, handle)

    def save(self, path: FilePath) -> None:
        """Writes a checkpoint of everything or, to a `.safetensors` name, the weights alone."""
        is_weights = os.fspath(path).lower().endswith(".safetensors")
        call("save_weights" if is_weights else "state_save", self._handle, to_text(path))

    def __copy__(self) -> Self:
        return self.replace()

    def __deepcopy__(self, memo: object) -> Self:
        return self.replace()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a state cannot be pickled; use `state.save` and `model.load`")

    def __repr__(self) -> str:
        return f"<voltaic.State at step {self.step}>" if self._held else "<voltaic.State, donated>"


class _Weights(Mapping[str, NDArray[Any]]):
    def __init__(self, state: State) -> None:
        self._state = state

    def __getitem__(self, name: str) -> NDArray[Any]:
        tensor = self._state._signature.weights[name]
        array = _arrays.empty(tensor)
        call("get_weight", self._state._handle, name.encode(), _arrays.view(tensor, array))
        array = array.astype(tensor.dtype, copy=False)
        array.flags.writeable = False
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._state._signature.weights)

    def __len__(self) -> int:
        return len(self._state._signature.weights)
