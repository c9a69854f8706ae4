"""Saving and loading arrays as .npy, .npz and .safetensors files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._base import extension as ext, progress as _progress
from .._base.dtypes import dtype_of
from .._base.paths import Path, path_blob
from .array import Array
from .avals import ShapeDtypeStruct
from .device import Device
from .guards import unguarded
from .host import narrows
from .sharding import Sharding
from .transfer import ALIAS, as_target, device_put, put_exactly, sharding_of

Place = Device | Sharding | None


def load(
    path: Path,
    sharding: Place | Mapping[str, Place] | Callable[[str, ShapeDtypeStruct], Place] = None,
    *,
    progress: bool = True,
) -> Any:
    """Read a .npy file as an Array, or a .npz or .safetensors file as a dict of them.

    Each shard's bytes go straight to its device. Nothing is ever unpickled.

    Args:
        sharding: Where the arrays go, as for `device_put`: one place for all, a mapping from
            names to places, or a function of an array's name and ShapeDtypeStruct.
        progress: Whether a long load shows its progress in a terminal or a notebook.
    """
    file = ext.native.Handle(ext.native.facade_OpenFile(path_blob("load", path)))
    facts = ext.decode(ext.native.facade_DescribeFile(file))
    entries = {e["Name"]: ShapeDtypeStruct(e["Shape"] or (), dtype_of(e["DType"])) for e in facts["entries"]}
    if isinstance(sharding, Mapping) and (unknown := [name for name in sharding if name not in entries]):
        raise ValueError(f"load: sharding names {unknown}, which the file does not have")
    targets = {name: _target(sharding, name, entry) for name, entry in entries.items()}
    total = sum(entry.size * entry.dtype.itemsize for entry in entries.values())
    with contextlib.ExitStack() as stack:
        if progress and total and _progress.is_watched():
            label = f"loading {os.path.basename(os.fsdecode(path))}"
            stack.enter_context(_progress.progress(label, total, lambda: ext.native.facade_BytesLoaded(file)))
        arrays = {name: _load(file, name, entry, targets[name]) for name, entry in entries.items()}
    return arrays[""] if facts["format"] == "npy" else arrays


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


def _load(file: ext.native.Handle, name: str, entry: ShapeDtypeStruct, target: Place) -> Array:
    sharding = sharding_of(target)
    handle = ext.native.facade_LoadEntry(file, ext.encode(name), sharding._placement(entry.ndim), target is not None)
    x = ext.native.wrap(handle, sharding, False)
    if narrows(x.dtype):
        with unguarded():
            x = device_put(np.asarray(x), target)
    return x


def save(path: Path, x: Any, *, compress: bool = False, metadata: Mapping[str, str] | None = None) -> None:
    """Write one array to a .npy file, or a mapping of names to arrays to a .npz or .safetensors file.

    The path's suffix names the format. Shards are streamed, and the file is replaced whole or
    not at all. `compress` is for .npz, and `metadata` for .safetensors.
    """
    target = path_blob("save", path)
    if not isinstance(x, Mapping):
        if compress or metadata is not None:
            raise ValueError("save: a .npy file has no compression or metadata; save a mapping to .npz or .safetensors")
        array = _as_array("the array", x)
        ext.native.facade_Save(target, array._handle)
        return
    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"save: the metadata is {metadata!r}; want a mapping of strings")
    for text in [*x, *(metadata or {}), *(metadata or {}).values()]:
        if not isinstance(text, str):
            raise TypeError(f"save: got {text!r} as a name or as metadata; want a str")
        text.encode()  # refuses a lone surrogate, which JSON would replace
    arrays = {name: _as_array(name, value) for name, value in x.items()}
    named = [{"Name": name, "Array": array._handle} for name, array in arrays.items()]
    options = {"Compress": bool(compress), "Metadata": None if metadata is None else dict(metadata)}
    ext.native.facade_SaveAll(target, ext.encode(named), ext.encode(options))


def _as_array(name: str, value: object) -> Array:
    if isinstance(value, Mapping | list | tuple | None):
        raise TypeError(f"save: {name} is a {type(value).__name__}; want an array, or a flat mapping of them")
    with unguarded():
        array = value if isinstance(value, Array) else put_exactly(value, None, ALIAS)
    if array._strings is not None:
        raise ValueError(f"save: {name} has the dtype {array.dtype}, which these formats cannot hold; pickle it")
    return array
