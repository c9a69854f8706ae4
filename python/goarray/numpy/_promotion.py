"""Kinds of dtype, and type promotion: NumPy's rules, in which a weakly typed operand counts only by its kind."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._base.dtypes import as_dtype, code_of
from .._trace.tracing import Scalar, Tracer, apply, as_tracer, canonical
from ._operation import Operand

DType = np.dtype[Any]

# Sets of the letters that `kind` returns.
BOOL, INTEGER, FLOAT, COMPLEX = "b", "iu", "f", "c"
INEXACT, REAL, NUMERIC = FLOAT + COMPLEX, INTEGER + FLOAT, INTEGER + FLOAT + COMPLEX
ANY = BOOL + NUMERIC

_NAMES = {"b": "bool", "i": "signed integer", "u": "unsigned integer", "f": "real floating", "c": "complex"}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@functools.cache
def kind(dtype: DType) -> str:
    """NumPy's letter for a dtype's kind, for those of ml_dtypes too."""
    name = dtype.name
    return next((word[0] for word in ("bool", "uint", "int", "float", "complex") if word in name), dtype.kind)


def check_dtype(op: str, dtype: DTypeLike) -> DType:
    """A `dtype` argument as a dtype that a device has. Python's types mean the default dtypes."""
    try:
        if dtype is None:
            raise TypeError("the dtype is None; want one such as float32")
        found = canonical(dtype) if any(dtype is python for python in (int, float, complex)) else as_dtype(dtype)
        code_of(found)
    except TypeError as error:
        raise TypeError(f"{op}: {error}") from None
    return found


def require(op: str, dtype: DType, kinds: str) -> None:
    if kind(dtype) not in kinds:
        raise TypeError(f"{op}: got the dtype {dtype}; want a {' or '.join(_NAMES[letter] for letter in kinds)} one")


def check_same_kind(op: str, given: DType, wanted: DType) -> None:
    """Refuse a conversion to a lower kind, such as from floats to integers."""
    if _RANKS[kind(given)] > _RANKS[kind(wanted)]:
        raise TypeError(f"{op}: an array of {wanted} cannot hold {given}; convert one of them with astype first")


def check_keeps_imaginary(op: str, given: DType, wanted: DType) -> None:
    """Refuse a conversion from complex numbers to real ones."""
    if kind(given) == "c" and kind(wanted) not in "bc":
        raise TypeError(f"{op}: {wanted} cannot hold {given}; take real(x), imag(x) or abs(x) first")


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex one's parts. Any other is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if kind(dtype) == "c" else dtype


def index_dtype() -> DType:
    return canonical(int)


def _is_numpys(dtype: DType) -> bool:
    return dtype.type.__module__ == "numpy"


def _promote_pair(a: DType, b: DType) -> DType:
    if a == b:
        return a
    low, high = sorted((a, b), key=lambda dtype: _RANKS[kind(dtype)])
    if kind(low) == "b" or (kind(low) in INTEGER and kind(high) == "f" and not _is_numpys(high)):
        return high
    wider = {"i": np.int8, "u": np.uint8, "f": np.float32}
    common = np.promote_types(*(dtype if _is_numpys(dtype) else wider[kind(dtype)] for dtype in (a, b)))
    is_widened = kind(common) in INEXACT and all(kind(d) in INTEGER or real_dtype(d).itemsize < 8 for d in (a, b))
    return canonical(common) if is_widened else common


def common_dtype(strong: list[DType], weak: list[DType]) -> DType:
    if not strong or not weak:
        return functools.reduce(_promote_pair, strong or weak)
    firm, loose = common_dtype(strong, []), common_dtype(weak, [])
    if _RANKS[kind(loose)] <= _RANKS[kind(firm)]:
        return firm
    return _promote_pair(firm, np.dtype(np.complex64)) if kind(firm) == "f" else loose


def result_dtype(*operands: Operand) -> DType:
    tracers = list(map(as_tracer, operands))
    return common_dtype([x.dtype for x in tracers if not x.weak_type], [x.dtype for x in tracers if x.weak_type])


def convert(x: Operand, dtype: DTypeLike, *, weak_type: bool = False) -> Tracer:
    """`x` in that dtype. A Python int that does not fit it is an OverflowError.

    A complex number loses its imaginary part.
    """
    x, dtype = as_tracer(x), as_dtype(dtype)
    if isinstance(x, Scalar) and _RANKS[kind(x.dtype)] <= _RANKS[kind(dtype)]:
        value = x.value_as(dtype)
    elif x.dtype == dtype:
        value = x.value
    elif kind(x.dtype) == "c" and kind(dtype) == "b":
        value = hlo.compare(x.value, x.value.builder.constant(0, x.dtype, x.shape), "NE")
    else:
        value = hlo.convert(hlo.real(x.value) if kind(x.dtype) == "c" != kind(dtype) else x.value, dtype)
    return Tracer(value, weak_type and kind(dtype) != "b")


def promote(op: str, *operands: Operand, kinds: str = ANY, inexact: bool = False) -> list[Tracer]:
    """The operands in their common dtype, which must be of one of those kinds.

    With `inexact`, bools and integers become the default float. The results are weakly typed if all operands are.
    """
    tracers = [as_tracer(x, op) for x in operands]
    dtype = result_dtype(*tracers)
    if inexact and kind(dtype) not in INEXACT:
        dtype = canonical(float)
    require(op, dtype, kinds)
    is_weak = all(x.weak_type for x in tracers)
    return [convert(x, dtype, weak_type=is_weak) for x in tracers]


def strong(x: Operand) -> Tracer:
    """`x`, not weakly typed."""
    return Tracer(as_tracer(x).value)


def bitcast(x: Operand, dtype: DTypeLike) -> Tracer:
    """The same bits as an integer or a float of the same width."""
    return strong(apply(hlo.bitcast_convert, as_tracer(x), dtype))
