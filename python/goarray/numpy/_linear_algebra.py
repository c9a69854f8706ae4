"""Products of matrices and vectors. They keep the full precision of their dtype on every device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import Tracer, apply
from ._floats import working_dtype
from ._manipulation import moveaxis
from ._operation import Operand, operation
from ._promotion import convert, kind, promote
from ._shapes import as_int, as_ints, check_axes, check_axis, common_shape, stretch

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]


def _contract(a: Tracer, b: Tracer, a_axes: Sequence[int], b_axes: Sequence[int], batch_rank: int = 0) -> Array:
    if kind(a.dtype) == "b":
        return _contract(convert(a, np.float32), convert(b, np.float32), a_axes, b_axes, batch_rank) > 0
    batch = range(batch_rank)
    return apply(hlo.dot_general, a, b, (a_axes, b_axes), (batch, batch), highest_precision=True)


@operation("x1", "x2")
def matmul(x1: Operand, x2: Operand, /) -> Array:
    """The products of stacks of matrices. A vector is a row on the left and a column on the right."""
    a, b = promote("matmul", x1, x2)
    if not a.ndim or not b.ndim:
        raise ValueError(f"matmul: got {a._type()} and {b._type()}; want at least one axis in each, or use *")
    inner = max(b.ndim - 2, 0)
    if a.shape[-1] != b.shape[inner]:
        raise ValueError(
            f"matmul: got {a._type()} and {b._type()}; want the sizes {a.shape[-1]} and {b.shape[inner]} to agree"
        )
    if a.ndim == 1 or b.ndim <= 2:
        return _contract(a, b, [a.ndim - 1], [inner])
    batch = common_shape("matmul", a.shape[:-2], b.shape[:-2])
    rank = len(batch)
    return _contract(stretch(a, batch + a.shape[-2:]), stretch(b, batch + b.shape[-2:]), [rank + 1], [rank], rank)


@operation("x")
def matrix_transpose(x: Array, /) -> Array:
    """Swap the last two axes."""
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: got {x._type()}; want at least 2 axes")
    return moveaxis(x, -1, -2)


@operation("x1", "x2")
def tensordot(x1: Operand, x2: Operand, /, axes: int | Sequence[int | Sequence[int]] = 2) -> Array:
    """Sum products over the listed axes, or over the last `axes` of `x1` and the first of `x2`."""
    a, b = promote("tensordot", x1, x2)
    if isinstance(axes, Iterable):
        lists = [as_ints("tensordot", "the axis", listed) for listed in axes]
        if len(lists) != 2:
            raise ValueError(f"tensordot: axes is {axes}; want a number, or a pair of sequences")
    elif 0 <= (count := as_int("tensordot", "axes", axes)) <= min(a.ndim, b.ndim):
        lists = [tuple(range(-count, 0)), tuple(range(count))]
    else:
        raise ValueError(f"tensordot: axes is {axes}; want 0 to {min(a.ndim, b.ndim)} for {a._type()} and {b._type()}")
    a_axes, b_axes = check_axes("tensordot", lists[0], a.ndim), check_axes("tensordot", lists[1], b.ndim)
    if [a.shape[i] for i in a_axes] != [b.shape[i] for i in b_axes]:
        raise ValueError(
            f"tensordot: got {a._type()} and {b._type()}; want the same sizes along the axes {a_axes} and {b_axes}"
        )
    return _contract(a, b, a_axes, b_axes)


@operation("x1", "x2")
def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """The dot products of the vectors along an axis, with `x1` conjugated. The other axes broadcast."""
    a, b = (moveaxis(x, check_axis("vecdot", axis, x.ndim), -1) for x in promote("vecdot", x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements; want as many in each")
    common_shape("vecdot", a.shape, b.shape)
    if kind(a.dtype) == "b":
        return xp.any(a & b, axis=-1)  # type: ignore[no-any-return]
    wide = working_dtype(a.dtype)
    products = convert(xp.conj(a) if kind(wide) == "c" else a, wide) * convert(b, wide)
    return convert(xp.sum(products, axis=-1, dtype=wide), a.dtype)
