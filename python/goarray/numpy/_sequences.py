"""Lists, tuples and ranges in the place of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import tree
from .._core.array import Array
from .._core.operators import xp

SEQUENCES = (list, tuple, range)


def holds_array(items: Sequence[Any], depth: int = 0) -> bool:
    types = set(map(type, items))
    if any(issubclass(kind, Array) for kind in types):
        return True
    goes_deeper = depth < tree.MAX_DEPTH and any(issubclass(kind, list | tuple) for kind in types)
    return goes_deeper and any(holds_array(item, depth + 1) for item in items if isinstance(item, list | tuple))


def operand(x: Any) -> Any:
    """An array for a sequence, and anything else as it is. Numbers stay on the host, to follow the other operands."""
    if not isinstance(x, SEQUENCES):
        return x
    return xp.asarray(x) if holds_array(x) else np.asarray(x)
