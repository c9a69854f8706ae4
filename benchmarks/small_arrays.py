"""Eager work on shapes that are new, beside NumPy, and the memory that one row of a large sharded array takes.

python benchmarks/small_arrays.py
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from run import duration, row
from worker import memory

import goarray as ga
import goarray.numpy as xp

NEW_SHAPES: dict[str, Callable[[Any, Any], object]] = {
    "x + 1": lambda lib, x: x + 1,
    "exp(x)": lambda lib, x: lib.exp(x),
    "x.std(axis=0)": lambda lib, x: x.std(axis=0),
    "sort(x, axis=0)": lambda lib, x: lib.sort(x, axis=0),
    "x[x > 0]": lambda lib, x: x[x > 0],
    "x[1:, ::2]": lambda lib, x: x[1:, ::2],
    "x[0] = 1": lambda lib, x: x.__setitem__(0, 1),
    "x.reshape(-1)": lambda lib, x: x.reshape(-1),
    "concat([x, x])": lambda lib, x: lib.concat([x, x]),
    "x.T @ x": lambda lib, x: x.T @ x,
    "zeros_like(x)": lambda lib, x: lib.zeros_like(x),
}


def seconds(work: Callable[..., object], *args: object) -> float:
    begin = time.perf_counter()
    work(*args)
    return time.perf_counter() - begin


def group_means(library: str) -> float:
    """The first time in this process, which has made its arrays and done nothing else."""
    rng, lib = np.random.default_rng(0), np if library == "numpy" else xp
    v, g = lib.asarray(rng.normal(size=5000)), lib.asarray(rng.integers(0, 50, 5000))
    return seconds(lambda: [float(v[g == i].mean()) for i in range(50)])


def in_new_process(*words: str) -> float:
    return float(subprocess.check_output([sys.executable, __file__, *words]))


def row_of_sharded(count: int) -> float:
    """The growth of resident memory when a row of a 1 GB array on 8 devices is read, once its program is compiled."""
    mesh = ga.make_mesh((8,), "x", devices=ga.Client("cpu", device_count=8).devices())
    host = np.broadcast_to(np.arange(count, dtype=np.float32)[:, None], (count, 2**28 // count))
    x = ga.device_put(host, ga.NamedSharding(mesh, ga.P("x")))
    x[0].block_until_ready()
    ga.trim_host_pool()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = memory("VmRSS")
    found = x[5].block_until_ready()
    grown = memory("VmHWM") - before
    assert (np.asarray(found) == 5).all()
    return grown


def main() -> None:
    row("The first time", "NumPy", "goarray", "goarray / NumPy")
    row("---", *["--:"] * 3)
    pairs = [(in_new_process("means", "numpy"), in_new_process("means", "goarray")) for _ in range(15)]
    theirs, ours = map(statistics.median, zip(*pairs, strict=True))
    row("50 group means of 5,000 values", duration(theirs), duration(ours), f"{ours / theirs:.1f}")
    hosts = [np.random.default_rng(rows).normal(size=(rows, 6)) for rows in range(100, 200)]
    for name, work in NEW_SHAPES.items():
        theirs, ours = (statistics.median(seconds(work, lib, lib.asarray(host)) for host in hosts) for lib in (np, xp))
        row(f"`{name}`", duration(theirs), duration(ours), f"{ours / theirs:.1f}")
    print()
    row("A row of a sharded 1 GB array", "Memory that reading it takes")
    row("---", "--:")
    for count in (4096, 256):
        row(f"{2**30 / count / 2**20:g} MB", f"{in_new_process('row', str(count)) / 2**20:.1f} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(group_means(sys.argv[2]) if sys.argv[1] == "means" else row_of_sharded(int(sys.argv[2])))
    else:
        main()
