"""Live arrays, tracebacks, statistics, limits and the heap profile."""

import gc
import gzip
import re
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import (
    DONATED,
    LOOP,
    ROOT,
    assert_same,
    binary,
    counting,
    doubling,
    named,
    placed,
    run_process,
    run_script,
    sample,
)

import goarray as ga

MB = 1 << 20


def here():
    return sys._getframe(1).f_lineno


def megabytes(n, device):
    return ga.device_put(np.zeros(n * MB, np.uint8), device)


@pytest.fixture(params=[True, False], ids=["fast", "plain"])
def fresh(request):
    with ga.Client("cpu", device_count=2, host_fast_paths=request.param) as client:
        yield client


def ids(objects):
    return list(map(id, objects))


def test_live_arrays_by_client_and_device(fresh):
    first, second = fresh.devices()
    a, b = ga.device_put(1, first), ga.device_put(2, second)
    both = ga.device_put(counting(4), named((2,), "x", devices=fresh.devices()))
    elsewhere = ga.device_put(3)
    assert ids(fresh.live_arrays()) == ids([a, b, both])
    assert ids(second.live_arrays()) == ids(ga.live_arrays(second)) == ids([b, both])
    assert ids(ga.live_arrays("cpu")[-4:]) == ids(ga.live_arrays()[-4:]) == ids([a, b, both, elsewhere])
    assert ga.live_arrays("gpu") == []
    a.delete()
    del both
    assert ids(fresh.live_arrays()) == ids([b])
    with pytest.raises(TypeError, match="got 0; want a Device"):
        ga.live_arrays(0)


def test_live_executables(fresh):
    a, b, c = (ga.compile(doubling(), client=fresh) for _ in range(3))
    assert fresh.live_executables() == [a, b, c]
    a.delete()
    del c
    assert fresh.live_executables() == [b]


def test_each_way_to_make_an_array_records_its_line(client, tmp_path):
    run, compiled_at = ga.compile(doubling()), here()
    ga.save(tmp_path / "x.npy", ga.device_put(counting(4)))
    made = [
        (x := ga.device_put(counting(4)), here()),
        (ga.device_put({"nested": 1})["nested"], here()),
        (run(x)[0], here()),
        (x.clone(), here()),
        (x.addressable_data(0), here()),
        (ga.load(tmp_path / "x.npy"), here()),
        (ga.from_dlpack(counting(4)), here()),
        (run, compiled_at),
    ]
    for array, line in made:
        last = array.traceback[-1]
        assert (last.filename, last.lineno) == (__file__, line)
        assert last.name == "test_each_way_to_make_an_array_records_its_line"


def test_a_traceback_has_the_callers_and_keeps_no_local_alive():
    def inner():
        local = ga.device_put(0)  # noqa: F841
        return ga.device_put(1)

    before = len(ga.live_arrays())
    first, line = inner(), here()
    second = inner()
    assert len(ga.live_arrays()) == before + 2
    assert [first.traceback[-2].lineno, second.traceback[-2].lineno] == [line, line + 1]
    first.delete()
    assert first.traceback[-1].name.endswith("inner")


def test_tracebacks_in_threads_deep_stacks_and_more_stacks_than_are_cached():
    def deep(n):
        return deep(n - 1) if n else ga.device_put(1)

    made = []
    thread = threading.Thread(target=lambda: made.append(deep(300)))
    thread.start()
    thread.join()
    assert 60 <= len(made[0].traceback) <= 64
    arrays = [eval(compile("ga.device_put(1)", f"<cell {i}>", "eval")) for i in range(6000)]
    assert [a.traceback[-1].filename for a in arrays[::500]] == [f"<cell {i}>" for i in range(0, 6000, 500)]


def test_tracebacks_can_be_turned_off(monkeypatch):
    monkeypatch.setattr(ga.config, "tracebacks", False)
    assert ga.device_put(1).traceback is None


def test_use_after_donation_says_where(client):
    x, y, z = (ga.device_put(counting(4)) for _ in range(3))
    run = ga.compile(binary(first=DONATED))
    sites = [
        (x, run(x, counting(4)), here()),
        (y, ga.device_put(y, ga.devices()[1], donate=True), here()),
        (z, ga.donate_after(z), here()),
    ]
    for gone, _, line in sites:
        with pytest.raises(RuntimeError, match=re.escape(f"donating it at {__file__}:{line} ")):
            np.asarray(gone)


def test_statistics_and_their_peak(fresh):
    device, other = fresh.devices()
    a, b = megabytes(3, device), megabytes(1, device)
    clone = a.clone()
    del b
    assert device.memory_stats() == {
        "bytes_in_use": 3 * MB,
        "peak_bytes_in_use": 4 * MB,
        "num_allocs": 2,
        "largest_alloc_size": 3 * MB,
    }
    assert other.memory_stats()["peak_bytes_in_use"] == 0
    device.reset_peak_memory()
    assert device.memory_stats()["peak_bytes_in_use"] == 3 * MB
    del a, clone
    assert device.memory_stats()["bytes_in_use"] == 0


