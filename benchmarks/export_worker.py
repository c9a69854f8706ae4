"""One process of exports.py. It imports only what a user of each library would."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def load(library: str, folder: Path) -> tuple[Any, Any, Any, Any]:
    """Return the step, its weights, a PRNG key, and the library's device_put."""
    export, checkpoint = folder / "step.jaxexport", folder / "model.safetensors"
    data = np.zeros(2, np.uint32)
    if library == "goarray":
        import goarray as ga

        return ga.load_exported(export), ga.load(checkpoint, progress=False), ga.device_put(data), ga.device_put
    import jax
    from safetensors.numpy import load_file

    step = jax.jit(jax.export.deserialize(bytearray(export.read_bytes())).call, donate_argnums=1)
    return step, jax.device_put(load_file(checkpoint)), jax.random.wrap_key_data(jax.device_put(data)), jax.device_put


def main(library: str, folder: Path) -> None:
    step, weights, key, put = load(library, folder)
    config = json.loads((folder / "config.json").read_text())
    shape = config["n_head"], 256, config["n_embd"] // config["n_head"]
    cache = [(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in range(config["n_layer"])]
    state, token, temperature = put(({"cache": cache, "position": np.int32(0)}, np.int32(464), np.float32(0)))
    tokens, ends = [], []
    for _ in range(40):
        state, token = step(weights, state, token, key, temperature)
        tokens.append(int(token))
        ends.append(time.time())
    # Unlike getrusage, this does not count the parent's memory at the fork.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    print(json.dumps({"start": ends[0], "step": np.median(np.diff(ends[8:])), "peak": peak, "token": tokens[0]}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
