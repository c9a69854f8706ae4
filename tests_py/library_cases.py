"""Other libraries' functions give on Arrays what they give on NumPy's arrays.

SciPy reads SCIPY_ARRAY_API once, when it is first imported, so conftest.py sets it.
"""

import numpy as np
import pytest

import goarray as ga


def samples():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4)) * [1, 2, 3, 4] + 1
    y = x @ [1, -1, 0.5, 0] + rng.normal(size=60)
    classes = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    return {
        "X": x,
        "gaps": np.where(rng.random(x.shape) < 0.1, np.nan, x),
        "y": y,
        "z": y + rng.normal(size=60),
        "p": rng.uniform(0.05, 0.95, 60),
        "labels": classes,
        "guesses": np.where(rng.random(60) < 0.3, 1, classes),
        "flags": np.minimum(classes, 1),
    }


def cases(text):
    """Parametrize `source` with each line."""
    lines = [line.strip() for line in text.strip().splitlines()]
    return pytest.mark.parametrize("source", lines, ids=[line[:50] for line in lines])


def _flat(made):
    return [leaf for part in made for leaf in _flat(part)] if isinstance(made, tuple | list) else [made]


def check(source, names, result_type=ga.Array, rtol=1e-9):
    """Evaluate an expression of the samples both ways. Every result from Arrays must have that type."""
    wanted, made = (_flat(eval(source, names | values)) for values in (samples(), ga.device_put(samples())))
    assert [type(got) for got in made if not isinstance(got, result_type)] == []
    for got, want in zip(made, wanted, strict=True):
        np.testing.assert_allclose(np.asarray(got), want, rtol, rtol / 100, strict=True)
