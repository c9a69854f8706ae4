"""Transfers and memory on a GPU. The same behaviours run on the CPU plugin in the other files."""

import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import DONATED, assert_same, counting, doubling, run_script, sample

import goarray as ga


def test_the_allocator_keeps_statistics(gpu):
    for device in gpu.devices():
        x = ga.device_put(counting(1 << 20), device).block_until_ready()
        stats = device.memory_stats()
        assert stats["bytes_limit"] >= stats["peak_bytes_in_use"] >= stats["bytes_in_use"] >= x.nbytes
    assert gpu.capabilities()["memory_stats"] == gpu.capabilities()["dma_map"] == "plugin"


@pytest.mark.parametrize("dtype", ["int32", "int4"])
def test_copies_to_and_from_pinned_memory(gpu, dtype):
    device, values = gpu.devices()[0], sample(5, dtype)
    pinned = ga.device_put(ga.device_put(values, device), device.memory("pinned_host"))
    assert_same(pinned, values)
    assert_same(ga.device_put(pinned, device), values)
    assert gpu.get_default_layout("int4", (2, 2)).sub_byte_element_size_in_bits == 4


@pytest.mark.parametrize("kind", ["device", "pinned_host"])
def test_a_manager_fills_in_unaligned_pieces(gpu, kind):
    values = counting(8)
    manager = ga.TransferManager([values] * 2, gpu.devices()[0].memory(kind))
    moved, failed = ga.device_put(manager.arrays, gpu.devices()[-1])
    for offset in range(0, 32, 3):
        manager.transfer_raw(0, values.tobytes()[offset : offset + 3], offset)
    manager.fail(1, "no values")
    assert_same(moved, values)
    with pytest.raises(ga.XlaRuntimeError, match="no values"):
        failed.block_until_ready()


def test_devices_share_a_dma_mapping(gpu):
    values, staging = counting(1 << 19), np.frombuffer(mmap.mmap(-1, 2 << 20), np.float32)
    with gpu.dma_map(staging):
        raw = ga.RawBuffer(ga.device_put(values, gpu.devices()[0]))
        raw.read_into(staging)
        assert_same(ga.device_put(staging, gpu.devices()[-1]), values)
        raw.write(staging[1:], 0)
    assert_same(np.asarray(raw.array)[:-1], values[1:])


def test_a_view_of_device_memory_is_donated_by_copy(gpu):
    device = gpu.devices()[0]
    owner = ga.device_put(counting(4), device).block_until_ready()
    view = ga.from_device_pointer(owner.unsafe_buffer_pointer(), (4,), np.float32, device, owner=owner)
    assert_same(ga.compile(doubling(parameter=DONATED), device)(view)[0], 2 * counting(4))
    assert_same(owner, counting(4))


def test_layouts_and_defragmentation(gpu):
    device, columns = gpu.devices()[0], ga.Layout((1, 0))
    run = ga.compile(doubling("2x3xf32", 'mhlo.layout_mode = "auto"', 'mhlo.layout_mode = "{0,1}"'), device)
    (y,) = ga.block_until_ready(run(counting(2, 3)))
    gpu.defragment()
    assert y.layout == columns
    assert_same(y, 2 * counting(2, 3))


@pytest.mark.parametrize("megabytes", [0.04, 3, 40])
def test_sources_of_each_size_and_order_and_results_in_mapped_memory(cuda, megabytes):
    values = sample((int(megabytes * 2**20) // 4000, 1000))
    for source in (values, values.T, values[::-1]):
        x = ga.device_put(source)
        assert np.array_equal(np.asarray(x).view("u4"), source.view("u4"))
    assert cuda.is_dma_mapped(np.asarray(x))
    assert ga.RawBuffer(x).read(5) == values[::-1].tobytes()[5:]


def test_a_source_may_change_as_soon_as_it_is_put(cuda):
    source, arrays = np.empty(9 << 20, np.int32), []
    for i in range(4):
        source[:] = i
        arrays += ga.device_put([source, source[: 1 << 16]])
    assert [(np.asarray(x).min(), np.asarray(x).max()) for x in arrays] == [(i // 2, i // 2) for i in range(8)]


def test_threads_put_and_read_at_once(cuda):
    def round_trips(seed):
        sources = [sample(size, np.uint8, seed) for size in (100, 50_000, 3_000_000, 34_000_000)]
        return all(map(np.array_equal, ga.device_get(ga.device_put(sources)), sources))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trips, range(4)))


def test_a_forked_child_reads_a_result_and_the_exit_is_clean(gpus):
    script = """
        import os, warnings
        import numpy as np, goarray as ga

        warnings.simplefilter("ignore", DeprecationWarning)  # of fork among threads
        values = np.asarray(ga.device_put(np.full(1 << 24, 7, np.int32)))
        if (child := os.fork()) == 0:
            os._exit(int(values[-1]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), int(np.asarray(ga.device_put(values + 1))[-1]))
        ga.device_put(values)
    """
    assert run_script(script, GOARRAY_PLATFORM="cuda") == "7 8"
