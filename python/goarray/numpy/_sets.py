"""The distinct elements of an array, in ascending order. The two zeros are one.

To the standard's functions every NaN is distinct, and to NumPy's all are one.
Each function waits for their number, and so does not work under `jit`.
"""
# mypy: disable-error-code="no-any-return"

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import Tracer, apply_all, as_tracer, builder
from . import _small
from ._array_like import ArrayLike, with_shape
from ._floats import select
from ._logic import isnan
from ._operation import Operand, needs_values, operation, size_from
from ._ordering import sort_by, to_keys
from ._promotion import convert, index_dtype, strong
from ._reduction import binned, cut, flat, fold, padded, picked, position_dtype, running
from ._shapes import check_axis, constant, iota, reshaped

__all__ = [
    "intersect1d",
    "setdiff1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


@operation("x")
def _unique(x: Operand, fields: tuple[str, ...], equal_nan: bool) -> tuple[Array, list[Array]]:
    """The number of distinct elements, and those fields of UniqueAll, each with an entry for every element."""
    shaped = strong(as_tracer(x, "unique"))
    z, size = flat(shaped), shaped.size
    dtype = position_dtype(size)
    positions = iota([size], 0, dtype)
    made: dict[str, Array] = dict.fromkeys(UniqueAll._fields, positions)
    count = constant(0, dtype)
    if size:
        *keys, order = sort_by(to_keys(z), [positions], 0)
        differs = functools.reduce(operator.or_, (cut(k, 0, 1, size) != cut(k, 0, 0, size - 1) for k in keys))
        is_first: Array = padded(differs, 0, 1, 0, True)
        is_nan = isnan(picked(z, order))
        follows_nan = padded(cut(is_nan, 0, 0, size - 1), 0, 1, 0, False)  # complex NaNs have several keys
        is_first = is_first & ~follows_nan if equal_nan else is_first | is_nan
        groups = running(convert(is_first, dtype), 0, 0, operator.add) - 1
        count = fold(convert(is_first, dtype), (0,), 0, operator.add)
        made["indices"] = binned(select(is_first, order, 0), groups, size)
        made["inverse_indices"] = binned(groups, order, size)
        made["counts"] = binned(constant(1, dtype, [size]), groups, size)
    values = picked(z, made["indices"]) if size else z
    made["inverse_indices"] = reshaped(made["inverse_indices"], shaped.shape)
    return count, [values if field == "values" else convert(made[field], index_dtype()) for field in fields]


@operation("*vectors")
def _unique_(vectors: list[Array], count: int) -> list[Array]:
    return [cut(vector, 0, 0, count) for vector in vectors]


def _distinct(x: Operand, fields: tuple[str, ...], equal_nan: bool = False) -> list[Array]:
    """Only the last step depends on the count, so a new one compiles little."""
    if (values := _small.values(x)) is not None:
        found = np.unique(values, True, True, True, equal_nan=equal_nan)
        answers = dict(zip(UniqueAll._fields, (*found[:2], found[2].reshape(values.shape), found[3]), strict=True))
        return [_small.like(x, answers[field], None if field == "values" else index_dtype()) for field in fields]
    count, padded = _unique(x, fields, equal_nan)
    made = dict(zip(fields, padded, strict=True))
    short = [field for field in fields if field != "inverse_indices"]
    made.update(zip(short, _unique_([made[field] for field in short], size_from(count)), strict=True))
    return list(made.values())


@needs_values
def unique_all(x: Operand, /) -> UniqueAll:
    """The distinct `values`, the flat `indices` of their first occurrences, `inverse_indices` and `counts`."""
    return UniqueAll(*_distinct(x, UniqueAll._fields))


@needs_values
def unique_counts(x: Operand, /) -> UniqueCounts:
    """The distinct `values`, and the `counts` of their occurrences."""
    return UniqueCounts(*_distinct(x, UniqueCounts._fields))


@needs_values
def unique_inverse(x: Operand, /) -> UniqueInverse:
    """The distinct `values`, and `inverse_indices` of the shape of `x`, at which they give `x` back."""
    return UniqueInverse(*_distinct(x, UniqueInverse._fields))


@needs_values
def unique_values(x: Operand, /) -> Array:
    """The distinct elements as a vector."""
    return _distinct(x, ("values",))[0]


@operation("x")
def _ranks(x: Array, axis: int) -> Array:
    """For each slice along an axis, an integer that is ordered as the slices are, and is equal for equal ones."""
    count, width = x.shape[axis], math.prod(x.shape[:axis] + x.shape[axis + 1 :])
    dtype = position_dtype(max(count, width))
    if not x.size:
        return constant(0, dtype, [count])
    columns = reshaped(xp.moveaxis(x, axis, -1), (width, count))

    def sort_by_column(order: Tracer, column: Tracer) -> list[Array]:
        return [sort_by(to_keys(picked(columns[column], order)), [order], 0)[-1], column - 1]

    start = [iota([count], 0, dtype), constant(width - 1, dtype)]
    order, _ = apply_all(hlo.while_loop, builder(), lambda order, column: column >= 0, sort_by_column, start)
    ordered = columns[:, order]
    differs = xp.any(ordered[:, 1:] != ordered[:, :-1], axis=0)
    return binned(running(convert(padded(differs, 0, 1, 0, False), dtype), 0, 0, operator.add), order, count)


@needs_values
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis, and in a tuple with them the fields of `unique_all` asked for.

    With `equal_nan` all NaNs are one element. Slices that hold a NaN are always distinct.
    """
    x = with_shape("unique", ar)
    asked = (True, return_index, return_inverse, return_counts)
    fields = tuple(field for field, is_asked in zip(UniqueAll._fields, asked, strict=True) if is_asked)
    along = None if axis is None else check_axis("unique", axis, x.ndim)
    if along is None or x.ndim == 1:
        made = _distinct(x, fields, bool(equal_nan))
    else:
        needed = tuple(dict.fromkeys(("indices", *fields[1:])))
        found = dict(zip(needed, _distinct(_ranks(x, along), needed), strict=True))
        made = [xp.take(x, found["indices"], axis=along), *(found[field] for field in fields[1:])]
    return tuple(made) if made[1:] else made[0]


@needs_values
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct elements that are in either array."""
    return _distinct(xp.append(ar1, ar2), ("values",), True)[0]


@operation("x", "ordered")
def _occurs(x: Array, ordered: Array) -> Array:
    """Whether each element of a vector is in an ascending one."""
    return picked(ordered, xp.searchsorted(ordered, x)) == x if ordered.size else constant(False, bool, x.shape)


@needs_values
def intersect1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct elements that are in both arrays."""
    first, second = unique(ar1), unique(ar2)
    return xp.astype(first[_occurs(first, second)], xp.result_type(first, second))


@needs_values
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct elements of `ar1` that are not in `ar2`."""
    first = unique(ar1)
    return first[~_occurs(first, unique(ar2))]
