"""Times shared arrays against plain ones, in one process, taking turns, by the thread's own clock.

python benchmarks/shared_arrays.py [--turns N]
"""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from run import duration, row

from goarray import shared

LARGE = (64 << 20) // 8


class Case(NamedTuple):
    name: str
    size: int
    work: Callable[[Any, Any], Any]
    target: str = ""


CASES = [
    Case("`a + b`, 64 MB", LARGE, lambda a, b: a + b, "no slower"),
    Case("`a + b`, 1 MB", 1 << 17, lambda a, b: a + b),
    Case("`a + b`, 128 B", 16, lambda a, b: a + b, "2 µs more"),
    Case("`np.sqrt(a)`, 128 B", 16, lambda a, b: np.sqrt(a), "2 µs more"),
    Case("`np.add(a, b, out=a)`, 128 B", 16, lambda a, b: np.add(a, b, out=a), "2 µs more"),
    Case("`np.add.reduce(a)`, 128 B", 16, lambda a, b: np.add.reduce(a), "2 µs more"),
    Case("`np.add.accumulate(a)`, 128 B", 16, lambda a, b: np.add.accumulate(a), "2 µs more"),
    Case("`a[1:]`", 16, lambda a, b: a[1:]),
    Case("`a.copy()`, 128 B", 16, lambda a, b: a.copy()),
    Case("`@njit` call that reads", 16, numba.njit(lambda a, b: a[0] + b[0]), "twice"),
    Case("`@njit` call that returns `a + b`", 16, numba.njit(lambda a, b: a + b), "twice"),
]


def measure(case: Case, turns: int) -> None:
    operands = [[module.arange(case.size, dtype=float) for _ in "ab"] for module in (np, shared)]
    np.testing.assert_array_equal(*(case.work(*pair) for pair in operands))
    timers = [
        timeit.Timer("work(a, b)", timer=time.thread_time, globals={"work": case.work, "a": a, "b": b})
        for a, b in operands
    ]
    count = max(1, int(0.005 * 3 / timers[0].timeit(3)))
    samples = [[timer.timeit(count) / count for timer in timers] for _ in range(turns)]
    plain, ours = (statistics.median(column) for column in zip(*samples, strict=True))
    ratio, more = statistics.median(b / a for a, b in samples), statistics.median(b - a for a, b in samples)
    row(case.name, duration(plain), duration(ours), f"{ratio:.2f}", "+-"[more < 0] + duration(abs(more)), case.target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=31)
    turns = parser.parse_args().turns
    print(f"NumPy {np.__version__}, Numba {numba.__version__}\n")
    row("Case", "Plain", "Shared", "Shared / plain", "Difference", "Target")
    row("---", *["--:"] * 5)
    for case in CASES:
        measure(case, turns)


if __name__ == "__main__":
    main()
