"""Sending single-device arrays to other processes. No call here waits for the other end."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from .._base import extension as ext
from .._base.dtypes import code_of
from .._base.options import as_integer, as_seconds
from .._core.array import Array
from .._core.avals import ShapedArray, ShapeDtypeStruct
from .._core.client import Client
from .._core.defaults import defaults
from .._core.device import Device
from .._core.readiness import RunToken

Shaped = ShapedArray | ShapeDtypeStruct | Array


def _listed(op: str, name: str, items: object) -> list[Any]:
    if isinstance(items, Array | str | bytes) or not isinstance(items, Iterable):
        raise TypeError(f"{op}: {name} is a {type(items).__name__}; want a list, with an entry for each array")
    return list(items)


def _handle_of(op: str, x: object) -> int:
    if not isinstance(x, Array):
        raise TypeError(f"{op}: got a {type(x).__name__}; want an Array, from device_put")
    if x._strings is not None:
        raise TypeError(f"{op}: an array of strings cannot leave its process")
    return x._handle


def _position_of(op: str, client: Client, device: object) -> int:
    if not isinstance(device, Device):
        raise TypeError(f"{op}: got {device!r} as a device; want a Device, from goarray.devices()")
    if device.client is not client:
        raise ValueError(f"{op}: device {device} belongs to another client; want arrays and devices of one")
    return device._position


def _peers(op: str, client: Client, devices: object, keys: object, timeout: object) -> dict[str, object]:
    return {
        "Peers": [_position_of(op, client, device) for device in _listed(op, "devices", devices)],
        "Keys": [as_integer(op, "a key", key) for key in _listed(op, "keys", keys)],
        "Seconds": as_seconds(op, "timeout", timeout),
    }


def _types(op: str, shapes: object) -> list[dict[str, object]]:
    types: list[dict[str, object]] = []
    for like in _listed(op, "shapes", shapes):
        if not hasattr(like, "shape") or not hasattr(like, "dtype"):
            raise TypeError(f"{op}: got {like!r} as a shape; want a ShapeDtypeStruct, or anything with shape and dtype")
        aval = ShapedArray(like.shape, like.dtype)
        types.append({"DType": like._code if isinstance(like, Array) else code_of(aval.dtype), "Shape": aval.shape})
        if isinstance(like, Array):
            _handle_of(op, like)
    return types


def _own_device(op: str, device: object, client: Client | None = None) -> Device:
    if device is None:
        return (client or defaults.client).local_devices()[0]
    if not isinstance(device, Device):
        raise TypeError(f"{op}: the device is {device!r}; want one of goarray.local_devices()")
    return device


def send(
    arrays: Sequence[Array], devices: Sequence[Device], keys: Sequence[int], *, timeout: float | None = None
) -> list[RunToken]:
    """Send each array to a device of another process, whose `receive` names the array's device and the key.

    Transfers with one key between two devices are paired in the order of their calls. The
    arrays need not be ready, and may be deleted or donated at once. Each token's
    `block_until_ready` waits until the receiver has the values.
    """
    op = "send"
    arrays = _listed(op, "arrays", arrays)
    handles = [_handle_of(op, x) for x in arrays]
    client = arrays[0].sharding._devices[0].client if arrays else defaults.client
    request = {"Arrays": handles} | _peers(op, client, devices, keys, timeout)
    completions = ext.decode(ext.native.facade_CrossHostSend(client._handle, ext.encode(request)))
    return [RunToken(ext.native.Handle(completion)) for completion in completions]


def receive(
    shapes: Sequence[Shaped],
    devices: Sequence[Device],
    keys: Sequence[int],
    *,
    device: Device | None = None,
    timeout: float | None = None,
) -> list[Array]:
    """Arrays that are ready once `devices`, of other processes, have sent them to `device`.

    That is by default this process's first. Waiting for an array raises the failure of its
    transfer, such as a sender with another shape.
    """
    op = "receive"
    devices = _listed(op, "devices", devices)
    device = _own_device(op, device, getattr(devices[0], "client", None) if devices else None)
    request = {"Types": _types(op, shapes), "Device": device._position} | _peers(
        op, device.client, devices, keys, timeout
    )
    handles = ext.decode(ext.native.facade_CrossHostReceive(device.client._handle, ext.encode(request)))
    return [ext.native.wrap(handle, device._sharding, False) for handle in handles]


def make_receive_buffers(
    shapes: Sequence[Shaped], device: Device | None = None, *, timeout: float | None = None
) -> list[tuple[bytes, Array]]:
    """A descriptor and an array for each shape. Any process fills the array, once, with `copy_to_remote_device`."""
    op = "make_receive_buffers"
    device = _own_device(op, device)
    request = {"Types": _types(op, shapes), "Device": device._position, "Seconds": as_seconds(op, "timeout", timeout)}
    handles, descriptors = ext.decode(ext.native.facade_MakeReceiveBuffers(device.client._handle, ext.encode(request)))
    return [
        (base64.b64decode(descriptor), ext.native.wrap(handle, device._sharding, False))
        for descriptor, handle in zip(descriptors, handles, strict=True)
    ]


def copy_to_remote_device(x: Array, descriptor: bytes, *, timeout: float | None = None) -> RunToken:
    """Send a single-device array to the one that a descriptor from `make_receive_buffers` stands for."""
    op = "copy_to_remote_device"
    if not isinstance(descriptor, bytes):
        raise TypeError(f"{op}: the descriptor is a {type(descriptor).__name__}; want bytes from make_receive_buffers")
    seconds = as_seconds(op, "timeout", timeout)
    completion = ext.native.facade_CopyToRemoteDevice(_handle_of(op, x), ext.native.blob(descriptor), seconds)
    return RunToken(ext.native.Handle(completion))
