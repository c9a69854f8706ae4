"""Arguments of the functions that are NumPy's and not the standard's. These take a list for an array."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._base.trace_state import tracing
from .._core.array import Array
from .._core.host import NDArray
from .._core.transfer import device_get
from .._trace.tracing import Tracer, as_leaf, as_tracer
from ._creation import _holds_array, asarray
from ._operation import Operand, operation
from ._promotion import strong

P = ParamSpec("P")
R = TypeVar("R")

ArrayLike = Operand | Sequence[Any]


def operand(x: Any) -> Any:
    """An array for a sequence, and anything else as it is. Numbers stay on the host, to follow the other operands."""
    if not isinstance(x, list | tuple | range):
        return x
    return asarray(x) if _holds_array(x) else np.asarray(x)


def with_shape(op: str, x: Any) -> Any:
    """An argument as an Array or an ndarray, for a function that reads its shape before it calls an operation."""
    x = operand(x)
    return x if isinstance(x, Array) else np.asarray(as_leaf(op, x))


def traced(op: str, x: Any) -> Tracer:
    """Inside an operation, an argument as an array whose dtype counts in full, as that of `numpy.asarray(x)` does."""
    return strong(as_tracer(x, op))


def numpy_operation(*operands: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """`operation`, for operands that may be sequences of numbers."""

    def wrap(body: Callable[P, R]) -> Callable[P, R]:
        run: Callable[..., R] = operation(*operands)(body)
        places = {i for i, name in enumerate(inspect.signature(body).parameters) if name in operands}

        @functools.wraps(body)
        def public(*args: P.args, **kwargs: P.kwargs) -> R:
            return run(
                *[operand(arg) if i in places else arg for i, arg in enumerate(args)],
                **{name: operand(arg) if name in operands else arg for name, arg in kwargs.items()},
            )

        return public

    return wrap


def values_of(x: Any) -> NDArray | None:
    """An operand on the host, so that its values can be checked, or None for a tracer.

    It waits for an Array, which transfer guards take as explicit.
    """
    if isinstance(x, Tracer):
        return None
    with tracing(None):
        return np.asarray(device_get(x) if isinstance(x, Array) else x)
