"""Values, oracles and comparisons for the tests of goarray.numpy.

GOARRAY_SWEEP=1 runs them on every dtype, on many more shapes and shardings, and with all of XLA's code generation.
"""

import contextlib
import os
import warnings

import array_api_strict as strict
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import goarray as ga

SWEEP = bool(os.environ.get("GOARRAY_SWEEP"))

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]


def some(*dtypes):
    return DTYPES if SWEEP else list(dtypes)


def edge_values(dtype):
    """The values of a real dtype, or of a complex one's parts, at which functions have special cases."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        near = [low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 63, 64, 100, high - 1, high]
        return np.array([n for n in near if low <= n <= high], dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, np.inf]
    return np.array([np.nan, *sizes, *np.negative(sizes, dtype=float)], np.finfo(dtype).dtype)


def from_parts(real, imag):
    """Arithmetic would spoil infinities and signed zeros."""
    made = np.empty(np.shape(real), np.result_type(real, np.complex64))
    made.real, made.imag = real, imag
    return made


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def random_values(rng, dtype, shape):
    """Floats of every magnitude but the subnormal, and most of them near 1."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        wide = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        return wide >> rng.integers(0, 8 * dtype.itemsize, shape, dtype)
    facts = np.finfo(dtype)
    if dtype.kind == "c":
        return from_parts(*(random_values(rng, facts.dtype, shape) for _ in range(2)))
    exponents = rng.uniform(-1, 1, shape) * rng.choice([1, 4, 10, -facts.minexp - 1], shape)
    return (rng.choice([-1, 1], shape) * np.exp2(exponents)).astype(dtype)


def arrays(dtype, shape, *, tame=False):
    """A strategy for arrays with ties and edge values. Sums and products of tame ones are exact in any order."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        part = arrays(np.finfo(dtype).dtype, shape, tame=tame)
        return st.builds(from_parts, part, part)
    if dtype.kind == "f" and tame:
        finite = st.sampled_from([0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0])
        return hnp.arrays(dtype, shape, elements=finite) | hnp.arrays(
            dtype, shape, elements=finite | st.sampled_from([np.nan, np.inf, -np.inf])
        )
    elements = st.sampled_from(edge_values(dtype).tolist()) | hnp.from_dtype(dtype, allow_subnormal=False)
    return hnp.arrays(dtype, shape, elements=elements) | st.integers(0, 2**32).map(
        lambda seed: np.random.default_rng(seed).choice(edge_values(dtype), shape)
    )


def sharded(spec, mesh=(4, 2)):
    return ga.NamedSharding(ga.make_mesh(mesh, ("x", "y")), ga.P(*spec))


@contextlib.contextmanager
def quiet():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def from_strict(name, *args, **kwargs):
    """What array-api-strict returns, as NumPy's arrays, or None where the standard leaves the dtypes out."""

    def there(x):
        return strict.asarray(x) if isinstance(x, np.ndarray) else getattr(strict, x.name) if is_dtype(x) else x

    def is_dtype(x):
        return isinstance(x, np.dtype)

    if any(getattr(x, "dtype", None) == np.float16 for x in args):
        return None
    with quiet(), strict.ArrayAPIStrictFlags(api_version="2024.12"):
        try:
            made = getattr(strict, name)(*map(there, args), **{key: there(x) for key, x in kwargs.items()})
        except TypeError:
            return None
        return tuple(map(np.from_dlpack, made)) if isinstance(made, tuple) else np.from_dlpack(made)


def mismatches(got, want, ulps=0, signed_zeros=True):
    """Where two arrays differ. Errors in a complex number count against its larger part."""
    if want.dtype.kind not in "fc":
        return got != want
    facts = np.finfo(want.dtype)
    pieces = [(got.real, want.real), (got.imag, want.imag)] if want.dtype.kind == "c" else [(got, want)]
    with quiet():
        size = np.max([np.where(np.isfinite(b), abs(b), 0) for _, b in pieces], axis=0).astype(float)
        allowed = ulps * float(facts.eps) * size + float(facts.tiny)  # subnormal results are flushed
        wrong = np.zeros(want.shape, bool)
        for a, b in pieces:
            wrong |= ~((a == b) | (np.isnan(a) & np.isnan(b)) | (abs(a.astype(float) - b) < allowed))
            wrong |= (a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b)) & signed_zeros
    return wrong


def assert_same(got, want, what="", *, ulps=0, signed_zeros=True, inputs=()):
    """Equal shapes, dtypes and values, NaNs and the signs of zeros included."""
    if isinstance(want, tuple):
        assert isinstance(got, tuple), what
        for a, b in zip(got, want, strict=True):
            assert_same(a, b, what, ulps=ulps, signed_zeros=signed_zeros)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), f"{what}: {got!r} for {want!r}"
    wrong = np.asarray(mismatches(got, want, ulps, signed_zeros))
    columns = [np.broadcast_to(x, want.shape)[wrong][:6].tolist() for x in (*inputs, got, want)]
    assert not wrong.any(), (
        f"{what} {want.dtype}: {wrong.sum()} wrong; (inputs, got, want): {[*zip(*columns, strict=True)]}"
    )
