"""A row of models.py as it is kept in a folder, so that running it needs none of what exported it.

    model.jaxexport       f(weights, *inputs), or f(weights, state, *inputs) where there is a state
    model.onnx            f(*inputs), where ONNX Runtime is a peer
    weights.safetensors   a dict, which may be empty
    state.safetensors     a dict that the call donates. Its first result is the next state
    inputs.safetensors    arrays named 0, 1, ...
    expected.safetensors  the other results, named likewise. They are the second call's, which tests the state
    case.json             a Case

An export returns a tuple, or one array.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open


@dataclasses.dataclass(frozen=True)
class Case:
    tolerance: float  # of the largest error in a float result, over that result's largest magnitude
    peers: Sequence[str] = ("jax",)
    random_weights: bool = False  # whether they stand in for a checkpoint that could not be downloaded

    def save(self, folder: Path) -> None:
        (folder / "case.json").write_text(json.dumps(dataclasses.asdict(self)))

    @staticmethod
    def load(folder: Path) -> "Case":
        return Case(**json.loads((folder / "case.json").read_text()))


@dataclasses.dataclass
class Program:
    """Everything that goes into a folder."""

    case: Case
    export: bytes
    weights: Mapping[str, Any]
    inputs: Sequence[Any]
    expected: Sequence[Any]
    state: Mapping[str, Any] | None = None
    onnx: bytes | None = None


def read(path: Path, put: Callable[[Any], Any] = np.asarray) -> dict[str, Any]:
    """Each array goes through `put` before the next is read, so that two whole copies never exist."""
    import ml_dtypes  # noqa: F401  (gives NumPy its bfloat16)

    opener: Any = safe_open
    with opener(path, "numpy") as file:
        return {name: put(file.get_tensor(name)) for name in list(file.keys())}


def in_order(arrays: Mapping[str, Any]) -> list[Any]:
    return [arrays[str(i)] for i in range(len(arrays))]


def check(results: Sequence[Any], folder: Path) -> float:
    """Return the worst error as Case.tolerance measures it, or raise if the results are wrong."""
    tolerance, worst = Case.load(folder).tolerance, 0.0
    for i, (result, want) in enumerate(zip(results, in_order(read(folder / "expected.safetensors")), strict=True)):
        got = np.asarray(result)
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise AssertionError(f"result {i} is {got.dtype}{list(got.shape)}; want {want.dtype}{list(want.shape)}")
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, f"result {i}")
            continue
        got, want = got.astype(np.float64), want.astype(np.float64)
        error = float(np.abs(got - want).max() / np.abs(want).max())
        if not error <= tolerance:  # NaN fails too
            raise AssertionError(f"result {i} is off by {error:.3g} of its largest value; want at most {tolerance}")
        worst = max(worst, error)
    return worst
