"""The `device` argument."""

from .._array import Array
from .._device import Device, Memory
from .._sharding import Sharding
from .._tracing import Tracer, as_tracer, current, place
from .._transfer import as_target, device_put, sharding_of

Place = Device | Memory | Sharding | None


def moved(op: str, x: Array, device: Place) -> Array:
    """`x` committed to that place, or as it is for None. In a trace, the program then runs there."""
    if device is None:
        return x
    target = as_target(op, device)
    return place(as_tracer(x, op), sharding_of(target)) if current() else device_put(x, target)


def unchanged(x: Array) -> Array:
    """Another array with the same values, which outlives the deletion or donation of `x`."""
    return x if isinstance(x, Tracer) else x.clone()
