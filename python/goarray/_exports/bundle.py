"""An export and its weights in one file."""

from __future__ import annotations

import os
from typing import Any, Protocol

from .._base import extension as ext
from .._base.dtypes import code_of
from .._base.paths import Path, path_blob, read_whole
from .._core.array import Array
from .._core.client import Client, client_among
from .._core.device import Device
from .._core.files import ArrayFile, Place
from .._core.host import to_host
from .._core.mesh import PartitionSpec, make_mesh
from .._core.sharding import NamedSharding
from .export_file import ExportFile, Leaf, Source
from .export_nesting import flattener, nested


class Serializable(Protocol):
    """JAX's Exported."""

    def serialize(self) -> bytes | bytearray: ...


def save_model(path: Path, export: Source | Serializable, weights: Any) -> None:
    """Write an export and its weights to one file, which `load_exported` opens with the weights bound.

    The file is a zip archive with checksums. It is replaced whole or not at all.

    Args:
        export: What `jax.export.export` returned, the bytes of its `serialize()`, or their path.
        weights: The export's first positional argument, nested or with the dotted names that
            `load` gives. An array that appears twice is stored once, and one that the program
            does not read is left out.
    """
    op = "save_model"
    target = path_blob(op, path)
    source = export.serialize() if hasattr(export, "serialize") else export
    if is_bundle(source):
        raise ValueError(f"{op}: the export is a bundle already; want the bytes of jax.export.export(...).serialize()")
    origin = op
    if isinstance(source, str | os.PathLike):
        origin, source = f"{op}: {os.fsdecode(source)}", read_whole(op, source, ext.native.facade_CheckExportStart)
    file = ExportFile(origin, source)
    if not file.arguments.children:
        raise TypeError(f"{op}: {file.name} has no positional argument; want the weights as its first")
    first, _ = file.split(1)
    given = zip(first.inputs, flattener(first)((weights,), {}), strict=True)
    used = [(f"{op}: {file.name}: {leaf.path}", code_of(leaf.dtype), value) for leaf, value in given if not leaf.unused]
    # An object is converted once, so that the runtime sees the same memory wherever it appears.
    converted: dict[tuple[int, int], Any] = {}
    for name, code, value in used:
        if (id(value), code) not in converted:
            converted[id(value), code] = value if isinstance(value, Array) else to_host(value, code, name)[0]
    client = client_among(("cpu",))
    saver = ext.native.Handle(ext.native.facade_NewBundleSaver(client._handle, target, ext.native.blob(source)))
    write = ext.native.Caller(saver, client, bytes(code for _, code, _ in used), (), None, tuple(n for n, _, _ in used))
    write(*(converted[id(value), code] for _, code, value in used))


def is_bundle(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return ext.native.facade_IsBundle(ext.native.blob(os.fsencode(source)), True)
    if not isinstance(source, bytes | bytearray | memoryview) or bytes(source[:2]) != b"PK":
        return False
    # Its start tells, unless another tool has packed it again. A blob is a copy.
    return any(ext.native.facade_IsBundle(ext.native.blob(part), False) for part in (source[:4096], source))


class Bundle:
    """An open bundle, whose weights fit its program."""

    def __init__(self, op: str, source: Source, mmap: bool = False) -> None:
        if isinstance(source, str | os.PathLike):
            self.arrays = ArrayFile.open(op, source, mmap)
        elif mmap:
            raise ValueError(f"{op}: mmap shares the pages of a file; want its path, not its bytes")
        else:
            self.arrays = ArrayFile.of_bytes(source)
        self.names: list[str] = ext.decode(ext.native.facade_BundleWeights(op, self.arrays.handle))
        program = ext.native.Handle(ext.native.facade_BundleProgram(self.arrays.handle))
        self.export = ExportFile(op, ext.native.blob_bytes(program))

    def verify(self) -> None:
        """Check the weights against their checksum, as reading the first of them does."""
        ext.native.facade_VerifyFile(self.arrays.handle)

    def weights(self, client: Client, positions: list[int] | None) -> Any:
        """The first argument, on the devices at those positions among the client's."""
        chosen = client.devices() if positions is None else [client.devices()[i] for i in positions]
        devices = [device for device in chosen if device.is_addressable] or client.local_devices()
        loaded: dict[str, Array | None] = {"": None}  # which is the name of an unused one
        for name, leaf in zip(self.names, self.export.inputs, strict=False):
            if name not in loaded:
                loaded[name] = self.arrays.read(name, self._place(leaf, devices))
        return nested([loaded[name] for name in self.names], self.export.arguments.children[0])

    def _place(self, leaf: Leaf, devices: list[Device]) -> Place:
        """Splits a weight as its author did, so that no device has to hold all of a model."""
        count = self.export.facts["Devices"]
        if leaf.sharding is None or not 1 < count <= len(devices):
            return devices[0]
        mesh = make_mesh(leaf.sharding["AxisSizes"], leaf.sharding["AxisNames"], devices=devices[:count])
        spec = (tuple(axes) if axes else None for axes in leaf.sharding["Spec"] or ())
        return NamedSharding(mesh, PartitionSpec(*spec))
