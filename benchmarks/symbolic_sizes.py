"""Times a call of an export with symbolic sizes, at sizes that it has seen, beside the same function's static export.

    python benchmarks/symbolic_sizes.py

The two take turns of 2,000 calls. A time is the median of the turns, and "More" the median difference of neighbours.
"""

import importlib
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from run import row

import goarray as ga

jax: Any = importlib.import_module("jax")
TARGET, CALLS, TURNS = 3, 2000, 41  # the target is in microseconds


def layer(weights: Any, x: Any, mask: Any) -> Any:
    return (x * mask[..., None]).sum(1) * weights


def loaded(sizes: str) -> Callable[..., Any]:
    b, n = jax.export.symbolic_shape(sizes)
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(4,), (b, n, 4), (b, n)]]
    return ga.load_exported(jax.export.export(jax.jit(layer))(*types).serialize(), bind=(np.ones(4, np.float32),))


def main() -> None:
    models, hosts = (loaded("2, 3"), loaded("b, n")), [np.ones((2, 3, 4), np.float32), np.ones((2, 3), np.float32)]
    row("Arguments", "Static, µs", "Symbolic", "More", "Target")
    row("---", *["--:"] * 4)
    for name, args in {"Arrays": ga.device_put(hosts), "NumPy's": hosts}.items():
        calls = [partial(model, *args) for model in models]
        if any(call().tolist() != [[3] * 4] * 2 for call in calls):
            raise SystemExit("FAILED: wrong values")
        turns = np.array([[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(TURNS)]) / CALLS * 1e6
        figures = [*np.median(turns, axis=0), statistics.median(turns[:, 1] - turns[:, 0])]
        row(name, *(f"{figure:.1f}" for figure in figures), TARGET)


if __name__ == "__main__":
    main()
