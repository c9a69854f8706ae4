"""NumPy's other ways to give the positions of elements."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import Tracer
from ._array_like import ArrayLike, traced, values_of, with_shape
from ._operation import needs_values, operation
from ._ordering import sort_by, to_keys
from ._promotion import INTEGER, convert, index_dtype, require
from ._reduction import position_dtype
from ._sequences import operand
from ._shapes import Shape, as_int, check_axis, check_shape, iota

__all__ = ["argwhere", "flatnonzero", "ix_", "lexsort", "tril_indices", "triu_indices", "unravel_index"]


@needs_values
def flatnonzero(a: ArrayLike) -> Array:
    """`nonzero` of the flat array, as one vector."""
    return xp.nonzero(xp.ravel(a))[0]


@needs_values
def argwhere(a: ArrayLike) -> Array:
    """`nonzero` as a matrix, with a row for each element that is not zero."""
    x = with_shape("argwhere", a)
    return xp.stack(xp.nonzero(x), axis=1) if x.ndim else flatnonzero(x)[:, None][:, :0]


def unravel_index(indices: ArrayLike, shape: int | Sequence[int]) -> tuple[Array, ...]:
    """For positions in the flat array of that shape, the position along each axis."""
    positions, sizes = with_shape("unravel_index", indices), check_shape("unravel_index", shape)
    require("unravel_index", positions.dtype, INTEGER)
    host, count = values_of(positions), math.prod(sizes)
    if host is not None and (wrong := (host < 0) | (host >= count)).any():
        raise ValueError(f"unravel_index: the index {host[wrong][0]} is out of range for the shape {sizes}")
    return _unravel_index(positions, sizes)


@operation("indices")
def _unravel_index(indices: Array, sizes: Shape) -> tuple[Array, ...]:
    at = xp.clip(convert(indices, index_dtype()), 0, max(math.prod(sizes) - 1, 0))
    return tuple(at // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes))


def lexsort(keys: Sequence[ArrayLike] | Array, axis: int = -1) -> Array:
    """The stable `argsort` by several keys of one shape, of which the last decides first."""
    return _lexsort([operand(key) for key in keys] if isinstance(keys, list | tuple) else keys, axis)


@operation("*keys")
def _lexsort(keys: Any, axis: int) -> Array:
    given: list[Tracer] = [traced("lexsort", key) for key in (keys if isinstance(keys, list) else xp.unstack(keys))]
    if len({key.shape for key in given}) != 1:
        raise ValueError(f"lexsort: the keys have the shapes {[key.shape for key in given]}; want one shape")
    along = check_axis("lexsort", axis, given[0].ndim)
    positions = iota(given[0].shape, along, position_dtype(given[0].shape[along]))
    ranked = [part for key in reversed(given) for part in to_keys(key)]
    return convert(sort_by(ranked, [positions], along)[-1], index_dtype())


def _triangle(op: str, n: int, k: int, m: int | None) -> tuple[Array, ...]:
    rows, columns = check_shape(op, (n, n if m is None else m))
    return tuple(map(xp.asarray, getattr(np, op)(rows, as_int(op, "k", k), columns)))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of what `tril` keeps of a matrix with `n` rows, and `m` or else `n` columns."""
    return _triangle("tril_indices", n, k, m)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of what `triu` keeps of a matrix with `n` rows, and `m` or else `n` columns."""
    return _triangle("triu_indices", n, k, m)


def ix_(*vectors: ArrayLike) -> tuple[Array, ...]:
    """Each vector of positions, or mask, along an axis of its own, so that together they index every combination."""
    made = []
    for axis, given in enumerate(vectors):
        x = with_shape("ix_", given)
        if x.ndim != 1:
            raise ValueError(f"ix_: an argument has the shape {x.shape}; want one axis")
        if x.dtype == bool or not x.size:
            x = (xp if isinstance(x, Array) else np).nonzero(x)[0]
        made.append(xp.reshape(x, [x.size if i == axis else 1 for i in range(len(vectors))]))
    return tuple(made)
