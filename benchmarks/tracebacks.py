"""Times a small put and a small call with tracebacks on and off, at several depths of the Python stack."""

import statistics
import timeit
from collections.abc import Callable

import numpy as np
from libraries import doubling_program

import goarray as ga


def added_seconds(work: Callable[[], object], depth: int) -> tuple[float, float]:
    """The time without tracebacks, and what they add, from batches that take turns."""
    if depth > 1:
        return added_seconds(work, depth - 1)
    pairs = []
    for _ in range(200):
        times = []
        for ga.config.tracebacks in (False, True):
            times.append(timeit.timeit(work, number=300) / 300)
        pairs.append((times[0], times[1] - times[0]))
    off, added = zip(*pairs, strict=True)
    return statistics.median(off), statistics.median(added)


def main() -> None:
    host = np.ones(16, np.float32)
    x, run = ga.device_put(host), ga.compile(doubling_program(1, 16))
    print("| Case | Frames | Without | Tracebacks add |\n| --- | --: | --: | --: |")
    for name, work in {"put 64 B": lambda: ga.device_put(host), "compiled call": lambda: run(x)}.items():
        for depth in (5, 60):
            off, added = added_seconds(work, depth - 4)
            print(f"| {name} | {depth} | {off * 1e6:.2f} µs | {added * 1e6:.2f} µs |")


if __name__ == "__main__":
    main()
