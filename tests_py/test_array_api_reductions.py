"""The statistical, searching, sorting, set and utility functions against NumPy and array-api-strict."""

import ml_dtypes
import numpy as np
import pytest
from array_api_support import (
    SWEEP,
    arrays,
    assert_same,
    edge_values,
    from_strict,
    quiet,
    sharded,
    some,
)
from hypothesis import given, settings, strategies as st

import goarray as ga
import goarray.numpy as xp

nan, inf = np.nan, np.inf

ARITHMETIC = {"sum", "prod", "mean", "var", "std", "cumulative_sum", "cumulative_prod"}
EXTREMES = {"max", "min", "argmax", "argmin"}
UNIQUE = ["unique_all", "unique_counts", "unique_inverse", "unique_values"]


def calls(shape, dtype):
    """Names and keywords. Which function gets which options turns with the case, so that few programs cover all."""
    ndim, kind = len(shape), np.dtype(dtype).kind
    turn = sum(shape) + np.dtype(dtype).num

    def few(options):
        nonlocal turn
        turn += 1
        return options if SWEEP and ndim < 3 else [options[turn % len(options)]]

    single = [None, *range(-1, ndim - 1)] if ndim else [None]
    several = [*single, (), *([(ndim - 1, 0)] if ndim > 1 else [])]
    for name in ("sum", "prod", "mean", "var", "std", "max", "min", "all", "any", "count_nonzero", "argmax", "argmin"):
        for axis in few(single if name.startswith("arg") else several):
            reduced = np.array(shape)[list(range(ndim)) if axis is None else np.array(axis, int).ravel()]
            if name not in EXTREMES or (kind != "c" and reduced.all()):
                more = {"correction": [0, 1, 1.5][turn % 3]} if name in ("var", "std") else {}
                yield name, {"axis": axis, "keepdims": turn % 2 == 0, **more}
    for axis in few(single[1:]) if ndim else ():
        yield "cumulative_sum", {"axis": axis, "include_initial": turn % 2 == 0}
        yield "cumulative_prod", {"axis": axis if ndim > 1 else None, "include_initial": turn % 2 == 1}
        yield "diff", {"axis": axis, "n": 1 + turn % 2}
    for axis in few(single[1:]) if ndim else ():
        yield "sort", {"axis": axis, "descending": turn % 2 == 0}
        yield "argsort", {"axis": axis, "descending": turn % 2 == 1}


def reference(name, x, **options):
    if name in ("sort", "argsort"):
        axis = options["axis"]
        order = np.argsort(x, axis, stable=True)
        if options["descending"]:
            order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
        return order if name == "argsort" else np.take_along_axis(x, order, axis)
    if name in ARITHMETIC and x.dtype == np.float16:
        return reference(name, x.astype("f4"), **options).astype("f2")
    made = np.asarray(getattr(np, name)(x, **options))
    if name in ("var", "std") and made.size and x.size / made.size <= options["correction"]:
        return np.full_like(made, nan)
    return made


def check(name, got, x, options, is_sharded):
    what = f"{name}({x!r}, {options})"
    assert isinstance(got, ga.Array), what
    with quiet():
        want, theirs = reference(name, x, **options), from_strict(name, x, **options)
        if theirs is not None:
            assert (got.shape, got.dtype) == (theirs.shape, theirs.dtype), what
        got = np.asarray(got)
        if name in ARITHMETIC and x.dtype.kind == "c":  # which part of an infinite result is NaN is open
            got, want, theirs = (z if z is None else np.where(np.isfinite(z), z, nan) for z in (got, want, theirs))
    ulps = 16 if name in ("mean", "var", "std") or (name in ARITHMETIC and x.dtype.kind == "c") else 0
    is_signed = name in ("sort", "diff") or (name.endswith("prod") and x.dtype.kind == "f" and not is_sharded)
    for oracle in (want, theirs)[: 1 if theirs is None or name in ("var", "std") else 2]:
        assert_same(got, oracle, what, ulps=ulps, signed_zeros=is_signed and oracle is want)


