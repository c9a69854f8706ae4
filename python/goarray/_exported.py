"""Loading the files that jax.export writes, and calling them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _extension as ext
from ._array import Array
from ._avals import ShapedArray, ShapeDtypeStruct
from ._client import Client, client_among
from ._device import Device
from ._executable import Executable, _places
from ._export_file import ExportFile, Leaf, Source
from ._export_nesting import flattener, nested, nester
from ._mesh import PartitionSpec, make_mesh
from ._options import OptionValue, typed_options
from ._sharding import NamedSharding
from ._transfer import put_exactly

Run = Callable[..., tuple[Any, ...]]


class Exported:
    """A compiled export. It is called as the function that was exported, and returns at once.

    Arguments are treated as an Executable's are, donation included. A PRNG key is its
    uint32 data, both ways.

    Attributes:
        fun_name, platforms, nr_devices, in_avals, out_avals: As in JAX's Exported.
        donated: The paths of the arguments that a call deletes, such as "args[0]['w']".
        executable: The flat program underneath.
    """

    __module__ = "goarray"

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    else:
        __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self) -> None:
        raise TypeError("make an Exported with load_exported")

    def _own(self, file: ExportFile, executable: Executable, platform_index: int) -> Exported:
        self.executable = executable
        self.fun_name, self.platforms = file.name, file.platforms
        self.nr_devices: int = file.facts["Devices"]
        self._arguments, self._keywords, self._result = file.arguments, file.keywords, file.result

        effects, indexed = len(file.facts["OrderedEffects"] or ()), len(file.platforms) > 1
        hidden = indexed + effects
        used = [leaf for leaf in file.inputs if not leaf.unused]
        self.donated = tuple(used[i - hidden].path for i in executable.donate_argnums if i >= hidden)
        ports = iter(executable.parameters[hidden:])
        self._inputs = [_describe(leaf, None if leaf.unused else next(ports), executable) for leaf in file.inputs]
        self._outputs = [
            _describe(leaf, port, executable)
            for leaf, port in zip(file.outputs, executable.results[effects:], strict=True)
        ]

        run: Run = executable._caller([*executable.results[:effects], *self._outputs], None, None)
        if indexed:
            run = _prepending(run, executable.parameters[0], platform_index)
        if effects:
            run = _threading_tokens(run, effects)
        self.call: Callable[..., Any] = _nesting(file, run, _Recovery(file.name, used, hidden, executable))
        setattr(self, "__call__", self.call)  # noqa: B010
        return self

    @property
    def in_avals(self) -> tuple[ShapedArray, ...]:
        return tuple(ShapedArray(s.shape, s.dtype, s.weak_type) for s in self._inputs)

    @property
    def out_avals(self) -> tuple[ShapedArray, ...]:
        return tuple(ShapedArray(s.shape, s.dtype, s.weak_type) for s in self._outputs)

    @property
    def parameters(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with a ShapeDtypeStruct for each array."""
        return self._nest_inputs(self._inputs)  # type: ignore[no-any-return]

    @property
    def results(self) -> Any:
        """What a call returns, with a ShapeDtypeStruct for each array."""
        return nested(self._outputs, self._result)

    @property
    def input_shardings(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Where the program takes each of `parameters`, for `device_put`. An unused one has None."""
        return self._nest_inputs([s.sharding for s in self._inputs])  # type: ignore[no-any-return]

    @property
    def output_shardings(self) -> Any:
        return nested([s.sharding for s in self._outputs], self._result)

    @cached_property
    def _nest_inputs(self) -> Callable[[Sequence[Any]], Any]:
        return nester(self._arguments, self._keywords)

    def devices(self) -> list[Device]:
        """The devices that it runs on, in the order of its mesh."""
        return self.executable.devices()

    def delete(self) -> None:
        """Free the program once its running calls have ended."""
        self.executable.delete()

    def __repr__(self) -> str:
        arrays = f"{len(self._inputs)} -> {len(self._outputs)} arrays"
        return f"<Exported {self.fun_name}, {arrays}, on {', '.join(map(str, self.devices()))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an Exported cannot be pickled or copied; load its file in each process")


def _describe(leaf: Leaf, port: ShapeDtypeStruct | None, executable: Executable) -> ShapeDtypeStruct:
    """Join the file's account with the compiler's, whose sharding gets the file's names if they agree."""
    sharding = port.sharding if port else None
    if sharding and leaf.sharding and sharding.num_devices > 1:
        spec = [
            None if not axes else axes[0] if len(axes) == 1 else tuple(axes) for axes in leaf.sharding["Spec"] or ()
        ]
        with contextlib.suppress(ValueError):
            mesh = make_mesh(leaf.sharding["AxisSizes"], leaf.sharding["AxisNames"], devices=executable.devices())
            named = NamedSharding(mesh, PartitionSpec(*spec), memory_kind=sharding.memory_kind)
            if named.is_equivalent_to(sharding, len(leaf.shape)):
                sharding = named
    return ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding, weak_type=leaf.weak_type)


