"""What a user of JAX writes means the same here, or is refused with what to write instead."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same, counting, doubling

import goarray as ga
import goarray.numpy as xp


def outcome(expression, **names):
    try:
        return eval(expression, names)
    except (ValueError, RuntimeError) as error:
        return ValueError if isinstance(error, ValueError) else RuntimeError


@pytest.mark.parametrize(
    "expression",
    [
        "[d.id for d in m.devices('cpu') + m.local_devices(0, 'cpu') + m.local_devices(backend=m.devices()[0].client)]",
        "m.devices('cpu') == m.devices(), m.default_backend()",
        "m.device_count('cpu'), m.local_device_count('cpu'), m.process_index('cpu'), m.process_count(backend='cpu')",
        "m.local_devices(1)",
        "m.devices('abacus')",
        "m.device_put(3, m.devices()[1], src=m.devices()[0]).device.id",
        "[tuple(p) for p in (m.P('x') + m.P(None, ('y', 'z')), m.P('x') + ('y',), (None,) + m.P('x'))]",
        "m.make_mesh((4, 2), ('x', 'y'), axis_types=(s.AxisType.Auto,) * 2).axis_types[1].name",
        "s.Mesh(m.devices(), 'x', s.AxisType.Auto) == s.Mesh(m.devices(), 'x')",
        "s.Mesh(m.devices(), 'x', (s.AxisType.Auto,) * 2)",
        "m.config.update('jax_enable_x64', True)",
        "m.jit(lambda x: [x], keep_unused=True, inline=True)(2)[0].item()",
        "m.jit(lambda x: x * x).lower(2.0).compile().cost_analysis()['flops']",
        "lax.scan(lambda c, x: (c + 1, None), 0, length=3, unroll=2)[0].item()",
        "lax.cond(pred=False, true_fun=lambda: 1, false_fun=lambda: 2).item()",
        "[repr(round(m.device_put(2.5), *digits).item()) for digits in ((), (0,))]",
    ],
)
def test_it_means_what_it_does_in_jax(expression):
    assert outcome(expression, m=ga, s=ga, lax=ga) == outcome(expression, m=jax, s=jax.sharding, lax=jax.lax)


def test_another_platform_than_the_default_has_one_client(cpu, monkeypatch):
    monkeypatch.setattr(cpu, "platform", "cuda")
    assert ga.devices("gpu") == ga.devices("cuda") == cpu.devices()
    with ga.devices("cpu")[0].client as other:
        assert other is not cpu
        assert ga.local_devices(backend="cpu") == other.devices()
    with ga.devices("cpu")[0].client as restarted:
        assert not restarted.closed


def test_with_mesh_changes_nothing():
    with ga.make_mesh((8,), "x", jax.sharding.AxisType.Auto) as mesh:
        assert ga.device_put(counting(8)).sharding.num_devices == 1
        assert ga.device_put(counting(8), ga.NamedSharding(mesh, ga.P("x"))).sharding.mesh == mesh


def test_jaxs_arrays_are_host_data():
    host = counting(3)
    x = ga.device_put(host)
    assert_same(x == jnp.ones(3, "f4"), host == 1)
    assert_same(jnp.ones(3, "f4") != x, host != 1)
    assert_same(x[jnp.asarray(np.array([2, 0]))], host[[2, 0]])
    assert_same(xp.zeros_like(jnp.asarray(host)), np.zeros_like(host))


def test_a_compiled_program_is_called_under_jit_through_a_callback():
    x = counting(4)
    model = ga.load_exported(jax.export.export(jax.jit(lambda p: -p["w"]))({"w": x}).serialize())
    with pytest.raises(TypeError, match=r"argument 0 is traced.*outside jit"):
        ga.jit(ga.compile(doubling()))(x)
    assert_same(ga.jit(lambda p: ga.pure_callback(model, model.results, p))({"w": x}), -x)


@pytest.mark.parametrize(
    ("expression", "error", "advice"),
    [
        ("ga.make_mesh((8,), 'x', ga.AxisType.Explicit)", ValueError, "want AxisType.Auto"),
        ("ga.make_mesh((8,), 'x', ga.devices())", TypeError, "want an AxisType"),
        ("ga.device_put(1, ga.P('x'))", TypeError, r"NamedSharding\(mesh, spec\)"),
        ("ga.jit(abs, in_shardings=ga.P('x'))", TypeError, r"NamedSharding\(mesh, spec\)"),
        ("ga.device_put(1, jax.devices()[0])", TypeError, "JAX's"),
        ("ga.Mesh(jax.devices(), 'x')", TypeError, "JAX's"),
        ("ga.NamedSharding(ga.make_mesh((8,), 'x'), jax.P('x'))", TypeError, "JAX's"),
        ("ga.devices(0)", TypeError, "such as 'cpu'"),
        ("ga.jit(abs)('relu')", TypeError, "static_argnums"),
        ("ga.jit(lambda x: x.addressable_shards)(1)", TypeError, "use it outside"),
        ("ga.jit(ga.block_until_ready)(1)", TypeError, "call it on the result"),
        ("ga.grad", AttributeError, "load_exported"),
        ("ga.numpy.putmask", AttributeError, "use x.index. = values"),
        ("ga.numpy.kaiser", AttributeError, "computes on the host"),
    ],
)
def test_a_refusal_says_what_to_write(expression, error, advice):
    with pytest.raises(error, match=advice):
        eval(expression)
