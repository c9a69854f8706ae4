"""NumPy's functions that the standard lacks give NumPy's results, eagerly and under jit.

A case is an expression, which is evaluated with `np` as NumPy and as goarray.numpy.
"""
# ruff: noqa: E501

import ast
import inspect

import ml_dtypes
import numpy as np
import pytest
from array_api_support import SWEEP, arrays, quiet, sharded
from hypothesis import Phase, given, settings, strategies as st
from numpy.exceptions import AxisError

import goarray as ga
import goarray.numpy as xp

SHAPES = {"v": (7,), "u": (3,), "m": (4, 6), "t": (2, 3, 4), "long": (37,), "s": (), "e": (0, 3)}
METHODS = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation
    interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased""".split()  # noqa: SIM905

# By group: the kinds of dtype, whether infinities are among the values, and the cases. The first is the usual run's.
CASES = {
    "positional": ("biuf", True, """
        np.sum(m, 0), np.std(m, 1, ddof=1), np.mean(m, 0, "f8"), np.argsort(m, None, "stable"), np.diff(m, 2, 0)
        np.prod(m, 1, "f8"), np.var(m, 0, "f8", ddof=1), np.amax(m, 0), np.amin(m, 1), np.argmax(m, 1), np.argmin(m, 0)
        np.any(m, 0), np.all(m, 1), np.count_nonzero(m, 0), np.sort(m, 0), np.searchsorted(np.sort(v), u, "right")
        np.cumsum(m), np.cumsum(m, 1, "f8"), np.cumprod(m, 0), np.cumsum(s), np.tril(m, 1), np.triu(m, -1)
        np.transpose(t), np.transpose(t, (1, 0, 2)), np.swapaxes(t, 0, -1), np.ravel(m, "F"), np.copy(m)
        np.zeros_like(m, "i2"), np.ones_like(m, bool), np.full_like(m, 3, "f4"), np.concatenate([v, u])
    """),
    "masked": ("biuf", True, """
        np.mean(m, 0, where=m > 0), np.max(m, 1, initial=s, where=m[0] < 1), m.sum(where=m[0] > 0, initial=s), np.any(m, 0, where=m < 1), m.std(1, where=m != 1)
        np.prod(m, 1, where=m > 0, initial=s), np.min(e, 0, initial=s), np.var(m, 1, where=[True, False] * 3, ddof=1), np.all(m, where=m[:, :1] > 0)
        m.min(0, keepdims=True, where=m > 0, initial=s), m.mean(where=False), m.var(0, where=m > 0), m.all(1, where=m > 0), m.any(where=True), m.prod(initial=s)
    """),
    "sequences": ("biufc", False, """
        np.add(u, [1, 2, 3]), np.mean([1, 2]), np.sum([u, [s, s, s]], 0), (1, 2, 3) * u, u + range(3), np.stack([[1, 0, 1], u])
        np.where([True, False, True], u, (s, s, s)), [[1, 0, 2]] @ u, np.repeat([1, 2], 2), np.take([s, s], [1]), np.concat([[s], u])
        np.zeros_like([[1, 2]]), np.linalg.inv([[2.0]]), np.fft.fft([1.0, 0]), np.sum([]), np.sort(range(3, 0, -1)), np.meshgrid([1, 2], [3])[0]
    """),
    "methods": ("biuf", True, """
        np.maximum.accumulate(long), np.add.reduceat(m, [0, 4, 1, 5], 1), np.logical_xor.reduce(t, (0, 2)), np.less.outer(m, u), np.bitwise_and.accumulate(v > 0)
        np.minimum.accumulate(m, 1), np.fmax.accumulate(long), np.fmin.accumulate(e), np.add.accumulate(m), np.multiply.accumulate(u, dtype="f8"), np.logical_or.accumulate(m, -1)
        np.add.reduce(m, where=m > 0), np.maximum.reduce(t, None, initial=s), np.fmin.reduce(m, 1), np.logical_and.reduce(m), np.bitwise_and.reduce(e > 0, keepdims=True)
        np.bitwise_xor.reduce((long > 0) * np.arange(37)), np.maximum.reduceat(long, [3, 3, 30]), np.minimum.reduceat(m, [1]), np.multiply.reduceat(v, [0, 2]), np.multiply.outer(s, [1, 2])
    """),
    "order": ("biuf", True, """
        np.partition(m, 2)[:, 2], np.sort(v[np.argpartition(v, -3)[-3:]]), np.lib.stride_tricks.sliding_window_view(m, (2, 3)), np.block([[m, m], [m[0], m[1]]])
        np.partition(t, [0, 5], None)[[0, 5]], np.take_along_axis(m, np.argpartition(m, 1, 0), 0)[1], np.partition(e, 1), np.block([s, 1, u]), np.block([[[m]], [[m]]]), np.block(s)
        np.lib.stride_tricks.sliding_window_view(t, (2, 2), (2, 2)), np.lib.stride_tricks.sliding_window_view(v, 0), np.lib.stride_tricks.sliding_window_view(m, 4, 0)
    """),
    "series": ("if", False, """
        np.unwrap(long * 3.0), np.sinc(m), np.vander(u), np.logaddexp.reduce(m, 1), np.gradient(v, edge_order=2), np.heaviside(m, s), np.geomspace(2.0 + (s > 0), 90, 5)
        np.unwrap(m * 1.0, 2, 0, period=1.5), np.unwrap(e), np.vander(v, 2, True), np.vander(u, 0), np.logaddexp.accumulate(long), np.logaddexp.reduce(e), np.gradient(m, [0, 1, 3, 7], axis=0, edge_order=2)
        np.geomspace(-1 - (u > 0), [[-8], [-0.1]], 3, False), np.geomspace(2, 8, 1), np.geomspace(1, 2, 0, dtype="f4")
    """),
    "stacking": ("biufc", True, """
        np.hstack([v, s, u]), np.vstack([m, m[0]]), np.column_stack([m[:, 0], m]), np.array_split(m, 4, 1)
        np.hstack((m, m)), np.hstack(t), np.vstack([s, s]), np.dstack([m, m]), np.dstack([v, v]), np.dstack([s, s])
        np.vstack([e, u]), np.hstack([u, u], dtype="c16"), np.column_stack([s, s]), np.append(m, u), np.append(m, m, 1)
        np.split(m, 2), np.split(v, [2, 5]), np.split(v, [5, 2, -1, 20]), np.split(v, []), np.array_split(u, 5)
        np.hsplit(m, 3), np.hsplit(v, [1]), np.vsplit(m, [1]), np.dsplit(t, 2), np.split(e, 2), np.fliplr(m), np.flipud(v)
        np.atleast_1d(s), np.atleast_2d(s, v, t), np.atleast_3d(v), np.atleast_3d(m)
        np.insert(v, 2, s), np.insert(m, 1, m[:, 0], 1), np.insert(m, [1], m[:, :2], 1), np.insert(v, [5, 0, 0], u), np.insert(m, -1, u), np.insert(u, [], [])
        np.r_[s, 0, v, 1:4], np.r_[m, m], np.r_[0:1:3j, u], np.c_[v, v], np.c_[m, m[:, 0]]
        np.rot90(m), np.rot90(t, -1, (2, 0))
        np.concatenate([[1], v]), np.concatenate((m, m), 1, dtype="c16"), np.concatenate(t, axis=None), np.clip(m.real * 1.0, a_min=0, a_max=1)
        np.delete(m, 1, 0), np.delete(m, [0, -1]), np.delete(m, slice(1, None, 2), 1), np.delete(u, [True, False, True])
    """),
    "padding": ("biufc", True, """
        np.pad(m, ((1, 2), (0, 3)), constant_values=((1, 0), (0, 1))), np.pad(u, (7, 2), "reflect"), np.pad(u, 4, "wrap")
        np.pad(m, 1), np.pad(v, (0, 2), constant_values=1), np.pad(e, 2), np.pad(m, 0), np.pad(u, 1, constant_values=s)
        [np.pad(x, w, mode) for mode in ("edge", "wrap", "reflect", "symmetric") for x, w in ((m, (2, 9)), (u[:1], 3))]
    """),
    "computed padding": ("if", False, """
        np.pad(u, (5, 1), "reflect", reflect_type="odd"), np.pad(m, 1, "maximum", stat_length=2)
        np.pad(m, (2, 9), "symmetric", reflect_type="odd"), np.pad(m, (4, 2), "linear_ramp", end_values=(1, 3))
        [np.pad(m, (1, 2), mode, stat_length=n) for mode in ("minimum", "mean", "median") for n in (None, (2, 4))]
    """),
    "products": ("biufc", False, """
        np.dot(t, m), np.outer(m, u), np.diag(u, -1), np.trace(t, 1, 1, 2), np.einsum("ij,kj,k->i", m, m, m[:, 0])
        np.dot(v, v), np.dot(m.T, m), np.dot(s + 3, m), np.dot(u, t), np.dot(e.T, e), np.inner(m, m), np.vdot(m, t)
        np.kron(m, u), np.kron(s, t), np.diag(m), np.diag(m, 3), np.diag(m, -9), np.diag(u, 2), np.diag(e[:, 0], 1)
        np.diagonal(t, -1, 2, 0), np.trace(m), np.trace(e), np.trace(m, dtype="c16")
        np.einsum("ii", m[:, :4]), np.einsum("ii->i", m[:, :4]), np.einsum("ji", m), np.einsum("ij->", m)
        np.einsum("...j,jk", t, m), np.einsum("b...,b...->...", t, t[:, :1]), np.einsum("i,j", u, v), np.einsum(",i", s, u)
        np.einsum("bij,bkj->bik", t, t), np.einsum("aB,Bc", m.T, m), np.einsum("ij,ij->j", e, e), np.einsum("ij,ij", m, m[:1])
        np.einsum("iji,k->jk", t[:, :, :2], u), np.einsum(t, [0, ..., 1], m, [1, 30], [30, ..., 0]), np.einsum(m, [9, 2])
        np.einsum("ijk,kl,j,ml->mi", t, m, u, m, optimize="optimal"), np.einsum("i,i", u, u, dtype="c16")
        np.einsum("ij,kj,kl", m, m, m, optimize=["einsum_path", (1, 2), (0, 1)])
    """),
    "medians": ("iuf", True, """
        np.median(m, 1), np.nanmedian(m, 0)
        np.median(v), np.median(t, (0, 2), keepdims=True), np.median(s), np.median(e, 0), np.median(e, 1), np.nanmedian(t)
    """),
    "quantiles": ("iuf", False, f"""
        np.percentile(m, 30, 1), np.nanquantile(m, 0.9, 0, method="nearest"), np.quantile(v * 1.0, [[0, 0.3], [0.5, 1]]).astype("f4")
        np.nanpercentile(t.astype("f8"), [10, 75], (2, 0), keepdims=True), np.quantile(s, 0.3), np.quantile(m, 1)*1.0
        [np.quantile(long[:10].astype("f8"), [i / 20 for i in range(21)], method=name) for name in {METHODS}]
        [np.nanquantile(m.astype("f8"), [0, 0.25, 0.5, 0.7, 1], 1, method=name) for name in {METHODS}]
    """),
    "missing": ("biufc", True, """
        np.nansum(m, 0), np.nanmean(m, 1), np.nanstd(m, 0, ddof=1), np.nan_to_num(v)
        np.nanprod(u), np.nancumsum(m), np.nancumsum(m, 1), np.nanvar(t, (0, 2), keepdims=True), np.nanmean(s)
        np.nanmean(e, 0), np.nansum(e), np.nan_to_num(m, nan=3, posinf=4, neginf=-5.5), np.nancumprod(u.real)
    """),
    "extremes": ("biuf", True, """
        np.nanmax(m, 0), np.nanmin(m), np.nanargmax(np.append(np.clip(v, -9.0, 9.0), 0))
        np.nanargmin(np.vstack([np.clip(m, -9.0, 9.0), [1.0] * 6]), 0, keepdims=True), np.fmax(m, m[0]), np.fmin(m, s)
        np.nanmin(t, (0, 1), keepdims=True), np.lexsort((m[0], m[1])), np.lexsort(t, 0), np.select([v > 1, v < 0], [v, s], s)
    """),
    "moments": ("iufc", False, """
        np.cov(m), np.corrcoef(v, long[:7]), np.average(m, 0, [1.0, 2, 3, 2], True)
        np.cov(v), np.cov(m, m, False), np.cov(m, bias=True), np.cov(m, ddof=2), np.cov(v, v, rowvar=False)
        np.cov(m, fweights=[1, 2, 0, 1, 3, 1]), np.cov(m, aweights=[1, 0.5, 2, 1, 1, 3]), np.corrcoef(m, rowvar=False)
        np.cov(m, None, True, False, 2, [1, 2, 0, 1, 3, 1], [1, 0.5, 2, 1, 1, 3]), np.corrcoef(v), np.cov(u[:1])
        np.average(m), np.average(m, 1, returned=True), np.average(t, (2, 0), [[0.0, 1], [2, 3], [4, 5], [6, 7]]), np.ptp(m.real, 0)
    """),
    "bins": ("iuf", True, """
        np.histogram(m, 5, (-1, 2)), np.digitize(m, [2, 1, 1, 0], True), np.histogram2d(v, long[:7], (2, 3), [[-1, 1], [0, 3]])
        np.histogram2d(*np.nan_to_num(m[:2], posinf=0, neginf=0), 4), np.histogram2d(v, v[::-1], [-2.0, 0, 1, 9], density=True, weights=range(7))
        np.histogram(v, [0, 0.5, 2], weights=list(range(7)))
        np.histogram(np.nan_to_num(m, posinf=0, neginf=0)), np.histogram(long, [-2, 0, 0, 1, 9], weights=[0.5] * 37)
        np.histogram(e), np.histogram(np.ones_like(v), 3), np.histogram(long, [-9, 0, 9], density=True), np.histogram(s, [0])
        np.digitize(m, [0, 1, 1, 2]), np.digitize(s, [0.5], right=True), np.digitize(v, []), np.digitize(v, [3, 0])
        np.histogram_bin_edges(v, 4, (0, 1))
    """),
    "convolution": ("biuf", True, """
        np.convolve(v, u), np.convolve(long[:20], long, "same"), np.correlate(v[:4], v, "same")
        [f(a, b, mode) for f in (np.convolve, np.correlate) for mode in ("full", "same", "valid") for a, b in ((v, v[:4]), (v[:2], v[:6]), (long, long[3:]), (s[None], u))]
    """),
    "curves": ("ifc", False, """
        np.interp(m.real, [-1, 0, 2], u), np.gradient(m), np.trapezoid(m)
        np.interp(np.nan_to_num(s.real), [0], [1], 5, 6), np.interp(v.real, [0, 0.5, 0.5], u, -3, s.real), np.interp(m.real, [4, 0.5, -1], u, period=3)
        np.gradient(v, 0.5), np.gradient(m, [0, 1, 3, 7], 2.0), np.gradient(t, axis=0), np.gradient(v, np.arange(7.0)), np.correlate(v, u)
        np.trapezoid(m, [0, 1, 3, 7], axis=0).astype("c16"), np.trapezoid(v, dx=0.5), np.trapezoid(m, m), np.polyval(u, m)
    """),
    "closeness": ("biufc", True, """
        np.isclose(m, m[0]), np.allclose(v, v, equal_nan=True), np.array_equal(v, v)
        np.isclose(m, 1, 0.5, 0), np.isclose(v, v[::-1], atol=1, equal_nan=True), np.allclose(m, m * (1 + 1e-7)), np.allclose(e, u)
        np.array_equal(v, v, True), np.array_equal(v, u), np.array_equal(u, [1, 0, 1]), np.array_equal(v, v[::-1], True)
    """),
    "elementwise": ("f", True, """
        np.deg2rad(v), np.round(v / 3, 1), np.power(v, 2)
        np.degrees(v), np.exp2(v), np.cbrt(v), np.fabs(v), np.rint(v), np.angle(v), np.arctan2(v, s), np.mod(v, 2)
    """),
}  # fmt: skip

# Their shapes depend on values.
EAGER = """
    np.unique(m, True, True, True), np.where(m), np.bincount((m > 0).sum(0), m[0])
    np.unique(v), np.unique(m, return_counts=True, equal_nan=False), np.unique(e), np.unique(s), np.argwhere(t), np.argwhere(s)
    np.unique(t > 0, True, True, True, 2), np.unique(np.nan_to_num(m[:, :2]), return_inverse=True, axis=0), np.unique(e, axis=0)
    np.flatnonzero(m), np.union1d(m, u), np.intersect1d(m, v), np.setdiff1d(m, u), np.setdiff1d(u, e)
    np.apply_along_axis(np.sort, 1, t), np.apply_along_axis(np.diag, 0, m), np.apply_along_axis(np.max, -1, m), t[0][np.ix_(u > 0, [3, 1])]
    np.bincount(v > 0, minlength=4), np.bincount(np.zeros(0, int)), np.unravel_index(np.argmax(t), t.shape)
    np.histogram(np.nan_to_num(long, posinf=0, neginf=0), "sturges")
