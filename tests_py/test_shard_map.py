"""shard_map and its collectives, against NumPy."""

import jax
import ml_dtypes
import numpy as np
import pytest

import goarray as ga
import goarray.numpy as xp
from goarray import P

BOTH = P(("x", "y"))


def mesh_of(client, order=(5, 0, 3, 6, 1, 7, 2, 4)):
    return ga.Mesh(np.reshape([client.devices()[i] for i in order], (4, 2)), ("x", "y"))


def on_each(mesh, f, *stacks, jit=False):
    """`f` of each device's entry of arrays whose first two axes are the mesh's, stacked in the same way."""

    def body(*shards):
        return [xp.reshape(y, (1, 1, *y.shape)) for y in f(*(xp.reshape(x, x.shape[2:]) for x in shards))]

    mapped = ga.shard_map(body, mesh=mesh, in_specs=P("x", "y"), out_specs=P("x", "y"))
    return [np.asarray(y) for y in (ga.jit(mapped) if jit else mapped)(*stacks)]


def assert_all_equal(got, want):
    for i, (have, expected) in enumerate(zip(got, want, strict=True)):
        np.testing.assert_array_equal(have, np.broadcast_to(expected, have.shape), err_msg=f"result {i}")


def test_collectives(client, cpu):
    a = np.random.default_rng(0).integers(-9, 9, (4, 2, 4, 8)).astype(np.float32)
    a[2, 1, 0, 0] = np.nan
    halves = [[3, 0], [1, 2]]

    def f(v):
        return [
            ga.psum(v, "x"),
            ga.pmean(v, ("x", "y")),
            ga.pmax(v, "x"),
            ga.pmin(v, "y"),
            ga.psum(v > 0, "x"),
            ga.psum(v, "x", axis_index_groups=halves),
            ga.psum_scatter(v, "x"),
            ga.psum_scatter(v, ("y", "x"), scatter_dimension=-1, tiled=True),
            ga.all_gather(v, "x", axis=1),
            ga.all_gather(v, ("y", "x"), tiled=True),
            ga.ppermute(v, "x", [(0, 1), (1, 2), (2, 3)]),
            ga.all_to_all(v, "x", 0, 1),
            ga.all_to_all(v, "y", 1, 0, tiled=True),
            ga.axis_index(("y", "x")),
            ga.psum(xp.ones(2), "x") + ga.axis_size("y") + ga.psum(1, ("x", "y")),
            ga.all_gather(v[:0], "x"),
        ]

    want = [
        a.sum(0, keepdims=True),
        a.mean((0, 1)),
        a.max(0),
        a.min(1, keepdims=True),
        (a > 0).sum(0),
        a + a[[3, 2, 1, 0]],
        a.sum(0).transpose(1, 0, 2),
        a.sum((0, 1)).reshape(4, 2, 4, 1).transpose(2, 1, 0, 3),
        a.transpose(1, 2, 0, 3),
        a.transpose(1, 0, 2, 3).reshape(32, 8),
        np.concatenate([np.zeros_like(a[:1]), a[:3]]),
        a.transpose(2, 1, 3, 0),
        a.reshape(4, 2, 4, 2, 4).transpose(0, 3, 1, 2, 4).reshape(4, 2, 8, 4),
        np.arange(8).reshape(2, 4).T,
        14,
        np.zeros((4, 0, 8)),
    ]
    assert_all_equal(on_each(mesh_of(client), f, a, jit=client is cpu), want)


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int2], ids=str
)
def test_dtypes(cpu, dtype):
    a = (np.arange(32).reshape(4, 2, 4) % 7 == 0).astype(dtype)

    def f(v):
        return [ga.all_gather(v, "x"), ga.ppermute(v, "y", [(0, 1), (1, 0)]), ga.all_to_all(v, "x", 0, 0)]

    *moved, total = on_each(mesh_of(cpu), lambda v: [*f(v), ga.psum(v, "y")], a)
    assert {y.dtype for y in moved} == {a.dtype}
    assert total.dtype == (np.int32 if dtype is bool else dtype)
    a = a.astype(complex)
    want = [a.transpose(1, 0, 2), a[:, ::-1], a.transpose(2, 1, 0), a.sum(1, keepdims=True)]
    assert_all_equal([y.astype(complex) for y in (*moved, total)], want)


