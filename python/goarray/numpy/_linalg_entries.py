"""Those functions of `linalg` that only pick and multiply entries, and so keep integers."""

from __future__ import annotations

from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import apply, as_tracer
from . import _statistics
from ._floats import widened
from ._lapack import require_matrices
from ._manipulation import moveaxis
from ._operation import Operand, operation
from ._promotion import NUMERIC, promote
from ._reduction import cut, joined
from ._shapes import as_int, broadcast, check_axis, constant, reshaped


def _diagonal(op: str, x: Operand, offset: int) -> Array:
    a, k = as_tracer(x, op), as_int(op, "the offset", offset)
    require_matrices(op, a)
    *batch, m, n = a.shape
    count = min(m + min(k, 0), n - max(k, 0))
    if count <= 0:
        return constant(0, a.dtype, [*batch, 0])
    first = k if k >= 0 else -k * n
    starts, stops = [0] * len(batch) + [first], [*batch, first + (count - 1) * (n + 1) + 1]
    return apply(hlo.slice, reshaped(a, [*batch, m * n]), starts, stops, [1] * len(batch) + [n + 1])


@operation("x")
def diagonal(x: Operand, /, *, offset: int = 0) -> Array:
    """A diagonal of each matrix in the last two axes: above the main one if `offset` is positive."""
    return _diagonal("diagonal", x, offset)


@operation("x")
def trace(x: Operand, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of each matrix in the last two axes, in the dtype that `sum` would give."""
    return _statistics.sum(_diagonal("trace", x, offset), axis=-1, dtype=dtype)


@operation("x1", "x2")
def outer(x1: Operand, x2: Operand, /) -> Array:
    """The matrix of the products of each element of one vector with each of another."""
    a, b = promote("outer", x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: got {a._type()} and {b._type()}; want one axis in each")
    return reshaped(a, [a.size, 1]) * b


@operation("x1", "x2")
def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of 3 elements along an axis. The other axes broadcast."""
    a, b = (moveaxis(x, check_axis("cross", axis, x.ndim), -1) for x in promote("cross", x1, x2, kinds=NUMERIC))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross: the vectors have {a.shape[-1]} and {b.shape[-1]} elements; want 3 in each")

    def turned(x: Array, steps: int) -> Array:
        return joined([cut(x, x.ndim - 1, steps, 3), cut(x, x.ndim - 1, 0, steps)], x.ndim - 1)

    def product(u: Array, v: Array) -> Array:
        return turned(u, 1) * turned(v, 2) - turned(u, 2) * turned(v, 1)

    return moveaxis(widened(product, *broadcast("cross", a, b)), -1, axis)
