"""goarray.numpy.random: its streams, its distributions, and its draws under jit."""

import copy
import math
import pickle

import ml_dtypes
import numpy as np
import pytest

import goarray as ga
import goarray.numpy as xp
from goarray import P
from goarray._trace.dispatch import operations
from goarray.numpy._philox import fold_on_host
from goarray.numpy.random import default_rng

N = 40_000
PINNED = [
    [0.23983091115951538, 0.7671375274658203],
    [1.6875995862142332, 0.12294978528846956],
    [4.385575126549334, -1.0327173018253344],
    [427, 173],
    [3, 4],
    [2, 1],
    [882175900, 869033759],
]


def draws(rng, device=None):
    return [
        rng.random((9, 3), np.float32, device=device),
        rng.uniform(-2, 5, (9, 3), device=device),
        rng.normal(1, 2, (9, 3), device=device),
        rng.integers(-5, 1000, (9, 3), device=device),
        rng.permutation(9, device=device),
        rng.choice(4, (9, 3), p=[0.1, 0.2, 0.3, 0.4], device=device),
        rng.choice(10**9, 9, replace=False, device=device),
    ]


def lists(arrays):
    return [x.tolist() for x in arrays]


def assert_frequencies(drawn, p):
    """Each count is within five standard deviations."""
    drawn, p = np.ravel(drawn), np.asarray(p)
    counts = np.bincount(drawn, minlength=len(p))
    assert np.all(np.abs(counts - drawn.size * p) <= 5 * np.sqrt(drawn.size * p * (1 - p))), counts


def assert_uniform(u):
    """Kolmogorov's test, at a level of about 1 in 1,000."""
    assert np.abs(np.sort(u) - (np.arange(len(u)) + 0.5) / len(u)).max() < 1.95 / math.sqrt(len(u))


def test_streams_stay_the_same(cpu):
    got = [np.ravel(x)[:2] for x in draws(default_rng(2024))]
    np.testing.assert_allclose(got, PINNED, rtol=1e-14)


