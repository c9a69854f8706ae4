"""Indexing and manipulation along axes that are split: their values, and the memory that they take."""

import numpy as np
import pytest
from array_api_support import SWEEP
from array_cases import arrays, drawn
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import assert_same, counting, named
from test_numpy_indexing import filled, indexes

import goarray as ga
import goarray.numpy as xp
from goarray._trace.dispatch import operations
from goarray.numpy import _split_axes

MESHES = [((8,), "x"), ((4, 2), "x", "y"), ((2, 3), "y", "x"), ((2, 2), None, ("y", "x")), ((3, 2), "x")]


def assigned(x, index, values):
    x = x.copy()
    x[index] = values
    return x


@st.composite
def moves(draw):
    """A function of a namespace and arrays, NumPy's arrays for it, the mesh of the first, and what it does."""
    shape = tuple(draw(st.lists(st.sampled_from([16, 13, 9, 24, 3, 1]), min_size=2, max_size=3)))
    x = draw(arrays(shape, st.sampled_from(["f4", "f8", "c8", "f2", "i1", "?"])))
    axis, mesh = draw(st.integers(0, 1)), draw(st.sampled_from(MESHES))
    n, count = shape[axis], draw(st.integers(1, 30))
    form = draw(st.sampled_from(["any", "slices", "many", "slices", "function"]))
    if form == "function":
        name, function = draw(st.sampled_from(list(enumerate(functions(axis, count)))))
        return function, (x,), mesh, (name, axis, count)
    if form == "any":
        index, operands = draw(indexes(shape))
    elif form == "slices":
        index, operands = tuple(draw(st.slices(n) | st.integers(-n, n - 1) | st.just(np.s_[1:])) for n in shape), []
    else:
        many = draw(hnp.arrays("i8", count, elements=st.integers(-n, n - 1), fill=st.nothing()))
        index, operands = (*[np.s_[1:]] * axis, many.reshape(draw(st.sampled_from([-1, (-1, 1), (1, -1)])))), []
    if draw(st.booleans()):
        return lambda _, x, *more: x[filled(index, more)], (x, *operands), mesh, ("read", index)
    try:
        places = np.arange(x.size).reshape(shape)[filled(index, operands)]
    except IndexError:
        return lambda _, x: x[0], (x,), mesh, "row"
    values = np.asarray(draw(arrays((x.size,), x.dtype))[places])  # equal where a place is repeated
    return lambda _, x, v, *more: assigned(x, filled(index, more), v), (x, values, *operands), mesh, ("write", index)


def functions(axis, count):
    return [
        lambda np, x: np.concat([x, np.flip(x)], axis),
        lambda np, x: np.concat([x[:count], x, x[1:]]),
        lambda np, x: np.tile(x, (count % 11, 2)),
        lambda np, x: np.repeat(x, count % 4, axis),
        lambda np, x: np.roll(x, count, axis),
        lambda np, x: np.stack([x, x], axis).T,
        lambda np, x: np.unstack(x[:3, :3], axis=axis)[-1],
        lambda np, x: np.reshape(x, (-1, x.shape[0]), "CF"[axis]),
    ]


@pytest.mark.parametrize("run", [lambda f: f, ga.jit], ids=["eager", "jit"])
def test_every_bit_is_numpys(run, monkeypatch):
    monkeypatch.setattr(_split_axes, "LEAST_IN_ROUNDS", 0)
    cases = drawn(moves(), 40 if SWEEP else 12)
    for function, (host, *others), mesh, about in cases[run is ga.jit :: 2]:
        try:
            wanted = function(np, host, *others)
        except IndexError:
            continue
        x = ga.device_put(host, named(*mesh))
        try:
            assert_same(run(lambda *arrays: function(xp, *arrays))(x, *others), wanted)  # noqa: B023
        except Exception as error:
            error.add_note(f"{about} on {x.aval} and {mesh}")
            raise


@pytest.mark.parametrize(("shape", "dtype", "mesh"), [((1, 3), "c8", MESHES[2]), ((3, 16), "f4", MESHES[0])])
def test_an_axis_that_is_shorter_than_its_devices_keeps_its_zeros(shape, dtype, mesh):
    host = -np.zeros(shape, dtype)
    x = ga.device_put(host, named(*mesh))
    assert_same(assigned(x, (0, 0), host[0, 0]), host)
    assert_same(x[-1:, [[0], [0]]], host[-1:, [[0], [0]]])


