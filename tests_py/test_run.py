import gc
import platform
import zlib

import numpy as np
import pytest
from support import DONATED, FAILS_LATER, LOOP, ROOT, assert_same, binary, counting, doubling, placed, tiled

import goarray as ga


def test_arrays_numpy_and_numbers_are_arguments(client):
    run = ga.compile(binary())
    assert (
        run.parameters
        == (ga.ShapeDtypeStruct((4,), np.float32, sharding=ga.SingleDeviceSharding(client.devices()[0])),) * 2
    )
    (y,) = run(ga.device_put(counting(4)), counting(8)[::-2])
    assert_same(y, counting(4) + counting(8)[::-2])
    assert not y.committed
    assert_same(ga.compile(binary(tensor="f32"))(1, 2.5)[0], np.float32(3.5))
    assert_same(ga.compile(binary(tensor="bf16"))(1, 2.5)[0], np.array(3.5, "bfloat16"))
    assert_same(ga.compile(binary(tensor="ui64"))(2**63, 1)[0], np.uint64(2**63 + 1))


def test_numbers_are_not_narrowed(client):
    run = ga.compile(binary(tensor="i8"))
    with pytest.raises(OverflowError, match="300 does not fit int8"):
        run(300, 1)
    with pytest.raises(TypeError, match=r"got float64\[\]; the program takes int8\[\]"):
        run(1.5, 1)


def test_numbers_do_not_saturate_narrow_floats(client):
    for tensor, value in [("f4E2M1FN", 100.0), ("f4E2M1FN", float("nan")), ("f8E4M3FN", float("inf")), ("f32", 1e300)]:
        with pytest.raises(OverflowError, match=r"run: argument 1: .* does not fit"):
            ga.compile(binary(tensor=tensor))(1, value)


def test_a_number_on_a_device_fits_as_the_number_does(client):
    assert_same(ga.compile(binary(tensor="f32"))(*ga.device_put([1, 2.5]))[0], np.float32(3.5))


def test_only_real_arrays_and_executables_can_be_had(client):
    run = ga.compile(doubling())
    assert [x for x in gc.get_objects() if type(x) is ga.ArrayImpl] == []
    with pytest.raises(TypeError, match="with compile"):
        type(run)()


def test_with_x64_off_arguments_fit_the_program(client):
    ga.config.enable_x64 = False
    assert_same(ga.compile(doubling())(np.arange(4.0))[0], 2 * counting(4))
    assert_same(ga.compile(doubling("4xf64"))(np.arange(4.0))[0], 2 * np.arange(4.0))


def test_a_program_may_be_a_path_or_bytes(client, tmp_path):
    path = tmp_path / "modèle {1}.mlir"
    path.write_bytes(b"\xef\xbb\xbf" + doubling().replace("\n", "\r\n").encode())
    for program in (path, str(path), path.read_bytes(), path.read_text("utf-8"), bytearray(path.read_bytes())):
        assert_same(ga.compile(program)(counting(4))[0], 2 * counting(4))
    with pytest.raises(FileNotFoundError, match="neither a program nor the path"):
        ga.compile("missing.mlir")
    with pytest.raises(TypeError, match="want StableHLO"):
        ga.compile(3)


def test_no_arguments_no_results_and_empty_arrays(client):
    assert ga.compile("func.func @main() { return }")() == ()
    assert_same(ga.compile(doubling("0x3xf32"))(counting(0, 3))[0], counting(0, 3))


def test_tokens(client):
    run = ga.compile("""func.func @main(%t: !stablehlo.token) -> !stablehlo.token {
      %u = stablehlo.after_all %t : !stablehlo.token
      return %u : !stablehlo.token }""")
    (token,) = run(np.zeros(0, bool))
    (token,) = run(ga.device_put(ga.device_put(token, client.devices()[1]), client.devices()[0]))
    assert token.block_until_ready().aval == ga.ShapedArray((0,), bool)
    assert (token.on_device_size_in_bytes(), token.clone().size, token.unsafe_buffer_pointer() % 1) == (0, 0, 0)
    assert repr(token) == "Array(<token>)"
    with pytest.raises(TypeError, match="token has no values"):
        np.asarray(token)


def test_packed_types_compute(client):
    values = np.array([-3, 0, 1, 2, 3], "int4")
    assert_same(ga.compile(doubling("5xi4"))(values)[0], (values.astype(np.int8) * 2).astype("int4"))


def test_a_long_loop_runs_asynchronously(client):
    run, double = ga.compile(LOOP), ga.compile(doubling("i64"))
    (slow,) = run(300_000_000)
    (chained,) = double(slow)
    assert not slow.is_ready()
    assert_same(chained, np.left_shift(slow, 1))
    assert run(1)[0].item() == 6364136223846793005


def test_each_call_sees_its_own_host_arguments(client):
    for tensor, size in (("4xf32", 4), ("1024xf32", 1024)):  # the plugin runs the first at once, and queues the second
        run, host, results = ga.compile(doubling(tensor)), np.empty(size, "f"), []
        for i in range(300):
            host[:] = i
            results += run(host)
        assert [set(y.tolist()) for y in results] == [{2 * i} for i in range(300)]
    same = ga.compile("func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }")
    assert [y.item() for (y,) in [same(1.0), same(2.0)]] == [1, 2]


