"""Functions that rearrange elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import stablehlo as hlo
from .._base.tree import is_container
from .._core.array import Array
from .._core.operators import xp
from .._core.transfer import device_get
from .._trace.tracing import Tracer, apply, as_tracer
from ._operation import Operand, needs_values, operation, shaped
from ._promotion import INTEGER, convert, index_dtype, promote, require
from ._reduction import cut, joined, position_dtype
from ._shapes import Axes, as_int, as_ints, broadcast, check_axes, check_axis, check_shape, iota, reshaped, stretch
from ._split_axes import concatenated, parts_of, split_like

__all__ = [
    "broadcast_arrays",
    "broadcast_to",
    "concat",
    "expand_dims",
    "flip",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "tile",
    "unstack",
]


@operation("arrays")
def broadcast_arrays(*arrays: Operand) -> list[Array]:
    """The arrays, each broadcast to the shape that they have in common."""
    return list(broadcast("broadcast_arrays", *arrays))


@operation("x")
def broadcast_to(x: Operand, /, shape: int | Sequence[int]) -> Array:
    """`x` repeated along new leading axes, and along those of size 1."""
    x, sizes = as_tracer(x), check_shape("broadcast_to", shape)
    if x.ndim > len(sizes) or any(n not in (1, size) for n, size in zip(x.shape[::-1], sizes[::-1], strict=False)):
        raise ValueError(
            f"broadcast_to: cannot broadcast {x.shape} to {sizes}; counting from the last axis, want equal sizes or 1"
        )
    return split_like(stretch(x, sizes), x, [*[None] * (len(sizes) - x.ndim), *range(x.ndim)])


def _promoted(op: str, arrays: Any) -> list[Tracer]:
    if isinstance(arrays, Array):
        arrays = unstack(arrays)
    if not isinstance(arrays, list | tuple) or any(map(is_container, arrays)):
        raise TypeError(f"{op}: got {arrays!r}; want a list or a tuple of arrays")
    if not arrays:
        raise ValueError(f"{op}: got no array; want at least one")
    return promote(op, *arrays)


@operation("*arrays")
def concat(arrays: Sequence[Operand], /, axis: int | None = 0) -> Array:
    """Join arrays along an axis, or with None, flattened."""
    parts = _promoted("concat", arrays)
    if axis is None:
        parts, axis = [reshaped(x, [x.size]) for x in parts], 0
    axis = check_axis("concat", axis, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise ValueError(
            f"concat: the shapes are {[x.shape for x in parts]}; want them to differ only along axis {axis}"
        )
    return concatenated(parts, axis)


@operation("*arrays")
def stack(arrays: Sequence[Operand], /, axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis."""
    parts = _promoted("stack", arrays)
    shape, axis = parts[0].shape, check_axis("stack", axis, parts[0].ndim + 1)
    if any(x.shape != shape for x in parts):
        raise ValueError(f"stack: the shapes are {[x.shape for x in parts]}; want one shape")
    made = joined([reshaped(x, (*shape[:axis], 1, *shape[axis:])) for x in parts], axis)
    model = max(parts, key=lambda x: math.prod(parts_of(x)))
    return split_like(made, model, [*range(axis), None, *range(axis, len(shape))])


@operation("x")
def unstack(x: Array, /, axis: int = 0) -> tuple[Array, ...]:
    """The arrays at each position of an axis."""
    axis = check_axis("unstack", axis, x.ndim)
    others = [i for i in range(x.ndim) if i != axis]
    if parts_of(x)[axis] > 1:
        return tuple(x[(*[slice(None)] * axis, i)] for i in range(x.shape[axis]))
    rows = (reshaped(cut(x, axis, i, i + 1), [x.shape[a] for a in others]) for i in range(x.shape[axis]))
    return tuple(split_like(row, x, others) for row in rows)


@operation("x")
def expand_dims(x: Array, /, axis: int | Sequence[int] = 0) -> Array:
    """Add axes of size 1, at those positions of the result."""
    added = as_ints("expand_dims", "the axis", axis)
    axes, sizes = check_axes("expand_dims", added, x.ndim + len(added)), iter(x.shape)
    return reshape(x, check_shape("expand_dims", [1 if i in axes else next(sizes) for i in range(x.ndim + len(axes))]))


