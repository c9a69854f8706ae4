"""The forms of indexing (see _small_forms.py).

An index that was still pending has not been checked: out of range, it reads the nearest element, and updates none.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.array import Array
from .._core.avals import ShapedArray
from .._core.host import NDArray
from ._selection import Mask, Selection
from ._small import LIMIT, MOST_AXES

_COMBINERS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def _signed(indexes: NDArray) -> NDArray:
    return (np.minimum(indexes, 2**62) if indexes.dtype == np.uint64 else indexes).astype(np.intp, copy=False)


def _nearest(indexes: NDArray, size: int) -> Any:
    return np.minimum(np.maximum(_signed(indexes), -size), size - 1)


def type_of_read(x: Array, starts: object, arrays: object, s: Selection) -> ShapedArray:
    return ShapedArray(s.shape, x.dtype, x.weak_type)


def type_of_update(x: Array, values: Any, *others: object) -> ShapedArray | None:
    """Values of the wrong shape make `update` raise. Others of the wrong kind, or too large, need the trace."""
    if type(values) in (int, float):
        is_valid = x.dtype.kind == "f" or (type(values) is int and x.dtype == np.int64)
    else:
        is_valid = getattr(values, "dtype", None) is x.dtype
    return x.aval if is_valid else None


def _windows(x: NDArray, starts: Sequence[NDArray], s: Selection) -> NDArray:
    """A view of the windows, with the picked axes first."""
    given, slices = iter(starts), []
    for size, (low, count, step) in zip(s.view, s.windows, strict=True):
        span = (count - 1) * abs(step) + 1
        if low is None:
            start = int(next(given))
            low = min(max(start + size * (start < 0), 0), size - span)
        slices.append(
            slice(low, low + span, step) if step > 0 else slice(low + span - 1, low - 1 if low else None, step)
        )
    part = x.reshape(s.view)[(*slices, ...)]
    return part.transpose(*s.picked, *(axis for axis in range(part.ndim) if axis not in s.picked)) if s.picked else part


def read(x: NDArray, starts: Sequence[NDArray], arrays: Sequence[NDArray], s: Selection) -> Any:
    if 0 in s.shape:
        return np.zeros(s.shape, x.dtype)
    picks = tuple(_nearest(indexes, s.view[axis]) for axis, indexes in zip(s.picked, arrays, strict=True))
    part = _windows(x, starts, s)[picks].reshape(s.batch + s.rest)
    return np.moveaxis(part, *s.batch_axes) if s.batch_at else part


def read_along_axis(x: NDArray, indices: NDArray, axis: int) -> Any:
    return np.take_along_axis(x, _nearest(indices, x.shape[axis]), axis)


def _spread(values: NDArray, shape: Sequence[int]) -> NDArray:
    made = np.empty(shape, values.dtype)
    made[...] = values  # which may have more axes, of size 1
    return made


def update(
    x: NDArray,
    values: NDArray,
    starts: Sequence[NDArray],
    arrays: Sequence[NDArray],
    s: Selection | Mask,
    name: str = "set",
) -> NDArray:
    is_large = isinstance(s, Selection) and (math.prod(s.shape) > LIMIT or len(s.view + s.batch) > MOST_AXES)
    if is_large or (x.dtype.kind == "c" and name in ("multiply", "min", "max")):
        raise NotImplementedError
    part = made = x.copy()
    index: Any = ...
    if isinstance(s, Mask):
        index = (*[slice(None)] * s.first, arrays[0])
        values = _spread(values, x[index].shape)
    else:
        sizes = (size for size, window in zip(s.view, s.windows, strict=True) if window.low is None)
        values = _spread(values, s.shape)
        if 0 in s.shape or not all(-size <= int(start) < size for start, size in zip(starts, sizes, strict=True)):
            return made
        part = _windows(made, starts, s)
        if s.batch_at:
            values = np.moveaxis(values, *s.batch_axes[::-1])
        values = values.reshape(s.batch + part.shape[len(s.picked) :])
        if s.picked:
            picks = np.broadcast_arrays(*map(_signed, arrays))
            valid = np.all([_nearest(pick, size) == pick for pick, size in zip(picks, part.shape, strict=False)], 0)
            index, values = tuple(pick[valid] for pick in picks), values[valid]
    if name == "set":
        part[index] = values
    else:
        _COMBINERS[name].at(part, index, values)
    return made