def test_many_results_are_freed_together(client):
    types = ", ".join(["tensor<f32>"] * 300)
    run = ga.compile(f"func.func @main(%x: tensor<f32>) -> ({types}) {{ return {', '.join(['%x'] * 300)} : {types} }}")
    kept = ga.block_until_ready(run(3.0))[7]
    assert (client.stats()["arrays"], kept.item()) == (1, 3)


def test_many_launches_without_waiting(client):
    run = ga.compile(doubling("2048xf32", DONATED))
    x = ga.device_put(np.full(2048, 2.0**-100, np.float32))
    for _ in range(200):
        (x,) = run(x)
    assert_same(x, np.full(2048, 2.0**100, np.float32))


def test_bad_arguments_are_refused_and_nothing_is_lost(client, clients):
    run = ga.compile(binary(first=DONATED))
    x, deleted = ga.device_put([counting(4), counting(4)])
    deleted.delete()
    other = next(c for c in clients.values() if c is not client)
    for args, error, message in [
        ((x,), TypeError, "got 1 arguments; the program takes 2"),
        ((x, x, x), TypeError, "got 3 arguments"),
        ((x, counting(4, dtype=np.int32)), TypeError, r"argument 1: got int32\[4\]; the program takes float32\[4\]"),
        ((x, ga.device_put(counting(2, 2))), TypeError, r"got float32\[2,2\]"),
        ((x, np.arange(4.0)), TypeError, "got float64"),
        ((x, [1.0] * 4), TypeError, "list is not an array"),
        ((x, ga.device_put(counting(4), client.devices()[1])), ValueError, "committed to cpu:1.* takes cpu:0"),
        ((x, ga.device_put(counting(4), client.devices()[0].memory("pinned_host"))), ValueError, "pinned_host"),
        ((x, ga.device_put(counting(4), other.devices()[0])), ValueError, "another client"),
        ((x, deleted), RuntimeError, "argument 1.* has been deleted"),
        ((x, x), ValueError, "donated as argument 0 and also passed as argument 1"),
    ]:
        with pytest.raises(error, match=message):
            run(*args)
    with pytest.raises(TypeError, match="keyword 'b'"):
        run(x, b=x)
    assert_same(run(x, counting(4))[0], 2 * counting(4))
    with pytest.raises(RuntimeError, match="deleted by donating"):
        run(x, counting(4))


def test_an_uncommitted_array_moves_to_the_program(client):
    device = client.devices()[5]
    x = ga.device_put(counting(4))
    (y,) = ga.compile(doubling(), device)(x)
    assert (y.device, y.committed, x.device) == (device, True, client.devices()[0])
    assert_same(y, 2 * counting(4))


@pytest.mark.parametrize(
    ("program", "code", "message"),
    [
        (doubling().replace("stablehlo.add", "stablehlo.nope"), None, r"2:12"),
        (doubling().replace("%a, %a", "%a %a"), None, r"2:2\d"),
        (doubling().replace("-> (", "-> )"), "INVALID_ARGUMENT", r"line 1, column \d+"),
        (doubling().replace("@main", "@other"), "INVALID_ARGUMENT", "no function named main"),
        (doubling("?xf32"), "UNIMPLEMENTED", "dynamic"),
        ("", "INVALID_ARGUMENT", "empty"),
        (b"\x00\x01\xff" * 9, "INVALID_ARGUMENT", "compile"),
        (b"ML\xefR\x0d", "INVALID_ARGUMENT", "compile"),
    ],
    ids=range(8),
)
def test_bad_programs_are_named(client, capfd, program, code, message):
    with pytest.raises(ga.XlaRuntimeError, match=message) as caught:
        ga.compile(program)
    assert code in (None, caught.value.code.name)
    assert capfd.readouterr() == ("", "")


def test_bad_compile_options_are_named(client, clients):
    with pytest.raises(ga.XlaRuntimeError, match="no_such_flag"):
        ga.compile(doubling(), compiler_options={"no_such_flag": 1})
    with pytest.raises(ga.XlaRuntimeError, match="xla_cpu_enable_fast_min_max"):
        ga.compile(doubling(), compiler_options={"xla_cpu_enable_fast_min_max": "maybe"})
    with pytest.raises(ga.XlaRuntimeError, match="xla_disable_hlo_passes"):
        ga.compile(doubling(), compiler_options={"xla_disable_hlo_passes": 1.5})
    with pytest.raises(TypeError, match="option 'x'"):
        ga.compile(doubling(), compiler_options={"x": None})
    with pytest.raises(ValueError, match=r"needs 9 devices.* has 8"):
        ga.compile(doubling(), num_replicas=9)
    with pytest.raises(ValueError, match="different clients"):
        ga.compile(doubling(), [c.devices()[0] for c in clients.values()])
    with pytest.raises(ValueError, match="no devices"):
        ga.compile(doubling(), [])


