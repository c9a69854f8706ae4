"""The installed JAX exports; another process, which cannot import it, runs the files as they are."""

import pickle

import jax
import numpy as np
import pytest
from export_models import MODELS, serialize
from support import run_script

RUNNER = """
import pickle, sys
from pathlib import Path
sys.modules.update(jax=None, jaxlib=None, flatbuffers=None)  # importing them now fails
import goarray as ga

for path in Path({folder!r}).glob("*.jaxexport"):
    try:
        function = ga.load_exported(path)
        args = ga.device_put(pickle.loads(path.with_suffix(".in").read_bytes()))
        results = ga.device_get(function(*args))
        outcome = results, [x.is_deleted() for x in ga._base.tree.leaves("", args)]
    except Exception as error:
        outcome = error
    path.with_suffix(".out").write_bytes(pickle.dumps(outcome))
"""


def plain(tree):
    """NumPy arrays in built-in containers, with PRNG keys as their data."""
    if isinstance(tree, dict):
        return {key: plain(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(map(plain, tree))
    return np.asarray(jax.random.key_data(tree) if jax.dtypes.issubdtype(tree.dtype, jax.dtypes.prng_key) else tree)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    for model in MODELS:
        function, args = model()
        (folder / f"{model.__name__}.jaxexport").write_bytes(serialize(function, *args))
        (folder / f"{model.__name__}.in").write_bytes(pickle.dumps(plain(args)))
    run_script(RUNNER.format(folder=str(folder)), GOARRAY_CPU_DEVICES="8")
    return folder


@pytest.mark.parametrize("model", MODELS)
def test_the_results_are_those_of_jax(folder, model):
    outcome = pickle.loads((folder / f"{model.__name__}.out").read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    results, deleted = outcome
    function, args = model()
    assert deleted == [arg.donated for arg in jax.tree.leaves(function.trace(*args).args_info)]
    ours, theirs = plain(results), plain(function(*args))
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for got, want in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        tolerance = 200 * np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
