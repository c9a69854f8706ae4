"""Clients, and the default one."""

from __future__ import annotations

import os
import sys
import warnings
import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import DTypeLike

from .._base import extension as ext
from .._base.options import OptionValue, as_count, as_integer, typed_options
from . import topology as _topology
from .array import Array
from .defaults import defaults, open_clients
from .device import Device, Memory
from .layout import Layout, default_layout
from .raw import DmaMapping, is_dma_mapped
from .sharding import Sharding, SingleDeviceSharding
from .transfer import FORCE_COPY, HostBufferSemantics, as_target, put_exactly, sharding_of

if TYPE_CHECKING:
    from .._programs.executable import Executable


def search_path() -> list[str]:
    """The folders in which pip may have installed plugins."""
    return [os.path.abspath(folder) for folder in sys.path if isinstance(folder, str)]


class Member:
    """What a client needs of a `goarray.distributed.Group`."""

    _handle: ext.native.Handle


class Client:
    """One instance of a PJRT plugin, with its devices. Several may live at once.

    Args:
        platform_or_plugin_path: "cpu", "gpu", a plugin's name or the path of its library.
            By default GOARRAY_PLATFORM, else a GPU plugin, else the CPU. A GPU plugin that
            does not start gives way to the CPU, with a warning.
        device_count: The number of CPU devices. By default GOARRAY_CPU_DEVICES, or 1. Setting
            either selects the CPU, unless a platform is named.
        threads: The most threads of the host that share one call or one copy. By default GOARRAY_THREADS,
            or else the cores that the process's affinity and its container's quota allow.
        options: The plugin's own create options.
        compiler_options: XLA's flags by name, for all the client's programs and eager operations.
            They win over GOARRAY_COMPILER_OPTIONS, and a program's own win over them.
        host_fast_paths: False makes a CPU client move data as a GPU client must.
        group: A job or a group from `goarray.distributed`, all of whose devices the client then has.
            Each member makes its clients in one order, and waits here for the others.
    """

    __module__ = "goarray"

    def __init__(
        self,
        platform_or_plugin_path: str | os.PathLike[str] | None = None,
        *,
        device_count: int | None = None,
        threads: int | None = None,
        options: Mapping[str, OptionValue] | None = None,
        compiler_options: Mapping[str, OptionValue] | None = None,
        host_fast_paths: bool = True,
        group: Member | None = None,
    ) -> None:
        platform = platform_or_plugin_path
        if isinstance(platform, os.PathLike):
            platform = os.path.abspath(platform)
        if not isinstance(platform, str | None):
            raise TypeError(f"Client: the platform is {platform!r}; want a name such as 'cpu', or a path")
        request = {
            "Platform": platform or "",
            "DeviceCount": as_count("Client", "device_count", device_count),
            "Threads": as_count("Client", "threads", threads, of="threads"),
            "Typed": typed_options("Client", options),
            "TypedOverrides": typed_options("Client", compiler_options),
            "SearchPath": search_path(),
            "DisableHostFastPaths": not host_fast_paths,
        }
        if group is not None:
            if not isinstance(group, Member):
                raise TypeError(f"Client: the group is {group!r}; want a Job, or a member from in_memory_group")
            request["Member"] = int(group._handle)
        self._handle = ext.native.Handle(ext.native.facade_NewClient(ext.encode(request)))
        for message in ext.decode(ext.native.facade_TakeWarnings()) or ():
            warnings.warn(f"goarray: {message}", RuntimeWarning, stacklevel=2)
        facts = ext.decode(ext.native.facade_DescribeClient(self._handle))
        self.platform: str = facts["platform"]
        self.platform_version: str = facts["platform_version"]
        self.plugin_path: str = facts["plugin_path"]
        self.pjrt_version: tuple[int, ...] = tuple(facts["pjrt_version"])
        self.stablehlo_version: tuple[int, ...] = tuple(facts["stablehlo_version"])
        self.host_fast_paths: bool = facts["host_fast_paths"]
        self.threads: int = facts["threads"]
        self._group = group
        self._process_index: int = facts["process_index"]
        self._process_count: int = facts["process_count"]
        self._devices = {d["id"]: Device(self, i, d) for i, d in enumerate(facts["devices"])}
        for device in self._devices.values():
            device._sharding = SingleDeviceSharding(device)
        self._executables: weakref.WeakValueDictionary[int, Executable] = weakref.WeakValueDictionary()
        # The programs of goarray.numpy's cached operations, by their text. They are not counted.
        self._operations: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()
        self._token = os.urandom(16).hex()  # lets a pickle find this client again
        open_clients[self._token] = self

    def devices(self) -> list[Device]:
        """All devices, those of a job's other processes included."""
        return list(self._devices.values())

    def local_devices(self) -> list[Device]:
        """The devices of this process. The first is the default."""
        return [device for device in self._devices.values() if device.is_addressable]

    def process_index(self) -> int:
        """This process's number in its job, or 0 outside a job."""
        return self._process_index

    def process_count(self) -> int:
        """The number of processes in its job, or 1 outside a job."""
        return self._process_count

    def device_count(self) -> int:
        """The number of devices, those of a job's other processes included."""
        return len(self._devices)

    def lookup_device(self, id: int) -> Device:
        """The device with that id."""
        return _topology.lookup("lookup_device", self.devices(), "id", id)

    def device_from_local_hardware_id(self, local_hardware_id: int) -> Device:
        """The device of this process that the driver knows by that number."""
        op = "device_from_local_hardware_id"
        return _topology.lookup(op, self.local_devices(), "local_hardware_id", local_hardware_id)

    def get_default_device_assignment(self, num_replicas: int, num_partitions: int = 1) -> list[list[Device]]:
        """The devices that the plugin would choose, as `compile` takes them for its `device_assignment`."""
        return _topology.default_assignment(self, num_replicas, num_partitions)

    def get_default_device_assignment_1d(self, num_replicas: int) -> list[Device]:
        """The device that the plugin would choose for each replica of one partition, as `compile` takes `devices`."""
        return [device for (device,) in self.get_default_device_assignment(num_replicas)]

    def plugin_attributes(self) -> dict[str, Any]:
        """What the plugin says of itself, such as "stablehlo_minimum_version"."""
        return _topology.plugin_attributes(self)

    def topology(self) -> _topology.Topology:
        """The topology of the client's devices."""
        return _topology.own_topology(self)

    def create_topology(
        self, name: str = "", *, options: Mapping[str, OptionValue] | None = None
    ) -> _topology.Topology:
        """Describe other devices of this platform. The CPU has no names, and the option "cpu_device_count"."""
        return _topology.create_topology(self, name, options)

    def deserialize_topology(self, serialized: bytes) -> _topology.Topology:
        """Read what `Topology.serialize` returned."""
        return _topology.deserialize_topology(self, serialized)

    def stats(self) -> dict[str, int]:
        """Count what the client holds, and the bytes that it has copied each way.

        `buffers` counts shards, each once however many arrays and views share it, and
        `bytes` adds up their sizes.
        """
        counts = ext.decode(ext.native.facade_ClientStats(self._handle))
        counts["Executables"] = max(counts["Executables"] - len(self._operations), 0)
        return {name: counts[name.title().replace("_", "")] for name in _STATS}

    def live_arrays(self) -> list[Array]:
        """The client's arrays that have not been deleted, oldest first."""
        return live_arrays(self)

    def heap_profile(self) -> bytes:
        """What the client holds, by the Python lines that made it, as a gzipped pprof profile."""
        return ext.native.blob_bytes(ext.native.Handle(ext.native.facade_HeapProfile(self._handle)))

    def live_executables(self) -> list[Executable]:
        """The client's executables that have not been deleted, oldest first."""
        alive = (reference() for reference in self._executables.valuerefs())  # a copy, since other threads may compile
        return [executable for executable in alive if executable and not executable.is_deleted()]

    def defragment(self) -> None:
        """Make a GPU's free memory contiguous, by moving arrays through the host. A CPU trims the host pool."""
        ext.native.facade_Defragment(self._handle)

    def capabilities(self) -> dict[str, str | None]:
        """What supplies each feature that differs between plugins: "plugin", "runtime", or None for nothing."""
        return {name: by or None for name, by in ext.decode(ext.native.facade_Capabilities(self._handle)).items()}

    def get_default_layout(self, dtype: DTypeLike, shape: Sequence[int]) -> Layout:
        """The layout that the plugin gives to an array of that dtype and shape."""
        return default_layout(self, dtype, shape)

    def buffer_from_pyval(
        self,
        argument: Any,
        device: Device | Memory | Sharding | None = None,
        force_copy: bool = False,
        host_buffer_semantics: HostBufferSemantics | None = None,
    ) -> Array:
        """`device_put` of one value, whose dtype it keeps, with a say in how long its memory is used.

        By default that is only during the call. `force_copy` rules out sharing it.
        """
        semantics = host_buffer_semantics or HostBufferSemantics.IMMUTABLE_ONLY_DURING_CALL
        op = "buffer_from_pyval"
        if not isinstance(semantics, HostBufferSemantics):
            raise TypeError(f"{op}: the semantics are {semantics!r}; want a HostBufferSemantics")
        target = as_target(op, device) or self.local_devices()[0]
        if sharding_of(target)._devices[0].client is not self:
            raise ValueError(f"{op}: {target} belongs to another client than {self}")
        copies = force_copy and (semantics is HostBufferSemantics.ZERO_COPY or isinstance(argument, Array))
        return put_exactly(argument, target, FORCE_COPY if copies else semantics.value)

    def dma_map(self, memory: Any, /) -> DmaMapping:
        """Let the devices reach a contiguous ndarray or buffer directly, until the result is unmapped or dropped."""
        return DmaMapping(self, memory)

    def is_dma_mapped(self, memory: Any, /) -> bool:
        """Whether all of a contiguous ndarray or buffer lies within one mapping."""
        return is_dma_mapped(self, memory)

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
        return self._token not in open_clients

    def close(self) -> None:
        """Delete the client's arrays and executables. NumPy views of them stay valid."""
        ext.native.facade_CloseClient(self._handle)
        open_clients.pop(self._token, None)
        defaults.forget(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.platform!r}, device_count={self.device_count()}{', closed' * self.closed})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Client cannot be pickled or copied; make one in each process")


