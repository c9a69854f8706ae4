"""One process of models.py: one library on one row. It imports only what a user of that library would.

    python benchmarks/model_worker.py LIBRARY FOLDER

It answers in lines of JSON: the seconds that compiling took, once it is ready; the time of a call, for each
line of input, which says for how many seconds to keep calling; and at the end its peak memory and its error.
"""

import functools
import gc
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from model_case import Case, check, in_order, read

CORES = len(os.sched_getaffinity(0))
Step = Callable[[], Any]  # makes one call, and waits for its result or sequence of results
Loaded = tuple[Callable[[], Step], float]  # what makes a Step from the first state, and the seconds spent compiling


def first_step(function: Any, folder: Path, load: Callable[[Path], dict[str, Any]], wait: Any) -> Step:
    """Call an export that has its weights already, and hand each call the state that the last one returned."""
    inputs = in_order(load(folder / "inputs.safetensors"))
    if not (folder / "state.safetensors").exists():
        return lambda: wait(function(*inputs))
    state = load(folder / "state.safetensors")

    def step() -> Any:
        nonlocal state
        state, *results = wait(function(state, *inputs))
        return results

    return step


def with_goarray(folder: Path) -> Loaded:
    import goarray as ga

    load: Any = functools.partial(ga.load, progress=False)
    ga.devices()  # starting the client is no part of compiling
    weights = load(folder / "weights.safetensors")
    begin = time.perf_counter()
    function = ga.load_exported(folder / "model.jaxexport", bind=(weights,))
    return lambda: first_step(function, folder, load, ga.block_until_ready), time.perf_counter() - begin


def with_jax(folder: Path) -> Loaded:
    jax: Any = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)  # or 64-bit arguments would be narrowed
    jax.devices()
    load = functools.partial(read, put=lambda x: jax.device_put(x).block_until_ready())
    weights = load(folder / "weights.safetensors")
    begin = time.perf_counter()
    export = jax.export.deserialize(bytearray((folder / "model.jaxexport").read_bytes()))
    shapes, _ = export.in_tree.unflatten([jax.ShapeDtypeStruct(x.shape, x.dtype) for x in export.in_avals])
    jitted = jax.jit(export.call, donate_argnums=1 if (folder / "state.safetensors").exists() else ())
    function = functools.partial(jitted.lower(*shapes).compile(), weights)
    return lambda: first_step(function, folder, load, jax.block_until_ready), time.perf_counter() - begin


def with_onnxruntime(folder: Path) -> Loaded:
    runtime: Any = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = runtime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    inputs = in_order(read(folder / "inputs.safetensors"))
    feed = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: lambda: session.run(None, feed), 0


def with_torch(folder: Path) -> Loaded:
    from models_torch import MODULES, torch

    torch.set_num_threads(CORES)
    module = MODULES[folder.name](not Case.load(folder).random_weights)
    inputs = in_order(read(folder / "inputs.safetensors", torch.tensor))
    return lambda: torch.inference_mode()(lambda: module(*inputs)), 0


def with_numpy(folder: Path) -> Loaded:
    """NumPy is a peer in sorting only."""
    (x,) = in_order(read(folder / "inputs.safetensors"))
    function = functools.partial(np.argsort, stable=True) if folder.name.startswith("argsort") else np.sort
    return lambda: lambda: function(x), 0


LIBRARIES = {
    "goarray": with_goarray,
    "jax": with_jax,
    "onnxruntime": with_onnxruntime,
    "torch": with_torch,
    "numpy": with_numpy,
}


def seconds_a_call(step: Step, duration: float) -> float:
    marks = [time.perf_counter()]
    while len(marks) < 2 or marks[-1] - marks[0] < duration:
        step()
        marks.append(time.perf_counter())
    return float(statistics.median(np.diff(marks)))


def answer(value: object) -> None:
    """Thread pools spin for a while after their work. Wait that out, or it would slow the next library's turn."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            break
    print(json.dumps(value), flush=True)


def main(library: str, folder: Path) -> None:
    start, compile_seconds = LIBRARIES[library](folder)
    step = start()
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of loading and compiling
    step()
    answer(compile_seconds)
    for line in sys.stdin:
        answer(seconds_a_call(step, float(line)))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    if library == "goarray" and (strays := {"jax", "torch"} & sys.modules.keys()):
        raise AssertionError(f"goarray's process imported {strays}")
    step = start()
    step()
    results = step()
    answer([peak, check(results if isinstance(results, tuple | list) else [results], folder)])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
