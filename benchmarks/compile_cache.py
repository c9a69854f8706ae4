"""Times compiling programs of a thousand operations, and loading them from the cache on disk.

Each time runs up to the program's first result, and each compilation has a client of its own.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable

import numpy as np

import goarray as ga

TENSOR = "tensor<32x32xf32>"
ARITHMETIC = ("add", "multiply", "maximum", "subtract")
UNARY = ("tanh", "negate", "abs", "sine")


def chain(seed: int, operation: Callable[[int], str]) -> str:
    lines = [f"%x0 = stablehlo.constant dense<{seed}.5> : {TENSOR}"]
    for i in range(1000):
        op = operation(i)
        operands = f"%x{i} : " if op in UNARY else f"%x{i}, %in : ({TENSOR}, {TENSOR}) -> "
        lines.append(f"%x{i + 1} = stablehlo.{op} {operands}{TENSOR}")
    return "\n".join([f"func.func @main(%in: {TENSOR}) -> {TENSOR} {{", *lines, f"return %x1000 : {TENSOR} }}"])


def layers(seed: int, depth: int = 20) -> str:
    """Equal layers, each a matrix product and elementwise operations. They compile to one kernel."""
    return chain(seed, lambda i: "dot" if i % depth == 0 else ARITHMETIC[i % 4])


def unequal_layers(seed: int) -> str:
    """Fifty layers that each compile to a kernel of their own."""
    ops = np.random.default_rng(seed).choice(ARITHMETIC * 3 + UNARY, 1000)
    return chain(seed, lambda i: "dot" if i % 20 == 0 else ops[i])


PROGRAMS: dict[str, Callable[[int], str]] = {
    "50 equal layers": layers,
    "50 unequal layers": unequal_layers,
    "250 equal layers": lambda seed: layers(seed, 4),
    "elementwise only": lambda seed: layers(seed, 1000),
}


def seconds_to_result(text: str) -> float:
    with ga.Client("cpu") as client:
        begin = time.perf_counter()
        ga.compile(text, client=client)(np.zeros((32, 32), np.float32))[0].block_until_ready()
        return time.perf_counter() - begin


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, program in PROGRAMS.items():
            times = []
            for text in map(program, range(5)):
                os.environ.pop("GOARRAY_CACHE_DIR", None)
                uncached = seconds_to_result(text)
                os.environ["GOARRAY_CACHE_DIR"] = folder
                times.append((uncached, seconds_to_result(text), seconds_to_result(text)))
            plain, miss, hit = (statistics.median(column) * 1e3 for column in zip(*times, strict=True))
            print(f"{name}: compile {plain:.0f} ms, miss {miss:.0f} ms, hit {hit:.1f} ms, ratio {plain / hit:.1f}")