def operands(dtype, shape):
    """One array for arithmetic, whose result must not depend on its order, and one for the rest."""
    small = arrays("int8", shape).map(
        lambda x: x.astype(dtype) if np.dtype(dtype).kind == "i" else abs(x // 2).astype(dtype)
    )
    tame = arrays(dtype, shape, tame=True)
    return st.tuples(tame, small if np.dtype(dtype).kind in "iu" else tame, arrays(dtype, shape))


def check_every_function(dtype, shape, sharding=None):
    listed = list(calls(shape, dtype))

    def operand(name, args):
        return args[1 if name in ("mean", "var", "std") else 0 if name in ARITHMETIC else 2]

    function = ga.jit(lambda *args: [getattr(xp, name)(operand(name, args), **options) for name, options in listed])

    @settings(max_examples=25 if SWEEP else 5)
    @given(operands(dtype, shape))
    def agrees_on(args):
        for (name, options), got in zip(listed, function(*ga.device_put(args, sharding)), strict=True):
            check(name, got, operand(name, args), options, sharding is not None)

    agrees_on()


def cases(chosen, *every):
    return [(dtype, *rest) for dtype in some() for rest in every] if SWEEP else chosen


@pytest.mark.parametrize(
    ("dtype", "shape"),
    cases(
        [("float32", (3, 5)), ("float64", ()), ("uint8", (2, 1, 3)), ("complex128", (7,)), ("int32", (0, 3))],
        *([shape] for shape in [(), (0,), (0, 3), (1,), (3, 5), (2, 1, 3)]),
    ),
    ids=str,
)
def test_every_function_agrees_with_numpy_and_the_standard(dtype, shape):
    check_every_function(dtype, shape)


@pytest.mark.parametrize(
    ("dtype", "shape", "spec"),
    cases(
        [("float64", (7, 3), ("x", "y")), ("bool", (5,), (("x", "y"),)), ("int16", (8, 2), ("x", None))],
        ((7, 3), ("x", "y")),
        ((8, 4), ("x", "y")),
        ((5,), (("x", "y"),)),
    ),
    ids=str,
)
def test_every_function_agrees_on_sharded_operands(dtype, shape, spec):
    check_every_function(dtype, shape, sharded(spec))


def check_sets(x, sharding=None, names=("unique_all",)):
    on_device = ga.device_put(x, sharding)
    everything = np.unique(x.ravel(), return_index=True, return_inverse=True, return_counts=True, equal_nan=False)
    values, indices, inverse, counts = everything
    want = {
        "values": x.ravel()[indices],
        "indices": indices,
        "inverse_indices": inverse.reshape(x.shape),
        "counts": counts,
    }
    for name in names:
        got, theirs = getattr(xp, name)(on_device), from_strict(name, x)
        fields = getattr(got, "_asdict", lambda got=got: {"values": got})()
        assert_same(tuple(fields.values()), tuple(want[field] for field in fields), f"{name}({x!r})")
        if theirs is not None and name != "unique_values":  # whose order is open
            assert got._fields == getattr(np, name)(x)._fields
            assert [(a.shape, a.dtype) for a in got] == [(a.shape, a.dtype) for a in theirs]
    assert len(values) == len(indices)
    if x.ndim:
        got = xp.nonzero(on_device)
        assert_same(got, np.nonzero(x), f"nonzero({x!r})")
        assert_same(got, from_strict("nonzero", x) or np.nonzero(x))


@pytest.mark.parametrize(
    ("dtype", "shape", "spec"),
    cases(
        [("float32", (2, 2, 3), None), ("complex64", (6,), None), ("int8", (5, 3), ("x", "y"))],
        ((2, 2, 3), None),
        ((5, 3), ("x", "y")),
        ((16,), (("x", "y"),)),
    ),
    ids=str,
)
def test_unique_and_nonzero_agree_with_numpy(dtype, shape, spec):
    @settings(max_examples=6 if SWEEP else 3)
    @given(arrays(dtype, shape))
    def agrees_on(x):
        check_sets(x, spec and sharded(spec))

    agrees_on()


@pytest.mark.parametrize(
    "x",
    [np.array([nan, -0.0, 2, 0.0, nan, -inf, 2]), np.zeros((2, 0), bool), np.array(3, "u2")],
    ids=["nan", "empty", "0-d"],
)
def test_each_unique_function_has_its_fields(x):
    check_sets(x, names=UNIQUE)


@pytest.mark.parametrize(
    ("dtype", "size", "shape", "spec"),
    cases(
        [
            ("float32", 9, (2, 5), None),
            ("uint64", 1, (), None),
            ("int8", 0, (3,), None),
            ("complex64", 7, (5,), ("x",)),
        ],
        (8, (2, 5), None),
        (1, (), None),
        (0, (3,), None),
        (3, (0,), None),
        (7, (5,), ("x",)),
    ),
    ids=str,
)
def test_searchsorted_agrees_with_numpy(dtype, size, shape, spec):
    def search(xp, ordered, table, sorter, wanted):
        return xp.searchsorted(ordered, wanted), xp.searchsorted(table, wanted, side="right", sorter=sorter)

    function = ga.jit(lambda *args: search(xp, *args))

    @settings(max_examples=25 if SWEEP else 8)
    @given(arrays(dtype, size), arrays(dtype, shape))
    def agrees_on(table, wanted):
        args = np.sort(table), table, np.argsort(table), wanted
        got = function(*ga.device_put(args, spec and sharded(spec)))
        assert_same(got, search(np, *args), args)
        if (theirs := from_strict("searchsorted", args[0], wanted)) is not None:
            assert_same(got[0], theirs)

    agrees_on()


def test_searchsorted_takes_numbers_beyond_the_dtype():
    table = np.array([0, 5, 255], "u1")
    assert [int(xp.searchsorted(table, n)) for n in (-1, 5, 1000, 5.5)] == [0, 1, 3, 2]


def test_where_broadcasts_and_promotes():
    def choose(xp, mask, x, n):
        return xp.where(mask, x, n), xp.where(mask, -0.0, x), xp.where(x, n, 7), xp.where(mask, mask, 1j)

    function = ga.jit(lambda *args: choose(xp, *args))

    @settings(max_examples=20 if SWEEP else 8)
    @given(arrays("bool", (5, 1)), arrays("float32", (5, 3)), arrays("int8", ()))
    def agrees_on(mask, x, n):
        got = function(mask, ga.device_put(x, sharded(("x", "y"))), n)
        assert_same(got, choose(np, mask, x, n))
        assert_same(got[1], from_strict("where", mask, -0.0, x))

    agrees_on()


def test_the_dtype_argument_converts_before_adding():
    host = np.array([100, 100, 0, 3], "i1")

    def totals(xp, x):
        options = [("sum", "i1"), ("sum", "f4"), ("sum", bool), ("prod", bool), ("cumulative_sum", "u1")]
        return tuple(getattr(xp, name)(x, dtype=dtype) for name, dtype in [*options, ("cumulative_prod", "c8")])

    assert_same(ga.jit(lambda x: totals(xp, x))(host), totals(np, host))


def test_diff_joins_its_edges_first():
    host, edge = np.arange(6, dtype="i2").reshape(2, 3) ** 2, np.array([[1.5], [nan]], "f4")

    def differences(xp, x, edge):
        joined = xp.diff(x, prepend=edge, append=edge, n=2), xp.diff(x, axis=0, prepend=np.int16(7))
        return *joined, xp.diff(x, n=0), xp.diff(x, n=3), xp.diff(x, n=10)

    assert_same(ga.jit(lambda *args: differences(xp, *args))(host, edge), differences(np, host, edge))
    assert_same(xp.diff(host, n=0, append=edge), np.concat([host, edge], axis=1))


@pytest.mark.parametrize(
    ("shape", "spec"),
    [((37, 3), ("x", "y")), *([((300, 2), ()), ((64, 4), ("x", "y")), ((17, 1), (("x", "y"),))] * SWEEP)],
)
def test_running_sums_and_products_of_one_sharded_operand(shape, spec):
    host = np.random.default_rng(0).choice([-1, 1, 3], shape)

    def totals(xp, x):
        return xp.cumulative_sum(x, axis=0), xp.cumulative_prod(x, axis=0, include_initial=True)

    assert_same(ga.jit(lambda x: totals(xp, x))(ga.device_put(host, sharded(spec))), totals(np, host))


@pytest.mark.parametrize("size", [1, 19])
def test_zeros_keep_their_signs_between_devices(size):
    host = np.resize([-0.0, 2, 0.0, -1], size)

    def moved(xp, x):
        return xp.sort(x, stable=True), xp.diff(x, prepend=0.0)

    assert_same(ga.jit(lambda x: moved(xp, x))(ga.device_put(host, sharded((("x", "y"),)))), moved(np, host))


@pytest.mark.parametrize("rows", [1, 8])
def test_a_broadcast_zero_keeps_its_sign_between_devices(rows):
    host = np.ones((8, 8), "f4"), np.full((rows, 8), -0.0, "f4")

    def spread(xp, ones, zeros):
        row = zeros if rows == 1 else zeros[:1]
        return ones * row, xp.where(ones > 0, row, ones), row.T, xp.squeeze(row, axis=0)

    assert_same(ga.jit(lambda *x: spread(xp, *x))(*ga.device_put(host, sharded(("x",)))), spread(np, *host))


def test_an_unstable_sort_orders_all_but_equal_elements():
    host = np.random.default_rng(0).choice(np.append(edge_values("f4"), np.float32([-nan, 1e-40, -1e-42])), (2, 40))

    def unstable(x):
        return xp.sort(x, stable=False), xp.sort(x, stable=False, descending=True), xp.argsort(x, stable=False)

    up, down, order = map(np.asarray, ga.jit(unstable)(host))
    for got in (up, down[:, ::-1], np.take_along_axis(host, order, -1)):
        np.testing.assert_array_equal(got, np.sort(host), strict=True)


@pytest.mark.parametrize("spec", [None, (("x", "y"),)])
def test_long_arrays_keep_their_digits_and_their_nans(spec):
    host = np.random.default_rng(0).random(300_001, "f4") + 1000
    holed = np.where(np.arange(host.size) == 200_000, np.float32(nan), host)

    def measure(xp, x, y):
        return xp.sum(x), xp.mean(x), xp.std(x), xp.cumulative_sum(x), xp.max(y), xp.min(y), xp.argmin(y), xp.argmax(x)

    got = ga.jit(lambda *args: measure(xp, *args))(*ga.device_put((host, holed), spec and sharded(spec)))
    for found, want in zip(got, measure(np, host.astype(float), holed), strict=True):
        np.testing.assert_allclose(found, want, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_are_accumulated_in_float32(dtype):
    def measure(x):
        return xp.sum(x), xp.mean(x * 64), xp.max(x), xp.max(xp.cumulative_sum(x))

    got = ga.jit(measure)(np.ones(8192, dtype))
    assert [(x.dtype, float(x)) for x in got] == [(dtype, n) for n in (8192, 64, 1, 8192)]


def test_a_reduction_keeps_the_sharding_of_the_other_axes():
    x = ga.device_put(np.ones((8, 4), "f4"), sharded(("x", "y")))
    assert xp.max(x, axis=1).sharding.is_equivalent_to(sharded(("x",)), 1)
    assert xp.cumulative_sum(x, axis=0).sharding == x.sharding


def test_only_a_size_comes_to_the_host():
    x = ga.device_put(np.array([nan, -0.0, 2, 0.0, nan, -inf, 2]))
    with ga.transfer_guard("disallow"):
        made = xp.unique_counts(x).counts, xp.nonzero(x)[0], xp.argmax(x)
    assert [y.tolist() for y in made] == [[1, 2, 2, 1, 1], [0, 2, 4, 5, 6], 0]
