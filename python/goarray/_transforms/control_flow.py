"""Branches and loops that run on the device. Their functions are traced, as under jit."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from .. import stablehlo as hlo
from .._base import tree as _tree
from .._base.dtypes import type_string
from .._core.avals import ShapedArray
from .._core.operators import xp
from .._trace.lowering import run_once
from .._trace.tracing import Tracer, apply, as_tracer, builder, current
from ..numpy._promotion import common_dtype, convert
from ..numpy._shapes import constant, reshaped

T = TypeVar("T")


class _RetraceError(Exception):
    """A weakly typed value has to take another type, and what was traced with it is void."""

    def __init__(self, avals: list[ShapedArray]) -> None:
        self.avals = avals


class _UncountedError(BaseException):
    """A random draw needs the number of a loop's step. The argument is the loop."""


def run_now(op: str, function: Callable[..., Any], *args: Any) -> Any:
    """`run_once`, in which a generator from the function's scope draws anew at each call."""

    def traced(*args: Any) -> Any:
        trace = current()
        assert trace is not None
        trace.runs_once = True
        return function(*args)

    return run_once(op, traced, *args)


@contextmanager
def _in_step(number: Callable[[], Tracer]) -> Iterator[None]:
    """Let random draws in the loop's region that is being written know the number of the step."""
    trace = current()
    assert trace is not None
    scope = trace.builder._scopes[-1]
    trace.steps[scope] = number
    try:
        yield
    finally:
        del trace.steps[scope]


