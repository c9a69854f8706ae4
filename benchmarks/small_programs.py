"""The small programs of `models.py --small`. Each is one kind of work that models are made of."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


class Random:
    """An argument, to be drawn when the program is exported: normal floats, or any int8."""

    def __init__(self, *shape: int, dtype: Any = np.float32, scale: float = 1) -> None:
        self.shape, self.dtype, self.scale = shape, dtype, scale

    def draw(self, random: np.random.Generator) -> Any:
        if self.dtype == np.int8:
            return random.integers(-127, 128, self.shape, np.int8)
        return np.asarray(random.standard_normal(self.shape) * self.scale).astype(self.dtype)


@dataclasses.dataclass
class Small:
    function: Callable[..., Any]  # takes the inputs by position and the weights by keyword
    inputs: Sequence[Random]
    weights: dict[str, Random] = dataclasses.field(default_factory=dict)
    tolerance: float = 2e-5
    peers: Sequence[str] = ("jax",)
    x64: bool = False
    donates: bool = False  # the first input, which the first result replaces


def pool(x: Any, window: tuple[int, ...], strides: tuple[int, ...], average: bool = False) -> Any:
    if average:
        return lax.reduce_window(x, 0.0, lax.add, window, strides, "SAME") / int(np.prod(window))
    return lax.reduce_window(x, -np.inf, lax.max, window, strides, "SAME")


def conv(x: Any, w: Any, channels_first: bool = False, stride: int = 1, groups: int = 1) -> Any:
    layouts = ("NCHW", "OIHW", "NCHW") if channels_first else ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, (stride,) * 2, "SAME", dimension_numbers=layouts, feature_group_count=groups)


def few_rows(rows: int, int8: bool, transposed: bool) -> Small:
    """A language model's product: bfloat16 throughout, or float32 with int8 weights and a scale for each column."""

    def product(x: Any, w: Any, scale: Any = None) -> Any:
        y = x @ (w.T if transposed else w).astype(x.dtype)
        return y if scale is None else y * scale

    shape = (16384, 768) if transposed else (768, 16384)
    if int8:
        return Small(product, [Random(rows, 768)], {"w": Random(*shape, dtype=np.int8), "scale": Random(16384)})
    return Small(product, [Random(rows, 768, dtype=jnp.bfloat16)], {"w": Random(*shape, dtype=jnp.bfloat16)}, 1e-2)


def diffuse(grid: Any) -> Any:
    def step(_: Any, u: Any) -> Any:
        return u.at[1:-1, 1:-1].set(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))

    return lax.fori_loop(0, 20, step, grid)


