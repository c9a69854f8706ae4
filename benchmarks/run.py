"""Times goarray and JAX on the same work, in separate processes that take turns.

    python benchmarks/run.py [--rounds N] [--scaling] [WORD ...]

Words select the cases whose names contain one. docs/performance.md has the method.
"""

import argparse
import contextlib
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple

import cases
import limits

import goarray

HERE = Path(__file__).resolve().parent
LIBRARIES = ("jax", "goarray")
ENVIRONMENT = os.environ | {
    "GOARRAY_CPU_DEVICES": str(cases.DEVICES),
    "JAX_NUM_CPU_DEVICES": str(cases.DEVICES),
    "JAX_PLATFORMS": os.environ.get("GOARRAY_PLATFORM", "cpu"),
    "PYTHONDONTWRITEBYTECODE": "",  # or every start would compile the libraries' source
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "GOARRAY_PLATFORM": os.environ.get("GOARRAY_PLATFORM", "cpu"),
}
START = "process start to first array read back"


def worker(library: str, name: str, folder: Path, scale: int = 1) -> list[str]:
    return [sys.executable, str(HERE / "worker.py"), library, name, str(folder), str(scale)]


class Samples(NamedTuple):
    seconds: list[float]
    peaks: list[float]

    def __str__(self) -> str:
        return duration(statistics.median(self.seconds))

    def over(self, other: "Samples") -> float:
        """Compares neighbours in time, which cancels the machine's drift."""
        return statistics.median(a / b for a, b in zip(self.seconds, other.seconds, strict=True))


def take_turns(commands: list[list[str]], turns: int, rounds: int) -> list[Samples]:
    """Each process says that it is ready, times a batch for each line of input, and then prints its peak memory."""
    results = [Samples([], []) for _ in commands]
    for _ in range(rounds):
        with contextlib.ExitStack() as stack:
            processes = []
            for command in commands:
                process: Any = subprocess.Popen(command, env=ENVIRONMENT, stdin=PIPE, stdout=PIPE, text=True, bufsize=1)
                processes.append(stack.enter_context(process))
                process.stdout.readline()
            for _ in range(turns):
                for process, samples in zip(processes, results, strict=True):
                    process.stdin.write("\n")
                    samples.seconds.append(float(process.stdout.readline()))
            for process, samples in zip(processes, results, strict=True):
                process.stdin.close()
                samples.peaks.append(float(process.stdout.readline()))
    return results


def start_up(turns: int) -> list[Samples]:
    results = [Samples([], []) for _ in LIBRARIES]
    for _ in range(turns):
        for library, samples in zip(LIBRARIES, results, strict=True):
            script = f"import time, numpy as np, {library} as lib; assert np.asarray(lib.device_put(np.ones(4)))[3]"
            begin = time.time()
            end = subprocess.check_output([sys.executable, "-c", script + "; print(time.time())"], env=ENVIRONMENT)
            samples.seconds.append(float(end) - begin)
    return results


def duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compare(names: list[str], rounds: int, folder: Path) -> None:
    row("Case", "JAX", "goarray", "JAX / goarray", "Target", "Limit", "goarray / limit", "Peak MB: JAX, goarray")
    row("---", *["--:"] * 7)
    for name in names:
        if name == START:
            theirs, ours = start_up(3 * rounds)
            row(name, theirs, ours, f"{theirs.over(ours):.1f}", 3, "", "", "")
            continue
        case = cases.CASES[name]
        commands = [worker(library, name, folder) for library in LIBRARIES]
        commands += [limits.command(case.limit, folder)] if case.limit else []
        theirs, ours, *limit = take_turns(commands, 3 if case.large else 5, rounds)
        limit_cells = [limit[0], f"{ours.over(limit[0]):.2f}"] if limit else ["", ""]
        peaks = f"{max(theirs.peaks) / 2**20:.0f}, {max(ours.peaks) / 2**20:.0f}" if case.large else ""
        row(name, theirs, ours, f"{theirs.over(ours):.2f}", case.target or "", *limit_cells, peaks)


def scaling(names: list[str], folder: Path) -> None:
    row("Case", "goarray", "At ten times the size or count", "Growth")
    row("---", *["--:"] * 3)
    for name in names:
        if (case := cases.CASES.get(name)) and case.scales:
            small, large = take_turns([worker("goarray", name, folder, scale) for scale in (1, 10)], 5, 1)
            row(name, small, large, f"{large.over(small):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each library and case")
    parser.add_argument("--scaling", action="store_true", help="compare goarray with itself at ten times the size")
    options = parser.parse_args()
    names = [name for name in (START, *cases.CASES) if not options.words or any(word in name for word in options.words)]
    cores = len(os.sched_getaffinity(0))
    print(f"goarray {goarray.__version__}, JAX {version('jax')}, Python {platform.python_version()}, {cores} cores\n")
    with tempfile.TemporaryDirectory() as folder:
        if options.scaling:
            scaling(names, Path(folder))
        else:
            compare(names, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