_STATS = ("arrays", "executables", "views", "buffers", "bytes", "host_to_device", "device_to_host", "device_to_device")


def default_client() -> Client:
    """The client used where no device is named. If it is closed, the next use starts another."""
    return defaults.client


def client_of(op: str, backend: str | Client | None) -> Client:
    """The default client, unless `backend` is another or names another platform."""
    if isinstance(backend, Client):
        return backend
    if backend is None:
        return defaults.client
    if not isinstance(backend, str) or not backend:
        raise TypeError(f"{op}: the backend is {backend!r}; want a platform such as 'cpu', a Client or None")
    return defaults.of_platform(backend)


def client_among(platforms: Collection[str]) -> Client:
    """The default client, or else the CPU's, for what was made for some platforms and names no device."""
    client = defaults.client
    return defaults.of_platform("cpu") if client.platform not in platforms and "cpu" in platforms else client


def default_backend() -> str:
    """The platform of the default devices, such as "cpu" or "gpu"."""
    return local_devices()[0].platform


def devices(backend: str | Client | None = None) -> list[Device]:
    """The devices of the default client, or of `backend`.

    A platform other than the default client's has one client too, which starts when it is first named.
    """
    return client_of("devices", backend).devices()


def local_devices(process_index: int | None = None, backend: str | Client | None = None) -> list[Device]:
    """Those of `devices(backend)` that belong to this process, or to the one with that number."""
    op = "local_devices"
    client = client_of(op, backend)
    if process_index is None:
        return client.local_devices()
    if not 0 <= (index := as_integer(op, "process_index", process_index)) < client.process_count():
        raise ValueError(f"{op}: process_index is {index}; want 0 to {client.process_count() - 1}")
    return [device for device in client.devices() if device.process_index == index]


