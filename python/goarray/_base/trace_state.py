"""Which trace a thread's operations join. A callback sets it aside, so it lies below both."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import extension as ext


class _State(threading.local):
    trace: Any = None


state = _State()


@contextmanager
def tracing(trace: object) -> Iterator[None]:
    """Make this thread's operations join a trace, or with None, run at once."""
    outer = state.trace
    try:
        state.trace = trace
        ext.native.set_tracing(trace is not None)
        yield
    finally:
        state.trace = outer
        ext.native.set_tracing(outer is not None)
