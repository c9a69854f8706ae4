"""Arguments of the functions that are NumPy's and not the standard's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.trace_state import tracing
from .._core.array import Array
from .._core.host import NDArray
from .._core.transfer import device_get
from .._trace.tracing import Tracer, as_leaf, as_tracer
from ._operation import Operand
from ._promotion import strong
from ._sequences import operand

ArrayLike = Operand | Sequence[Any]


def with_shape(op: str, x: Any) -> Any:
    """An argument as an Array or an ndarray, for a function that reads its shape before it calls an operation."""
    x = operand(x)
    return x if isinstance(x, Array) else np.asarray(as_leaf(op, x))


def traced(op: str, x: Any) -> Tracer:
    """Inside an operation, an argument as an array whose dtype counts in full, as that of `numpy.asarray(x)` does."""
    return strong(as_tracer(x, op))


def values_of(x: Any) -> NDArray | None:
    """An operand on the host, so that its values can be checked, or None for a tracer.

    It waits for an Array, which transfer guards take as explicit.
    """
    if isinstance(x, Tracer):
        return None
    with tracing(None):
        return np.asarray(device_get(x) if isinstance(x, Array) else x)
