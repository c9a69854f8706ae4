"""What a plugin says of its devices, and of devices that are not present."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import DTypeLike

from .._base import extension as ext
from .._base.analysis import named_values
from .._base.dtypes import as_dtype, as_shape, code_of
from .._base.options import OptionValue, as_count, typed_options
from .compile_options import CompileOptions, Program, compile_request, program_code
from .device import Device, read_description
from .layout import Layout, read_layout

if TYPE_CHECKING:
    from .client import Client


class Topology:
    """Devices that need not be present, to compile programs for. A client makes them."""

    __module__ = "goarray"

    def __init__(self) -> None:
        raise TypeError("make a Topology with a client's topology, create_topology or deserialize_topology")

    def _own(self, client: Client, handle: int) -> Topology:
        self._handle = ext.native.Handle(handle)
        facts = ext.decode(ext.native.facade_DescribeTopology(self._handle))
        self.client = client
        self.platform: str = facts["platform"]
        self.platform_version: str = facts["platform_version"]
        self.attributes = named_values(facts["attributes"])
        self.devices = tuple(map(read_description, facts["devices"]))
        return self

    def get_default_layout(self, dtype: DTypeLike, shape: Sequence[int]) -> Layout:
        """The layout that these devices give to an array of that dtype and shape."""
        code, sizes = code_of(as_dtype(dtype)), ext.encode(as_shape(shape))
        return read_layout(ext.decode(ext.native.facade_TopologyLayout(self._handle, code, sizes)))

    def serialize(self) -> bytes:
        """The topology in the plugin's own form, for `Client.deserialize_topology`."""
        return ext.native.blob_bytes(ext.native.Handle(ext.native.facade_SerializeTopology(self._handle)))

    def compile(self, program: Program, **options: Unpack[CompileOptions]) -> bytes:
        """Compile for the first of the devices, with those of `goarray.compile`'s options that name none.

        `deserialize_executable` restores the result where the devices are present.
        """
        code, request = ext.native.blob(program_code(program)), ext.encode(compile_request(options))
        return ext.native.blob_bytes(
            ext.native.Handle(ext.native.facade_CompileForTopology(self._handle, code, request))
        )

    def __repr__(self) -> str:
        return f"<Topology of {len(self.devices)} {self.platform} devices>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Topology cannot be pickled or copied; use serialize and Client.deserialize_topology")


def plugin_attributes(client: Client) -> dict[str, Any]:
    return named_values(ext.decode(ext.native.facade_PluginAttributes(client._handle)))


def lookup(op: str, devices: list[Device], attribute: str, value: int) -> Device:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{op}: the {attribute} is {value!r}; want an integer")
    known = {getattr(device, attribute): device for device in devices if getattr(device, attribute) >= 0}
    if operator.index(value) not in known:
        raise ValueError(f"{op}: the client has no device with the {attribute} {value}; want one of {list(known)}")
    return known[operator.index(value)]


def default_assignment(client: Client, replicas: int, partitions: int) -> list[list[Device]]:
    op = "get_default_device_assignment"
    counts = as_count(op, "num_replicas", replicas), as_count(op, "num_partitions", partitions)
    rows = ext.decode(ext.native.facade_DefaultDeviceAssignment(client._handle, *counts))
    return [[client._devices[n] for n in row] for row in rows]


def own_topology(client: Client) -> Topology:
    return object.__new__(Topology)._own(client, ext.native.facade_ClientTopology(client._handle))


def create_topology(client: Client, name: str, options: Mapping[str, OptionValue] | None) -> Topology:
    if not isinstance(name, str):
        raise TypeError(f"create_topology: the name is {name!r}; want a str")
    request = ext.encode({"Name": name, "Typed": typed_options("create_topology", options)})
    return object.__new__(Topology)._own(client, ext.native.facade_NewTopology(client._handle, request))


def deserialize_topology(client: Client, serialized: bytes) -> Topology:
    handle = ext.native.facade_DeserializeTopology(client._handle, ext.native.blob(serialized))
    return object.__new__(Topology)._own(client, handle)
