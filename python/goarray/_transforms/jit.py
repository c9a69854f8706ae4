"""jit: trace a function, compile it once for each signature, and call it from C."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from .._base import extension as ext, tree
from .._base.analysis import CompiledMemoryStats
from .._base.containers import strict
from .._base.options import OptionValue, typed_options
from .._base.trace_state import tracing
from .._core.avals import ShapeDtypeStruct
from .._core.sharding import Sharding, check_sharding
from .._programs.executable import Executable
from .._programs.profile import Profile
from .._trace.dispatch import Cache, Roles, labelled
from .._trace.lowering import Argument, Program, profiling
from .._trace.tracing import RandomSource, Tracer, as_leaf, as_tracer, current, place

P = ParamSpec("P")
R = TypeVar("R")

CACHE_SIZE = 256  # signatures of one function

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _chosen(function: Callable[..., Any], option: str, numbers: Any, names: Any) -> set[int | str]:
    """The arguments that a pair of options names, both by position and by name."""
    try:
        positions = [operator.index(n) for n in (numbers if isinstance(numbers, Iterable) else [numbers])]
    except TypeError:
        raise TypeError(f"jit: {option}_argnums is {numbers!r}; want an int or a sequence of them") from None
    keywords = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in keywords):
        raise TypeError(f"jit: {option}_argnames is {names!r}; want a str or a sequence of them")
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = list(inspect.signature(lambda *args, **kwargs: None).parameters.values())
    kinds = {p.kind for p in parameters}
    listed = [p for p in parameters if p.kind in _POSITIONAL]
    is_open = inspect.Parameter.VAR_POSITIONAL in kinds
    for n in positions:
        if not (0 <= n < 1 << 16 if is_open else -len(listed) <= n < len(listed)):
            want = "a position counted from the first" if is_open else f"one of its {len(listed)} positional parameters"
            raise ValueError(f"jit: {option}_argnums has {n}; want {want}")
    for name in keywords:
        if inspect.Parameter.VAR_KEYWORD not in kinds and name not in [p.name for p in parameters]:
            raise ValueError(f"jit: {option}_argnames has {name!r}; want one of {[p.name for p in parameters]}")
    chosen: set[int | str] = {*(n + len(listed) if n < 0 else n for n in positions), *keywords}
    for i, p in enumerate(listed):
        if i in chosen or p.name in chosen:
            chosen |= {i, p.name}
    return chosen


class _Function:
    """All of a jitted function but its dispatcher, which refers to this, so that there is no cycle."""

    def __init__(
        self,
        function: Callable[..., Any],
        static: set[int | str],
        donated: set[int | str],
        in_shardings: Any,
        out_shardings: Any,
        compiler_options: Mapping[str, OptionValue] | None,
    ) -> None:
        if both := static & donated:
            raise ValueError(
                f"jit: the arguments {sorted(both, key=str)} are both static and donated; want one or the other"
            )
        typed_options("jit", compiler_options)
        self.is_placed = bool([check_sharding("jit", s) for s in tree.leaves("jit", (in_shardings, out_shardings))])
        self.function, self.donated = function, donated
        self.in_shardings, self.out_shardings = in_shardings, out_shardings
        self.compiler_options = dict(compiler_options or {})
        self.name = getattr(function, "__name__", None) or type(function).__name__
        self.op = f"jit({self.name})"
        count = max((n + 1 for n in static if isinstance(n, int)), default=0)
        names = frozenset(name for name in static if isinstance(name, str))
        self.roles = Roles(bytes(i in static for i in range(count)), False, False, names)
        self.cache = Cache(CACHE_SIZE)

    def dispatcher(self, cache: Cache, miss: Callable[..., Any], join: Callable[..., Any]) -> ext.native.Dispatcher:
        return ext.native.Dispatcher(self.op, self.roles, cache.plans, miss, join, False, self.is_placed)

    def _leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[Any, Sharding | None, bool]]:
        dynamic = self.roles.dynamic(args, kwargs)
        positional = tuple(arg for where, arg in dynamic if isinstance(where, int))
        shardings = iter(tree.spread(self.op, "in_shardings", self.in_shardings, positional))
        if self.in_shardings is not None and len(positional) < len(dynamic):
            raise ValueError(
                f"{self.op}: got arrays by keyword, which in_shardings does not cover; pass them by position"
            )
        return [
            (leaf, next(shardings, None), where in self.donated)
            for where, arg in dynamic
            for leaf in tree.leaves(self.op, arg)
        ]

    def trace(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Program:
        def call(tracers: list[Tracer]) -> Any:
            given = (
                leaf._borrowed(x) if isinstance(leaf, RandomSource) else x
                for (leaf, _, _), x in zip(leaves, tracers, strict=True)
            )
            traced_args, traced_kwargs = self.roles.replace(args, kwargs, given)
            return self.function(*traced_args, **traced_kwargs)

        leaves = self._leaves(args, kwargs)
        arguments = [
            Argument(_described(self.op, leaf), None if isinstance(leaf, RandomSource) else sharding, donated)
            for leaf, sharding, donated in leaves
        ]
        return Program(self.op, self.name, call, arguments, out_shardings=self.out_shardings)

    def miss(self, key: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ext.native.Plan:
        def make() -> ext.native.Plan:
            program = self.trace(args, kwargs)
            return program.plan(program.compile(self.compiler_options))

        if key is None:
            self.check_hashable(args, kwargs)
        return self.cache.add(key, make)

    def check_hashable(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        for where, arg in labelled(args, kwargs):
            try:
                hash(arg if self.roles.is_static(where) else None)
            except TypeError as error:
                raise ValueError(
                    f"{self.op}: the static argument {where!r} is {arg!r}; want a hashable value"
                ) from error

    def join(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Under another trace, the function becomes part of that program."""
        self.check_hashable(args, kwargs)
        leaves = (_placed(self.op, leaf, sharding) for leaf, sharding, _ in self._leaves(args, kwargs))
        args, kwargs = self.roles.replace(args, kwargs, leaves)
        returned = self.function(*args, **kwargs)
        shardings = tree.spread(self.op, "out_shardings", self.out_shardings, returned)
        return tree.rebuild(
            returned, map(functools.partial(_placed, self.op), tree.leaves(self.op, returned), shardings)
        )