def test_a_view_counts_and_lent_memory_does_not():
    with ga.Client("cpu") as client:
        (device,) = client.devices()
        view = np.asarray(megabytes(1, device))
        lent = ga.device_put(placed(counting(1024)), device, may_alias=True)
        assert device.memory_stats()["bytes_in_use"] == MB
        del view, lent


def test_the_limit_refuses_and_names_the_largest_arrays(fresh):
    device, other = fresh.devices()
    device.set_memory_limit(8 * MB)
    small, small_line = ga.device_put(np.zeros((256, 1024), np.float32), device), here()
    large, large_line = ga.device_put(np.zeros(6 * MB, np.uint8), device), here()
    far = megabytes(2, other)
    grow = ga.compile(
        """func.func @main(%x: tensor<256x1024xf32>) -> tensor<512x1024xf32> {
          %y = stablehlo.concatenate %x, %x, dim = 0 : (tensor<256x1024xf32>, tensor<256x1024xf32>) -> tensor<512x1024xf32>
          return %y : tensor<512x1024xf32>
        }""",  # noqa: E501
        device,
    )
    for attempt in (
        lambda: megabytes(2, device),
        lambda: ga.device_put(far, device, donate=True),
        lambda: grow(small),
        lambda: ga.TransferManager([far], device),
    ):
        with pytest.raises(MemoryError, match=r"no room for 2\.0 MiB: 7\.0 MiB of its limit of 8\.0 MiB") as raised:
            attempt()
        listed = str(raised.value).splitlines()[2:]
        assert re.search(rf"6\.0 MiB  uint8\[6291456\] .* made at {re.escape(__file__)}:{large_line} ", listed[0])
        assert f"{__file__}:{small_line} " in listed[2]
    assert device.memory_stats()["bytes_in_use"] == 7 * MB
    assert device.memory_stats()["bytes_limit"] == 8 * MB
    assert not far.is_deleted()
    del large
    assert grow(small)[0].shape == (512, 1024)
    device.set_memory_limit(None)
    assert "bytes_limit" not in device.memory_stats()
    with pytest.raises(ValueError, match="the limit is -1"):
        device.set_memory_limit(-1)


def test_a_donation_counts_once_unless_it_has_to_copy(fresh):
    device = fresh.devices()[0]
    run = ga.compile(doubling(f"{MB}xui8", DONATED), device)
    x = ga.device_put(np.ones(MB, np.uint8), device)
    device.set_memory_limit(MB)
    for _ in range(5):
        (x,) = run(x)
    clone = x.block_until_ready().clone()
    with pytest.raises(MemoryError):
        run(x)
    assert np.asarray(x)[0] == np.asarray(clone)[0] == 32
    assert device.memory_stats()["peak_bytes_in_use"] == device.memory_stats()["bytes_in_use"] == MB
    device.set_memory_limit(None)
    (x,) = run(x)
    assert device.memory_stats()["bytes_in_use"] == 2 * MB


def test_the_plugins_own_lack_of_memory_lists_arrays_too(client):
    held, line = ga.device_put(np.zeros(64 * MB, np.uint8)), here()
    huge = ga.compile(
        """func.func @main(%x: tensor<f32>) -> tensor<1048576x1048576xf32> {
          %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<1048576x1048576xf32>
          return %y : tensor<1048576x1048576xf32>
        }"""
    )
    with pytest.raises(MemoryError, match=rf"64\.0 MiB  uint8\[{held.size}\] .*:{line} "):
        huge(1.0)[0].block_until_ready()


def test_a_saved_profile_names_the_allocating_function(fresh, tmp_path):
    kept = ga.device_put(np.zeros(3000, np.uint8), fresh.devices()[0])
    ga.profiler.save_device_memory_profile(tmp_path / "heap.pb.gz", fresh)
    assert b"test_a_saved_profile_names" in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())
    del kept
    assert b"test_a_saved_profile_names" not in gzip.decompress(ga.profiler.device_memory_profile(fresh))


