"""Operations that combine or order the elements along axes."""

import functools

import numpy as np

from ..dtypes import BOOL, is_float, is_integer, is_number, require
from .table import define, operation


def has_numbers(x):
    return x.ndim > 0 and is_number(x)


def over_axes(d, x):
    return [x], {"axis": d.axes(x), "keepdims": d.chance(0.3)}


def along_axis(d, x):
    return [x], {"axis": d.randrange(x.ndim)}


def in_own_dtype(function):
    return lambda x, **params: function(x, dtype=x.dtype, **params)


def widened(x):
    """NumPy orders NaNs properly only in its own floats."""
    return x.astype(float) if is_float(x) else x


def on_widened(function):
    return lambda x, **params: function(widened(x), **params).astype(x.dtype)


OVER, ALONG, OWN = "{0}, axis={axis}, keepdims={keepdims}", "{0}, axis={axis}", 'dtype="{0.dtype}"'

define("sum", over_axes, in_own_dtype(np.sum), f"xp.sum({OVER}, {OWN})", takes=has_numbers, weight=1.5, sums=True)
define(
    "prod",
    over_axes,
    in_own_dtype(np.prod),
    f"xp.prod({OVER}, {OWN})",
    takes=lambda x: x.ndim and is_integer(x),
    weight=0.4,
)
for name in "max", "min":
    define(name, over_axes, on_widened(getattr(np, name)), f"xp.{name}({OVER})", takes=has_numbers, weight=0.6)
for name in "any", "all":
    define(name, over_axes, getattr(np, name), f"xp.{name}({OVER})", takes=lambda x: x.ndim and x.dtype == BOOL)

define(
    "cumsum",
    along_axis,
    in_own_dtype(np.cumsum),
    f"xp.cumulative_sum({ALONG}, {OWN})",
    takes=has_numbers,
    keeps_type=True,
    sums=True,
)
define(
    "cummax",
    along_axis,
    on_widened(np.maximum.accumulate),
    f"lax.cummax({ALONG})",
    None,
    takes=has_numbers,
    weight=0.4,
    keeps_type=True,
)
define(
    "sort",
    along_axis,
    on_widened(functools.partial(np.sort, kind="stable")),
    f"xp.sort({ALONG})",
    takes=has_numbers,
    keeps_type=True,
)
for name, function in [
    ("argmax", lambda x, axis: widened(x).argmax(axis)),
    ("argmin", lambda x, axis: widened(x).argmin(axis)),
    ("argsort", lambda x, axis: widened(x).argsort(axis, kind="stable")),
]:
    define(name, along_axis, function, f'xp.{name}({ALONG}).astype("int64")', takes=has_numbers, weight=0.5)


def shares(x, axis):
    """So steep a softmax shares 1 among the greatest elements. It is scaled to whole numbers, far from any rounding."""
    e = np.exp(256 * (x - x.max(axis, keepdims=True)))
    return np.floor(e / e.sum(axis, keepdims=True) * 61 + 0.013)


SHARES = "xp.floor({softmax} * 61 + 0.013)"
define(
    "softmax",
    along_axis,
    shares,
    SHARES.format(softmax="jax.nn.softmax({0} * 256, {axis})"),
    SHARES.format(
        softmax="(e := xp.exp({0} * 256 - xp.max({0} * 256, axis={axis}, keepdims=True)))"
        " / xp.sum(e, axis={axis}, keepdims=True)"
    ),
    takes=lambda x: x.ndim and x.dtype == np.float32,
    weight=0.3,
    keeps_type=True,
)


def greatest(x, k, part):
    require(not np.isnan(widened(x)).any())  # a NaN's place depends on its sign
    order = np.argsort(-widened(x) if is_float(x) else ~x, -1, kind="stable")[..., :k]
    return order.astype(np.int32) if part else np.take_along_axis(x, order, -1)


@operation(greatest, "lax.top_k({0}, {k})[{part}]", None, takes=has_numbers, weight=1.5)
def top_k(d, x):
    # The positions of floats would depend on the signs of zeros.
    return [x], {"k": d.randint(1, x.shape[-1]), "part": int(is_integer(x) and d.chance(0.4))}


def product(x, y):
    require(np.isfinite(x).all() and np.isfinite(y).all())
    return np.matmul(widened(x), widened(y)).astype(x.dtype)


@operation(product, "{0} @ {1}", takes=has_numbers, weight=1.5, sums=True)
def dot(d, x):
    batch = x.shape[:-2] if d.chance(0.5) else ()
    if x.ndim > 1 and d.chance(0.3):
        return [d.operand((*batch, d.size(), x.shape[-2]), x.dtype), x], {}
    return [x, d.operand(d.choice([x.shape[-1:], (*batch, x.shape[-1], d.size())]), x.dtype)], {}
