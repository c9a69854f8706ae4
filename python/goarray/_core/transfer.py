"""Moving values to devices and back. Each function takes nested containers as one batch."""

import enum
from typing import Any, Protocol, TypeVar, overload

from .._base import extension as ext, hints, tree
from . import strings
from .array import Array
from .defaults import defaults
from .device import Device, Memory
from .layout import Format, Layout, with_layout
from .sharding import Sharding, on_device

T = TypeVar("T")

# goarray.Mode in Go.
COPY, FORCE_COPY, ALIAS, DONATE, SHARE, COPY_LATER = range(6)
IMPLICIT, _EXACT = 32, 64  # GA_IMPLICIT and GA_EXACT in the extension, which are added to a mode


class _HasArray(Protocol):
    def __array__(self) -> Any: ...


@overload
def device_put(
    x: _HasArray | complex | bytes | memoryview,
    device_or_sharding: Any = None,
    *,
    device: Any = None,
    src: Any = None,
    donate: Any = False,
    may_alias: Any = None,
) -> Array: ...
@overload
def device_put(
    x: Any,
    device_or_sharding: Any = None,
    *,
    device: Any = None,
    src: Any = None,
    donate: Any = False,
    may_alias: Any = None,
) -> Any: ...
def device_put(
    x: Any,
    device_or_sharding: Any = None,
    *,
    device: Any = None,
    src: Any = None,
    donate: Any = False,
    may_alias: Any = None,
) -> Any:
    """Put a value on a device, spread it over a sharding, or move an Array there.

    Args:
        x: An Array, a NumPy array, a Python number, an object with `__array__` or the buffer
            protocol, or nested lists, tuples, dicts and registered containers of these.
        device_or_sharding: A Device, Memory or Sharding, which commits the result to that
            place, or a Format, which adds a layout. None leaves an Array where it is, and puts
            anything else on the default device, uncommitted.
        device: JAX's name for the same argument.
        src: Where `x` lies. Accepted for JAX's sake: an Array knows that, so it has no effect.
        donate: Whether to delete a source Array once the transfer has succeeded.
        may_alias: True shares the memory of a host value where it can, after which it must
            not be written. False always copies. None copies host values, and shares the
            shards of an Array that are already in place.

    The place, `donate` and `may_alias` may be nested like `x`, to give each part its own. Under
    `jit`, the place of a traced array is a constraint on the program.
    """
    if device is None:
        device = device_or_sharding
    elif device_or_sharding is not None:
        raise TypeError("device_put: got both device_or_sharding and device; want one")
    done = ext.native.put(x, device, donate, may_alias)
    if done is not NotImplemented:
        return done
    op = "device_put"
    leaves = tree.leaves(op, x)
    places = tree.spread(op, "device", device, x)
    targets = [as_target(op, place.sharding if isinstance(place, Format) else place) for place in places]
    modes = bytes(map(_mode, tree.spread(op, "donate", donate, x), tree.spread(op, "may_alias", may_alias, x)))
    if any(isinstance(leaf, Array) and leaf._is_traced for leaf in leaves):
        return tree.rebuild(x, map(_put_under_jit, leaves, places, modes))
    layouts = {i: place.layout for i, place in enumerate(places) if isinstance(place, Format) and place.layout}
    made = _put_in_layouts(leaves, targets, modes, layouts) if layouts else _put(leaves, targets, modes)
    return tree.rebuild(x, iter(made))


def _put_under_jit(leaf: Any, place: Any, mode: int) -> Any:
    if isinstance(leaf, Array) and leaf._is_traced:
        return leaf._put(place)  # type: ignore[attr-defined]
    return device_put(leaf, place, donate=mode == DONATE, may_alias={ALIAS: True, FORCE_COPY: False}.get(mode))


class HostBufferSemantics(enum.Enum):
    """How long `Client.buffer_from_pyval` may use host memory, which must not be written meanwhile.

    Attributes:
        IMMUTABLE_ONLY_DURING_CALL: Until the call returns, as in `device_put`.
        IMMUTABLE_UNTIL_TRANSFER_COMPLETES: Until the array is ready. The call returns at once.
        ZERO_COPY: While the array lives, as with `may_alias=True`.
    """

    __module__ = "goarray"

    IMMUTABLE_ONLY_DURING_CALL = COPY
    IMMUTABLE_UNTIL_TRANSFER_COMPLETES = COPY_LATER  # that is, until the array is ready
    ZERO_COPY = ALIAS  # for as long as the array lives


