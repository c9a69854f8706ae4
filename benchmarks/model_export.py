"""Exports rows of models.py into their folders.

    python benchmarks/model_export.py CACHE NAME ...

The expected values are PyTorch's in float32 for a network, and JAX's for anything else.
"""

import logging
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import models_jax
import numpy as np
from model_case import Case, Program
from safetensors.numpy import save_file
from small_programs import PROGRAMS, Small

import goarray.torch

NETWORK_PEERS = ("jax", "onnxruntime", "torch")
SLOTS = 128  # in the language model's cache


def export(function: Callable[..., Any], *args: Any, donates: bool = False) -> bytes:
    return bytes(jax.export.export(jax.jit(function, donate_argnums=1 if donates else ()))(*args).serialize())


def checkpoint_or_random(build: Callable[[bool], Any]) -> tuple[Any, bool]:
    """Return the module, and whether its weights are random."""
    try:
        return build(True), False
    except OSError as error:
        print(f"The weights will be random, since the download failed: {error}")
        return build(False), True


def network(name: str, *inputs: Any, convert: Callable[..., tuple[bytes, dict[str, Any]]]) -> Program:
    from models_torch import MODULES, torch

    module, random = checkpoint_or_random(MODULES[name])
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    tensors = tuple(map(torch.from_numpy, inputs))
    with torch.no_grad():
        expected = module(*tensors).numpy()
        onnx = torch.onnx.export(module, tensors, verbose=False).model_proto.SerializeToString()
    return Program(Case(1e-4, NETWORK_PEERS, random), *convert(module, *tensors), inputs, [expected], onnx=onnx)


def from_pytorch(module: Any, *inputs: Any) -> tuple[bytes, dict[str, Any]]:
    exported = goarray.torch.export(module, inputs, check=False)  # the benchmark checks every runtime itself
    return exported.data, exported.weights


def as_keras_would(module: Any, image: Any) -> tuple[bytes, dict[str, Any]]:
    arrays = {name: value.numpy() for name, value in module.model.state_dict().items() if value.ndim}
    weights = {name: x.transpose(2, 3, 1, 0) if x.ndim == 4 else x.T for name, x in arrays.items()}
    return export(models_jax.mobilenet_v2, weights, image.numpy()), weights


def minilm(name: str, batch: int) -> Program:
    mask = (np.arange(128) < 120 - 8 * np.arange(batch)[:, None]).astype(np.int64)  # each sentence has some padding
    tokens = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    return network(name, tokens, mask, convert=from_pytorch)


def classifier(name: str, channels_last: bool = False) -> Program:
    image = np.random.default_rng(0).standard_normal((1, 224, 224, 3) if channels_last else (1, 3, 224, 224), "f4")
    return network(name, image, convert=as_keras_would if channels_last else from_pytorch)


def smollm2(_name: str, prefill: bool) -> Program:
    from models_torch import PROMPT, prompt, smollm2, torch

    def narrow(tensor: Any) -> Any:
        return tensor.detach().numpy().astype(jax.numpy.bfloat16)

    model, random = checkpoint_or_random(smollm2)
    with torch.no_grad():
        output = model.float()(prompt())
    begin, end = (0, PROMPT) if prefill else (PROMPT, PROMPT + 1)
    cache = {
        f"{i}.{part}": np.pad(narrow(getattr(layer, part)[0, :, :begin]), [(0, 0), (0, SLOTS - begin), (0, 0)])
        for i, layer in enumerate(output.cache.layers)
        for part in ("keys", "values")
    }
    weights = {name: narrow(value) for name, value in model.named_parameters()}
    inputs = prompt()[:, begin:end].numpy().astype(np.int32), np.int32(begin)
    data = export(partial(models_jax.llama, model.config), weights, cache, *inputs, donates=True)
    expected = output.logits[:, end - 1 : end].numpy()
    return Program(Case(0.05, ("jax", "torch"), random), data, weights, inputs, [expected], cache)


def stiff_ode(_name: str) -> Program:
    os.environ["EQX_ON_ERROR"] = "nan"  # by default diffrax raises errors through a callback, which cannot be exported
    weights, start = {"rates": np.array([0.04, 3e7, 1e4])}, np.array([1.0, 0, 0])
    with jax.enable_x64(True):
        expected = jax.jit(models_jax.robertson)(weights, start)
        return Program(Case(1e-6), export(models_jax.robertson, weights, start), weights, [start], expected)


def small(program: Small) -> Program:
    random = np.random.default_rng(0)
    weights = {name: spec.draw(random) for name, spec in program.weights.items()}
    inputs = [spec.draw(random) for spec in program.inputs]
    state = {"x": inputs.pop(0)} if program.donates else None

    def function(weights: dict[str, Any], *args: Any) -> tuple[Any, ...]:
        results = jax.tree.leaves(program.function(*jax.tree.leaves(args), **weights))
        return ({"x": results[0]}, *results[1:]) if state else tuple(results)

    args = [weights, state, *inputs] if state else [weights, *inputs]
    with jax.enable_x64(program.x64):
        expected = jax.jit(function)(*args)
        if state:
            expected = jax.jit(function)(weights, expected[0], *inputs)[1:]
        data = export(function, *args, donates=program.donates)
    return Program(Case(program.tolerance, program.peers), data, weights, inputs, expected, state)


MODELS: dict[str, Callable[[str], Program]] = {
    "minilm-1x128": partial(minilm, batch=1),
    "minilm-8x128": partial(minilm, batch=8),
    "resnet18": classifier,
    "mobilenetv2": classifier,
    "mobilenetv2-channels-last": partial(classifier, channels_last=True),
    "smollm2-token": partial(smollm2, prefill=False),
    "smollm2-prefill": partial(smollm2, prefill=True),
    "stiff-ode": stiff_ode,
}


def write(program: Program, folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    (folder / "model.jaxexport").write_bytes(program.export)
    if program.onnx:
        (folder / "model.onnx").write_bytes(program.onnx)
    inputs, expected = ({str(i): x for i, x in enumerate(arrays)} for arrays in (program.inputs, program.expected))
    for name, arrays in {
        "weights": program.weights,
        "state": program.state,
        "inputs": inputs,
        "expected": expected,
    }.items():
        if arrays is not None:
            save_file({key: np.asarray(x, order="C") for key, x in arrays.items()}, folder / f"{name}.safetensors")
    program.case.save(folder)  # last, since it marks the folder as complete


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)  # the exporters raise many among themselves
    for name in sys.argv[2:]:
        print(f"Exporting {name}", flush=True)
        write(MODELS[name](name) if name in MODELS else small(PROGRAMS[name]), Path(sys.argv[1], name))
