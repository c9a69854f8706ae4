"""`python -m goarray run`, `inspect` and `convert` on exports."""

import dataclasses
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_models import Moments, Range, normal, on_mesh, serialize
from jax.extend import mlir as tools
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from support import DONATED, ROOT, assert_same, doubling, run_process

import goarray as ga
from goarray.__main__ import _main

STORED = ROOT / "goarray" / "exported" / "testdata" / "jax-0.12.1"
X = normal(4)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs in this process, and returns what was printed: on stderr if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*args, fails=False):
        monkeypatch.setattr(sys, "argv", ["goarray", *map(str, args)])
        status, printed = _main(), capsys.readouterr()
        assert status == fails, printed.err
        return printed.err if fails else printed.out

    return run


def test_run_takes_a_file_for_each_array_or_argument(command):
    np.save("count.npy", np.int32(1))
    np.save("x.npy", np.float32([1, 2, 3, 4]))
    np.save("key.npy", np.uint32([5, 6]))
    ga.save("layers.safetensors", {"w.0": np.ones(4, "f"), "w/1": np.ones(4, "f"), "extra": X})
    np.savez("partial.npz", **{"w.0": X})
    step, files = STORED / "nested.jaxexport", ["count.npy", "x.npy", "layers.safetensors", "x.npy", "key.npy"]
    assert command("run", step, *files).splitlines() == [
        "result[0].count = Array(2, dtype=int32)",
        "result[0].total = Array([2., 3., 4., 5.], dtype=float32)",
        "result[1]['keys'][0] = Array([6, 7], dtype=uint32)",
    ]
    command("run", step, "count.npy", *["x.npy"] * 4, "key.npy", "--output", "out")
    assert_same(np.load("out/1.npy"), np.float32([17, 11, 7, 5]))
    for given, message in [
        (files[:3], "takes 6 arrays, and got 4; pass a file for args[2] next"),
        ([*files, "x.npy"], "x.npy is one file too many"),
        ([*files[:2], "partial.npz"], "partial.npz has no array named 'w.1', for args[1]['w'][1]"),
        (["count.npy", "partial.npz"], "partial.npz holds named arrays"),
        (["x.npy", *files[1:]], "args[0].count: got float32[4]"),
    ]:
        assert message in command("run", step, *given, fails=True)


def test_inspect_describes_exports_and_programs(command, tmp_path):
    def lines(path):
        return [" ".join(line.split()) for line in command("inspect", path).splitlines()]

    (tmp_path / "a.mlir").write_text(doubling(parameter=DONATED))
    (tmp_path / "b.mlir").write_text(doubling("?xf32"))
    for path, facts in {
        STORED / "nested.jaxexport": [
            *("function step", "JAX 0.12.1", "export format 13", "calling convention 10", "StableHLO 1.22.0"),
            *("custom calls none", "args[0].total float32[4], donated", "args[2] float32[4], unused"),
            *("kwargs['key'] uint32[2], the data of key<fry>", "result[0].count int32[]"),
        ],
        STORED / "portable.jaxexport": ["platforms cuda, cpu", "custom calls only_on_a_gpu"],
        STORED / "sharded.jaxexport": ["devices 8", "result float32[4,4], P(None, y) on the mesh (x=2, y=4)"],
        STORED / "symbolic.jaxexport": ["symbolic sizes batch, n", "args[0] float32[batch,2*n]"],
        STORED.parent / "jax-0.10.2" / "nested.jaxexport": ["export format 10 or 11"],
        "a.mlir": ["format MLIR text", "0 float32[4], donated"],
    }.items():
        assert set(facts) <= set(lines(path))
    assert "its shape is dynamic" in command("inspect", "b.mlir")
    (tmp_path / "cut").write_bytes((STORED / "nested.jaxexport").read_bytes()[:-100])
    assert "cut short" in command("inspect", "cut", fails=True)


@pytest.mark.stress
def test_convert_fixes_symbolic_shapes_in_a_process_of_its_own(tmp_path):
    """That process has not registered the containers."""

    def rank(state, x, span, key):
        best = jax.lax.top_k(x.reshape(x.shape[0], 2, -1).sum(1), 2)[0]
        return (
            Moments(state.count + x.size, state.mean + x),
            Range(best, jnp.tile(span.low, 2)),
            jax.random.split(key, x.shape[0]),
        )

    scope = jax.export.SymbolicScope(["n >= 2"])
    x, span = (jax.ShapeDtypeStruct(jax.export.symbolic_shape(s, scope=scope), "f") for s in ("b, 2*n", "b + 1"))
    state = Moments(np.int64(0), x)
    source, target = tmp_path / "a", tmp_path / "b"
    source.write_bytes(serialize(jax.jit(rank, donate_argnums=0), state, x, Range(span, None), jax.random.key(0)))
    run_process("-m", "goarray", "convert", source, target, "--size", "b=3", "--size", "n=4", JAX_ENABLE_X64="0")

    x, key = normal(3, 8), jax.random.key(1)
    mean = ga.device_put(x)
    state, (best, tiled), keys = ga.load_exported(target)((0, mean), x, (X, None), key)
    assert (int(state.count), mean.is_deleted()) == (24, True)
    assert_same(best, -np.sort(-(x[:, :4] + x[:, 4:]))[:, :2])
    assert_same(tiled, np.tile(X, 2))
    assert_same(keys, jax.random.key_data(jax.random.split(key, 3)))
    theirs = jax.export.deserialize(bytearray(target.read_bytes())).call(
        Moments(np.int64(0), x), x, Range(X, None), key
    )
    assert_same(theirs[1].low, best)


