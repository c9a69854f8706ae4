"""The types and shardings of an export's arguments and results, as users see them."""

import contextlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from .._base import extension as ext
from .._base.dtypes import code_of
from .._core.array import Array
from .._core.avals import ShapedArray, ShapeDtypeStruct
from .._core.device import Device
from .._core.mesh import PartitionSpec, make_mesh
from .._core.sharding import NamedSharding, Sharding
from .._programs.executable import Executable, _sharding
from .export_file import ExportFile, Leaf

Described = TypeVar("Described", ShapedArray, ShapeDtypeStruct)


def _declared(leaf: Leaf, devices: Sequence[Device]) -> Sharding | None:
    """The sharding that the author gave, if there are several devices."""
    if leaf.sharding and len(devices) > 1:
        spec = [
            None if not axes else axes[0] if len(axes) == 1 else tuple(axes) for axes in leaf.sharding["Spec"] or ()
        ]
        with contextlib.suppress(ValueError):
            mesh = make_mesh(leaf.sharding["AxisSizes"], leaf.sharding["AxisNames"], devices=devices)
            return NamedSharding(mesh, PartitionSpec(*spec))
    return None


def _named(leaf: Leaf, sharding: Sharding, devices: Sequence[Device]) -> Sharding:
    """The compiler's sharding, with the file's names if the two agree."""
    if sharding.num_devices > 1 and (declared := _declared(leaf, devices)):
        with contextlib.suppress(ValueError):
            named = declared.with_memory_kind(sharding.memory_kind)
            if named.is_equivalent_to(sharding, len(leaf.shape)):
                return named
    return sharding


def describe_ports(file: ExportFile, executable: Executable) -> tuple[list[ShapeDtypeStruct], list[ShapeDtypeStruct]]:
    def describe(leaves: list[Leaf], ports: Sequence[ShapeDtypeStruct]) -> list[ShapeDtypeStruct]:
        rest = iter(ports[len(ports) - sum(not leaf.unused for leaf in leaves) :])
        places = [None if leaf.unused else next(rest).sharding for leaf in leaves]
        return [
            ShapeDtypeStruct(
                leaf.shape, leaf.dtype, sharding=at and _named(leaf, at, devices), weak_type=leaf.weak_type
            )
            for leaf, at in zip(leaves, places, strict=True)
        ]

    devices = executable.devices()
    return describe(file.inputs, executable.parameters), describe(file.outputs, executable.results)


def _with_shape(described: Described, shape: tuple[Any, ...]) -> Described:
    vars(described)["shape"] = shape  # the constructors take no symbolic size
    return described


def describe_symbolic(leaf: Leaf, devices: Sequence[Device]) -> ShapeDtypeStruct:
    """With several devices it has no sharding if that is the compiler's to choose."""
    sharding = devices[0]._sharding if len(devices) == 1 else _declared(leaf, devices)
    return _with_shape(ShapeDtypeStruct((), leaf.dtype, sharding=sharding, weak_type=leaf.weak_type), leaf.shape)


def aval_of(port: ShapeDtypeStruct) -> ShapedArray:
    return _with_shape(ShapedArray((), port.dtype, port.weak_type), port.shape)


def prototype(port: ShapeDtypeStruct, device: Device) -> Any:
    """What the extension makes a result from. It asks the runtime for the sizes that are symbolic."""
    shape = tuple(n if isinstance(n, int) else 4096 for n in port.shape)
    return ext.native.prototype(code_of(port.dtype), shape, port.sharding or device._sharding, port.weak_type)


def result_placer(outputs: Sequence[Leaf], devices: Sequence[Device]) -> Callable[[Sequence[Array]], Any] | None:
    """A function that tells results their shardings, unless those are the same for all sizes."""
    if len(devices) == 1 and all(not x.sharding or x.sharding["MemoryKind"] in ("", "device") for x in outputs):
        return None

    @cache
    def sharding_of(i: int, facts: str) -> Sharding:
        return _named(outputs[i], _sharding(tuple(devices), *ext.decode(facts)), devices)

    def place(i: int, x: Array) -> Array:
        return x._rewrap(
            "run", x.aval, sharding_of(i, ext.native.facade_DescribeSharding(x._handle)), committed=x.committed
        )

    return lambda results: tuple(place(i, x) for i, x in enumerate(results))
