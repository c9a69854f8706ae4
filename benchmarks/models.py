"""Times whole models, or small programs, in goarray and in each peer that is installed.

    python benchmarks/models.py [--small] [--quick] [--libraries A,B] [WORD ...]

A word selects the row of that name, or else those whose names contain it. The first run exports each row
into the cache folder, and downloads its model from the Hugging Face Hub. For the whole models that needs

    pip install jax flatbuffers safetensors scipy-openblas32 diffrax "torch<2.13" torchax absl-py \\
        "transformers>=5.27" timm onnxscript onnxruntime

and for the small programs the first four. Each library then runs in a process of its own. They take turns,
a time is the median of the turns, and a ratio the median over neighbouring turns. Compiling is timed with
no cache. "Peak MB" is the whole process's resident memory during the calls. "Error" is goarray's largest,
over the largest expected value. A library that fails or gives wrong values makes the exit status 1.
"""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from subprocess import PIPE
from typing import Any

from model_case import Case
from model_worker import CORES, LIBRARIES
from run import HERE, Samples, row

# goarray's time over the best peer's
TARGETS = {
    "minilm-1x128": 1.0,
    "minilm-8x128": 1.0,
    "resnet18": 1.2,
    "mobilenetv2": 1.2,
    "mobilenetv2-channels-last": 1.2,
    "smollm2-token": 0.7,
    "smollm2-prefill": 1.0,
    "stiff-ode": 1.2,
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "goarray-benchmarks")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "GOARRAY_CACHE_DIR"} | {
    "GOARRAY_CPU_DEVICES": "1",
    "GOARRAY_PLATFORM": os.environ.get("GOARRAY_PLATFORM", "cpu"),
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "JAX_NUM_CPU_DEVICES": "1",
    "JAX_PLATFORMS": "cpu",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # or every start would compile the libraries' source
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TRANSFORMERS_VERBOSITY": "error",
}


@dataclasses.dataclass
class Figures:
    calls: Samples = dataclasses.field(default_factory=lambda: Samples([], []))
    compiles: list[float] = dataclasses.field(default_factory=list)
    error: float = 0
    failed: bool = False


Results = dict[str, Figures]  # by library


def measure(folder: Path, libraries: list[str], rounds: int, turns: int) -> Results:
    results = {library: Figures() for library in libraries if library in ("goarray", *Case.load(folder).peers)}
    for _ in range(rounds):
        one_round(folder, results, turns)
    return results


def one_round(folder: Path, results: Results, turns: int) -> None:
    workers: dict[str, Any] = {}

    def answer(library: str) -> Any:
        """A worker that dies has said why on stderr. The others go on without it."""
        if line := workers[library].stdout.readline():
            return json.loads(line)
        print(f"FAILED: {library} on {folder.name}, with status {workers.pop(library).wait()}", file=sys.stderr)
        results[library].failed = True
        return None

    with contextlib.ExitStack() as stack:
        for library in sound(results):
            command = [sys.executable, str(HERE / "model_worker.py"), library, str(folder)]
            process = subprocess.Popen(command, env=ENVIRONMENT, stdin=PIPE, stdout=PIPE, bufsize=0)
            workers[library] = stack.enter_context(process)
            results[library].compiles.append(answer(library))
        for _ in range(turns):
            for library in list(workers):
                with contextlib.suppress(BrokenPipeError):
                    workers[library].stdin.write(b"0.1\n")
                results[library].calls.seconds.append(answer(library))
        for library in list(workers):
            workers[library].stdin.close()
            peak, results[library].error = answer(library) or (0, 0)
            results[library].calls.peaks.append(peak)


def sound(results: Results) -> Results:
    return {library: figures for library, figures in results.items() if not figures.failed}


def ratio(results: Results, top: str, bottom: str) -> float | None:
    return results[top].calls.over(results[bottom].calls) if {top, bottom} <= sound(results).keys() else None


