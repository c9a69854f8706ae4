"""Arrays that span processes, with threads of an in-memory group in place of the processes."""

import contextlib
import gc
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, counting, doubling, sample

import goarray as ga
from goarray import P, distributed


def each(clients, work):
    with ThreadPoolExecutor(len(clients)) as pool:
        return list(pool.map(work, clients))


@pytest.fixture(params=["fast", "plain"])
def trio(request):
    """The clients of three processes with two devices each."""
    fast = request.param == "fast"
    members = distributed.in_memory_group(3)
    clients = each(members, lambda group: ga.Client("cpu", device_count=2, host_fast_paths=fast, group=group))
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(client) for client in clients]
        deadline = time.monotonic() + 3
        while leaked := [stats for client in clients if (stats := client.stats())["buffers"]]:
            assert time.monotonic() < deadline, leaked
            gc.collect()


def spread(client, *spec, order=range(6)):
    """Process p has row p of the mesh."""
    devices = [client.devices()[i] for i in order]
    return ga.NamedSharding(ga.make_mesh((3, 2), ("p", "d"), devices=devices), P(*spec))


def assert_shards(x, whole):
    assert [shard.device for shard in x.addressable_shards] == [d for d in x.sharding._devices if d.is_addressable]
    for shard in x.addressable_shards:
        assert_same(np.asarray(shard.data), whole[shard.index])


