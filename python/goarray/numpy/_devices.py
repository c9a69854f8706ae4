"""The `device` argument."""

from .._core.array import Array
from .._core.device import Device, Memory
from .._core.sharding import GSPMDSharding, Sharding
from .._core.transfer import as_target, device_put, sharding_of
from .._trace.tracing import Tracer, as_tracer, current, place

Place = Device | Memory | Sharding | None


def moved(op: str, x: Array, device: Place) -> Array:
    """`x` committed to that place, or as it is for None. In a trace, the program then runs there."""
    if device is None:
        return x
    target = as_target(op, device)
    return place(as_tracer(x, op), sharding_of(target)) if current() else device_put(x, target)


def unchanged(x: Array) -> Array:
    """Another array with the same values, which an assignment to `x`, its deletion or its donation leaves alone."""
    return x.clone()


def beside(other: Array, x: Array) -> Array:
    """`other`, copied to the devices of `x` if an operation could not take both."""
    if isinstance(other, Tracer) or isinstance(x, Tracer):
        return other
    here, there = x.sharding._devices, other.sharding._devices
    if here == there or (here[0].client is there[0].client and not (x.committed and other.committed)):
        return other
    return device_put(other, here[0] if len(here) == 1 else GSPMDSharding.get_replicated(here))
