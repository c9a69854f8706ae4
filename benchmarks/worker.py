"""Times one case with one library, a batch at a time, as run.py asks."""

import functools
import gc
import re
import sys
import time
from pathlib import Path

import numpy as np
from cases import CASES, Setting, Work
from libraries import Library


def memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def time_batch(work: Work, count: int) -> float:
    """The seconds that one run takes, freeing its result included."""
    run = functools.partial(work.run, work.fresh()) if work.fresh else work.run
    begin = time.perf_counter()
    for _ in range(count):
        run()
    del run
    return (time.perf_counter() - begin) / count


def main(library: str, name: str, folder: str, scale: str) -> None:
    lib, case = Library(library), CASES[name]
    lib.wait(lib.put(np.ones(1)))
    work = case.prepare(Setting(lib, int(scale), Path(folder)))
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = memory("VmRSS")
    time_batch(work, 1)
    count = 1 if case.large else max(1, int(0.2 / time_batch(work, 20)))
    time_batch(work, count)
    print("ready", flush=True)
    for _ in sys.stdin:
        print(time_batch(work, count), flush=True)
    peak = memory("VmHWM") - before
    result = work.run(*([work.fresh()] if work.fresh else []))
    if not np.array_equal(np.asarray(result), work.expected):
        raise SystemExit(f"{library} gives wrong values for {name}")
    print(peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