def test_many_indexes_are_combined_and_checked_as_few_are(monkeypatch):
    monkeypatch.setattr(_split_axes, "LEAST_IN_ROUNDS", 0)
    host, many = counting(13, 2), np.array([0, 12, 13, -14, -1, 5, 5, 0, 7])
    x, wanted = ga.device_put(host, named((4,), "x")), host.copy()
    np.add.at(wanted, many[abs(many) < 13], 1)
    got = ga.jit(lambda x, many, one: (x[many], x.at[many].add(1), x[one], x.at[one].set(1)))(x, many, 13)
    for ours, theirs in zip(got, (host[[0, 12, 12, 0, 12, 5, 5, 0, 7]], wanted, host[12], host), strict=True):
        assert_same(ours, theirs)


ORDER = np.random.default_rng(0).permutation(1021)
ROW = 8 / 1021  # of the array, on every device

# What each may take beside its result, and then for that, as multiples of the array.
COSTS = {
    "row": (lambda x: x[500], 3 * ROW, ROW),
    "set row": (lambda x: x.at[5].add(1), 3 * ROW, 1),
    "differences": (lambda x: x[1:] - x[:-1], 1.1, 1),
    "shift": (lambda x: assigned(x, np.s_[1:], x[:-1]), 1.1, 1),
    "shuffle": (lambda x: x[ORDER], 4.1, 1),
    "join": (lambda x: xp.concat([x, x[:1]]), 1.1, 1.01),
    "rows": (lambda x: x[::100], 30 * ROW, 11 * ROW),
    "set strided": (lambda x: assigned(x, np.s_[::2], 0), 1.1, 1),
    "unshuffle": (lambda x: assigned(x, ORDER, x), 4.1, 1),
    "flip": (xp.flip, 2.1, 1),
    "tile": (lambda x: xp.tile(x, (2, 1)), 7.1, 2),
}


@pytest.mark.parametrize("name", list(COSTS)[: None if SWEEP else 6])
@pytest.mark.parametrize("mesh", MESHES[: 2 if SWEEP else 1], ids=str)
def test_an_operation_costs_what_it_touches(name, mesh):
    function, most_scratch, most_result = COSTS[name]
    x = ga.device_put(counting(1021, 128), named(*mesh))
    operations.plans.clear()
    jitted = ga.jit(function).lower(x).compile()
    results = function(x), jitted(x)
    for executable in (jitted.executable, *(plan.executable for plan in operations.plans.values())):
        assert 8 * executable.memory_analysis().temp_size_in_bytes <= most_scratch * x.nbytes
    for result in results:
        assert result.on_device_size_in_bytes() <= most_result * x.nbytes * 1.001
        assert isinstance(result.sharding, ga.NamedSharding)
    assert_same(*results)


def test_a_loop_over_rows_compiles_once_and_assigns_in_place():
    host = counting(64, 256)
    x = ga.device_put(host, named((8,), "x"))
    x[0], x[:2] = x[0], x[:2]
    plans, addresses = set(operations.plans), [shard.data.unsafe_buffer_pointer() for shard in x.addressable_shards]
    for i in range(1, 60, 7):
        x[i], x[i + 1 : i + 3] = x[i - 1].block_until_ready(), x[i : i + 2].block_until_ready()
        host[i], host[i + 1 : i + 3] = host[i - 1].copy(), host[i : i + 2].copy()
    assert set(operations.plans) == plans
    assert [shard.data.unsafe_buffer_pointer() for shard in x.addressable_shards] == addresses
    assert_same(x, host)


def test_split_indexes_split_the_result():
    table = ga.device_put(counting(16, 4), named((4, 2), None, "y"))
    assert table[ga.device_put(np.arange(8), named((4, 2), "x"))].sharding == named((4, 2), "x", "y")


def test_a_per_shard_function_indexes_and_assigns_as_on_one_device():
    rows = named((4,), "x")
    x = ga.device_put(counting(8, 2), rows)

    def per_shard(function):
        return ga.shard_map(function, mesh=rows.mesh, in_specs=ga.P("x"), out_specs=ga.P("x"))

    def put(target, values):
        target[0] = values
        return target

    wanted = assigned(counting(8, 2), np.s_[::2], [10, 11])
    assert_same(ga.jit(lambda x: per_shard(lambda shard: put(shard, x[5]))(x))(x), wanted)
    with pytest.raises(TypeError, match=r"escaped|outside"):
        ga.jit(lambda x: (per_shard(lambda shard: put(x, shard[0])[:2])(x), x))(x)
