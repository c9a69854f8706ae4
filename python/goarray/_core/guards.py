"""Transfer guards, and the log in which they and `config.array_garbage_collection_guard` report."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

import numpy as np

from .._base import extension as ext
from .._base.config import DIRECTIONS, GUARD_LEVELS, check_choice, config
from .._base.paths import PACKAGE

if TYPE_CHECKING:
    from .array import Array

# Their frames are left out of tracebacks, so that the innermost is the user's.
HIDDEN_FOLDERS = (PACKAGE, os.path.dirname(np.__file__) + os.sep)


def transfer_guard(level: str, /) -> AbstractContextManager[None]:
    """Set what this thread does about transfers, within a `with` block.

    `device_put`, `device_get` and printing are explicit. Implicit are a host value or a misplaced array
    given to a program, and reading an array in any other way, such as `np.asarray` or `float`.

    Args:
        level: "allow"; "log" or "disallow", for implicit transfers; or "log_explicit" or
            "disallow_explicit", for all. Lines go to the logger "goarray".
    """
    return _guarding(level, *DIRECTIONS)


def transfer_guard_host_to_device(level: str, /) -> AbstractContextManager[None]:
    """`transfer_guard` for that direction alone."""
    return _guarding(level, "host_to_device")


def transfer_guard_device_to_host(level: str, /) -> AbstractContextManager[None]:
    """`transfer_guard` for that direction alone."""
    return _guarding(level, "device_to_host")


def transfer_guard_device_to_device(level: str, /) -> AbstractContextManager[None]:
    """`transfer_guard` for that direction alone."""
    return _guarding(level, "device_to_device")


@contextmanager
def _guarding(level: str, *directions: str) -> Iterator[None]:
    check_choice("transfer_guard", level, GUARD_LEVELS)
    config._guarded = True
    config._send(ext.native)
    before = {i: ext.native.swap_guard(i, 1 + GUARD_LEVELS.index(level)) for i in map(DIRECTIONS.index, directions)}
    try:
        yield
    finally:
        for direction, entry in before.items():
            ext.native.swap_guard(direction, entry)


def unguarded() -> AbstractContextManager[None]:
    """For transfers that are the package's own. It costs nothing until a guard has been set."""
    return transfer_guard("allow") if config._guarded or config.transfer_guard != "allow" else nullcontext()


def _warn(message: str) -> None:
    import logging  # noqa: PLC0415  (slow to import)

    logging.getLogger("goarray").warning("goarray: %s", message)


def log_transfers(lines: str) -> None:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(HIDDEN_FOLDERS):
        frame = frame.f_back
    for line in lines.splitlines():
        _warn(f"{line}, at {frame.f_code.co_filename}:{frame.f_lineno}")


def log_collection(x: Array) -> None:
    if not x.is_deleted():
        stack = x.traceback
        where = f" It was made at:\n{''.join(stack.format()).rstrip()}" if stack else ""
        message = f"the cycle collector freed the array {x._type()}: a reference cycle had kept its memory.{where}"
        if config.array_garbage_collection_guard == "fatal":  # a finalizer cannot raise
            try:
                os.write(2, f"goarray: array_garbage_collection_guard is 'fatal', and {message}\n".encode())
            finally:
                os.abort()
        _warn(message)
