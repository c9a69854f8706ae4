"""The methods that NumPy's functions of two elements have, as in `maximum.accumulate(x)`."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, cast

import numpy as np
from numpy.typing import DTypeLike

from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import Tracer, integer_range
from ._array_like import ArrayLike, traced, values_of, with_shape
from ._floats import NAN, widened
from ._operation import operation
from ._promotion import BOOL, FLOAT, INTEGER, DType, convert, kind, promote, require
from ._reduction import count_along, cut, joined, kept, running
from ._shapes import Axes, check_axes, check_axis, constant, reshaped

P = ParamSpec("P")

# The reductions that are functions of their own.
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "fmax": "nanmax",
    "fmin": "nanmin",
    "logical_and": "all",
    "logical_or": "any",
}
_ASSOCIATIVE = (*_REDUCTIONS, "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor", "logaddexp")
_UPDATES = {"add": "add", "multiply": "multiply", "maximum": "max", "minimum": "min"}  # the methods of `x.at[index]`


class Ufunc(Protocol[P]):
    """What type checkers see of a function with those methods."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Array: ...
    def outer(self, a: ArrayLike, b: ArrayLike, /) -> Array: ...
    def reduce(self, array: ArrayLike, axis: Axes = 0, dtype: DTypeLike | None = None, **options: Any) -> Array: ...
    def accumulate(self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None) -> Array: ...
    def reduceat(self, array: ArrayLike, indices: ArrayLike, axis: int = 0) -> Array: ...
    def at(self, a: Array, indices: Any, b: ArrayLike, /) -> None: ...


def ufunc(function: Callable[P, Array]) -> Ufunc[P]:
    """Give an elementwise function of two operands the methods. It stays a plain function."""
    methods = _Methods(function.__name__)
    for name in ("outer", "reduce", "accumulate", "reduceat", "at"):
        setattr(function, name, getattr(methods, name))
    return cast("Ufunc[P]", function)


