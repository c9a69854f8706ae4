"""Operations that read and write at places that the program computes."""

import math

import numpy as np

from ..dtypes import INDEXES, bounds, is_number, require
from .table import has_axes, operation, with_size

COMBINERS = {"set": lambda old, new: new, "add": np.add, "min": np.minimum, "max": np.maximum}


def from_end(index, size):
    """Count negative positions from the end. JAX does so in the index's dtype, or in 32 bits."""
    require(size <= bounds(index.dtype)[1] and np.all(np.abs(index.astype(float)) < 2**30))
    return np.where(index < 0, index.astype(int) + size, index.astype(int))


def window(shape, starts, sizes):
    corner = [min(max(int(at), 0), n - size) for at, n, size in zip(starts, shape, sizes, strict=True)]
    return tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=True))


def clamped(shape, starts, sizes, wraps):
    return window(shape, list(map(from_end, starts, shape)) if wraps else starts, sizes)


def draw_starts(d, x, sizes):
    """JAX by default counts negative starts from the end, which StableHLO does not."""
    dtype = d.index_dtype()
    starts = [
        d.constant(np.zeros((), dtype)) if n == size and d.chance(0.7) else d.integers((), dtype, -3, n + 2)
        for n, size in zip(x.shape, sizes, strict=True)
    ]
    return starts, d.route != "jit" and d.chance(0.5)


def negatives(wraps):
    return "" if wraps else ", allow_negative_indices=False"


@operation(
    lambda x, *starts, sizes, wraps: x[clamped(x.shape, starts, sizes, wraps)],
    lambda x, *starts, sizes, wraps: f"lax.dynamic_slice({x}, {starts}, {sizes}{negatives(wraps)})",
    lambda x, *starts, sizes, wraps: f"apply(hlo.dynamic_slice, {x}, {starts}, {sizes})",
    takes=has_axes,
    weight=3,
)
def dynamic_slice(d, x):
    sizes = tuple(map(d.part, x.shape))
    starts, wraps = draw_starts(d, x, sizes)
    return [x, *starts], {"sizes": sizes, "wraps": wraps}


def updated(x, update, *starts, wraps):
    result = x.copy()
    result[clamped(x.shape, starts, update.shape, wraps)] = update
    return result


@operation(
    updated,
    lambda x, update, *starts, wraps: f"lax.dynamic_update_slice({x}, {update}, {starts}{negatives(wraps)})",
    lambda x, update, *starts, wraps: f"apply(hlo.dynamic_update_slice, {x}, {update}, {starts})",
    takes=has_axes,
    weight=3,
    keeps_type=True,
)
def dynamic_update(d, x):
    if d.chance(0.3):
        update = d.add("dynamic_slice", *dynamic_slice(d, x))
    else:
        fitting = [v for v in d.visible if (v.ndim, v.dtype) == (x.ndim, x.dtype) and v != x]
        fitting = [v for v in fitting if all(map(int.__le__, v.shape, x.shape))]
        update = d.choice(fitting) if fitting and d.chance(0.5) else d.operand(tuple(map(d.part, x.shape)), x.dtype)
    starts, wraps = draw_starts(d, x, update.shape)
    return [x, update, *starts], {"wraps": wraps}


def draw_batch(d):
    return d.choice([(), (d.size(),), (d.size(),), (d.size(),), (d.randint(1, 4), d.randint(1, 4))])


def draw_combiner(d, x):
    return d.choice(["set", "add", "add", "min", "max"]) if is_number(x) else "set"


@operation(
    lambda x, index, axis: np.take(x, from_end(index, x.shape[axis]), axis, mode="clip"),
    lambda x, index, axis: f'{x}.at[{":, " * axis}{index}].get(mode="clip")',
    lambda x, index, axis: f"{x}[{':, ' * axis}{index}]",
    takes=has_axes,
    weight=1.5,
)
def take(d, x):
    axis = d.randrange(x.ndim)
    n = x.shape[axis]
    return [x, d.integers(draw_batch(d), d.index_dtype(), -n - 1, n + 1)], {"axis": axis}


def taken_along(x, index, axis):
    places = from_end(index, x.shape[axis])
    require(np.all((places >= 0) & (places < x.shape[axis])))
    return np.take_along_axis(x, places, axis)


@operation(taken_along, "xp.take_along_axis({0}, {1}, axis={axis})", takes=has_axes)
def take_along_axis(d, x):
    axis = d.randrange(x.ndim)
    n = x.shape[axis]
    return [x, d.integers(with_size(x.shape, axis, d.part(n)), d.choice(INDEXES), 0, n - 1)], {"axis": axis}


def put_at(x, index, update, axis, how):
    places, result = from_end(index, x.shape[axis]), x.copy()
    inside = (places >= 0) & (places < x.shape[axis])
    require(how != "set" or len(set(places[inside])) == inside.sum())
    update, before = np.broadcast_to(update, np.take(x, places, axis, mode="clip").shape), (slice(None),) * axis
    for at in np.ndindex(places.shape):
        if inside[at]:
            target = (*before, places[at])
            result[target] = COMBINERS[how](result[target], update[(*before, *at)])
    return result


@operation(
    put_at,
    lambda x, index, update, axis, how: f"{x}.at[{':, ' * axis}{index}].{how}({update})",
    takes=has_axes,
    weight=2.5,
    keeps_type=True,
    sums=True,
)
def put(d, x):
    axis, batch, how = d.randrange(x.ndim), draw_batch(d), draw_combiner(d, x)
    n = x.shape[axis]
    index = d.integers(batch, d.index_dtype(), -2, n + 1, distinct=how == "set")
    shape = () if d.chance(0.3) else (*x.shape[:axis], *batch, *x.shape[axis + 1 :])
    return [x, index, d.operand(shape, x.dtype)], {"axis": axis, "how": how}