def _check_callable(op: str, **functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{op}: {name} is {function!r}; want a function")


def _tracers(op: str, tree: Any) -> list[Tracer]:
    return [as_tracer(leaf, op) for leaf in _tree.leaves(op, tree)]


def _predicate(op: str, name: str, pred: Any) -> hlo.Value:
    if _tree.is_container(pred) or (x := as_tracer(pred, op)).ndim:
        raise TypeError(f"{op}: {name} is {pred!r}; want a scalar, such as the result of any or all")
    return convert(x, bool).value


def _agree(
    op: str, roles: tuple[str, str], first: Sequence[ShapedArray], second: Sequence[Tracer]
) -> list[ShapedArray]:
    """The types that two lists of values can share. Only a weakly typed one may change its dtype."""
    shared = []
    for i, pair in enumerate(zip(first, (x.aval for x in second), strict=True)):
        dtype = common_dtype([a.dtype for a in pair if not a.weak_type], [a.dtype for a in pair if a.weak_type])
        if pair[0].shape != pair[1].shape or any(a.dtype != dtype and not a.weak_type for a in pair):
            one, other = (type_string(a.dtype, a.shape) for a in pair)
            raise TypeError(
                f"{op}: array {i} of {roles[0]} is {one}, and of {roles[1]} {other}; want one shape and dtype"
            )
        shared.append(ShapedArray(pair[0].shape, dtype, all(a.weak_type for a in pair)))
    return shared


def _values(tracers: Sequence[Tracer], avals: Sequence[ShapedArray]) -> list[hlo.Value]:
    return [convert(x, aval.dtype).value for x, aval in zip(tracers, avals, strict=True)]


def _nested(model: Any, values: Sequence[hlo.Value], avals: Sequence[ShapedArray]) -> Any:
    return _tree.rebuild(model, (Tracer(value, aval.weak_type) for value, aval in zip(values, avals, strict=True)))


def _carried(op: str, init: Any, avals: list[ShapedArray], returned: Any) -> list[hlo.Value]:
    roles = "the initial value", "what the body returns"
    tracers = [as_tracer(leaf, op) for leaf in _tree.leaves_like(op, roles, init, returned)]
    if (shared := _agree(op, roles, avals, tracers)) != avals:
        raise _RetraceError(shared)
    return _values(tracers, avals)


def _settled(write: Callable[[list[ShapedArray]], T], avals: list[ShapedArray]) -> T:
    while True:
        try:
            return write(avals)
        except _RetraceError as retrace:
            avals = retrace.avals


def cond(pred: Any, true_fun: Callable[..., T], false_fun: Callable[..., T], *operands: Any) -> T:
    """`true_fun(*operands)` if the scalar `pred` is true, and otherwise `false_fun(*operands)`.

    Both are traced and one runs. They must return the same nesting, shapes and dtypes.
    """
    _check_callable("cond", true_fun=true_fun, false_fun=false_fun)
    if current() is None:
        return run_now("cond", lambda pred, operands: cond(pred, true_fun, false_fun, *operands), pred, operands)  # type: ignore[no-any-return]
    chosen, roles = _predicate("cond", "pred", pred), ("what true_fun returns", "what false_fun returns")
    given = _tracers("cond", operands)
    model: Any = None

    def call(branch: Callable[..., T]) -> T:
        return branch(*_tree.rebuild(operands, (x.clone() for x in given)))  # its own, to assign to

    def write(avals: list[ShapedArray]) -> Any:
        def on_true() -> list[hlo.Value]:
            nonlocal model
            tracers = _tracers("cond", model := call(true_fun))
            avals[:] = avals or [x.aval for x in tracers]
            return _values(tracers, avals)

        def on_false() -> list[hlo.Value]:
            tracers = [as_tracer(leaf, "cond") for leaf in _tree.leaves_like("cond", roles, model, call(false_fun))]
            shared = _agree("cond", roles, avals, tracers)
            if [aval.dtype for aval in shared] != [aval.dtype for aval in avals]:
                raise _RetraceError(shared)
            avals[:] = shared
            return _values(tracers, avals)

        results = hlo.if_(chosen, on_true, on_false)
        return _nested(model, results, avals)

    return _settled(write, [])  # type: ignore[no-any-return]


def while_loop(cond_fun: Callable[[T], Any], body_fun: Callable[[T], T], init_val: T) -> T:
    """Replace the value with `body_fun(value)` while `cond_fun(value)` is true, and return it.

    The value keeps its nesting, shapes and dtypes. A Python number in it takes the dtype that the body gives it.
    """
    op = "while_loop"
    _check_callable(op, cond_fun=cond_fun, body_fun=body_fun)
    if current() is None:
        return run_now(op, functools.partial(while_loop, cond_fun, body_fun), init_val)  # type: ignore[no-any-return]
    initial = _tracers(op, init_val)

    def write(counter: list[hlo.Value], avals: list[ShapedArray]) -> Any:
        def call(function: Callable[[T], Any], values: Sequence[hlo.Value]) -> Any:
            def number() -> Tracer:
                if not counter:
                    raise _UncountedError(initial)
                return Tracer(values[-1])

            with _in_step(number):
                return function(_nested(init_val, values[: len(avals)], avals))

        def step(*values: hlo.Value) -> list[hlo.Value]:
            stepped = _carried(op, init_val, avals, call(body_fun, values))
            return stepped + [xp.add(Tracer(count), 1).value for count in values[len(avals) :]]

        results = hlo.while_loop(
            builder(),
            lambda *values: _predicate(op, "what cond_fun returns", call(cond_fun, values)),
            step,
            _values(initial, avals) + counter,
        )
        return _nested(init_val, results[: len(avals)], avals)

    types = [x.aval for x in initial]
    try:
        return _settled(functools.partial(write, []), types)  # type: ignore[no-any-return]
    except _UncountedError as error:
        if error.args[0] is not initial:
            raise
    return _settled(functools.partial(write, [constant(0, np.uint64).value]), types)  # type: ignore[no-any-return]


def _steps(sequences: Sequence[Tracer], length: int | None) -> int:
    if any(not x.ndim for x in sequences):
        raise ValueError("scan: xs has a scalar; want arrays with a first axis to scan over")
    lengths = [x.shape[0] for x in sequences] + ([] if length is None else [operator.index(length)])
    if len(set(lengths)) != 1 or lengths[0] < 0:
        raise ValueError(f"scan: the first axes of xs and `length` give the lengths {lengths}; want one, not negative")
    return lengths[0]


def _corner(at: Tracer, ndim: int) -> list[Tracer]:
    return [at, *[constant(0, at.dtype)] * (ndim - 1)]


def _row(x: Tracer, at: Tracer) -> Tracer:
    if not x.size:
        return constant(0, x.dtype, x.shape[1:])
    row = apply(hlo.dynamic_slice, x, _corner(at, x.ndim), (1, *x.shape[1:]))
    return reshaped(row, x.shape[1:])


def _with_row(rows: Tracer, at: Tracer, row: Tracer) -> Tracer:
    if not rows.size:
        return rows
    return apply(hlo.dynamic_update_slice, rows, reshaped(row, (1, *row.shape)), _corner(at, rows.ndim))


def scan(
    f: Callable[[T, Any], tuple[T, Any]],
    init: T,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[T, Any]:
    """Run `carry, y = f(carry, x)` for each `x` along the first axis of `xs`. Return the last carry and all `y`.

    Args:
        init: The first carry, which keeps its nesting, shapes and dtypes, as in `while_loop`.
        xs: Nested arrays, or None to run `length` steps with None as `x`.
        reverse: Whether to go from the last `x` to the first. Each `y` still has the position of its `x`.
        unroll: Accepted for JAX's sake. The loop is written as it is.
    """
    _check_callable("scan", f=f)
    if current() is None:
        return run_now("scan", lambda init, xs: scan(f, init, xs, length, reverse), init, xs)  # type: ignore[no-any-return]
    initial, sequences, b = _tracers("scan", init), _tracers("scan", xs), builder()
    steps = _steps(sequences, length)
    zero = constant(0, np.int32 if steps < 2**31 else np.int64)

    # The outputs join the loop's values only once the body has shown their types, so it is traced once.
    def write(avals: list[ShapedArray]) -> Any:
        first = [zero.value, *_values(initial, avals)]
        with b._region("loop") as step:
            count, *carry = map(step.parameter, first)
            at = as_tracer(steps - 1 - Tracer(count) if reverse else Tracer(count))
            with _in_step(lambda: Tracer(count)):
                returned = f(_nested(init, carry, avals), _tree.rebuild(xs, (_row(x, at) for x in sequences)))
            if not isinstance(returned, tuple | list) or len(returned) != 2:
                raise TypeError(
                    f"scan: f returns {returned!r}; want a pair of the carry and an output, which may be None"
                )
            stepped = [xp.add(Tracer(count), 1).value, *_carried("scan", init, avals, returned[0])]
            is_ordered = step._scope.token is not None
            stepped += [b.token] if is_ordered else []
            outputs = _tracers("scan", returned[1])
            stacks = [ShapedArray((steps, *y.shape), y.dtype, y.weak_type) for y in outputs]
            stepped += [
                _with_row(Tracer(step.parameter(like)), at, y).value for like, y in zip(stacks, outputs, strict=True)
            ]
            step.returns(stepped)
        first += [b.token] if is_ordered else []
        first += [constant(0, like.dtype, like.shape).value for like in stacks]
        with b.region() as test:
            count, *_ = map(test.parameter, first)
            test.returns([hlo.compare(count, b.constant(steps, count.dtype), "LT")])
        _, *results = b.op("while", first, regions=[test, step])
        if is_ordered:
            b.token = results.pop(len(avals))
        return _nested(init, results[: len(avals)], avals), _nested(returned[1], results[len(avals) :], stacks)

    return _settled(write, [x.aval for x in initial])  # type: ignore[no-any-return]
