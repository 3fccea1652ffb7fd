from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._state import State


class Error(Exception):
    """The base of Voltaic's exceptions."""


class CompileError(Error):
    """Its text is the compiler's."""


class ArgumentError(Error, ValueError):
    """A wrong shape, name or value."""


class DTypeError(Error, TypeError):
    """An array of the wrong dtype."""


class FileError(Error, OSError):
    """A file cannot be read or written, is damaged, or does not fit the model."""


class UnsupportedError(Error):
    """The model was not compiled for that."""


class StateError(Error):
    """The state was donated, or lacks the statistics of `standardize`."""


class BadIndexError(Error, IndexError):
    """The model met an index out of range."""


class NonFiniteError(Error, FloatingPointError):
    """A step made a NaN or an infinity."""


class OutOfMemoryError(Error, MemoryError):
    """The machine lacks the memory."""


class DeviceError(Error):
    """The GPU is absent or unfit, or has failed."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `fit` or a donating `step`. `state` is that after the last whole step."""

    def __init__(self, state: "State") -> None:
        super().__init__(f"after step {state.step}")
        self.state = state


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: FileError,
    3: UnsupportedError,
    4: StateError,
    5: BadIndexError,
    6: NonFiniteError,
    7: OutOfMemoryError,
    8: DeviceError,
}
