"""Paths that the caller gives, and files that Python reads or writes in one piece."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from . import extension as ext

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep  # the folder that goarray is installed in
_START = 64 << 10  # bytes


def path_blob(op: str, path: Path) -> ext.native.Handle:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{op}: the path is a {type(path).__name__}; want a str or a Path")
    return ext.native.blob(os.fsencode(path))


def read_whole(op: str, path: Path, *checks: Callable[[str, ext.native.Handle], object]) -> bytes:
    """The content of a file. A long one is read only if one of the checks accepts a blob of its start."""
    with open(path, "rb") as file:
        if len(start := file.read(_START)) < _START:
            return start
        origin, blob = ext.encode(f"{op}: {os.fsdecode(path)}"), ext.native.blob(start)
        for check in checks[:-1]:
            with contextlib.suppress(ValueError):
                check(origin, blob)
                break
        else:
            checks[-1](origin, blob)
        if not file.seekable():
            return start + file.read()
        file.seek(0)  # joining would take the size twice
        return file.read()


def write_whole(op: str, path: Path, data: bytes) -> None:
    """Replace the file, or the one that a link leads to, whole or not at all."""
    ext.native.facade_WriteFile(path_blob(op, path), ext.native.blob(data))
