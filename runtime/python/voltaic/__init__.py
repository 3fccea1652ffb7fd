"""Train and run Voltaic models on NumPy arrays.

model = voltaic.compile("net.vt")
state = model.init(seed=0)
state, metrics = model.step(state, x, y)
"""

from ._arrays import Tensor
from ._compile import compile
from ._errors import (
    ArgumentError,
    BadIndexError,
    CompileError,
    DeviceError,
    DTypeError,
    Error,
    FileError,
    Interrupted,
    NonFiniteError,
    OutOfMemoryError,
    StateError,
    UnsupportedError,
)
from ._fit import Callback
from ._model import Model
from ._state import Metrics, State

__version__ = "0.3.0"

__all__ = [
    "ArgumentError",
    "BadIndexError",
    "Callback",
    "CompileError",
    "DTypeError",
    "DeviceError",
    "Error",
    "FileError",
    "Interrupted",
    "Metrics",
    "Model",
    "NonFiniteError",
    "OutOfMemoryError",
    "State",
    "StateError",
    "Tensor",
    "UnsupportedError",
    "compile",
]