def test_every_process_lists_the_same_devices(trio):
    for i, client in enumerate(trio):
        assert (client.process_index(), client.process_count(), client.device_count()) == (i, 3, 6)
        assert [(d.id, d.process_index) for d in client.devices()] == [(n, n // 2) for n in range(6)]
        assert client.local_devices() == client.devices()[2 * i : 2 * i + 2]
        rows = spread(client, "p")
        assert not rows.is_fully_addressable
        assert rows.addressable_devices == set(client.local_devices())
        assert list(rows.addressable_devices_indices_map((3,)).values()) == [(slice(i, i + 1),)] * 2
    assert (ga.process_index(), ga.process_count(), ga.local_device_count()) == (0, 1, 8)


def test_the_store_of_a_group_in_memory():
    first, second = (member.store for member in distributed.in_memory_group(2))
    assert second.try_get("a") is None
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(second.get, "a/1")
        first.set("a/1", "é")
        assert waiting.result() == "é".encode()
    first.set("a/2", b"")
    with pytest.raises(ga.XlaRuntimeError, match="ALREADY_EXISTS"):
        second.set("a/2", b"\0")
    assert second.list("a/") == {"a/1": "é".encode(), "a/2": b""}
    with pytest.raises(ga.XlaRuntimeError, match='get "b": timed out'):
        second.get("b", timeout=0.01)
    with pytest.raises(ValueError, match="the key has 0 bytes"):
        first.set("", b"")
    with pytest.raises(TypeError, match="want bytes or a str"):
        first.set("c", 1)


@pytest.mark.parametrize("spec", [(("p", "d"),), ("p", "d"), ("d", "p"), (None, "p"), ("d",), ()])
@pytest.mark.parametrize("order", [range(6), [0, 2, 4, 1, 3, 5]], ids=["by process", "interleaved"])
def test_an_array_is_made_of_each_processs_part(trio, spec, order):
    whole = counting(12, 6)
    for client in trio:
        sharding = spread(client, *spec, order=order)
        own = sharding.addressable_devices_indices_map(whole.shape).values()
        kept = [sorted({n for i in own for n in range(size)[i[axis]]}) for axis, size in enumerate(whole.shape)]
        part = whole[np.ix_(*kept)]
        assert_shards(ga.make_array_from_process_local_data(sharding, part, whole.shape), whole)
        assert_shards(ga.make_array_from_process_local_data(sharding, whole, whole.shape), whole)
        if order == range(6):
            assert_shards(ga.make_array_from_process_local_data(sharding, part), whole)


def test_local_data_may_be_nested_uneven_or_absent(trio):
    client, whole = trio[2], counting(7)
    rows, elsewhere = spread(client, "p"), ga.SingleDeviceSharding(client.devices()[0])
    made = ga.make_array_from_process_local_data(
        {"x": rows, "y": elsewhere}, {"x": whole[6:], "y": [whole[:0]]}, {"y": [(7,)], "x": (7,)}
    )
    assert_shards(made["x"], whole)
    assert (made["y"][0].shape, made["y"][0].dtype, made["y"][0].addressable_shards) == ((7,), np.float32, [])
    with pytest.raises(ValueError, match=r"axis 0 of the local data has the size 2; want 1, this process's part"):
        ga.make_array_from_process_local_data(rows, whole[:2], (7,))
    with pytest.raises(ValueError, match="pass global_shape"):
        ga.make_array_from_process_local_data(spread(client, ("p", "d")), whole[:3])
    with pytest.raises(ValueError, match="pass dtype"):
        ga.make_array_from_single_device_arrays((7,), elsewhere, [])


@pytest.mark.parametrize("dtype", ["float64", "bool", "complex64", "bfloat16", "int4"])
def test_resharding_and_gathering_are_exact(trio, dtype):
    whole = sample((7, 10), ga.ShapedArray((), dtype).dtype)

    def work(client):
        x = ga.device_put(whole, spread(client, ("p", "d")))
        for target in spread(client, "d", "p"), client.devices()[3], spread(client, None, "p", order=range(5, -1, -1)):
            x = ga.device_put(x, target, donate=True)
            assert_shards(x, whole)
        return distributed.process_allgather(x)

    for gathered in each(trio, work):
        assert_same(gathered, whole)


def test_each_processs_own_values_are_gathered_and_broadcast(trio):
    def work(client):
        own = ga.device_put(counting(2, 3) + client.process_index(), client.local_devices()[1])
        return (
            distributed.process_allgather({"own": own})["own"],
            distributed.process_allgather(own, tiled=True),
            distributed.broadcast_one_to_all([own], source=2)[0],
        )

    parts = [counting(2, 3) + i for i in range(3)]
    for stacked, tiled, broadcast in each(trio, work):
        assert_same(stacked, np.stack(parts))
        assert_same(tiled, np.concatenate(parts))
        assert_same(broadcast, parts[2])


def test_what_needs_another_processs_values_refuses(trio):
    client, whole = trio[1], counting(6, 2)
    x = ga.device_put(whole, spread(client, "p"))
    assert repr(x) == "Array(<spans processes>, shape=(6, 2), dtype=float32)"
    assert x.block_until_ready().addressable_data(-1).device == client.local_devices()[1]
    for use in np.asarray, ga.device_get, pickle.dumps, ga.Array.tolist:
        with pytest.raises(ValueError, match="lies only in other processes, such as process 0"):
            use(x)
    for run in ga.jit(lambda x: x), lambda x: ga.compile(doubling("6x2xf32"), client.devices()):
        with pytest.raises(ga.XlaRuntimeError, match="UNIMPLEMENTED: the cpu plugin has no collectives across proc"):
            run(x)
    words = np.array(["a", "b", "c"], np.dtypes.StringDType())
    with pytest.raises(TypeError, match="strings cannot leave"):
        ga.device_put(words, spread(client, "p"))
    own = [ga.device_put(words[:1], device) for device in client.local_devices()]
    with pytest.raises(TypeError, match="strings cannot leave"):
        ga.make_array_from_single_device_arrays((3,), spread(client, "p"), own)

    replicated = ga.device_put(whole, spread(client))
    assert_same(np.asarray(replicated), whole)
    assert "[ 2.,  3.]" in repr(replicated)
    assert_same(np.asarray(ga.jit(lambda x: x)(x.addressable_data(0))), whole[2:4])


def test_a_received_array_can_be_used_before_it_arrives(trio):
    sender, receiver = trio[0], trio[2]
    source, target = sender.devices()[1], sender.devices()[5]
    (pending,) = distributed.receive(
        [ga.ShapeDtypeStruct((4,), np.float32)], [receiver.devices()[1]], [9], device=receiver.devices()[5]
    )
    (doubled,) = ga.compile(doubling(), [receiver.devices()[5]])(pending)
    assert not doubled.is_ready()
    (token,) = distributed.send([ga.device_put(counting(4), source)], [target], [9])
    token.block_until_ready()
    assert_same(np.asarray(doubled), 2 * counting(4))


def test_transfers_check_their_arguments(trio):
    client = trio[0]
    x, (_, near, far, *_) = ga.device_put(counting(4), client.devices()[0]), client.devices()
    for kind, message, call in [
        (ValueError, "got 1 arrays, 2 destinations and 1 keys", lambda: distributed.send([x], [far, far], [0])),
        (ValueError, "got 1 shapes, 1 sources and 2 keys", lambda: distributed.receive([x], [far], [0, 1])),
        (ValueError, "destination of array 0 is cpu:1, which this", lambda: distributed.send([x], [near], [0])),
        (ValueError, "source of array 0 is cpu:1, which this", lambda: distributed.receive([x], [near], [0])),
        (ValueError, "another client", lambda: distributed.send([x], [trio[1].devices()[2]], [0])),
        (ValueError, "belongs to process 1", lambda: distributed.make_receive_buffers([x], far)),
        (ValueError, "only this process's devices", lambda: distributed.make_receive_buffers([x])),
        (ValueError, "not a descriptor", lambda: distributed.copy_to_remote_device(x, b"GOARRAYD1{")),
        (ValueError, "positive number of seconds", lambda: distributed.send([x], [far], [0], timeout=0)),
        (TypeError, "want a list", lambda: distributed.send(x, far, 0)),
        (TypeError, "want an Array", lambda: distributed.send([counting(4)], [far], [0])),
        (TypeError, "a key is 'a'", lambda: distributed.send([x], [far], ["a"])),
        (TypeError, "want a ShapeDtypeStruct", lambda: distributed.receive([(4,)], [far], [0])),
        (TypeError, "want a Job", lambda: ga.Client(group=3)),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_a_global_array_describes_the_shards_of_other_processes(trio):
    whole = counting(7, 2)
    for client in trio:
        x = ga.device_put(whole, spread(client, "p"))
        assert x.sharding.mesh.local_devices == client.local_devices()
        assert x.on_device_size_in_bytes() == 2 * whole.nbytes
        shards = x.global_shards
        assert [(s.device, s.index[0].stop, s.replica_id) for s in shards] == list(
            zip(client.devices(), [3, 3, 6, 6, 7, 7], [0, 1] * 3, strict=True)
        )
        assert [s.device for s in shards if s.data is not None] == client.local_devices()
        assert_shards(x, whole)
    elsewhere = ga.make_array_from_process_local_data(client.devices()[0], whole)
    assert (elsewhere.on_device_size_in_bytes(), elsewhere.global_shards[0].data) == (whole.nbytes, None)
