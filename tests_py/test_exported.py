"""Calling exports: nesting, what the program takes besides, and refusals."""

import collections
import dataclasses
import json
import pickle
import struct
import sys
from pathlib import Path

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from export_models import Moments, Range, normal, on_mesh, serialize, sharded, training
from jax._src import effects
from jax.interpreters import mlir
from support import ROOT, assert_same, doubling, named

import goarray as ga

STORED = ROOT / "goarray" / "exported" / "testdata"
X = normal(4)


def load(function, *args, **kwargs):
    return ga.load_exported(serialize(function, *args, **kwargs))


@pytest.fixture(scope="module")
def nested_export():
    def mix(layers, state, nothing, *, scale):
        total = (layers["a"][0] + layers["a"][1] + layers["b"]) * scale
        return {
            "list": [total, None, ()],
            "state": Moments(state.count + 1, state.mean),
            "ordered": collections.OrderedDict(z=total, a=scale),
            "range": Range(total.min(), total.max()),
        }

    return serialize(mix, {"a": [X, X], "b": X}, Moments(np.int32(0), X), None, scale=np.float32(1))


def test_arguments_and_results_keep_their_nesting(client, nested_export):
    mix = ga.load_exported(nested_export)
    out = mix({"b": X, "a": [X, ga.device_put(X)]}, Moments(1, X), None, scale=2)
    assert list(out) == ["list", "ordered", "range", "state"]
    total, *rest = out["list"]
    assert (type(out["list"]), rest) == (list, [None, ()])
    assert_same(total, (X + X + X) * 2)
    assert (type(out["ordered"]), list(out["ordered"])) == (collections.OrderedDict, ["z", "a"])
    assert [float(x) for x in out["range"]] == [6 * X.min(), 6 * X.max()]
    assert (type(out["state"]).__name__, int(out["state"].count)) == ("Moments", 2)

    restored = pickle.loads(pickle.dumps(out["state"]))
    assert type(restored) is type(out["state"])
    for state in (restored, (2, X), {"mean": X, "count": 2}, collections.namedtuple("Other", "mean count")(X, 2)):
        layers = collections.OrderedDict(b=X, a=(X, X))
        assert int(mix.call(layers, state, None, scale=1)["state"].count) == 3


def test_it_describes_itself(nested_export):
    mix = ga.load_exported(nested_export)
    assert (mix.fun_name, mix.platforms, mix.nr_devices, mix.donated) == ("mix", ("cpu",), 1, ())
    assert [a.shape for a in mix.in_avals] == [(4,), (4,), (4,), (), (4,), ()]
    assert len(mix.out_avals) == len(mix.executable.results) == 7
    (layers, state, nothing), keywords = mix.parameters
    assert (layers["a"][1].shape, state.count.dtype, nothing, keywords["scale"].shape) == ((4,), np.int32, None, ())
    assert mix.results["list"][0].shape == (4,)
    assert repr(mix) == "<Exported mix, 6 -> 7 arrays, on cpu:0>"
    with pytest.raises(TypeError, match="load its file"):
        pickle.dumps(mix)
    mix.delete()
    with pytest.raises(RuntimeError, match="mix: the executable has been deleted"):
        mix({"a": [X, X], "b": X}, (0, X), None, scale=1)


def test_wrong_arguments_are_named_by_their_paths(nested_export):
    mix, good = ga.load_exported(nested_export), {"a": [X, X], "b": X}
    for args, kwargs, message in [
        ((good,), {"scale": 1}, "got 1 positional arguments; it was exported with 3"),
        ((good, (0, X), None), {}, "kwargs lacks 'scale'; want the keywords 'scale'"),
        ((good, (0, X), None), {"scale": 1, "self": 2}, "kwargs has the unknown 'self'"),
        (({"a": [X, X], "c": X}, (0, X), None), {"scale": 1}, "args[0] lacks 'b' and has the unknown 'c'; want a dict"),
        (({"a": [X], "b": X}, (0, X), None), {"scale": 1}, "args[0]['a'] is a list of 1; want a list of 2"),
        (({"a": X[:2], "b": X}, (0, X), None), {"scale": 1}, "args[0]['a'] is a ndarray; want a list of 2"),
        (([X, X], (0, X), None), {"scale": 1}, "args[0] is a list of 2; want a dict with the keys 'a', 'b'"),
        ((good, None, None), {"scale": 1}, "args[1] is None; want a named tuple with the fields 'count', 'mean'"),
        ((good, (0, X), X), {"scale": 1}, "args[2] is a ndarray; want None"),
        ((good, (0, [X]), None), {"scale": 1}, "args[1].mean: a list is not an array"),
        ((good, (0, X[:3]), None), {"scale": 1}, "args[1].mean: got float32[3]; the program takes float32[4]"),
        ((good, (0, X), None), {"scale": np.float64(1)}, "kwargs['scale']: got float64[]; the program takes float32[]"),
    ]:
        with pytest.raises(TypeError) as refusal:
            mix(*args, **kwargs)
        assert str(refusal.value).startswith(f"mix: {message}")


