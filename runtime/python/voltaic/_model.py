import ctypes
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray

from . import _arrays
from ._arrays import Inputs, Rows
from ._errors import ArgumentError, Interrupted, StateError, UnsupportedError
from ._fit import Callback, Fit, Hook, hooks_of
from ._library import FilePath, ModelInfo, Owner, call, to_integer, to_text
from ._state import Handle, Metrics, MetricSums, Signature, State, pieces

_CHECKPOINT_MAGIC = b"VTCK"


class Model:
    """A library made by `voltaic compile`. It holds code; a `State` holds the weights.

    `threads` defaults to the physical cores, and `device` (cpu, cuda or auto) to the script's.
    Neither changes a result.
    """

    def __init__(
        self, library: FilePath, *, threads: int | None = None, device: str | None = None
    ) -> None:
        count = 0 if threads is None else to_integer(threads, "threads", 1)
        self._owner = Owner("model", "model_load", to_text(library), count, to_text(device or ""))
        info = ctypes.POINTER(ModelInfo)()
        call("model_info", self._owner, ctypes.byref(info))
        self._info: ModelInfo = info.contents

        self.name: str = self._info.name.decode()
        self.device: str = self._info.device.decode()
        self.precision: str = self._info.precision.decode()
        self.batch: int = self._info.batch
        self.inputs = _arrays.describe(self._info.inputs)
        self.target = next(iter(_arrays.describe(self._info.targets)), None)
        self.outputs = _arrays.describe(self._info.outputs)
        self.weights = _arrays.describe(self._info.weights)
        self._signature = Signature(self.inputs, self.weights)

    def init(
        self, seed: int | None = None, *, weights: FilePath | Mapping[str, ArrayLike] | None = None
    ) -> State:
        """A state at step 0, with weights from a file or from arrays.

        By default it has those that the script loads, and draws the others from the seed.
        """
        seed = self._info.seed if seed is None else to_integer(seed, "seed", highest=2**63 - 1)
        if weights is not None and not isinstance(weights, Mapping):
            return self._state(Handle("state_from_weights", self._owner, seed, to_text(weights)))
        state = self._state(Handle("state_create", self._owner, seed))
        if weights is not None:
            return state.replace(weights=self._signature.conform(weights, whole=True))
        if self._info.embeds_weights:
            warnings.warn(
                "the weights inside the library serve only `predict(None, x)`, so this state's "
                "are new; to train on from them, give their file as `weights`",
                stacklevel=2,
            )
        return state

    def load(self, path: FilePath) -> State:
        """What `State.save` or a run wrote. Weights alone give a state at step 0."""
        if Path(path).is_file():
            with open(path, "rb") as file:
                if file.read(len(_CHECKPOINT_MAGIC)) == _CHECKPOINT_MAGIC:
                    return self._state(Handle("state_restore", self._owner, to_text(path)))
        return self.init(weights=path)

    def step(
        self, state: State, x: Inputs, y: ArrayLike, *, donate: bool = False
    ) -> tuple[State, Metrics]:
        """The state after one update on at most `batch` rows, and their metrics before it.

        `donate` spares a copy by updating in place. The old state can then no longer be used.
        """
        rows = self._rows_with_target(x, y)
        original = self._handle_of(state)
        handle = state._take(donate=donate)
        sums = MetricSums()
        try:
            handle.measure("step", rows, sums)
            return self._state(handle), sums.means()
        except (ArgumentError, StateError, UnsupportedError):
            # These come before anything has changed.
            state._held = original
            raise
        except KeyboardInterrupt:
            if donate:
                raise Interrupted(self._state(handle)) from None
            raise

    def fit(
        self,
        state: State,
        x: Inputs,
        y: ArrayLike,
        *,
        epochs: int | None = None,
        steps: int | None = None,
        shuffle: bool | None = None,
        validation: tuple[Inputs, ArrayLike] | None = None,
        callbacks: Iterable[Callback | Hook] = (),
    ) -> tuple[State, list[Metrics]]:
        """Trains until the state has had `epochs` or `steps` in all, so it resumes a later state.

        The defaults are the script's. Returns the last state, and the metrics of each epoch.
        """
        rows = self._rows_with_target(x, y)
        if validation is not None and not (
            isinstance(validation, tuple | list) and len(validation) == 2
        ):
            raise ArgumentError("`validation` must be a pair `(x, y)` of rows that are held out")
        held_out = None if validation is None else self._rows_with_target(*validation)
        hooks = hooks_of(callbacks)
        shuffles = bool(self._info.shuffles if shuffle is None else shuffle)
        handle = self._handle_of(state).copy()
        call("set_rows", handle, len(rows), shuffles)
        total = self._total_steps(handle.info.steps_per_epoch, epochs, steps)
        if self._info.stops_early and not any(hooks):
            raise ArgumentError(
                "`fit` does not apply the script's `early_stopping`; give it a callback that keeps "
                "the best state and returns True to stop, or remove that line"
            )
        self._warn_of_script(handle.info.step, total, len(rows), held_out is not None)

        call("set_length", handle, total, handle.info.steps_per_epoch)
        if self._info.standardizes and not handle.info.knows_scale:
            call("measure_inputs", handle, *rows.arguments()[:3])
        return Fit(self._signature, handle, rows, held_out, self.batch, shuffles, *hooks).run()

    def evaluate(self, state: State, x: Inputs, y: ArrayLike) -> Metrics:
        """The metrics of any number of rows."""
        return self._handle_of(state).evaluate(self._rows_with_target(x, y), self.batch)

    def predict(self, state: State | None, x: Inputs) -> Any:
        """An array with a row for each of x's, or a tuple of them if `forward` returns a list.

        With no state, it uses the weights that `compile --weights` has put into the library.
        """
        source = ("predict", self._owner) if state is None else ("infer", self._handle_of(state))
        rows = Rows.of(self.inputs, x)
        if not self.outputs:
            raise UnsupportedError(f"`{self.name}` was compiled without `infer`")
        results = [_arrays.empty(tensor, len(rows)) for tensor in self.outputs]
        for piece in pieces(len(rows), self._info.infer_batch):
            part = rows[piece.members]
            outputs = _arrays.views(self.outputs, [result[piece.members] for result in results])
            with piece:
                call(*source, *part.arguments(), outputs, len(outputs))
        typed: list[NDArray[Any]] = [
            result.astype(tensor.dtype, copy=False)
            for tensor, result in zip(self.outputs, results, strict=True)
        ]
        return typed[0] if len(typed) == 1 else tuple(typed)

    def __repr__(self) -> str:
        return f"<voltaic.Model {self.name} on {self.device}>"

    def _state(self, handle: Handle) -> State:
        return State(self._signature, handle)

    def _handle_of(self, state: State) -> Handle:
        if not isinstance(state, State):
            raise TypeError(f"the first argument must be a State, not {type(state).__name__}")
        if state._signature is not self._signature:
            raise ArgumentError("that state is another model's; `save` it, and `load` it here")
        return state._handle

    def _rows_with_target(self, x: Inputs, y: ArrayLike) -> Rows:
        if self.target is None:
            raise UnsupportedError(
                f"`{self.name}` can only infer, because its script has no `train` for it"
            )
        return Rows.of(self.inputs, x, self.target, y)

    def _total_steps(self, per_epoch: int, epochs: int | None, steps: int | None) -> int:
        if epochs is None and steps is None:
            epochs, steps = self._info.epochs, self._info.steps if self._info.steps >= 0 else None
        elif epochs is not None and steps is not None:
            raise ArgumentError("give `epochs` or `steps`, not both")
        if steps is None:
            steps = per_epoch * to_integer(epochs or 0, "epochs")
        return to_integer(steps, "steps")

    def _warn_of_script(self, taken: int, total: int, rows: int, validates: bool) -> None:
        rest = rows % self.batch
        lacks_code = self._info.whole_batches and rest not in (0, self._info.short_batch)
        fate = "left out" if self._info.drops_last else "filled up with the rows before it"
        cases = {
            f"the model cannot pad a last batch of {rest}, so it is {fate}; "
            f"a script whose dataset has {rows} rows has code for that size": lacks_code,
            f"the state has had {taken} steps, and `fit` is to end at {total}; "
            "`epochs` and `steps` count from step 0": 0 < taken >= total,
            "`fit` trains on all its rows, whatever the script's `val_split`; "
            "pass others as `validation`": self._info.validates and not validates,
        }
        for message, applies in cases.items():
            if applies:
                warnings.warn(message, stacklevel=3)
