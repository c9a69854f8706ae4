"""From a function and its arguments to a program: tracing, choosing devices, and compiling."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import stablehlo as hlo
from .._base import extension as ext, tree
from .._base.dtypes import code_of
from .._base.options import OptionValue
from .._base.trace_state import tracing
from .._core.array import Array
from .._core.avals import ShapedArray
from .._core.host import is_number
from .._core.readiness import RunToken
from .._core.sharding import Sharding
from .._core.transfer import device_put, put_exactly
from .._programs.executable import Executable, compile
from . import placement
from .dispatch import operations
from .tracing import Scalar, Trace, Tracer, as_leaf, as_tracer, canonical, default_dtype


@dataclass(frozen=True)
class Argument:
    """One leaf of a call: an Array, an ndarray, a Python number or a ShapeDtypeStruct."""

    leaf: Any
    sharding: Sharding | None = None  # where the caller wants the parameter
    donated: bool = False

    def aval(self) -> ShapedArray:
        leaf = self.leaf
        if is_number(leaf):
            return ShapedArray((), default_dtype(leaf))
        if isinstance(leaf, np.ndarray):
            return ShapedArray(leaf.shape, canonical(leaf.dtype))
        return ShapedArray(leaf.shape, leaf.dtype, leaf.weak_type)


def _traced(
    op: str,
    trace: Trace,
    function: Callable[[list[Tracer]], Any],
    arguments: Sequence[Argument],
    avals: list[ShapedArray],
) -> tuple[Any, list[Tracer], list[hlo.Value]]:
    """What the function returns, its leaves, and their values."""
    with tracing(trace):
        tracers = [
            Scalar(a.leaf, trace.builder.parameter(aval), i)
            if is_number(a.leaf)
            else Tracer(trace.builder.parameter(aval), aval.weak_type)
            for i, (a, aval) in enumerate(zip(arguments, avals, strict=True))
        ]
        for a, tracer in zip(arguments, tracers, strict=True):
            if tracer.ndim:
                trace.splits.note(tracer.value, a.sharding or placement.own_sharding(a.leaf))
        returned = function(tracers)
        results = [as_tracer(leaf, f"{op}: a result") for leaf in tree.leaves(op, returned)]
        return returned, results, [result.value for result in results]


class Program:
    """A traced function, with a place for each parameter.

    Args:
        op: What errors call the function.
        function: Takes a tracer for each argument, and returns nested arrays.
        out_shardings: A prefix of what it returns.
    """

    def __init__(
        self,
        op: str,
        name: str,
        function: Callable[[list[Tracer]], Any],
        arguments: Sequence[Argument],
        *,
        out_shardings: Any = None,
        locations: bool = True,
    ) -> None:
        trace = Trace(name, locations=locations)
        avals = [argument.aval() for argument in arguments]
        returned, results, values = _traced(op, trace, function, arguments, avals)
        builder = trace.builder
        self.structure = tree.structure(returned)
        self.results = [result.aval for result in results]
        self.bounds = tuple(trace.bounds)
        # Clones, so that a later assignment to one of these arrays leaves the program as it is.
        self.captured = [x.clone() if isinstance(x, Array) else x for x, _ in trace.captured.values()]
        arguments = [*arguments, *map(Argument, self.captured)]
        avals += [ShapedArray(x.shape, x.dtype) for x in self.captured]
        wanted = tree.spread(op, "out_shardings", out_shardings, returned)
        self.out_shardings = [given or trace.pinned.get(value) for given, value in zip(wanted, values, strict=True)]
        self.place = placement.choose(
            op,
            [(a.leaf, a.sharding) for a in arguments],
            [*builder._shardings, *filter(None, self.out_shardings)],
            trace.callback_devices,
        )
        self.argument_shardings = [
            a.sharding or placement.own_sharding(a.leaf) or chosen
            for a, chosen in zip(arguments, self.place.parameters, strict=True)
        ]
        self.is_ordered = builder._scopes[0].token is not None
        self.has_side_effects = builder.has_side_effects
        self.compile_arguments = builder.compile_arguments
        donated = [a.donated for a in arguments]
        if len(self.place.devices) == 1:
            parameters = [(a.ndim, None, more) for a, more in zip(avals, _aliases(avals, donated, values), strict=True)]
            self.text = builder._text(parameters, [(value, None) for value in values], 1)
        else:
            self.text = self._partitioned_text(trace, avals, donated, values)
        self.text = trace.with_callback_devices(self.text, self.place.devices)

    def _partitioned_text(
        self, trace: Trace, avals: list[ShapedArray], donated: list[bool], values: list[hlo.Value]
    ) -> str:
        parameters: list[tuple[int, Sharding, dict[str, object]]] = []
        for aval, sharding, gives in zip(avals, self.place.parameters, donated, strict=True):
            parameters.append((aval.ndim, sharding, {"jax.buffer_donor": True} if gives else {}))
        wanted = [given or trace.splits.of_result(v) for v, given in zip(values, self.out_shardings, strict=True)]
        return trace.builder._text(parameters, list(zip(values, wanted, strict=True)), len(self.place.devices))

    def compile(self, compiler_options: Mapping[str, OptionValue] | None = None, *, shared: bool = False) -> Executable:
        """With `shared`, programs of one text use one executable, which the caller must not hand out."""
        devices, committed = self.place.devices, self.place.committed
        client, key = devices[0].client, (self.text, devices, committed)
        shared = shared and not self.compile_arguments
        executable = client._operations.get(key) if shared else None
        if executable is None:
            executable = compile(
                self.text,
                devices if committed else None,
                client=client,
                compiler_options=compiler_options,
                **self.compile_arguments,
            )
            if shared:
                executable = client._operations.setdefault(key, executable)
        return executable

    def _computed_shardings(self, executable: Executable) -> list[Sharding]:
        """Where the executable leaves each result."""
        found = []
        for aval, given, port in zip(self.results, self.out_shardings, executable.results, strict=True):
            assert port.sharding is not None
            models = [given] if given else []
            found.append(placement.in_users_terms(port.sharding, aval.ndim, [*models, *self.place.models]))
        return found

    def result_shardings(self, executable: Executable) -> tuple[Sharding, ...]:
        """Where a call leaves each result, which may be in another kind of memory."""
        both = zip(self.out_shardings, self._computed_shardings(executable), strict=True)
        return tuple(given if given and given.memory_kind != made.memory_kind else made for given, made in both)

    def plan(self, executable: Executable) -> ext.native.Plan:
        """What the extension needs to run the program for a call."""
        prototypes, moves = [], {}
        chosen = self._computed_shardings(executable)
        for i, (aval, given, sharding) in enumerate(zip(self.results, self.out_shardings, chosen, strict=True)):
            if given is not None and given.memory_kind != sharding.memory_kind:
                moves[i] = given
            prototypes.append(ext.native.prototype(code_of(aval.dtype), aval.shape, sharding, aval.weak_type))
        caller = executable._plain.with_results(tuple(prototypes))
        launch: Callable[..., tuple[Any, ...]] = caller
        if self.is_ordered or (self.has_side_effects and not prototypes):
            launch = partial(_launch_in_order, caller, self.is_ordered)
        if self.place.moves or moves:
            launch = partial(_launch_between_moves, launch, self.place.moves, moves)
        return self._plan(launch, self.structure, executable)

    def updating_plan(self, executable: Executable) -> ext.native.Plan:
        """A plan that returns None, and makes the one result the value of the first argument, which is donated."""
        update = ext.native.Handle(ext.native.facade_NewUpdate(executable._handle))
        launch: Callable[..., tuple[Any, ...]]
        launch = ext.native.Caller(update, executable._owner, executable._parameter_codes, (), None, None)
        if self.place.moves:
            launch = partial(_launch_between_moves, launch, self.place.moves, {})
        return self._plan(launch, None, executable)

    def _plan(self, launch: Callable[..., tuple[Any, ...]], structure: Any, executable: Executable) -> ext.native.Plan:
        places = self.place.parameters[len(self.place.parameters) - len(self.captured) :]
        captured = tuple(
            x if isinstance(x, Array) else _put_constant(x, sharding, self.place.committed)
            for x, sharding in zip(self.captured, places, strict=True)
        )
        return ext.native.Plan(launch, captured, structure, self.bounds, executable)


def run_once(op: str, function: Callable[..., Any], *args: Any) -> Any:
    """Trace a function that may have changed since its last call, and run it. Only a new program is compiled."""
    leaves = [as_leaf(op, leaf) for leaf in tree.leaves(op, args)]
    arguments = list(map(Argument, leaves))
    program = Program(op, op, lambda tracers: function(*tree.rebuild(args, iter(tracers))), arguments, locations=False)
    executable = program.compile(shared=True)
    if not program.compile_arguments:  # the cache keeps the executable, but not the arrays that the plan has captured
        operations.plans.pop(executable, None)
        operations.add(executable, lambda: ext.native.Plan(executable, (), None, (), executable))
    return program.plan(executable)(*leaves)


def profiling(plan: ext.native.Plan, moves: dict[int, Sharding]) -> ext.native.Plan:
    """A plan that takes the leaves as `plan` does, and returns their profile."""
    executable = plan.executable

    def launch(*leaves: object) -> tuple[Any, ...]:
        return (executable.profile(*leaves),)

    return ext.native.Plan(
        partial(_launch_between_moves, launch, moves, {}), plan.captured, ..., plan.bounds, executable
    )


def _put_constant(values: Any, sharding: Sharding, committed: bool) -> Array:
    made = put_exactly(values, sharding)
    return made._rewrap("jit", made.aval, sharding, committed=committed)


def _aliases(avals: list[ShapedArray], donated: list[bool], results: list[hlo.Value]) -> list[dict[str, object]]:
    """Give the memory of each donated parameter to the first free result of its type."""
    free = dict(enumerate(results))
    attributes: list[dict[str, object]] = []
    for aval, gives in zip(avals, donated, strict=True):
        taker = (
            next((i for i, r in free.items() if (r.shape, r.dtype) == (aval.shape, aval.dtype)), None)
            if gives
            else None
        )
        if taker is None:
            attributes.append({"jax.buffer_donor": True} if gives else {})
        else:
            attributes.append({"tf.aliasing_output": hlo.Attribute(f"{taker} : i32")})
            del free[taker]
    return attributes


class _Ordered(threading.local):
    last: RunToken | None = None


_ordered = _Ordered()


def _launch_in_order(caller: ext.native.Caller, is_ordered: bool, *leaves: object) -> tuple[Array, ...]:
    """Start a program with side effects.

    Ordered ones wait for this thread's last: passing a token on would pass its failure on too.
    One with no result is awaited, since nothing else could report its failure.
    """
    if is_ordered and _ordered.last is not None:
        with contextlib.suppress(Exception):  # its results report it
            _ordered.last.block_until_ready()
        _ordered.last = None
    results, completion = caller.start(*leaves)
    if is_ordered:
        _ordered.last = RunToken(completion)
    if not results:
        RunToken(completion).block_until_ready()
        _ordered.last = None if is_ordered else _ordered.last
    return results


def _launch_between_moves(
    launch: Callable[..., tuple[Array, ...]], before: dict[int, Sharding], after: dict[int, Sharding], *leaves: object
) -> tuple[Array, ...]:
    """Programs compute in a device's default memory, and cannot split every dtype, so some arrays are copied."""
    results = launch(*[device_put(x, before[i]) if i in before else x for i, x in enumerate(leaves)])
    return tuple(device_put(x, after[i]) if i in after else x for i, x in enumerate(results))