def test_a_result_too_large_is_a_memory_error(client):
    run = ga.compile("""func.func @main(%x: tensor<f32> {jax.buffer_donor = true}) -> tensor<1048576x1048576xf32> {
      %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<1048576x1048576xf32>
      return %y : tensor<1048576x1048576xf32> }""")
    with pytest.raises(MemoryError) as caught:
        run(1.0)[0].block_until_ready()
    assert isinstance(caught.value, ga.XlaRuntimeError)
    assert caught.value.code == 8


def test_a_late_failure_reaches_every_dependent(client):
    (failed,) = ga.compile(FAILS_LATER)(1.0)
    for use in (
        np.asarray,
        ga.block_until_ready,
        lambda x: ga.compile(doubling("f32"))(x)[0].item(),
        lambda x: ga.device_put(x, client.devices()[1]).item(),
    ):
        with pytest.raises(ga.XlaRuntimeError, match="memory"):
            use(failed)
    assert "memory" in repr(failed)


def test_a_deleted_executable_is_refused(client):
    run = ga.compile(doubling())
    (y,) = run(counting(4))
    run.delete()
    assert_same(y, 2 * counting(4))
    with pytest.raises(RuntimeError, match="executable has been deleted"):
        run(counting(4))


@pytest.mark.parametrize("size", [4, 1 << 18])
class TestDonation:
    @pytest.fixture
    def run(self, client, size):
        run = ga.compile(doubling(f"{size}xf32", DONATED))
        yield run
        run.delete()

    def test_updates_in_place(self, run, size):
        x = ga.device_put(counting(size))
        address = x.unsafe_buffer_pointer()
        (y,) = run(x)
        (z,) = run(y)
        assert (run.donate_argnums, x.is_deleted(), y.is_deleted()) == ((0,), True, True)
        assert_same(z, 4 * counting(size))
        assert z.unsafe_buffer_pointer() == address

    def test_a_clone_leaves_the_original(self, run, size):
        x = ga.device_put(counting(size))
        clone = x.clone()
        assert_same(run(clone)[0], 2 * counting(size))
        assert clone.is_deleted()
        assert_same(x, counting(size))

    def test_a_live_view_keeps_its_values(self, run, size):
        x = ga.device_put(counting(size))
        view = np.asarray(x)
        assert_same(run(x)[0], 2 * counting(size))
        assert x.is_deleted()
        assert_same(view, counting(size))

    def test_a_dropped_view_leaves_no_trace(self, run, size):
        x = ga.device_put(counting(size))
        assert_same(x, counting(size))
        address = x.unsafe_buffer_pointer()
        assert run(x)[0].block_until_ready().unsafe_buffer_pointer() == address

    def test_host_memory_is_never_written(self, run, size):
        host = placed(counting(size))
        for argument in (host, ga.device_put(host, may_alias=True)):
            assert_same(run(argument)[0], 2 * counting(size))
            assert_same(host, counting(size))


class TestSerialization:
    SPLIT = tiled("{devices=[4]<=[4]}")

    def test_keeps_the_signature_and_moves_to_other_devices(self, client):
        run = ga.compile(doubling("19xf32", f"{self.SPLIT}, {DONATED}", self.SPLIT), client.devices()[:4])
        again = ga.deserialize_executable(run.serialize())
        assert (again.parameters, again.results, again.donate_argnums) == (run.parameters, run.results, (0,))
        (y,) = ga.deserialize_executable(run.serialize(), client.devices()[:3:-1])(counting(19))
        assert [shard.device.id for shard in y.addressable_shards] == [7, 6, 5, 4]
        assert_same(y, 2 * counting(19))

    def test_damage_is_refused(self, client):
        data = ga.compile(doubling()).serialize()

        def edited(old, new):
            rest = data[16:].replace(old, new, 1)
            return data[:12] + zlib.crc32(rest).to_bytes(4, "little") + rest

        for bad, message in [
            (b"", "not a serialized"),
            (data[:-1], "truncated or damaged"),
            (data[:8] + b"\x03" + data[9:], "format version 3"),
            (edited(b"StableHLO 1.", b"StableHLO 9."), "compiled for cpu"),
            (
                edited(b'"Features":["' + data.partition(b'"Features":["')[2][:1], b'"Features":["?'),
                "which this one lacks",
            ),
        ]:
            with pytest.raises(ValueError, match=message):
                ga.deserialize_executable(bad)

    @pytest.mark.skipif(platform.machine() != "x86_64", reason="the file holds code for x86-64")
    def test_the_first_format_still_loads(self, client):
        run = ga.deserialize_executable((ROOT / "tests_py" / "stored" / "executable_v1.bin").read_bytes())
        assert_same(run(counting(4))[0], counting(4))


def test_waiting_for_a_result_that_was_just_deleted_or_donated_raises(client):
    run = ga.compile(doubling(parameter=DONATED))
    for end in (ga.ArrayImpl.delete, run):
        (y,) = run(ga.device_put(counting(4)).block_until_ready())
        y.block_until_ready()
        end(y)
        with pytest.raises(RuntimeError, match="deleted"):
            y.block_until_ready()
