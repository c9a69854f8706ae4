"""Clients, and the default one."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from . import _extension as ext
from ._device import Device
from ._memory import live_arrays
from ._options import OptionValue, as_count, typed_options

if TYPE_CHECKING:
    from ._array import Array
    from ._sharding import Sharding

_open_clients: weakref.WeakValueDictionary[str, Client] = weakref.WeakValueDictionary()


def search_path() -> list[str]:
    """The folders in which pip may have installed plugins."""
    return [os.path.abspath(folder) for folder in sys.path if isinstance(folder, str)]


class Client:
    """One instance of a PJRT plugin, with its devices. Several may live at once.

    Args:
        platform_or_plugin_path: "cpu", "gpu", a plugin's name or the path of its library.
            By default GOARRAY_PLATFORM, else a GPU plugin that starts, else the CPU.
        device_count: The number of CPU devices. By default GOARRAY_CPU_DEVICES, or 1.
        options: The plugin's own create options.
        host_fast_paths: False makes a CPU client move data as a GPU client must.
    """

    __module__ = "goarray"

    def __init__(
        self,
        platform_or_plugin_path: str | os.PathLike[str] | None = None,
        *,
        device_count: int | None = None,
        options: Mapping[str, OptionValue] | None = None,
        host_fast_paths: bool = True,
    ) -> None:
        platform = platform_or_plugin_path
        if isinstance(platform, os.PathLike):
            platform = os.path.abspath(platform)
        if not isinstance(platform, str | None):
            raise TypeError(f"Client: the platform is {platform!r}; want a name such as 'cpu', or a path")
        request = {
            "Platform": platform or "",
            "DeviceCount": as_count("Client", "device_count", device_count),
            "Typed": typed_options("Client", options),
            "SearchPath": search_path(),
            "DisableHostFastPaths": not host_fast_paths,
        }
        self._handle = ext.native.Handle(ext.native.facade_NewClient(ext.encode(request)))
        facts = ext.decode(ext.native.facade_DescribeClient(self._handle))
        self.platform: str = facts["platform"]
        self.platform_version: str = facts["platform_version"]
        self.plugin_path: str = facts["plugin_path"]
        self.pjrt_version: tuple[int, ...] = tuple(facts["pjrt_version"])
        self.stablehlo_version: tuple[int, ...] = tuple(facts["stablehlo_version"])
        self.host_fast_paths: bool = facts["host_fast_paths"]
        self._devices = {d["id"]: Device(self, place, d) for place, d in enumerate(facts["devices"])}
        self._token = os.urandom(16).hex()  # lets a pickle find this client again
        _open_clients[self._token] = self

    def devices(self) -> list[Device]:
        return list(self._devices.values())

    def local_devices(self) -> list[Device]:
        """The devices of this process, which today are all of them."""
        return self.devices()

    def device_count(self) -> int:
        return len(self._devices)

    def stats(self) -> dict[str, int]:
        """Count what the client holds, and the bytes that it has copied each way.

        `buffers` counts shards, each once however many arrays and views share it, and
        `bytes` adds up their sizes.
        """
        counts = ext.decode(ext.native.facade_ClientStats(self._handle))
        return {name: counts[name.title().replace("_", "")] for name in _STATS}

    def live_arrays(self) -> list[Array]:
        """The client's arrays that have not been deleted, oldest first."""
        return live_arrays(self)

    def heap_profile(self) -> bytes:
        """What the client holds, by the Python lines that made it, as a gzipped pprof profile."""
        return ext.native.blob_bytes(ext.native.Handle(ext.native.facade_HeapProfile(self._handle)))

    @property
    def closed(self) -> bool:
        return self._token not in _open_clients

    def close(self) -> None:
        """Delete the client's arrays and executables. NumPy views of them stay valid."""
        ext.native.facade_CloseClient(self._handle)
        _open_clients.pop(self._token, None)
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


class _Defaults:
    """The default client, started on first use. The extension reads `_sharding`."""

    client: Client
    _sharding: Sharding

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __getattr__(self, name: str) -> object:
        if name not in ("client", "_sharding"):
            raise AttributeError(name)
        with self._lock:
            if "client" not in vars(self):
                self.use(Client())
            return vars(self)[name]

    def use(self, client: Client) -> None:
        vars(self).update(client=client, _sharding=client.devices()[0]._sharding)

    def forget(self, client: Client) -> None:
        with self._lock:
            if vars(self).get("client") is client:
                del self.client, self._sharding


defaults = _Defaults()
# A thread that held the lock does not exist in a forked child, which must get its error.
os.register_at_fork(after_in_child=lambda: vars(defaults).update(_lock=threading.RLock()))


def default_client() -> Client:
    """The client used where no device is named. If it is closed, the next use starts another."""
    return defaults.client


def devices() -> list[Device]:
    """The default client's devices."""
    return default_client().devices()


def local_devices() -> list[Device]:
    """The default client's devices in this process."""
    return default_client().local_devices()


def device_count() -> int:
    """The number of the default client's devices."""
    return default_client().device_count()


def host_pool_stats() -> dict[str, int]:
    """The bytes of the host memory pool that all clients share: in use, cached, and the cache's limit."""
    counts = ext.decode(ext.native.facade_ProcessStats())
    return {"in_use": counts["InUseBytes"], "cached": counts["CachedBytes"], "cache_limit": counts["CacheLimit"]}


def trim_host_pool() -> None:
    """Return the pool's cached memory to the system now, rather than after a few idle seconds."""
    ext.native.facade_TrimHostPool()


class MissingDeviceError(ValueError):
    """A pickle names a device that this process does not have."""


def find_device(token: str, platform: str, device_id: int) -> Device:
    """Find a pickled device: in its own client if that is open, or else in the default one."""
    client = _open_clients.get(token) or default_client()
    if client.platform != platform or device_id not in client._devices:
        raise MissingDeviceError(
            f"the pickle needs the device {platform}:{device_id}, and the default client is {client}; "
            "set GOARRAY_PLATFORM or GOARRAY_CPU_DEVICES"
        )
    return client._devices[device_id]
