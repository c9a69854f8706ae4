"""Calling the files that jax.export writes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from .._base import extension as ext
from .._base.dtypes import code_of
from .._core.array import Array
from .._core.avals import ShapedArray
from .._core.client import Client
from .._core.device import Device
from .._programs.executable import Executable
from .._programs.profile import Profile, take_profile
from .callee import Callee
from .export_file import ExportFile
from .export_nesting import flattener, nested, nester
from .export_ports import aval_of, describe_ports, describe_symbolic, prototype, result_placer


class Exported:
    """A compiled export. It is called as the function that was exported, and returns at once.

    Arguments are treated as an Executable's are, donation included. A PRNG key is its
    uint32 data, both ways.

    Attributes:
        fun_name, platforms, nr_devices: As in JAX's Exported.
        donated: The paths of the arguments that a call deletes, such as `args[0]['w']`.
        symbolic_sizes: Their names. If there are any, the first call with each set of sizes compiles a
            program, and a shape has the expression of each such size, as a string.
    """

    __module__ = "goarray"

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    else:
        __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self) -> None:
        raise TypeError("make an Exported with load_exported")

    def _own(self, file: ExportFile, devices: Sequence[Device], function: ext.native.Handle) -> Exported:
        self._function, self._devices, self._file = function, list(devices), (file := file.described())
        facts = ext.decode(ext.native.facade_DescribeFunction(function))
        file.set_leaves(facts)
        self.fun_name, self.platforms, self.symbolic_sizes = file.name, file.platforms, tuple(file.variables)
        self.nr_devices: int = file.facts["Devices"]
        self._arguments, self._keywords, self._result = file.arguments, file.keywords, file.result
        self.donated = tuple(leaf.path for leaf, gives in zip(file.inputs, facts["Donated"], strict=True) if gives)

        owner: object = function
        finish = None
        if file.variables:
            self._inputs, self._outputs = (
                [describe_symbolic(x, devices) for x in xs] for xs in (file.inputs, file.outputs)
            )
            finish = result_placer(file.outputs, devices)
        else:
            handle = ext.native.facade_FunctionExecutable(function)
            self._executable = object.__new__(Executable)._own(devices[0].client, handle, None, part_of=function)
            self._inputs, self._outputs = describe_ports(file, self._executable)
            owner = self._executable._owner
        run = ext.native.Caller(
            ext.native.Handle(ext.native.facade_FunctionProgram(function)),
            owner,
            bytes(code_of(leaf.dtype) for leaf in file.inputs),
            tuple(prototype(result, devices[0]) for result in self._outputs),
            finish,
            tuple(f"{file.name}: {leaf.path}" for leaf in file.inputs),
        )
        self._run, self._flatten = run, flattener(file)
        self.call: Callable[..., Any] = _nesting(
            self._flatten, run, nester(file.result), Callee(function, file, devices)
        )
        setattr(self, "__call__", self.call)  # noqa: B010
        return self

    @property
    def executable(self) -> Executable:
        """The flat program underneath."""
        if self.symbolic_sizes:
            sizes = ", ".join(f"{name}=N" for name in self.symbolic_sizes)
            raise AttributeError(
                f"{self.fun_name} has a program for each set of sizes; use specialize({sizes}).executable"
            )
        return self._executable

    @property
    def in_avals(self) -> tuple[ShapedArray, ...]:
        """The shape and dtype of each array that it takes, flat."""
        return tuple(map(aval_of, self._inputs))

    @property
    def out_avals(self) -> tuple[ShapedArray, ...]:
        """The shape and dtype of each array that it returns, flat."""
        return tuple(map(aval_of, self._outputs))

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
        """The result, with a sharding in place of each array."""
        return nested([s.sharding for s in self._outputs], self._result)

    @cached_property
    def _nest_inputs(self) -> Callable[[Sequence[Any]], Any]:
        return nester(self._arguments, self._keywords)

    def devices(self) -> list[Device]:
        """The devices that it runs on, in the order of its mesh."""
        return list(self._devices)

    def bind(self, /, *args: Any) -> Exported:
        """The function of the remaining arguments, when the first positional ones are always these.

        All that depends on them alone is computed now: transposes, conversions, the factors of
        batch norms, and the packing of matrices. The result keeps only what its calls read, so the
        arguments and this Exported may then be deleted.
        """
        return _bound(self._file, self._devices, partial(ext.native.facade_NewBinder, self._function), args)

    def specialize(self, /, **sizes: int) -> Exported:
        """Compile now for a value of each symbolic size, so that a later call of those sizes does not.

        The result is an Exported for just those sizes, or with buckets for those that such a call is padded to.
        """
        request = ext.encode({name: size_of("specialize", name, n) for name, n in sizes.items()})
        function = ext.native.Handle(ext.native.facade_SpecializeFunction(self._function, request))
        return object.__new__(Exported)._own(self._file, self._devices, function)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """`Executable.profile`, with the arguments of a call."""
        return take_profile(self._function, self._run, self._flatten(args, kwargs))

    def delete(self) -> None:
        """Free the program once its running calls have ended."""
        ext.native.facade_DeleteFunction(self._function)

    def __repr__(self) -> str:
        arrays = f"{len(self._inputs)} -> {len(self._outputs)} arrays"
        arrays += f", for any {', '.join(self.symbolic_sizes)}" * bool(self.symbolic_sizes)
        return f"<Exported {self.fun_name}, {arrays}, on {', '.join(map(str, self.devices()))}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an Exported cannot be pickled or copied; load its file in each process")


def _nesting(
    flatten: Callable[..., Any], run: ext.native.Caller, nest: Callable[..., Any], callee: Callee
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves = flatten(args, kwargs)
        try:
            return nest(run(*leaves))
        except TypeError:  # which is how a tracer is found, at no cost to other calls
            tracer: Any = next((x for x in leaves if isinstance(x, Array) and x._is_traced), None)
            if tracer is None:
                raise
        return nest(tracer._call_export(callee, leaves))

    return call


def _bound(
    file: ExportFile, devices: Sequence[Device], new_binder: Callable[[int], int], args: tuple[Any, ...]
) -> Exported:
    taken, rest = file.split(len(args))
    binder = ext.native.Handle(new_binder(len(args)))
    codes = bytes(code_of(leaf.dtype) for leaf in taken.inputs)
    names = tuple(f"{file.name}: {leaf.path}" for leaf in taken.inputs)
    ext.native.Caller(binder, devices[0].client, codes, (), None, names)(*flattener(taken)(args, {}))
    return object.__new__(Exported)._own(rest, devices, ext.native.Handle(ext.native.facade_BoundFunction(binder)))


def size_of(op: str, name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{op}: {name} is {value!r}; want an integer")
    if not 0 < (size := operator.index(value)) < 2**31:
        raise ValueError(f"{op}: {name} is {size}; want a number from 1 to {2**31 - 1}")
    return size


def size_options(op: str, buckets: Mapping[str, Sequence[int]] | None, max_programs: int) -> dict[str, Any]:
    buckets = {} if buckets is None else buckets
    if not isinstance(buckets, Mapping) or not all(
        isinstance(name, str) and isinstance(sizes, Iterable) for name, sizes in buckets.items()
    ):
        raise TypeError(f"{op}: buckets is {buckets!r}; want lists of sizes by name, such as {{'b': [1, 8, 32]}}")
    return {
        "Buckets": {name: [size_of(op, f"a bucket of {name}", n) for n in sizes] for name, sizes in buckets.items()},
        "MaxPrograms": size_of(op, "max_programs", max_programs),
    }


def compile_export(file: ExportFile, client: Client, options: dict[str, Any], bind: tuple[Any, ...]) -> Exported:
    request, positions = ext.encode(options), options["Devices"]
    devices = (
        client.devices()[: file.facts["Devices"]] if positions is None else [client._devices[n] for n in positions]
    )
    if bind:
        binder = partial(ext.native.facade_NewLoadingBinder, client._handle, file.handle, request)
        return _bound(file, devices, binder, bind)
    handle = ext.native.facade_CompileExport(client._handle, file.handle, request)
    return object.__new__(Exported)._own(file, devices, ext.native.Handle(handle))
