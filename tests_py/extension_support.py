"""Expressions that are evaluated with NumPy and with goarray.numpy, for the tests of `linalg` and `fft`."""

import numpy as np
from array_api_support import quiet

import goarray as ga
import goarray.numpy as xp


def normal(seed, shape, dtype):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        return rng.integers(0, 2 if dtype.kind == "b" else 5, shape).astype(dtype)
    values = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def evaluate(module, sources, operands):
    names = {"xp": module, "la": module.linalg, "ft": module.fft, "inf": np.inf, **operands}
    names["H"] = lambda a: module.conj(a).mT
    return [eval(source, names) for source in sources]


def eagerly(sources):
    return lambda operands: evaluate(xp, sources, ga.device_put(operands))


def in_one_program(sources):
    return ga.jit(lambda operands: evaluate(xp, sources, operands))


def assert_close(got, want, what):
    if isinstance(want, tuple):
        assert isinstance(got, tuple), what
        assert getattr(want, "_fields", None) in (None, getattr(got, "_fields", None)), what
        for a, b in zip(got, want, strict=True):
            assert_close(a, b, what)
        return
    assert isinstance(got, ga.Array), what
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), what
    error = 500 * np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
    size = abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=0, atol=error * size, err_msg=what)


def assert_as_numpy(run, sources, operands):
    with quiet():
        wanted = evaluate(np, sources, operands)
    for source, got, want in zip(sources, run(operands), wanted, strict=True):
        assert_close(got, want, f"{source} of { ({name: (x.shape, x.dtype.name) for name, x in operands.items()}) }")
