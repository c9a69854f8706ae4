"""Arrays of NumPy's StringDType, on CPU devices.

XLA has no strings. Such an array is a table of them, which never changes, and an ordinary
array of indexes into it, so it is sharded and moved like any other.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .array import Array
from .defaults import defaults
from .device import Device
from .host import NDArray, as_ndarray
from .sharding import Sharding

_INDEX = np.int32


def _check_count(count: int) -> None:
    if count > np.iinfo(_INDEX).max:
        raise ValueError(f"an array of {count} strings is too large; want fewer than 2**31")


def separate(leaves: list[Any], targets: list[Device | Sharding | None]) -> dict[int, NDArray]:
    """Replace each NumPy array of strings with its indexes, and return the tables by position."""
    tables = {}
    for i, (leaf, target) in enumerate(zip(leaves, targets, strict=True)):
        if not isinstance(leaf, Array) and hasattr(leaf, "__array__"):
            leaf = leaves[i] = as_ndarray(leaf)
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "T":
            _check_count(leaf.size)
            tables[i] = leaf.flatten()
            leaves[i] = np.arange(leaf.size, dtype=_INDEX).reshape(leaf.shape)
            if target is None and defaults.client.platform != "cpu":
                target = targets[i] = defaults.of_platform("cpu").local_devices()[0]
        elif target is None or not isinstance(leaf, Array) or leaf._strings is None:
            continue
        sharding = target._sharding if isinstance(target, Device) else target or defaults._sharding
        device = sharding._devices[0]
        if not sharding.is_fully_addressable:
            raise TypeError("device_put: an array of strings cannot leave its process")
        if device.platform != "cpu":
            raise TypeError(f"device_put: strings can only be on a CPU device, not {device}")
    return tables


def with_one_table(parts: list[Array], put: Callable[[NDArray, Sharding], Array]) -> list[Array]:
    """Return arrays with the same values that, if they are strings, index one table."""
    if all(part._strings is parts[0]._strings for part in parts):
        return parts
    table = np.concatenate([np.asarray(part).reshape(-1) for part in parts])
    _check_count(table.size)
    joined, start = [], 0
    for part in parts:
        joined.append(put(np.arange(start, start + part.size, dtype=_INDEX).reshape(part.shape), part.sharding))
        joined[-1]._strings = table
        start += part.size
    return joined