def draw_windows(d, x, distinct=False):
    """Index vectors along a last axis, the axes that they index, the windows' sizes, and the axes that those drop."""
    axes = tuple(d.shuffled(d.axes(x)[:2]))
    sizes = tuple(1 if axis in axes and d.chance(0.7) else d.part(n) for axis, n in enumerate(x.shape))
    dropped = tuple(axis for axis in sorted(axes) if sizes[axis] == 1 and d.chance(0.8))
    high = max(x.shape[axis] for axis in axes) + 1
    return d.integers((*draw_batch(d), len(axes)), d.index_dtype(), -2, high, distinct), axes, sizes, dropped


def corners(x, index, axes):
    for vector in index.reshape(-1, len(axes)).tolist():
        yield [vector[axes.index(axis)] if axis in axes else 0 for axis in range(x.ndim)]


def windows_shape(index, sizes, dropped):
    return (*index.shape[:-1], *(size for axis, size in enumerate(sizes) if axis not in dropped))


def window_axes(index, sizes, dropped):
    return tuple(range(index.ndim - 1, len(windows_shape(index, sizes, dropped))))


def gathered(x, index, axes, sizes, dropped):
    parts = [x[window(x.shape, corner, sizes)] for corner in corners(x, index, axes)]
    return np.stack(parts).reshape(windows_shape(index, sizes, dropped))


@operation(
    gathered,
    lambda x, index, axes, sizes, dropped: (
        f"lax.gather({x}, {index}, lax.GatherDimensionNumbers({window_axes(index, sizes, dropped)}, "
        f'{dropped}, {axes}), {sizes}, mode="clip")'
    ),
    lambda x, index, axes, sizes, dropped: (
        f"apply(hlo.gather, {x}, {index}, offset_dims={window_axes(index, sizes, dropped)}, "
        f"collapsed_slice_dims={dropped}, start_index_map={axes}, index_vector_dim={index.ndim - 1}, "
        f"slice_sizes={sizes})"
    ),
    takes=has_axes,
    weight=1.5,
)
def gather(d, x):
    index, axes, sizes, dropped = draw_windows(d, x)
    return [x, index], {"axes": axes, "sizes": sizes, "dropped": dropped}


def scattered(x, index, update, axes, sizes, dropped, how):
    result, writes = x.copy(), np.zeros(x.shape, int)
    for corner, part in zip(corners(x, index, axes), update.reshape(-1, *sizes), strict=True):
        overlap = [max(min(at + size, n) - max(at, 0), 0) for at, size, n in zip(corner, sizes, x.shape, strict=True)]
        if math.prod(overlap):
            require(tuple(overlap) == sizes)  # XLA skips a window that is partly outside, and the specification cuts it
            target = window(x.shape, corner, sizes)
            result[target] = COMBINERS[how](result[target], part)
            writes[target] += 1
    require(how != "set" or writes.max() <= 1)
    return result


def scatter_in_jax(x, index, update, axes, sizes, dropped, how):
    numbers = f"lax.ScatterDimensionNumbers({window_axes(index, sizes, dropped)}, {dropped}, {axes})"
    return f'lax.scatter{"" if how == "set" else "_" + how}({x}, {index}, {update}, {numbers}, mode="drop")'


def scatter_in_goarray(x, index, update, axes, sizes, dropped, how):
    combine = {"set": "lambda old, new: new", "add": "xp.add", "min": "xp.minimum", "max": "xp.maximum"}[how]
    return (
        f"apply_all(hlo.scatter, [{x}], {index}, [{update}], {combine}, "
        f"update_window_dims={window_axes(index, sizes, dropped)}, inserted_window_dims={dropped}, "
        f"scatter_dims_to_operand_dims={axes}, index_vector_dim={index.ndim - 1})[0]"
    )


@operation(scattered, scatter_in_jax, scatter_in_goarray, takes=has_axes, weight=3, keeps_type=True, sums=True)
def scatter(d, x):
    how = draw_combiner(d, x)
    index, axes, sizes, dropped = draw_windows(d, x, distinct=how == "set")
    update = d.operand(windows_shape(index, sizes, dropped), x.dtype)
    return [x, index, update], {"axes": axes, "sizes": sizes, "dropped": dropped, "how": how}


def scatter_pair_in_goarray(x, y, index, first, second):
    return (
        f"apply_all(hlo.scatter, [{x}, {y}], {index}, [{first}, {second}], lambda a, b, c, d: [c, d], "
        f"update_window_dims={tuple(range(1, x.ndim))}, inserted_window_dims=(0,), "
        "scatter_dims_to_operand_dims=(0,), index_vector_dim=1)"
    )


@operation(
    lambda x, y, index, *updates: [
        scattered(old, index, new, (0,), (1, *x.shape[1:]), (0,), "set")
        for old, new in zip((x, y), updates, strict=True)
    ],
    lambda x, y, index, *updates: ", ".join(
        scatter_in_jax(old, index, new, (0,), (1, *x.shape[1:]), (0,), "set")
        for old, new in zip((x, y), updates, strict=True)
    ),
    scatter_pair_in_goarray,
    takes=has_axes,
    weight=0.5,
    is_tuple=True,
)
def scatter_pair(d, x):
    """Rows of two arrays, which may be one, set by one scatter. JAX has to say it with two."""
    count = d.part(x.shape[0])
    index = d.integers((count, 1), d.index_dtype(), -1, x.shape[0], distinct=True)
    updates = [d.operand((count, *x.shape[1:]), x.dtype) for _ in range(2)]
    return [x, x if d.chance(0.5) else d.operand(*x.type), index, *updates], {}
