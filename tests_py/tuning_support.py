"""What the tests of the tunings share."""

import re

import jax
import numpy as np

import goarray as ga

ROUTES = ["export", "text"]
KERNEL = re.compile(r'custom_call_target="goarray_v\d+_(\w+)"')


def whole(*shape, dtype=np.float32, seed=0, most=3):
    """Small whole numbers, whose sums are exact in any order."""
    low = 0 if np.dtype(dtype).kind == "u" else -most
    return np.random.default_rng([seed, *shape]).integers(low, most + 1, shape).astype(dtype)


def odd(*shape, dtype=np.float32, seed=0):
    """Whole numbers with many zeros of both signs, and a few NaNs and infinities."""
    x, random = whole(*shape, seed=seed), np.random.default_rng(seed)
    x[random.random(shape) < 0.2] = -0.0
    x.flat[random.choice(x.size, 6, replace=False)] = [np.nan, -np.nan, np.inf, np.inf, -np.inf, -np.inf]
    return x.astype(dtype)


def compiled(f, *args, route="export", options=None, **jit_options):
    """A function that returns a tuple of arrays, and its executable."""
    jitted = jax.jit(lambda *args: tuple(jax.tree.leaves(f(*args))), keep_unused=True, **jit_options)
    export = jax.export.export(jitted)(*args)
    if route == "text":
        run = ga.compile(export.mlir_module(), compiler_options=options)
        return run, run
    model = ga.load_exported(export.serialize(), compiler_options=options)
    return model, model.executable


def kernels_in(executable):
    return sorted(KERNEL.findall(executable.as_text()))


def assert_equal_with_signs(got, want):
    """All NaNs are alike, and the two zeros are not."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "fV":
        got, want = got.astype(float), want.astype(float)
        np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(want) & (want == 0), "signs of zeros")
    np.testing.assert_array_equal(got, want)


def check(f, args, *wanted, kernels=None, lacks=None, **how):
    """The results are exact, these kernels compute them, and the program has lost that operation."""
    run, executable = compiled(f, *args, **how)
    for got, want in zip(run(*args), wanted, strict=True):
        assert_equal_with_signs(got, want)
    if kernels is not None:
        assert kernels_in(executable) == sorted(kernels)
    if lacks:
        assert f" {lacks}(" not in executable.as_text()
    return executable


def maximum(a, b):
    """StableHLO's, for which 0 is greater than -0."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def minimum(a, b):
    return -maximum(-a, -b)
