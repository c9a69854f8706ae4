"""Softmax, extremes, pooling, running sums and sorts, against NumPy."""

import functools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from random_programs.operations.windows import identity, windows_of
from support import assert_same, sample
from tuning_support import ROUTES, assert_equal_with_signs, check, compiled, kernels_in, maximum, minimum, odd, whole

import goarray as ga
import goarray.numpy as xp

BF16 = ml_dtypes.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("shape", "axis"), [((70, 131), 1), ((131, 70), 0), ((9, 3, 17, 11), (1, 2)), ((70001,), 0)])
def test_softmax(shape, axis, route):
    x = np.random.default_rng(0).standard_normal(shape, np.float32) * 20
    if x.ndim == 2:
        x[:4, :4] = np.diag([np.nan, np.inf, -np.inf, 1e38])
        x[5], x[:, 5] = -np.inf, -np.inf
    e = np.exp((x - x.max(axis, keepdims=True)).astype(float))
    run, executable = compiled(functools.partial(jax.nn.softmax, axis=axis), x, route=route)
    np.testing.assert_allclose(run(x)[0], e / e.sum(axis, keepdims=True), rtol=1e-6, atol=1e-37)
    assert kernels_in(executable) == ["softmax"]


def test_what_only_resembles_softmax_is_left():
    x = whole(64, 64)
    e = np.exp(x - x.max(1, keepdims=True))
    run, executable = compiled(lambda x: (e := jnp.exp(x - x.max(1, keepdims=True))) / e.sum(1), x)
    np.testing.assert_allclose(run(x)[0], e / e.sum(1), rtol=1e-5)
    assert "softmax" not in kernels_in(executable)


def folded(combine, x, axes):
    x = np.moveaxis(x, axes, range(len(axes)))
    return functools.reduce(combine, x.reshape(-1, *x.shape[len(axes) :]))


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.float64])
@pytest.mark.parametrize("axes", [(0,), (2,), (1, 2), (0, 2)], ids=str)
def test_maxima_and_minima_keep_nan_and_order_the_zeros(axes, dtype):
    x = minimum(odd(19, 13, 37), np.float32(0)).astype(dtype)
    wide = x.astype(float)
    want = folded(maximum, wide, axes).astype(dtype), folded(minimum, -wide, axes).astype(dtype)
    kernels = [] if dtype == np.float64 or axes == (0, 2) else ["extreme"] * 2
    check(lambda x: (x.max(axes), (-x).min(axes)), (x,), *want, kernels=kernels)


def test_a_maximum_includes_its_initial_value():
    x = whole(100, 100)
    check(lambda x, least: lax.reduce(x, least, lax.max, (1,)), (x, np.float32(7)), np.full(100, 7, "f4"))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("shape", "axis"), [((70, 131), 0), ((70, 131), 1), ((300001,), 0)])
def test_argmax_and_argmin_find_the_first(shape, axis, route):
    x = odd(*shape)
    x[..., :3], x[-1] = -0.0, -np.inf
    check(
        lambda x: (x.argmax(axis), x.argmin(axis)),
        (x,),
        x.argmax(axis),
        x.argmin(axis),
        kernels=["extreme"] * 2,
        route=route,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int16])
@pytest.mark.parametrize("how", ["max", "min", "add"])
@pytest.mark.parametrize(
    "geometry",
    [
        [(1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)], (1,) * 4, (1,) * 4],
        [(1, 1, 2, 3), (1, 1, 3, 2), [(0, 0), (0, 0), (-1, 2), (3, 0)], (1, 1, 2, 1), (1, 1, 1, 2)],
        [(1, 1, 1, 4), (1, 1, 1, 3), [(0, 0), (0, 0), (0, 0), (2, -1)], (1,) * 4, (1, 1, 1, 2)],
    ],
    ids=["channels last", "dilated", "one axis"],
)
def test_pooling(geometry, how, dtype):
    x = (whole if dtype == np.int16 else odd)(2, 15, 14, 19, dtype=dtype)
    fill, combine = identity(how, x.dtype), {"max": maximum, "min": minimum, "add": np.add}[how]
    parts = windows_of(x, fill, *geometry)
    want = combine(folded(combine, parts, (4, 5, 6, 7)), fill)
    check(lambda x: lax.reduce_window(x, fill, getattr(lax, how), *geometry), (x,), want, lacks="reduce-window")


