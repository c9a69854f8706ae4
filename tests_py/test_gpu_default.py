"""What worked on the CPU goes on working when a GPU becomes the default."""

import pickle

import jax
import numpy as np
import pytest
from support import assert_same, counting, doubling, placed

import goarray as ga
from goarray import stablehlo as hlo

W, X = counting(3, 3), counting(3)


def export(*platforms):
    return jax.export.export(jax.jit(lambda w, x: (w * x).sum(1)), platforms=platforms)(W, X).serialize()


@pytest.mark.parametrize(
    ("platforms", "platform"),
    [(["cpu"], "cpu"), (["tpu", "cpu"], "cpu"), (["cpu", "cuda"], "gpu"), (["cuda"], "gpu")],
    ids=str,
)
def test_an_export_runs_where_it_can_and_mixes_with_default_arrays(cuda, platforms, platform):
    model, w = ga.load_exported(export(*platforms)), ga.device_put(W)
    y = model(w, X)
    assert (y.device.platform, w.device.platform) == (platform, "gpu")
    assert_same(y, W @ X)
    total = y + w[0]
    assert total.device.platform == "gpu"
    assert_same(total, W @ X + W[0])


@pytest.mark.parametrize("guard", [ga.transfer_guard_device_to_host, ga.transfer_guard_host_to_device])
def test_a_move_between_platforms_obeys_the_hosts_guards(cuda, guard):
    model, arrays = ga.load_exported(export("cpu")), ga.device_put([W, X])
    with guard("disallow"), pytest.raises(ga.XlaRuntimeError, match="disallows an implicit"):
        model(*arrays)


def test_what_is_named_is_never_replaced(cuda):
    for place in ({"client": cuda}, {"devices": cuda.devices()[0]}):
        with pytest.raises(ValueError, match="exported for cpu, and the client's platform is cuda"):
            ga.load_exported(export("cpu"), **place)
    with pytest.raises(ValueError, match="exported for tpu, and the client's platform is cuda"):
        ga.load_exported(export("tpu"))
    committed = ga.device_put(W, cuda.devices()[0])
    with pytest.raises(ValueError, match="another client"):
        ga.load_exported(export("cpu"))(committed, X)
    with pytest.raises(ValueError, match="different clients"):
        committed + ga.device_put(W, ga.devices("cpu")[0])


def test_what_was_stored_on_the_cpu_opens_there(cuda):
    with ga.Client("cpu") as gone:
        code = ga.compile(doubling(), client=gone).serialize()
        device, words = gone.devices()[0], np.array(["a", "bc"], np.dtypes.StringDType())
        stored = pickle.dumps([device, ga.device_put(X, device), ga.device_put(words, device)])
        loose = pickle.dumps(ga.compile(doubling(), client=gone)(counting(4))[0])
    assert_same(ga.deserialize_executable(code)(counting(4))[0], 2 * counting(4))
    device, x, strings = pickle.loads(stored)
    assert device == x.device == strings.device == ga.devices("cpu")[0]
    assert (x.committed, x.tolist(), strings.tolist()) == (True, [0, 1, 2], ["a", "bc"])
    assert pickle.loads(loose).device.platform == "gpu"
    assert ga.deserialize_executable(ga.compile(doubling()).serialize()).client is cuda


def test_what_only_the_cpu_can_hold_goes_there(cuda):
    host = placed(counting(16))
    assert ga.from_dlpack(host, copy=False).unsafe_buffer_pointer() == host.ctypes.data
    assert ga.from_dlpack(host).device.platform == "gpu"
    assert ga.device_put(np.array(["a"], np.dtypes.StringDType())).tolist() == ["a"]


def test_the_builders_transfers_tell_partitions_apart(cuda):
    b, senders = hlo.Builder(), []
    last = ga.HloSharding.from_string(f"{{maximal device={cuda.device_count() - 1}}}")
    x = b.parameter(X)
    hlo.send(x, b.token, 1, sharding=last)
    note = ga.ffi.SendCallback(1, lambda chunk: senders.append(chunk.device_id))
    b.compile([x], host_callbacks=[note], devices=cuda.devices())(X)
    assert senders == [cuda.devices()[-1].id]
