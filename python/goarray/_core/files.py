"""Saving and loading arrays as .npy, .npz and .safetensors files."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._base import extension as ext, progress as _progress
from .._base.containers import named_children, registered
from .._base.dtypes import dtype_of
from .._base.paths import Path, path_blob
from .._base.tree import MAX_DEPTH
from .array import Array
from .assembly import make_array_from_single_device_arrays
from .avals import ShapeDtypeStruct
from .device import Device
from .guards import unguarded
from .host import narrowed, narrows
from .sharding import Sharding, on_device
from .transfer import ALIAS, as_target, device_put, put_exactly, sharding_of

Place = Device | Sharding | None
Route = tuple[str | int, ...]  # the keys and indices that lead to a leaf
_CONTAINERS = (Mapping, list, tuple)
_NOTICEABLE = 1 << 20  # bytes


class ArrayFile:
    """An open file of arrays, which is closed when this object goes."""

    def __init__(self, handle: int) -> None:
        self.handle = ext.native.Handle(handle)
        facts = ext.decode(ext.native.facade_DescribeFile(self.handle))
        self.format: str = facts["format"]
        self.entries = {e["Name"]: ShapeDtypeStruct(e["Shape"] or (), dtype_of(e["DType"])) for e in facts["entries"]}
        self.strings: list[str] = facts["strings"] or []
        self.ties: dict[str, str] = facts["ties"] or {}

    @classmethod
    def open(cls, op: str, path: Path, mmap: bool) -> ArrayFile:
        if mmap not in (True, False):
            raise TypeError(f"{op}: mmap is {mmap!r}; want True or False")
        return cls(ext.native.facade_OpenFile(path_blob(op, path), bool(mmap)))

    @classmethod
    def of_bytes(cls, content: bytes | bytearray | memoryview) -> ArrayFile:
        return cls(ext.native.facade_OpenFileBytes(ext.native.blob(content)))

    @property
    def nbytes(self) -> int:
        """What its arrays take in memory, a tied one counted once."""
        return sum(e.size * e.dtype.itemsize for name, e in self.entries.items() if name not in self.ties)

    def read(self, name: str, target: Place) -> Array:
        """One array, which keeps its dtype even if enable_x64 is off."""
        sharding = sharding_of(target)
        placement = sharding._placement(self.entries[name].ndim)
        handle = ext.native.facade_LoadEntry(self.handle, ext.encode(name), placement, target is not None)
        return ext.native.wrap(handle, sharding, False)

    def warn_if_unshared(self, op: str, path: Any, remedy: str) -> None:
        """Tell the caller of `op` if mmap has had to copy enough to matter."""
        copied = ext.native.facade_BytesUnshared(self.handle)
        if copied >= max(_NOTICEABLE, self.nbytes // 10):
            warnings.warn(
                f"{op}: mmap copied {copied:,} of the {self.nbytes:,} bytes in {os.fsdecode(path)}, since their "
                f"arrays are not aligned to 64 bytes or not stored as a device holds them; {remedy}, "
                "which aligns every array that takes a multiple of 64 bytes",
                RuntimeWarning,
                stacklevel=3,
            )


def load(
    path: Path,
    sharding: Place | Mapping[str, Place] | Callable[[str, ShapeDtypeStruct], Place] = None,
    *,
    progress: bool = True,
    mmap: bool = False,
) -> Array | dict[str, Array]:
    """Read a .npy file as an Array, or a .npz or .safetensors file as a dict of them.

    The path may also be a model.safetensors.index.json, a folder with a checkpoint, or a file from
    `save_model`. Each shard's bytes go straight to its device. Nothing is ever unpickled. Strings
    in a .npz file stay NumPy arrays. Of a sharding that spans processes, each reads only its own
    shards, and waits for no other.

    Args:
        sharding: Where the arrays go, as for `device_put`: one place for all, a mapping from
            names to places, or a function of an array's name and ShapeDtypeStruct.
        progress: Whether a long load shows its progress in a terminal or a notebook.
        mmap: Whether arrays on the CPU use the file's own pages, so that all processes which load
            it hold one copy. The file must then not be written in place while they live: that
            changes their values, and truncating it kills the process. Replacing it, as `save` does, is safe.
    """
    file = ArrayFile.open("load", path, mmap)
    if isinstance(sharding, Mapping) and (unknown := [name for name in sharding if name not in file.entries]):
        raise ValueError(f"load: sharding names {unknown}, which the file does not have")
    targets = {name: _target(sharding, name, entry) for name, entry in file.entries.items()}
    arrays: dict[str, Any] = {}
    with contextlib.ExitStack() as stack:
        if progress and (total := file.nbytes) and _progress.is_watched():
            label = f"loading {os.path.basename(os.path.normpath(os.fsdecode(path)))}"
            stack.enter_context(_progress.progress(label, total, lambda: ext.native.facade_BytesLoaded(file.handle)))
        for name, target in targets.items():
            stored = file.ties.get(name)
            is_loaded = stored is not None and targets[stored] == target
            arrays[name] = device_put(arrays[file.ties[name]]) if is_loaded else _load(file, name, target)
    file.warn_if_unshared("load", path, 'write it again with save("new.safetensors", load(path))')
    return arrays[""] if file.format == "npy" else arrays | _strings(path, file.strings)


def _strings(path: Path, names: list[str]) -> dict[str, Any]:
    if not names:
        return {}
    import zipfile  # noqa: PLC0415  (slow to import)
    import zlib  # noqa: PLC0415

    try:
        with open(path, "rb") as stream, np.load(stream, allow_pickle=False) as archive:
            return {name: archive[name] for name in names}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"load: {os.fsdecode(path)}: {error}") from None


def _target(sharding: Any, name: str, entry: ShapeDtypeStruct) -> Place:
    place = (
        sharding.get(name)
        if isinstance(sharding, Mapping)
        else sharding(name, entry)
        if callable(sharding)
        else sharding
    )
    target = as_target("load", place)
    try:
        sharding_of(target)._placement(entry.ndim)  # before any array is read
    except ValueError as error:
        raise ValueError(f"load: {name or 'the array'} of shape {entry.shape}: {error}") from None
    return target


def _load(file: ArrayFile, name: str, target: Place) -> Array:
    x = file.read(name, target)
    if not narrows(x.dtype):
        return x
    with unguarded():
        if x.is_fully_addressable:
            whole: Array = device_put(np.asarray(x), target)
            return whole
        kind = x.sharding.memory_kind
        parts = [device_put(np.asarray(s.data), on_device(s.device, kind)) for s in x.addressable_shards]
        return make_array_from_single_device_arrays(x.shape, x.sharding, parts, dtype=narrowed(x.dtype))


def save(path: Path, x: Any, *, compress: bool = False, metadata: Mapping[str, str] | None = None) -> None:
    """Write one array to a .npy file, or named arrays to a .npz or .safetensors file.

    Those may be nested in dicts, lists, tuples and registered containers. The keys and indices that lead
    to an array are then its name, joined by dots, as in "layers.0.w". None is left out.

    The path's suffix names the format. Shards are streamed, and the file is replaced whole or
    not at all. `compress` is for .npz, and `metadata` for .safetensors.

    If part of an array lies only in other processes, every process of the job makes the call, with
    a path in a folder that they share. Each writes its own shards, and returns once the file is in
    place. If one fails, all do.
    """
    target = path_blob("save", path)
    if not isinstance(x, _CONTAINERS) and type(x) not in registered:
        if compress or metadata is not None:
            raise ValueError("save: a .npy file has no compression or metadata; save a mapping to .npz or .safetensors")
        array = _as_array("the array", x)
        ext.native.facade_Save(target, array._handle)
        return
    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"save: the metadata is {metadata!r}; want a mapping of strings")
    values = _by_name(x)
    for text in [*values, *(metadata or {}), *(metadata or {}).values()]:
        if not isinstance(text, str):
            raise TypeError(f"save: got {text!r} as metadata; want a str")
        text.encode()  # refuses a lone surrogate, which JSON would replace
    arrays = {name: _as_array(name, value) for name, value in values.items()}
    named = [{"Name": name, "Array": array._handle} for name, array in arrays.items()]
    options = {"Compress": bool(compress), "Metadata": None if metadata is None else dict(metadata)}
    ext.native.facade_SaveAll(target, ext.encode(named), ext.encode(options))


def _by_name(tree: object) -> dict[str, Any]:
    """The leaves of nested containers under their dotted names."""
    values: dict[str, Any] = {}
    routes: dict[str, Route] = {}
    for route, value in _leaves(tree, ()):
        if (name := ".".join(map(format, route))) in values:
            first, second = ("".join(f"[{key!r}]" for key in each) for each in (routes[name], route))
            raise ValueError(f"save: x{first} and x{second} would both be named {name!r}; rename one")
        values[name], routes[name] = value, route
    return values


def _items(node: Any) -> Iterable[tuple[Any, Any]]:
    if type(node) in registered:
        return named_children(node)
    named = node._asdict() if isinstance(node, tuple) and hasattr(node, "_asdict") else node
    return named.items() if isinstance(named, Mapping) else enumerate(named)


def _leaves(node: Any, route: Route) -> Iterator[tuple[Route, Any]]:
    if len(route) > MAX_DEPTH:
        raise ValueError(f"save: the containers are nested more than {MAX_DEPTH} deep, or contain themselves")
    if isinstance(node, _CONTAINERS) or type(node) in registered:
        for key, child in _items(node):
            if not isinstance(key, str | int) or isinstance(key, bool):
                raise TypeError(f"save: got {key!r} as a name; want a str or an int")
            yield from _leaves(child, (*route, key))
    elif node is not None:
        yield route, node


def _as_array(name: str, value: object) -> Array:
    if value is None:
        raise TypeError(f"save: {name} is None; want an array, or containers of them")
    with unguarded():
        array = value if isinstance(value, Array) else put_exactly(value, None, ALIAS)
    if array._strings is not None:
        raise ValueError(f"save: {name} has the dtype {array.dtype}, which these formats cannot hold; pickle it")
    return array
