"""What an index selects. This is NumPy's grammar of indexes, and touches no element of the array."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from .._core.array import Array
from .._core.guards import unguarded
from .._core.operators import xp
from .._trace.tracing import Tracer, current
from ._devices import beside
from ._promotion import INTEGER, kind
from ._shapes import Shape, common_shape


class Window(NamedTuple):
    """The evenly spaced part of one axis that an index keeps."""

    low: int | None  # the least position, or None if an operand gives it
    size: int
    step: int


class Selection(NamedTuple):
    """The static part of an index. Windows are cut first; arrays of indexes then pick from whole axes."""

    view: Shape  # the array's shape, with the axes of size 1 that the index adds
    windows: tuple[Window, ...]
    picked: Shape  # the axes that have an array of indexes
    rest: Shape  # the sizes of the result that come from windows
    batch: Shape  # the sizes that come from the arrays
    batch_at: int  # how many of `rest` come before them

    @property
    def shape(self) -> Shape:
        return self.rest[: self.batch_at] + self.batch + self.rest[self.batch_at :]

    @property
    def batch_axes(self) -> tuple[Shape, Shape]:
        """Where the axes from arrays lie in what a gather gives, and in the result."""
        return tuple(range(len(self.batch))), tuple(range(self.batch_at, self.batch_at + len(self.batch)))


class Mask(NamedTuple):
    """An index that is one mask, which leaves the other axes whole."""

    first: int  # of its axes


def _item(item: Any, x: Array) -> Any:
    """None, an ellipsis, a slice, an int, or an array of integers or bools."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    found: Any
    if isinstance(item, Array):
        found = beside(item, x)
    elif isinstance(item, list | tuple) and any(isinstance(part, Tracer) for part in item):
        found = xp.asarray(item)
    else:
        is_array = hasattr(item, "__array__") and not isinstance(item, np.integer)
        if not is_array and not isinstance(item, bool) and hasattr(item, "__index__"):
            return operator.index(item)
        found = np.asarray(item)
        if not found.size and (not isinstance(item, np.ndarray) or (found.dtype == bool and found.ndim == 1)):
            found = found.astype(np.intp)
    if kind(found.dtype) not in INTEGER + "b":
        got = f"an array of {found.dtype}" if found.ndim or found is item else repr(item)
        raise IndexError(f"index: got {got}; want integers, slices, ..., None, or arrays of integers or bools")
    return found.item() if isinstance(found, np.ndarray) and not found.ndim and found.dtype != bool else found


def is_mask(item: Any) -> bool:
    return isinstance(item, Array | np.ndarray) and item.dtype == bool


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if is_mask(item) else 1


def out_of_range(op: str, index: int, axis: int, size: int) -> IndexError:
    return IndexError(f"{op}: the index {index} is out of range for axis {axis}, whose size is {size}")


def _at_hand(indexes: Any) -> np.ndarray[Any, Any] | None:
    if isinstance(indexes, np.ndarray):
        return indexes
    if current() is None and not isinstance(indexes, Tracer) and indexes._in_place and indexes.is_ready():
        with unguarded():
            return np.asarray(indexes)
    return None


def check_range(op: str, indexes: Any, axis: int, size: int) -> Any:
    """Check indexes that are on the host, or can be read there with no wait and no copy."""
    if (values := _at_hand(indexes)) is not None and values.size:
        for index in (int(values.min()), int(values.max())):
            if not -size <= index < size:
                raise out_of_range(op, index, axis, size)
    elif not size and indexes.size:
        raise IndexError(f"{op}: axis {axis} is empty, so no index is in range")
    return indexes


def _may_move(x: Array, axis: int, count: int) -> bool:
    """Whether a slice may have an unknown position, for which every device along a split axis gets all of it."""
    return x.sharding.num_devices == 1 or count <= x.sharding.shard_shape(x.shape)[axis]


