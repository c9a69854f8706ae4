"""Exports with symbolic sizes: refusals, the programs that they keep, bound weights and buckets."""

import gc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_models import normal, on_mesh, serialize
from support import assert_same
from tuning_support import whole

import goarray as ga


def types(*shapes, constraints=(), dtype="f"):
    scope = jax.export.SymbolicScope(constraints)
    return [jax.ShapeDtypeStruct(jax.export.symbolic_shape(s, scope=scope), dtype) for s in shapes]


@pytest.fixture(scope="module")
def sums():
    return serialize(
        lambda x, y: {"rows": x.sum(1) + y[1:], "all": x.sum()}, *types("b, 2*n", "b + 1", constraints=["n <= 9"])
    )


@pytest.fixture(scope="module")
def layer():
    weights = {"w": jax.ShapeDtypeStruct((256, 128), "f"), "bias": jax.ShapeDtypeStruct((256,), "f")}
    return serialize(lambda p, x: x @ p["w"].T + p["bias"] * 2, weights, *types("b, 128"))


WEIGHTS = {"w": whole(256, 128), "bias": whole(256)}


def in_numpy(x):
    return x @ WEIGHTS["w"].T + WEIGHTS["bias"] * 2


def programs(client):
    return client.stats()["executables"]


def test_it_describes_itself_and_compiles_nothing_yet(client, sums):
    before, model = programs(client), ga.load_exported(sums)
    assert (programs(client), model.symbolic_sizes) == (before, ("b", "n"))
    assert [x.shape for x in model.in_avals] == [("b", "2*n"), ("b + 1",)]
    assert (model.results["rows"].shape, model.results["all"].shape) == (("b",), ())
    assert "for any b, n" in repr(model)
    with pytest.raises(AttributeError, match=r"use specialize\(b=N, n=N\).executable"):
        model.executable  # noqa: B018


@pytest.mark.parametrize(("x", "y"), [((3, 4), 5), ((3, 5), 4), ((0, 4), 1)])
@pytest.mark.parametrize("buckets", [None, {"b": [8]}])
def test_sizes_that_disagree_get_the_message_of_jax(client, sums, x, y, buckets):
    model, x, y = ga.load_exported(sums, buckets=buckets), ga.device_put(whole(*x)), whole(y)
    with pytest.raises(ValueError, match="Input shapes do not match") as theirs:
        jax.export.deserialize(bytearray(sums)).call(np.asarray(x), y)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"args\[[01]\].shape") as ours:
            model(x, y)
        assert str(ours.value) == str(theirs.value)
    assert not x.is_deleted()
    assert_same(model(whole(2, 2), whole(3))["rows"], whole(2, 2).sum(1) + whole(3)[1:])


@pytest.mark.parametrize("buckets", [None, {"b": [8]}])
def test_a_broken_constraint_is_named(client, sums, buckets):
    with pytest.raises(ValueError, match=r"constraint n <= 9. .* 'n' = 10 from specification '2\*n'"):
        ga.load_exported(sums, buckets=buckets)(whole(3, 20), whole(4))


def test_other_mistakes_name_the_argument(client, layer):
    model = ga.load_exported(layer)
    for wrong in whole(3, 127), whole(128), whole(3, 128, dtype="i4"):
        with pytest.raises(TypeError, match=r"args\[1\]: got .*; the program takes float32\[b,128\]"):
            model(WEIGHTS, wrong)
    for sizes, error, message in [
        ({}, ValueError, "give b too"),
        ({"b": 2, "c": 1}, ValueError, 'no symbolic size named "c"; it has b'),
        ({"b": 0}, ValueError, "b is 0"),
        ({"b": 2.0}, TypeError, "want an integer"),
    ]:
        with pytest.raises(error, match=message):
            model.specialize(**sizes)
    for options, error, message in [
        ({"buckets": {"c": [1]}}, ValueError, 'no symbolic size named "c"'),
        ({"buckets": {"b": []}}, ValueError, "at least one size"),
        ({"buckets": {"b": 8}}, TypeError, "lists of sizes by name"),
        ({"max_programs": 0}, ValueError, "max_programs is 0"),
    ]:
        with pytest.raises(error, match=message):
            ga.load_exported(layer, **options)
    model.delete()
    with pytest.raises(RuntimeError, match="has been deleted"):
        model(WEIGHTS, whole(3, 128))


def test_only_so_many_programs_are_kept(client, layer):
    before, model = programs(client), ga.load_exported(layer, max_programs=2)
    for rows in 1, 2, 3, 1:
        assert_same(model(WEIGHTS, whole(rows, 128)), in_numpy(whole(rows, 128)))
    assert programs(client) == before + 2


def test_specialize_compiles_ahead_and_has_a_life_of_its_own(client, layer):
    model = ga.load_exported(layer, bind=(WEIGHTS,))
    eight, x = model.specialize(b=8), whole(8, 128)
    assert (eight.symbolic_sizes, eight.results.shape, eight.executable.results[0].shape) == ((), (8, 256), (8, 256))
    with pytest.raises(TypeError, match=r"takes float32\[8,128\]"):
        eight(x[:7])
    model.specialize(b=8).delete()
    before = programs(client)
    assert_same(model(x), in_numpy(x))
    assert programs(client) == before
    assert model.profile(x).operations
    model.delete()
    assert_same(eight(x), in_numpy(x))


def test_all_sizes_share_one_copy_of_the_packed_weights(client, layer):
    def in_use():
        gc.collect()
        return client.devices()[0].memory_stats()["bytes_in_use"]

    before, model = in_use(), ga.load_exported(layer).bind(WEIGHTS)
    for rows in 16, 17, 40, 1:
        assert_same(model(whole(rows, 128)), in_numpy(whole(rows, 128)))
    assert in_use() - before < 2.1 * WEIGHTS["w"].nbytes


