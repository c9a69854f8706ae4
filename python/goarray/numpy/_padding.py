"""`pad`. The axes are padded in order, so a corner comes from the borders of the earlier ones."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.array import Array
from .._core.host import is_number
from .._core.operators import xp
from .._trace.tracing import Tracer, as_tracer
from ._array_like import ArrayLike, traced, values_of, with_shape
from ._operation import operation
from ._promotion import INEXACT, DType, check_same_kind, convert, kind
from ._reduction import cut, joined
from ._sequences import operand
from ._shapes import as_int, check_axis, iota, stretch
from ._split_axes import concatenated

__all__ = ["pad"]

Pairs = tuple[tuple[int, int], ...]

_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
# The one option that each mode takes.
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("edge", "wrap", "empty")),
}


def pad(
    array: ArrayLike,
    pad_width: ArrayLike | dict[int, Any],
    mode: str = "constant",
    *,
    constant_values: ArrayLike | None = None,
    end_values: ArrayLike | None = None,
    stat_length: ArrayLike | None = None,
    reflect_type: str | None = None,
) -> Array:
    """The array with borders, in any of NumPy's named modes. "empty" pads with zeros.

    `pad_width`, `constant_values`, `end_values` and `stat_length` are each one number, a pair for before and
    after, or a pair for each axis. `pad_width` may also be a dict from axes to numbers or pairs.
    """
    x = with_shape("pad", array)
    if not isinstance(mode, str) or mode not in _OPTIONS:
        raise ValueError(f"pad: the mode is {mode!r}; want one of {list(_OPTIONS)}")
    options = {
        "constant_values": constant_values,
        "end_values": end_values,
        "stat_length": stat_length,
        "reflect_type": reflect_type,
    }
    for name, given in options.items():
        if given is not None and name != _OPTIONS[mode]:
            raise ValueError(f"pad: the mode {mode!r} takes no {name}")
    if reflect_type not in (None, "even", "odd"):
        raise ValueError(f"pad: reflect_type is {reflect_type!r}; want 'even' or 'odd'")
    if isinstance(pad_width, dict):
        by_axis = {check_axis("pad", axis, x.ndim): _pairs("pad_width", n, 1)[0] for axis, n in pad_width.items()}
        widths = tuple(by_axis.get(axis, (0, 0)) for axis in range(x.ndim))
    else:
        widths = _pairs("pad_width", pad_width, x.ndim)
    lengths = None if stat_length is None else _pairs("stat_length", stat_length, x.ndim)
    values = _fillers(end_values if constant_values is None else constant_values, x.dtype, x.ndim)
    return _pad(x, values, widths, mode, lengths, reflect_type == "odd")


def _check_fits(name: str, shape: tuple[int, ...], ndim: int) -> None:
    if len(shape) > 2 or any(n not in (1, full) for n, full in zip(shape[::-1], (2, ndim), strict=False)):
        raise ValueError(f"pad: {name} has the shape {shape}; want a number, a pair, or {ndim} pairs")


def _pairs(name: str, given: Any, ndim: int) -> Pairs:
    if isinstance(given := operand(given), Tracer):
        given._refuse("values", f"pad needs them for {name}, so pass numbers")
    host = np.asarray(values_of(given))
    _check_fits(name, host.shape, ndim)
    counts = [as_int("pad", name, n) for n in np.broadcast_to(host, (ndim, 2)).ravel().tolist()]
    if any(n < 0 for n in counts):
        raise ValueError(f"pad: {name} is {host.tolist()}; want no negative number")
    return tuple(zip(counts[::2], counts[1::2], strict=True))


def _fillers(given: Any, dtype: DType, ndim: int) -> Any:
    """The values to pad with, as an operand that the array's dtype holds."""
    if given is None:
        return False
    values = with_shape("pad", given)
    _check_fits("the value to pad with", values.shape, ndim)
    if isinstance(values, Array) or kind(dtype) in INEXACT or kind(values.dtype) == "c":
        check_same_kind("pad", values.dtype, dtype)
    else:
        with np.errstate(invalid="ignore"):
            cast = values.astype(dtype)
        if (cast != values).any():
            raise ValueError(f"pad: an array of {dtype} cannot hold {values.tolist()}; convert it with astype first")
        values = cast
    return values.item() if is_number(given) else values