def test_convert_keeps_shardings_and_picks_a_platform(command, tmp_path):
    def scale(x):
        return jax.lax.platform_dependent(x, cpu=lambda x: x * 2, default=lambda x: x * 3)

    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("4*b"), "f")
    sharded = jax.jit(scale, in_shardings=on_mesh("y"), out_shardings=on_mesh("y"))
    (tmp_path / "a").write_bytes(serialize(sharded, x, platforms=("cuda", "cpu")))
    command("convert", "a", "b", "--size=b=2")
    assert_same(ga.load_exported("b")(normal(8)), normal(8) * 2)
    command("convert", "a", "b", "--size=b=2", "--platform=cpu")
    function = ga.load_exported("b")
    y = function(normal(8))
    assert (function.platforms, y.sharding.spec) == (("cpu",), ga.P("y"))
    assert_same(y, normal(8) * 2)


def test_convert_refuses_and_leaves_no_file(command, tmp_path, monkeypatch):
    shape = jax.export.symbolic_shape("b", constraints=["b >= 4"])
    (tmp_path / "a").write_bytes(serialize(jnp.sin, jax.ShapeDtypeStruct(shape, "f")))
    for options, message in [
        ([], "add --size b=N"),
        (["--size=c=1"], "no symbolic size named 'c'; it has b"),
        (["--size=b=0"], "want a name and a positive number"),
        (["--size=b=2"], "b >= 4"),
        (["--size=b=4", "--platform=tpu"], "exported for cpu, not tpu"),
        (["--size=b=4", "--stablehlo=new"], "want one such as"),
        (["--size=b=4", "--stablehlo=0.1.0"], "as StableHLO 0.1.0"),
    ]:
        assert message in command("convert", "a", "b", *options, fails=True)
    monkeypatch.setitem(sys.modules, "jax", None)
    assert "jax cannot be imported" in command("convert", "a", "b", "--size=b=4", "--platform=cpu", fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_convert_writes_what_the_plugin_reads_by_itself(command, tmp_path):
    (tmp_path / "a").write_bytes(data := serialize(jax.scipy.special.erf, X))
    command("convert", "a", "a")
    assert b"composite_v2" in data
    assert b"composite_v2" not in (tmp_path / "a").read_bytes()
    assert "StableHLO 1.13.3" in " ".join(command("inspect", "a").split())
    np.testing.assert_allclose(ga.load_exported("a")(X), jax.scipy.special.erf(X), rtol=1e-6)


NEWEST = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = "stablehlo.exp2"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %b = "stablehlo.fma"(%a, %x, %x) : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %one = stablehlo.constant dense<1.0> : tensor<4xf8E5M2>
  %two = "stablehlo.fma"(%one, %one, %one) : (tensor<4xf8E5M2>, tensor<4xf8E5M2>, tensor<4xf8E5M2>) -> tensor<4xf8E5M2>
  %c = stablehlo.convert %two : (tensor<4xf8E5M2>) -> tensor<4xf32>
  %d = stablehlo.multiply %b, %c : tensor<4xf32>
  return %d : tensor<4xf32>
}"""


@pytest.mark.skipif(not hasattr(stablehlo, "fma"), reason="all that this JAX writes can be lowered")
def test_the_remedy_for_an_export_that_is_too_new_works(command, tmp_path):
    with mlir.make_ir_context():
        module = tools.serialize_portable_artifact(ir.Module.parse(NEWEST), "1.25.0", True)
    exported = dataclasses.replace(jax.export.export(jax.jit(jnp.sin))(X), mlir_module_serialized=module)
    (tmp_path / "FILE").write_bytes(exported.serialize())
    with pytest.raises(ga.XlaRuntimeError, match=r"StableHLO 1\.25\.0, and the plugin reads up to 1\.13\.3") as refusal:
        ga.load_exported("FILE")
    command(*str(refusal.value).split("python -m goarray ")[1].split(",")[0].split())
    np.testing.assert_allclose(ga.load_exported("NEW_FILE")(X), 2 * (2**X * X + X), rtol=1e-5)


@pytest.mark.parametrize(("platforms", "options"), [(("cpu",), ""), (("cuda", "cpu"), " --platform cpu")])
def test_convert_fixes_the_shapes_of_an_export_that_is_called(command, tmp_path, platforms, options):
    any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b"), "f")
    inner = jax.export.export(jax.jit(lambda x: jnp.tile(x, 2) * x.shape[0]), platforms=platforms)(any_length)
    (tmp_path / "a").write_bytes(serialize(inner.call, X, platforms=platforms))
    assert_same(ga.load_exported("a")(X), np.tile(X, 2) * 4)
    command("convert", "a", "b", *options.split())
    assert_same(ga.load_exported("b")(X), np.tile(X, 2) * 4)
