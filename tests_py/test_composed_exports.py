"""Exports as parts of traced programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_models import MODELS, normal, serialize
from support import assert_same
from test_exported_without_jax import plain
from tuning_support import whole

import goarray as ga
import goarray.numpy as xp


@pytest.mark.parametrize("model", MODELS)
def test_an_export_gives_under_jit_what_it_gives_alone(client, model):
    function, args = model()
    data, args = serialize(function, *args), plain(args)
    export = ga.load_exported(data)
    if "manual_computation" in jax.export.deserialize(bytearray(data)).mlir_module():
        with pytest.raises(TypeError, match=r"shard_map.*call it outside jit"):
            ga.jit(export)(*args)
        return
    joined, alone = ga.device_get(ga.jit(export)(*args)), ga.device_get(export(*args))
    assert jax.tree.structure(joined) == jax.tree.structure(alone)
    for got, want in zip(jax.tree.leaves(joined), jax.tree.leaves(alone), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got.astype(complex), want.astype(complex), 1e-4, 1e-5)


@pytest.mark.parametrize("batch", ["8", "b"])
@pytest.mark.parametrize("platforms", [("cpu",), ("cuda", "cpu")])
def test_a_bound_export_is_a_step_of_a_scan(client, batch, platforms):
    w, xs = whole(64, 64, most=1), whole(3, 8, 64)
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"{batch}, 64"), "f")
    model = ga.load_exported(
        serialize(lambda w, x, by: {"y": x @ w.T * by}, w, x, np.float32(1), platforms=platforms), bind=(w,)
    )

    @ga.jit
    def run(xs, by):
        return ga.scan(lambda h, x: (model(h + x, by)["y"], model(x, 2)["y"].sum()), xp.zeros_like(xs[0]), xs)

    h = np.zeros((8, 64), "f")
    for x in xs:
        h = (h + x) @ w.T * -1
    for _ in range(2):
        last, sums = run(xs, -1.0)
        np.testing.assert_array_equal(last, h)
        np.testing.assert_array_equal(sums, (xs @ w.T * 2).sum((1, 2)))
        model.delete()  # the program has its own references


def test_two_exports_with_the_same_names_join_one_sharded_program(client):
    x = whole(16, 4)
    first, second = (ga.load_exported(serialize(lambda x, k=k: jnp.where(x > 0, x * k, x), x)) for k in (2, 3))
    rows = ga.NamedSharding(ga.make_mesh((8,), ("x",)), ga.P("x"))
    got = ga.jit(lambda x: second(first(x) + 1))(ga.device_put(x, rows))
    y = np.where(x > 0, x * 2, x) + 1
    assert_same(got, np.where(y > 0, y * 3, y))
    assert got.sharding == rows


def test_masking_by_multiplication_is_as_in_jax_only_inside_the_export(client):
    x = np.float32([np.nan, 1] * 4096)
    model = ga.load_exported(serialize(lambda x: (x * (x > 0), x.max()), x))
    inside, outside = ga.jit(lambda x: (model(x)[0], x * (x > 0)))(x)
    assert_same(inside, np.asarray(model(x)[0]))
    assert np.isnan(np.asarray(outside)[::2]).all()


def test_attributes_that_only_bytecode_had(client):
    def f(x):
        product = jax.lax.dot(x, x, precision=jax.lax.DotAlgorithmPreset.F32_F32_F32)
        mask = np.arange(40_000).reshape(200, 200) % 3 == 0
        return jnp.where(mask, product, jax.lax.reduce_precision(x, 5, 2)), jnp.linalg.inv(x[:9, :9]), x.astype("int4")

    x = normal(200, 200)
    model = ga.load_exported(serialize(f, x))
    for got, want in zip(ga.jit(model)(x), model(x), strict=True):
        assert_same(got, np.asarray(want))


def test_a_wrong_type_names_the_argument(client):
    model = ga.load_exported(serialize(lambda p: p["a"] + 1, {"a": normal(3)}))
    with pytest.raises(TypeError, match=r"args\[0\]\['a'\]: got float32\[2\]; the program takes float32\[3\]"):
        ga.jit(lambda x: model({"a": x[1:]}))(normal(3))
