import copy
import ctypes
import gc
import hashlib
import operator
import pickle
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import NUMPY_DTYPES, assert_same, counting, named, sample

import goarray as ga


def test_attributes(client):
    device = client.devices()[2]
    x = ga.device_put(counting(2, 3), device)
    assert type(x) is ga.ArrayImpl
    assert isinstance(x, ga.Array)
    assert x.aval == ga.ShapedArray((2, 3), np.float32)
    assert (x.ndim, x.size, x.nbytes, len(x), x.on_device_size_in_bytes()) == (2, 6, 24, 2, 24)
    assert (x.device, x.devices(), x.platform(), x.committed) == (device, {device}, "cpu", True)
    assert x.sharding == ga.SingleDeviceSharding(device)
    assert x.block_until_ready() is x
    assert x.is_ready()
    assert (x.tolist(), x.item(1, 1)) == ([[0, 1, 2], [3, 4, 5]], 4)
    assert ga.device_put(np.zeros(8, ml_dtypes.int4)).on_device_size_in_bytes() == 4


def test_identity_protocols(client):
    x = ga.device_put(1)
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)
    with pytest.raises(TypeError, match="base class"):
        ga.Array()
    with pytest.raises(AttributeError):
        x.shape = (1,)
    alive = weakref.ref(x)
    del x
    assert alive() is None


def test_equality_indexing_and_iteration_are_by_element(client):
    x = ga.device_put(counting(2, 2), named((2,), "x"))
    assert_same(x == 1, counting(2, 2) == 1)
    assert_same(x != ga.device_put(counting(2)), counting(2, 2) != counting(2))
    assert_same(x[::-1, ga.device_put(1)], counting(2, 2)[::-1, 1])
    assert_same(x == [0, 1], counting(2, 2) == [0, 1])
    assert (ga.device_put(1.0)[()].weak_type, ga.device_put(counting(2))[0].committed) == (True, False)
    assert [(type(row), row.tolist()) for row in x] == [(ga.ArrayImpl, [0, 1]), (ga.ArrayImpl, [2, 3])]
    with pytest.raises(TypeError, match="0-d"):
        iter(ga.device_put(1))


def test_python_numbers(client):
    three = ga.device_put(np.int8(3))
    assert (int(three), float(three), complex(three), operator.index(three), bool(three)) == (3, 3.0, 3, 3, True)
    assert not ga.device_put(np.zeros(1))
    assert f"{ga.device_put(ml_dtypes.bfloat16(1.5)):.2f}" == "1.50"
    for convert, value, error in [
        (int, counting(2), TypeError),
        (float, 1j, TypeError),
        (operator.index, 1.0, TypeError),
        (len, 1, TypeError),
        (bool, counting(2), ValueError),
        (bool, counting(0), ValueError),
    ]:
        with pytest.raises(error):
            convert(ga.device_put(value))


def test_a_deleted_array_keeps_its_type_and_refuses_the_rest(client):
    x = ga.device_put(counting(2))
    x.delete()
    x.delete()
    assert x.is_deleted()
    assert repr(x) == "Array(<deleted>, shape=(2,), dtype=float32)"
    methods = "block_until_ready is_ready clone tolist copy_to_host_async unsafe_buffer_pointer on_device_size_in_bytes"
    for use in [*map(operator.methodcaller, methods.split()), np.asarray, ga.device_put, ga.device_get]:
        with pytest.raises(RuntimeError, match=r"float32\[2\] has been deleted"):
            use(x)


@pytest.mark.parametrize("size", [4, 1 << 20])
def test_del_frees_when_the_last_user_lets_go(cpu, size):
    x = ga.device_put(counting(size))
    clone, view = x.clone(), np.asarray(x)
    x.delete()
    assert_same(clone, counting(size))
    del x, clone
    assert cpu.stats()["bytes"] == 4 * size
    assert_same(view, counting(size))
    del view
    assert (cpu.stats()["bytes"], ga.host_pool_stats()["in_use"]) == (0, 0)


def test_reads_are_read_only_and_share_one_copy(client):
    x = ga.device_put(counting(100))
    before = client.stats()["device_to_host"]
    x.copy_to_host_async()
    views = [np.asarray(x), x.__array__(), ga.device_get(x)]
    assert len({view.ctypes.data for view in views}) == 1
    assert (views[0].ctypes.data == x.unsafe_buffer_pointer()) == client.host_fast_paths
    assert client.stats()["device_to_host"] - before == (0 if client.host_fast_paths else 400)
    x.delete()
    for view in views:
        assert_same(view, counting(100))
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True


def test_concurrent_readers_share_one_transfer(client):
    x = ga.device_put(counting(1024, 1024), named((8,), None, "x"))
    before, start, addresses = client.stats()["device_to_host"], threading.Barrier(6), []

    def read():
        start.wait()
        addresses.append(np.asarray(x).ctypes.data)

    threads = [threading.Thread(target=read) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(addresses), len(set(addresses))) == (6, 1)
    assert client.stats()["device_to_host"] - before == x.nbytes