def milliseconds(figures: Figures | None) -> str:
    if figures is None or figures.failed:
        return "FAILED" if figures else ""
    value = statistics.median(figures.calls.seconds) * 1e3
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def costs(results: Results) -> list[str]:
    """The cells for compile time, peak memory and error."""
    good = sound(results)
    pair = [good.get("goarray"), good.get("jax")]
    return [
        ", ".join(f"{statistics.median(f.compiles):.2f}" if f else "-" for f in pair),
        ", ".join(f"{max(f.calls.peaks) / 2**20:.0f}" if f else "-" for f in pair),
        f"{pair[0].error:.1g}" if pair[0] else "",
    ]


def report(folders: list[Path], libraries: list[str], small: bool, rounds: int, turns: int) -> bool:
    """Print the table, and return whether every library gave the right values."""
    shown = [name for name in libraries if any(name in ("goarray", *Case.load(f).peers) for f in folders)]
    heads = [f"{library}, ms" for library in shown]
    heads += ["JAX / goarray", "goarray / NumPy"] if small else ["goarray / best peer", "Target"]
    heads += ["Compile, s: goarray, JAX", "Peak MB: goarray, JAX", "Error"]
    row("Program" if small else "Model", *heads)
    row("---", *["--:"] * len(heads))
    gains, passed = {}, True
    for folder in folders:
        name, results = folder.name, measure(folder, shown, rounds, turns)
        passed &= not any(figures.failed for figures in results.values())
        if small:
            ratios = [ratio(results, "jax", "goarray"), ratio(results, "goarray", "numpy")]
            if ratios[0]:
                gains[name] = ratios[0]
        else:
            over_peers = [ratio(results, "goarray", peer) for peer in results if peer != "goarray"]
            ratios = [max(filter(None, over_peers), default=None), TARGETS[name]]
        label = name + " (random weights)" * Case.load(folder).random_weights
        times = (milliseconds(results.get(library)) for library in shown)
        row(label, *times, *(f"{value:.3g}" if value else "" for value in ratios), *costs(results))
    if gains:
        least, mean = min(gains, key=gains.__getitem__), statistics.geometric_mean(gains.values())
        print(f"\nJAX / goarray, least: {gains[least]:.3g}, for {least} (target 0.9)")
        print(f"JAX / goarray, geometric mean of {len(gains)}: {mean:.2f} (target 1.5)")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--small", action="store_true", help="the small programs, in place of the whole models")
    parser.add_argument("--list", action="store_true", help="only print the rows' names")
    parser.add_argument("--libraries", metavar="A,B", help=f"of {', '.join(LIBRARIES)}. Default: those installed")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each library and row")
    parser.add_argument("--quick", action="store_true", help="one round, of three turns in place of seven")
    parser.add_argument("--cache", type=Path, default=CACHE, metavar="FOLDER", help="default: %(default)s")
    parser.add_argument("--export-again", action="store_true", help="replace the rows' cached files, as after an edit")
    options = parser.parse_args()

    installed = [library for library in LIBRARIES if importlib.util.find_spec(library)]
    libraries = options.libraries.split(",") if options.libraries else installed
    if unknown := set(libraries) - set(installed):
        parser.error(f"got the libraries {sorted(unknown)}; want some of those installed: {installed}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    known = list(importlib.import_module("small_programs").PROGRAMS if options.small else TARGETS)
    if unmatched := [word for word in options.words if not any(word in name for name in known)]:
        parser.error(f"no row has {unmatched} in its name; the rows are {', '.join(known)}")
    words = options.words or [""]
    names = [name for name in known if any(word == name if word in known else word in name for word in words)]
    if options.list:
        print(*names, sep="\n")
        return

    if missing := [name for name in names if options.export_again or not (options.cache / name / "case.json").exists()]:
        command = [sys.executable, str(HERE / "model_export.py"), str(options.cache), *missing]
        if subprocess.call(command, env=ENVIRONMENT, stdout=sys.stderr):
            sys.exit("exporting failed; --help lists the packages that it needs")
    print(*(f"{library} {version(library)}" for library in libraries), f"{CORES} cores\n", sep=", ")
    rounds, turns = (1, 3) if options.quick else (options.rounds, 7)
    if not report([options.cache / name for name in names], libraries, options.small, rounds, turns):
        sys.exit("FAILED: see above")


if __name__ == "__main__":
    main()
