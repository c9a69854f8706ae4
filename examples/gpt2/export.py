"""Exports one decoding step of a GPT-2 model. This is the only part that needs JAX.

    pip install jax flatbuffers huggingface_hub safetensors
    python examples/gpt2/export.py step.jaxexport

The weights are an argument, under their names in the checkpoint, so the file is small.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import checkpoint
import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import load_file

Weights = dict[str, Any]
State = dict[str, Any]


class Config(NamedTuple):
    heads: int
    epsilon: float


def step(config: Config, weights: Weights, state: State, token: Any, key: Any, temperature: Any) -> Any:
    """Read one token. Return the state with its keys and values added, and the token to follow."""
    weights = {name.removeprefix("transformer."): value for name, value in weights.items()}
    position = state["position"]

    def linear(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name: str, x: Any) -> Any:
        scaled = (x - x.mean()) * jax.lax.rsqrt(x.var() + config.epsilon)
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][token] + weights["wpe.weight"][position]
    cache = []
    for i, (keys, values) in enumerate(state["cache"]):
        q, k, v = linear(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x)).reshape(3, config.heads, -1)
        keys = jax.lax.dynamic_update_index_in_dim(keys, k, position, axis=1)
        values = jax.lax.dynamic_update_index_in_dim(values, v, position, axis=1)
        cache.append((keys, values))
        scores = jnp.einsum("htd,hd->ht", keys, q) * q.shape[-1] ** -0.5
        attention = jax.nn.softmax(jnp.where(jnp.arange(keys.shape[1]) <= position, scores, -np.inf))
        x += linear(f"h.{i}.attn.c_proj", jnp.einsum("ht,htd->hd", attention, values).ravel())
        x += linear(f"h.{i}.mlp.c_proj", jax.nn.gelu(linear(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x))))
    logits = weights["wte.weight"] @ norm("ln_f", x)
    noise = jax.random.gumbel(jax.random.fold_in(key, position), logits.shape, logits.dtype)
    return {"cache": cache, "position": position + 1}, jnp.argmax(logits + temperature * noise).astype(np.int32)


def export(config: dict[str, Any], weights: Weights, context: int) -> bytes:
    heads, context = config["n_head"], min(context, config["n_positions"])
    entry = jax.ShapeDtypeStruct((heads, context, config["n_embd"] // heads), np.float32)  # type: ignore[no-untyped-call, unused-ignore]
    state = {"cache": [(entry, entry)] * config["n_layer"], "position": np.int32(0)}
    # Donating the state lets each step write into the cache, instead of copying it.
    exporter = jax.export.export(jax.jit(step, static_argnums=0, donate_argnums=2), platforms=("cpu", "cuda"))
    return bytes(
        exporter(
            Config(config["n_head"], config["layer_norm_epsilon"]),
            weights,
            state,
            np.int32(0),
            jax.random.key(0),
            np.float32(0),
        ).serialize()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default=checkpoint.DEFAULT, help=checkpoint.HELP)
    parser.add_argument("--context", type=int, default=256, help="the most tokens in a text")
    options = parser.parse_args()
    config = json.loads(checkpoint.find(options.model, "config.json").read_text())
    weights = load_file(checkpoint.find(options.model, "model.safetensors"))
    options.file.write_bytes(export(config, weights, options.context))