def test_array_protocol_dtype_and_copy(client):
    x = ga.device_put(counting(3))
    copy = x.__array__(copy=True)
    copy[0] = 9
    np.array(x)[0] = 9
    assert_same(x, counting(3))
    assert_same(x.__array__(np.int16), counting(3, dtype=np.int16))
    with pytest.raises(ValueError, match="copy"):
        x.__array__(np.int16, copy=False)
    if client.host_fast_paths:
        assert x.__array__(copy=False).ctypes.data == x.unsafe_buffer_pointer()
    else:
        with pytest.raises(ValueError, match="copy=False"):
            np.asarray(x, copy=False)


class Buffer(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_void_p) for name in ("buf", "obj")],
        *[(name, ctypes.c_ssize_t) for name in ("len", "itemsize")],
        *[(name, ctypes.c_int) for name in ("readonly", "ndim")],
        ("format", ctypes.c_char_p),
        *[(name, ctypes.POINTER(ctypes.c_ssize_t)) for name in ("shape", "strides", "suboffsets", "internal")],
    )


SIMPLE, WRITABLE, FORMAT, ND, STRIDES, C_ORDER, F_ORDER, ANY_ORDER = 0, 1, 4, 8, 0x18, 0x38, 0x58, 0x98


def request(x, flags):
    view = Buffer()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(x), ctypes.byref(view), flags)
    assert (view.readonly, view.len, view.buf) == (1, x.nbytes, x.unsafe_buffer_pointer())
    fields = (view.format, *(field[: view.ndim] if field else None for field in (view.shape, view.strides)))
    ctypes.pythonapi.PyBuffer_Release(ctypes.byref(view))
    return fields


def test_buffer_flags(cpu):
    x = ga.device_put(counting(2, 3))
    assert request(x, SIMPLE) == (None, None, None)
    assert request(x, ND | FORMAT) == (b"f", [2, 3], None)
    for flags in (STRIDES, C_ORDER, ANY_ORDER):
        assert request(x, flags) == (None, [2, 3], [12, 4])
    assert request(ga.device_put(counting(3)), F_ORDER) == (None, [3], [4])
    assert request(ga.device_put(np.float32(1)), STRIDES) == (None, None, None)
    assert hashlib.sha1(x).digest() == hashlib.sha1(counting(2, 3)).digest()
    with pytest.raises(BufferError, match="read-only"):
        request(x, WRITABLE)
    with pytest.raises(BufferError, match="Fortran"):
        request(x, F_ORDER)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_buffer_formats_are_numpys(cpu, dtype):
    host = sample((2, 3), dtype)
    x = ga.device_put(host)
    view = memoryview(x)
    x.delete()
    assert (view.format, view.tobytes()) == (memoryview(host).format, host.tobytes())


def test_buffer_refusals(clients):
    deleted = ga.device_put(1)
    deleted.delete()
    for x, message in [
        (deleted, "deleted"),
        (ga.device_put(np.zeros(2, ml_dtypes.bfloat16)), "no format"),
        (ga.device_put(counting(8), named((8,), "x")), "one shard"),
        (ga.device_put(counting(8), named((8,))), "one shard"),
        (ga.device_put(counting(8), clients["plain"].devices()[0]), "CPU's memory"),
    ]:
        with pytest.raises(BufferError, match=message):
            memoryview(x)


def test_shape_dtype_struct(client):
    struct = ga.ShapeDtypeStruct([2, np.int8(3)], "bfloat16")
    assert (struct.shape, struct.dtype, struct.ndim, struct.size) == ((2, 3), ml_dtypes.bfloat16, 2, 6)
    assert {struct} == {ga.ShapeDtypeStruct((2, 3), ml_dtypes.bfloat16)}
    assert struct != ga.ShapeDtypeStruct((2, 3), ml_dtypes.bfloat16, sharding=named((2,), "x"))
    with pytest.raises(ValueError, match="shape"):
        ga.ShapeDtypeStruct((-1,), np.float32)
    with pytest.raises(TypeError, match="dtype is None"):
        ga.ShapeDtypeStruct((1,), None)


def test_arrays_take_attributes_that_copies_lack():
    x, label = ga.device_put(counting(3)), ga.device_put(1)
    x.label, kept = label, weakref.ref(label)
    x[0] = 5
    assert x.label is label
    assert list(vars(x)) == ["label"]
    for other in (x.clone(), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x + 0, ga.device_put(x)):
        assert vars(other) == {}
    with pytest.raises(AttributeError, match="shape"):
        x.shape = (1, 3)
    del x, label
    assert kept() is None


def test_a_cycle_or_a_long_chain_of_attributes_is_freed():
    x = ga.device_put(counting(3))
    x.itself, kept = x, weakref.ref(x)
    for _ in range(20_000):
        newer = x.clone()
        newer.older, x = x, newer
    del x, newer
    gc.collect()
    assert kept() is None
