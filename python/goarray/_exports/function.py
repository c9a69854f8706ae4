"""Calling the files that jax.export writes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from .._base import extension as ext
from .._base.dtypes import code_of
from .._core.avals import ShapedArray, ShapeDtypeStruct
from .._core.client import Client
from .._core.device import Device
from .._core.mesh import PartitionSpec, make_mesh
from .._core.sharding import NamedSharding
from .._programs.executable import Executable
from .._programs.profile import Profile, take_profile
from .export_file import ExportFile, Leaf
from .export_nesting import flattener, nested, nester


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

    def _own(self, file: ExportFile, client: Client, function: ext.native.Handle) -> Exported:
        handle = ext.native.facade_FunctionExecutable(function)
        self.executable = executable = object.__new__(Executable)._own(client, handle, None, part_of=function)
        self._function = function
        self.fun_name, self.platforms = file.name, file.platforms
        self.nr_devices: int = file.facts["Devices"]
        self._arguments, self._keywords, self._result = file.arguments, file.keywords, file.result

        self._file = file.described()
        effects, used = len(file.facts["OrderedEffects"] or ()), [leaf for leaf in file.inputs if not leaf.unused]
        hidden = len(executable.parameters) - len(used)
        self.donated = tuple(used[i - hidden].path for i in executable.donate_argnums if i >= hidden)
        ports = iter(executable.parameters[hidden:])
        self._inputs = [_describe(leaf, None if leaf.unused else next(ports), executable) for leaf in file.inputs]
        self._outputs = [
            _describe(leaf, port, executable)
            for leaf, port in zip(file.outputs, executable.results[effects:], strict=True)
        ]

        run = ext.native.Caller(
            ext.native.Handle(ext.native.facade_FunctionProgram(function)),
            executable._owner,
            bytes(code_of(leaf.dtype) for leaf in file.inputs),
            tuple(ext.native.prototype(code_of(s.dtype), s.shape, s.sharding, s.weak_type) for s in self._outputs),
            None,
            tuple(f"{file.name}: {leaf.path}" for leaf in file.inputs),
        )
        self._run, self._flatten = run, flattener(file)
        self.call: Callable[..., Any] = _nesting(self._flatten, run, nester(file.result))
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

    def bind(self, /, *args: Any) -> Exported:
        """The function of the remaining arguments, when the first positional ones are always these.

        All that depends on them alone is computed now: transposes, conversions, the factors of
        batch norms, and the packing of matrices. The result keeps only what its calls read, so the
        arguments and this Exported may then be deleted.
        """
        return _bound(self._file, self.executable.client, partial(ext.native.facade_NewBinder, self._function), args)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """`Executable.profile`, with the arguments of a call."""
        return take_profile(self._function, self._run, self._flatten(args, kwargs))

    def delete(self) -> None:
        """Free the program once its running calls have ended."""
        ext.native.facade_DeleteFunction(self._function)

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


def _nesting(flatten: Callable[..., Any], run: ext.native.Caller, nest: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return nest(run(*flatten(args, kwargs)))

    return call


def _bound(file: ExportFile, client: Client, new_binder: Callable[[int], int], args: tuple[Any, ...]) -> Exported:
    taken, rest = file.split(len(args))
    binder = ext.native.Handle(new_binder(len(args)))
    codes = bytes(code_of(leaf.dtype) for leaf in taken.inputs)
    names = tuple(f"{file.name}: {leaf.path}" for leaf in taken.inputs)
    ext.native.Caller(binder, client, codes, (), None, names)(*flattener(taken)(args, {}))
    return object.__new__(Exported)._own(rest, client, ext.native.Handle(ext.native.facade_BoundFunction(binder)))


def size_options(op: str, buckets: Mapping[str, Sequence[int]] | None, max_programs: int) -> dict[str, Any]:
    return {}


def compile_export(file: ExportFile, client: Client, options: dict[str, Any], bind: tuple[Any, ...]) -> Exported:
    request = ext.encode(options)
    if bind:
        return _bound(
            file, client, partial(ext.native.facade_NewLoadingBinder, client._handle, file.handle, request), bind
        )
    handle = ext.native.facade_CompileExport(client._handle, file.handle, request)
    return object.__new__(Exported)._own(file, client, ext.native.Handle(handle))
