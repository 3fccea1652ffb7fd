"""Checks a caller's arrays against the model's tensors."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library
from ._errors import ArgumentError, DTypeError

# One array, or a sequence with one for each argument of `forward`.
Inputs = ArrayLike | Sequence[ArrayLike]

_DTYPES = (np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.bool_))


@dataclass(frozen=True)
class Tensor:
    """A weight, or one row of an input, target or output."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def describe(tensors: _library.Tensors) -> tuple[Tensor, ...]:
    return tuple(
        Tensor(item.name.decode(), tuple(item.shape[: item.rank]), _DTYPES[item.type])
        for item in tensors.items[: tensors.count]
    )


def _stored(tensor: Tensor) -> np.dtype[Any]:
    """The library keeps a bool in four bytes."""
    return _DTYPES[1] if tensor.dtype == np.bool_ else tensor.dtype


def empty(tensor: Tensor, *rows: int) -> NDArray[Any]:
    return np.empty((*rows, *tensor.shape), _stored(tensor))


def view(tensor: Tensor, array: NDArray[Any]) -> _library.Array:
    return _library.Array(array.ctypes.data, array.size, _DTYPES.index(tensor.dtype))


def views(
    tensors: Sequence[Tensor], arrays: Sequence[NDArray[Any]]
) -> "ctypes.Array[_library.Array]":
    return (_library.Array * len(tensors))(*map(view, tensors, arrays))


def conform(tensor: Tensor, given: object, *, has_rows: bool) -> NDArray[Any]:
    """Dense, and of the tensor's dtype. Only plain Python numbers are ever rounded."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ArgumentError(f"`{tensor.name}` is not an array: {error}") from None
    if tensor.dtype.kind == "f":
        is_plain = not hasattr(given, "dtype") and array.dtype.kind in "fiu"
        fits = is_plain or array.dtype.type == np.float32
    else:
        fits = array.dtype.kind in ("b" if tensor.dtype.kind == "b" else "iu")
    if not fits:
        raise DTypeError(
            f"`{tensor.name}` must be {tensor.dtype}, not {array.dtype}; "
            f"convert it with `.astype(np.{tensor.dtype})`"
        )
    if array.shape[has_rows:] != tensor.shape or array.ndim < has_rows:
        wanted = ", ".join(["rows"] * has_rows + [str(size) for size in tensor.shape])
        raise ArgumentError(
            f"`{tensor.name}` must have the shape [{wanted}], not {list(array.shape)}"
        )
    if tensor.dtype.kind == "i" and array.size and not np.can_cast(array.dtype, np.int32):
        for bound in (int(array.min()), int(array.max())):
            if not -(2**31) <= bound < 2**31:
                raise ArgumentError(f"`{tensor.name}` holds {bound}, which is beyond int32")
    return np.require(array, _stored(tensor), ["C", "A"])


@dataclass(frozen=True)
class Rows:
    """The inputs and then, if there is one, the target, as the library takes them."""

    tensors: tuple[Tensor, ...]
    arrays: list[NDArray[Any]]
    input_count: int

    @classmethod
    def of(
        cls, inputs: tuple[Tensor, ...], x: Inputs, target: Tensor | None = None, y: object = None
    ) -> Self:
        given: list[object] = [x]
        if len(inputs) > 1:
            if not isinstance(x, tuple | list) or len(x) != len(inputs):
                raise ArgumentError(f"the model takes a tuple of {len(inputs)} inputs")
            given = list(x)
        tensors = (*inputs, target) if target else inputs
        arrays = [
            conform(tensor, values, has_rows=True)
            for tensor, values in zip(tensors, [*given, y], strict=False)
        ]
        for tensor, array in zip(tensors, arrays, strict=True):
            if len(array) != len(arrays[0]):
                raise ArgumentError(
                    f"`{tensors[0].name}` has {len(arrays[0])} rows, "
                    f"but `{tensor.name}` has {len(array)}"
                )
        return cls(tensors, arrays, len(inputs))

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, members: slice | NDArray[np.uint32]) -> Self:
        return type(self)(self.tensors, [array[members] for array in self.arrays], self.input_count)

    def arguments(self) -> tuple[object, ...]:
        """They point into these rows, which must outlive the call."""
        arrays = views(self.tensors, self.arrays)
        return len(self), arrays, self.input_count, *arrays[self.input_count :]
