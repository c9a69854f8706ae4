"""The two things that importing GPU memory asks of the CUDA driver.

A plugin can wait only for streams that it knows, so the wait for another library's is made here.
"""

import ctypes
import time
from functools import cache

_NOT_READY = 600  # CUDA_ERROR_NOT_READY
_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *args: object) -> bool:
    """Return False if the driver says "not ready"."""
    status = getattr(_driver(), name)(*args)
    if status not in (0, _NOT_READY):
        raise ValueError(f"the CUDA driver refused the memory or its stream: {name} returned {status}")
    return bool(status == 0)


def device_of(address: int) -> int:
    ordinal = ctypes.c_int()
    _call("cuPointerGetAttribute", ctypes.byref(ordinal), _DEVICE_ORDINAL, ctypes.c_uint64(address))
    return ordinal.value


def synchronize(ordinal: int, stream: int) -> None:
    """Wait for a stream by polling, so that Ctrl-C works."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(device), ordinal)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    try:
        _call("cuCtxPushCurrent_v2", context)  # the default streams, 1 and 2, are the current context's
        try:
            pause = 1e-5
            while not _call("cuStreamQuery", ctypes.c_void_p(stream)):
                time.sleep(pause := min(2 * pause, 1e-3))
        finally:
            _call("cuCtxPopCurrent_v2", ctypes.byref(context))
    finally:
        _call("cuDevicePrimaryCtxRelease_v2", device)
