"""Generates text from the file that export.py wrote, with no JAX.

pip install huggingface_hub "tokenizers>=1"
python examples/gpt2/generate.py step.jaxexport "The capital of France is"
"""

import argparse
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import checkpoint
import numpy as np

import goarray as ga


def generate(
    step: ga.Exported, weights: dict[str, Any], prompt: list[int], count: int, temperature: float = 0, seed: int = 0
) -> Iterator[int]:
    """Yield the tokens that follow a prompt. At temperature 0 each is the likeliest."""
    (_, layout, *_), _ = step.parameters
    entry = layout["cache"][0][0]
    if not prompt or len(prompt) + count > entry.shape[1]:
        raise ValueError(f"got {len(prompt)} + {count} tokens; want a prompt, and at most {entry.shape[1]} in all")
    empty = np.zeros(entry.shape, entry.dtype)
    state = {"cache": [(empty, empty) for _ in layout["cache"]], "position": 0}
    key = np.array([0, seed], np.uint32)  # the data of jax.random.key(seed)
    for token in prompt[:-1]:
        state, _ = step(weights, state, token, key, temperature)
    token = prompt[-1]
    for _ in range(count):
        state, token = step(weights, state, token, key, temperature)
        yield int(token)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--model", default=checkpoint.DEFAULT, help=checkpoint.HELP)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    tokenizers = importlib.import_module("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(str(checkpoint.find(options.model, "tokenizer.json"))).compile()
    step, weights = ga.load_exported(options.file), ga.load(checkpoint.find(options.model, "model.safetensors"))
    assert isinstance(weights, dict)  # and not the one array of a .npy file
    prompt = tokenizer.encode(options.prompt).ids
    pieces = tokenizer.decode_stream(skip_special_tokens=False)  # a character may span tokens
    print(options.prompt, end="")
    for token in generate(step, weights, prompt, options.tokens, options.temperature, options.seed):
        print(pieces.step(token) or "", end="", flush=True)
    print()