def test_pooling_in_a_wider_type_stays_narrow():
    x = odd(1, 8, 30, 30)
    f = lambda x: lax.reduce_window(x.astype("f8"), -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID").astype("f4")  # noqa: E731
    executable = check(f, (x,), folded(maximum, x.reshape(1, 8, 15, 2, 15, 2), (3, 5)))
    assert "f64[1,8" not in executable.as_text()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint64])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_running_sums(axis, reverse, dtype):
    x = (odd if np.dtype(dtype).kind == "f" else whole)(21, 13, 35, dtype=dtype)
    flip = functools.partial(np.flip, axis=axis if reverse else ())
    want = flip(np.cumsum(flip(x), axis, dtype)) + dtype(0)
    check(lambda x: lax.cumsum(x, axis, reverse), (x,), want, kernels=["cumulate"])


def order_of(x, axis=-1, descending=False):
    """Stable, with NaN as the greatest and the zeros equal."""
    ranks = np.unique(x.astype(float) if x.dtype.kind in "fV" else x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def unsorted(shape, dtype):
    x = sample(shape, dtype)
    if x.dtype.kind in "fV":
        x[np.abs(x.astype(float)) < 1e-4] = 0  # JAX takes a subnormal number for zero
        x.flat[::7] = odd(*shape, dtype=dtype).flat[::7]
    return x


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, BF16, np.float16, np.int8, np.uint16, np.int32, np.uint64, bool]
)
@pytest.mark.parametrize(("shape", "axis"), [((200_003,), 0), ((41, 30, 3), 1)], ids=["long", "short"])
def test_sort_and_argsort_are_stable(shape, axis, dtype):
    x = unsorted(shape, dtype)
    order = order_of(x, axis)
    check(
        lambda x: (jnp.sort(x, axis), jnp.argsort(x, axis)),
        (x,),
        np.take_along_axis(x, order, axis),
        order,
        lacks="sort",
    )


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_the_namespace_sorts_with_the_kernel_and_keeps_every_bit(dtype, descending):
    x = sample((3, 50_001), dtype)
    order = order_of(x, descending=descending)
    assert_same(xp.sort(xp.asarray(x), descending=descending), np.take_along_axis(x, order, -1))
    assert_same(xp.argsort(xp.asarray(x), descending=descending), order)
    assert " sort(" not in ga.jit(lambda x: xp.sort(x, descending=descending)).lower(x).compile().as_text()


@pytest.mark.parametrize("route", ROUTES)
def test_a_sort_by_several_keys_carries_other_arrays(route):
    a, b, c = odd(5, 900), whole(5, 900, dtype=np.int8), sample((5, 900), np.complex128)
    order = np.lexsort((b, np.unique(a, return_inverse=True)[1].reshape(a.shape)))
    run, executable = compiled(lambda *arrays: lax.sort(arrays, num_keys=2), a, b, c, route=route)
    for got, x in zip(run(a, b, c), (a, b, c), strict=True):
        assert_same(got, np.take_along_axis(x, order, 1))
    assert kernels_in(executable) == ["sort"] * 2


def test_an_unknown_comparator_is_left_to_the_plugin():
    x = whole(5000, dtype=np.int32, most=1000)
    text = jax.jit(jnp.sort).lower(x).as_text().replace("LT, %arg1, %arg2", "LT, %arg1, %arg1")
    assert kernels_in(ga.compile(text)) == []


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.int64])
@pytest.mark.parametrize("k", [1, 50, 2999])
def test_top_k_and_the_start_of_a_sort(k, dtype):
    x = whole(7, 3000, dtype=dtype, most=200)
    best, least = order_of(x, descending=True)[:, :k], order_of(x)[:, :k]
    wanted = np.take_along_axis(x, best, 1), best.astype("i4"), least
    check(lambda x: (lax.top_k(x, k), jnp.argsort(x)[:, :k]), (x,), *wanted, kernels=["sort"] * 2)


def test_a_sharded_program_keeps_its_operations_from_the_kernels():
    x = odd(64, 200)
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:4], ("x",)), jax.P("x"))
    run, executable = compiled(lambda x: (jnp.sort(x), x.max(1), x.argmax(1)), x, in_shardings=rows)
    for got, want in zip(run(x), (np.sort(x, kind="stable"), folded(maximum, x, (1,)), x.argmax(1)), strict=True):
        assert_equal_with_signs(got, want)
    assert kernels_in(executable) == []
    assert " all-gather(" not in executable.as_text()
