"""The models of models.py that are written in JAX."""

import importlib
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Arrays = dict[str, Any]


def mobilenet_v2(weights: Arrays, image: Any) -> tuple[Any]:
    """As Keras and Flax have it: channels last, HWIO kernels, and batch norms unfolded. The names are timm's."""

    def layer(x: Any, conv: str, norm: str, stride: int = 1, linear: bool = False) -> Any:
        kernel = weights[f"{conv}.weight"]
        padding, groups = [(len(kernel) // 2,) * 2] * 2, x.shape[-1] // kernel.shape[2]
        x = lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=groups
        )
        scale = lax.rsqrt(weights[f"{norm}.running_var"] + 1e-5) * weights[f"{norm}.weight"]
        x = (x - weights[f"{norm}.running_mean"]) * scale + weights[f"{norm}.bias"]
        return x if linear else jax.nn.relu6(x)

    x = layer(image, "conv_stem", "bn1", 2)
    x = layer(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    x = layer(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2", linear=True)
    for stage, (blocks, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)], 1):
        for block in range(blocks):
            at = f"blocks.{stage}.{block}"
            y = layer(x, f"{at}.conv_pw", f"{at}.bn1")
            y = layer(y, f"{at}.conv_dw", f"{at}.bn2", 1 if block else stride)
            y = layer(y, f"{at}.conv_pwl", f"{at}.bn3", linear=True)
            x = x + y if block else y
    x = layer(x, "conv_head", "bn2").mean((1, 2))
    return (x @ weights["classifier.weight"] + weights["classifier.bias"],)


def llama(config: Any, weights: Arrays, cache: Arrays, tokens: Any, position: Any) -> tuple[Arrays, Any]:
    """Write (1, count) tokens into the cache from `position` on, and return it with the last token's logits.

    The weights are as in the checkpoint, so matrices are (out, in). The cache has `N.keys` and `N.values` for
    each layer, of shape (key heads, slots, head size). Norms and softmax are computed in float32.
    """
    count, (heads, slots, size) = tokens.shape[1], cache["0.keys"].shape
    positions = position + jnp.arange(count)
    angles = positions[:, None] * config.rope_parameters["rope_theta"] ** (-jnp.arange(0, size, 2) / size)
    visible = jnp.arange(slots) <= positions[:, None]

    def norm(x: Any, name: str) -> Any:
        wide = x.astype(jnp.float32)
        wide *= lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + config.rms_norm_eps)
        return wide.astype(x.dtype) * weights[f"model.{name}.weight"]

    def linear(x: Any, name: str) -> Any:
        return x @ weights[f"model.{name}.weight"].T

    def rotate(x: Any) -> Any:
        (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)

    x, written = weights["model.embed_tokens.weight"][tokens[0]], {}
    for i in range(config.num_hidden_layers):
        at = f"layers.{i}"
        y = norm(x, f"{at}.input_layernorm")
        q, k, v = (linear(y, f"{at}.self_attn.{p}_proj").reshape(count, -1, size).swapaxes(0, 1) for p in "qkv")
        k = written[f"{i}.keys"] = lax.dynamic_update_slice_in_dim(cache[f"{i}.keys"], rotate(k), position, 1)
        v = written[f"{i}.values"] = lax.dynamic_update_slice_in_dim(cache[f"{i}.values"], v, position, 1)
        scores = jnp.einsum("hgtd,hsd->hgts", rotate(q).reshape(heads, -1, count, size), k).astype(jnp.float32)
        shares = jax.nn.softmax(jnp.where(visible, scores * size**-0.5, -jnp.inf)).astype(x.dtype)
        x += linear(jnp.einsum("hgts,hsd->thgd", shares, v).reshape(count, -1), f"{at}.self_attn.o_proj")
        y = norm(x, f"{at}.post_attention_layernorm")
        x += linear(
            jax.nn.silu(linear(y, f"{at}.mlp.gate_proj")) * linear(y, f"{at}.mlp.up_proj"), f"{at}.mlp.down_proj"
        )
    return written, linear(norm(x[-1:], "norm"), "embed_tokens")[None].astype(jnp.float32)


def robertson(weights: Arrays, start: Any) -> tuple[Any, ...]:
    """Robertson's stiff kinetics, by an implicit method. Each species is a result, since their scales differ widely."""
    diffrax: Any = importlib.import_module("diffrax")

    def change(_time: Any, y: Any, rates: Any) -> Any:
        decay, pairing, recovery = rates[0] * y[0], rates[1] * y[1] ** 2, rates[2] * y[1] * y[2]
        return jnp.stack([recovery - decay, decay - recovery - pairing, pairing])

    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(change),
        diffrax.Kvaerno5(),
        t0=0.0,
        t1=1e4,
        dt0=1e-4,
        y0=start,
        args=weights["rates"],
        saveat=diffrax.SaveAt(ts=10.0 ** jnp.arange(-4, 4)),
        stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-10),
    )
    return tuple(solution.ys.T)
