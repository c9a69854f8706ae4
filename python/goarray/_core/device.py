"""Devices and their memories."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .. import _pickling
from .._base import extension as ext, hints
from .._base.analysis import named_values

if TYPE_CHECKING:
    from .array import Array
    from .client import Client
    from .sharding import SingleDeviceSharding


@dataclass(frozen=True)
class DeviceDescription:
    """A device, present or not, in its plugin's words.

    Attributes:
        id: The device's number among those of all processes.
        process_index: The process that it belongs to.
        device_kind: Its model.
        name: The plugin's short text for it.
        debug_string: The plugin's long one.
        attributes: What else the plugin says, such as a GPU's `compute_capability`.
    """

    __module__ = "goarray"

    id: int
    process_index: int
    device_kind: str
    name: str
    debug_string: str
    attributes: dict[str, Any] = field(hash=False)


def read_description(facts: dict[str, Any]) -> DeviceDescription:
    facts["attributes"] = named_values(facts["attributes"])
    return DeviceDescription(**facts)


class Device:
    """One device of a client. Get them from `devices()`; each has one object."""

    __module__ = "goarray"
    _sharding: SingleDeviceSharding  # its client sets it

    def __init__(self, client: Client, place: int, facts: dict[str, Any]) -> None:
        self.client = client
        self.id: int = facts["id"]
        self.device_kind: str = facts["kind"]
        self.process_index: int = facts["process_index"]
        self.is_addressable = self.process_index == client._process_index
        self.local_hardware_id: int = facts["hardware_id"]
        self._position = place  # in the client's list
        self._memories = {kind: Memory(self, kind) for kind in facts["memories"]}
        self._default_kind: str = facts["default_memory"]

    @property
    def platform(self) -> str:
        """Either "cpu", "gpu", or the name of another plugin's platform."""
        return "gpu" if self.client.platform in ("cuda", "rocm", "oneapi") else self.client.platform

    @cached_property
    def description(self) -> DeviceDescription:
        """The plugin's names for the device, and its attributes, such as a GPU's "compute_capability"."""
        return read_description(ext.decode(ext.native.facade_DeviceDescription(self.client._handle, self._position)))

    def addressable_memories(self) -> list[Memory]:
        """Its memories, one of each kind."""
        return list(self._memories.values())

    def default_memory(self) -> Memory:
        """The memory in which an array lies unless another kind is named."""
        return self._memories[self._default_kind]

    def memory(self, kind: str) -> Memory:
        """Its memory of that kind, such as "pinned_host". A kind that it lacks is a ValueError."""
        if kind not in self._memories:
            raise ValueError(f"device {self} has no memory of kind {kind!r}; want one of {list(self._memories)}")
        return self._memories[kind]

    def memory_stats(self) -> dict[str, int]:
        """Statistics of the default memory, such as `bytes_in_use`, `peak_bytes_in_use` and `bytes_limit`."""
        return dict(ext.decode(ext.native.facade_MemoryStats(self.client._handle, self._position)))

    def reset_peak_memory(self) -> None:
        """Make `peak_bytes_in_use` start again from what is in use."""
        ext.native.facade_ResetPeakMemory(self.client._handle, self._position)

    def set_memory_limit(self, limit: int | None, /) -> None:
        """Make a call raise MemoryError if its arrays would take the default memory past that many bytes."""
        if limit is not None and not 0 < operator.index(limit) < 2**63:
            raise ValueError(f"set_memory_limit: the limit is {limit}; want a positive number of bytes, or None")
        ext.native.facade_SetMemoryLimit(self.client._handle, self._position, limit or 0)

    def live_arrays(self) -> list[Array]:
        """The arrays with a shard on this device that have not been deleted, oldest first."""
        return [x for x in self.client.live_arrays() if self in x.sharding._devices]

    def __str__(self) -> str:
        return f"{self.client.platform}:{self.id}"

    def __repr__(self) -> str:
        return f"{self.client.platform.title()}Device(id={self.id})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("Device", self.client._token, self.client.platform, self.id)


@dataclass(frozen=True)
class Memory:
    """One memory space of a device, such as "device" or "pinned_host"."""

    __module__ = "goarray"

    device: Device
    kind: str

    @property
    def id(self) -> int:
        """A number that is unique among the client's memories."""
        return int(ext.native.facade_MemoryID(self.device.client._handle, self.device._position, self.kind))

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("Memory", self.device, self.kind)


def check_devices(op: str, devices: Iterable[object]) -> tuple[Device, ...]:
    """Return distinct devices of one client, or say why they are not."""
    if not isinstance(devices, Iterable):
        raise TypeError(f"{op}: the devices are {devices!r}; want a sequence of Device objects")
    checked: dict[Device, None] = {}
    for device in devices:
        if not isinstance(device, Device):
            want = f"want a Device, from goarray.devices(){hints.for_value(device)}"
            raise TypeError(f"{op}: got {device!r} as a device; {want}")
        if device in checked:
            raise ValueError(f"{op}: device {device} appears twice; want distinct devices")
        if device.client is not (first := next(iter(checked), device)).client:
            raise ValueError(f"{op}: {first} and {device} belong to different clients; want devices of one")
        checked[device] = None
    if not checked:
        raise ValueError(f"{op}: there are no devices; want at least one")
    return tuple(checked)
