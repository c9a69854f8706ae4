"""Heap profiles of device memory, for `go tool pprof`."""

import os

from ._base.paths import write_whole
from ._core.client import Client, client_of

__all__ = ["device_memory_profile", "save_device_memory_profile"]


def device_memory_profile(client: Client | str | None = None) -> bytes:
    """What a client, or that of a platform, holds, by the Python lines that made it, as a gzipped pprof profile."""
    return client_of("device_memory_profile", client).heap_profile()


def save_device_memory_profile(filename: str | os.PathLike[str], client: Client | str | None = None) -> None:
    """Write `device_memory_profile` to a file, whole or not at all."""
    write_whole("save_device_memory_profile", filename, device_memory_profile(client))


def __dir__() -> list[str]:
    return __all__
