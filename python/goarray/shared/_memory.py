"""Where memory lies: in the runtime's allocator, in SYCL's, or elsewhere."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.extension import native
from .._core.host import NDArray

SYCL = "__sycl_usm_array_interface__"


def stats() -> dict[str, int]:
    """Count the shared `blocks` that are alive, their `bytes`, and all `allocations` so far."""
    return native.shared_stats()


def is_shared(x: object) -> bool:
    """Whether `x` is a NumPy array, of any class, whose values lie in shared memory."""
    return isinstance(x, np.ndarray) and (_is_ours(x) or native.shared_holds(x) or sycl_owner(x) is not None)


def _is_ours(x: object) -> bool:
    """Whether it is a shared.ndarray, a class that is defined on top of this module."""
    return hasattr(type(x), "_sycl_owner")


def sycl_owner(link: object) -> Any:
    """Follow the objects that keep an array's memory alive to one that says it is SYCL's, or None."""
    while link is not None:
        # A shared array only repeats what its owner says.
        if not _is_ours(link) and hasattr(link, SYCL):
            return link
        link = link.obj if isinstance(link, memoryview) else _base(link)
    return None


def _base(link: object) -> object:
    # NumPy's stride tricks put an object with an interface and a base between two arrays.
    return getattr(link, "base", None) if hasattr(link, "__array_interface__") else None


def sycl_interface(array: NDArray) -> dict[str, Any]:
    """Describe an array on SYCL memory. That interface counts strides and the offset in elements."""
    owner = sycl_owner(array)
    if owner is None:
        raise AttributeError(f"{SYCL}: this array does not lie in SYCL memory")
    size = array.itemsize or 1
    if not array.flags.c_contiguous and any(stride % size for stride in array.strides):
        raise AttributeError(f"{SYCL}: the strides {array.strides} are not whole elements of {size} bytes")
    first = array.ctypes.data
    lowest = np.lib.array_utils.byte_bounds(array)[0] if array.size else first
    return {
        "version": 1,
        "data": (lowest, not array.flags.writeable),
        "offset": (first - lowest) // size,
        "shape": array.shape,
        "strides": None if array.flags.c_contiguous else tuple(stride // size for stride in array.strides),
        "typestr": array.dtype.str,
        "syclobj": getattr(owner, SYCL).get("syclobj"),
    }


class _SyclSource:
    """Shows NumPy the values of an object that has only SYCL's interface, and keeps it alive."""

    def __init__(self, owner: object, interface: Mapping[str, Any]) -> None:
        size = np.dtype(interface["typestr"]).itemsize
        address, read_only = interface["data"]
        strides = interface.get("strides")
        self.base = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address + interface.get("offset", 0) * size, read_only),
            "shape": tuple(interface["shape"]),
            "strides": None if strides is None else tuple(stride * size for stride in strides),
            "typestr": interface["typestr"],
        }


def sycl_values(op: str, owner: object) -> NDArray:
    """View what an object's SYCL interface describes."""
    interface = getattr(owner, SYCL)
    try:
        source = _SyclSource(owner, interface)
        refuse_objects(op, np.dtype(interface["typestr"]))
        values = np.asarray(source)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{op}: {SYCL} is {interface!r}; want a dict with data, shape and the typestr of plain values"
        ) from error
    low, high = np.lib.array_utils.byte_bounds(values)
    if values.size and not (_host_can_read(owner, low) and _host_can_read(owner, high - 1)):
        raise ValueError(f"{op}: the host cannot read the SYCL memory at {low:#x}; want the kind 'shared' or 'host'")
    return values


def _host_can_read(owner: object, address: int) -> bool:
    """The interface does not tell device memory from shared. The kernel does, with an error and no fault."""
    reader, writer = os.pipe()
    try:
        return os.write(writer, native.ndarray_at(owner, address, np.dtype(np.uint8), (1,), None).data) == 1
    except OSError:
        return False
    finally:
        os.close(reader)
        os.close(writer)


def refuse_objects(op: str, dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise TypeError(
            f"{op}: the dtype {dtype} holds references, which no device can read; want a dtype of plain values"
        )
