"""Times reading, repairing and writing a program, beside the compilation that follows.

A program is taken as far as the plugin, and no further, by giving it more devices than it needs.
"""

import importlib
import statistics
import time
from typing import Any

import numpy as np

import goarray as ga

jax, jnp = importlib.import_module("jax"), importlib.import_module("jax.numpy")

SIZES = (1_000, 10_000, 100_000)
COMPILED = 10_000


def layer(x: Any, w: Any, at: Any) -> Any:
    """A little of everything that a repair looks at."""
    x = jax.nn.softmax(x @ w * 0.3) / 3 + 1
    row = jax.lax.dynamic_slice(x, (at // 2, at), (1, 8))
    return jnp.maximum(x.at[at].add(row[0]), jnp.pad(x[1:], ((1, 0), (0, 0))))


def programs(operations: int, devices: int) -> dict[str, bytes]:
    x, at = np.ones((8, 8), np.float32), np.int32(1)
    depth = operations // jax.jit(layer).lower(x, x, at).as_text().count("stablehlo.")

    def model(x: Any, w: Any, at: Any) -> Any:
        for _ in range(depth):
            x = layer(x, w, at)
        return x

    rows = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()[:devices]), "a"), jax.P("a"))
    export = jax.export.export(jax.jit(model, in_shardings=(rows, None, None)))(x, x, at)
    return {"text": export.mlir_module().encode(), "bytecode": export.mlir_module_serialized}


def seconds(code: bytes, client: ga.Client, *, to_the_end: bool) -> float:
    begin = time.perf_counter()
    try:
        ga.compile(code, client=client, devices=None if to_the_end else client.devices())
    except ValueError as error:
        if "but 3 were given" not in str(error):
            raise
    return time.perf_counter() - begin


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 2)
    with ga.Client("cpu", device_count=3) as client:
        for devices in (1, 2):
            made = {size: programs(size, devices) for size in SIZES}
            for form in ("text", "bytecode"):
                ours = {
                    n: statistics.median(seconds(made[n][form], client, to_the_end=False) for _ in range(3))
                    for n in SIZES
                }
                whole = seconds(made[COMPILED][form], client, to_the_end=True)
                times = ", ".join(f"{n:,} operations {ours[n] * 1e3:.0f} ms" for n in SIZES)
                added = ours[COMPILED] / (whole - ours[COMPILED])
                print(f"{form} on {devices}: {times}; compiling {whole:.1f} s, {added:.1%} added")
