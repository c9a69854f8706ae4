import ctypes
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import ML_DTYPES, NUMPY_DTYPES, assert_same, counting, named, placed, run_script, sample

import goarray as ga

BYTE_ML_DTYPES = [dtype for dtype in ML_DTYPES if dtype.name.startswith(("bfloat", "float8"))]

api = ctypes.PyDLL(None)
api.PyCapsule_GetPointer.restype = ctypes.c_void_p


class Versioned(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_uint32) for name in ("major", "minor")],
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
        *[(name, ctypes.c_uint64) for name in ("flags", "data")],
        *[(name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")],
        *[(name, ctypes.c_uint8) for name in ("code", "bits")],
        ("lanes", ctypes.c_uint16),
        *[(name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")],
        ("byte_offset", ctypes.c_uint64),
    )


def opened(x):
    """A versioned capsule, and the struct in it."""
    capsule = x.__dlpack__(max_version=(1, 0))
    return capsule, Versioned.from_address(api.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor_versioned"))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_numpy_both_ways(client, dtype):
    for shape in [(), (0, 3), (5,), (3, 4)]:
        host = sample(shape, dtype)
        x = ga.from_dlpack(host)
        assert_same(x, host)
        assert_same(np.from_dlpack(x), host)


def test_an_export_is_shared_read_only_and_outlives_the_array(client):
    x = ga.device_put(counting(100), client.devices()[2])
    view = np.from_dlpack(x, copy=False)
    assert (x.__dlpack_device__(), view.ctypes.data, view.flags.writeable) == ((1, 0), x.unsafe_buffer_pointer(), False)
    x.delete()
    assert_same(view, counting(100))


def test_an_exported_copy_is_the_consumers_own(client):
    for x in ga.device_put([counting(8)] * 3, [None, named((4,), "x"), named((4,))]):
        np.from_dlpack(x, copy=True)[:] = -1
        assert_same(np.from_dlpack(x), counting(8))


def test_a_gathered_export_says_that_it_is_a_copy(client):
    whole, split = ga.device_put([counting(8)] * 2, [None, named((4,), "x")])
    assert [tensor.flags for _, tensor in [opened(whole), opened(split)]] == [1, 3]


def test_an_array_in_another_layout_is_exported_as_a_copy(client):
    x = ga.device_put(counting(2, 3), ga.Format(ga.Layout((1, 0))))
    for copy in None, True:
        assert_same(np.from_dlpack(x, copy=copy), counting(2, 3))
    with pytest.raises(BufferError, match=r"with Layout.*\(1, 0\).* takes a copy"):
        np.from_dlpack(x, copy=False)
    with pytest.raises(BufferError, match="row-major"):
        memoryview(x)


def test_an_empty_array_is_contiguous_in_both_orders(cpu):
    view, fortran = ctypes.create_string_buffer(256), 0x58  # room for a Py_buffer, and PyBUF_F_CONTIGUOUS
    api.PyObject_GetBuffer(ctypes.py_object(ga.device_put(np.zeros((2, 0, 3)))), view, fortran)
    api.PyBuffer_Release(view)
    with pytest.raises(BufferError, match="not Fortran-contiguous"):
        api.PyObject_GetBuffer(ctypes.py_object(ga.device_put(np.zeros((2, 1, 3)))), view, fortran)


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (4, 3), (5, 3)])
def test_float4_crosses_two_to_a_byte(client, shape):
    host = sample(shape, jnp.float4_e2m1fn)
    for x in ga.device_put([host] * 2, [None, named((4,), *["x"][: len(shape)])]):
        capsule, tensor = opened(x)
        assert (tensor.code, tensor.bits, tensor.lanes, tensor.shape[: tensor.ndim]) == (17, 4, 1, list(shape))
        codes = np.append(host.view(np.uint8), np.zeros(host.size % 2, np.uint8))
        assert ctypes.string_at(tensor.data, codes.size // 2) == bytes(codes[::2] + 16 * codes[1::2])
        assert_same(ga.from_dlpack(capsule), host)
        with pytest.raises(BufferError, match="takes a copy"):
            x.__dlpack__(copy=False)


def test_float4_with_jax_both_ways(client):
    host = sample((5, 7), jnp.float4_e2m1fn)
    assert_same(ga.from_dlpack(jnp.asarray(host)), host)
    if jax.__version_info__ >= (0, 12):  # 0.10 cannot import even its own
        assert_same(jnp.from_dlpack(ga.device_put(host)), host)


def test_float4_that_is_padded_or_strided(client):
    host = sample((2, 3), jnp.float4_e2m1fn)
    capsule, tensor = opened(ga.device_put(host.view(np.uint8)))
    tensor.code, tensor.bits, tensor.flags = 17, 4, 4
    assert_same(ga.from_dlpack(capsule), host)
    capsule, tensor = opened(ga.device_put(host))
    with pytest.raises(BufferError, match="copy=False"):
        ga.from_dlpack(capsule, copy=False)
    tensor.strides[0], tensor.strides[1] = 1, 2
    with pytest.raises(BufferError, match="want row-major"):
        ga.from_dlpack(capsule)


def test_export_refusals(client):
    x = ga.device_put(counting(8))
    for source, options, error, message in [
        (ga.device_put(x, named((4,), "x")), {"copy": False}, BufferError, "takes a copy"),
        (ga.device_put(np.zeros(2, "int4")), {}, BufferError, "no type for.*int4"),
        (x, {"dl_device": (2, 0)}, BufferError, "dl_device"),
        (x, {"dl_device": "cpu"}, TypeError, "dl_device is 'cpu'; want None or a pair"),
        (x, {"max_version": 1}, TypeError, "max_version is 1; want None or a pair"),
        (x, {"stream": 5}, ValueError, "want None for the CPU"),
    ]:
        with pytest.raises(error, match=message):
            source.__dlpack__(**options)
    x.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        x.__dlpack__()


def test_an_import_shares_and_then_lets_go(cpu):
    host = placed(counting(4, 16))
    host.flags.writeable = False
    for copy in (None, False):
        assert (
            ga.from_dlpack(host[1:], device=cpu.devices()[3], copy=copy).unsafe_buffer_pointer() == host[1:].ctypes.data
        )
    x, alive = ga.from_dlpack(host), weakref.ref(host)
    del host
    assert_same(x, counting(4, 16))
    assert alive() is not None
    del x
    assert alive() is None


def test_copy_true_has_finished_when_it_returns(client):
    host = placed(counting(1 << 18))
    x = ga.from_dlpack(host, copy=True)
    host[:] = 0
    assert x.is_ready()
    assert_same(x, counting(1 << 18))


@pytest.mark.parametrize(
    "make",
    [lambda a: a.T, lambda a: a[::-1, ::2], lambda a: a.ravel()[1:], lambda a: np.broadcast_to(a[0], (3, 16))],
    ids=["transposed", "strided", "misaligned", "broadcast"],
)
def test_what_cannot_be_shared_is_copied_or_refused(client, make):
    host = make(placed(counting(4, 16)))
    capsule = host.__dlpack__(max_version=(1, 0))
    with pytest.raises(BufferError, match="sharing takes"):
        ga.from_dlpack(capsule, copy=False)
    assert_same(ga.from_dlpack(capsule), host)
    with pytest.raises(ValueError, match="already been consumed"):
        ga.from_dlpack(capsule)


def test_old_producers_and_byte_offsets(cpu):
    host = placed(counting(32))

    class Old:
        def __dlpack__(self, stream=None):
            return host.__dlpack__()

    assert ga.from_dlpack(Old()).unsafe_buffer_pointer() == host.ctypes.data
    capsule, tensor = opened(host[:16])
    tensor.byte_offset = 64
    assert_same(ga.from_dlpack(capsule, copy=False), host[16:])
    assert_same(ga.from_dlpack(host, device=named((4,), "x")), host)


@pytest.mark.parametrize("device_type", [2, 14], ids=["CUDA", "oneAPI"])
def test_a_tensor_out_of_reach_comes_through_the_host_to_a_named_device(cpu, device_type):
    class Elsewhere:
        def __dlpack_device__(self):
            return device_type, 0

        def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
            capsule, tensor = opened(counting(4))
            if dl_device is None:
                tensor.device_type = device_type
            else:
                assert (dl_device, stream) == ((1, 0), None)
            return capsule

    assert_same(ga.from_dlpack(Elsewhere(), device=cpu.devices()[1]), counting(4))
    with pytest.raises(BufferError, match="CUDA"):
        ga.from_dlpack(Elsewhere())


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("major", 2, "version 2"),
        ("lanes", 4, "4 lanes"),
        ("code", 3, "code 3"),
        ("ndim", 99, "rank 99"),
        ("data", 0, "damaged"),
        ("device_type", 8, "type 8"),
        ("device_type", 2, "CUDA GPU"),
    ],
)
def test_import_refusals(cpu, field, value, message):
    capsule, tensor = opened(counting(4))
    setattr(tensor, field, value)
    with pytest.raises(BufferError, match=message):
        ga.from_dlpack(capsule)
    with pytest.raises(TypeError, match="__dlpack__"):
        ga.from_dlpack([1])


@pytest.mark.parametrize("dtype", [np.dtype(bool), np.dtype("f4"), *BYTE_ML_DTYPES], ids=str)
def test_jax_both_ways(cpu, dtype):
    host = sample((8, 16), dtype)
    theirs, ours = jax.device_put(host), ga.device_put(host)
    imported, exported = ga.from_dlpack(theirs), jnp.from_dlpack(ours)
    assert imported.unsafe_buffer_pointer() == theirs.unsafe_buffer_pointer()
    assert exported.unsafe_buffer_pointer() == ours.unsafe_buffer_pointer()
    assert_same(imported, host)
    assert_same(exported, host)


def test_pytorch_both_ways(cpu):
    torch = pytest.importorskip("torch")
    for name in ("float32", "bool", "int64", "complex64", "bfloat16", "float8_e4m3fn", "float8_e5m2"):
        theirs = torch.arange(24).reshape(4, 6).to(getattr(torch, name))
        ours = ga.from_dlpack(theirs)
        back = torch.from_dlpack(ours)
        assert theirs.data_ptr() == ours.unsafe_buffer_pointer() == back.data_ptr()
        assert (ours.dtype.name, ours.tolist(), back.dtype) == (name, theirs.tolist(), theirs.dtype)
        assert ga.from_dlpack(theirs.T[1:]).tolist() == theirs.T[1:].tolist()


def test_a_deleter_needs_neither_the_gil_nor_our_thread(cpu):
    capsule, tensor = opened(ga.device_put(counting(4)))
    api.PyCapsule_SetName(ctypes.py_object(capsule), None)
    assert cpu.stats()["buffers"] == 1
    thread = threading.Thread(target=tensor.deleter, args=(ctypes.addressof(tensor),))  # ctypes releases the GIL
    thread.start()
    thread.join()
    assert cpu.stats()["buffers"] == 0


def test_deleters_at_exit():
    script = """
        import ctypes, numpy as np, goarray as ga
        from support import placed
        kept = np.from_dlpack(ga.from_dlpack(placed(np.ones(99)))), ga.device_put(1).__dlpack__()
        libc, capsule = ctypes.PyDLL(None), ga.device_put(2).__dlpack__(max_version=(1, 0))
        libc.PyCapsule_GetPointer.restype = ctypes.POINTER(ctypes.c_void_p)
        managed = libc.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor_versioned")
        libc.PyCapsule_SetName(ctypes.py_object(capsule), None)
        print(libc.__cxa_atexit(ctypes.c_void_p(managed[2]), managed, None))  # deletes it after Python has ended
    """
    assert run_script(script) == "0"
