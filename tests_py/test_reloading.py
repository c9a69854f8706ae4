"""A loaded executable, whose fusions the plugin is given without their bodies, is as good as a compiled one."""

import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from support import ROOT, assert_same, counting

import goarray as ga


def mix(x, steps=14):
    for i in range(steps):
        x = jnp.maximum(x * (1 + i / 64), x - i) - 0.25
    return x


def layers(x):
    for _ in range(4):
        x = jax.nn.softmax(mix(x) @ x.T) @ x
    return x, mix(x).argmax(0)


def loop(x):
    def step(carry, row):
        carry = mix(carry.at[3].set(mix(row)))
        return jax.lax.cond(row[0] > 0, mix, jnp.sin, carry) / 64, mix(carry).sum(0)

    return jax.lax.scan(step, mix(x), x)


def shuffles(x):
    order = jnp.argsort(mix(x[0]))
    noise = jax.random.bits(jax.random.key(1), x.shape, np.uint32) % 7
    return mix(mix(x)[order] + noise).at[order % 5].add(mix(x.T)), jnp.cumsum(mix(x), 1) > 0, mix(x * 3).astype(np.int8)


@pytest.mark.parametrize(("function", "devices"), [(layers, 1), (layers, 4), (loop, 1), (shuffles, 1)])
def test_it_computes_and_tells_the_same(cpu, function, devices):
    x = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
    rows = NamedSharding(Mesh(np.array(jax.devices()[:devices]), ("x",)), PartitionSpec("x"))
    exported = jax.export.export(jax.jit(function, in_shardings=rows, donate_argnums=0))(x)
    compiled = ga.compile(exported.mlir_module_serialized)
    loaded = ga.deserialize_executable(compiled.serialize())
    again = ga.deserialize_executable(loaded.serialize(), cpu.devices()[-devices:])
    for run in (loaded, again):
        for got, expected in zip(run(ga.device_put(x)), compiled(x), strict=True):
            assert_same(got, expected)
    assert again.cost_analysis() == compiled.cost_analysis()
    assert again.memory_analysis().temp_size_in_bytes == compiled.memory_analysis().temp_size_in_bytes
    assert ga.deserialize_executable(compiled.serialize()).fingerprint == compiled.fingerprint  # once it has run
    assert again.as_text() == compiled.as_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the files hold code for x86-64")
def test_stored_formats_load_and_can_be_inspected(client):
    first, second = (
        ga.deserialize_executable((ROOT / "tests_py" / "stored" / f"executable_v{n}.bin").read_bytes()) for n in (1, 2)
    )
    assert_same(second(counting(4), counting(2, 3))[0], counting(2, 3))
    assert (second.donate_argnums, second.num_partitions) == ((1,), 2)
    assert first.fingerprint == ga.deserialize_executable(first.serialize()).fingerprint != second.fingerprint
    assert first.memory_analysis().output_size_in_bytes == 16


def test_the_stored_calls_of_kernels_keep_their_meaning(cpu):
    """The text stands in for a serialized executable, whose machine code would suit few processors."""
    x, w = counting(1, 6, 8) % 5 - 2, counting(8, 8) % 3 - 1
    run = ga.compile(ROOT / "tests_py" / "stored" / "kernels_v1.mlir")
    product, convolved, shares, least, positions, pooled, sums, best, order = map(np.asarray, run(x, w))
    y = x @ w.T
    np.testing.assert_array_equal(product, np.clip(((y + w[0] - w[1]) * w[2] + x) * x, -4, 9))
    np.testing.assert_array_equal(convolved, np.pad(x, [(0, 0), (1, 0), (0, 0)])[:, :6:2] @ w)
    np.testing.assert_allclose(shares, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-6)
    np.testing.assert_array_equal([least, positions], [x.min(1), x.argmin(1)])
    np.testing.assert_array_equal(pooled.reshape(3, 8), x.reshape(3, 2, 8).max(1))
    np.testing.assert_array_equal(sums, x[:, ::-1].cumsum(1)[:, ::-1])
    np.testing.assert_array_equal([best, order], [-np.sort(-w)[:, :3], np.argsort(-w, kind="stable")[:, :3]])
