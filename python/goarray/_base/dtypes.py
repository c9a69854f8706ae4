"""The parts of an array's type: NumPy's dtypes, the runtime's codes for them, and shapes."""

import operator
from collections.abc import Iterable
from functools import cache
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import extension as ext

# What host values of these dtypes become with enable_x64 off.
_NARROWER = {"int64": np.int32, "uint64": np.uint32, "float64": np.float32, "complex128": np.complex64}


@cache
def _codes() -> dict[str, int]:
    return {name: code for code, name in enumerate(ext.decode(ext.native.facade_DTypeNames()), 1)}


def is_token(code: int) -> bool:
    return code == _codes()["token"]


@cache
def code_of(dtype: np.dtype[Any]) -> int:
    if dtype.name not in _codes():
        raise TypeError(
            f"the dtype {dtype} cannot be put on a device; want bool, an integer, a float or a complex "
            "type of at most 64 bits a component, one of ml_dtypes' types that XLA has, or for text, StringDType"
        )
    return _codes()[dtype.name]


@cache
def dtype_of(code: int) -> np.dtype[Any]:
    """The dtype for a code. A token looks like an empty array of bools, as in JAX."""
    return as_dtype("bool" if is_token(code) else list(_codes())[code - 1])


def as_dtype(like: DTypeLike) -> np.dtype[Any]:
    """`np.dtype` in native byte order, with the names of ml_dtypes too."""
    try:
        dtype = np.dtype(like)
    except TypeError:
        import ml_dtypes  # noqa: F401, PLC0415  (slow to import; it registers its names with NumPy)

        dtype = np.dtype(like)
    return dtype if dtype.isnative else dtype.newbyteorder()


def as_shape(sizes: Iterable[SupportsIndex]) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise TypeError(f"the shape is {sizes!r}; want a sequence of integers") from None
    if not all(0 <= size < 2**63 for size in shape):
        raise ValueError(f"the shape is {shape}; want sizes from 0 to 2**63 - 1")
    return shape


def type_string(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


def look_up(table: NDArray[Any], indexes: NDArray[Any]) -> NDArray[Any]:
    """The values of an array of strings, which is stored as indexes into a table."""
    values: NDArray[Any] = table[indexes.reshape(-1)].reshape(indexes.shape)
    values.flags.writeable = False
    return values
