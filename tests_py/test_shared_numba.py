"""Shared and device arrays in Numba. Compiling is slow, so each function tries several things."""

import gc
import os
import threading

import numba
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numba.core.runtime import _nrt_python as nrt
from support import DONATED, assert_same, counting, doubling, named, run_process
from test_shared import UsmBuffer

import goarray as ga
from goarray import _numba_plugin, shared


def counts():
    return {
        "allocations": nrt.memsys_get_stats_alloc() - nrt.memsys_get_stats_free(),
        "meminfos": nrt.memsys_get_stats_mi_alloc() - nrt.memsys_get_stats_mi_free(),
        "blocks": shared.stats()["blocks"],
        "bytes": shared.stats()["bytes"],
    }


@pytest.fixture(autouse=True)
def start():
    """The counters of Numba and ours, to which every test returns."""
    _numba_plugin.init()  # as the entry point does where goarray is installed
    nrt.memsys_enable_stats()
    before = counts()
    yield before
    if counts() != before:
        gc.collect()
    assert counts() == before


def assert_shared_results(got, expected):
    for actual, values in zip(got, expected, strict=True):
        assert type(actual) is shared.ndarray
        assert shared.is_shared(actual.view(np.ndarray)) or not actual.size
        assert_same(actual, values)


@numba.njit(nogil=True)
def derive(a, b):
    return a[1:, ::2], a.T, np.sqrt(a), a * b + 1, a.copy(), a.astype(np.int32)


@settings(max_examples=30)
@given(st.integers(0, 5), st.integers(0, 5))
def test_views_and_results_come_back_shared(rows, columns):
    plain, b = counting(rows, columns), counting(columns)
    a, before = shared.from_ndarray(plain), shared.stats()["allocations"]
    got = derive(a, b)
    assert shared.stats()["allocations"] - before == 4  # one for each result that is no view
    assert got[1].ctypes.data == a.ctypes.data
    del a
    assert_shared_results(
        got, (plain[1:, ::2], plain.T, np.sqrt(plain), (plain * b).astype(got[3].dtype) + 1, plain, plain.astype("i4"))
    )
    assert all(x.ctypes.data % 64 == 0 for x in got[2:])


