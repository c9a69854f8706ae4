"""Telling Python that an array is ready or a run has ended, without blocking a thread for each."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .._base import extension as ext

if TYPE_CHECKING:
    from .array import Array

_lock = threading.Lock()
_keys = itertools.count()
_waiting: dict[int, Callable[[], object]] = {}
_dispatcher: threading.Thread | None = None  # runs while anything is waiting


def on_ready(x: Array, callback: Callable[[Any], object]) -> None:
    global _dispatcher
    if not callable(callback):
        raise TypeError(f"on_ready: the callback is {callback!r}; want a function of the array")
    if x.is_ready():
        callback(x)
        return
    # An interrupt may come between any two of these steps, and later calls must still work.
    with _lock:
        key = next(_keys)
        ext.native.facade_Watch(x._handle, key)
        _waiting[key] = partial(callback, x)
        if _dispatcher is None:
            thread = threading.Thread(target=_dispatch, name="goarray on_ready", daemon=True)
            thread.start()
            _dispatcher = thread


def _dispatch() -> None:
    global _dispatcher
    while True:
        key = ext.native.facade_NextReady()
        with _lock:
            callback = _waiting.pop(key, None)
        try:
            if callback:
                callback()
        except BaseException:  # there is no caller to raise it to, and other callbacks must still run
            with contextlib.suppress(BaseException):
                sys.excepthook(*sys.exc_info())
        del callback
        with _lock:
            if not _waiting:
                _dispatcher = None
                return


def in_event_loop() -> bool:
    """Whether this thread is running one of asyncio's loops."""
    running = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running is not None and running() is not None


def ready(x: Array) -> Awaitable[None]:
    import asyncio  # noqa: PLC0415  (slow to import)

    loop = asyncio.get_running_loop()
    future: asyncio.Future[None] = loop.create_future()

    def settle() -> None:
        if not future.done():  # it may have been cancelled
            future.set_result(None)

    def notify(_: Array) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle)

    on_ready(x, notify)
    return future


class RunToken:
    """The end of one run on all of its devices."""

    __module__ = "goarray"

    def __init__(self, completion: ext.native.Handle) -> None:
        self._completion = completion

    def block_until_ready(self) -> None:
        """Wait for the run, and raise its failure, if any."""
        ext.native.facade_WaitCompletion(self._completion)
