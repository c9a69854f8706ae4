"""Shared arrays and the runtime: transfers, accounting, closing, forking and exit."""

import gzip

import numpy as np
import pytest
from support import DONATED, ROOT, assert_same, counting, doubling, named, run_process, run_script

import goarray as ga
from goarray import shared
from goarray._core.defaults import defaults


def in_use(client):
    return client.devices()[0].memory_stats()["bytes_in_use"]


@pytest.mark.parametrize("size", [3, 1 << 18])
def test_a_put_that_may_alias_shares_by_pointer_and_counts_once(cpu, size):
    before, copied = in_use(cpu), cpu.stats()["host_to_device"]
    a = shared.arange(size, dtype=np.float32) + 1
    x = ga.device_put(a, may_alias=True)
    assert x.unsafe_buffer_pointer() == a.ctypes.data
    assert (in_use(cpu) - before, cpu.stats()["host_to_device"]) == (a.nbytes, copied)
    del a
    assert_same(x, counting(size) + 1)


def test_shards_share_too(cpu):
    a = shared.from_ndarray(counting(8, 16))
    shards = ga.device_put(a, named((8,), "x"), may_alias=True).addressable_shards
    assert [shard.data.unsafe_buffer_pointer() for shard in shards] == [row.ctypes.data for row in a]


def test_values_never_change_silently(client):
    a = shared.from_ndarray(counting(4))
    copied = ga.device_put(a)
    double = ga.compile(doubling(parameter=DONATED))
    assert_same(double(ga.device_put(a, may_alias=True))[0], counting(4) * 2)
    assert_same(double(a)[0], counting(4) * 2)
    assert_same(a, counting(4))
    a[:] = 0
    assert_same(copied, counting(4))


def test_the_statistics_are_exact_at_each_look(client):
    device, before = client.devices()[0], in_use(client)
    a = shared.ones(100)
    device.reset_peak_memory()
    for _ in range(50):  # small blocks that are freed are kept for reuse, which must not show
        a + a
        a[:10] + 1
    assert in_use(client) - before == 800
    assert device.memory_stats()["peak_bytes_in_use"] - before == 1600
    del a
    assert in_use(client) == before


def test_the_limit_names_what_fills_the_memory(client):
    device = client.devices()[0]
    device.set_memory_limit(in_use(client) + 20_000)
    try:
        a = shared.zeros(2000)
        a += 1
        for work in (lambda: a + a, a.copy, lambda: a[[True] * 2000], lambda: shared.ndarray(2000), lambda: a.imag):
            with pytest.raises(MemoryError, match=r"(?s)no room for .*limit.*test_shared_runtime\.py") as caught:
                work()
            assert isinstance(caught.value, ga.XlaRuntimeError)
        assert np.add(a, a, out=a).sum() == 4000
    finally:
        device.set_memory_limit(None)


def test_the_heap_profile_has_the_function_that_allocated(cpu):
    def adds_two_arrays(a):
        return a + a

    assert b"adds_two_arrays" not in gzip.decompress(cpu.heap_profile())
    kept = adds_two_arrays(shared.ones(4))
    profile = gzip.decompress(cpu.heap_profile())
    assert b"adds_two_arrays" in profile
    assert b"\x06shared" in profile
    del kept
    assert b"adds_two_arrays" not in gzip.decompress(cpu.heap_profile())


@pytest.mark.parametrize("fast", [True, False])
def test_an_array_outlives_its_client(cpu, fast):
    with ga.Client("cpu", host_fast_paths=fast) as client:
        defaults.use(client)
        a = shared.arange(1 << 19)
        assert in_use(client) == a.nbytes
    defaults.use(cpu)
    before = in_use(cpu)
    b = a + 1
    assert in_use(cpu) - before == b.nbytes
    assert_same(ga.device_put(a, may_alias=True), np.arange(1 << 19))


def test_import_fork_close_and_exit():
    script = """
        import ctypes, os, pickle, sys, threading, time, warnings
        from goarray import shared
        assert "goarray._native" not in sys.modules
        import numpy as np, goarray as ga
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads

        a, doomed = shared.arange(1000), shared.ones(1 << 20)
        ga.default_client().close()
        assert type(a + 1) is shared.ndarray

        def churn():
            while True:
                a + a
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(2):
            if (child := os.fork()) == 0:
                before = shared.stats()["blocks"]
                del doomed
                for size in range(1, 3000):  # enough for Go's collector to start, and hang
                    b = pickle.loads(pickle.dumps(a[:size] + shared.zeros(size, int)[:1000]))
                assert type(b) is shared.ndarray and b.ctypes.data % 64 == 0 and b.sum() == 499500
                del b
                a[:] = 0
                os._exit(shared.stats()["blocks"] - before + 1)
            assert os.waitpid(child, 0)[1] == 0
        assert a.sum() == 499500

        # A C library that frees an array's memory when Python has ended.
        table = ctypes.pythonapi.PyCapsule_GetPointer
        table.restype, table.argtypes = ctypes.POINTER(ctypes.c_void_p), [ctypes.py_object, ctypes.c_char_p]
        allocate, free = table(shared._numba_table_v1, b"goarray.shared._numba_table_v1")[:2]
        block = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(allocate)(1 << 20)
        ctypes.CDLL(None).__cxa_atexit(ctypes.c_void_p(free), ctypes.c_void_p(block), None)
        print("done")
    """
    assert run_script(script) == "done"


def test_the_example_makes_no_copy():
    assert run_process(ROOT / "examples" / "shared_memory.py").stdout.splitlines() == [
        "Shared allocations: 1",
        "Bytes copied to the device: 0, and from it: 0",
        "The device's array is at Numba's address: True",
        "The result matches NumPy.",
    ]
