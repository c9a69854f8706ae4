"""Times a small request while other threads make large ones, in goarray and in ONNX Runtime.

    python benchmarks/serving.py [--small ROW] [--large ROW] [--others N] [--quick]

The rows are those of models.py, whose help lists the packages that exporting them needs. Each library runs
in a process of its own, and they take turns. In a turn the small request is timed alone, and then beside the
large ones. A time is the median of the turns, and a ratio the median over neighbouring turns. "Large" is the
time of one of those meanwhile. Wrong values, alone or beside the others, make the exit status 1.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np
from model_case import check
from model_worker import CORES, LIBRARIES, Step, answer, seconds_a_call
from models import CACHE, ENVIRONMENT, TARGETS
from run import HERE, Samples, row

PEERS = ("goarray", "onnxruntime")
MEASURES = ("Small, alone", "Small, beside the large", "The same, 90th percentile", "Large")
TARGET = 2  # for the second, goarray's time over ONNX Runtime's
PAUSE = 0.013  # between small requests, so that they meet the large ones at any point


def timed(step: Step) -> tuple[float, Any]:
    begin = time.perf_counter()
    results = step()
    return time.perf_counter() - begin, results


def beside(steps: list[Step], folders: list[Path], others: int, requests: int) -> list[float]:
    """Return all the measures but the first."""
    (small, large), stop = steps, threading.Event()

    def keep_calling() -> list[tuple[float, Any]]:
        calls = [timed(large)]
        while not stop.is_set():
            calls.append(timed(large))
        return calls

    with ThreadPoolExecutor(others) as pool:
        futures = [pool.submit(keep_calling) for _ in range(others)]
        try:
            smalls = []
            for _ in range(requests):
                time.sleep(PAUSE)
                smalls.append(timed(small))
        finally:
            stop.set()
    larges = [call for future in futures for call in future.result()]
    for calls, folder in zip((smalls, larges), folders, strict=True):
        for _, results in calls:
            check(results if isinstance(results, tuple | list) else [results], folder)
    median, tail = np.percentile([seconds for seconds, _ in smalls], [50, 90])
    return [float(median), float(tail), statistics.median(seconds for seconds, _ in larges)]


def work(library: str, folders: list[Path], others: int) -> None:
    """Answer each line of input, which has a number of requests, with the measures."""
    steps = [LIBRARIES[library](folder)[0]() for folder in folders]
    beside(steps, folders, others, 10)
    answer(None)
    for line in sys.stdin:
        answer([seconds_a_call(steps[0], 0.2), *beside(steps, folders, others, int(line))])


def measure(turns: int, requests: int) -> dict[str, list[Samples]]:
    results = {library: [Samples([], []) for _ in MEASURES] for library in PEERS}
    workers: dict[str, Any] = {}

    def hear(library: str) -> Any:
        return json.loads(workers[library].stdout.readline() or sys.exit(f"FAILED: {library}; see above"))

    with contextlib.ExitStack() as stack:
        for library in PEERS:
            command = [sys.executable, __file__, *sys.argv[1:], "--worker", library]
            process = subprocess.Popen(command, env=ENVIRONMENT, stdin=PIPE, stdout=PIPE, bufsize=0)
            workers[library] = stack.enter_context(process)
            hear(library)
        for _ in range(turns):
            for library in PEERS:
                workers[library].stdin.write(b"%d\n" % requests)
                for samples, seconds in zip(results[library], hear(library), strict=True):
                    samples.seconds.append(seconds)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", default="minilm-1x128", choices=TARGETS, metavar="ROW", help="default: %(default)s")
    parser.add_argument("--large", default="minilm-8x128", choices=TARGETS, metavar="ROW", help="default: %(default)s")
    parser.add_argument("--others", type=int, default=2, metavar="N", help="threads that make large requests")
    parser.add_argument("--quick", action="store_true", help="three turns of 10 requests, in place of seven of 40")
    parser.add_argument("--cache", type=Path, default=CACHE, metavar="FOLDER", help="default: %(default)s")
    parser.add_argument("--worker", choices=PEERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.others < 1:
        parser.error("--others must be at least 1")
    folders = [options.cache / options.small, options.cache / options.large]
    if options.worker:
        work(options.worker, folders, options.others)
        return

    if missing := [folder.name for folder in folders if not (folder / "case.json").exists()]:
        command = [sys.executable, str(HERE / "model_export.py"), str(options.cache), *missing]
        if subprocess.call(command, env=ENVIRONMENT, stdout=sys.stderr):
            sys.exit("exporting failed; models.py --help lists the packages that it needs")
    if lacking := [folder.name for folder in folders if not (folder / "model.onnx").exists()]:
        parser.error(f"the rows {lacking} have no ONNX model; want one such as resnet18")
    print(*(f"{library} {version(library)}" for library in PEERS), f"{CORES} cores", sep=", ")
    print(f"{options.small} beside {options.others} threads of {options.large}\n")
    results = measure(*((3, 10) if options.quick else (7, 40)))
    row("Request", *PEERS, "goarray / onnxruntime", "Target")
    row("---", *["--:"] * 4)
    for name, ours, theirs in zip(MEASURES, *results.values(), strict=True):
        row(name, ours, theirs, f"{ours.over(theirs):.2f}", TARGET if name == MEASURES[1] else "")


if __name__ == "__main__":
    main()
