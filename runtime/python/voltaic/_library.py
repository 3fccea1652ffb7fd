"""voltaic.h in ctypes, which releases the interpreter lock for each call."""

import ctypes
import functools
import operator
import os
import shutil
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, ArgumentError, Error

FilePath = str | os.PathLike[str]

API_MAJOR = 1
API_MINOR = 3
FINGERPRINT_SIZE = 65


class Array(ctypes.Structure):
    """Both `voltaic_input_t` and `voltaic_output_t`."""

    _fields_ = (("data", c_void_p), ("length", c_size_t), ("type", c_int))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("length", c_size_t),
    )


class Tensors(ctypes.Structure):
    _fields_ = (("items", POINTER(Tensor)), ("count", c_size_t))


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ModelInfo(ctypes.Structure):
    _fields_ = (
        *_fields(c_char_p, "name graph_hash device"),
        *_fields(Tensors, "inputs targets outputs weights"),
        *_fields(c_int64, "batch infer_batch seed epochs steps"),
        *_fields(c_int, "whole_batches embeds_weights standardizes shuffles validates stops_early"),
        ("drops_last", c_int),
        ("short_batch", c_int64),
        ("precision", c_char_p),
    )


class Metric(ctypes.Structure):
    _fields_ = (("name", c_char_p), *_fields(c_double, "value sum weight"))


class StateInfo(ctypes.Structure):
    _fields_ = (
        *_fields(c_int64, "seed step skipped_steps total_steps steps_per_epoch"),
        ("lr", c_float),
        ("metrics", POINTER(Metric)),
        ("metric_count", c_size_t),
        ("knows_scale", c_int),
    )


_BATCH = (c_void_p, c_int64, POINTER(Array), c_size_t)
_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "model_load": (c_char_p, c_int, c_char_p, POINTER(c_void_p)),
    "model_info": (c_void_p, POINTER(POINTER(ModelInfo))),
    "state_create": (c_void_p, c_int64, POINTER(c_void_p)),
    "state_from_weights": (c_void_p, c_int64, c_char_p, POINTER(c_void_p)),
    "state_restore": (c_void_p, c_char_p, POINTER(c_void_p)),
    "state_copy": (c_void_p, POINTER(c_void_p)),
    "state_info": (c_void_p, POINTER(POINTER(StateInfo))),
    "state_save": (c_void_p, c_char_p),
    "save_weights": (c_void_p, c_char_p),
    "get_weight": (c_void_p, c_char_p, Array),
    "set_weight": (c_void_p, c_char_p, Array),
    "fingerprint": (c_void_p, c_char_p, c_size_t),
    "set_lr": (c_void_p, c_float),
    "set_length": (c_void_p, c_int64, c_int64),
    "measure_inputs": _BATCH,
    "step": (*_BATCH, Array),
    "evaluate": (*_BATCH, Array),
    "infer": (*_BATCH, POINTER(Array), c_size_t),
    "predict": (*_BATCH, POINTER(Array), c_size_t),
    "set_rows": (c_void_p, c_int64, c_int),
    "next_batch": (c_void_p, c_void_p, POINTER(c_size_t)),
}


@functools.cache
def prefix() -> Path:
    """The folder with Voltaic's `bin` and `lib`. The compiler and the library come from one."""
    if named := os.environ.get("VOLTAIC_PREFIX"):
        return Path(named).resolve()
    if program := shutil.which("voltaic") or shutil.which("voltaic-rt"):
        return Path(program).resolve().parent.parent
    raise Error(
        "this package calls an installed Voltaic, but `voltaic` is not on the PATH; install it, "
        "or set VOLTAIC_PREFIX to the folder that holds its `bin` and `lib`"
    )


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(f"{prefix()}/lib/libvoltaic.so.{API_MAJOR}")
    except OSError as error:
        raise Error(f"cannot load Voltaic's library: {error}") from None
    if library.voltaic_api_minor() < API_MINOR:
        raise Error(f"the Voltaic in {prefix()} is older than this package; update it")
    for name, arguments in _ARGUMENTS.items():
        getattr(library, f"voltaic_{name}").argtypes = arguments
    library.voltaic_error.restype = c_char_p
    library.voltaic_model_free.restype = library.voltaic_state_free.restype = None
    return library


def call(name: str, *arguments: object) -> None:
    library = _library()
    if status := getattr(library, f"voltaic_{name}")(*arguments):
        raise BY_STATUS.get(status, Error)(library.voltaic_error().decode(errors="replace"))


class Owner:
    """A model or a state of the library, which it frees when it goes."""

    def __init__(self, kind: str, maker: str, *arguments: object) -> None:
        self._as_parameter_ = c_void_p()
        self._free = functools.partial(
            getattr(_library(), f"voltaic_{kind}_free"), self._as_parameter_
        )
        call(maker, *arguments, ctypes.byref(self._as_parameter_))

    # Python drops an exception that is raised in a finalizer, Ctrl-C included, so this one runs
    # no bytecode. `tuple` is what it calls if the library did not load.
    _free: Any = tuple
    __del__ = property(operator.attrgetter("_free"))


def to_text(text: FilePath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ArgumentError(f"{text!r} holds a null character")
    return encoded


def to_integer(value: int, name: str, lowest: int = 0, highest: int = 2**31 - 1) -> int:
    """ctypes would wrap one that is too large."""
    if not lowest <= operator.index(value) <= highest:
        raise ArgumentError(f"`{name}` must be from {lowest} to {highest}, not {value}")
    return operator.index(value)