"""


def lines(text):
    found = [line.strip() for line in text.strip().splitlines()]
    return found if SWEEP else found[:1]


def evaluate(source, module, values):
    with quiet():
        return eval(source, {"np": module, **values})


def assert_close(got, want, what):
    if isinstance(want, tuple | list):
        assert (type(got), len(got)) == (type(want), len(want)), what
        for i, (a, b) in enumerate(zip(got, want, strict=True)):
            assert_close(a, b, f"{what} [{i}]")
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), what
    if want.dtype.kind == "c":  # which part of a result is NaN is left open
        got, want = (np.where(np.isfinite(z), z, np.nan) for z in (got, want))
    if want.dtype.kind in "fc":
        tolerance = 32 * float(np.finfo(want.dtype).eps)
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=what)
    else:
        np.testing.assert_array_equal(got, want, what)


def values(dtype, infinities=True):
    """Arrays of each shape, whose sums and products are exact in any order."""
    if np.dtype(dtype).kind in "iu":
        drawn = {name: arrays("u1", shape).map(lambda x: np.array(x % 5, dtype)) for name, shape in SHAPES.items()}
    else:
        drawn = {name: arrays(dtype, shape, tame=True).map(np.asarray) for name, shape in SHAPES.items()}
    # Not fixed_dictionaries, which shuffles the keys, so that jit would compile for each example.
    found = st.tuples(*drawn.values()).map(lambda made: dict(zip(drawn, made, strict=True)))
    if infinities or np.dtype(dtype).kind not in "fc":
        return found
    return found.map(lambda all: {name: np.where(np.isinf(x), x.dtype.type(3), x) for name, x in all.items()})


def grid():
    dtypes = ["float64", "float32", "int32", "uint8", "bool", "complex128"] if SWEEP else ["float64"]
    return [
        (group, dtype) for group, (kinds, _, _) in CASES.items() for dtype in dtypes if np.dtype(dtype).kind in kinds
    ]


@pytest.mark.parametrize(("group", "dtype"), grid())
def test_results_are_numpys(clients, group, dtype):
    _, infinities, text = CASES[group]
    sources = lines(text)
    jitted = ga.jit(lambda given: [evaluate(source, xp, given) for source in sources])
    # Outside jit every operation compiles by itself. So that is for one dtype, and in the usual run for one call on one path.
    places = [c.devices()[0] for c in clients.values()] if dtype == "float64" else []
    places = places if SWEEP else [places[len(group) % 2]]
    eager = sources if SWEEP else [ast.unparse(ast.parse(sources[0], mode="eval").body.elts[0])]

    @settings(max_examples=25 if SWEEP else 4, phases=[Phase.generate])
    @given(values(dtype, infinities))
    def check(host):
        wanted = [evaluate(source, np, host) for source in sources]
        for source, got, want in zip(sources, jitted(host), wanted, strict=True):
            assert_close(got, want, f"jit: {source}")
        for place in places:
            there = ga.device_put(host, place)
            for source in eager:
                assert_close(evaluate(source, xp, there), evaluate(source, np, host), source)

    check()


@pytest.mark.parametrize("dtype", ["float64", "int32", "bool"] if SWEEP else ["float64"])
def test_results_whose_shapes_depend_on_values(client, dtype):
    @settings(max_examples=6 if SWEEP else 2, phases=[Phase.generate])
    @given(values(dtype))
    def check(host):
        for source in lines(EAGER):
            assert_close(evaluate(source, xp, ga.device_put(host)), evaluate(source, np, host), source)

    check()


def ordinary():
    rng = np.random.default_rng(0)
    return {name: np.asarray(rng.integers(-4, 9, shape) / 2) for name, shape in SHAPES.items()}


@pytest.mark.parametrize("group", [g for g in CASES if g != "sequences"] if SWEEP else ["products"])
def test_numpys_functions_take_tracers_that_are_sharded(group):
    host = ordinary()
    sources = [source for source in lines(CASES[group][2]) if "np.r_" not in source]  # NumPy's asks for values
    specs = {"v": ["x"], "m": ["x", "y"], "t": ["y", None, "x"], "long": ["x"]}
    there = {name: ga.device_put(x, sharded(specs.get(name, []))) for name, x in host.items()}
    made = ga.jit(lambda given: [evaluate(source, np, given) for source in sources])(there)
    for source, got in zip(sources, made, strict=True):
        assert_close(got, evaluate(source, np, host), source)


@pytest.mark.skipif(not SWEEP, reason="part of the sweep")
@pytest.mark.parametrize("dtype", ["float32", "float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize("group", CASES)
def test_narrow_floats_without_x64(group, dtype):
    ga.config.enable_x64 = False
    host, sources = ordinary(), lines(CASES[group][2])
    narrow = {name: x.astype(dtype) for name, x in host.items()}
    made = ga.jit(lambda given: [evaluate(source, xp, given) for source in sources])(narrow)

    def check(got, want, source):
        if isinstance(want, tuple | list):
            for pair in zip(got, want, strict=True):
                check(*pair, source)
        elif np.abs(np.asarray(want, complex)).max(initial=0) < 6e4:
            tolerance = 8 * float(ml_dtypes.finfo(dtype).eps)
            np.testing.assert_allclose(np.asarray(got).astype(complex), want, tolerance, tolerance, err_msg=source)

    for source, got in zip(sources, made, strict=True):
        check(got, evaluate(source, np, host), source)


def test_elements_on_the_edges_of_a_histogram_fall_as_in_numpy():
    rng, jitted = np.random.default_rng(0), ga.jit(lambda x: xp.histogram(x, 30))
    for dtype in ("f4", "f8") if SWEEP else ["f8"]:
        for _ in range(20):
            x = (rng.integers(0, 31, 200) * 0.1 + rng.integers(-9, 9) * 0.7).astype(dtype)
            for made in (xp.histogram(xp.asarray(x), 30), jitted(x)):
                assert [part.tolist() for part in made] == [part.tolist() for part in np.histogram(x, 30)]


def test_quantiles_keep_infinities_and_do_not_overflow():
    x = xp.asarray([-np.inf, -1.5e308, 1.5e308, 1.7e308, np.inf])
    assert xp.quantile(x, [0, 0.1, 0.375, 0.5, 0.75, 0.9, 1]).tolist() == [
        *(-np.inf, -np.inf, 0, 1.5e308, 1.7e308, np.inf, np.inf)
    ]
    assert xp.median(x[2:4]).item() == pytest.approx(1.6e308)


def test_positions_and_integers_are_not_rounded_without_x64():
    ga.config.enable_x64 = False
    host = np.arange(11, dtype="f4")
    for q in (0.1, [0.3, 0.7]):
        assert (
            xp.quantile(xp.asarray(host), q, method="higher").tolist() == np.quantile(host, q, method="higher").tolist()
        )
    assert not xp.isclose(xp.asarray(2**24), 2**24 + 1, 0, 0)


def test_what_a_trace_cannot_check():
    def unchecked(x, n):
        return xp.quantile(x[1:], x[2]), xp.nanargmax(x[:1]), xp.bincount(n, length=3), xp.histogram(x, 2)[0]

    made = ga.jit(unchecked)(np.array([np.nan, 1, 2]), np.array([-1, 0, 2, 2, 3]))
    np.testing.assert_equal([x.tolist() for x in made], [np.nan, -1, [1, 0, 2], [0, 0]])


def test_creation_takes_numpys_positions():
    source = """(np.zeros(2, int), np.full(2, 1, "f4"), np.arange(1, 5, 2, "i2"), np.eye(2, 3, 1, bool), np.identity(2),
        np.linspace(0, 1), np.linspace(0, 1, 4, False), np.logspace(0, 2, 3), np.triu_indices(3, 1), np.tril_indices(2, 0, 3),
        np.array([1, 2], "f4", ndmin=2), np.indices((2, 3)), np.indices((2, 0), "f4", True), np.mgrid[:3, 0:1:3j], np.ogrid[1:7:2, :2],
        np.mgrid[0:1:0.25], np.fromfunction(lambda i, j: i - j, (2, 3)), [f(n) for f in (np.hanning, np.hamming, np.blackman, np.bartlett) for n in (0, 1, 6)])"""
    assert_close(ga.jit(lambda: evaluate(source, xp, {}))(), evaluate(source, np, {}), source)


@pytest.mark.parametrize("dtype", ["float64", "int32"] if SWEEP else ["float64"])
def test_functions_that_assign(client, dtype):
    def changed(np, given):
        m, v, t = given["m"].copy(), given["v"].copy(), given["t"][:, :2, :2].copy()
        np.add.at(m, ([0, 3, 0], [1, 1, 1]), given["u"])
        np.maximum.at(v, [2, 2, -1], given["u"])
        np.fill_diagonal(m, given["u"])
        np.fill_diagonal(t, 7)
        return m, v, t

    jitted = ga.jit(lambda given: changed(xp, given))

    @settings(max_examples=10 if SWEEP else 3, phases=[Phase.generate])
    @given(values(dtype))
    def check(host):
        with quiet():
            want = changed(np, host)
        assert_close(changed(xp, ga.device_put(host)), want, "eager")
        assert_close(jitted(host), want, "jit")

    check()


def test_fits_and_the_extensions_take_tracers():
    source = """(np.polyfit(v, long[:7], 2), np.polyfit(m[:, 0], m, 1, w=[1, 2, 3, 1]), np.cross(u, m[:, :3]),
        np.linalg.norm(m, 1, 0), np.fft.rfft(v, 4))"""
    got, want = ga.jit(lambda given: evaluate(source, np, given))(ordinary()), evaluate(source, np, ordinary())
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(np.asarray(a), b, 1e-10, 1e-12, strict=True)


def test_array_copies():
    x = xp.asarray([1, 2])
    copies = xp.array(x), xp.copy(x)
    x.delete()
    assert [made.tolist() for made in copies] == [[1, 2]] * 2


@pytest.mark.parametrize(("module", "model"), [(xp, np), (xp.linalg, np.linalg), (xp.fft, np.fft)])
def test_leading_parameters_are_in_numpys_order(module, model):
    """NumPy's functions hand a tracer's arguments on by position, so another order would change their meaning."""
    for name in module.__all__:
        ours, theirs = getattr(module, name), getattr(model, name, None)
        if inspect.isfunction(ours) and type(theirs) is type(np.sum) and inspect.isfunction(theirs._implementation):
            own, numpys = (
                [p.name for p in inspect.signature(f).parameters.values() if p.kind < p.VAR_POSITIONAL]
                for f in (ours, theirs)
            )
            moved = [p for i, p in enumerate(own) if p in numpys and numpys.index(p) != i and p[0] != "x"]
            assert moved == [], name


BAD = [
    ("xp.var(m, correction=1, ddof=1)", ValueError, "var: .* want one"),
    ("xp.mean(m, 0, int)", TypeError, "mean: got the dtype int64"),
    ("xp.sum(m, where=m)", TypeError, "sum: where has the dtype float64"),
    ("xp.mean(m[0], where=m > 0)", ValueError, "mean: where has the shape"),
    ("xp.max(m, where=m > 0)", ValueError, "max: .* want initial too"),
    ("xp.min(n, initial=0.5)", TypeError, "min: an array of int64 cannot hold"),
    ("xp.sum(m, initial=v)", ValueError, "sum: initial has the shape"),
    ("xp.any(m, out=m)", TypeError, "any: out is not supported"),
    ("xp.subtract.accumulate(v)", TypeError, "subtract.accumulate is not supported"),
    ("xp.bitwise_or.reduce(v)", TypeError, "bitwise_or.reduce: got the dtype float64"),
    ("xp.logaddexp.reduce(v, initial=0)", TypeError, "cannot take initial"),
    ("xp.add.reduceat(v, [7])", IndexError, "add.reduceat: the index 7"),
    ("xp.add.at(np.ones(2), [0], 1)", TypeError, "add.at: got a ndarray"),
    ("xp.partition(v, 7)", ValueError, "partition: kth is 7"),
    ("xp.histogram2d(v, u)", ValueError, "histogram2d: the shapes"),
    ("xp.geomspace(-1, 1)", ValueError, "geomspace: the ends"),
    ("xp.block([[v], v])", ValueError, "block: .* depths"),
    ("xp.fill_diagonal(t, 0)", ValueError, "fill_diagonal: the shape"),
    ("xp.lib.stride_tricks.sliding_window_view(v, 8)", ValueError, "the size 8"),
    ("xp.gradient(v[:2], edge_order=2)", ValueError, "gradient: .* at least 3"),
    ("xp.mgrid[3]", TypeError, "mgrid: got 3"),
    ("xp.errstate(all='raise')", ValueError, "errstate: a device cannot raise"),
    ("xp.sort(m, kind='fast')", ValueError, "sort: the kind is 'fast'"),
    ("xp.where(m, 1)", TypeError, "where: got one of"),
    ("xp.hstack([m, v])", ValueError, "hstack: the shapes"),
    ("xp.vstack([])", ValueError, "vstack: got no array"),
    ("xp.vstack([v, None])", TypeError, "vstack: a NoneType"),
    ("xp.hstack(x for x in [v])", TypeError, "hstack: got a generator"),
    ("xp.hstack([v], dtype=int)", TypeError, "hstack: .* cannot hold"),
    ("xp.split(v, 2)", ValueError, "split: 7 elements make no 2 equal"),
    ("xp.array_split(v, 0)", ValueError, "array_split: the number of sections is 0"),
    ("xp.split(v, [1.5])", TypeError, "split: a position is 1.5"),
    ("xp.vsplit(v, 7)", ValueError, "vsplit: .* at least 2 axes"),
    ("xp.pad(v, -1)", ValueError, "pad: pad_width is -1"),
    ("xp.pad(v, 1.5)", TypeError, "pad: pad_width is 1.5"),
    ("xp.pad(m, (1, 2, 3))", ValueError, "pad: pad_width has the shape"),
    ("xp.pad(v, 1, 'mirror')", ValueError, "pad: the mode is 'mirror'"),
    ("xp.pad(v, 1, 'edge', constant_values=1)", ValueError, "pad: the mode 'edge' takes no constant_values"),
    ("xp.pad(e, 1, 'wrap')", ValueError, "pad: axis 0 is empty"),
    ("xp.pad(n, 1, constant_values=np.nan)", ValueError, "pad: an array of int64 cannot hold nan"),
    ("xp.dot(m, v)", ValueError, "dot: .* 6 and 7 to agree"),
    ("xp.diag(t)", ValueError, "diag: .* a vector or a matrix"),
    ("xp.trace(v)", ValueError, "trace: .* at least 2 axes"),
    ("xp.einsum('ij,j', m, v)", ValueError, "einsum: .* one size for 'j'"),
    ("xp.einsum('ii', m[:1])", ValueError, "einsum: .* one size for 'i'"),
    ("xp.einsum('i', m)", ValueError, "einsum: .* one for each axis"),
    ("xp.einsum('i,i', v)", ValueError, "einsum: .* is for 2 operands"),
    ("xp.einsum('i->j', v)", ValueError, "einsum: the result .* has 'j'"),
    ("xp.einsum('...i->i', m)", ValueError, "einsum: .* leaves out the axes"),
    ("xp.einsum('i1', m)", ValueError, "einsum: the subscripts 'i1'"),
    ("xp.einsum('i,i,i', v, v, v, optimize=[(0, 1)])", ValueError, "einsum: the path .* leaves 2"),
    ("xp.quantile(v, 50)", ValueError, "quantile: q has 50; want numbers from 0 to 1"),
    ("xp.percentile(v, v * np.nan)", ValueError, "percentile: q has nan"),
    ("xp.quantile(v, 0.5, method='best')", ValueError, "quantile: the method is 'best'"),
    ("xp.quantile(v, 0.5, weights=v)", TypeError, "weights"),
    ("xp.median(v * 1j)", TypeError, "median: got the dtype complex128"),
    ("xp.median(v, 1)", AxisError, "median: axis 1"),
    ("xp.nanmax(e)", ValueError, "nanmax: .* no elements"),
    ("xp.nanargmin(v * np.nan)", ValueError, "nanargmin: a slice has only NaNs"),
    ("xp.cov(t)", ValueError, "cov: .* at most 2 axes"),
    ("xp.cov(v, u)", ValueError, "cov: got 7 and 3 observations"),
    ("xp.cov(u, aweights=[1, -1, 1])", ValueError, "cov: aweights has -1"),
    ("xp.cov(u, fweights=[1, 0.5, 1])", TypeError, "cov: fweights has a fraction"),
    ("xp.average(m, weights=v)", ValueError, "average: the weights have the shape"),
    ("xp.histogram(v * np.nan)", ValueError, "histogram: .* not finite"),
    ("xp.histogram(v, 0)", ValueError, "histogram: bins is 0"),
    ("xp.histogram(v, 2.5)", TypeError, "histogram: got the dtype float64"),
    ("xp.histogram(v, [1, 0])", ValueError, "histogram: the edges in bins do not ascend"),
    ("xp.histogram(v, range=(1, 0))", ValueError, "histogram: max must be larger"),
    ("xp.histogram(v, [0, 1], weights=u)", ValueError, "histogram: the weights have the shape"),
    ("xp.bincount(v)", TypeError, "bincount: got the dtype float64"),
    ("xp.bincount(n)", ValueError, "bincount: an element is -1"),
    ("xp.digitize(v, [0, 2, 1])", ValueError, "digitize: bins both rises and falls"),
    ("xp.convolve(m, v)", ValueError, "convolve: the shapes"),
    ("xp.convolve(v, v, 'wrap')", ValueError, "convolve: the mode is 'wrap'"),
    ("xp.interp(v, u, v)", ValueError, "interp: xp and fp have the shapes"),
    ("xp.isclose(v, u)", ValueError, "isclose: the shapes"),
    ("xp.unravel_index(6, (2, 3))", ValueError, "unravel_index: the index 6"),
    ("ga.jit(xp.unique)(v)", TypeError, "unique needs them"),
    ("ga.jit(xp.where)(v)", TypeError, "nonzero needs them"),
    ("ga.jit(xp.bincount)(n)", TypeError, "so pass length"),
    ("ga.jit(lambda x: xp.histogram(x, 'auto'))(v)", TypeError, "so pass a number of bins"),
]


def test_bad_input_is_refused():
    names = ga.device_put({**ordinary(), "n": np.array([-1, 2])})
    for source, error, message in BAD:
        with pytest.raises(error, match=message):
            eval(source, {**globals(), **names})
