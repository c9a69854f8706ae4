"""Whether elements occur in another array."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.array import Array
from .._trace.tracing import as_tracer
from . import _utility
from ._creation import asarray
from ._logic import equal
from ._operation import Operand, operation
from ._promotion import INTEGER, convert, kind
from ._reduction import flat, picked
from ._searching import searchsorted
from ._shapes import constant, reshaped
from ._sorting import sort

__all__ = ["isin"]

_MOST_COMPARED = 32  # more candidates are sorted and searched


def isin(x1: Operand, x2: Operand | Sequence[complex], /, *, invert: bool = False) -> Array:
    """For each element of `x1`, whether any of `x2` equals it, or with `invert`, whether none does.

    `x2` may also be a list, a tuple or a range. NaN equals nothing.
    """
    return _isin(x1, asarray(list(x2)) if isinstance(x2, list | tuple | range) else x2, invert)  # type: ignore[arg-type]


@operation("x1", "x2")
def _isin(x1: Operand, x2: Operand, invert: bool) -> Array:
    wanted, among = as_tracer(x1), as_tracer(x2)
    if not among.size or not wanted.size:
        return constant(bool(invert), bool, wanted.shape)
    if not among.ndim:
        found = equal(wanted, among)
    elif not wanted.ndim:
        found = _utility.any(equal(wanted, among))
    elif among.size <= _MOST_COMPARED:
        found = _utility.any(equal(reshaped(wanted, [*wanted.shape, 1]), flat(among)), axis=-1)
    else:
        table = sort(flat(among))
        # int64 and uint64 have no exact common dtype. What wraps here fails the comparison after the search.
        are_integers = kind(wanted.dtype) in INTEGER and kind(table.dtype) in INTEGER
        places = searchsorted(table, convert(wanted, table.dtype) if are_integers else wanted)
        found = equal(wanted, picked(table, places))
    return ~found if invert else found