def test_threads_allocate_without_the_gil():
    a, b, results = shared.from_ndarray(counting(3, 4)), counting(4), []
    derive(a, b)
    threads = [threading.Thread(target=lambda: results.extend(derive(a, b)[4] for _ in range(500))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({x.ctypes.data for x in results}) == 1500
    assert_shared_results(results[::100], [counting(3, 4)] * 15)


def test_a_view_of_sycl_memory_keeps_its_interface():
    a = shared.ndarray((3, 4), np.float32, UsmBuffer(48))
    view = derive(a, counting(4))[0]
    assert view[1:].__sycl_usm_array_interface__["data"][0] == a[2].ctypes.data


@numba.njit
def construct(n, ours, theirs, offset):
    return (
        shared.ndarray((2, n), np.float32, ours, offset),
        shared.ndarray(n, np.float32, theirs),
        shared.ndarray(n, dtype=np.int16),
        shared.zeros((n, 2)),
        shared.full(n, 7),
        shared.empty_like(theirs),
        shared.arange(n),
        ours.as_ndarray(),
    )


def test_the_constructor_and_functions():
    ours, theirs = shared.from_ndarray(counting(8)), counting(3)
    view, copy, new, zeros, full, like, converted, plain = construct(3, ours, theirs, 8)
    new[:], like[:] = 1, theirs
    assert_shared_results(
        (view, copy, new, zeros, full, like, converted),
        (counting(2, 3) + 2, theirs, np.ones(3, "i2"), np.zeros((3, 2)), np.full(3, 7), theirs, np.arange(3)),
    )
    assert view.ctypes.data == ours.ctypes.data + 8
    assert (type(plain), plain.ctypes.data) == (np.ndarray, ours.ctypes.data)


@numba.njit
def view_of(shape, buffer, offset):
    return shared.ndarray(shape, np.float32, buffer, offset)


@numba.njit(nogil=True)
def allocate(n):
    return shared.ndarray(n)


def test_bad_sizes_are_refused_in_compiled_code(client):
    with pytest.raises(ValueError, match="negative"):
        allocate(-1)
    with pytest.raises(ValueError, match="too big"):
        allocate(2**62)
    device = client.devices()[0]
    device.set_memory_limit(device.memory_stats()["bytes_in_use"] + 1000)
    try:
        with pytest.raises(MemoryError, match="memory limit"):
            shared.ones(1), allocate(1000)
        assert allocate(100).shape == (100,)
    finally:
        device.set_memory_limit(None)


def test_a_buffer_that_is_too_small_is_refused_in_compiled_code(start):
    buffer = np.zeros(8, np.float32)
    for shape, offset in [((3, 3), 0), ((2, 4), 4), ((1, 1), -4), ((2**32, 2**32), 0), ((0, 1), 36)]:
        with pytest.raises(ValueError, match="too small"):
            view_of(shape, buffer, offset)
    now = counts()  # Numba leaks its reference to any array that is live when compiled code raises
    start.update(allocations=now["allocations"], meminfos=now["meminfos"])


def test_shared_and_plain_arrays_do_not_take_each_others_code():
    """Numba's dispatcher tells arguments apart by a fingerprint that omits an array's class."""
    copy, first = numba.njit(lambda x: x.copy()), numba.njit(lambda xs: xs[0].copy())
    mask = np.array([[[[True, False]]]])
    for _ in range(2):
        assert_shared_results([copy(shared.from_ndarray(mask))], [mask])
    assert not shared.is_shared(copy(mask))
    first((shared.from_ndarray(mask),))
    assert not shared.is_shared(first((mask,)))


def test_mixed_types_explicit_signatures_and_byte_order():
    either = numba.njit(lambda a, b, first: (a if first else b)[1:])
    a, b = shared.arange(3.0), np.arange(3.0)
    assert not shared.is_shared(either(a, b, False))
    assert either(a, b, True).ctypes.data == a.ctypes.data + 8
    with pytest.raises(TypeError, match="byte order"):
        either(a.astype(">f8"), b, True)
    assert numba.njit("float64[:](float64[:])")(lambda x: x)(a) is a
    assert_shared_results([numba.vectorize(lambda x: x + 1)(a)], [b + 1])


@numba.njit
def tail(x):
    return x[1:]


def test_a_device_array_is_read_in_place(cpu):
    x = ga.device_put(counting(100))
    before = cpu.stats()["device_to_host"]
    view = tail(x)
    assert view.ctypes.data == np.asarray(x).ctypes.data + 4
    assert (type(view), view.flags.writeable, cpu.stats()["device_to_host"]) == (np.ndarray, False, before)
    ga.compile(doubling("100xf32", DONATED))(x)[0].block_until_ready()
    assert_same(view, counting(100)[1:])
    with pytest.raises(RuntimeError, match=r"donated|deleted"):
        tail(x)


def test_a_device_array_that_cannot_be_read_in_place_is_refused(clients):
    def write(x):
        x[0] = 1

    with pytest.raises(numba.TypingError, match=r"(?s)setitem.*goarray\.Array\(float32, 1d\)"):
        numba.njit(write)(ga.device_put(counting(4)))
    with pytest.raises(numba.TypingError, match="no type for the dtype float16"):
        tail(ga.device_put(np.ones(4, np.float16)))
    for place in (named((8,), "x"), clients["plain"].devices()[0]):
        with pytest.raises(ValueError, match=r"cannot read this goarray.Array in place.*np.asarray"):
            tail(ga.device_put(counting(8), place))
    columns = ga.device_put(counting(2, 3), ga.Format(ga.Layout(major_to_minor=(1, 0))))
    with pytest.raises(ValueError, match="row-major"):
        tail(columns)


def test_a_device_array_can_be_a_global():
    table = ga.device_put(counting(4))
    assert numba.njit(lambda i: table[i])(2) == 2
    table.delete()  # Numba keeps the closure


KERNELS = """
import numba, numpy as np
import goarray as ga

@numba.njit(cache=True)
def total(n):
    return len(ga.shared.ndarray(n))

@numba.njit(cache=True, parallel=True)
def spread(a):
    b = a * 2 + 1
    for i in numba.prange(len(a)):
        scratch = ga.shared.ndarray(i + 1)
        scratch[i] = i
        b[i] += scratch[i]
    return b
"""

USER = """
import sys
{imports}
import numba, numpy as np
from numba.core.runtime import rtsys
numba.core.entrypoints.init_all()
assert ("goarray._native" in sys.modules) == {loaded}
from kernels import ga, spread, total
assert total(5) == 5
b = spread(ga.shared.arange(100.0))
assert type(b) is ga.shared.ndarray and (b.as_ndarray() == np.arange(100) * 3 + 1).all()
del b
counts = rtsys.get_allocation_stats()
assert (counts.alloc, counts.mi_alloc) == (counts.free, counts.mi_free)
print(ga.shared.stats(), [sum(f.stats.cache_hits.values()) for f in (total, spread)])
kept = spread(ga.shared.arange(3.0))
"""


RUNS = [("", 0), ("", 1), ("from goarray.shared import ndarray", 1)]  # a process's first import, and its cache hits


@pytest.mark.parametrize("runs", [RUNS[:2], pytest.param(RUNS, marks=pytest.mark.stress)], ids=len)
def test_the_entry_point_with_parallel_loops_and_the_cache(tmp_path, runs):
    (tmp_path / "kernels.py").write_text(KERNELS)
    installed = tmp_path / "goarray_probe-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: goarray-probe\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[numba_extensions]\ninit = goarray._numba_plugin:init\n")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    settings = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NRT_STATS": "1", "NUMBA_NUM_THREADS": "2"}
    for imports, hits in runs:
        printed = run_process("-c", USER.format(imports=imports, loaded=bool(imports)), **settings).stdout
        assert printed.strip() == f"{{'blocks': 0, 'bytes': 0, 'allocations': 103}} {[hits, hits]}"


def test_shared_and_plain_arrays_unify():
    @numba.njit
    def mixed(x, i):
        both = (x, np.ones(3), x[::-1])
        total = 0.0
        for v in both:
            total += v[0]
        for n, v in enumerate(both):
            total += n * v[1]
        for v, w in zip(both, (np.arange(3.0), x, x)):  # noqa: B905  (Numba's has no strict)
            total += v[2] * w[2]
        either = x if i else np.zeros(3)
        return total + both[i][2] + either[1] + [x, np.ones(3)][i][0], both[0]

    x = shared.from_ndarray(np.float64([2, 3, 5]))
    for i in (0, 1):
        total, first = mixed(x, i)
        assert total == mixed.py_func(x, i)[0]
        assert type(first) is shared.ndarray
    with pytest.raises(numba.TypingError, match="getiter"):
        numba.njit(lambda x: [v.size for v in (x, np.ones((2, 2)))])(x)