def test_a_type_whose_data_looks_like_keys_takes_a_tuple():
    layer = jax.tree_util.register_dataclass(dataclasses.make_dataclass("Layer", ["w", "kind"]), ["w"], ["kind"])
    jax.export.register_pytree_node_serialization(
        layer, serialized_name="Layer", serialize_auxdata=lambda data: json.dumps(data).encode(), deserialize_auxdata=id
    )
    negate = load(lambda given: -given.w, layer(X, "fully-connected"))
    assert_same(negate((X,)), -X)


def test_keys_are_never_taken_for_code():
    odd = {"'] + 1/0 #\n": X, "": X, "é": X}
    assert list(load(lambda d: d, odd)(odd)) == sorted(odd)


def test_functions_without_arguments_or_results():
    assert_same(load(lambda: jnp.arange(3, dtype=np.int8))(), np.arange(3, dtype=np.int8))
    assert load(lambda x: None, X)(X) is None


def test_unused_arguments_are_checked_and_dropped(client):
    second = load(lambda a, b, c: b + 1, X, X, np.int32(0))
    assert len(second.executable.parameters) == 1
    for a, c in [(X, 3), (ga.device_put(X), ga.device_put(3)), (None, None)]:
        assert_same(second(a, X, c), X + 1)
    with pytest.raises(TypeError, match=r"args\[0\]: got float32\[2\]; the program takes float32\[4\]"):
        second(X[:2], X, 0)
    with pytest.raises(TypeError, match=r"args\[2\]: a str is not an array"):
        second(X, X, "")
    with pytest.raises(TypeError, match=r"args\[1\]: got int8"):
        second(X, X.astype(np.int8), 0)


