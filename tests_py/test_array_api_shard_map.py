"""The wide forms for shard_map: every dtype, drawn meshes and arguments, and functions on shards."""

import math
import os

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import goarray as ga
import goarray.numpy as xp
from goarray import P
from goarray.numpy.random import default_rng

SWEEP = bool(os.environ.get("GOARRAY_SWEEP"))
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
NARROW = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float4_e2m1fn",
    "int4",
    "uint4",
    "int2",
    "uint2",
]
wide = pytest.mark.skipif(not SWEEP, reason="set GOARRAY_SWEEP")
some_examples = settings(max_examples=25 if SWEEP else 1)


@st.composite
def meshes(draw, client):
    shape = draw(st.sampled_from([(2, 2, 2), (3, 2, 1), (1, 4, 2), (5, 1, 1), (1, 1, 1)]))
    devices = draw(st.permutations(client.devices()))[: math.prod(shape)]
    return ga.Mesh(np.reshape(devices, shape), ("a", "b", "c"))


def on_rows(mesh, f):
    """`f` of each device's row, for arrays with one for each in the order of the flattened mesh."""
    spec = P(mesh.axis_names)
    return ga.shard_map(lambda v: [y[None] for y in f(v[0])], mesh=mesh, in_specs=spec, out_specs=spec)


@some_examples
@given(data=st.data())
def test_collectives(client, data):
    mesh = data.draw(meshes(client))
    names = tuple(data.draw(st.lists(st.sampled_from("abc"), min_size=1, unique=True)))
    n = math.prod(mesh.shape[name] for name in names)
    split, concat = data.draw(st.integers(0, 1)), data.draw(st.integers(0, 1))
    pairs = list(enumerate(data.draw(st.permutations(range(n)))))[: data.draw(st.integers(0, n))]
    shape = (mesh.size, n, n * data.draw(st.sampled_from([1, 2, 0])))
    values = [np.nan, np.inf, -0.0, *range(-20, 20), 1 + 2.0**-40]
    a = np.random.default_rng(data.draw(st.integers(0, 99))).choice(values, shape)

    def f(v):
        return [
            *(reduce(v, names) for reduce in (ga.psum, ga.pmean, ga.pmax, ga.pmin)),
            ga.psum_scatter(v, names, scatter_dimension=split, tiled=True),
            ga.all_gather(v, names, axis=concat),
            ga.all_to_all(v, names, split, concat, tiled=True),
            ga.ppermute(v, names, pairs),
            ga.axis_index(names),
        ]

    got = ga.device_get((ga.jit(on_rows(mesh, f)) if data.draw(st.booleans()) else on_rows(mesh, f))(a))
    places = [dict(zip("abc", place, strict=True)) for place in np.ndindex(mesh.axis_sizes)]
    for device, place in enumerate(places):
        team = [i for i, other in enumerate(places) if all(other[k] == place[k] for k in "abc" if k not in names)]
        team.sort(key=lambda i: [places[i][name] for name in names])
        rows, me = a[team], team.index(device)
        want = [
            *(reduce(rows, 0) for reduce in (np.sum, np.mean, np.max, np.min)),
            np.split(rows.sum(0), n, split)[me],
            np.stack(rows, concat),
            np.concatenate([np.split(row, n, split)[me] for row in rows], concat),
            next((rows[source] for source, target in pairs if target == me), np.zeros_like(rows[0])),
            np.int32(me),
        ]
        for have, expected in zip(got, want, strict=True):
            np.testing.assert_allclose(have[device], expected, rtol=1e-15, strict=True)


