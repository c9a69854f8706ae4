"""The CUDA array interface without a GPU: the CPU plugin poses as one, beside a pretend driver."""

import ctypes
import gc
import subprocess
import weakref

import numpy as np
import pytest
from gpu_support import STAND_IN
from support import DONATED, assert_same, counting, doubling, named, placed
from test_dlpack import opened

import goarray as ga
from goarray._core import cuda, cuda_driver
from goarray._core.defaults import defaults


@pytest.fixture
def driver(tmp_path, monkeypatch):
    subprocess.run(["cc", "-shared", "-fPIC", STAND_IN / "driver.c", "-o", tmp_path / "driver.so"], check=True)
    library = ctypes.CDLL(tmp_path / "driver.so")
    monkeypatch.setattr(cuda_driver, "_driver", lambda: library)
    return library


@pytest.fixture
def gpu(clients, driver, monkeypatch):
    monkeypatch.setattr(clients["plain"], "platform", "cuda")
    defaults.use(clients["plain"])
    return clients["plain"]


class Foreign:
    def __init__(self, host, **changes):
        self.host = host
        self.__cuda_array_interface__ = host.__array_interface__ | changes


def interface(**changes):
    whole = {"version": 3, "shape": (2, 3), "typestr": "<f4", "data": (4096, False)} | changes
    return {key: value for key, value in whole.items() if value is not ...}


def test_a_cpu_array_has_none(client):
    assert not hasattr(ga.device_put(counting(2)), "__cuda_array_interface__")
    with pytest.raises(ValueError, match="cuda extra"):
        ga.from_cuda_array_interface(interface())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *[({key: ...}, f"no '{key}'") for key in ("data", "shape", "typestr", "version")],
        ({"version": 4}, "want 0 to 3"),
        ({"data": (None, False), "version": 1}, "want an address"),
        ({"data": (0, False)}, "address is null"),
        ({"data": 4096}, "want an address"),
        ({"stream": 0}, "stream is 0"),
        ({"stream": 2**64}, "address of a stream"),
        ({"strides": (4,)}, "one for each axis"),
        ({"shape": (-1,)}, "shape"),
        ({"mask": 1}, "mask"),
        ({"typestr": ">f4"}, "little-endian"),
        ({"typestr": "|V2"}, "number or bool"),
    ],
    ids=str,
)
def test_bad_interfaces_are_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cuda.parse(interface(**changes))


def test_which_stream_counts():
    assert cuda.parse(interface(stream=77)).stream == 77
    for version in 0, 1, 2:
        assert cuda.parse(interface(version=version, strides=(12, 4))) == (4096, np.float32, (2, 3), (12, 4), 1)
    assert cuda.parse(interface(version=0, shape=(0,), data=(None, False))).address == 0
    for changes in (
        {},
        {"stream": None},
        {"stream": 0, "data": (0, False), "shape": (0,)},
    ):
        assert cuda.parse(interface(**changes)).stream is None


def test_an_import_waits_shares_and_lets_go(gpu, driver):
    source = Foreign(placed(counting(4, 1, 16)), stream=77, strides=(64, 12345, 4))
    x, alive = ga.from_cuda_array_interface(source, copy=False), weakref.ref(source)
    seen = [driver.driver_queried(), driver.driver_queries(), driver.driver_unreturned()]
    assert (seen, x.device, x.unsafe_buffer_pointer()) == ([77, 3, 0], gpu.devices()[2], source.host.ctypes.data)
    assert_same(ga.compile(doubling("4x1x16xf32", DONATED), x.device)(x.clone())[0], 2 * counting(4, 1, 16))
    del source
    assert_same(x, counting(4, 1, 16))
    assert alive() is not None
    del x
    while gpu.stats()["buffers"] or alive():
        gc.collect()


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0)])
def test_permuted_strides_and_copies(gpu, axes):
    host = placed(counting(2, 3, 4)).transpose(axes)
    expected, x = host.copy(), ga.from_cuda_array_interface(Foreign(host), copy=True, device=gpu.devices()[5])
    same_device = ga.from_cuda_array_interface(Foreign(host), copy=True)
    if axes != (0, 1, 2):
        with pytest.raises(BufferError, match="row-major"):
            ga.from_cuda_array_interface(Foreign(host), copy=False)
    host[...] = -1
    assert x.device == gpu.devices()[5]
    assert_same(x, expected)
    assert_same(same_device, expected)


def test_other_imports(gpu, driver):
    assert ga.from_cuda_array_interface(interface(data=(0, False), shape=(0, 3))).shape == (0, 3)
    host = placed(counting(4, 16))
    for source, error, message in [
        (Foreign(host[:, ::2]), ValueError, "without gaps"),
        (Foreign(np.broadcast_to(host[0], (2, 16))), ValueError, "broadcasting"),
        (Foreign(host, stream=666), ValueError, "cuStreamQuery returned 400"),
    ]:
        with pytest.raises(error, match=message):
            ga.from_cuda_array_interface(source)
    assert driver.driver_unreturned() == 0


def test_an_export_holds_while_the_object_lives(gpu):
    x = ga.device_put(counting(2, 3))
    address = x.unsafe_buffer_pointer()
    assert x.__cuda_array_interface__ == {
        "version": 2,
        "shape": (2, 3),
        "typestr": "<f4",
        "data": (address, True),
        "strides": None,
    }
    ga.compile(doubling("2x3xf32", DONATED))(x)[0].block_until_ready()
    assert ctypes.string_at(address, 24) == counting(2, 3).tobytes()
    values = [counting(4), counting(4, dtype="bfloat16"), counting(2, 3)]
    for other in ga.device_put(values, [named((2,), "x"), None, ga.Format(ga.Layout((1, 0)))]):
        assert not hasattr(other, "__cuda_array_interface__")


def test_dlpack_on_a_gpu(gpu):
    x = ga.device_put(counting(16), gpu.devices()[3])
    assert x.__dlpack_device__() == (2, 3)
    y = ga.from_dlpack(x.__dlpack__(stream=7, max_version=(1, 0)))
    assert (y.device, y.unsafe_buffer_pointer()) == (x.device, x.unsafe_buffer_pointer())
    assert_same(np.from_dlpack(x, device="cpu"), counting(16))
    with pytest.raises(ValueError, match="stream is 0"):
        x.__dlpack__(stream=0)
    with pytest.raises(TypeError, match="only be on a CPU"):
        ga.device_put(np.array(["a"], np.dtypes.StringDType()), x.device)


def test_the_driver_says_where_managed_memory_is(gpu):
    capsule, tensor = opened(placed(counting(16)))
    tensor.device_type = 13
    assert ga.from_dlpack(capsule).device == gpu.devices()[2]
