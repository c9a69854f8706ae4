"""Arrays as text and HTML. Only the elements that are shown are read, and nothing is kept."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from .._base import extension as ext
from .._base.dtypes import dtype_of, is_token, look_up
from .drawing import Drawing

if TYPE_CHECKING:
    from .array import Array
    from .host import NDArray

_PREFIX = "Array("


def text(x: Array, *, values_only: bool = False) -> str:
    """The repr, or with `values_only` what NumPy's `str` gives."""
    details = f"dtype={x.dtype}{', weak_type=True' * x.weak_type})"
    summarized = x.size > np.get_printoptions()["threshold"]
    try:
        if x.is_deleted():
            return f"{_PREFIX}<deleted>, shape={x.shape}, {details}"
        if is_token(x._code):
            return f"{_PREFIX}<token>)"
        if not x.is_fully_addressable and not (x.is_fully_replicated and x.sharding.addressable_devices):
            return f"{_PREFIX}<spans processes>, shape={x.shape}, {details}"
        shown = _edges(x) if summarized else _read(x, [(0, n) for n in x.shape])
    except RuntimeError as error:  # a debugger or a traceback must still be able to show it
        return f"{_PREFIX}<{error}>, shape={x.shape}, {details}"
    if values_only:
        return np.array2string(shown, threshold=0) if summarized else str(shown)
    values = np.array2string(shown, separator=", ", prefix=_PREFIX, suffix=",", threshold=0 if summarized else None)
    if summarized or (x.size == 0 and x.shape != (0,)):
        details = f"shape={x.shape}, {details}"
    head = f"{_PREFIX}{values},"
    fits = len(head.rpartition("\n")[2]) + 1 + len(details) <= np.get_printoptions()["linewidth"]
    return head + (" " if fits else "\n" + " " * len(_PREFIX)) + details


def html(x: Array) -> str:
    from html import escape  # noqa: PLC0415  (slow to import)

    try:
        picture = Drawing(x.shape, x.sharding)._repr_html_()
    except RuntimeError:  # in a forked child
        picture = ""
    return f'<div><pre style="font-family:monospace">{escape(text(x))}</pre>{picture}</div>'


def _edges(x: Array) -> NDArray:
    """A small array that NumPy summarizes just as it would `x`: its corners, around one unread row."""
    edge = np.get_printoptions()["edgeitems"]
    shown = np.zeros([min(n, 2 * edge + 1) for n in x.shape], x.dtype)
    # For each axis: where a part starts in x, where it starts in shown, and its length.
    parts = [[(0, 0, n)] if n <= 2 * edge else [(0, 0, edge), (n - edge, edge + 1, edge)] for n in x.shape]
    for corner in itertools.product(*parts):
        shown[tuple(slice(to, to + n) for _, to, n in corner)] = _read(x, [(start, n) for start, _, n in corner])
    return shown


def _read(x: Array, ranges: list[tuple[int, int]]) -> NDArray:
    origin, extent = [start for start, _ in ranges], [n for _, n in ranges]
    blob = ext.native.Handle(ext.native.facade_ReadRegion(x._handle, ext.encode(origin), ext.encode(extent)))
    values = np.frombuffer(ext.native.blob_bytes(blob), dtype_of(x._code)).reshape(extent)
    return values if x._strings is None else look_up(x._strings, values)
