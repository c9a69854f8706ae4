import copy
import multiprocessing
import pickle

import named_objects
import numpy as np
import pytest
from support import DTYPES, ROOT, assert_same, counting, named, run_script, sample

import goarray as ga


def arrays():
    devices = ga.devices()
    return [
        ga.device_put(2.5),
        ga.device_put(counting(0, 2), devices[3]),
        ga.device_put(counting(3, dtype="bfloat16"), devices[1].memory("pinned_host")),
        ga.device_put(counting(5, 4), named((2, 2), "y", "x", devices=devices[::-1])),
        ga.device_put(counting(4, dtype="int4"), ga.GSPMDSharding(devices[2:4], ga.HloSharding.tile([2], [1, 0]))),
        ga.device_put(np.array(["a", "é" * 40], np.dtypes.StringDType()), named((2,), "x")),
    ]


def stored_objects():
    """What stored/pickle_v1.pkl holds."""
    values = arrays()
    mesh = values[3].sharding.mesh
    others = [
        mesh,
        mesh.devices[0, 0].memory("device"),
        values[0].aval,
        ga.ShapeDtypeStruct((2,), "i1", sharding=named((2,))),
    ]
    return values, [x.sharding for x in values] + others


def facts(x):
    return (
        type(x).__name__,
        x.aval,
        x.committed,
        repr(x.sharding),
        [shard.device.id for shard in x.addressable_shards],
        x.tolist(),
    )


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_everything_survives(client, protocol):
    for x in arrays():
        y = pickle.loads(pickle.dumps(x, protocol))
        assert (facts(y), y.sharding) == (facts(x), x.sharding)


def test_every_dtype(client):
    for dtype in DTYPES:
        assert_same(pickle.loads(pickle.dumps(ga.device_put(sample((3, 2), dtype)))), sample((3, 2), dtype))


def test_a_pickle_returns_to_its_own_client(clients):
    x = ga.device_put(1, clients["plain"].devices()[2])
    assert pickle.loads(pickle.dumps(x)).device is x.device


def test_protocol_5_sends_data_out_of_band(client):
    x, buffers = ga.device_put(counting(10_000)), []
    head = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert len(head) < 500
    assert (np.frombuffer(buffers[0], np.uint8).ctypes.data == x.unsafe_buffer_pointer()) == client.host_fast_paths
    received = bytearray(buffers[0])
    y = pickle.loads(head, buffers=[received])
    received[:4] = b"\xff" * 4
    assert_same(y, counting(10_000))


def test_copies(client):
    for x in arrays():
        expected, copies = facts(x), [copy.copy(x), copy.deepcopy({"x": x})["x"]]
        x.delete()
        assert [facts(y) for y in copies] == [expected] * 2
    x = ga.device_put(counting(4))
    assert copy.copy(x).unsafe_buffer_pointer() == x.unsafe_buffer_pointer() != copy.deepcopy(x).unsafe_buffer_pointer()


def test_in_a_spawned_process(cpu, monkeypatch):
    monkeypatch.setenv("GOARRAY_CPU_DEVICES", "8")
    values = arrays()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(facts_of_all, (values,)) == [facts(x) for x in values]
        assert [facts(x) for x in pool.apply(arrays)] == [facts(x) for x in values]


def facts_of_all(values):
    return [facts(x) for x in values]


def test_where_the_devices_are_missing(cpu):
    x = ga.device_put(counting(4), named((4,), "x"))
    script = f"""
        import pickle, warnings
        with warnings.catch_warnings(record=True) as caught:
            x = pickle.loads({pickle.dumps(x)!r})
        print(x.tolist(), x.device, x.committed, "needs the device cpu:1" in str(caught[0].message))
        try: pickle.loads({pickle.dumps(x.sharding)!r})
        except ValueError as error: print("GOARRAY_CPU_DEVICES" in str(error))
    """
    assert run_script(script) == "[0.0, 1.0, 2.0, 3.0] cpu:0 False True\nTrue"


def test_refusals(cpu):
    x = ga.device_put(1)
    restore, (_, *state) = x.__reduce_ex__(4)
    with pytest.raises(ValueError, match="format 2"):
        restore(2, *state)
    with pytest.raises(TypeError, match="Client cannot be pickled"):
        pickle.dumps(cpu)
    x.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        pickle.dumps(x)


def test_the_first_format_still_loads(cpu):
    values, others = pickle.loads((ROOT / "tests_py" / "stored" / "pickle_v1.pkl").read_bytes())
    assert (facts_of_all(values), others) == (facts_of_all(stored_objects()[0]), stored_objects()[1])


@pytest.fixture(params=sorted((ROOT / "tests_py" / "stored").glob("named_v*.pkl")), ids=lambda path: path.stem)
def stored_names(request):
    """Opens one part of a file that named_objects.py wrote."""
    parts = pickle.loads(request.param.read_bytes())
    return lambda name: pickle.loads(parts[name])


def test_stored_jitted_functions_still_run(cpu, stored_names):
    stored, x = stored_names("jitted"), named_objects.X
    assert stored["increment"] is named_objects.increment
    assert_same(stored["device_put"](x), x)
    assert_same(stored["Array.sum"](x), x.sum())
    for name, args in named_objects.OPERATIONS.items():
        assert stored[name].__wrapped__ is getattr(ga.numpy, name)
        if args is not None:
            np.testing.assert_allclose(stored[name](*args), getattr(np, name)(*args), rtol=1e-6)


def test_a_stored_jitted_function_keeps_its_options(cpu, stored_names):
    affine, halves = stored_names("jitted")["affine"], named((2,), "x")
    x = ga.device_put(counting(4), halves)
    y = affine(x, counting(4), 2, offset=1)
    assert (y.tolist(), y.sharding, x.is_deleted()) == ([1, 4, 7, 10], halves, True)
    assert len(affine.lower(y, y, 2, offset=1).compile().executable.parameters) == 2  # the others are static
    assert affine._function.compiler_options == {"xla_cpu_enable_fast_math": False}


def test_stored_public_names_are_still_found(stored_names):
    stored, now = stored_names("public_names"), named_objects.public_names()
    assert [path for path, value in stored.items() if value is not now.get(path)] == []


def test_stored_errors_and_other_values_still_open(cpu, stored_names):
    stored, now = stored_names("values"), named_objects.values()
    for name, value in stored.items():
        assert (type(value), repr(value)) == (type(now[name]), repr(now[name]))
        assert getattr(value, "code", None) is getattr(now[name], "code", None)
