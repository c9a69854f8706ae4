"""Turns a torch.nn.Module into one file that takes any batch size, and checks it against PyTorch.

    pip install "goarray[torch]"
    python examples/from_pytorch.py FOLDER

Afterwards this needs neither PyTorch nor JAX:

    python -m goarray run FOLDER/model.goarray FOLDER/x.npy
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import goarray as ga
from goarray.torch import export


def classifier() -> Any:
    module = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(2)),
        nn.Linear(49, 16),
        nn.TransformerEncoderLayer(16, nhead=2, dim_feedforward=32, batch_first=True),
        *(nn.Flatten(), nn.Linear(128, 10), nn.Softmax(-1)),
    )
    module(torch.randn(8, 3, 16, 16))  # gives the batch norm statistics of its own
    return module.eval()


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    module, batch = classifier(), {0: torch.export.Dim("b")}
    export(module, (torch.randn(2, 3, 16, 16),), dynamic_shapes=(batch,), path=folder / "model.goarray")

    x = torch.randn(5, 3, 16, 16)
    ga.save(folder / "x.npy", x.numpy())
    y = ga.load_exported(folder / "model.goarray")(x.numpy())
    np.testing.assert_allclose(y, module(x).detach().numpy(), rtol=1e-4, atol=1e-6)
    print("matches PyTorch")