class _Methods:
    def __init__(self, name: str) -> None:
        self._name = name

    def _op(self, method: str, owners: Any) -> str:
        if self._name not in owners:
            raise TypeError(f"{self._name}.{method} is not supported; {', '.join(owners)} have {method}")
        return f"{self._name}.{method}"

    def outer(self, a: ArrayLike, b: ArrayLike, /) -> Array:
        """The function of each element of `a` with each of `b`. The axes of `a` come first."""
        return _outer(self._name, a, b)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        """The elements along those axes, combined. `initial` and `where` are those of `sum`, `max` and their kin."""
        op = self._op("reduce", _ASSOCIATIVE)
        options = {name: given for name, given in (("initial", initial), ("where", where)) if given is not None}
        if self._name in ("add", "multiply"):
            options["dtype"] = dtype
        elif dtype is not None:
            array = xp.astype(array, dtype)
        if self._name in _REDUCTIONS:
            return getattr(xp, _REDUCTIONS[self._name])(array, axis, keepdims=keepdims, **options)
        if options:
            raise TypeError(f"{op} cannot take {next(iter(options))}")
        return _reduce(self._name, array, axis, keepdims)

    def accumulate(self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        """Each element combined with all before it along an axis."""
        x = with_shape(op := self._op("accumulate", _ASSOCIATIVE), array)
        along = check_axis(op, axis, x.ndim)
        if self._name in ("add", "multiply"):
            return (xp.cumsum if self._name == "add" else xp.cumprod)(x, along, dtype)
        return _accumulate(self._name, x if dtype is None else xp.astype(x, dtype), along)

    def reduceat(self, array: ArrayLike, indices: ArrayLike, axis: int = 0) -> Array:
        """`reduce` from each index up to the next, or the end. If the next is no greater, the element at the index."""
        op = self._op("reduceat", _UPDATES)
        x, given = with_shape(op, array), with_shape(op, indices)
        along = check_axis(op, axis, x.ndim)
        if isinstance(given, Tracer):
            given._refuse("values", f"{op} needs them for the lengths of its runs, so pass numbers")
        if given.ndim != 1 or (given.size and kind(given.dtype) not in INTEGER):
            raise TypeError(f"{op}: the indices are {given.dtype}{list(given.shape)}; want a vector of integers")
        starts, size = np.asarray(values_of(given), np.int64), x.shape[along]
        if (outside := starts[(starts < 0) | (starts >= size)]).size:
            raise IndexError(f"{op}: the index {outside[0]} is out of bounds for an axis of size {size}")
        lengths = np.maximum(np.diff(starts, append=size), 1)
        runs = np.repeat(np.arange(starts.size), lengths)
        positions = np.arange(runs.size) + (starts - (lengths.cumsum() - lengths))[runs]
        return _reduceat(self._name, x, positions, runs, starts.size, along)

    def at(self, a: Array, indices: Any, b: ArrayLike, /) -> None:
        """Assign to `a` its elements at `indices` combined with `b`, as often as an index is repeated."""
        op = self._op("at", (*_UPDATES, "subtract"))
        if not isinstance(a, Array):
            raise TypeError(f"{op}: got a {type(a).__name__} to change; want an Array")
        a[...] = getattr(a.at[indices], _UPDATES.get(self._name, self._name))(b)


def _identity(name: str, dtype: DType) -> Any:
    """The element that changes no other."""
    if name in ("maximum", "minimum", "fmax", "fmin"):
        if kind(dtype) in BOOL + INTEGER:
            return ((0, 1) if kind(dtype) == BOOL else integer_range(dtype))["min" in name]
        return {"maximum": -math.inf, "minimum": math.inf}.get(name, NAN)
    return {"multiply": 1, "logical_and": 1, "bitwise_and": -1, "logaddexp": -math.inf}.get(name, 0)


def _elements(name: str, method: str, array: ArrayLike) -> Tracer:
    """The array in the dtype of the function's results."""
    op = f"{name}.{method}"
    x = traced(op, array)
    if name == "logaddexp":
        return promote(op, x, kinds=FLOAT, inexact=True)[0]
    if name.startswith("bitwise"):
        require(op, x.dtype, BOOL + INTEGER)
    elif "max" in name or "min" in name:
        require(op, x.dtype, BOOL + INTEGER + FLOAT)
    return convert(x, bool) if name.startswith("logical") else x


@operation("a", "b")
def _outer(name: str, a: ArrayLike, b: ArrayLike) -> Array:
    first, second = traced(f"{name}.outer", a), traced(f"{name}.outer", b)
    return getattr(xp, name)(reshaped(first, first.shape + (1,) * second.ndim), second)


@operation("array")
def _reduce(name: str, array: ArrayLike, axis: Axes, keepdims: bool) -> Array:
    """By halves, since XLA's collectives know only a few functions."""
    x = _elements(name, "reduce", array)
    axes = check_axes(f"{name}.reduce", axis, x.ndim)
    others = [n for i, n in enumerate(x.shape) if i not in axes]
    if not (count := count_along(x, axes)):
        return kept(constant(_identity(name, x.dtype), x.dtype, others), x, axes, keepdims)

    def folded(wide: Array) -> Array:
        rows = reshaped(xp.moveaxis(wide, axes, tuple(range(len(axes)))), (count, *others))
        while (size := rows.shape[0]) > 1:
            half = size // 2
            pairs = getattr(xp, name)(cut(rows, 0, 0, half), cut(rows, 0, size - half, size))
            rows = joined([pairs, cut(rows, 0, half, half + 1)], 0) if size % 2 else pairs
        return reshaped(rows, others)

    return kept(widened(folded, x), x, axes, keepdims)


@operation("array")
def _accumulate(name: str, array: ArrayLike, axis: int) -> Array:
    x = _elements(name, "accumulate", array)
    return widened(lambda wide: running(wide, axis, _identity(name, x.dtype), getattr(xp, name)), x)


@operation("array", "positions", "runs")
def _reduceat(name: str, array: ArrayLike, positions: Any, runs: Any, count: int, axis: int) -> Array:
    x = _elements(name, "reduceat", array)
    if name in ("add", "multiply"):
        x = xp.sum(x, ())  # which widens small integers
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])

    def combined(wide: Array) -> Array:
        totals = constant(_identity(name, x.dtype), wide.dtype, shape).at[(*[slice(None)] * axis, runs)]
        return getattr(totals, _UPDATES[name])(xp.take(wide, positions, axis=axis))

    return widened(combined, x)
