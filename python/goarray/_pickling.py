"""The pickle format.

Every array, device and sharding pickles as `restore(VERSION, kind, *state)`. This module's name, that
function's, and the state of each kind in a released version never change. For what
pickles by name, such as a jitted function or an error, see `_former_names`.
"""

import importlib
from collections.abc import Callable
from typing import Any

import goarray as api

VERSION = 1


def reduce(kind: str, *state: object) -> tuple[Any, ...]:
    return restore, (VERSION, kind, *state)


def restore(version: int, kind: str, *state: object) -> object:
    if version != VERSION:
        raise ValueError(
            f"this {kind} was pickled in format {version}, and this release reads {VERSION}; upgrade goarray"
        )
    return _builders()[kind](*state)


def reduce_array(x: Any, protocol: int) -> tuple[Any, ...]:
    from ._core import array_pickling  # noqa: PLC0415  (a named edge; see pyproject.toml)

    return array_pickling.reduce(x, protocol)


def _builders() -> dict[str, Callable[..., object]]:
    from ._core import array_pickling, client  # noqa: PLC0415  (a named edge; see pyproject.toml)
    from ._exports import export_file  # noqa: PLC0415  (a named edge; see pyproject.toml)

    return {
        "Array": array_pickling.restore,
        "shared.ndarray": lambda *state: importlib.import_module("goarray.shared._ndarray").restore(*state),
        "Device": client.find_device,
        "Memory": api.Device.memory,
        "HloSharding": api.HloSharding.from_string,
        "PartitionSpec": api.PartitionSpec,
        "Mesh": lambda devices, names, sizes: api.make_mesh(sizes, names, devices=devices),
        "SingleDeviceSharding": lambda device, kind: api.SingleDeviceSharding(device, memory_kind=kind),
        "NamedSharding": lambda mesh, spec, kind: api.NamedSharding(mesh, spec, memory_kind=kind),
        "GSPMDSharding": lambda devices, tiling, kind: api.GSPMDSharding(devices, tiling, memory_kind=kind),
        "Record": export_file.restore_record,
        "Layout": api.Layout,
        "Format": api.Format,
        "ShapedArray": api.ShapedArray,
        "ShapeDtypeStruct": lambda shape, dtype, sharding, weak: api.ShapeDtypeStruct(
            shape, dtype, sharding=sharding, weak_type=weak
        ),
    }