def test_the_host_computes_philox():
    """The first of Random123's known answers."""
    assert fold_on_host([0, 0, 0, 0], 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_a_seed_gives_the_same_values_on_both_paths_and_when_sharded(client):
    rows = ga.NamedSharding(ga.Mesh(client.devices()[::-1], "x"), P("x"))
    got = default_rng(2024).random((9, 3), np.float32, device=rows)
    assert got.sharding == rows
    assert np.ravel(got)[:2].tolist() == PINNED[0]
    assert got.tolist() == default_rng(2024).random((9, 3), np.float32).tolist()


def test_a_sharded_draw_takes_the_memory_of_a_shard(cpu):
    sharding = ga.NamedSharding(ga.make_mesh((8,), "x"), P(None, "x"))
    f = ga.jit(lambda rng: rng.random((512, 8192), device=sharding))
    assert f.lower(default_rng(0)).compile().memory_analysis().temp_size_in_bytes < 512 * 8192 * 8 // 2


def test_floats(cpu):
    rng = default_rng(1)
    assert_uniform(np.asarray(rng.random(N)))
    assert_uniform((np.asarray(rng.uniform(-3, 5, N, dtype=np.float32)) + 3) / 8)
    for dtype in (np.float32, np.float64):
        z = (np.asarray(rng.normal(3, 2, N, dtype=dtype)) - 3) / 2
        assert z.dtype == dtype
        assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 0.02
        assert_uniform([0.5 * math.erfc(-x / math.sqrt(2)) for x in z])
    coarse = np.asarray(rng.random(N, ml_dtypes.bfloat16)).astype(float)
    assert_frequencies((coarse * 256).astype(int), [1 / 256] * 256)
    assert np.asarray(rng.uniform(1, 1 + 2**-22, N, dtype=np.float32)).max() < 1 + 2**-22


def test_integers(cpu):
    rng = default_rng(2)
    assert_frequencies(np.asarray(rng.integers(-3, 3, N, endpoint=True)) + 3, [1 / 7] * 7)
    # A remainder alone would put half of these in the first third.
    assert_frequencies((np.asarray(rng.integers(3 * 2**62, size=N, dtype=np.uint64)) >> 62).astype(int), [1 / 3] * 3)
    assert_frequencies((np.asarray(rng.integers(-(2**63), 2**63 - 1, N, endpoint=True)) >> 62) + 2, [1 / 4] * 4)
    rows = np.asarray(rng.integers(xp.asarray([-128, 126]), [-126, 128], (99, 2), np.int8))
    assert rows.dtype == np.int8
    assert [set(column) for column in rows.T] == [{-128, -127}, {126, 127}]


def test_a_new_draw_compiles_nothing(cpu):
    first = default_rng(0).normal(0, 1, 5), default_rng(0).integers(5, size=5)
    count = len(operations.plans)
    with ga.transfer_guard("disallow"):
        second = default_rng(1).normal(2.5, 3, 5), default_rng().integers(7, 2**40, 5)
    assert len(operations.plans) == count
    assert lists(first) != lists(second)


def test_a_generator_draws_anew_at_each_call_whatever_was_compiled(cpu):
    f, rng = (
        ga.jit(lambda state: (state["rng"].random(), ga.jit(xp.random.Generator.random)(state["rng"]))),
        default_rng(4),
    )
    compiled = f.lower({"rng": rng}).compile()
    first = [x for _ in range(3) for x in lists(f({"rng": rng}))]
    rng = default_rng(4)
    assert len(set(first)) == 6
    assert first == [x for run in (compiled, f, f) for x in lists(run({"rng": rng}))]


def test_each_step_of_a_loop_draws_anew(cpu):
    def f(rng):
        def row(state):
            drawn = ga.scan(lambda c, _: (c, ga.cond(c == 0, rng.random, rng.random)), 0, length=3)[1]
            return state[0] + 1, state[1].at[state[0]].set(drawn)

        return ga.while_loop(lambda state: state[0] < 3, row, (0, xp.zeros((3, 3))))[1]

    rng = default_rng(5)
    assert len(np.unique([ga.jit(f)(rng), f(rng), f(rng)])) == 27


def test_a_draw_that_jit_would_freeze_is_refused(cpu):
    rng = default_rng(0)
    for f in (rng.random, lambda: default_rng(0), default_rng, lambda: ga.cond(True, rng.random, rng.random)):
        with pytest.raises(TypeError, match="every call would draw the same"):
            ga.jit(f)()
    with pytest.raises(TypeError, match="every call would draw the same"):
        ga.jit(lambda rng: rng.random(), static_argnums=0)(rng)
    with pytest.raises(TypeError, match="got a random generator"):
        ga.jit(lambda rng: rng)(rng)
    kept = []
    ga.jit(kept.append)(rng)
    with pytest.raises(TypeError, match="has escaped"):
        kept.pop().random()


def test_copies_go_on_from_the_same_place(cpu):
    rng = default_rng(np.random.SeedSequence(7))
    first = rng.random().item()
    others = [copy.copy(rng), pickle.loads(pickle.dumps(rng)), default_rng(rng)]
    assert len({other.random().item() for other in others} - {first}) == 1
    assert others[2] is rng
    assert len({default_rng(seed).random().item() for seed in (0, [0, 0], [], 2**64, None, None)}) == 6


def test_python_integers_are_checked_at_each_call(cpu):
    f = ga.jit(lambda seed, n: default_rng(seed).integers(n))
    assert f(0, 1) == 0
    with pytest.raises(ValueError, match="low < high"):
        f(0, 0)
    with pytest.raises(ValueError, match="not negative"):
        f(-1, 1)


@pytest.mark.parametrize(
    ("draw", "good", "bad", "message"),
    [
        (lambda r, a, b: r.integers(a, b), (-2, 0), [(3, 3), (0, -1)], "low < high"),
        (lambda r, a: r.integers(a, 9, dtype="u1"), [np.r_[0, 8]], [[np.r_[-1, 8]], [np.r_[0, 9]]], "0 <= low"),
        (lambda r, b: r.integers(-1, b, endpoint=True), (np.uint64(2**63 - 1),), [(np.uint64(2**63),)], "low <= high"),
        (lambda r, p: r.choice(2, p=p), [np.r_[0.0, 1]], [[np.r_[1.5, -0.5]], [np.r_[1, np.nan]]], "sum is 1"),
        (lambda r, p: r.choice(2, 2, False, p), (np.array([0.5, 0.5]),), [(np.array([0.0, 1]),)], "fewer have"),
    ],
)  # fmt: skip
def test_traced_parameters_are_checked_when_the_program_runs(cpu, draw, good, bad, message):
    f = ga.jit(lambda seed, *given: draw(default_rng(seed), *given))
    for given in bad:
        with pytest.raises(ValueError, match=message):
            f(0, *given)
    assert f(0, *good).tolist() == draw(default_rng(0), *good).tolist()


def test_traced_bounds_are_checked_in_loops_and_on_shards(cpu):
    mesh = ga.make_mesh((4,), "x")
    stepped = ga.jit(lambda rng, highs: ga.scan(lambda c, high: (c, rng.integers(high)), 0, highs)[1])
    mapped = ga.jit(
        ga.shard_map(
            lambda rng, highs: rng.integers(highs), mesh=mesh, in_specs=(ga.P(), ga.P("x")), out_specs=ga.P("x")
        )
    )
    for f in (stepped, mapped, ga.jit(xp.random.Generator.integers)):
        good, bad = ga.device_put([np.ones(4, int), np.array([1, 1, 0, 1])], ga.NamedSharding(mesh, ga.P("x")))
        with pytest.raises(ValueError, match="low < high"):
            f(default_rng(0), bad)
        assert f(default_rng(0), good).tolist() == [0] * 4


def test_bad_traced_parameters_of_floats_give_nan(cpu):
    f = ga.jit(lambda rng, x: xp.stack([rng.normal(0, x), rng.uniform(0, x), rng.uniform(x, np.inf)]))
    assert np.isnan(f(default_rng(0), -1.0)).all()


def test_a_generator_is_not_taken_for_the_array_that_it_lends(cpu):
    twin = np.zeros((1, 1, 4, 1, 1), np.uint32)
    for order in ([default_rng(0), twin], [twin, default_rng(0)]):
        traced = []
        f = ga.jit(lambda x, traced=traced: traced.append(type(x)) or xp.asarray(isinstance(x, ga.Array)))
        assert [bool(f(x)) for x in order * 2] == [x is twin for x in order * 2]
        assert len(traced) == 2
    compiled = f.lower(default_rng(0)).compile()
    assert not compiled(default_rng(0))
    with pytest.raises(TypeError, match=r"compiled for .*Generator"):
        compiled(twin)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda r: default_rng(-1), ValueError, "not negative"),
        (lambda r: default_rng(1.5), TypeError, "want integers"),
        (lambda r: r.random(-1), ValueError, "negative"),
        (lambda r: r.random(2, np.int32), TypeError, "want one of float64"),
        (lambda r: r.random(out=np.zeros(1)), TypeError, "out is not supported"),
        (lambda r: r.uniform(0, np.inf), OverflowError, "want finite"),
        (lambda r: r.uniform(1, 0), ValueError, "low <= high"),
        (lambda r: r.normal(0, [1, -1]), ValueError, "none below 0"),
        (lambda r: r.normal(1j), TypeError, "complex128"),
        (lambda r: r.normal([[0], [1]], size=3), ValueError, "want one that they fill"),
        (lambda r: r.integers(3, 3), ValueError, "low < high"),
        (lambda r: r.integers(257, dtype=np.uint8), ValueError, "high <= 256"),
        (lambda r: r.integers(2.5), TypeError, "want integers"),
        (lambda r: r.permutation(2.5), TypeError, "want an integer"),
        (lambda r: r.choice(0), ValueError, "cannot take 1 from 0"),
        (lambda r: r.choice(2, 3, replace=False), ValueError, "without replacement"),
        (lambda r: r.choice(2, p=[1]), ValueError, "one probability for each"),
        (lambda r: r.choice(2, p=[0.5, 0.6]), ValueError, "whose sum is 1"),
        (lambda r: r.choice(2, 2, False, [1, 0]), ValueError, "fewer have a probability"),
    ],
)
def test_refusals(cpu, draw, error, message):
    with pytest.raises(error, match=message):
        draw(default_rng(0))