def _described(op: str, leaf: Any) -> Any:
    if isinstance(leaf, RandomSource):  # only a call advances it
        return leaf._LENT
    if isinstance(leaf, Tracer) and current():  # given to `lower`
        return ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=leaf.weak_type)
    return leaf if isinstance(leaf, ShapeDtypeStruct) else as_leaf(op, leaf)


def _placed(op: str, leaf: object, sharding: Sharding | None) -> Tracer | RandomSource:
    if isinstance(leaf, RandomSource):
        return leaf
    return as_tracer(leaf, op).clone() if sharding is None else place(as_tracer(leaf, op), sharding)


class Jitted(Generic[P, R]):
    """What `jit` returns."""

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    else:
        # Each instance keeps a C callable here, so that a call runs no Python code.
        __slots__ = ("__call__", "__dict__", "__weakref__", "_function")

    def __init__(self, function: _Function) -> None:
        functools.update_wrapper(self, function.function, updated=())
        self._function = function
        # The extension is not loaded before the first call, so a module of jitted functions can still fork.
        setattr(self, "__call__", functools.partial(_first_call, weakref.ref(self), function))  # noqa: B010

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        """Trace the function for these arguments, in which a ShapeDtypeStruct may stand for an array."""
        return Lowered(self._function, self._function.trace(args, kwargs), args, kwargs)

    def clear_cache(self) -> None:
        """Forget the compiled programs, and the arrays that they took from the function's scope."""
        self._function.cache.plans.clear()

    def __repr__(self) -> str:
        return f"jit({self._function.function!r})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: Any = sys.modules.get(self.__module__)
        name: str = getattr(self, "__qualname__", "")
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        f = self._function
        static = {i for i, is_static in enumerate(f.roles.positions) if is_static} | set(f.roles.other_keywords)
        return _restore, (1, f.function, static, f.donated, f.in_shardings, f.out_shardings, f.compiler_options)


def _restore(version: int, *options: Any) -> Jitted[..., Any]:
    if version != 1:
        raise ValueError(f"the pickled function has the version {version}; want 1")
    return Jitted(_Function(*options))


def _first_call(owner: weakref.ref[Jitted[..., Any]], function: _Function, /, *args: Any, **kwargs: Any) -> Any:
    dispatcher = function.dispatcher(function.cache, function.miss, function.join)
    if (jitted := owner()) is not None:
        setattr(jitted, "__call__", dispatcher)  # noqa: B010
    return dispatcher(*args, **kwargs)


