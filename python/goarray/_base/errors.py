"""The exceptions that the runtime's failures become."""

import errno
from enum import IntEnum


class StatusCode(IntEnum):
    """XLA's status codes."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class XlaRuntimeError(RuntimeError):
    """A failure of a plugin, or of a program that it was given.

    `code` is XLA's status: an integer whose `name` is, for example, "INVALID_ARGUMENT".
    Running out of memory is also a MemoryError.
    """

    __module__ = "goarray"

    def __init__(self, message: str, code: int = StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = StatusCode(code) if 1 <= code <= len(StatusCode) else StatusCode.UNKNOWN


class OutOfMemoryError(XlaRuntimeError, MemoryError):
    """A device or the host has no room for an array."""


# The kinds of failure in the extension's bridge.h.
_VALUE, _TYPE, _RUNTIME, _BUFFER, _XLA, _OS = range(1, 7)


def exception(kind: int, code: int, message: str) -> Exception:
    if kind == _XLA:
        return (OutOfMemoryError if code == StatusCode.RESOURCE_EXHAUSTED else XlaRuntimeError)(message, code)
    if kind == _OS:
        return OSError(code or errno.EIO, message)
    return {_VALUE: ValueError, _TYPE: TypeError, _BUFFER: BufferError}.get(kind, RuntimeError)(message)