@wide
@pytest.mark.parametrize("name", DTYPES + NARROW)
@pytest.mark.parametrize("count", [2, 8])
def test_every_dtype(cpu, name, count):
    a = (np.arange(count * count).reshape(count, count) % 9 == 0).astype(getattr(ml_dtypes, name, name))
    has_nan = "float" in name and "float4_" not in name
    if has_nan:
        a[1, 0], a[0, 1] = np.nan, -0.0
    extremes = [] if "complex" in name else [(ga.pmax, np.max), (ga.pmin, np.min)]

    def f(v):
        moved = [v, ga.all_gather(v, "x")[1], ga.all_to_all(v, "x", 0, 0), ga.ppermute(v, "x", [(0, 1)])]
        return [*moved, ga.psum(v, "x"), ga.psum_scatter(v, "x"), ga.pmean(v, "x"), *(g(v, "x") for g, _ in extremes)]

    got = ga.device_get(ga.jit(on_rows(ga.make_mesh((count,), "x"), f))(a))
    b = a.astype(complex if "complex" in name else float)
    mean = b.mean(0).astype(got[6].dtype).astype(b.dtype)
    sent = np.where(np.arange(count)[:, None] == 1, b[0], 0)
    want = [b, b[1], b.T, sent, b.sum(0), b.sum(0), mean, *(g(b, 0) for _, g in extremes)]
    for have, expected in zip(got, want, strict=True):
        np.testing.assert_array_equal(have.astype(b.dtype), np.broadcast_to(expected, have.shape))
    assert got[0].tobytes() == a.tobytes()
    assert got[2].tobytes() == a.T.tobytes()


FUNCTIONS = {
    "special": lambda v: xp.acos(xp.tanh(v)) + xp.asinh(v) + xp.cosh(v / 9) + xp.atan(v) + xp.log1p(abs(v)),
    "sorts": lambda v: xp.sort(v, axis=0) + xp.argsort(v) + xp.argmax(v, axis=1, keepdims=True),
    "sums": lambda v: xp.cumulative_sum(v, axis=1) + xp.std(v) + xp.max(v, axis=0),
    "products": lambda v: (v @ v.T) @ v / 41,
    "indexing": lambda v: v[xp.argmin(v, axis=1) % 2].at[xp.argmax(v) % 2, 1:].set(v[0, :-1]),
    "moves": lambda v: xp.roll(xp.concat([v, xp.eye(2, v.shape[1])]), 1)[::-1] + xp.sum(v[:0]),
    "empty": lambda v: xp.concat([v[:, :0] * 2, v, xp.zeros((2, 0))], axis=1) + v[:, :0] @ v[:0],
    "constants": lambda v: xp.sort(xp.sinh(xp.linspace(1, 0, 6))) + ga.while_loop(lambda n: n < 5, lambda n: n + 2, 0),
    "integers": lambda v: (v * 9).astype(int) ** 2 // 7 % 5,
    "search": lambda v: xp.searchsorted(xp.sort(v[0]), v[1]),
    "complex": lambda v: abs(xp.exp(v * 1j) + 1),
    "loops": lambda v: ga.scan(lambda c, x: (ga.cond(x[0] > 0, xp.sin, xp.cos, c) + x, c), xp.zeros(2), v.T[:9])[1],
    "empty loops": lambda v: ga.scan(lambda c, x: ((c[0] + 1, c[1]), x[:0]), (v, v[:0]), v)[0][0],
    "loops of nothing": lambda v: ga.while_loop(lambda _: v[0, 0] > 99, lambda _: None, None) or v,
    "solves": lambda v: xp.linalg.solve(v @ v.T + xp.eye(2), v[:, :3]) + xp.linalg.eigvalsh(v @ v.T)[0],
    "transforms": lambda v: abs(xp.fft.rfft(v)),
    "unused results": lambda v: ga.cond(v[0, 0] > 0, lambda: (v, v[:0], 1.0, v * 2), lambda: (v, v[:0], 2.0, -v))[3],
    "kept carries": lambda v: ga.while_loop(lambda c: c[0] < c[1][0, 0], lambda c: (c[0] + 1, *c[1:]), (-2, v, 3))[0],
    "draws": lambda v: default_rng(xp.argmax(v)).normal(size=3) + default_rng(xp.argmin(v)).integers(9),
}


@wide
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("columns", [6, 4096])
def test_functions_inside_and_outside(cpu, name, columns):
    """The same constants, and the same kernels, are then used on both sides."""
    f, mesh = FUNCTIONS[name], ga.make_mesh((4,), "x")
    a = np.random.default_rng(0).normal(size=(4, 2, columns))
    both = ga.jit(lambda a, last: (on_rows(mesh, lambda v: [f(v)])(a)[0], f(last)))
    inside, outside = both(a, ga.device_put(a[-1], ga.NamedSharding(mesh, P(None, "x"))))
    want = [np.asarray(ga.jit(f)(row)) for row in a]
    np.testing.assert_allclose(inside, want, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(outside, want[-1], rtol=1e-9, atol=1e-9)
