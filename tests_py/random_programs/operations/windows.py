"""Pooling, its gradient, and convolution."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..dtypes import bounds, is_float, is_number, require
from ..literals import literal
from .shapes import padded
from .table import operation


def windows_of(x, fill, window, strides, padding, base_dilation, dilation):
    """The axes of the windows' places, then those within a window."""
    x = padded(x, fill, *zip(*padding, strict=True), [n - 1 for n in base_dilation])
    spans = [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
    require(all(map(int.__le__, spans, x.shape)))
    return sliding_window_view(x, spans)[tuple(slice(None, None, step) for step in (*strides, *dilation))]


def draw_geometry(d, shape, plain=0.0):
    is_pointwise = d.chance(0.15)

    def along(n):
        if d.chance(plain):
            return 1, 1, (0, 0), 1, 1
        if is_pointwise:
            return 1, 1, (d.randint(-3, 3), d.randint(-3, 3)), 1, 1
        size = d.choice([1, 2, 2, 3, 3, min(n, 5)])
        same, any_edges = ((size - 1) // 2, size // 2), (d.randint(-3, 3), d.randint(-3, 3))
        if d.chance(0.3):
            return size, 1, same, 1, 1
        padding = d.choice([(0, 0), same, any_edges, any_edges])
        return size, d.choice([1, 1, 2, 3]), padding, d.choice([1, 1, 1, 1, 2, 3]), d.choice([1, 1, 1, 2])

    names = "window", "strides", "padding", "base_dilation", "dilation"
    return dict(zip(names, zip(*map(along, shape), strict=True), strict=True))


def identity(how, dtype):
    return np.array({"add": 0, "max": bounds(dtype)[0], "min": bounds(dtype)[1]}[how], dtype)


def pooled(x, how, **geometry):
    parts = windows_of(x, identity(how, x.dtype), **geometry)
    reducer = {"add": np.add, "max": np.maximum, "min": np.minimum}[how]
    return reducer.reduce(parts, tuple(range(x.ndim, parts.ndim)), x.dtype)


def pool_in_jax(x, how, **geometry):
    return (
        f"lax.reduce_window({x}, {literal(identity(how, x.dtype))}, lax.{how}, {str(tuple(geometry.values()))[1:-1]})"
    )


def pool_in_goarray(x, how, window, strides, padding, base_dilation, dilation):
    combine = {"add": "add", "max": "maximum", "min": "minimum"}[how]
    return (
        f"apply_all(hlo.reduce_window, [{x}], [xp.asarray({literal(identity(how, x.dtype))})], {window}, xp.{combine}, "
        f"strides={strides}, padding={padding}, base_dilations={base_dilation}, window_dilations={dilation})[0]"
    )


@operation(pooled, pool_in_jax, pool_in_goarray, takes=lambda x: x.ndim and is_number(x), weight=3, sums=True)
def reduce_window(d, x):
    geometry, (how, other) = draw_geometry(d, x.shape, 0.4 if x.ndim > 1 else 0), d.sample(["add", "max", "min"], 2)
    if d.chance(0.25):  # a twin that pads with another value
        d.add("reduce_window", [x], {"how": other, **geometry})
    return [x], {"how": how, **geometry}


def candidates(x, window, strides, padding):
    """For each window, the flat positions in it, with -1 for padding."""
    ones = (1,) * x.ndim
    places = windows_of(np.arange(np.prod(x.shape)).reshape(x.shape), -1, window, strides, padding, ones, ones)
    return places.reshape(*places.shape[: x.ndim], -1)


def sent_to_maxima(x, source, **geometry):
    require(np.isfinite(x).all())
    places = candidates(x, **geometry)
    values = np.where(places < 0, -np.inf, x.astype(float).ravel()[places])
    is_best = (values == values.max(-1, keepdims=True)) & (places >= 0)
    require(np.all(is_best.sum(-1) == 1))  # which of two equal elements is selected is left open
    result = np.zeros(x.size, x.dtype)
    np.add.at(result, places[is_best], source.ravel())
    return result.reshape(x.shape)


@operation(
    sent_to_maxima,
    "jax.vjp(lambda t: lax.reduce_window(t, -inf, lax.max, {window}, {strides}, {padding}), {0})[1]({1})[0]",
    None,
    takes=lambda x: x.ndim and is_float(x),
    weight=2.5,
    sums=True,
)
def select_and_scatter(d, x):
    drawn = draw_geometry(d, x.shape, 0.4 if x.ndim > 1 else 0)
    edges = zip(drawn["padding"], drawn["window"], strict=True)
    padding = tuple((abs(low) % size, abs(high) % size) for (low, high), size in edges)
    geometry = {"window": drawn["window"], "strides": drawn["strides"], "padding": padding}
    if d.chance(0.6):
        x = d.add("add", [x, d.integers(x.shape, x.dtype, -60, 60, distinct=True)])
    return [x, d.operand(candidates(x, **geometry).shape[:-1], x.dtype)], geometry


def in_order(x, layout, order):
    return x.transpose([layout.index(letter) for letter in order if letter in layout])


def convolved(x, kernel, layouts, groups, strides, padding, base_dilation, dilation):
    require(np.isfinite(x).all() and np.isfinite(kernel).all())  # padding may or may not be multiplied
    dtype, wide = x.dtype, float if is_float(x) else np.uint64
    x, kernel = in_order(x, layouts[0], "NCHW").astype(wide), in_order(kernel, layouts[1], "OIHW").astype(wide)
    geometry = [(1, 1, *kernel.shape[2:]), (1, 1, *strides), ((0, 0), (0, 0), *padding)]
    parts = windows_of(x, 0, *geometry, (1, 1, *base_dilation), (1, 1, *dilation))
    places = parts.shape[2 : x.ndim]
    parts = parts.reshape(len(x), groups, kernel.shape[1], np.prod(places), -1)
    result = np.einsum("ngipk,goik->ngop", parts, kernel.reshape(groups, -1, kernel.shape[1], parts.shape[-1]))
    return in_order(result.reshape(len(x), -1, *places), "NCHW"[: x.ndim], layouts[2]).astype(dtype)


@operation(
    convolved,
    "lax.conv_general_dilated({0}, {1}, {strides}, {padding}, {base_dilation}, {dilation}, {layouts}, {groups})",
    None,
    takes=lambda x: 1 <= x.ndim <= 4 and is_number(x),
    weight=3,
    sums=True,
)
def convolution(d, x):
    layouts = d.choice([("NHWC", "HWIO", "NHWC"), ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
    if x.ndim < 3 or (x.ndim == 3 and d.chance(0.5)):
        x = d.add("reshape", [x], {"shape": (1, *x.shape, 1) if x.ndim == 1 else (1, *x.shape)})
    if x.ndim == 3:
        layouts = tuple(layout.replace("W", "") for layout in layouts)
    sizes = dict(zip(layouts[0], x.shape, strict=True))
    geometry = draw_geometry(d, [sizes[letter] for letter in "HW"[: x.ndim - 2]])
    groups = d.choice([1, *(n for n in range(1, sizes["C"] + 1) if sizes["C"] % n == 0)])
    kernel = dict(zip("OIHW", (groups * d.randint(1, 4), sizes["C"] // groups, *geometry.pop("window")), strict=False))
    shape = tuple(kernel[letter] for letter in layouts[1])
    return [x, d.operand(shape, x.dtype)], {"layouts": layouts, "groups": groups, **geometry}