@operation("x")
def squeeze(x: Array, /, axis: Axes = None) -> Array:
    """Remove axes of size 1: those given, or all."""
    axes = [i for i, n in enumerate(x.shape) if n == 1] if axis is None else check_axes("squeeze", axis, x.ndim)
    if any(x.shape[i] != 1 for i in axes):
        raise ValueError(f"squeeze: the shape is {x.shape}, and the axis {axis}; want only axes of size 1")
    return reshape(x, [n for i, n in enumerate(x.shape) if i not in axes])


@operation("x")
def flip(x: Array, /, axis: Axes = None) -> Array:
    """Reverse the order of the elements along axes, by default all."""
    axes = check_axes("flip", axis, x.ndim)
    return split_like(apply(hlo.reverse, as_tracer(x), axes), x)


@operation("x")
def permute_dims(x: Array, /, axes: Sequence[int] | None = None) -> Array:
    """The array with its axes in that order, by default the opposite one."""
    if axes is None:
        axes = tuple(range(x.ndim))[::-1]
    if len(as_ints("permute_dims", "the axis", axes)) != x.ndim:
        raise ValueError(f"permute_dims: the axes are {axes}; want each of the {x.ndim} axes of {x._type()}")
    order = check_axes("permute_dims", axes, x.ndim)
    if order == tuple(range(x.ndim)):
        return x
    return split_like(apply(hlo.transpose, as_tracer(x), order), x, order)


@operation("x")
def moveaxis(x: Array, /, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """Move axes to new positions. The others keep their order."""
    sources, positions = (
        check_axes("moveaxis", as_ints("moveaxis", "the axis", a), x.ndim) for a in (source, destination)
    )
    if len(sources) != len(positions):
        raise ValueError(f"moveaxis: the source is {source}, and the destination {destination}; want as many of each")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(positions, sources, strict=True)):
        order.insert(position, axis)
    return permute_dims(x, order)


@operation("x")
def reshape(x: Array, /, shape: int | Sequence[int], order: str = "C", *, copy: bool | None = None) -> Array:
    """One size may be -1, to be worked out. `copy` changes nothing: the result is never a view."""
    asked = as_ints("reshape", "a size", shape)
    known = math.prod(n for n in asked if n != -1)
    sizes = [x.size // known if n == -1 and known > 0 else n for n in asked]
    if asked.count(-1) > 1 or any(n < 0 for n in sizes) or math.prod(sizes) != x.size:
        raise ValueError(
            f"reshape: cannot give {x._type()} the shape {asked}; want {x.size} elements, and at most one -1"
        )
    if order not in ("C", "F"):
        raise ValueError(f"reshape: the order is {order!r}; want 'C' or 'F'")
    if order == "F":
        return permute_dims(reshape(permute_dims(x), sizes[::-1]))
    made = reshaped(x, check_shape("reshape", sizes))
    axes, parts = _leading_axes(x.shape, made.shape), parts_of(x)
    kept = {
        axis for axis, n in zip(axes, sizes, strict=True) if axis is not None and n >= min(parts[axis], x.shape[axis])
    }
    return split_like(made, x, axes) if all(count == 1 or axis in kept for axis, count in enumerate(parts)) else made


def _leading_axes(old: Sequence[int], new: Sequence[int]) -> list[int | None]:
    """For each axis of a reshaped array, the old one before which as many elements lie, if neither has the size 1."""
    starts = {math.prod(old[:axis]): axis for axis, n in enumerate(old) if n > 1}
    return [starts.get(math.prod(new[:axis])) if n > 1 else None for axis, n in enumerate(new)]


@operation("x")
def roll(x: Array, /, shift: int | Sequence[int], axis: Axes = None) -> Array:
    """Shift elements along axes, those that leave coming back at the start. With None, roll the flattened array."""
    shifts = as_ints("roll", "the shift", shift)
    if axis is None:
        return reshape(roll(reshape(x, -1), sum(shifts), axis=0), x.shape)
    axes = [check_axis("roll", a, x.ndim) for a in as_ints("roll", "the axis", axis)]
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    if len(shifts) != len(axes):
        raise ValueError(f"roll: the shift is {shift}, and the axis {axis}; want one shift, or one for each axis")
    for a, steps in zip(axes, shifts, strict=True):
        if x.size and (at := -steps % x.shape[a]):
            x = split_like(joined([cut(x, a, at, x.shape[a]), cut(x, a, 0, at)], a), x)
    return x


@operation("x")
def tile(x: Array, repetitions: int | Sequence[int], /) -> Array:
    """Copies of `x` side by side, so many along each axis, counting from the last."""
    counts = check_shape("tile", repetitions)
    rank = max(len(counts), x.ndim)
    for axis, count, parts in zip(range(-1, -rank - 1, -1), counts[::-1], parts_of(x)[::-1], strict=False):
        if count > 1 and parts > 1 and x.size:  # the copies would each be split, and so be gathered to be joined
            size = x.shape[axis]
            if count <= parts:
                longer = concat([x] * count, axis)
            else:
                longer = xp.take(x, iota([count * size], 0, position_dtype(count * size)) % size, axis)
            return tile(longer, [1 if i == len(counts) + axis else n for i, n in enumerate(counts)])
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape, strict=True))
    spread = stretch(x, [n for pair in pairs for n in pair], range(2 * (rank - x.ndim) + 1, 2 * rank, 2))
    return split_like(
        reshape(spread, [count * n for count, n in pairs]), x, [*[None] * (rank - x.ndim), *range(x.ndim)]
    )


