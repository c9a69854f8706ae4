"""NumPy's products of two arrays."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from .._core.array import Array
from .._core.operators import xp
from ._array_like import ArrayLike, traced
from ._operation import operation
from ._reduction import flat
from ._shapes import reshaped

__all__ = ["cross", "dot", "inner", "kron", "outer", "vdot"]


def _summed(op: str, x: Array, y: Array, axis: int) -> Array:
    """Products summed over the last axis of `x` and that of `y`."""
    if not x.ndim or not y.ndim:
        return x * y
    if x.shape[-1] != y.shape[axis]:
        raise ValueError(
            f"{op}: got {x._type()} and {y._type()}; want the sizes {x.shape[-1]} and {y.shape[axis]} to agree"
        )
    return xp.tensordot(x, y, axes=((-1,), (axis,)))


@operation("a", "b")
def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """Sum products over the last axis of `a` and the last but one of `b`, or its only one. A number multiplies."""
    x, y = traced("dot", a), traced("dot", b)
    return _summed("dot", x, y, max(y.ndim - 2, 0))


@operation("a", "b")
def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Sum products over the last axis of each. A number multiplies."""
    return _summed("inner", traced("inner", a), traced("inner", b), -1)


@operation("a", "b")
def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The dot product of the flat arrays, with `a` conjugated."""
    return _summed("vdot", xp.conj(flat(traced("vdot", a))), flat(traced("vdot", b)), 0)


@operation("a", "b")
def outer(a: ArrayLike, b: ArrayLike) -> Array:
    """The matrix of each element of `a` times each of `b`. Both are flattened."""
    x = traced("outer", a)
    return reshaped(x, (x.size, 1)) * flat(traced("outer", b))


@operation("a", "b")
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a block for each element of `a`, which is that element times `b`."""
    x, y = traced("kron", a), traced("kron", b)
    rank = max(x.ndim, y.ndim)
    blocks, within = ((1,) * (rank - z.ndim) + z.shape for z in (x, y))
    made = reshaped(x, [n for size in blocks for n in (size, 1)]) * reshaped(
        y, [n for size in within for n in (1, size)]
    )
    return reshaped(made, [m * n for m, n in zip(blocks, within, strict=True)])


@operation("a", "b")
def cross(a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> Array:
    """`linalg.cross`."""
    return xp.linalg.cross(a, b, axis=axis)