def test_nested_arguments_and_arrays_from_the_scope(cpu):
    mesh, a, w = mesh_of(cpu), np.arange(32.0).reshape(8, 4), np.arange(12.0).reshape(4, 3)
    bias = ga.device_put(np.arange(8.0), ga.NamedSharding(mesh, BOTH))

    def outer(a, w, scale):
        doubled = scale * 2

        @ga.shard_map(mesh=mesh, in_specs=({"a": P("x", "y"), "w": P("y")}, None, P()), out_specs=(P("x"), [P()]))
        def f(parts, name, n):
            assert (name, parts["a"].shape, parts["w"].shape) == ("static", (2, 2), (2, 3))
            return ga.psum(parts["a"] @ parts["w"], "y") * doubled + bias.sum(), [{"n": n, "b": bias, "c": 7}]

        return f({"a": a, "w": w}, "static", scale)

    for run in (outer, ga.jit(outer)):
        product, [rest] = run(a, w, 3)
        assert product.sharding == ga.NamedSharding(mesh, P("x"))
        assert_all_equal([product, *rest.values()], [a @ w * 6 + 28, 3, np.arange(8), 7])


def test_the_mesh_and_the_specs_default_to_those_of_the_arguments(cpu):
    x = ga.device_put(np.arange(8), ga.NamedSharding(mesh_of(cpu), P("x")))
    assert ga.shard_map(lambda v: ga.psum(v, "x"), out_specs=P(), axis_names={"x"})(x).tolist() == [12, 16]
    with pytest.raises(ValueError, match="pass mesh"):
        ga.jit(ga.shard_map(lambda v: v, out_specs=P("x")))(x)


def test_a_mesh_of_one_device(cpu):
    mesh = ga.make_mesh((1,), "x", devices=cpu.devices()[3:])
    f = ga.shard_map(lambda v: ga.all_gather(v + ga.axis_index("x"), "x"), mesh=mesh, in_specs=P("x"), out_specs=P())
    assert f(np.arange(2)).tolist() == [[0, 1]]
    assert f(np.arange(2)).devices() == {cpu.devices()[3]}


def test_control_flow_inside(cpu):
    a = np.arange(8.0).reshape(4, 2)

    def f(v):
        ring = [(i, (i + 1) % 4) for i in range(4)]
        return [
            ga.scan(lambda c, _: (ga.ppermute(c, "x", ring), c), v, length=3)[0],
            ga.while_loop(lambda n: n < v, lambda n: n + 2, 0),
            ga.cond(v > 3, lambda: 1.0, lambda: 2.0),
            ga.cond(ga.axis_index("y") == 0, lambda: ga.psum(v, "x"), lambda: v),
            ga.while_loop(lambda c: ga.pmin(c, ("x", "y")) < 3, lambda c: c + 1, v),
            ga.while_loop(lambda n: n < 20, lambda n: ga.psum(n, "y"), xp.ones(())),
            ga.scan(lambda c, _: (c + 1, None), 0, length=5)[0],
        ]

    want = [np.roll(a, 3, 0), a + a % 2, np.where(a > 3, 1, 2), np.where([1, 0], a.sum(0), a), a + 3, 32, 5]
    assert_all_equal(on_each(mesh_of(cpu), f, a), want)


def test_inside_control_flow_and_beside_the_same_constants(cpu):
    mesh, a = mesh_of(cpu), np.arange(8.0) / 8

    def work(v):
        return xp.acos(v / 41) + xp.sinh(v) * xp.arange(8.0)

    inner = ga.shard_map(
        lambda v: work(ga.all_gather(v, ("x", "y"), tiled=True)), mesh=mesh, in_specs=BOTH, out_specs=P()
    )

    @ga.jit
    def f(v):
        looped = ga.scan(lambda c, _: (ga.cond(c[0] >= 0, inner, work, c / 99), None), v, length=2)[0]
        return work(v) + inner(v), looped

    def want(v):
        return np.arccos(v / 41) + np.sinh(v) * np.arange(8)

    got = f(ga.device_put(a, ga.NamedSharding(mesh, BOTH)))
    np.testing.assert_allclose(got, [2 * want(a), want(want(a / 99) / 99)], rtol=1e-13)


def test_callbacks_and_exports_run_on_each_device(cpu):
    a, seen = np.arange(8.0).reshape(4, 2), []
    scalar = ga.ShapeDtypeStruct((), np.float64)
    doubled = jax.jit(lambda v: jax.lax.fori_loop(0, 2, lambda _, c: c * 2, v))
    export = ga.load_exported(jax.export.export(doubled)(1.0).serialize())

    def f(v):
        ga.cond(v < 3, lambda: ga.io_callback(lambda: seen.append(1), None), lambda: None)
        return [ga.psum(ga.pure_callback(np.square, scalar, v), "x"), export(v)]

    assert_all_equal(on_each(mesh_of(cpu), f, a), [(a * a).sum(0), a * 4])
    assert len(seen) == 3


def test_a_callback_that_fails_on_one_device_is_an_error(cpu):
    def check(v):
        assert v != 5, "five"
        return v

    with pytest.raises(Exception, match="five"):
        on_each(mesh_of(cpu), lambda v: [ga.psum(ga.pure_callback(check, v, v), "x")], np.arange(8).reshape(4, 2))


