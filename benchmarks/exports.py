"""Times an exported GPT-2 in goarray and in JAX, each with its compilation cache warm.

    python benchmarks/exports.py [--rounds N] [--model FOLDER]

Each process loads the export and the weights, and decodes with a donated cache. They take
turns. The weights are random, unless a folder has a config.json and a model.safetensors.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from run import ENVIRONMENT, HERE, LIBRARIES, duration, row

import goarray as ga

Model = tuple[dict[str, Any], dict[str, Any]]  # a config and weights


def random_model(layers: int, width: int, vocabulary: int, scale: float = 0.02) -> Model:
    shapes: dict[str, tuple[int, ...]] = {"wte.weight": (vocabulary, width), "wpe.weight": (1024, width)}
    norms = ["ln_f"]
    for i in range(layers):
        norms += [f"h.{i}.ln_1", f"h.{i}.ln_2"]
        for name, rows, columns in [
            ("attn.c_attn", 1, 3),
            ("attn.c_proj", 1, 1),
            ("mlp.c_fc", 1, 4),
            ("mlp.c_proj", 4, 1),
        ]:
            shapes |= {
                f"h.{i}.{name}.weight": (rows * width, columns * width),
                f"h.{i}.{name}.bias": (columns * width,),
            }
    shapes |= {f"{name}.{part}": (width,) for name in norms for part in ("weight", "bias")}
    random = np.random.default_rng(0)
    weights = {f"transformer.{name}": random.standard_normal(s, np.float32) * scale for name, s in shapes.items()}
    heads = max(width // 64, 2)
    return {
        "n_layer": layers,
        "n_embd": width,
        "n_head": heads,
        "n_positions": 1024,
        "layer_norm_epsilon": 1e-5,
    }, weights


def prepare(model: Model, folder: Path) -> None:
    sys.path.insert(0, str(HERE.parent / "examples" / "gpt2"))
    (folder / "step.jaxexport").write_bytes(importlib.import_module("export").export(*model, 256))
    ga.save(folder / "model.safetensors", model[1])
    (folder / "config.json").write_text(json.dumps(model[0]))


def measure(library: str, folder: Path) -> dict[str, Any]:
    environment = ENVIRONMENT | {
        "GOARRAY_CPU_DEVICES": "1",
        "JAX_NUM_CPU_DEVICES": "1",
        "GOARRAY_CACHE_DIR": str(folder / "goarray"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
    }
    begin = time.time()
    command = [sys.executable, str(HERE / "export_worker.py"), library, str(folder)]
    figures: dict[str, Any] = json.loads(subprocess.check_output(command, env=environment))
    return figures | {"start": figures["start"] - begin}


def compare(name: str, model: Model, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepare(model, Path(folder))
        turns = [[measure(library, Path(folder)) for library in LIBRARIES] for _ in range(1 + rounds)]
    if turns[0][0]["token"] != turns[0][1]["token"]:
        raise AssertionError(f"{name}: the libraries disagree: {turns[0]}")
    del turns[0]  # it filled the caches
    for key, case, target in [
        ("start", "process start to first result", 2),
        ("peak", "peak memory", 1),
        ("step", "a token, in steady state", ""),
    ]:
        theirs, ours = (statistics.median(turn[i][key] for turn in turns) for i in (0, 1))
        ratio = statistics.median(turn[0][key] / turn[1][key] for turn in turns)
        cells = (f"{value / 2**20:.0f} MB" if key == "peak" else duration(value) for value in (theirs, ours))
        row(f"{name}: {case}", *cells, f"{ratio:.2f}", target)


def overhead() -> None:
    """What nesting adds to a call, on a function so small that the call is all of it."""
    import jax

    row("Call with nested arguments and results", "JAX's jit", "Exported", "Executable", "Exported / Executable")
    row("---", *["--:"] * 4)
    for count in (1, 100):
        tree = {f"layer{i}": {"w": np.ones(4, np.float32)} for i in range(count)}
        jitted = jax.jit(lambda tree: jax.tree.map(lambda x: x + x, tree))
        exported = ga.load_exported(bytes(jax.export.export(jitted)(tree).serialize()))
        placed = ga.device_put(tree)
        calls = [(jitted, [jax.device_put(tree)]), (exported, [placed]), (exported.executable, jax.tree.leaves(placed))]
        turns = [[seconds_a_call(*call, 2000 // count) for call in calls] for _ in range(25)]
        medians = (duration(statistics.median(samples)) for samples in zip(*turns, strict=True))
        row(f"{count} array{'s' * (count > 1)}", *medians, f"{statistics.median(t[1] / t[2] for t in turns):.2f}")


def seconds_a_call(function: Any, args: Any, count: int) -> float:
    begin = time.perf_counter()
    for _ in range(count):
        function(*args)
    return (time.perf_counter() - begin) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, help="processes for each library and model")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="a GPT-2 checkpoint, in place of the large model")
    options = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = ENVIRONMENT["JAX_PLATFORMS"]
    row("Case", "JAX", "goarray", "JAX / goarray", "Target")
    row("---", *["--:"] * 4)
    compare("GPT-2, 2 million weights", random_model(6, 128, 4096), options.rounds)
    if options.model:
        weights = ga.device_get(ga.load(options.model / "model.safetensors", progress=False))
        compare("the checkpoint", (json.loads((options.model / "config.json").read_text()), weights), options.rounds)
    else:
        compare("GPT-2, 82 million weights", random_model(6, 768, 50257), options.rounds)
    print()
    overhead()


if __name__ == "__main__":
    main()
