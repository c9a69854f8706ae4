"""The installed JAX exports with symbolic sizes; another process, which cannot import it, runs the files."""

import pickle
from functools import partial

import jax
import numpy as np
import pytest
from export_models import on_mesh
from support import run_process
from symbolic_models import MODELS, SIZES

RUNNER = """
import pickle, sys
from pathlib import Path
sys.modules.update(jax=None, jaxlib=None, flatbuffers=None)  # importing them now fails
import goarray as ga
from goarray.__main__ import _main

def attempt(function, *args):
    try:
        return ga.device_get(function(*args))
    except Exception as error:
        return error

path = Path(sys.argv[1])
function, (calls, sizes) = ga.load_exported(path), pickle.loads(path.with_suffix(".in").read_bytes())
outcomes = [attempt(function, *args) for args in calls] + [attempt(ga.jit(function), *calls[1])]
path.with_suffix(".out").write_bytes(pickle.dumps(outcomes))
options = [f"--size={name}={sizes[name]}" for name in function.symbolic_sizes]
sys.argv[1:] = ["convert", str(path), str(path.with_suffix(".fixed")), *options]
sys.exit(_main())
"""


def in_jax(path, args):
    export = jax.export.deserialize(bytearray(path.read_bytes()))
    return jax.jit(export.call)(*(jax.device_put(args, on_mesh()) if export.nr_devices > 1 else args))


def assert_close(got, want):
    if isinstance(got, Exception):
        raise got
    for i, (ours, theirs) in enumerate(zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True)):
        tolerance = 2e-4 * (theirs.dtype.kind in "fc")
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=f"result {i}", strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_the_results_are_those_of_jax(tmp_path, name):
    path, calls = tmp_path / "model.jaxexport", [MODELS[name].arguments(sizes) for sizes in SIZES]
    path.write_bytes(MODELS[name].export().serialize())
    path.with_suffix(".in").write_bytes(pickle.dumps((calls, SIZES[1])))
    run_process("-c", RUNNER, path, GOARRAY_CPU_DEVICES="8")
    *called, joined = pickle.loads(path.with_suffix(".out").read_bytes())
    oracle = partial(in_jax, path)
    if name == "per_device":  # JAX cannot refine the shapes of collectives
        oracle = lambda args: jax.jit(MODELS[name].function)(*args)  # noqa: E731
    wanted = [oracle(args) for args in calls]
    for got, want in zip(called, wanted, strict=True):
        assert_close(got, want)
    assert_close(in_jax(path.with_suffix(".fixed"), calls[1]), wanted[1])
    if name == "per_device":
        assert "shard_map" in str(joined)
        assert "call it outside jit" in str(joined)
    else:
        assert_close(joined, wanted[1])