def lstm(sequence: Any, w: Any, bias: Any) -> Any:
    def step(state: Any, x: Any) -> Any:
        hidden, cell = state
        admit, keep, emit, news = jnp.split(jnp.concatenate([x, hidden], -1) @ w + bias, 4, -1)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(admit) * jnp.tanh(news)
        hidden = jax.nn.sigmoid(emit) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((sequence.shape[1], len(bias) // 4))
    return lax.scan(step, (zeros, zeros), sequence)[1]


def solves(matrices: Any, start: Any) -> Any:
    def step(x: Any, matrix: Any) -> Any:
        x = jnp.linalg.solve(matrix + 2 * jnp.eye(len(x)), x + 1)
        return x, x

    return lax.scan(step, start, matrices)[1]


def scalar_loop(start: Any) -> Any:
    return lax.fori_loop(0, 30000, lambda i, x: 0.9 * x + jnp.sin(0.1 * x + i % 7), start)


def moving_average(series: Any) -> Any:
    """A scalar loop too, but one that reads and writes an array."""

    def step(level: Any, x: Any) -> Any:
        level = jnp.where(x > level, 0.5 * level + 0.5 * x, 0.9 * level + 0.1 * x)
        return level, level

    return lax.scan(step, series[0], series)[1]


def random_walk(path: Any) -> Any:
    def step(i: Any, carried: Any) -> Any:
        key, path = carried
        key, draw = jax.random.split(key)
        return key, path.at[i].set(path[i - 1] + jax.random.randint(draw, (), -1, 2))

    return lax.fori_loop(1, len(path), step, (jax.random.key(0), path))[1]


def conv_in_loop(x: Any, w: Any) -> Any:
    return lax.fori_loop(0, 4, lambda _, x: jnp.tanh(lax.conv(x, w, (1,), "SAME")), x)


def read_then_update(table: Any) -> Any:
    """Takes microseconds in place, and milliseconds if the table is copied."""
    return table.at[5, 7].multiply(-1), table[5, 7]


def loop_between_updates(x: Any) -> Any:
    """Needs no second array, though a loop reads the first update before the second is made."""
    x = jnp.tanh(x)
    x += lax.fori_loop(0, 8, lambda i, total: total + x[i * 4096], np.float32(0))
    return x, x[::4096]


MATRIX, MILLION = [Random(1024, 4096)], [Random(1_000_000)]
IMAGE_LAST, IMAGE_FIRST = [Random(1, 112, 112, 64)], [Random(1, 64, 112, 112)]
exact = partial(Small, tolerance=0)
sorting = partial(exact, peers=("jax", "numpy"))
float64 = partial(Random, dtype=np.float64)

PROGRAMS = {
    **{f"softmax-axis{i}": Small(partial(jax.nn.softmax, axis=i), MATRIX) for i in (0, 1)},
    **{f"max-axis{i}": exact(partial(jnp.max, axis=i), MATRIX) for i in (0, 1)},
    **{f"argmax-axis{i}": exact(partial(jnp.argmax, axis=i), MATRIX) for i in (0, 1)},
    "max-pool-channels-last": exact(lambda x: pool(x, (1, 3, 3, 1), (1, 2, 2, 1)), IMAGE_LAST),
    "max-pool-channels-first": exact(lambda x: pool(x, (1, 1, 3, 3), (1, 1, 2, 2)), IMAGE_FIRST),
    "average-pool-channels-last": Small(lambda x: pool(x, (1, 3, 3, 1), (1, 1, 1, 1), True), IMAGE_LAST),
    "average-pool-channels-first": Small(lambda x: pool(x, (1, 1, 2, 2), (1, 1, 2, 2), True), IMAGE_FIRST),
    "sort-million": sorting(jnp.sort, MILLION),
    "sort-rows": sorting(jnp.sort, [Random(1024, 1024)]),
    "argsort-million": sorting(jnp.argsort, MILLION, x64=True),  # NumPy's indices have 64 bits
    "top-k-logits": exact(lambda x: lax.top_k(x, 50), [Random(1, 49152)]),
    "top-k-rows": exact(lambda x: lax.top_k(x, 8), MATRIX),
    **{f"cumsum-axis{i}": Small(partial(jnp.cumsum, axis=i), MATRIX) for i in (0, 1)},
    "cumsum-million": Small(jnp.cumsum, MILLION, tolerance=1e-4),
    **{f"batched-product-{n}x{n}": Small(jnp.matmul, [Random(4000, n, n)] * 2) for n in (3, 8)},
    **{
        f"product-{kind}-{rows}row-{layout}": few_rows(rows, kind == "int8", layout == "out-in")
        for kind in ("bfloat16", "int8")
        for rows in (1, 4)
        for layout in ("in-out", "out-in")
    },
    "product-float32": Small(lambda x, w: x @ w, [Random(128, 384)], {"w": Random(384, 1536)}),
    "product-float64": Small(jnp.matmul, [float64(768, 768)] * 2, tolerance=1e-12, x64=True),
    "product-float64-vector": Small(jnp.matmul, [float64(2048, 2048), float64(2048)], tolerance=1e-12, x64=True),
    "stencil": Small(diffuse, [Random(512, 512)]),
    "recurrent-scan": Small(lstm, [Random(256, 4, 64)], {"w": Random(192, 512, scale=0.07), "bias": Random(512)}),
    "solves-in-loop": Small(solves, [Random(1000, 4, 4, scale=0.2), Random(4)]),
    "scalar-loop": Small(scalar_loop, [Random()], tolerance=1e-4),
    "scalar-scan": Small(moving_average, [Random(30000)]),
    "random-in-loop": Small(random_walk, [Random(30000)]),
    "conv-depthwise": Small(partial(conv, groups=192), [Random(1, 56, 56, 192)], {"w": Random(3, 3, 1, 192)}),
    "conv-depthwise-channels-first": Small(
        partial(conv, channels_first=True, stride=2, groups=144), [Random(1, 144, 56, 56)], {"w": Random(144, 1, 3, 3)}
    ),
    "conv-channels-first": Small(
        partial(conv, channels_first=True), [Random(1, 512, 7, 7)], {"w": Random(512, 512, 3, 3)}
    ),
    "conv-in-loop": Small(conv_in_loop, [Random(1, 256, 512)], {"w": Random(256, 256, 1, scale=0.06)}),
    "donated-read-then-update": exact(read_then_update, [Random(2048, 2048)], donates=True),
    "donated-loop-between-updates": Small(loop_between_updates, [Random(4_000_000)], donates=True),
}
