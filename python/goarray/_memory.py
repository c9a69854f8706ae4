"""Which arrays are alive, and where they were made."""

from __future__ import annotations

from typing import TYPE_CHECKING, SupportsIndex

from . import _extension as ext
from ._device import Device

if TYPE_CHECKING:
    from traceback import StackSummary

    from ._array import Array
    from ._client import Client


def live_arrays(where: str | Client | Device | None = None) -> list[Array]:
    """The arrays that have not been deleted, oldest first.

    Args:
        where: Keeps only those with a shard on a device, of a client, or on a platform such as "cpu".
    """
    from ._client import Client

    if not isinstance(where, str | Client | Device | None):
        raise TypeError(f"live_arrays: got {where!r}; want a Device, a Client, a platform's name or None")

    def is_there(x: Array) -> bool:
        return any(where in (None, d, d.client, d.platform, d.client.platform) for d in x.sharding._devices)

    return [x for x in reversed(ext.native.arrays()) if is_there(x) and not x.is_deleted()]


def traceback_of(handle: SupportsIndex) -> StackSummary | None:
    """Where an array or an executable was made, outermost frame first."""
    from traceback import FrameSummary, StackSummary

    if (made := ext.decode(ext.native.facade_TracebackOf(handle))) is None:
        return None
    return StackSummary.from_list([FrameSummary(f["File"], f["Line"], f["Function"]) for f in made["Frames"][::-1]])