def repeat(x: Array, /, repeats: int | Operand | Sequence[int], axis: int | None = None) -> Array:
    """Repeat each element, a number of times or as often as its entry in a vector says.

    With counts on the device the result's shape depends on their values, so that works only outside `jit`.
    """
    x = shaped("repeat", x)
    if axis is None:
        x, axis = reshape(x, -1), 0
    axis = check_axis("repeat", axis, x.ndim)
    counts = repeats if isinstance(repeats, Array) else np.asarray(repeats)
    if counts.size or isinstance(counts, Array):
        require("repeat", counts.dtype, INTEGER)
    if counts.shape not in ((), (1,), (x.shape[axis],)):
        raise ValueError(f"repeat: the counts have the shape {counts.shape}; want one, or {x.shape[axis]} in a vector")
    if isinstance(counts, Array):
        return _repeat(x, counts, axis)
    if counts.size == 1:
        return _repeat_evenly(x, counts.item(), axis)
    _check_least(counts.min(initial=0))
    return xp.take(x, np.repeat(np.arange(counts.size), counts.astype(np.intp)), axis=axis)  # type: ignore[no-any-return]


def _check_least(count: int) -> None:
    if count < 0:
        raise ValueError(f"repeat: a count is {count}; want none that is negative")


@operation("x")
def _repeat_evenly(x: Array, count: int, axis: int) -> Array:
    _check_least(as_int("repeat", "the count", count))
    before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    spread = stretch(x, [*before, n, count, *after], [i + (i > axis) for i in range(x.ndim)])
    return split_like(reshape(spread, [*before, n * count, *after]), x)


@needs_values
def _repeat(x: Array, counts: Array, axis: int) -> Array:
    ends, total, least = _ends(counts, x.shape[axis])
    total, least = map(int, device_get((total, least)))
    _check_least(least)
    return _repeat_until(x, ends, total, axis)


@operation("counts")
def _ends(counts: Array, n: int) -> tuple[Array, Any, Any]:
    counts = stretch(convert(counts, index_dtype()), [n])
    ends = xp.cumulative_sum(counts, include_initial=True)
    return ends[1:], ends[-1], xp.min(counts) if n else ends[0]


@operation("x", "ends")
def _repeat_until(x: Array, ends: Array, total: int, axis: int) -> Array:
    sources = xp.searchsorted(ends, iota([total], 0, ends.dtype), side="right")
    return xp.take(x, sources, axis=axis)  # type: ignore[no-any-return]