def _nesting(file: ExportFile, run: Run, recovery: _Recovery) -> Callable[..., Any]:
    flatten, nest = flattener(file), nester(file.result)

    def call(*args: Any, **kwargs: Any) -> Any:
        leaves = flatten(args, kwargs)
        try:
            return nest(run(*leaves))
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            if not (freed := recovery.free_to_move(error, leaves)):
                recovery.locate(error)
                raise
        return nest(recovery.run_resharded(run, leaves, freed))

    return call


def _prepending(run: Run, port: ShapeDtypeStruct, platform_index: int) -> Run:
    """Pass the index, uploaded once. It is uncommitted, or it would commit the results."""
    placed = put_exactly(np.array(platform_index, port.dtype), port.sharding)
    index = placed._rewrap("load_exported", placed.aval, placed.sharding, committed=False)
    return lambda *leaves: run(index, *leaves)


def _threading_tokens(run: Run, effects: int) -> Run:
    """Make the ordered effects of each call wait for those of the one before."""
    fresh = (np.zeros(0, bool),) * effects
    last: tuple[Array, ...] = ()

    def ordered(*leaves: Any) -> tuple[Any, ...]:
        nonlocal last
        # A call that has ended needs no waiting for, and its failure must not spread.
        results = run(*(last if last and not last[0].is_ready() else fresh), *leaves)
        last = results[:effects]
        return results[effects:]

    return ordered


class _Recovery:
    """What is done about a call that the executable has refused."""

    def __init__(self, name: str, used: list[Leaf], hidden: int, executable: Executable) -> None:
        self._name, self._used, self._hidden = name, used, hidden
        self._devices = set(executable.devices())
        self._donors = [i - hidden for i in executable.donate_argnums if i >= hidden]

    def free_to_move(self, error: Exception, leaves: Sequence[Any]) -> dict[int, Array]:
        """An uncommitted twin, by id, of each array that JAX would reshard for the call."""
        if not isinstance(error, ValueError) or len(self._devices) == 1:
            return {}
        return {
            id(x): x._rewrap(self._name, x.aval, x.sharding, committed=False)
            for x in leaves
            if isinstance(x, Array) and x.committed and not x.is_deleted() and x.sharding.device_set == self._devices
        }

    def run_resharded(self, run: Run, leaves: Sequence[Any], freed: dict[int, Array]) -> tuple[Any, ...]:
        try:
            results = run(*(freed.get(id(x), x) for x in leaves))
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            self.locate(error)
            raise
        for i in self._donors:
            if id(leaves[i]) in freed:
                leaves[i].delete()
        return results

    def locate(self, error: Exception) -> None:
        """Put the names that the caller knows in place of the program's positions."""
        named: list[Leaf] = []

        def path(match: re.Match[str]) -> str:
            if not 0 <= (i := int(match[1]) - self._hidden) < len(self._used):
                return match[0]
            named.append(self._used[i])
            return self._used[i].path

        if len(error.args) == 1 and isinstance(text := error.args[0], str) and text.startswith("run: "):
            text = self._name + re.sub(r"\bargument (\d+)", path, text.removeprefix("run"))
            if isinstance(error, TypeError) and named and named[0].is_key:
                text += f", the data of a {named[0].extended} as jax.random.key_data gives it"
            error.args = (text,)


def load_exported(
    path_or_bytes: Source,
    devices: Device | Sequence[Device] | None = None,
    *,
    client: Client | None = None,
    compiler_options: Mapping[str, OptionValue] | None = None,
) -> Exported:
    """Compile what `jax.export.export(...).serialize()` wrote. JAX need not be installed.

    Args:
        devices: As many as it was exported for, in the order of its mesh. By default the
            client's first.
        client: By default that of `devices`, or the default client. If that is a GPU's, an export
            that is for the CPU and not for the GPU gets the CPU's.
        compiler_options: XLA's flags by name.
    """
    op = "load_exported"
    file = ExportFile(op, path_or_bytes)
    if devices is None and client is None:
        client = client_among(file.platforms)
    client, places = _places(op, devices, client)
    request = {"Devices": places, "Overrides": typed_options(op, compiler_options)}
    handle = ext.native.facade_CompileExport(client._handle, file.handle, ext.encode(request))
    executable = object.__new__(Executable)._own(client, handle, None)
    index = ext.native.facade_ExportPlatformIndex(client._handle, file.handle)
    return object.__new__(Exported)._own(file, executable, index)