def _put(leaves: list[Any], targets: list[Device | Sharding | None], modes: bytes) -> list[Array]:
    tables = strings.separate(leaves, targets)
    made = ext.native.put_leaves(tuple(leaves), tuple(targets), modes)
    for i, table in tables.items():
        made[i]._strings = table
    return made


def _put_in_layouts(
    leaves: list[Any], targets: list[Device | Sharding | None], modes: bytes, layouts: dict[int, Layout]
) -> list[Array]:
    """Donates last, since a change of layout can fail."""
    donors = [leaf for leaf, mode in zip(leaves, modes, strict=True) if mode == DONATE and isinstance(leaf, Array)]
    made = _put(leaves, targets, bytes(COPY if mode == DONATE else mode for mode in modes))
    for i, layout in layouts.items():
        if len(layout.major_to_minor) != made[i].ndim:
            raise ValueError(f"device_put: the layout is {layout}, and the array has {made[i].ndim} axes")
        made[i] = with_layout(made[i], layout)
    _put(list(donors), [None] * len(donors), bytes([DONATE] * len(donors)))
    return made


def put_exactly(values: Any, target: Device | Sharding | None, mode: int = COPY) -> Array:
    """Put one value. An array keeps its dtype even if enable_x64 is off."""
    return _put([values], [target], bytes([mode | _EXACT]))[0]


def as_target(op: str, device: object) -> Device | Sharding | None:
    if isinstance(device, Memory):
        return on_device(device.device, device.kind)
    if not isinstance(device, Device | Sharding | None):
        want = f"want a Device, a Memory, a Sharding or None{hints.for_value(device)}"
        raise TypeError(f"{op}: the device is {device!r}; {want}")
    return device


def sharding_of(target: Device | Sharding | None) -> Sharding:
    return target if isinstance(target, Sharding) else (target or defaults)._sharding


def sharing_mode(op: str, copy: object) -> int:
    """The mode for the `copy` argument of an import."""
    if copy not in (True, False, None):
        raise TypeError(f"{op}: copy is {copy!r}; want True, False or None")
    return ALIAS if copy is None else FORCE_COPY if copy else SHARE


def _mode(donate: object, may_alias: object) -> int:
    if donate not in (True, False, None) or may_alias not in (True, False, None):
        raise TypeError(f"device_put: donate is {donate!r} and may_alias is {may_alias!r}; want True or False")
    if donate and may_alias:
        raise ValueError("device_put: donate and may_alias are both true; want at most one")
    if donate:
        return DONATE
    return COPY if may_alias is None else ALIAS if may_alias else FORCE_COPY


def _arrays(op: str, leaves: list[Any]) -> tuple[Array, ...]:
    arrays = tuple([leaf for leaf in leaves if isinstance(leaf, Array)])
    for x in arrays:
        if x._is_traced:
            raise TypeError(f"{op}: {x!r} has no values while jit traces the function; call it on the result")
    return arrays


def device_get(x: Any) -> Any:
    """Return `x` with a read-only NumPy array in place of each Array."""
    leaves = tree.leaves("device_get", x)
    if not (arrays := _arrays("device_get", leaves)):
        return x
    values = iter(ext.native.read(arrays))
    return tree.rebuild(x, (next(values) if isinstance(leaf, Array) else leaf for leaf in leaves))


def block_until_ready(x: T) -> T:
    """Wait for each Array in `x`, and return `x`. Raises the failure of the work behind any."""
    if arrays := _arrays("block_until_ready", tree.leaves("block_until_ready", x)):
        ext.native.wait(arrays)
    return x


def copy_to_host_async(x: T) -> T:
    """Start the host copy of each Array in `x` that needs one, and return `x`."""
    if arrays := _arrays("copy_to_host_async", tree.leaves("copy_to_host_async", x)):
        ext.native.prefetch(arrays)
    return x
