"""What the devices of a `shard_map` do together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from .. import stablehlo as hlo
from .._base import tree
from .._core.array import Array
from .._core.host import is_number
from .._core.operators import xp
from .._trace.tracing import Tracer, apply, as_tracer, canonical, current
from ..numpy._promotion import ANY, BOOL, INEXACT, NUMERIC, REAL, convert, kind, require
from ..numpy._shapes import as_int, check_axis, constant, reshaped
from ..stablehlo import _collectives
from ..stablehlo._manual import Manual, in_bytes

AxisName = str | Sequence[str]
IndexGroups = Sequence[Sequence[int]] | None


class Team:
    """The devices along some axes of the mesh. `groups` has a row for each set of them that works together."""

    def __init__(self, op: str, axis_name: AxisName, index_groups: IndexGroups = None) -> None:
        trace = current()
        if trace is None or trace.builder._manual is None:
            raise NameError(f"{op}: the axis name {axis_name!r} is unbound; call it in a function under shard_map")
        manual: Manual = trace.builder._manual
        self.op, self.manual = op, manual
        self.names = tuple(axis_name) if isinstance(axis_name, tuple | list) else (axis_name,)
        for name in self.names:
            if not isinstance(name, str) or name not in manual.axes:
                raise NameError(f"{op}: the axis name {name!r} is unbound; want one of {sorted(manual.axes)}")
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"{op}: the axis names are {self.names}; want each at most once")
        self.axes = tuple(map(str, self.names))
        mesh, size = manual.mesh, manual.size(self.axes)
        chosen = [mesh.axis_names.index(name) for name in self.axes]
        positions = np.arange(mesh.size).reshape(mesh.axis_sizes)
        self.groups = np.moveaxis(positions, chosen, range(-len(chosen), 0)).reshape(-1, size)
        if index_groups is not None:
            rows = _rows(op, "axis_index_groups", index_groups)
            if len(set(map(len, rows))) != 1 or sorted(i for row in rows for i in row) != list(range(size)):
                raise ValueError(
                    f"{op}: axis_index_groups is {rows}; want groups of one size, with each of 0 to {size - 1} once"
                )
            self.groups = self.groups[:, rows].reshape(-1, len(rows[0]))
        self.size: int = self.groups.shape[1]
        self._is_whole = self.size == size

    def each(self, x: Any, function: Callable[[Tracer], Tracer], *, same: bool) -> Any:
        """`function` of each leaf. With `same`, it gives all of a group one value."""

        def of(leaf: object) -> Tracer:
            made = function(as_tracer(leaf, self.op))
            is_even = same and self._is_whole
            value = self.manual.evened(made.value, self.axes if is_even else ())
            if not is_even:
                self.manual.vary(value, self.axes)
            return Tracer(value, made.weak_type)

        self.manual.meet(self.op, self.axes)
        return tree.rebuild(x, map(of, tree.leaves(self.op, x)))

    def exchange(self, collective: Callable[..., hlo.Value], x: Tracer, shape: Sequence[int], *args: Any) -> Tracer:
        """The result has that shape."""
        if not x.size or self.size == 1:
            return reshaped(x, shape)
        return Tracer(collective(self.manual, x.value, self.groups, *args), x.weak_type)

    def gather(self, x: Tracer, axis: int) -> Tracer:
        shape = _collectives.resized(x.shape, axis, x.shape[axis] * self.size)
        return self.exchange(_collectives.all_gather, x, shape, axis)


def _rows(op: str, name: str, rows: Any) -> list[list[int]]:
    rows = list(rows) if isinstance(rows, Iterable) else rows
    if not isinstance(rows, list) or not all(isinstance(row, Iterable) for row in rows):
        raise TypeError(f"{op}: {name} is {rows!r}; want a sequence of sequences of integers")
    return [[as_int(op, f"an entry of {name}", i) for i in row] for row in rows]


def _widened(x: Tracer) -> Tracer:
    """`x` in a dtype that devices combine, with one rounding at the end."""
    if kind(x.dtype) == "f" and x.dtype.itemsize < 4:
        return convert(x, np.float32)
    return convert(x, np.uint8) if kind(x.dtype) == "b" else Tracer(in_bytes(x.value))


def _counted(x: Tracer) -> Tracer:
    return convert(x, np.int32) if kind(x.dtype) == "b" else x


def _reduced(team: Team, x: Tracer, combine: _collectives.Combine, kinds: str) -> Tracer:
    require(team.op, x.dtype, kinds)
    made = team.exchange(_collectives.all_reduce, _widened(x), x.shape, combine)
    return convert(made, x.dtype, weak_type=x.weak_type)


def psum(x: Any, axis_name: AxisName, *, axis_index_groups: IndexGroups = None) -> Any:
    """The sum of `x` over the devices along those mesh axes. Bools are counted in int32.

    A Python number gives one, so `psum(1, name)` is the size of the axis.

    Args:
        x: Nested arrays.
        axis_index_groups: Sets of indices along the axes, of one size. Each then has a sum of its own.
    """
    team = Team("psum", axis_name, axis_index_groups)

    def total(leaf: Any) -> Any:
        if is_number(leaf):
            return leaf * team.size
        return team.each(leaf, lambda x: _reduced(team, _counted(x), hlo.add, NUMERIC), same=True)

    return tree.rebuild(x, map(total, tree.leaves("psum", x)))


def pmean(x: Any, axis_name: AxisName, *, axis_index_groups: IndexGroups = None) -> Any:
    """The mean of `x` over the devices along those mesh axes. Bools and integers give the default float."""
    team = Team("pmean", axis_name, axis_index_groups)

    def mean(x: Tracer) -> Tracer:
        dtype = x.dtype if kind(x.dtype) in INEXACT else canonical(float)
        total = _reduced(team, _widened(convert(x, dtype)), hlo.add, ANY)
        return convert(xp.divide(total, team.size), dtype, weak_type=x.weak_type)

    return team.each(x, mean, same=True)


def pmax(x: Any, axis_name: AxisName, *, axis_index_groups: IndexGroups = None) -> Any:
    """The greatest `x` of the devices along those mesh axes, element by element. A NaN on any gives NaN."""
    team = Team("pmax", axis_name, axis_index_groups)
    return team.each(x, lambda x: _reduced(team, x, hlo.maximum, BOOL + REAL), same=True)


def pmin(x: Any, axis_name: AxisName, *, axis_index_groups: IndexGroups = None) -> Any:
    """The least `x` of the devices along those mesh axes, element by element. A NaN on any gives NaN."""
    team = Team("pmin", axis_name, axis_index_groups)
    return team.each(x, lambda x: _reduced(team, x, hlo.minimum, BOOL + REAL), same=True)


def _check_splits(team: Team, x: Tracer, axis: int, tiled: bool) -> None:
    if x.shape[axis] % team.size if tiled else x.shape[axis] != team.size:
        want = f"a multiple of {team.size}" if tiled else f"{team.size}, or a multiple with tiled=True"
        raise ValueError(f"{team.op}: axis {axis} of the shape {x.shape} has the size {x.shape[axis]}; want {want}")


def psum_scatter(
    x: Any,
    axis_name: AxisName,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: IndexGroups = None,
    tiled: bool = False,
) -> Any:
    """`psum`, of which the device with the index `i` gets only part `i` along `scatter_dimension`.

    That axis has an element for each device, and is dropped. With `tiled` it is divided, and stays.
    """
    team = Team("psum_scatter", axis_name, axis_index_groups)

    def scatter(x: Tracer) -> Tracer:
        x, axis = _counted(x), check_axis(team.op, scatter_dimension, x.ndim)
        _check_splits(team, x, axis, tiled)
        shape = _collectives.resized(x.shape, axis, x.shape[axis] // team.size)
        part = team.exchange(_collectives.reduce_scatter, _widened(x), shape, axis, hlo.add)
        part = convert(part, x.dtype, weak_type=x.weak_type)
        return part if tiled else reshaped(part, shape[:axis] + shape[axis + 1 :])

    return team.each(x, scatter, same=False)


def all_gather(
    x: Any,
    axis_name: AxisName,
    *,
    axis_index_groups: IndexGroups = None,
    axis: int = 0,
    tiled: bool = False,
    to: Literal["varying", "invarying"] = "varying",
) -> Any:
    """The `x` of all devices along those mesh axes, stacked along a new `axis`, or with `tiled` joined along it.

    Args:
        to: Accepted for JAX's sake. The result always counts as the same along the mesh axes.
    """
    team = Team("all_gather", axis_name, axis_index_groups)
    if to not in ("varying", "invarying"):
        raise ValueError(f"all_gather: to is {to!r}; want 'varying' or 'invarying'")

    def gather(x: Tracer) -> Tracer:
        along = check_axis(team.op, axis, x.ndim + (not tiled))
        return team.gather(x if tiled else reshaped(x, (*x.shape[:along], 1, *x.shape[along:])), along)

    return team.each(x, gather, same=True)


def _moved_axis(x: Tracer, source: int, destination: int) -> Tracer:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return x if source == destination else apply(hlo.transpose, x, order)


def all_to_all(
    x: Any,
    axis_name: AxisName,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: IndexGroups = None,
    tiled: bool = False,
) -> Any:
    """Send part `i` along `split_axis` to the device with the index `i`, and join what arrives along `concat_axis`.

    `split_axis` has an element for each device, and is dropped, and `concat_axis` is a new axis of
    the result. With `tiled`, the first is divided and the second grows.
    """
    team = Team("all_to_all", axis_name, axis_index_groups)

    def swap(x: Tracer) -> Tracer:
        split, concat = (check_axis(team.op, axis, x.ndim) for axis in (split_axis, concat_axis))
        _check_splits(team, x, split, tiled)
        part = _collectives.resized(x.shape, split, x.shape[split] // team.size)
        rows = _moved_axis(reshaped(x, [*part[:split], team.size, *part[split:]]) if tiled else x, split, 0)
        joined = _moved_axis(team.exchange(_collectives.all_to_all, rows, rows.shape), 0, concat)
        return reshaped(joined, _collectives.resized(part, concat, part[concat] * team.size)) if tiled else joined

    return team.each(x, swap, same=False)


def ppermute(x: Any, axis_name: AxisName, perm: Iterable[tuple[int, int]]) -> Any:
    """Send `x` from the first index of each pair in `perm` to the second. A device that is sent nothing gets zeros."""
    team = Team("ppermute", axis_name)
    pairs = _rows(team.op, "perm", perm)
    is_valid = all(len(pair) == 2 and min(pair) >= 0 and max(pair) < team.size for pair in pairs)
    if not is_valid or any(len(set(ends)) < len(pairs) for ends in zip(*pairs, strict=True)):
        raise ValueError(
            f"ppermute: perm is {pairs}; want pairs of indices below {team.size}, with no source or destination twice"
        )
    team.manual.meet(team.op, team.manual.mesh.axis_names)  # XLA has all devices meet, whatever the pairs

    def send(x: Tracer) -> Tracer:
        if not pairs or not x.size:
            return Tracer(constant(0, x.dtype, x.shape).value, x.weak_type)
        if team.size == 1:
            return x
        sent = _collectives.collective_permute(team.manual, x.value, team.groups[:, pairs].reshape(-1, 2))
        return Tracer(sent, x.weak_type)

    return team.each(x, send, same=False)


def axis_index(axis_name: AxisName) -> Array:
    """This device's index along a mesh axis, as an int32 scalar. Of several axes, the last counts fastest."""
    team = Team("axis_index", axis_name)
    manual, names = team.manual, team.manual.mesh.axis_names
    position, index = reshaped(Tracer(manual.position()), ()), constant(0, np.int32)
    for name in team.axes:
        size, step = manual.size([name]), manual.size(names[names.index(name) + 1 :])
        index = as_tracer(index * size + position // step % size)
    manual.vary(index.value, team.axes)
    return index


def axis_size(axis_name: AxisName) -> int:
    """The number of devices along a mesh axis, or along several together."""
    return Team("axis_size", axis_name).size