def test_every_dtype_that_jax_serializes():
    from jax._src.export.serialization import _dtype_to_dtype_kind as kinds

    dtypes = [d for d in kinds if isinstance(d, np.dtype) and d != jax.dtypes.float0]
    assert len(dtypes) >= 26
    values = [np.ones(2, d) for d in dtypes]
    for got, want in zip(load(lambda xs: xs, values)(values), values, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg", "unsafe_rbg"])
def test_prng_keys_are_their_data(impl):
    key = jax.random.key(3, impl=impl)
    split = load(jax.random.split, key)
    for given in (key, np.asarray(jax.random.key_data(key))):
        assert_same(split(given), jax.random.key_data(jax.random.split(key)))
    with pytest.raises(TypeError, match=r"got uint32\[\].*the data of a key<"):
        split(3)


def test_float0_is_bool():
    n = np.arange(4, dtype=np.int32)
    dx, dn = load(jax.grad(lambda x, n: (x * n).sum(), (0, 1), allow_int=True), X, n)(X, n)
    assert_same(dx, n.astype(np.float32))
    assert_same(dn, np.zeros(4, bool))
    zero = np.zeros(4, jax.dtypes.float0)
    assert_same(load(lambda z, x: x, zero, X)(zero, X), X)


def test_donated_state_is_updated_in_place(cpu):
    function, (params, state, batch) = training()
    step = ga.load_exported(serialize(function, params, state, batch))
    assert step.donated[:3] == ("args[0]['b']", "args[0]['w']", "args[1].count")
    params, state = ga.device_put((params, state))
    address, losses = params["w"].unsafe_buffer_pointer(), []
    for _ in range(5):
        old = params
        params, state, loss = step(params, state, batch)
        losses.append(float(loss))
    assert losses == sorted(losses, reverse=True)
    assert params["w"].unsafe_buffer_pointer() == address
    with pytest.raises(RuntimeError, match=r"step: args\[0\]\['b'\]: .*donated"):
        step(old, state, batch)
    with pytest.raises(ValueError, match=r"donated as args\[1\].mean\['b'\] and also passed as args\[0\]\['b'\]"):
        step(params, (state.count, params), batch)
    assert int(step(params, state, batch)[1].count) == 6, "a refused call leaves its arguments usable"


def test_it_runs_on_the_chosen_device(client):
    device = client.devices()[3]
    negate = ga.load_exported(serialize(jnp.negative, X), device)
    assert negate(X).device is device
    with pytest.raises(ValueError, match=r"negative: args\[0\]: the array is committed"):
        negate(ga.device_put(X, client.devices()[0]))


def test_shardings_keep_their_names(client):
    function, (params, x) = sharded()
    devices = client.devices()[::-1]
    model = ga.load_exported(serialize(function, params, x), devices)
    places, _ = model.input_shardings
    assert places[0]["up"] == named((2, 4), None, "y", devices=devices)
    y, hidden = model(*ga.device_put((params, x), places))
    assert y.sharding == model.output_shardings[0] == named((2, 4), "x", devices=devices)
    assert hidden.sharding.shard_shape(hidden.shape) == (3, 4)
    np.testing.assert_allclose(y, np.maximum(x @ params["up"], 0) @ params["down"], rtol=1e-5, atol=1e-5)


def test_results_can_be_passed_back_whatever_their_sharding(client):
    rows, columns, x = on_mesh("y"), on_mesh(None, "y"), normal(4, 4)
    step = load(jax.jit(jnp.add, in_shardings=(rows, columns), out_shardings=columns, donate_argnums=0), x, x)
    first = step(np.zeros_like(x), x)
    with pytest.raises(TypeError, match=r"args\[1\]: got float32\[1,4\]"):
        step(first, x[:1])
    with pytest.raises(ValueError, match="also passed"):
        step(first, first)
    assert_same(step(first, x), x + x)
    assert first.is_deleted()


def test_a_handlers_value_error_is_not_taken_for_a_wrong_sharding(client):
    calls = []

    def audit(x):
        calls.append(x)
        if len(calls) == 1:
            raise ValueError("run: argument 0 is a bad batch")
        return x

    ga.ffi.register_ffi_target("audit", audit)
    audited = jax.jit(jax.ffi.ffi_call("audit", X), in_shardings=on_mesh("y"))
    model = load(audited, X, disabled_checks=[jax.export.DisabledSafetyCheck.custom_call("audit")])
    for place in (model.input_shardings[0][0], named((2, 4), "x")):
        calls.clear()
        with pytest.raises(ValueError, match=r"^run: argument 0 is a bad batch"):
            model(ga.device_put(X, place))


def test_the_executable_outlives_its_export():
    executable = load(jnp.negative, X, platforms=("cuda", "cpu")).executable
    assert_same(executable(1, X)[0], -X)


def foreign(x):
    return jax.ffi.ffi_call("only_on_a_gpu", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)


UNCHECKED = [jax.export.DisabledSafetyCheck.custom_call("only_on_a_gpu")]


def by_platform(x):
    return jax.lax.platform_dependent(x, cpu=lambda x: x + 1, cuda=jax.jit(foreign), default=lambda x: x * 100)


@pytest.mark.parametrize("platforms", [("cpu", "cuda"), ("tpu", "cuda", "cpu")])
def test_only_the_code_for_this_platform_is_compiled(client, platforms):
    def everywhere(unused, x):
        looped = jax.lax.fori_loop(0, 3, lambda _, x: jax.jit(by_platform)(x), x)
        return jax.lax.cond(x[0] < 99, by_platform, lambda x: x, looped)

    function = load(everywhere, X, X, platforms=platforms, disabled_checks=UNCHECKED)
    y = function(X, X)
    assert_same(y, X + 1 + 1 + 1 + 1)
    assert not y.committed
    with pytest.raises(TypeError, match=r"args\[1\]: got"):
        function(X, X[:1])


def test_platforms_under_shard_map_and_in_a_nested_export():
    options = {"disabled_checks": UNCHECKED}
    inner = jax.export.export(jax.jit(by_platform), platforms=("cpu", "tpu", "cuda"), **options)(X)
    assert_same(load(inner.call, X, platforms=("cuda", "cpu"), **options)(X), X + 1)
    assert_same(load(lambda n, x: inner.call(x) * n, np.int32(0), X, **options)(2, X), (X + 1) * 2)
    with pytest.raises(ga.XlaRuntimeError, match=r"^load_exported: compile: .*only_on_a_gpu"):
        load(lambda x: foreign(inner.call(x)), X, **options)
    local = jax.shard_map(by_platform, mesh=on_mesh().mesh, in_specs=jax.P("y"), out_specs=jax.P("y"), check_vma=False)
    assert_same(load(jax.jit(local, in_shardings=on_mesh("y")), X, platforms=("cuda", "cpu"), **options)(X), X + 1)


def test_linear_algebra_exported_for_a_gpu_too():
    a = np.diag(np.float32([1, 4, 9]))
    data = serialize(jnp.linalg.cholesky, a, platforms=("cuda", "cpu"))
    assert b"cusolver" in data
    assert_same(ga.load_exported(data)(a), np.sqrt(a))


def test_the_oldest_calling_convention():
    with jax._src.config.jax_export_calling_convention_version(9):
        data = serialize(by_platform, X, platforms=("cuda", "cpu"), disabled_checks=UNCHECKED)
    assert jax.export.deserialize(bytearray(data)).calling_convention_version == 9
    assert_same(ga.load_exported(data)(X), X + 1)


def test_a_plugin_is_chosen_by_its_path(cpu):
    with ga.Client(Path(cpu.plugin_path)) as other:
        assert ga.load_exported(serialize(jnp.negative, X), client=other)(X).device.client is other


class Ordered(effects.Effect):
    def __eq__(self, other):
        return type(other) is Ordered

    def __hash__(self):
        return 0


def test_ordered_effects_get_their_tokens(client):
    effects.ordered_effects.add_type(Ordered)
    effects.lowerable_effects.add_type(Ordered)
    touch = jax.extend.core.Primitive("touch")
    touch.def_effectful_abstract_eval(lambda x: (x, {Ordered()}))

    def lower(context, x):
        context.set_tokens_out(context.tokens_in)
        return [x]

    mlir.register_lowering(touch, lower)
    function = load(jax.jit(lambda x: touch.bind(x) * 2, donate_argnums=0), X, platforms=("cuda", "cpu"))
    assert (len(function.executable.parameters), function.donated) == (3, ("args[0]",))
    assert_same(function(function(function(X))), X * 8)


def test_another_platform_or_device_count(client):
    with pytest.raises(
        ValueError, match=r'exported for cuda and tpu, and the client\'s platform is cpu.*platforms=\["cpu"\]'
    ):
        load(jnp.sin, X, platforms=("cuda", "tpu"))
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    assert_same(load(jnp.negative, X, platforms=("tpu",), disabled_checks=anywhere)(X), -X)
    data = serialize(jax.jit(jnp.sin, in_shardings=on_mesh("y")), X)
    with pytest.raises(ValueError, match="exported for 8 devices, and got 2"):
        ga.load_exported(data, client.devices()[:2])
    with ga.Client("cpu") as small, pytest.raises(ValueError, match=r"client has 1.*GOARRAY_CPU_DEVICES=8"):
        ga.load_exported(data, client=small)


def test_a_missing_handler_is_not_blamed_on_versions():
    with pytest.raises(ga.XlaRuntimeError, match="only_on_a_gpu") as refusal:
        load(foreign, X, disabled_checks=UNCHECKED)
    assert "convert" not in str(refusal.value)


def test_files_that_are_not_whole_exports(tmp_path, nested_export):
    ga.save(tmp_path / "w.safetensors", {"w": X})
    root = struct.unpack_from("<I", nested_export)[0]
    version = (
        root + struct.unpack_from("<H", nested_export, root - struct.unpack_from("<i", nested_export, root)[0] + 4)[0]
    )
    for source, message in [
        (b"", "this is empty"),
        (doubling().encode(), "a program as MLIR text, not an export; pass it to compile"),
        (jax.export.deserialize(bytearray(nested_export)).mlir_module_serialized, "MLIR bytecode, not an export"),
        (tmp_path / "w.safetensors", "w.safetensors: this is a safetensors file"),
        (Path(sys.executable).resolve(), "machine code"),
        (nested_export[:20], "only the start of one"),
        (nested_export[: len(nested_export) // 2], "cut short"),
        (nested_export[:version] + b"\x63\0" + nested_export[version + 2 :], "format version 99.*up to 13; upgrade"),
    ]:
        with pytest.raises(ValueError, match=f"^load_exported: .*{message}"):
            ga.load_exported(source)
    with pytest.raises(FileNotFoundError, match="absent"):
        ga.load_exported(tmp_path / "absent")
    with pytest.raises(TypeError, match=r"got a Exported; want the bytes of .*serialize\(\)"):
        ga.load_exported(jax.export.deserialize(bytearray(nested_export)))
    with pytest.raises(ga.XlaRuntimeError, match="open it with load_exported"):
        ga.compile(nested_export)


@pytest.mark.parametrize("folder", sorted(STORED.glob("jax-*")), ids=lambda folder: folder.name)
def test_files_from_other_releases_of_jax(folder):
    x = normal(4, 4)
    y = ga.load_exported(folder / "sharded.jaxexport")(x, x)
    assert y.sharding == named((2, 4), None, "y")
    assert_same(y, x + x)


def test_dropping_it_frees_it_at_once(cpu, nested_export, handle_count):
    ga.load_exported(nested_export)
    before = cpu.stats()["executables"], handle_count()
    mix = ga.load_exported(bytearray(nested_export))
    assert mix.parameters
    del mix
    assert (cpu.stats()["executables"], handle_count()) == before
