"""Times goarray and JAX on one GPU, in two processes that take turns, beside what its link can do.

python benchmarks/gpu.py [WORD ...]

Words select the cases whose names contain one. docs/performance.md has the method.
"""

import contextlib
import ctypes
import importlib.util
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE
from typing import Any

import cases
import numpy as np
from cases import Setting, Work
from libraries import Library
from run import ENVIRONMENT, Samples, row
from worker import time_batch

BYTES = 4 * cases.SIDE**2
UP, DOWN = "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2"
ON_THE_GPU = {"GOARRAY_PLATFORM": "cuda", "JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def reading(s: Setting, *, cold: bool = False) -> Work:
    host = cases.square(s)
    x, same = s.lib.put(host), s.lib.module.jit(lambda x: x + 0)

    def fresh() -> Any:  # no host value is cached in it
        if cold:
            s.lib.empty_pool()
        return same(x).block_until_ready()

    return Work(np.asarray, host, fresh)


def shared(name: str, limit: str | None = None) -> tuple[str, tuple[cases.Prepare, str | None]]:
    return name, (cases.CASES[name].prepare, limit)


# How each case is prepared, and the driver's copy that bounds it.
CASES = dict(
    [
        shared("put 64 B"),
        shared("round trip of 64 B"),
        shared("compiled call, 1 in and 1 out"),
        shared("compiled call, NumPy in and out"),
        shared("compiled call, 100 in and 100 out"),
        shared("cached jit call"),
        shared("eager a + b"),
        shared("call with one host callback"),
        ("put 4 MB", (lambda s: cases.putting(s, cases.source(1 << 20)), None)),
        shared("put 256 MB", UP),
        shared("put 256 MB, transposed", UP),
        shared("put 256 MB into an empty pool", UP),
        ("read 256 MB", (reading, DOWN)),
        ("read 256 MB into an empty pool", (lambda s: reading(s, cold=True), DOWN)),
        shared("linalg: solve of 512 x 512"),
    ]
)


def serve(library: str) -> None:
    """For each line of input, time a batch of the case that it names."""
    lib, current, count = Library(library), None, 1
    for name in map(str.strip, sys.stdin):
        if name != current:
            current, work = name, CASES[name][0](Setting(lib, 1, Path()))
            if not np.array_equal(np.asarray(work.run(*([work.fresh()] if work.fresh else []))), work.expected):
                raise SystemExit(f"{library} gives wrong values for {name}")
            count = 1 if CASES[name][1] else max(1, int(0.02 / time_batch(work, 20)))
        print(time_batch(work, count), flush=True)


def link() -> Callable[[str], float]:
    """Return what times one copy of 256 MB between the GPU and memory that the driver has pinned."""
    driver, context, host, device = ctypes.CDLL("libcuda.so.1"), *(ctypes.c_void_p() for _ in range(3))
    size = ctypes.c_size_t(BYTES)

    def call(function: str, *args: object) -> None:
        if status := getattr(driver, function)(*args):
            raise SystemExit(f"{function} returned {status}")

    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuMemAllocHost_v2", ctypes.byref(host), size)
    call("cuMemAlloc_v2", ctypes.byref(device), size)

    def copy(function: str) -> float:
        begin = time.perf_counter()
        call(function, *((device, host) if function == UP else (host, device)), size)
        return time.perf_counter() - begin

    return copy


def main(words: list[str]) -> None:
    has_jax = any(importlib.util.find_spec(f"jax_cuda{major}_plugin") for major in (12, 13))
    libraries = ["goarray", "jax"] if has_jax else ["goarray"]
    copy = link()
    print(f"{len(os.sched_getaffinity(0))} cores{'' if has_jax else '; JAX has no CUDA plugin here'}\n")
    row("Case", "JAX", "goarray", "JAX / goarray", "Limit", "goarray / limit")
    row("---", *["--:"] * 5)
    with contextlib.ExitStack() as stack:
        workers: list[Any] = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, __file__, "--serve", library],
                    env=ENVIRONMENT | ON_THE_GPU,
                    stdin=PIPE,
                    stdout=PIPE,
                    text=True,
                    bufsize=1,
                )
            )
            for library in libraries
        ]
        for name, (_, direction) in CASES.items():
            if words and not any(word in name for word in words):
                continue
            ours, theirs, limit = (Samples([], []) for _ in range(3))
            for _ in range(9 if direction else 25):
                for process, samples in zip(workers, (ours, theirs), strict=False):
                    process.stdin.write(f"{name}\n")
                    samples.seconds.append(float(process.stdout.readline() or sys.exit(f"{name} failed")))
                if direction:
                    limit.seconds.append(copy(direction))
            peer = [theirs, ours, f"{theirs.over(ours):.2f}"] if has_jax else ["", ours, ""]
            row(name, *peer, *([limit, f"{ours.over(limit):.2f}"] if direction else ["", ""]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2])
    else:
        main(sys.argv[1:])
