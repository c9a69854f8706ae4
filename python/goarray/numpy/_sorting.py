"""Sorting. NaN is the greatest value, the two zeros are equal, and complex numbers go by their real part first."""

from .._core.array import Array
from .._trace.tracing import Tracer, as_tracer
from ._operation import Operand, operation
from ._ordering import from_key, sort_by, to_key, to_keys
from ._promotion import convert, index_dtype, kind as kind_of, strong
from ._reduction import flat, position_dtype
from ._shapes import Axes, as_ints, check_axis, iota

__all__ = ["argpartition", "argsort", "partition", "sort"]

_KINDS = (None, "stable", "quicksort", "mergesort", "heapsort")


def _request(op: str, x: Operand, axis: int | None, kind: str | None, stable: bool) -> tuple[Tracer, int, bool]:
    """What to sort, along which axis, and whether equal elements have to keep their order."""
    if kind not in _KINDS:
        raise ValueError(f"{op}: the kind is {kind!r}; want one of {_KINDS}")
    z = strong(as_tracer(x, op))
    z, along = (flat(z), 0) if axis is None else (z, check_axis(op, axis, z.ndim))
    return z, along, bool(stable or kind)


@operation("x")
def sort(
    x: Operand, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> Array:
    """The elements in order along an axis. With `stable`, equal ones keep their order, also when descending.

    With None for the axis, the flat array is sorted. `kind` is NumPy's, and every kind is stable.
    """
    z, along, stable = _request("sort", x, axis, kind, stable)
    if kind_of(z.dtype) == "c" or (kind_of(z.dtype) == "f" and stable):
        return sort_by(to_keys(z), [z], along, descending=descending, stable=stable)[-1]
    (key,) = sort_by([to_key(z, zeros_differ=True)], [], along, descending=descending, stable=False)
    return from_key(key, z.dtype)


@operation("x")
def argsort(
    x: Operand, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
) -> Array:
    """The positions along an axis from which `sort` takes its elements."""
    z, along, stable = _request("argsort", x, axis, kind, stable)
    positions = iota(z.shape, along, position_dtype(z.shape[along]))
    return convert(sort_by(to_keys(z), [positions], along, descending=descending, stable=stable)[-1], index_dtype())


def _check_kth(op: str, x: Operand, kth: Axes, axis: int | None) -> None:
    z, along, _ = _request(op, x, axis, None, False)
    size = z.shape[along]
    if outside := [k for k in as_ints(op, "kth", kth) if z.size and not -size <= k < size]:
        raise ValueError(f"{op}: kth is {outside[0]}; want a position in an axis of size {size}")


@operation("a")
def partition(a: Operand, kth: Axes, axis: int | None = -1) -> Array:
    """The elements with the `kth` in their sorted places, and no greater one before them. Here all are sorted."""
    _check_kth("partition", a, kth, axis)
    return sort(a, axis, stable=False)


@operation("a")
def argpartition(a: Operand, kth: Axes, axis: int | None = -1) -> Array:
    """The positions from which `partition` takes its elements."""
    _check_kth("argpartition", a, kth, axis)
    return argsort(a, axis)
