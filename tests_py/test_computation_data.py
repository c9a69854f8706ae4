"""The computation client's devices, data and transfers."""

import pickle
import queue

import ml_dtypes
import numpy as np
import pytest
from computation_support import ALL, COLUMNS, MANUAL, REPLICATED, ROWS, cc, each_shard, read  # noqa: F401
from support import DTYPES, assert_same, counting, named, run_script, sample

import goarray as ga
from goarray.computation import SPMD_DEVICE, ComputationClient

# ruff: noqa: F811


def test_devices_have_names(cc, client):
    assert cc.all_devices() == cc.local_devices() == ALL
    assert (cc.default_device(), cc.process_index(), cc.process_count()) == ("CPU:0", 0, 1)
    assert cc.device("CPU:3") is client.devices()[3]
    assert cc.device_kind("CPU:3") == client.devices()[3].device_kind
    assert isinstance(cc.device_attributes("CPU:3"), dict)
    for name in ("CPU:8", "cpu:0", "CPU", "CPU:0\0"):
        with pytest.raises(ValueError, match="want CPU:0 to CPU:7"):
            cc.device(name)
    with pytest.raises(ValueError, match="virtual device"):
        cc.memory_info(SPMD_DEVICE)
    with pytest.raises(TypeError, match="want a name"):
        cc.memory_info(0)


def test_replication_devices_are_checked(cc):
    assert cc.replication_devices() == []
    cc.set_replication_devices(["CPU:2", "CPU:1"])
    with pytest.raises(ValueError, match="twice"):
        cc.set_replication_devices(["CPU:1", "CPU:1"])
    with pytest.raises(TypeError, match="want a list"):
        cc.set_replication_devices("CPU:1")
    assert cc.replication_devices() == ["CPU:2", "CPU:1"]


def test_pjrt_device_chooses_the_platform(cpu, monkeypatch):
    assert ComputationClient().runtime is cpu
    monkeypatch.setenv("PJRT_DEVICE", "CPU")
    assert ComputationClient().runtime is cpu
    monkeypatch.setenv("PJRT_DEVICE", "ABACUS")
    with pytest.raises(Exception, match="abacus"):
        ComputationClient()
    script = """
        import goarray as ga
        with ga.computation.ComputationClient() as client:
            kept = client.transfer_to_device([1.0])
        print(client.all_devices(), client.runtime.closed, kept[0].has_value())
    """
    assert run_script(script, PJRT_DEVICE="CPU", GOARRAY_CPU_DEVICES="2") == "['CPU:0', 'CPU:1'] True False"


def test_a_batch_makes_the_round_trip_exactly(cc):
    grid = counting(4, 6)
    values = [sample(shape, dtype) for dtype in DTYPES for shape in [(), (0, 3), (3, 5)]]
    values += [grid.T, grid[::-1, ::2], np.broadcast_to(grid[0], (3, 6))]
    devices = [ALL[i % 8] for i in range(len(values))]
    data = cc.transfer_to_device(values, devices)
    assert [(d.device, d.shape, d.dtype, d.sharding) for d in data] == [
        (device, v.shape, v.dtype, None) for device, v in zip(devices, values, strict=True)
    ]
    for got, want in zip(cc.transfer_from_device(data), values, strict=True):
        assert_same(got, want)
        assert not got.flags.writeable
    assert_same(read(cc, cc.transfer_to_device([grid.astype(">f4")])[0]), grid)
    assert cc.transfer_to_device([]) == cc.transfer_from_device([]) == []


def test_values_outlive_their_source_and_their_data(cc):
    source = counting(1 << 16)
    (data,) = cc.transfer_to_device([source])
    source[:] = 0
    values = read(cc, data)
    data.delete()
    assert_same(values, counting(1 << 16))
    with pytest.raises(RuntimeError, match=r"value 0: .* deleted"):
        read(cc, data)


