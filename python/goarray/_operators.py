"""The operators and the computing methods of Array. Each calls its function in goarray.numpy."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ._array import Array

    Unary = Callable[[Any], Array]
    Binary = Callable[[Any, Any], Array]


class _Namespace:
    """goarray.numpy, which needs Array, and so is imported when it is first used."""

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(importlib.import_module("goarray.numpy"), name)
        return found


xp = _Namespace()


def _unary(name: str) -> Unary:
    return lambda self: getattr(xp, name)(self)


def _binary(name: str, *, reflected: bool = False) -> Binary:
    def method(self: Any, other: Any, /) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return getattr(xp, name)(other, self) if reflected else getattr(xp, name)(self, other)

    return method


class Operators:
    """There is no operator that works in place, so `x += 1` makes a new array."""

    __slots__ = ()

    # NumPy's operators defer to a higher priority, and its functions still take an Array as host data.
    __array_priority__ = 100

    __add__ = _binary("add")
    __radd__ = _binary("add", reflected=True)
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", reflected=True)
    __mul__ = _binary("multiply")
    __rmul__ = _binary("multiply", reflected=True)
    __truediv__ = _binary("divide")
    __rtruediv__ = _binary("divide", reflected=True)
    __floordiv__ = _binary("floor_divide")
    __rfloordiv__ = _binary("floor_divide", reflected=True)
    __mod__ = _binary("remainder")
    __rmod__ = _binary("remainder", reflected=True)
    __pow__ = _binary("pow")
    __rpow__ = _binary("pow", reflected=True)
    __matmul__ = _binary("matmul")
    __rmatmul__ = _binary("matmul", reflected=True)
    __and__ = _binary("bitwise_and")
    __rand__ = _binary("bitwise_and", reflected=True)
    __or__ = _binary("bitwise_or")
    __ror__ = _binary("bitwise_or", reflected=True)
    __xor__ = _binary("bitwise_xor")
    __rxor__ = _binary("bitwise_xor", reflected=True)
    __lshift__ = _binary("bitwise_left_shift")
    __rlshift__ = _binary("bitwise_left_shift", reflected=True)
    __rshift__ = _binary("bitwise_right_shift")
    __rrshift__ = _binary("bitwise_right_shift", reflected=True)
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")


_OPERANDS = (Operators, float, int, np.ndarray, np.generic, complex)
