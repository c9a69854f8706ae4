"""Reading and updating the elements that an index selects.

An index that is traced or pending is not checked: out of range, it reads the nearest element, and updates none.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import stablehlo as hlo
from .._base import extension as ext
from .._base.trace_state import tracing
from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import Tracer, apply, apply_all, as_tracer, current
from . import _small
from ._manipulation import flip, moveaxis, reshape
from ._operation import Operand, operation, shaped
from ._promotion import INTEGER, check_same_kind, convert, kind, require
from ._reduction import Combine, position_dtype
from ._selection import Mask, Selection, Window, check_range, select, select_for_update
from ._shapes import check_axis, common_shape, constant, iota, reshaped, stretch
from ._split_axes import (
    Rounds,
    gathered,
    is_narrow,
    on_bits,
    overlaid,
    parts_of,
    scattered,
    split_like,
    takes_rounds,
)

__all__ = ["take", "take_along_axis"]


def _positions(indexes: Sequence[Array], sizes: Sequence[int]) -> list[Tracer]:
    """Indexes of one signed dtype, counted from the start. Those that are out of range stay so."""
    dtype = np.int32 if max(sizes, default=0) < 2**31 - 1 else np.int64
    found = []
    for index, size in zip(indexes, sizes, strict=True):
        if not np.can_cast(index.dtype, dtype) and index.itemsize >= 4:
            index = xp.clip(index, 0 if kind(index.dtype) == "u" else -size - 1, size)
        signed = convert(index, dtype)
        found.append(xp.where(signed < 0, signed + size, signed))
    return found


def _corner(s: Selection, starts: Sequence[Array]) -> list[Tracer]:
    """The least position of each window."""
    given = iter(_positions(starts, [n for n, window in zip(s.view, s.windows, strict=True) if window.low is None]))
    return [convert(next(given) if window.low is None else window.low, np.int64) for window in s.windows]


def _spans(s: Selection) -> list[int]:
    return [(window.size - 1) * abs(window.step) + 1 for window in s.windows]


def _box(x: Tracer, s: Selection, starts: Sequence[Array]) -> Tracer:
    """The least block of the view that holds the windows."""
    spans = _spans(s)
    if starts:
        return apply(hlo.dynamic_slice, x, _corner(s, starts), spans)
    lows = [window.low or 0 for window in s.windows]
    return x if tuple(spans) == s.view else apply(hlo.slice, x, lows, list(map(operator.add, lows, spans)))


def _backward(x: Tracer, s: Selection) -> Tracer:
    axes = [axis for axis, window in enumerate(s.windows) if window.step < 0]
    return as_tracer(flip(x, axis=axes)) if axes else x


def _thinned(box: Tracer, s: Selection) -> Tracer:
    strides = [abs(window.step) for window in s.windows]
    return _backward(apply(hlo.slice, box, [0] * box.ndim, box.shape, strides) if math.prod(strides) > 1 else box, s)


def _vectors(s: Selection, arrays: Sequence[Array]) -> Tracer:
    """The picked positions, along a last axis."""
    parts = [reshaped(stretch(i, s.batch), (*s.batch, 1)) for i in _positions(arrays, [s.view[a] for a in s.picked])]
    return apply(hlo.concatenate, parts, len(s.batch))


def _sources(shape: Sequence[int], of: Sequence[int]) -> list[int | None]:
    """For each axis of a shape, the same axis of one that differs only by axes of size 1."""
    axes = (axis for axis, n in enumerate(of) if n != 1)
    return [None if n == 1 else next(axes) for n in shape]


def _viewed(x: Array, s: Selection) -> Tracer:
    return as_tracer(x) if x.shape == s.view else split_like(reshaped(x, s.view), x, _sources(s.view, x.shape))


class _Step(NamedTuple):
    """The window of one axis, and what is left to select once it is cut."""

    axis: int
    parts: int
    only: Selection
    start: list[Array]
    rest: Selection
    starts: list[Array]

    def positions(self) -> Tracer | None:
        """In ascending order, if the axis is split and they are few. A start that is out of range stays so."""
        (low, count, step), size = self.only.windows[self.axis], self.only.view[self.axis]
        if self.parts == 1 or not (self.start or is_narrow(count, size, self.parts)):
            return None
        first = _positions(self.start, [size])[0] if self.start else low
        return as_tracer(iota([count], 0, position_dtype(size)) * abs(step) + first)

    def cut(self, x: Tracer) -> Tracer:
        if (positions := self.positions()) is not None:
            return _backward(gathered(x, self.axis, positions), self.only)
        return split_like(_thinned(_box(x, self.only, self.start), self.only), x)

    def pasted(self, x: Tracer, part: Tracer) -> Tracer:
        part, (low, _, step) = _backward(part, self.only), self.only.windows[self.axis]
        if self.parts == 1:
            return _put_back(x, _box(x, self.only, self.start), part, self.only, self.start)
        if (positions := self.positions()) is not None:
            return scattered(x, self.axis, positions, part)
        return overlaid(x, self.axis, low or 0, abs(step), part)


def _next_step(x: Tracer, s: Selection, starts: list[Array]) -> _Step | None:
    """An array that is split is cut one axis at a time, first where that leaves least."""
    parts = parts_of(x)
    partial = [axis for axis, window in enumerate(s.windows) if window.size < s.view[axis]]
    if not any(parts[axis] > 1 for axis in partial) and not (starts and max(parts) > 1 and partial[1:]):
        return None
    axis = min(partial, key=lambda axis: s.windows[axis].size / s.view[axis])
    window, at = s.windows[axis], sum(window.low is None for window in s.windows[:axis])
    end = at + (window.low is None)
    only = tuple(window if i == axis else Window(0, n, 1) for i, n in enumerate(s.view))
    rest = s._replace(
        view=(*s.view[:axis], window.size, *s.view[axis + 1 :]),
        windows=(*s.windows[:axis], Window(0, window.size, 1), *s.windows[axis + 1 :]),
    )
    return _Step(axis, parts[axis], s._replace(windows=only), starts[at:end], rest, starts[:at] + starts[end:])


def _result_axes(s: Selection) -> list[int | None]:
    """For each axis of the result, that of the view which it runs along."""
    kept = [axis for axis in range(len(s.view)) if axis not in s.picked]
    rest = [None if i is None else kept[i] for i in _sources(s.rest, [s.windows[axis].size for axis in kept])]
    batch = [None if i else s.picked[0] for i in range(len(s.batch))]
    return [*rest[: s.batch_at], *batch, *rest[s.batch_at :]]


def _rounds(x: Tracer, s: Selection, arrays: list[Array]) -> Rounds | None:
    if len(s.picked) != 1 or not takes_rounds(x, s.picked[0], arrays[0]):
        return None
    return Rounds(x, s.picked[0], *_positions(arrays, [s.view[s.picked[0]]]))


@operation("x", "*starts", "*arrays")
def _index(x: Array, starts: list[Array], arrays: list[Array], s: Selection) -> Array:
    if not math.prod(s.shape):
        return Tracer(constant(0, x.dtype, s.shape).value, x.weak_type)
    read = functools.partial(_read, starts=starts, arrays=arrays, s=s)
    return Tracer((on_bits(read, x) if _leaves_devices_empty(x, s) else read(x)).value, x.weak_type)


def _read(x: Array, starts: list[Array], arrays: list[Array], s: Selection) -> Tracer:
    part = whole = _viewed(x, s)
    axes = _result_axes(s)
    while step := _next_step(part, s, starts):
        part, s, starts = step.cut(part), step.rest, step.starts
    if (thinned := _thinned(_box(part, s, starts), s)) is not part:
        part = split_like(thinned, part)
    if rounds := _rounds(part, s, arrays):
        part = as_tracer(moveaxis(rounds.gathered(), rounds.axis, 0))
    elif s.picked:
        part = apply(
            hlo.gather,
            part,
            _vectors(s, arrays),
            offset_dims=range(len(s.batch), len(s.batch) + part.ndim - len(s.picked)),
            collapsed_slice_dims=s.picked,
            start_index_map=s.picked,
            index_vector_dim=len(s.batch),
            slice_sizes=[1 if axis in s.picked else n for axis, n in enumerate(part.shape)],
        )
    made = as_tracer(moveaxis(reshaped(part, s.batch + s.rest), *s.batch_axes))
    if not rounds:  # where the partitioner gathers, the result is split as the indexes are
        axes = [None if axis in s.picked else axis for axis in axes]
    is_free = not rounds and any(n > 1 for indexes in arrays for n in parts_of(indexes))
    return made if is_free else split_like(made, whole, axes)


def _small_masked(x: Array, mask: Any) -> Array | None:
    """`x[mask]` of small arrays in one step. Its shape is new at almost every call, so no plan would be used twice."""
    is_mask = _small.is_small(mask) and mask.dtype == bool and mask.ndim and not current()
    if not (is_mask and _small.is_small(x) and x.sharding == mask.sharding and x.shape[: mask.ndim] == mask.shape):
        return None
    if not x.is_ready() or x.weak_type or (mask.committed and not x.committed) or (values := _small.values(x)) is None:
        return None
    return _small.like(x, values[_small.values(mask)])


def get_item(x: Array, index: Any) -> Array:
    if x._strings is not None:
        with tracing(None):
            made = get_item(ext.native.wrap(ext.native.facade_Clone(x._handle), x.sharding, False), index)
        made._strings = x._strings
        return made
    if (masked := _small_masked(x, index)) is not None:
        return masked
    selection, starts, arrays = select(x, index)
    return _index(x, starts, arrays, selection)


def _combiner(name: str) -> Callable[[Array, Array], Array]:
    return (
        (lambda old, new: new) if name == "set" else getattr(xp, {"min": "minimum", "max": "maximum"}.get(name, name))
    )


def _fitted(op: str, values: Any, x: Array, shape: tuple[int, ...]) -> Tracer:
    """The values of an update, in the array's dtype and the selection's shape."""
    check_same_kind(op, values.dtype, x.dtype)
    values = convert(values, x.dtype)
    sizes = values.shape
    while len(sizes) > len(shape) and sizes[0] == 1:
        sizes = sizes[1:]
    if len(sizes) > len(shape) or any(n not in (1, size) for n, size in zip(sizes[::-1], shape[::-1], strict=False)):
        raise ValueError(f"{op}: the values have the shape {values.shape}; want one that broadcasts to {shape}")
    return stretch(reshaped(values, sizes), shape)


@operation("x", "values", "*starts", "*arrays")
def _update(
    x: Array, values: Operand, starts: list[Array], arrays: list[Array], s: Selection | Mask, name: str
) -> Array:
    return updated(f"at.{name}", name, x, values, starts, arrays, s)


def updated(
    op: str, name: str, x: Array, values: Operand, starts: list[Array], arrays: list[Array], s: Selection | Mask
) -> Array:
    """`x` with the values combined into what is selected, by the method of that name. It is for use in an operation."""
    if isinstance(s, Mask):
        return _updated_where(op, name, x, values, arrays[0], s.first)
    combine, fitted = _combiner(name), _fitted(op, values, x, s.shape)
    if not fitted.size:
        return x

    def change(x: Array, new: Tracer) -> Tracer:
        return split_like(reshaped(_changed(_viewed(x, s), new, starts, arrays, s, combine), x.shape), x)

    is_fragile = name == "set" and _leaves_devices_empty(x, s)
    return Tracer((on_bits(change, x, fitted) if is_fragile else change(x, fitted)).value, x.weak_type)


def _leaves_devices_empty(x: Array, s: Selection) -> bool:
    """Whether an axis stays split while it is shorter than its devices."""
    parts = parts_of(x)
    return any(map(operator.lt, x.shape, parts)) or any(
        axis is not None and window.size < parts[axis] and not is_narrow(window.size, x.shape[axis], parts[axis])
        for axis, window in zip(_sources(s.view, x.shape), s.windows, strict=True)
    )


def _changed(
    whole: Tracer, fitted: Tracer, starts: list[Array], arrays: list[Array], s: Selection, combine: Combine
) -> Tracer:
    if step := _next_step(whole, s, starts):
        return step.pasted(whole, _changed(step.cut(whole), fitted, step.starts, arrays, step.rest, combine))
    box = _box(whole, s, starts)
    old = split_like(_thinned(box, s), whole)
    kept = [n for axis, n in enumerate(old.shape) if axis not in s.picked]
    new = reshaped(moveaxis(fitted, *s.batch_axes[::-1]), [*s.batch, *kept])
    if rounds := _rounds(old, s, arrays):
        part = rounds.scattered(as_tracer(moveaxis(reshaped(new, [rounds.count, *kept]), 0, rounds.axis)), combine)
    elif s.picked:
        (part,) = apply_all(
            hlo.scatter,
            [old],
            _vectors(s, arrays),
            [new],
            combine,
            update_window_dims=range(len(s.batch), new.ndim),
            inserted_window_dims=s.picked,
            scatter_dims_to_operand_dims=s.picked,
            index_vector_dim=len(s.batch),
        )
    else:
        part = as_tracer(combine(old, new))
    return _put_back(whole, box, _backward(part, s), s, starts)


def _put_back(whole: Tracer, box: Tracer, part: Tracer, s: Selection, starts: Sequence[Array]) -> Tracer:
    if part.shape != box.shape:
        edges, gaps = [0] * box.ndim, [abs(window.step) - 1 for window in s.windows]
        on_grid = [iota(box.shape, axis, np.int64) % (gap + 1) == 0 for axis, gap in enumerate(gaps) if gap]
        spread = apply(hlo.pad, part, constant(0, part.dtype), edges, edges, gaps)
        part = xp.where(functools.reduce(operator.and_, on_grid), spread, box)
    if box is whole:
        return part
    corner = _corner(s, starts)
    if starts:
        inside = [
            (at >= 0) & (at < n) for at, n, window in zip(corner, s.view, s.windows, strict=True) if window.low is None
        ]
        part = xp.where(functools.reduce(operator.and_, inside), part, box)
    return apply(hlo.dynamic_update_slice, whole, part, corner)


def _updated_where(op: str, name: str, x: Array, values: Operand, mask: Array, first: int) -> Array:
    axes = range(first, first + mask.ndim)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    sizes = [x.shape[axis] for axis in others]
    fitted = _fitted(op, values, x, (*sizes[:first], 1, *sizes[first:]))
    new = _combiner(name)(x, stretch(reshaped(fitted, sizes), x.shape, others))
    return Tracer(split_like(xp.where(stretch(mask, x.shape, axes), new, x), x).value, x.weak_type)


class Updater:
    """`x.at[index]`. Each method returns a new array, and applies an index as often as it is repeated."""

    def __init__(self, x: Array, index: Any) -> None:
        self._x, self._index = x, index

    def _apply(self, name: str, values: Any) -> Array:
        x, index = self._x, self._index
        if values is None:
            raise TypeError(f"at.{name}: the values are None; want an array or a number")
        if isinstance(values, list | tuple):
            values = xp.asarray(values)
        selection, starts, arrays = select_for_update(x, index, np.shape(values))
        return _update(x, values, starts, arrays, selection, name)

    def get(self) -> Array:
        return get_item(self._x, self._index)

    def set(self, values: Operand, /) -> Array:
        """Where an index is repeated, any one of its values is kept."""
        return self._apply("set", values)

    def add(self, values: Operand, /) -> Array:
        return self._apply("add", values)

    def subtract(self, values: Operand, /) -> Array:
        return self._apply("subtract", values)

    def multiply(self, values: Operand, /) -> Array:
        return self._apply("multiply", values)

    def min(self, values: Operand, /) -> Array:
        return self._apply("min", values)

    def max(self, values: Operand, /) -> Array:
        return self._apply("max", values)


class At:
    """`x.at`."""

    def __init__(self, x: Array) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> Updater:
        return Updater(self._x, index)


def _integers(op: str, indices: Any) -> Any:
    found = indices if isinstance(indices, Array) else np.asarray(indices, None if np.size(indices) else np.intp)
    require(op, found.dtype, INTEGER)
    return found


def take(x: Array, /, indices: Operand | Sequence[int], axis: int | None = None) -> Array:
    """The elements at those positions along an axis, or with None, of the flattened array."""
    if not isinstance(x := shaped("take", x), Array):
        x = reshape(x, x.shape)
    if axis is None:
        x, axis = x if x.ndim == 1 else reshape(x, -1), 0
    return get_item(x, (*[slice(None)] * check_axis("take", axis, x.ndim), _integers("take", indices)))


def take_along_axis(x: Array, /, indices: Operand, axis: int | None = -1) -> Array:
    """For each vector along an axis, the elements that its own indices name. The other axes broadcast.

    With None as the axis, the array is flattened.
    """
    x = shaped("take_along_axis", x)
    if axis is None:
        x, axis = reshape(x, -1), 0
    found, axis = _integers("take_along_axis", indices), check_axis("take_along_axis", axis, x.ndim)
    if found.ndim != x.ndim:
        raise ValueError(f"take_along_axis: the indices have {found.ndim} axes; want {x.ndim}, as the array has")
    return _take_along_axis(x, check_range("take_along_axis", found, axis, x.shape[axis]), axis)


@operation("x", "indices")
def _take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    shape = common_shape("take_along_axis", (*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape, error=IndexError)
    if not math.prod(shape):
        return constant(0, x.dtype, shape)
    others = [i for i in range(x.ndim) if i != axis and x.shape[i] == shape[i]]
    vectors = reshaped(stretch(_positions([indices], [x.shape[axis]])[0], shape), (*shape, 1))
    gather = functools.partial(
        apply,
        hlo.gather,
        offset_dims=(),
        collapsed_slice_dims=[i for i in range(x.ndim) if i not in others],
        start_index_map=[axis],
        index_vector_dim=x.ndim,
        slice_sizes=[1] * x.ndim,
        operand_batching_dims=others,
        start_indices_batching_dims=others,
    )
    return Tracer(gather(as_tracer(x), vectors).value, x.weak_type)
