"""Sorting. NaN is the greatest value, the two zeros are equal, and complex numbers go by their real part first."""

from .._core.array import Array
from .._trace.tracing import as_tracer
from ._operation import Operand, operation
from ._ordering import from_key, sort_by, to_key, to_keys
from ._promotion import convert, index_dtype, kind, strong
from ._reduction import position_dtype
from ._shapes import check_axis, iota

__all__ = ["argsort", "sort"]


@operation("x")
def sort(x: Operand, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The elements in order along an axis. With `stable`, equal ones keep their order, also when descending."""
    z = strong(as_tracer(x, "sort"))
    along = check_axis("sort", axis, z.ndim)
    if kind(z.dtype) == "c" or (kind(z.dtype) == "f" and stable):
        return sort_by(to_keys(z), [z], along, descending=descending, stable=stable)[-1]
    (key,) = sort_by([to_key(z, zeros_differ=True)], [], along, descending=descending, stable=False)
    return from_key(key, z.dtype)


@operation("x")
def argsort(x: Operand, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The positions along an axis from which `sort` takes its elements."""
    z = strong(as_tracer(x, "argsort"))
    along = check_axis("argsort", axis, z.ndim)
    positions = iota(z.shape, along, position_dtype(z.shape[along]))
    return convert(sort_by(to_keys(z), [positions], along, descending=descending, stable=stable)[-1], index_dtype())