def _outline(function: _Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    """What a compiled program fixes of its arguments, in a form that compares and prints well."""

    def describe(leaf: Any) -> str:
        aval = Argument(_described(function.op, leaf)).aval()
        return "Generator" if isinstance(leaf, RandomSource) else f"{aval.dtype}{list(aval.shape)}"

    leaves = (describe(leaf) for leaf, _, _ in function._leaves(args, kwargs))
    described, named = function.roles.replace(args, kwargs, leaves, as_outline=True)
    return tuple(described), list(named.items())


class Lowered:
    """A function traced for one signature."""

    def __init__(self, function: _Function, program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._function, self._program, self._outline = function, program, _outline(function, args, kwargs)
        dynamic = function.roles.dynamic(args, kwargs)
        positional = tuple(arg for where, arg in dynamic if isinstance(where, int))
        nested = positional, {where: arg for where, arg in dynamic if isinstance(where, str)}
        self._input_shardings = tree.rebuild(nested, iter(program.argument_shardings), as_outline=True)

    def as_text(self) -> str:
        """The StableHLO. `main` takes the leaves of the arguments, then any arrays from the function's scope."""
        return self._program.text

    def compile(self, compiler_options: Mapping[str, OptionValue] | None = None) -> Compiled:
        executable = self._program.compile({**self._function.compiler_options, **(compiler_options or {})})
        with tracing(None):
            plan = self._program.plan(executable)
        return Compiled(self, plan)


def _dispatcher_of(function: _Function, plan: ext.native.Plan, outline: tuple[Any, ...]) -> ext.native.Dispatcher:
    """One that runs `plan` for arguments of that outline, and refuses others."""
    cache = Cache(CACHE_SIZE)

    def miss(key: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ext.native.Plan:
        function.check_hashable(args, kwargs)
        if strict(got := _outline(function, args, kwargs)) != strict(outline):
            got_text, want_text = (
                ", ".join([*map(repr, a), *(f"{k}={v!r}" for k, v in kw)]) for a, kw in (got, outline)
            )
            raise TypeError(f"{function.op}: got ({got_text}); it was compiled for ({want_text})")
        return cache.add(key, lambda: plan)

    def join(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        raise TypeError(f"{function.op}: a compiled function cannot be called under jit; call the jitted one")

    return function.dispatcher(cache, miss, join)


class Compiled:
    """A function compiled for one signature. Call it as the jitted function, static arguments included."""

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    else:
        __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self, lowered: Lowered, plan: ext.native.Plan) -> None:
        function, program, outline = lowered._function, lowered._program, lowered._outline
        self.executable: Executable = plan.executable
        self._inputs, self._outputs = (
            lowered._input_shardings,
            (program.structure, program.result_shardings(plan.executable)),
        )
        self._profile = _dispatcher_of(function, profiling(plan, program.place.moves), outline)
        setattr(self, "__call__", _dispatcher_of(function, plan, outline))  # noqa: B010

    @property
    def input_shardings(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments that are not static, with a Sharding for each array."""
        return tree.rebuild(self._inputs, iter(tree.leaves("input_shardings", self._inputs)))  # type: ignore[no-any-return]

    @property
    def output_shardings(self) -> Any:
        """What a call returns, with a Sharding for each array."""
        structure, shardings = self._outputs
        return ext.native.Plan(lambda: shardings, (), structure, (), self.executable)()

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """`Executable.profile`, with the arguments of a call."""
        profile: Profile = self._profile(*args, **kwargs)
        return profile

    def as_text(self) -> str:
        return self.executable.as_text()

    def cost_analysis(self) -> dict[str, Any]:
        return self.executable.cost_analysis()

    def memory_analysis(self) -> CompiledMemoryStats:
        return self.executable.memory_analysis()


@overload
def jit(fun: Callable[P, R], /, **options: Any) -> Jitted[P, R]: ...
@overload
def jit(**options: Any) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(  # type: ignore[misc]
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Iterable[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    in_shardings: Any = None,
    out_shardings: Any = None,
    compiler_options: Mapping[str, OptionValue] | None = None,
    keep_unused: bool = False,
    inline: bool = False,
) -> Any:
    """Compile a function of nested arrays, once for each signature. Without `fun`, return a decorator.

    A signature is the nesting of the arguments, each array's shape, dtype and place, and the
    values of the static arguments. The function runs only when it meets a new one, on tracers.

    Args:
        static_argnums, static_argnames: Hashable arguments that the function gets as they are.
        donate_argnums, donate_argnames: Arguments whose Arrays a call deletes, to reuse their memory.
        in_shardings: One sharding, or one for each argument that is not static, nested like it or
            less deeply. None keeps an Array's own. A committed Array must already lie so.
        out_shardings: The same for what the function returns. None leaves it to the compiler.
        compiler_options: XLA's flags by name.
        keep_unused, inline: Accepted for JAX's sake. Unused arguments are always kept, and a
            function under another trace always joins it.
    """

    def wrap(function: Callable[..., Any]) -> Jitted[..., Any]:
        if not callable(function):
            raise TypeError(f"jit: got {function!r}; want a function")
        static, donated = (
            _chosen(function, option, () if numbers is None else numbers, () if names is None else names)
            for option, numbers, names in [
                ("static", static_argnums, static_argnames),
                ("donate", donate_argnums, donate_argnames),
            ]
        )
        return Jitted(_Function(function, static, donated, in_shardings, out_shardings, compiler_options))

    return wrap if fun is None else wrap(fun)
