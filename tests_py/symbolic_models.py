"""Functions to export with symbolic sizes. Each has the shapes of its float32 arguments, in b and n."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from export_models import normal, on_mesh
from jax import lax

SIZES = [{"b": 1, "n": 4}, {"b": 3, "n": 7}, {"b": 6, "n": 18}]


@dataclasses.dataclass
class Model:
    function: object
    shapes: tuple
    options: dict

    def export(self):
        scope = jax.export.SymbolicScope(["n >= 4"] if any("n" in shape for shape in self.shapes) else [])
        types = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(s, scope=scope), "f") for s in self.shapes]
        return jax.export.export(jax.jit(self.function, **self.options))(*types)

    def arguments(self, sizes):
        return [normal(*eval(f"({s},)", dict(sizes))) + np.float32(i) / 8 for i, s in enumerate(self.shapes)]


MODELS = {}


def model(*shapes, **options):
    return lambda function: MODELS.setdefault(function.__name__, Model(function, shapes, options))


@model("b, n, 16", "16, 48")
def causal_attention(x, w):
    q, k, v = (part.reshape(*x.shape[:2], 4, 4) for part in jnp.split(x @ w / 4, 3, -1))
    mask = jnp.tril(jnp.ones((x.shape[1],) * 2, bool))
    scores = jax.nn.softmax(jnp.where(mask, jnp.einsum("bqhd,bkhd->bhqk", q, k), -jnp.inf))
    by_hand = jnp.einsum("bhqk,bkhd->bqhd", scores, v).reshape(x.shape)
    return jax.nn.gelu(by_hand, approximate=False).mean(1), jax.nn.dot_product_attention(q, k, v, is_causal=True)


@model("b, n, 2*n, 3", "3, 3, 3, 8")
def convolution_and_pooling(x, w):
    layouts = ("NHWC", "HWIO", "NHWC")
    y = lax.conv_general_dilated(x, w, (2, 2), "SAME", dimension_numbers=layouts)
    z = lax.conv_general_dilated(x, w, (1, 3), "VALID", rhs_dilation=(1, 2), dimension_numbers=layouts)
    return (
        lax.reduce_window(y, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
        lax.reduce_window(z, 0.0, lax.add, (1, 2, 1, 1), (1, 2, 1, 1), "VALID"),
        lax.conv_transpose(x, w, (2, 2), "SAME"),
    )


@model("n, b, 5", "5, 5")
def scan(xs, w):
    def step(h, x):
        h = jnp.tanh(h @ w / 3 + x)
        return h, h.sum(-1) / x.shape[0]

    return lax.scan(step, jnp.zeros(xs.shape[1:], "f"), xs, reverse=True)


@model("b, n")
def random_numbers(x):
    key, other = jax.random.key(3), jax.random.key(3, impl="rbg")
    return (
        x + jax.random.normal(key, x.shape, "f"),
        jax.random.key_data(jax.random.split(key, x.shape[0])),
        jax.random.randint(key, (x.size,), 0, x.shape[1]),
        jax.random.categorical(key, x),
        jax.random.bits(other, x.shape, "u4"),
    )


@model("b, n, n", "b, n, 2")
def linear_algebra(a, y):
    square = a @ a.mT / a.shape[1] + jnp.eye(a.shape[1], dtype="f")
    factor = jnp.linalg.cholesky(square)
    return (
        jnp.linalg.solve(square, y),
        jax.scipy.linalg.solve_triangular(factor, y, lower=True),
        jnp.linalg.eigvalsh(square),
        jnp.abs(jnp.linalg.qr(y)[1]),
        jnp.linalg.svd(y, compute_uv=False),
    )


@model("b, 2*n, 3", "3, 3, 4", "7, 4")
def gradient(x, w, table):
    def loss(x, w, table):
        y = lax.conv_general_dilated(x, w, (2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))
        y = y * table[jnp.arange(y.shape[1]) % 7]
        return jnp.mean(jnp.tanh(lax.reduce_window(y, -np.inf, lax.max, (1, 2, 1), (1, 2, 1), "VALID")[:, 1:]) ** 2)

    return jax.value_and_grad(loss, (0, 1, 2))(x, w, table)


@model("b, n", "b + 1")
def shapes(x, y):
    b, n = x.shape
    return (
        jnp.concatenate([x, x[:, ::-2], y[1:, None]], 1).T.reshape(-1),
        jnp.pad(x, ((n, 0), (1, b))),
        lax.pad(x, np.float32(2), ((-1, 2, b), (0, 0, 1))),
        jnp.tile(y, n)[: n // 3],
        jnp.roll(x, b, 1),
        jnp.arange(b * b * n) % (n % 3 + 1),
        jnp.zeros((jax.core.min_dim(b, 2), jax.core.max_dim(n - 9, 0))),
        lax.bitcast_convert_type(x, "u4"),
        jnp.asarray(n) * x.size,
    )


@model("b, n")
def indexing(x):
    order, start = jnp.argsort(x, -1), jnp.argmax(x[0]) - 1
    return (
        jnp.take_along_axis(x, order, -1),
        x[:, order[0]],
        x.at[:, order[0, :2]].add(1),
        lax.dynamic_slice_in_dim(x, start, x.shape[1] - 2, 1),
        lax.dynamic_update_slice_in_dim(x, x[:, 2:] * 2, start, 1),
        jax.vmap(lambda row, i: lax.dynamic_slice_in_dim(row, i, 2))(x, order[:, 0]),
        jnp.cumsum(x, 1),
        lax.cummax(x, 0),
        lax.top_k(x, 3),
        lax.top_k(x, x.shape[1] - 1),
        lax.approx_max_k(x, 2),
        lax.approx_min_k(x, x.shape[1] - 2),
    )


@model("b, n", "b, 8")
def control_and_functions(x, y):
    doubled = lax.while_loop(lambda s: s[0] < x.shape[0], lambda s: (s[0] + 1, s[1] * 2), (0, x))[1]
    chosen = lax.switch(jnp.argmax(x[0]), [jnp.sinh, jnp.arctan, jax.scipy.special.erf], x)
    special = jax.scipy.special.gammaln(jnp.abs(x) + 1), jnp.exp2(x), jnp.nextafter(x, 0), x > 0, x + 1j * x
    return doubled, chosen, special, jnp.fft.irfft(jnp.fft.rfft(y)), jax.checkpoint(jnp.cos)(x), y.astype("f2")


@model("b, n")
def calls_another_export(x):
    inner = jax.export.export(jax.jit(lambda v: jnp.tile(v, 2) / v.shape[0]))
    inner = inner(jax.ShapeDtypeStruct(jax.export.symbolic_shape("m"), "f"))
    return inner.call(x[0]), inner.call(x.ravel()), inner.call(np.ones(2, "f"))


@model("2*b, 4*n", "4*n, 3", in_shardings=(on_mesh("x", "y"), on_mesh("y")))
def sharded(x, w):
    return lax.with_sharding_constraint(x @ w, on_mesh("x")), jnp.sin(x)


@model("2*b, 4*n")
def per_device(x):
    def local(x):
        gathered = lax.all_gather(x, "y", axis=1, tiled=True)
        return lax.psum_scatter(gathered, "y", scatter_dimension=1, tiled=True) + lax.psum(x, "x") * x.shape[1]

    both = jax.P("x", "y")
    return jax.shard_map(local, mesh=on_mesh().mesh, in_specs=both, out_specs=both)(x)
