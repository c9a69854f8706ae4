"""Functions to export with the installed JAX, each with its arguments."""

import collections
import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

Moments = collections.namedtuple("Moments", "count mean")
jax.export.register_namedtuple_serialization(Moments, serialized_name="optimizer.Moments")


@functools.partial(jax.tree_util.register_dataclass, data_fields=["low", "high"], meta_fields=[])
@dataclasses.dataclass
class Range:
    low: object
    high: object


jax.export.register_pytree_node_serialization(
    Range, serialized_name="tests.Range", serialize_auxdata=lambda _: b"\xff", deserialize_auxdata=lambda _: ()
)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def on_mesh(*spec):
    return jax.sharding.NamedSharding(jax.sharding.Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y")), jax.P(*spec))


def serialize(function, *args, platforms=None, disabled_checks=(), **kwargs):
    jitted = function if hasattr(function, "lower") else jax.jit(function)
    exporter = jax.export.export(jitted, platforms=platforms, disabled_checks=disabled_checks)
    return bytes(exporter(*args, **kwargs).serialize())


def transformer():
    def block(params, x):
        def norm(h):
            return (h - h.mean(-1, keepdims=True)) * jax.lax.rsqrt(h.var(-1, keepdims=True) + 1e-5)

        q, k, v = (part.reshape(2, 12, 4, 4) for part in jnp.split(norm(x) @ params["qkv"], 3, -1))
        x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        up, down = params["mlp"]
        x += jax.nn.gelu(jax.nn.gelu(norm(x) @ up), approximate=False) @ down
        scores, tokens = jax.lax.top_k(jax.nn.log_softmax(x), 3)
        return {"hidden": x, "top": (scores, tokens)}

    return jax.jit(block), (
        {"qkv": normal(16, 48) / 4, "mlp": [normal(16, 32) / 4, normal(32, 16) / 4]},
        normal(2, 12, 16),
    )


def convolutional():
    def network(layers, head, images):
        for kernel, bias in layers:
            images = jax.lax.conv_general_dilated(
                images, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            images = jax.lax.reduce_window(
                jax.nn.relu(images + bias), -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
            )
        return jax.nn.softmax(images.mean((1, 2)) @ head)

    layers = [(normal(3, 3, 3, 4) / 5, normal(4)), (normal(3, 3, 4, 8) / 5, normal(8))]
    return jax.jit(network), (layers, normal(8, 10), normal(2, 12, 12, 3))


def random_scan():
    def walk(key, start):
        def step(carry, _):
            key, draw = jax.random.split(carry[0])
            position = carry[1] + jax.random.normal(draw, start.shape, np.float32)
            return (key, position), (position, jax.random.bits(draw, (), np.uint32))

        return jax.lax.scan(step, (key, start), length=5)

    return jax.jit(walk), (jax.random.key(7), normal(3))


def training():
    def step(params, state, batch):
        def loss(params):
            return jnp.mean((jnp.tanh(batch["x"] @ params["w"] + params["b"]) - batch["y"]) ** 2)

        value, grads = jax.value_and_grad(loss)(params)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state.mean, grads)
        return jax.tree.map(lambda p, m: p - 0.5 * m, params, mean), Moments(state.count + 1, mean), value

    params = {"w": normal(4, 2), "b": normal(2)}
    state = Moments(np.int32(0), jax.tree.map(np.zeros_like, params))
    return jax.jit(step, donate_argnums=(0, 1)), (params, state, {"x": normal(8, 4), "y": normal(8, 2)})


def sharded():
    def model(params, x):
        hidden = jax.nn.relu(x @ params["up"])
        down = jax.shard_map(
            lambda h, w: jax.lax.psum(h @ w, "y"),
            mesh=on_mesh().mesh,
            in_specs=(jax.P("x", "y"), jax.P("y")),
            out_specs=jax.P("x"),
        )
        return down(hidden, params["down"]), hidden

    places = {"up": on_mesh(None, "y"), "down": on_mesh("y")}, on_mesh("x")
    jitted = jax.jit(model, in_shardings=places, out_shardings=(on_mesh("x"), None))
    return jitted, ({"up": normal(4, 16), "down": normal(16, 4)}, normal(6, 4))


def linear_algebra():
    """Vectors are given up to their signs, which differ between builds of LAPACK."""

    def factor(a, b):
        positive = a @ a.mT.conj() + jnp.eye(4, dtype=a.dtype)
        (q, r), (values, vectors), (u, s, vh) = jnp.linalg.qr(a), jnp.linalg.eigh(positive), jnp.linalg.svd(a)
        return {
            "solve": jnp.linalg.solve(positive, b),
            "cholesky": jnp.linalg.cholesky(positive),
            "qr": (abs(q), abs(r), q @ r),
            "eigh": (values, abs(vectors)),
            "svd": (s, abs(u), u * s[..., None, :] @ vh),
        }

    complex_pair = normal(4, 4, dtype=float) + 1j * normal(4, 5, dtype=float)[:, :4], normal(4, 2, dtype=complex)
    return jax.jit(lambda *pairs: [factor(*pair) for pair in pairs]), ((normal(2, 4, 4), normal(2, 4, 3)), complex_pair)


MODELS = [transformer, convolutional, random_scan, training, sharded, linear_algebra]