@pytest.mark.stress  # Go first compiles the tool
def test_pprof_shows_the_allocating_lines_and_their_bytes(fresh, tmp_path):
    first, second = fresh.devices()
    line = here()
    single = ga.device_put(np.zeros(3000, np.uint8), first)
    several = [ga.device_put(np.zeros(100, np.uint8), second) for _ in range(7)]
    sharing = [single.clone(), single.addressable_data(0)]
    run = ga.compile(doubling(), first)
    ga.profiler.save_device_memory_profile(tmp_path / "heap.pb.gz", fresh)

    def pprof(*options):
        command = ["go", "tool", "pprof", "-unit=B", *options, tmp_path / "heap.pb.gz"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout

    top = {
        int(at): int(size) for size, at in re.findall(r"^ +([1-9]\d*)B .*test_memory\.py:(\d+)$", pprof("-top"), re.M)
    }
    assert top == {line + 1: 3000, line + 2: 700, line + 4: run.size_of_generated_code_in_bytes()}
    tags = pprof("-tags")
    for size, label in [(3700, "buffer"), (top[line + 4], "executable"), (3000, "cpu:0"), (700, "cpu:1")]:
        assert re.search(rf"\b{size}(\.0)?B .*: {label}$", tags, re.M), tags
    assert list(tmp_path.iterdir()) == [tmp_path / "heap.pb.gz"]
    del several, sharing


@pytest.mark.parametrize("dtype", ["float32", "int4"])
def test_defragment_keeps_every_value(fresh, dtype):
    values = sample((6, 5), dtype)
    sharding = named((2,), None, "x", devices=fresh.devices())
    arrays = [ga.device_put(values, to) for to in (sharding, ga.Format(ga.Layout((1, 0)), sharding))]
    arrays += [arrays[0].clone(), ga.device_put(values, fresh.devices()[0].memory("pinned_host"))]
    running = ga.compile(LOOP, client=fresh)(10**6)[0]
    manager = ga.TransferManager([values], fresh.devices()[0])
    ga.block_until_ready(arrays)
    fresh.defragment()
    manager.transfer(0, values)
    for x in [*arrays, *manager.arrays]:
        assert_same(x, values)
    running.block_until_ready()
    del arrays, manager, running, x
    gc.collect()


def test_defragment_moves_what_the_host_cannot_address():
    with ga.Client("cpu", host_fast_paths=False) as client:
        (device,) = client.devices()
        x = ga.device_put(counting(1000), device).block_until_ready()
        clone = x.clone()
        client.defragment()
        stats = device.memory_stats()
        assert (stats["num_allocs"], stats["bytes_in_use"], stats["peak_bytes_in_use"]) == (2, 4000, 4000)
        assert x.unsafe_buffer_pointer() == clone.unsafe_buffer_pointer()


def test_the_collection_guard_reports_only_cycles(caplog, monkeypatch):
    def drop_a_cycle(delete=False):
        cycle = [ga.device_put(counting(2, 3))]
        cycle.append(cycle)
        if delete:
            cycle[0].delete()

    drop_a_cycle()
    gc.collect()
    monkeypatch.setattr(ga.config, "array_garbage_collection_guard", "log")
    ga.device_put(1)
    drop_a_cycle(delete=True)
    gc.collect()
    assert not caplog.messages
    drop_a_cycle()
    gc.collect()
    (message,) = caplog.messages
    assert "cycle collector freed the array float32[2,3]" in message
    assert "cycle = [ga.device_put(counting(2, 3))]" in message


def test_the_fatal_collection_guard_aborts():
    script = """if True:
        import gc, resource, goarray as ga
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ga.config.array_garbage_collection_guard = "fatal"
        ga.device_put(1)
        gc.collect()
        print("before", flush=True)
        x = ga.device_put(1.0)
        x.itself = x
        del x
        gc.collect()
        print("after")
    """
    done = run_process("-c", script, check=False)
    assert (done.returncode, done.stdout) == (-signal.SIGABRT, "before\n")
    assert "the cycle collector freed the array float64[]" in done.stderr
    assert "line 8" in done.stderr


@pytest.mark.parametrize("level", ["log", "fatal"])
def test_the_collection_guard_is_quiet_at_exit(level):
    script = f"""
        import goarray as ga
        ga.config.update("array_garbage_collection_guard", "{level}")
        cycle = [ga.device_put(1)]
        cycle.append(cycle)
    """
    assert run_script(script) == ""


def test_only_the_device_that_gets_a_copy_needs_room(fresh):
    x = megabytes(1, fresh.devices()[0])
    fresh.devices()[0].set_memory_limit(MB)
    assert ga.device_put(x.block_until_ready(), named((2,), devices=fresh.devices())).is_fully_replicated


def test_a_failed_change_of_layout_donates_nothing(fresh):
    device, values = fresh.devices()[0], counting(512, 512)
    x = ga.device_put(values, device)
    device.set_memory_limit(MB)
    with pytest.raises(MemoryError):
        ga.device_put(x, ga.Format(ga.Layout((1, 0))), donate=True)
    assert_same(x, values)
    device.set_memory_limit(None)
    columns = ga.device_put(x, ga.Format(ga.Layout((1, 0))), donate=True)
    assert x.is_deleted()
    assert ga.device_put(columns, columns.format).unsafe_buffer_pointer() == columns.unsafe_buffer_pointer()


def test_an_array_with_an_error_holds_nothing(fresh):
    device = fresh.devices()[0]
    failed = ga.error_array("no values", (4,), np.float32, device)
    (result,) = ga.compile(doubling(), device)(failed)
    with pytest.raises(ga.XlaRuntimeError, match="no values"):
        result.block_until_ready()
    assert device.memory_stats()["bytes_in_use"] == 0
    device.set_memory_limit(1)
    with pytest.raises(MemoryError) as raised:
        megabytes(1, device)
    assert "live arrays" not in str(raised.value)


def test_a_callback_does_not_take_the_callers_place():
    echo = ga.jit(lambda x: ga.pure_callback(lambda host: np.asarray(ga.device_put(host)), x, x))
    for _ in range(3):
        y, line = echo(np.ones(2)), here()
        assert y.traceback[-1].lineno == line
