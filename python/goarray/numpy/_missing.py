"""Reductions that pass over NaNs, and their replacement. The medians and quantiles are with the plain ones."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import Tracer, as_tracer
from ._array_like import ArrayLike, traced, values_of
from ._complex import by_parts
from ._operation import Operand, operation
from ._ordering import from_key, to_key
from ._promotion import BOOL, INEXACT, REAL, check_same_kind, convert, kind, require
from ._reduction import require_elements
from ._shapes import Axes, check_axes, check_axis, constant
from ._statistics import lost_freedom, mean_of, samples, spread_of

__all__ = [
    "nan_to_num",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]


def _filled(op: str, a: ArrayLike, filler: int) -> Array:
    x = traced(op, a)
    return xp.where(xp.isnan(x), filler, x) if kind(x.dtype) in INEXACT else x


@operation("a")
def nansum(a: ArrayLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    """`sum` with 0 for each NaN."""
    return xp.sum(_filled("nansum", a, 0), axis, dtype, keepdims=keepdims)


@operation("a")
def nanprod(a: ArrayLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    """`prod` with 1 for each NaN."""
    return xp.prod(_filled("nanprod", a, 1), axis, dtype, keepdims=keepdims)


@operation("a")
def nancumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`cumsum` with 0 for each NaN."""
    return xp.cumsum(_filled("nancumsum", a, 0), axis, dtype)


@operation("a")
def nancumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`cumprod` with 1 for each NaN."""
    return xp.cumprod(_filled("nancumprod", a, 1), axis, dtype)


@operation("a")
def nanmean(a: ArrayLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    """`mean` of the elements that are not NaN, or NaN where there is none."""
    x = samples("nanmean", traced("nanmean", a), dtype)
    return mean_of("nanmean", x, axis, keepdims, ~xp.isnan(x))


@operation("a")
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """`var` of the elements that are not NaN."""
    x = samples("nanvar", traced("nanvar", a), dtype)
    return spread_of("nanvar", x, axis, lost_freedom("nanvar", correction, ddof), keepdims, ~xp.isnan(x))


@operation("a")
def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """`std` of the elements that are not NaN."""
    x = samples("nanstd", traced("nanstd", a), dtype)
    return spread_of("nanstd", x, axis, lost_freedom("nanstd", correction, ddof), keepdims, ~xp.isnan(x))


def _keys(op: str, x: Array, axis: Axes, *, zeros_differ: bool) -> Tracer:
    """Keys among which a NaN is the last choice."""
    require(op, x.dtype, BOOL + REAL)
    require_elements(op, x, check_axes(op, axis, x.ndim))
    return to_key(x, nan_is_least=op.endswith("max"), zeros_differ=zeros_differ)


@operation("a")
def nanmax(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`max` of the elements that are not NaN, or NaN where there is none."""
    x = traced("nanmax", a)
    return from_key(xp.max(_keys("nanmax", x, axis, zeros_differ=True), axis, keepdims=keepdims), x.dtype)


@operation("a")
def nanmin(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`min` of the elements that are not NaN, or NaN where there is none."""
    x = traced("nanmin", a)
    return from_key(xp.min(_keys("nanmin", x, axis, zeros_differ=True), axis, keepdims=keepdims), x.dtype)


@operation("a")
def _nanarg(op: str, a: ArrayLike, axis: int | None, keepdims: bool) -> tuple[Array, Array]:
    """The positions, and whether any slice has only NaNs."""
    x = traced(op, a)
    along = None if axis is None else check_axis(op, axis, x.ndim)
    found = getattr(xp, op.removeprefix("nan"))(_keys(op, x, along, zeros_differ=False), along, keepdims=keepdims)
    is_void = xp.all(xp.isnan(x), along, keepdims=keepdims)
    return xp.where(is_void, -1, found), xp.any(is_void)


def _position(op: str, a: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    found, is_void = _nanarg(op, a, axis, keepdims)
    if values_of(is_void):
        raise ValueError(f"{op}: a slice has only NaNs; want at least one number in each")
    return found


def nanargmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """`argmax` that passes over NaNs. A slice of only NaNs is a ValueError, or under `jit` gives -1."""
    return _position("nanargmax", a, axis, keepdims)


def nanargmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """`argmin` that passes over NaNs. A slice of only NaNs is a ValueError, or under `jit` gives -1."""
    return _position("nanargmin", a, axis, keepdims)


@operation("x", "nan", "posinf", "neginf")
def nan_to_num(
    x: ArrayLike, *, nan: Operand = 0.0, posinf: Operand | None = None, neginf: Operand | None = None
) -> Array:
    """`x` with numbers for its NaNs and infinities. Those for the infinities are by default the dtype's limits."""
    z = traced("nan_to_num", x)
    if kind(z.dtype) not in INEXACT:
        return z
    limits = xp.finfo(z.dtype)

    def filler(given: Any, default: float) -> Array:
        if given is None:
            return constant(default, limits.dtype)
        check_same_kind("nan_to_num", as_tracer(given).dtype, limits.dtype)
        return convert(given, limits.dtype)

    def replaced(part: Array) -> Array:
        bound = xp.where(part > 0, filler(posinf, limits.max), filler(neginf, limits.min))
        return xp.where(xp.isnan(part), filler(nan, 0), xp.where(xp.isinf(part), bound, part))

    return by_parts(lambda a, b: (replaced(a), replaced(b)), z) if kind(z.dtype) == "c" else replaced(z)