def test_bound_arguments_can_fix_sizes(client):
    model = ga.load_exported(serialize(lambda w, x, y: (x @ w) * y, *types("d, 3", "b, d", "3")))
    w, x, y = whole(5, 3), whole(2, 5), whole(3)
    bound = model.bind(w)
    assert_same(bound.specialize(b=2)(x, y), x @ w * y)
    with pytest.raises(ValueError, match="d is 4, and the bound arguments make it 5"):
        bound.specialize(b=2, d=4)
    with pytest.raises(ValueError, match="Found inconsistency"):
        bound(x[:, :4], y)
    assert (bound.bind(x).symbolic_sizes, bound.bind(x).executable.results[0].shape) == ((), (2, 3))
    assert_same(bound.bind(x)(y), x @ w * y)


def test_weights_that_disagree_are_refused_at_once(client, tmp_path):
    data = serialize(lambda p, x: x @ p[0] + p[1], (every := types("k, n", "n", "b, k"))[:2], every[2])
    weights, message = [whole(3, 2), whole(5)], r"args\[0\]\[1\]: got float32\[5\]; .* make n 2"
    with pytest.raises(ValueError, match=message):
        ga.load_exported(data, bind=(weights,))
    with pytest.raises(ValueError, match=message):
        ga.save_model(tmp_path / "model", data, weights)


def test_weights_that_are_only_kept_are_not_read_back(client):
    split = jax.jit(lambda w, x: x @ w, in_shardings=(on_mesh(None, "y"), on_mesh()))
    w, before = whole(64, 64), client.stats()["device_to_host"]
    model = ga.load_exported(serialize(split, w, *types("b, 64")), bind=(w,))
    first = model(whole(1, 64))
    held = client.stats()["bytes"]
    second = model(whole(2, 64))
    assert client.stats()["device_to_host"] == before
    assert client.stats()["bytes"] - held < w.nbytes
    assert (first.shape, second.shape) == ((1, 64), (2, 64))


def test_a_function_is_not_copied_for_each_constant_that_it_is_given(tmp_path):
    step = jax.jit(lambda x, i: sum(jnp.sin(x + k) for k in range(20)) * i)
    data = serialize(lambda x: [step(x, np.int32(i)) for i in range(50)], *types("b"))
    text = ga.jit(ga.load_exported(data)).lower(whole(3)).as_text()
    assert text.count("stablehlo.sine") == 20


def test_padding_is_no_transfer_of_the_users(client, layer):
    model, x = ga.load_exported(layer, bind=(WEIGHTS,), buckets={"b": [4]}), ga.device_put(whole(3, 128))
    with ga.transfer_guard("disallow_explicit"):
        y = model(x)
    assert_same(y, in_numpy(whole(3, 128)))


def test_threads_share_compilations_and_survive_evictions(client, layer):
    model = ga.load_exported(layer, bind=(WEIGHTS,), max_programs=2)

    def serve(seed):
        for rows in np.random.default_rng(seed).choice([1, 1, 1, 5, 5, 9], 8):
            assert_same(model(whole(rows, 128)), in_numpy(whole(rows, 128)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))


def test_buckets_pad_with_zeros_and_trim(client):
    def f(x, mask):
        return (x * mask).sum(1), jnp.cumsum(x, 1)[:, ::2], jnp.asarray(x.shape), x + 1

    data = serialize(jax.jit(f, donate_argnums=0), *types("b, n", "b, n"))
    before, model = programs(client), ga.load_exported(data, buckets={"b": (4, 2), "n": [8]})
    for shape, padded in [((1, 3), (2, 8)), ((2, 8), (2, 8)), ((3, 1), (4, 8)), ((4, 7), (4, 8)), ((5, 2), (5, 8))]:
        x, mask = whole(*shape), whole(*shape[::-1]).T
        given = ga.device_put(x)
        rows, running, seen, _ = model(given, mask)
        assert (running.shape, given.is_deleted(), tuple(seen.tolist())) == (x[:, ::2].shape, True, padded)
        np.testing.assert_array_equal(rows, (x * mask).sum(1), strict=True)
        np.testing.assert_array_equal(running, np.cumsum(x, 1)[:, ::2], strict=True)
    assert model.specialize(b=3, n=2).in_avals[0].shape == (4, 8)
    assert programs(client) == before + 3


@pytest.mark.parametrize("buckets", [None, {"b": [4]}])
def test_results_on_several_devices_have_their_shardings(client, buckets):
    sharded = jax.jit(lambda x: (x * 2, x + 1), in_shardings=on_mesh("x"), out_shardings=(on_mesh(None, "y"), None))
    model, x = ga.load_exported(serialize(sharded, *types("2*b, 8")), buckets=buckets), normal(6, 8)
    doubled, more = model(ga.device_put(x, model.input_shardings[0][0]))
    assert (doubled.sharding.spec, doubled.addressable_shards[0].data.shape) == (ga.P(None, "y"), (6, 2))
    assert more.addressable_shards[0].data.shape == (3, 8)
    assert_same(doubled, x * 2)
    assert_same(more, x + 1)


def test_a_new_client_finds_the_programs_on_disk(tmp_path, monkeypatch, layer):
    monkeypatch.setenv("GOARRAY_CACHE_DIR", str(tmp_path))

    def files_after(rows):
        with ga.Client("cpu") as client:
            assert_same(ga.load_exported(layer, client=client)(WEIGHTS, whole(rows, 128)), in_numpy(whole(rows, 128)))
        return sum(path.is_file() for path in tmp_path.rglob("*"))

    assert [files_after(rows) for rows in (2, 2, 3)] == [1, 1, 2]