def select(x: Array, index: Any) -> tuple[Selection, list[Any], list[Any]]:
    """Return the selection, the starts of its windows that have none, and its arrays of indexes.

    Outside a trace, positions are operands where they can be, so that a loop over them compiles once.
    """
    items = [_item(item, x) for item in (index if isinstance(index, tuple) else [index])]
    spare = x.ndim - sum(map(_axes_taken, items))
    ellipses = sum(item is ... for item in items)
    if spare < 0 or ellipses > 1:
        got = (
            f"{ellipses} ellipses; want at most one"
            if ellipses > 1
            else f"{x.ndim - spare} indexes for {x._type()}; want at most {x.ndim}"
        )
        raise IndexError(f"index: got {got}")
    is_eager = current() is None
    slices_move = is_eager and not isinstance(x, Tracer)
    shape, axis = x.shape, 0
    view: list[int] = []
    windows: list[Window] = []
    picked, rest, starts, arrays = [], [], [], []
    pickers: list[tuple[int, int]] = []  # for each int or array, its position among the items and in `rest`

    def add(size: int, window: Window) -> None:
        view.append(size)
        windows.append(window)

    def pick(size: int, indexes: Any) -> None:
        picked.append(len(view))
        arrays.append(indexes)
        add(size, Window(0, size, 1))

    for position, item in enumerate(items if ellipses else [*items, ...]):
        if item is None or item is ...:
            for size in (1,) if item is None else shape[axis : axis + spare]:
                add(size, Window(0, size, 1))
                rest.append(size)
        elif type(item) is slice:
            kept = range(shape[axis])[item]
            low, step = min(kept[0], kept[-1]) if kept else 0, kept.step if len(kept) > 1 else 1
            moves = slices_move and step == 1 and 0 < len(kept) < shape[axis] and _may_move(x, axis, len(kept))
            starts += [low] * moves
            add(shape[axis], Window(None if moves else low, len(kept), step))
            rest.append(len(kept))
        else:
            pickers.append((position, len(rest)))
            if type(item) is int:
                if not -shape[axis] <= item < shape[axis]:
                    raise out_of_range("index", item, axis, shape[axis])
                starts += [item % shape[axis]] * is_eager
                add(shape[axis], Window(None if is_eager else item % shape[axis], 1, 1))
            elif is_mask(item):
                if item.shape != (covered := shape[axis : axis + item.ndim]):
                    raise IndexError(f"index: a mask has the shape {item.shape}; want {covered}, from axis {axis} on")
                positions = (xp if isinstance(item, Array) else np).nonzero(item if item.ndim else item.reshape(1))
                for size, indexes in zip(item.shape or (1,), positions, strict=True):
                    pick(size, indexes)
            elif item.ndim:
                pick(shape[axis], check_range("index", item, axis, shape[axis]))
            else:
                starts.append(check_range("index", item, axis, shape[axis]))
                add(shape[axis], Window(None, 1, 1))
        axis += spare if item is ... else _axes_taken(item)
    batch = common_shape("index", *(indexes.shape for indexes in arrays), error=IndexError) if arrays else ()
    are_adjacent = bool(arrays) and pickers[-1][0] - pickers[0][0] == len(pickers) - 1
    selection = Selection(
        tuple(view), tuple(windows), tuple(picked), tuple(rest), batch, pickers[0][1] if are_adjacent else 0
    )
    return selection, starts, arrays


def select_for_update(x: Array, index: Any, values: Shape) -> tuple[Selection | Mask, list[Any], list[Any]]:
    """`select`, for an update with values of that shape.

    If all that a mask selects get the same values, their count is not needed, so that works under jit.
    """
    items = index if isinstance(index, tuple) else (index,)
    others = [i for i, item in enumerate(items) if item is not ... and not _is_whole(item)]
    if len(others) == 1 and is_mask(mask := items[others[0]]):
        ellipses = [i for i, item in enumerate(items) if item is ...]
        spare = x.ndim - sum(map(_axes_taken, items))
        first = others[0] + (spare - 1 if ellipses and ellipses[0] < others[0] else 0)
        after = x.ndim - first - mask.ndim
        is_valid = spare >= 0 and len(ellipses) < 2 and mask.shape == x.shape[first : first + mask.ndim]
        if is_valid and (len(values) <= after or values[-after - 1] == 1):
            return Mask(first), [], [beside(mask, x) if isinstance(mask, Array) else mask]
    return select(x, index)


def _is_whole(item: Any) -> bool:
    return type(item) is slice and item.start is None and item.stop is None and item.step is None
