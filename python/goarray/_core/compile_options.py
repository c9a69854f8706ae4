"""What `compile` takes: a program, its devices and its options, checked and put in the facade's form."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from .._base import extension as ext
from .._base.options import OptionValue, as_count, typed_options
from .._base.paths import read_whole
from .device import Device
from .layout import AutoLayout, Layout, write_layout

Program = str | bytes | bytearray | memoryview | os.PathLike[str]


class CompileOptions(TypedDict, total=False):
    """The options that do not name devices. `compile` describes them."""

    num_replicas: int | None
    num_partitions: int | None
    compiler_options: Mapping[str, OptionValue] | None
    parameter_is_tupled_arguments: bool
    allow_spmd_sharding_propagation_to_parameters: bool | Sequence[bool] | None
    allow_spmd_sharding_propagation_to_output: bool | Sequence[bool] | None
    argument_layouts: Sequence[Layout | AutoLayout | None] | None
    result_layouts: Sequence[Layout | AutoLayout | None] | None
    use_auto_spmd_partitioning: bool
    auto_spmd_partitioning_mesh_shape: Sequence[int]
    auto_spmd_partitioning_mesh_ids: Sequence[int]


def compile_request(options: CompileOptions) -> dict[str, Any]:
    if unknown := options.keys() - CompileOptions.__optional_keys__:
        raise TypeError(
            f"compile: there is no option {min(unknown)!r}; want one of {', '.join(CompileOptions.__annotations__)}"
        )
    mesh = {
        "MeshShape": _integers(options, "auto_spmd_partitioning_mesh_shape"),
        "MeshIDs": _integers(options, "auto_spmd_partitioning_mesh_ids"),
    }
    automatic = _flag(options, "use_auto_spmd_partitioning")
    if any(mesh.values()) and not automatic:
        raise ValueError("compile: got a mesh for automatic partitioning; want use_auto_spmd_partitioning=True with it")
    return {
        "Replicas": as_count("compile", "num_replicas", options.get("num_replicas")),
        "Partitions": as_count("compile", "num_partitions", options.get("num_partitions")),
        "Typed": typed_options("compile", options.get("compiler_options")),
        "TupledArguments": _flag(options, "parameter_is_tupled_arguments"),
        "PropagateToParameters": _flags(options, "allow_spmd_sharding_propagation_to_parameters"),
        "PropagateToResults": _flags(options, "allow_spmd_sharding_propagation_to_output"),
        "ParameterLayouts": _layouts(options, "argument_layouts"),
        "ResultLayouts": _layouts(options, "result_layouts"),
        "AutoSPMD": mesh if automatic else None,
    }


def _flag(options: Mapping[str, object], name: str) -> bool:
    value = options.get(name, False)
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"compile: {name} is {value!r}; want True or False")
    return bool(value)


def _flags(options: Mapping[str, object], name: str) -> list[bool] | None:
    if (value := options.get(name)) is None:
        return None
    flags = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise TypeError(f"compile: {name} is {value!r}; want a bool, or a sequence of them")
    return [bool(flag) for flag in flags]


def _layouts(options: Mapping[str, object], name: str) -> list[dict[str, Any]] | None:
    if (value := options.get(name)) is None:
        return None
    if not isinstance(value, Sequence) or not all(isinstance(item, Layout | AutoLayout | None) for item in value):
        raise TypeError(f"compile: {name} is {value!r}; want a sequence of Layout, Layout.AUTO or None")
    return [{"Auto": True} if item is Layout.AUTO else write_layout(item) for item in value]


def _integers(options: Mapping[str, object], name: str) -> list[int]:
    value = options.get(name, ())
    numbers: list[Any] = list(value) if isinstance(value, Iterable) else [None]
    if not all(isinstance(n, int | np.integer) and abs(int(n)) < 2**31 for n in numbers):
        raise TypeError(f"compile: {name} is {value!r}; want a sequence of small integers")
    return [int(n) for n in numbers]


def assigned_devices(assignment: Sequence[Sequence[Device]], options: CompileOptions) -> list[Device]:
    """Flatten a device assignment, and set the counts in `options` from its shape."""
    if not isinstance(assignment, Iterable) or not all(isinstance(row, Iterable) for row in assignment):
        raise TypeError(
            f"compile: the device assignment is {assignment!r}; want a sequence of devices for each replica"
        )
    rows = [list(row) for row in assignment]
    if len({len(row) for row in rows}) != 1 or not rows[0]:
        raise ValueError(
            f"compile: the device assignment is {rows}; want as many devices, at least one, for each replica"
        )
    for name, count in (("num_replicas", len(rows)), ("num_partitions", len(rows[0]))):
        if options.get(name) not in (None, count):
            raise ValueError(f"compile: {name} is {options.get(name)}, but the device assignment has {count}")
    options["num_replicas"], options["num_partitions"] = len(rows), len(rows[0])
    return [device for row in rows for device in row]


def program_code(program: Program) -> bytes | bytearray | memoryview:
    if isinstance(program, bytes | bytearray | memoryview):
        return program
    # A program always has a function's braces, and a path hardly ever does.
    if isinstance(program, str) and (
        not program.strip() or (("{" in program or "\n" in program) and not _is_file(program))
    ):
        return program.encode()
    if not isinstance(program, str | os.PathLike):
        raise TypeError(
            f"compile: got a {type(program).__name__}; want StableHLO as str or bytes, such as a JAX lowering's "
            "as_text(), or the path of a file"
        )
    try:
        return read_whole("compile", program, ext.native.facade_CheckProgramStart)
    except FileNotFoundError as error:
        raise FileNotFoundError(error.errno, "compile: neither a program nor the path of one", error.filename) from None


def _is_file(text: str) -> bool:
    return len(text) < 4096 and os.path.isfile(text)
