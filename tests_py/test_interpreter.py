"""What leans on CPython's frames and bytecode. `make wheels` runs this file on each version."""

import asyncio
import cProfile
import sys
import traceback
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from support import assert_same, counting

import goarray as ga
from goarray._core.augmenting import is_augmenting

SYMBOLS = ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>"]
WARM = 100  # runs, after which the interpreter has specialized an instruction


@contextmanager
def stepping():
    """As under a debugger, which swaps instructions for others."""

    def step(frame, event, arg):
        frame.f_trace_opcodes = True
        return step

    before = sys.gettrace()
    sys.settrace(step)
    try:
        yield
    finally:
        sys.settrace(before)


watched = pytest.mark.parametrize("watch", [nullcontext, stepping, cProfile.Profile])


def answer(*operands):
    return is_augmenting(sys._getframe(1))


NAMES = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
Asker = type(
    "Asker",
    (),
    {f"__r{name}__": answer for name in NAMES.split()} | {"__gt__": answer, "__getitem__": answer, "__call__": answer},
)


def answers(statement):
    """What an operand is told by the statement, which leaves that in `a`, `items[0]` or `box.a`."""
    scope = {}
    source = f"""def run(b, box):
        for _ in range({WARM}):
            a, items, box.a = None, [None], None
            {statement}
            yield from (found for found in (a, items[0], box.a) if found is not None)"""
    exec(source, scope)
    return set(scope["run"](Asker(), Asker()))


@watched
def test_only_augmented_assignments_are_taken_for_them(watch):
    with watch():
        for symbol in SYMBOLS:
            for target in ("a", "items[0]", "box.a"):
                assert answers(f"{target} {symbol}= b") == {True}, (target, symbol)
                assert answers(f"{target} = {target} {symbol} b") == {False}, (target, symbol)
        for expression in ("a < b", "b[0]", "b[1:2]", "b(a)"):
            assert answers(f"a = {expression}") == {False}, expression


@watched
def test_adding_to_an_ndarray_or_a_list(watch):
    def add(x):
        total = alias = np.zeros(3, "f4")
        items = []
        for _ in range(WARM):
            total += x
        items += x
        return total is alias, total, total + x, len(items)

    x = ga.device_put(counting(3))
    with watch():
        is_written, total, beside, count = add(x)
    assert (is_written, isinstance(beside, ga.Array), count) == (True, True, 3)
    assert_same(total, counting(3) * WARM)


def make():
    """An array's traceback, and Python's own."""
    made, stack = ga.device_put(1), traceback.extract_stack(limit=5)
    return [
        [(f.filename, f.lineno, f.name.rpartition(".")[2]) for f in frames] for frames in (made.traceback[-5:], stack)
    ]


def generator():
    yield make()


async def coroutine():
    await asyncio.sleep(0)
    return make()


class Made:
    def __init__(self):
        self.stacks = make()

    @property
    def got(self):
        return make()


def in_a_handler():
    try:
        raise KeyError
    except KeyError:
        return make()


CALLERS = {
    "function": make,
    "generator": lambda: next(generator()),
    "loop over a generator": lambda: [stacks for stacks in generator()].pop(),  # noqa: C416
    "coroutine": lambda: asyncio.run(coroutine()),
    "constructor": lambda: Made().stacks,
    "property": lambda: Made().got,
    "called from C": lambda: next(iter(make, None)),
    "handler": in_a_handler,
}


@watched
@pytest.mark.parametrize("caller", CALLERS)
def test_a_traceback_is_the_one_that_python_gives(caller, watch):
    with watch():
        for _ in range(WARM if watch is nullcontext else 2):
            ours, theirs = CALLERS[caller]()
            assert ours == theirs
