"""Sums, extremes and moments."""

from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._array import Array
from .._tracing import apply_all, canonical
from ._operation import operation
from ._promotion import INEXACT, check_dtype, convert, kind
from ._shapes import Axes, check_axes, constant, reshaped

__all__ = ["sum"]


@operation("x")
def sum(x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    axes = check_axes("sum", axis, x.ndim)
    if dtype is None:
        dtype = x.dtype if kind(x.dtype) in INEXACT else canonical("uint64" if kind(x.dtype) == "u" else "int64")
    x = convert(x, check_dtype("sum", dtype))
    (total,) = apply_all(hlo.reduce, [x], [constant(0, x.dtype)], axes, lambda a, b: a + b)
    return reshaped(total, [1 if i in axes else n for i, n in enumerate(x.shape)]) if keepdims else total
