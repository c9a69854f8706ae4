"""The dtypes, and the functions about them."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.array import Array
from .._core.host import is_number
from .._trace.tracing import default_dtype, integer_range
from ._devices import Place, moved, unchanged
from ._operation import Operand, operation
from ._promotion import (
    COMPLEX,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMERIC,
    DType,
    check_dtype,
    check_keeps_imaginary,
    common_dtype,
    convert,
    kind,
    real_dtype,
)

__all__ = [
    "astype",
    "bool",
    "can_cast",
    "complex64",
    "complex128",
    "finfo",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

bool = np.dtype(np.bool_)
int8, int16, int32, int64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
uint8, uint16, uint32, uint64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
float16, float32, float64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
complex64, complex128 = np.dtype(np.complex64), np.dtype(np.complex128)

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": INTEGER,
    "real floating": FLOAT,
    "complex floating": COMPLEX,
    "numeric": NUMERIC,
}


@operation("x")
def _astype(x: Array, dtype: DType) -> Array:
    check_keeps_imaginary("astype", x.dtype, dtype)
    return convert(x, dtype)


def astype(x: Operand, dtype: DTypeLike, /, *, copy: builtins.bool = True, device: Place = None) -> Array:
    """`x` in another dtype. A float that an integer dtype cannot hold becomes its nearest bound, and NaN 0."""
    wanted = check_dtype("astype", dtype)
    if isinstance(x, Array) and x.dtype == wanted and not x.weak_type:
        return moved("astype", unchanged(x) if copy else x, device)
    return moved("astype", _astype(x, wanted), device)  # type: ignore[arg-type]


def _dtype_of(op: str, x: object) -> DType:
    return check_dtype(op, x.dtype if isinstance(x, Array | np.ndarray | np.generic) else x)  # type: ignore[arg-type]


def result_type(*arrays_and_dtypes: Operand | DTypeLike) -> DType:
    """The dtype that an operation on these gives. Python numbers count only by their kind."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: got nothing; want at least one array or dtype")
    strong: list[DType] = []
    weak: list[DType] = []
    for x in arrays_and_dtypes:
        if is_number(x):
            weak.append(default_dtype(x))  # type: ignore[arg-type]
        else:
            (weak if isinstance(x, Array) and x.weak_type else strong).append(_dtype_of("result_type", x))
    return common_dtype(strong, weak)


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> builtins.bool:
    """Whether promoting the two gives `to`."""
    wanted = check_dtype("can_cast", to)
    return common_dtype([_dtype_of("can_cast", from_), wanted], []) == wanted


def isdtype(dtype: DTypeLike, kind: DTypeLike | str | tuple[DTypeLike | str, ...]) -> builtins.bool:
    """Whether `dtype` is that dtype, is of a kind such as "integral", or is any of a tuple of these."""
    return _is_of(check_dtype("isdtype", dtype), kind)


def _is_of(dtype: DType, wanted: Any) -> builtins.bool:
    if isinstance(wanted, tuple):
        return True in [_is_of(dtype, item) for item in wanted]
    if not isinstance(wanted, str):
        return dtype == check_dtype("isdtype", wanted)
    if wanted not in _KINDS:
        raise ValueError(f"isdtype: the kind is {wanted!r}; want a dtype or one of {list(_KINDS)}")
    return kind(dtype) in _KINDS[wanted]


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's other name for `smallest_normal`."""
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """The limits of a floating dtype, or of a complex one's parts."""
    dtype = real_dtype(_dtype_of("finfo", type))
    if kind(dtype) not in INEXACT:
        raise ValueError(f"finfo: got the dtype {dtype}; want a real floating or complex one")
    if dtype.type.__module__ == "numpy":
        facts = np.finfo(dtype)
    else:
        import ml_dtypes  # noqa: PLC0415  (slow to import)

        facts = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return FloatInfo(
        facts.bits, float(facts.eps), float(facts.max), float(facts.min), float(facts.smallest_normal), dtype
    )


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of("iinfo", type)
    if kind(dtype) not in INTEGER:
        raise ValueError(f"iinfo: got the dtype {dtype}; want an integer one")
    low, high = integer_range(dtype)
    return IntegerInfo((high - low).bit_length(), high, low, dtype)
