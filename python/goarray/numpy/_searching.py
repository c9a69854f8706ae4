"""Functions that find or choose elements."""

from .. import stablehlo as hlo
from .._array import Array
from .._tracing import Tracer, apply
from ._operation import Operand, operation
from ._promotion import convert, promote
from ._shapes import broadcast

__all__ = ["where"]


@operation("condition", "x1", "x2")
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array:
    chosen, first, second = broadcast("where", convert(condition, bool), *promote("where", x1, x2))
    return Tracer(apply(hlo.select, chosen, first, second).value, first.weak_type)
