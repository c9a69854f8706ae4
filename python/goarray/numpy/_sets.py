"""The distinct elements of an array, in ascending order. Every NaN is distinct, and the two zeros are one.

Each function waits for their number, and so does not work under `jit`.
"""

import functools
import operator
from typing import NamedTuple

from .._core.array import Array
from .._trace.tracing import as_tracer
from ._floats import select
from ._logic import isnan
from ._operation import Operand, needs_values, operation, size_from
from ._ordering import sort_by, to_keys
from ._promotion import convert, index_dtype, strong
from ._reduction import binned, cut, flat, fold, padded, picked, position_dtype, running
from ._shapes import constant, iota, reshaped

__all__ = ["unique_all", "unique_counts", "unique_inverse", "unique_values"]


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
def _unique(x: Operand, fields: tuple[str, ...]) -> tuple[Array, list[Array]]:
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
        is_first = padded(differs, 0, 1, 0, True) | isnan(picked(z, order))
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


def _distinct(x: Operand, fields: tuple[str, ...]) -> list[Array]:
    """Only the last step depends on the count, so a new one compiles little."""
    count, padded = _unique(x, fields)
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
