"""Compares goarray.numpy with NumPy and array-api-strict on many drawn cases in one compiled program.

A case is a function of a namespace and some arrays, with NumPy arrays for it.
"""

import warnings
from typing import NamedTuple

import array_api_strict as strict
import numpy as np
from array_api_support import SWEEP
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp
from support import NUMPY_DTYPES, assert_same, named, sample

import goarray as ga
import goarray.numpy as xp

SCALE = 10 if SWEEP else 1  # multiplies the number of cases

dtypes = st.sampled_from(NUMPY_DTYPES)


def shapes(min_dims=0, max_dims=3, min_side=0, max_side=5):
    sides = st.sampled_from([n for n in (3, 2, 5, 4, 1, 7, 0) if min_side <= n <= max_side])
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


@st.composite
def arrays(draw, shape=None, dtype=dtypes):
    """Any bits but those of NaNs and subnormals, then some NaNs, infinities and zeros of both signs."""
    shape, dtype = (
        draw(s) if isinstance(s, st.SearchStrategy) else s for s in (shapes() if shape is None else shape, dtype)
    )
    seed = draw(st.integers(0, 99))
    values = sample(shape, dtype, seed).copy()
    if values.dtype.kind in "fc":
        rng, parts = np.random.default_rng(seed), values.reshape(-1).view(values.real.dtype)
        odd = np.isnan(parts) | (abs(parts) < np.finfo(dtype).tiny) | (rng.random(parts.size) < 0.4)
        parts[odd] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, -0.0], odd.sum())
    return values


def small_numbers(shape, dtype):
    """Values on which sums and products are exact."""
    return hnp.arrays(np.int8, shape, elements=st.integers(0, 3), fill=st.nothing()).map(lambda a: a.astype(dtype))


class Case(NamedTuple):
    function: object
    arrays: tuple
    about: object = None
    is_standard: bool = True


def drawn(strategy, count):
    found = []
    settings(max_examples=count * SCALE)(given(strategy)(lambda case: found.append(case)))()
    return found


def same_values(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def _outcome(function, *args):
    try:
        return function(*args)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        return error


def _listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def spread(host, turn):
    """The array over 4 devices, along one axis or two, seldom evenly."""
    specs = [("x",), (("x", "y"),), (None, ("y", "x")), ("x", "y"), (None, None, "x"), ("y", None, "x")]
    fitting = [spec for spec in specs if len(spec) <= host.ndim] or [()]
    return ga.device_put(host, named((2, 2), *fitting[turn % len(fitting)]))


def check_all(cases, *, eager=False, sharded=False, same=assert_same):
    """Each case gives what NumPy gives, or raises what it raises."""
    for start in range(0, len(cases), 40):
        _check(cases[start : start + 40], eager, sharded, same)


def _check(cases, eager, sharded, same):
    errors = {}

    def run(inputs):
        outcomes = [_outcome(case.function, xp, *arrays) for case, arrays in zip(cases, inputs, strict=True)]
        errors.update({i: type(error) for i, error in enumerate(outcomes) if isinstance(error, Exception)})
        return [None if i in errors else outcome for i, outcome in enumerate(outcomes)]

    put = spread if sharded else lambda host, turn: ga.device_put(host)
    inputs = [[put(host, i + j) for j, host in enumerate(case.arrays)] for i, case in enumerate(cases)]
    for i, (case, got) in enumerate(zip(cases, (run if eager else ga.jit(run))(inputs), strict=True)):
        with warnings.catch_warnings(action="ignore"):
            wanted = [_outcome(case.function, np, *case.arrays)]
            if case.is_standard and all(host.dtype != np.float16 for host in case.arrays):
                second = _outcome(case.function, strict, *map(strict.asarray, case.arrays))
                wanted += [] if isinstance(second, Exception) else [[np.from_dlpack(x) for x in _listed(second)]]
        try:
            if isinstance(wanted[0], Exception):
                assert issubclass(errors.get(i, object), type(wanted[0])), (wanted[0], got)
                continue
            assert i not in errors, errors[i]
            for expected in wanted:
                for ours, theirs in zip(_listed(got), _listed(expected), strict=True):
                    assert isinstance(ours, ga.Array)
                    same(ours, theirs)
        except AssertionError as error:
            error.add_note(f"{case.about} on {[(a.dtype.name, a.shape, str(a.sharding)) for a in inputs[i]]}")
            raise
