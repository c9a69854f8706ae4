"""Exported.bind: weights are prepared once, and the bound function gives what the whole one does."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import ROOT, assert_same
from tuning_support import kernels_in, whole

import goarray as ga


def export(f, *args, platforms=None, options=(), **kwargs):
    return jax.export.export(jax.jit(f, **dict(options)), platforms=platforms)(*args, **kwargs).serialize()


def network(weights, image, *, scale):
    x = lax.conv(image, weights["conv"], (1, 1), "SAME")
    x = jax.nn.relu((x - weights["mean"][:, None, None]) * lax.rsqrt(weights["variance"])[:, None, None])
    return {"logits": x.reshape(24, -1).T @ weights["head"].T.astype("f4") * scale + weights["table"][2]}


WEIGHTS = {
    "conv": whole(24, 5, 3, 3),
    "mean": whole(24),
    "variance": np.full(24, 4, "f4"),
    "head": whole(64, 24, dtype=np.int8),
    "table": whole(3, 64),
    "unused": whole(3),
}
IMAGE, SCALE = whole(1, 5, 12, 12), np.float32(2)
NETWORK = export(network, WEIGHTS, IMAGE, scale=SCALE)


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("tune", [True, False])
def test_what_depends_only_on_the_weights_is_computed_once(client, at_once, tune):
    options = {"goarray_tune": tune}
    model = ga.load_exported(NETWORK, compiler_options=options)
    bound = ga.load_exported(NETWORK, bind=(WEIGHTS,), compiler_options=options) if at_once else model.bind(WEIGHTS)
    want = network(WEIGHTS, IMAGE, scale=SCALE)["logits"]
    np.testing.assert_allclose(bound(IMAGE, scale=SCALE)["logits"], want, rtol=1e-6, atol=1e-3)
    assert " rsqrt(" in model.executable.as_text()
    assert " rsqrt(" not in bound.executable.as_text()
    assert kernels_in(bound.executable) == ["product"] * 2 * tune
    (image,), keywords = bound.parameters
    assert (image.shape, list(keywords), len(bound.in_avals)) == (IMAGE.shape, ["scale"], 2)


@pytest.mark.parametrize("f", [lambda w, x: x @ w.T, lambda w, x: x + w], ids=["prepared", "as they are"])
def test_the_model_and_the_weights_may_go(client, f):
    w, x = whole(64, 64), whole(64, 64, seed=1)
    model, host, placed = ga.load_exported(export(f, w, x)), w.copy(), ga.device_put(w)
    functions = model.bind(placed), model.bind(host)
    assert_same(model(placed, x), f(w, x))
    model.delete(), placed.delete(), host.fill(9)
    for bound in functions:
        assert_same(bound(x), f(w, x))
    functions[0].delete()
    assert_same(functions[1](x), f(w, x))
    for deleted in (lambda: functions[0](x), lambda: model.bind(w)):
        with pytest.raises(RuntimeError, match="deleted"):
            deleted()


@pytest.mark.parametrize("rows", [1, 32])
def test_weights_are_held_once_and_narrow_ones_stay_narrow(cpu, rows):
    w, x = whole(512, 1024, dtype=np.int8), whole(rows, 1024)
    model, before = ga.load_exported(export(lambda w, x: x @ w.T.astype("f4") + w[0, 0], w, x)), cpu.stats()["bytes"]
    bound = model.bind(ga.device_put(w))
    gc.collect()
    assert w.nbytes <= cpu.stats()["bytes"] - before < 1.1 * w.nbytes
    assert_same(bound(x), x @ w.T.astype("f4") + w[0, 0])


def test_what_only_repeats_weights_is_not_stored(cpu):
    w, x = whole(1000), whole(1000, 1000)
    model, before = ga.load_exported(export(lambda w, x: x * (w[:, None] + 2 * w), w, x)), cpu.stats()["bytes"]
    bound = model.bind(w)
    assert cpu.stats()["bytes"] - before <= 2 * w.nbytes
    np.testing.assert_array_equal(bound(x), x * (w[:, None] + 2 * w))


def test_weights_inside_loops_and_branches_and_as_results(client):
    def f(w, x):
        step = lambda i, x: lax.cond(i > 0, lambda: x @ (w * w).T, lambda: x)  # noqa: E731
        return lax.fori_loop(0, 3, step, x), w, w.sum()

    w, x = whole(64, 64, most=1), whole(16, 64, most=1)
    bound = ga.load_exported(export(f, w, x), bind=(w,))
    for got, want in zip(bound(x), (x @ (w * w).T @ (w * w).T, w, w.sum()), strict=True):
        np.testing.assert_array_equal(got, want)
    assert kernels_in(bound.executable) == ["product"]


def test_none_some_and_all_arguments_and_binding_again(client):
    a, b, c = whole(40, 40), whole(40, 40, seed=1), whole(40, 40, seed=2)
    model = ga.load_exported(export(lambda a, b, c: c @ a.T * jnp.abs(b), a, b, c, platforms=["tpu", "cpu", "cuda"]))
    for got in model.bind()(a, b, c), model.bind(a, b)(c), model.bind(a).bind(b)(c), model.bind(a, b, c)():
        np.testing.assert_array_equal(got, c @ a.T * np.abs(b))


def test_state_is_still_donated_and_cannot_be_bound(client):
    w, state = whole(8), whole(8, seed=1)
    model = ga.load_exported(export(lambda w, s: s + w * w, w, state, options={"donate_argnums": 1}))
    bound, placed = model.bind(w), ga.device_put(state)
    np.testing.assert_array_equal(bound(placed), state + w * w)
    assert placed.is_deleted()
    assert bound.donated == ("args[1]",)
    with pytest.raises(ValueError, match=r"bind: args\[1\] is donated"):
        model.bind(w, state)


def test_a_sharded_model_prepares_its_replicated_weights_and_keeps_the_others_split(cpu):
    mesh = jax.sharding.Mesh(jax.devices()[:4], ("x",))
    w, v, x = whole(64, 32), whole(32), whole(8, 32)
    shardings = {"in_shardings": tuple(jax.NamedSharding(mesh, spec) for spec in (jax.P("x"), jax.P(), jax.P()))}
    bound = ga.load_exported(export(lambda w, v, x: (x + jnp.abs(v)) @ w.T, w, v, x, options=shardings)).bind(w, v)
    np.testing.assert_array_equal(bound(x), (x + np.abs(v)) @ w.T)
    assert " abs(" not in bound.executable.as_text()
    assert bound.executable.parameters[0].sharding.shard_shape(w.shape) == (16, 32)


def test_wrong_weights_are_refused_by_name(client):
    model = ga.load_exported(NETWORK)
    for args, message in [
        ((WEIGHTS | {"mean": whole(25)},), r"args\[0\]\['mean'\]: got float32\[25\]; the program takes float32\[24\]"),
        (({"conv": WEIGHTS["conv"]},), r"args\[0\] lacks 'head'"),
        ((WEIGHTS, IMAGE, IMAGE), "got 3 positional arguments; it takes 2"),
    ]:
        with pytest.raises(TypeError, match=message):
            model.bind(*args)
    with pytest.raises(TypeError, match=r"bind is a dict; want a tuple of arguments, such as \(weights,\)"):
        ga.load_exported(NETWORK, bind=WEIGHTS)


def test_a_bound_model_can_be_profiled(cpu):
    profile = ga.load_exported(NETWORK, bind=(WEIGHTS,)).profile(IMAGE, scale=SCALE)
    kernels = [op for op in profile.operations if "product" in op.kind]
    assert len(kernels) == 2
    assert all(op.stack and op.stack[0][0].startswith(str(ROOT)) for op in kernels)