@operation("array", "values")
def _pad(array: Array, values: Array, widths: Pairs, mode: str, lengths: Pairs | None, is_odd: bool) -> Array:
    x = traced("pad", array)
    fillers = convert(values, x.dtype)
    for axis, (before, after) in enumerate(widths):
        size = x.shape[axis]
        if not size and (before or after) and mode not in ("constant", "empty"):
            raise ValueError(f"pad: axis {axis} is empty, so {mode!r} has nothing to extend; want the mode 'constant'")
        pieces = [x]
        for side, width in enumerate((before, after)):
            if not width:
                continue
            shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
            filler = stretch(fillers, (x.ndim, 2))[axis, side] if fillers.ndim else fillers
            if mode in ("constant", "empty"):
                border = filler
            elif mode in _STATISTICS:
                count = size if lengths is None else min(lengths[axis][side], size)
                border = _statistic(_end(x, axis, side, count), axis, mode)
            elif mode == "edge":
                border = _end(x, axis, side, 1)
            elif mode == "linear_ramp":
                border = _ramp(filler, _end(x, axis, side, 1), shape, axis, side)
            elif mode == "wrap":
                copies = [-(-width // size) if i == axis else 1 for i in range(x.ndim)]
                border = _end(xp.tile(x, copies) if width > size else x, axis, 1 - side, width)
            else:
                border = _mirrored(x, axis, side, width, int(mode == "reflect"), is_odd)
            pieces.insert(len(pieces) * side, stretch(border, shape))
        x = concatenated(pieces, axis)
    return x


def _end(x: Array, axis: int, side: int, count: int, skipped: int = 0) -> Tracer:
    """So many elements from the start of an axis, or from its end if `side` is 1."""
    start = x.shape[axis] - skipped - count if side else skipped
    return cut(x, axis, start, start + count)


def _statistic(x: Array, axis: int, mode: str) -> Array:
    if not x.shape[axis]:
        raise ValueError(f"pad: stat_length is 0; want at least one element to take the {mode} of")
    made = getattr(xp, _STATISTICS[mode])(x, axis=axis, keepdims=True)
    return convert(made if kind(x.dtype) in INEXACT else xp.round(made), x.dtype)


def _ramp(outer: Array, edge: Array, shape: tuple[int, ...], axis: int, side: int) -> Array:
    dtype = edge.dtype if kind(edge.dtype) in INEXACT else np.dtype(np.float64)
    wide, width = xp.result_type(dtype, np.float32), shape[axis]
    first, position = convert(outer, wide), iota(shape, axis, np.int32)
    steps = convert(width - 1 - position if side else position, wide)
    made = first + steps * (convert(edge, wide) - first) / width
    return convert(made if dtype == edge.dtype else xp.floor(made), edge.dtype)


def _mirrored(x: Array, axis: int, side: int, width: int, skipped: int, is_odd: bool) -> Array:
    """A border of mirror images, each of all that is there so far, so that a wide one takes few steps."""
    if x.shape[axis] == 1:
        return x
    grown, wanted = as_tracer(x), x.shape[axis] + width
    while (size := grown.shape[axis]) < wanted:
        image = xp.flip(_end(grown, axis, side, min(wanted - size, size - skipped), skipped), axis=axis)
        if is_odd:
            image = convert(2 * _end(grown, axis, side, 1) - image, x.dtype)
        if image.shape[axis] == width:
            return image
        grown = joined([grown, image] if side else [image, grown], axis)
    return _end(grown, axis, side, width)
