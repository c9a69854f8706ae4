"""What defines an operation."""

from collections.abc import Callable
from dataclasses import dataclass

OPERATIONS = {}
SAME = "as in JAX"


@dataclass(frozen=True)
class Operation:
    """The meaning and the spellings take the bodies, then the operands, then the parameters by keyword.

    A spelling is a format string, or a function that returns the source. `xp.` in it is the route's NumPy.
    """

    draw: Callable | None  # from a Draft and the main operand, the operands and parameters, then any bodies
    numpy: Callable
    jax: str | Callable
    goarray: str | Callable | None = SAME  # None if jit cannot say it
    takes: Callable = lambda x: True  # which values can be the main operand
    weight: float = 1
    keeps_type: bool = False  # the result has the main operand's shape and dtype
    sums: bool = False  # it adds in an order of its own, so partial sums have to be exact too
    is_tuple: bool = False


def define(name, draw, numpy, jax, goarray=SAME, **traits):
    OPERATIONS[name] = Operation(draw, numpy, jax, jax if goarray is SAME else goarray, **traits)


def operation(numpy, jax, goarray=SAME, **traits):
    """Define the operation that the decorated function draws, under the function's name."""

    def decorate(draw):
        define(draw.__name__.rstrip("_"), draw, numpy, jax, goarray, **traits)
        return draw

    return decorate


def has_axes(x):
    return x.ndim > 0


def with_size(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])
