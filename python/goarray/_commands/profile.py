"""`python -m goarray profile`: the time of a program or an export, by operation."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import goarray as ga
from goarray._exports.bundle import is_bundle
from goarray._exports.export_file import Leaf, bare_program
from goarray._exports.export_nesting import nested

from .run import describe_call, given_inputs, one_array


def main(options: argparse.Namespace) -> None:
    if is_bundle(options.program) or (code := bare_program("profile", options.program)) is None:
        file = describe_call("profile", options.program)
        function = ga.load_exported(options.program)
        arrays = _completed(given_inputs(file, options.arguments), file.inputs, options.seed)
        args, kwargs = nested(arrays, file.arguments, file.keywords)
        profile = function.profile(*args, **kwargs)
    else:
        executable = ga.compile(code)
        arrays = [one_array(path, ga.load(path)) for path in options.arguments]
        profile = executable.profile(*_completed(arrays, executable.parameters, options.seed))
    for i, by in enumerate(options.by or ["kind", "operation"]):
        table = str(profile.table(by, options.limit or None))
        print(table if i == 0 else "\n" + table.partition("\n")[2])  # the title comes once


def _completed(given: list[Any], wanted: Sequence[Leaf | ga.ShapeDtypeStruct], seed: int) -> list[Any]:
    random, missing = np.random.default_rng(seed), wanted[len(given) :]
    for each in missing:
        if isinstance(each, Leaf) and not all(isinstance(size, int) for size in each.shape):
            raise ValueError(f"profile: {each.path} has a symbolic size, so it cannot be made up; pass a file for it")
    if missing:
        note = f"made up {len(missing)} of {len(wanted)} arrays; work that depends on their values may differ"
        print(f"goarray: {note}", file=sys.stderr)
    return given + [_made_up(random, each.shape, each.dtype) for each in missing]


def _made_up(random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Values that are safe as indices, counts, divisors and variances: 1 or less, and floats above 0."""
    if dtype.kind == "b" or "int" in dtype.name:
        return random.integers(0, 2, shape, np.uint8).astype(dtype) if shape else np.ones((), dtype)
    return np.asarray(0.01 + 0.09 * random.random(shape, np.float32)).astype(dtype)
