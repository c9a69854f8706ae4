"""The wide forms for random numbers, each of which compiles for seconds."""

import math

import numpy as np
from hypothesis import given, strategies as st
from test_array_api_shard_map import meshes, some_examples, wide
from test_random import assert_frequencies, draws, lists

import goarray as ga
from goarray import P
from goarray.numpy.random import default_rng

pytestmark = wide


def test_a_sharding_does_not_change_the_values(cpu):
    sharding = ga.NamedSharding(ga.Mesh(np.reshape(cpu.devices()[::-1], (4, 2)), ("x", "y")), P("x"))
    got = ga.jit(lambda seed: draws(default_rng(seed), sharding))(2024)
    assert {x.sharding for x in got} == {sharding}
    assert lists(got) == lists(draws(default_rng(2024)))


def test_permutations_and_samples(cpu):
    p = np.array([0.5, 0, 0.2, 0.3])

    def step(rng):
        return (
            rng.permutation(3),
            rng.choice(5, 2, replace=False),
            rng.choice(4, p=p),
            rng.choice(4, 2, replace=False, p=p),
            rng.choice(3),
        )

    many = ga.jit(lambda rng: ga.scan(lambda c, _: (c, step(rng)), 0, length=3000)[1])
    orders, pairs, weighted, races, plain = ga.device_get(many(default_rng(3)))
    assert np.all(np.sort(orders) == [0, 1, 2])
    assert_frequencies(orders[:, :2] @ [3, 1], (1 - np.eye(3)).ravel() / 6)
    assert_frequencies(pairs @ [5, 1], (1 - np.eye(5)).ravel() / 20)
    assert_frequencies(weighted, p)
    assert_frequencies(races @ [4, 1], (np.outer(p / (1 - p), p) * (1 - np.eye(4))).ravel())
    assert_frequencies(plain, [1 / 3] * 3)


def test_shapes_and_dtypes_are_numpys(cpu):
    a = np.arange(12, dtype=np.float32).reshape(3, 4)

    def each(rng):
        return [
            rng.random(),
            rng.standard_normal((0, 2), np.float32),
            rng.normal([0, 1], [[1], [2]]),
            rng.integers(2, size=3, dtype=bool),
            rng.integers(0, size=0),
            rng.permutation(a, axis=-1),
            rng.permutation(0),
            rng.choice(a, (2, 5), axis=1),
            rng.choice(a),
            rng.choice([], 0),
        ]

    got, want = ga.jit(each)(default_rng(0)), map(np.asarray, each(np.random.default_rng(0)))
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want]
    assert np.array_equal(np.sort(got[5]), a)
    assert np.all(np.diff(got[5], axis=0) == 4)


def test_without_x64(cpu):
    want = default_rng(2**70).integers(2**32, size=3, dtype=np.uint32).tolist()
    ga.config.enable_x64 = False
    rng = default_rng(2**70)
    assert rng.integers(2**32, size=3, dtype=np.uint32).tolist() == want
    assert [x.dtype for x in ga.jit(draws)(rng)] == [np.float32] * 3 + [np.int32] * 4


def test_in_shard_map(cpu):
    def f(rng, seed):
        return rng.integers(2**60, size=1), default_rng([seed, ga.axis_index("x")]).integers(2**60, size=1)

    mapped = ga.shard_map(f, mesh=ga.make_mesh((8,), "x"), in_specs=P(), out_specs=P("x"))
    for run in (mapped, ga.jit(mapped)):
        shared, own = run(default_rng(0), 6)
        assert len(set(shared.tolist())) == 1
        assert own.tolist() == [default_rng([6, i]).integers(2**60, size=1).item() for i in range(8)]


@some_examples
@given(data=st.data())
def test_draws_are_the_same_for_any_sharding(client, data):
    mesh, seed = data.draw(meshes(client)), data.draw(st.integers(0, 2**63 - 1))
    spec = data.draw(st.sampled_from([P("a"), P(None, ("b", "a")), P("c", "a"), P()]))
    shape = data.draw(st.sampled_from([(5, 7), (1, 64), (33, 130), (0, 3)]))
    real = data.draw(st.sampled_from([np.float32, np.float64]))
    draw = data.draw(
        st.sampled_from(
            [
                lambda rng, **where: rng.random(shape, real, **where),
                lambda rng, **where: rng.uniform(-1.1, 7.3, shape, **where),
                lambda rng, **where: rng.standard_normal(shape, real, **where),
                lambda rng, **where: rng.normal(np.arange(shape[1]), 0.3, shape, **where),
                lambda rng, **where: rng.integers(-(2**62), 2**62 + 1, shape, **where),
                lambda rng, **where: rng.permutation(np.arange(math.prod(shape)).reshape(shape), **where),
                lambda rng, **where: rng.choice(np.arange(3.0), shape, p=[0.2, 0.3, 0.5], **where),
            ]
        )
    )
    sharding, want = ga.NamedSharding(mesh, spec), np.asarray(draw(default_rng(seed)))
    model = draw(np.random.default_rng(seed))
    assert (want.shape, want.dtype) == (model.shape, model.dtype)
    for got in (
        draw(default_rng(seed), device=sharding),
        ga.jit(lambda seed: draw(default_rng(seed)), out_shardings=sharding)(seed),
    ):
        assert got.sharding.is_equivalent_to(sharding, 2)
        np.testing.assert_array_equal(got, want, strict=True)