def test_a_bad_batch_makes_nothing(cc, client):
    x = counting(8, 8)
    for error, message, args, options in [
        (ValueError, "value 1: there is no device", ([x, x], ["CPU:0", "CPU:9"]), {}),
        (ValueError, "2 values and 1 devices", ([x, x], ["CPU:0"]), {}),
        (ValueError, "has no sharding", ([x], SPMD_DEVICE), {}),
        (ValueError, "want sharded data on SPMD:0", ([x], "CPU:1"), {"shardings": ROWS}),
        (ValueError, "rank|dimensions|axes", ([x, x[0]],), {"shardings": ROWS}),
        (ValueError, "below 8", ([x],), {"shardings": "{maximal device=8}"}),
        (TypeError, "value 1: a str", ([x, "text"],), {}),
        (TypeError, "want a list", (x,), {}),
    ]:
        with pytest.raises(error, match=message):
            cc.transfer_to_device(*args, **options)
    assert cc.metrics.counters() == cc.metrics.snapshot() == {}


def test_a_placeholder_is_assigned_later(cc):
    x = counting(8, 8)
    slot = cc.create_data_placeholder("CPU:1", (8, 8), np.float32)
    assert (slot.has_value(), repr(slot)) == (False, "<Data float32[8 8] on CPU:1, with no value>")
    for use in (slot.to_array, slot.unsafe_buffer_pointer, lambda: read(cc, slot), lambda: slot.on_ready(print)):
        with pytest.raises(ValueError, match="placeholder"):
            use()
    good, elsewhere, other = cc.transfer_to_device([x, x, x[0]], ["CPU:1", "CPU:2", "CPU:1"])
    with pytest.raises(ValueError, match="same device"):
        slot.assign(elsewhere)
    with pytest.raises(TypeError, match="same dtype and shape"):
        slot.assign(other)
    slot.assign(good)
    slot.assign(slot)
    assert slot.unsafe_buffer_pointer() == good.unsafe_buffer_pointer()
    del good
    assert_same(read(cc, slot), x)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(slot)
    with pytest.raises(ValueError, match="this computation client"):
        read(ComputationClient(cc.runtime), slot)


def test_a_sharded_placeholder_keeps_its_sharding_unless_that_is_unknown(cc):
    (rows,) = cc.transfer_to_device([counting(8, 8)], shardings=ROWS)
    with pytest.raises(ValueError, match="same device and sharding"):
        cc.create_data_placeholder(SPMD_DEVICE, (8, 8), np.float32, COLUMNS).assign(rows)
    for sharding in (ROWS, "{unknown}"):
        slot = cc.create_data_placeholder(None, (8, 8), np.float32, sharding)
        slot.assign(rows)
        assert (slot.device, str(slot.sharding)) == (SPMD_DEVICE, ROWS)


@pytest.mark.parametrize("rows", [16, 13])
def test_shards_are_taken_and_wrapped_without_copies(cc, rows):
    x = counting(rows, 3)
    parts = [x[i : i + 2] for i in range(0, 16, 2)]
    data = cc.transfer_shards_to_device(parts, x.shape, ROWS)
    shards = cc.get_data_shards(data)
    assert [shard.device for shard in shards] == ALL
    assert each_shard(cc, data) == [part.tolist() for part in parts]
    wrapped = cc.wrap_data_shards(shards[::-1], x.shape, ROWS)
    assert cc.get_data_shard(wrapped, 5).unsafe_buffer_pointer() == shards[5].unsafe_buffer_pointer()
    assert_same(read(cc, wrapped), x)
    assert each_shard(cc, shards[1]) == [parts[1].tolist()]
    for index in (8, -1):
        with pytest.raises(ValueError, match="want 0 to 7"):
            cc.get_data_shard(data, index)
    for bad, shape, message in [(shards[:7], x.shape, "7 shards"), (shards, (32, 3), "shape"), ([data], (), "sharded")]:
        with pytest.raises(ValueError, match=message):
            cc.wrap_data_shards(bad, shape, ROWS)


def test_copying_replicating_and_resharding_keep_every_bit(cc):
    x = counting(8, 16)
    x[0, :2] = -0.0, np.nan
    rows, single = cc.transfer_to_device([x, x], shardings=[ROWS, None])
    copy, whole = cc.copy_to_device(single, "CPU:5"), cc.replicate_sharded_data(rows)
    assert (copy.device, whole.device, whole.sharding) == ("CPU:5", "CPU:0", None)
    shardings = [COLUMNS, REPLICATED, "{maximal device=3}"]
    moved = cc.reshard_data([rows] * 3, shardings)
    assert [str(data.sharding) for data in moved] == shardings
    assert [shard.shape for shard in cc.get_data_shards(moved[0])] == [(8, 2)] * 8
    assert [shard.device for shard in cc.get_data_shards(moved[2])] == ["CPU:3"]
    for values in cc.transfer_from_device([copy, whole, *moved, cc.copy_to_device(copy, "CPU:5")]):
        assert values.tobytes() == x.tobytes()
    for data, sharding, message in [(single, ROWS, "not sharded"), (rows, "{unknown}", "new sharding")]:
        with pytest.raises(ValueError, match=message):
            cc.reshard_data([data], sharding)


