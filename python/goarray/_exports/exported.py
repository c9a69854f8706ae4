"""From a file to an Exported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._base.options import OptionValue, typed_options
from .._core.client import Client, client_among
from .._core.device import Device
from .._programs.executable import _positions
from .bundle import Bundle, is_bundle
from .export_file import ExportFile, Source
from .function import Exported, compile_export, size_options


def load_exported(
    path_or_bytes: Source,
    devices: Device | Sequence[Device] | None = None,
    *,
    client: Client | None = None,
    compiler_options: Mapping[str, OptionValue] | None = None,
    bind: tuple[Any, ...] = (),
    buckets: Mapping[str, Sequence[int]] | None = None,
    max_programs: int = 32,
    mmap: bool = False,
) -> Exported:
    """Compile what `jax.export.export(...).serialize()` wrote. JAX need not be installed.

    A file from `save_model` opens with its weights bound, before any arguments in `bind`.

    Args:
        devices: As many as it was exported for, in the order of its mesh. By default the
            client's first.
        client: By default that of `devices`, or the default client. If that is a GPU's, an export
            that is for the CPU and not for the GPU gets the CPU's.
        compiler_options: XLA's flags by name.
        bind: Arguments for `Exported.bind`, such as `(weights,)`. Given here, they spare
            compiling the whole function too.
        buckets: For some symbolic sizes, the values to compile for, such as `{"b": [1, 8, 32]}`. A call pads
            its arguments with zeros up to the next, and trims its results. Give them only if that changes no result.
        max_programs: How many compiled programs an export with symbolic sizes keeps.
        mmap: Whether the weights in a file from `save_model` use its pages, as with `load`. Those that
            binding packs or converts are the process's own all the same.
    """
    op = "load_exported"
    if not isinstance(bind, tuple):
        raise TypeError(f"{op}: bind is a {type(bind).__name__}; want a tuple of arguments, such as (weights,)")
    bundle = Bundle(op, path_or_bytes, mmap) if is_bundle(path_or_bytes) else None
    file = bundle.export if bundle else ExportFile(op, path_or_bytes)
    if mmap and not bundle:
        raise ValueError(f"{op}: mmap is for a file from save_model, and {file.name} is an export without weights")
    if devices is None and client is None:
        client = client_among(file.platforms)
    client, positions = _positions(op, devices, client)
    options = {"Devices": positions, "Overrides": typed_options(op, compiler_options)}
    options |= size_options(op, buckets, max_programs)
    if bundle:
        bind = (bundle.weights(client, positions), *bind)
        bundle.arrays.warn_if_unshared(op, path_or_bytes, "write it again with save_model")
    return compile_export(file, client, options, bind)