def device_count(backend: str | Client | None = None) -> int:
    """The number of `devices(backend)`."""
    return client_of("device_count", backend).device_count()


def local_device_count(backend: str | Client | None = None) -> int:
    """The number of those in this process."""
    return len(client_of("local_device_count", backend).local_devices())


def process_index(backend: str | Client | None = None) -> int:
    """This process's number in its job, or 0."""
    return client_of("process_index", backend).process_index()


def process_count(backend: str | Client | None = None) -> int:
    """The number of processes in the job, or 1."""
    return client_of("process_count", backend).process_count()


def host_pool_stats() -> dict[str, int]:
    """The bytes of the host memory pool that all clients share: in use, cached, and the cache's limit."""
    counts = ext.decode(ext.native.facade_ProcessStats())
    return {"in_use": counts["InUseBytes"], "cached": counts["CachedBytes"], "cache_limit": counts["CacheLimit"]}


def trim_host_pool() -> None:
    """Return the pool's cached memory to the system now, rather than after a few idle seconds."""
    ext.native.facade_TrimHostPool()


class MissingDeviceError(ValueError):
    """A pickle names a device that this process does not have."""


def is_at_home(token: str, platform: str) -> bool:
    """Whether a pickle's client is open, or the default one has its platform."""
    return token in open_clients or default_client().platform == platform


def find_device(token: str, platform: str, device_id: int) -> Device:
    """Find a pickled device: in its own client if that is open, or else in the default one or the CPU's."""
    client = open_clients.get(token) or client_among([platform])
    if client.platform != platform or device_id not in client._devices:
        raise MissingDeviceError(
            f"the pickle needs the device {platform}:{device_id}, and the default client is {client}; "
            "set GOARRAY_PLATFORM or GOARRAY_CPU_DEVICES"
        )
    return client._devices[device_id]


def live_arrays(where: str | Client | Device | None = None) -> list[Array]:
    """The arrays that have not been deleted, oldest first.

    Args:
        where: Keeps only those with a shard on a device, of a client, or on a platform such as "cpu".
    """
    if not isinstance(where, str | Client | Device | None):
        raise TypeError(f"live_arrays: got {where!r}; want a Device, a Client, a platform's name or None")

    def is_there(x: Array) -> bool:
        return any(where in (None, d, d.client, d.platform, d.client.platform) for d in x.sharding._devices)

    return [x for x in reversed(ext.native.arrays()) if is_there(x) and not x.is_deleted()]