def test_a_failed_copy_raises(cc):
    (data,) = cc.transfer_to_device([counting(1024)])
    cc.device("CPU:1").set_memory_limit(64)
    try:
        assert cc.memory_info("CPU:1").bytes_limit == 64
        with pytest.raises(MemoryError, match="copy to device"):
            cc.copy_to_device(data, "CPU:1")
    finally:
        cc.device("CPU:1").set_memory_limit(None)
    assert_same(read(cc, data), counting(1024))


def test_values_that_differ_by_replica_are_not_taken_for_one(cc):
    data = cc.transfer_shards_to_device(list(counting(8, 1)), (1,), MANUAL)
    assert each_shard(cc, data) == counting(8, 1).tolist()
    assert read(cc, data).tolist() == read(cc, cc.replicate_sharded_data(data)).tolist() == [0]
    for use in (data.to_array, lambda: cc.reshard_data([data], REPLICATED)):
        with pytest.raises(ValueError, match="a value for each replica"):
            use()


def test_arrays_become_data_and_back(cc, client):
    x = counting(8, 2)
    data = cc.create_data(ga.device_put(x, named((8,), "x", devices=client.devices()[::-1])))
    assert each_shard(cc, data) == [[row] for row in x[::-1].tolist()]
    assert_same(np.asarray(data.to_array()), x)
    array = ga.device_put(x, client.devices()[2])
    data = cc.create_data(array)
    assert (data.device, data.to_array().unsafe_buffer_pointer()) == ("CPU:2", array.unsafe_buffer_pointer())
    with pytest.raises(ValueError, match="one device, or all 8"):
        cc.create_data(ga.device_put(x, named((2,), "x", devices=client.devices()[:2])))


def test_memory_info_follows_the_data(cc):
    before = cc.memory_info("CPU:6")
    data = cc.transfer_to_device([counting(1024)], "CPU:6")
    during = cc.memory_info("CPU:6")
    assert (during.bytes_used - before.bytes_used, during.bytes_limit) == (4096, None)
    cc.wait_device_ops()
    del data
    assert cc.memory_info("CPU:6").peak_bytes_used >= during.bytes_used


def test_a_ready_callback_gets_the_outcome(cc, client):
    outcomes = queue.SimpleQueue(), queue.SimpleQueue()
    manager = ga.TransferManager([counting(2)] * 2, client.devices()[0])
    for array, outcome in zip(manager.arrays, outcomes, strict=True):
        cc.create_data(array).on_ready(outcome.put)
    assert outcomes[0].empty()
    manager.transfer(0, counting(2))
    manager.fail(1, "no values today")
    assert outcomes[0].get(timeout=10) is None
    assert "no values today" in str(outcomes[1].get(timeout=10))


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.int4])
def test_short_shards_may_come_padded(cc, dtype):
    values, tiling = (counting(5, 3) % 7).astype(dtype), "{devices=[4,2]<=[8]}"
    padded = np.pad(values.astype(np.float32), [(0, 3), (0, 1)], constant_values=7).astype(dtype)
    shards = [padded[row : row + 2, column : column + 2] for row in (0, 2, 4, 6) for column in (0, 2)]
    shards[1] = shards[1][:, :1]  # as it is stored
    parts = cc.transfer_to_device(shards, ALL)
    for data in (
        cc.transfer_shards_to_device(shards, (5, 3), tiling),
        cc.wrap_data_shards(parts[::-1], (5, 3), tiling),
    ):
        assert_same(read(cc, data), values)
        assert [shard.shape for shard in cc.get_data_shards(data)[4:]] == [(1, 2), (1, 1), (0, 2), (0, 1)]
    assert_same(read(cc, parts[7]), shards[7])
    with pytest.raises(ValueError, match=r"has the shape \[1 2\]; want \[0 1\]"):
        cc.transfer_shards_to_device([*shards[:7], shards[7][:1]], (5, 3), tiling)
