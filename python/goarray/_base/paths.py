"""Paths that the caller gives, and files that Python writes itself."""

from __future__ import annotations

import os

from . import extension as ext

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep  # the folder that goarray is installed in


def path_blob(op: str, path: Path) -> ext.native.Handle:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{op}: the path is a {type(path).__name__}; want a str or a Path")
    return ext.native.blob(os.fsencode(path))


def write_whole(path: Path, data: bytes) -> None:
    """Replace the file, or the one that a link leads to, whole or not at all."""
    import tempfile  # noqa: PLC0415  (slow to import)

    target = os.path.realpath(os.fsdecode(path))
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(target), prefix=".goarray-") as folder:
            with open(draft := os.path.join(folder, "draft"), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
    except OSError as error:  # it names the draft
        raise OSError(error.errno, error.strerror, os.fsdecode(path)) from None