MAY_DIFFER = {
    "a shard": lambda v: v,
    "an index": lambda v: ga.axis_index("y"),
    "a sum along one axis": lambda v: ga.psum(v, "x"),
    "a sum of groups": lambda v: ga.psum(v, ("x", "y"), axis_index_groups=[range(4), range(4, 8)]),
    "a permutation": lambda v: ga.ppermute(xp.ones(1), "x", [(0, 1)]),
    "a scattered sum": lambda v: ga.psum_scatter(xp.arange(4), "x"),
    "an exchange": lambda v: ga.all_to_all(xp.arange(4), "x", 0, 0),
    "a choice of constants": lambda v: ga.cond(v[0] > 0, lambda: 1, lambda: 2),
    "a count of steps": lambda v: ga.while_loop(lambda n: n < v[0], lambda n: n + 1, 0),
    "a later step": lambda v: ga.scan(lambda c, _: ((c[1], c[2], v[0]), None), (0, 0, 0), length=3)[0][0],
    "a callback": lambda v: ga.pure_callback(lambda: 0, v[0]),
}


@pytest.mark.parametrize("name", MAY_DIFFER)
def test_a_result_that_may_differ_is_refused(cpu, name):
    with pytest.raises(ValueError, match="may differ there"):
        ga.shard_map(MAY_DIFFER[name], mesh=mesh_of(cpu), in_specs=BOTH, out_specs=P())(np.arange(8))


def test_unchecked_replicas_are_the_first_devices(cpu):
    got = ga.shard_map(lambda v: v, mesh=mesh_of(cpu), in_specs=BOTH, out_specs=P("y"), check_vma=False)(np.arange(8))
    assert got.tolist() == [0, 1]
    assert [s.data.item() for s in got.addressable_shards] == [0, 1] * 4


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda v: ga.cond(v[0] > 0, lambda: ga.psum(v, "x"), lambda: v), ValueError, "wait for ever"),
        (lambda v: ga.while_loop(lambda c: c[0] < v[0], lambda c: ga.pmax(c, "y") + 1, v), ValueError, "wait for ever"),
        (
            lambda v: ga.cond(ga.axis_index("y") > 0, lambda: ga.ppermute(v, "x", [(0, 1)]), lambda: v),
            ValueError,
            "wait for ever",
        ),
        (lambda v: ga.psum(v, "z"), NameError, "'z' is unbound"),
        (lambda v: ga.psum(v, ("x", "x")), ValueError, "at most once"),
        (lambda v: ga.psum(v, "x", axis_index_groups=[[0, 1], [1, 2]]), ValueError, "each of 0 to 3 once"),
        (lambda v: ga.ppermute(v, "x", [(0, 1), (2, 1)]), ValueError, "no source or destination twice"),
        (lambda v: ga.ppermute(v, "y", [(0, 2)]), ValueError, "indices below 2"),
        (lambda v: ga.all_to_all(v, "x", 0, 0), ValueError, "has the size 1; want 4"),
        (lambda v: ga.psum_scatter(v, "x", tiled=True), ValueError, "a multiple of 4"),
        (lambda v: ga.all_gather(v, "x", axis=2), ValueError, "out of bounds"),
        (lambda v: ga.pmax(v * 1j, "x"), TypeError, "complex128"),
        (lambda v: v[0], ValueError, r"x\[None\]"),
        (lambda v: ga.device_put(v, ga.devices()[0]), ValueError, "stays on its device"),
        (lambda v: ga.io_callback(print, None, ordered=True), ValueError, "cannot be ordered"),
        (
            lambda v: ga.shard_map(abs, mesh=ga.make_mesh((1,), "z"), in_specs=P(), out_specs=P())(v),
            ValueError,
            "inside",
        ),
    ],
)
def test_refusals(cpu, f, error, message):
    with pytest.raises(error, match=message):
        ga.shard_map(f, mesh=mesh_of(cpu), in_specs=BOTH, out_specs=BOTH)(np.arange(8))


def test_refused_calls(cpu):
    mesh, kept = mesh_of(cpu), []
    keep = ga.shard_map(lambda v: kept.append(v) or v, mesh=mesh, in_specs=BOTH, out_specs=BOTH)
    with pytest.raises(ValueError, match="want a size that they divide"):
        keep(np.arange(9))
    with pytest.raises(TypeError, match="by keyword"):
        keep(v=np.arange(8))
    with pytest.raises(TypeError, match="has escaped"):
        ga.jit(lambda v: keep(v) + kept.pop())(np.arange(8))
    with pytest.raises(TypeError, match="want PartitionSpecs"):
        ga.shard_map(abs, mesh=mesh, in_specs="x", out_specs=P())
    with pytest.raises(NameError, match="under shard_map"):
        ga.psum(1, "x")
