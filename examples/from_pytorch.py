"""Turns a torch.nn.Module into files that goarray runs, and checks them against PyTorch.

    pip install "torch<2.13" torchax jax flatbuffers absl-py
    python examples/from_pytorch.py FOLDER

Afterwards this needs neither PyTorch nor JAX:

    python -m goarray run FOLDER/model.jaxexport FOLDER/weights.safetensors FOLDER/x.npy
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import goarray as ga

torch: Any = importlib.import_module("torch")
torchax: Any = importlib.import_module("torchax")
torchax_export: Any = importlib.import_module("torchax.export")


def convert(module: Any, *inputs: Any) -> tuple[bytes, dict[str, Any]]:
    """Return an export of `f(weights, *inputs)`, and the weights by their names in the module."""
    program = torch.export.export(module.eval(), inputs)
    torchax.default_env()  # registers its operations
    names, values, function = torchax_export.exported_program_to_jax(program, export_raw=True)
    names = [*names, *program.graph_signature.lifted_tensor_constants]  # tensors that are plain attributes
    weights = {name: value.detach().numpy() for name, value in zip(names, values, strict=True)}

    def model(weights: dict[str, Any], *inputs: Any) -> Any:
        results = function([weights[name] for name in names], inputs)
        return results[0] if len(results) == 1 else results

    with jax.enable_x64(True):  # or int64 inputs, such as token ids, would become int32
        exported = jax.export.export(jax.jit(model))(weights, *(x.numpy() for x in inputs))
    return bytes(exported.serialize()), weights


def classifier() -> Any:
    nn = torch.nn
    module = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(2)),
        nn.Linear(49, 16),
        nn.TransformerEncoderLayer(16, nhead=2, dim_feedforward=32, batch_first=True),
        *(nn.Flatten(), nn.Linear(128, 10), nn.Softmax(-1)),
    )
    module(torch.randn(8, 3, 16, 16))  # gives the batch norm statistics of its own
    return module


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    module, x = classifier(), torch.randn(2, 3, 16, 16)
    export, weights = convert(module, x)
    (folder / "model.jaxexport").write_bytes(export)
    ga.save(folder / "weights.safetensors", weights)
    ga.save(folder / "x.npy", x.numpy())

    y = ga.load_exported(folder / "model.jaxexport")(ga.load(folder / "weights.safetensors"), x.numpy())
    np.testing.assert_allclose(y, module(x).detach().numpy(), rtol=1e-4, atol=1e-6)
    print("matches PyTorch")
