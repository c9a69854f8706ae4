"""The computation client's programs, waits, metrics and traces."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from computation_support import ALL, COLUMNS, MANUAL, REPLICATED, ROWS, cc, each_shard, read, summing  # noqa: F401
from support import DONATED, FAILS_LATER, ROOT, assert_same, counting, doubling, run_process, tiled

import goarray as ga
from goarray.computation import SPMD_DEVICE, CompileInstance, ComputationClient

# ruff: noqa: F811


def test_a_program_for_one_device_runs_on_any(cc):
    (double,) = cc.compile([doubling(parameter=DONATED)])
    assert double.devices == ("CPU:0",)
    for device in ("CPU:0", "CPU:5", "CPU:5"):
        (x,) = cc.transfer_to_device([counting(4)], device)
        with pytest.raises(ValueError, match=f"argument 0 is on {device}; want it on CPU:1"):
            cc.execute_computation(double, [x], "CPU:1")
        with pytest.raises(TypeError, match="takes 1"):
            cc.execute_computation(double, [x, x])
        (y,) = cc.execute_computation(double, [x])
        assert (y.device, x.has_value()) == (device, False)
        assert_same(read(cc, y), 2 * counting(4))
    double.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        cc.execute_computation(double, [y])


def test_an_executable_outlives_its_computation(cc):
    executable = cc.compile([doubling()])[0].executable
    assert_same(np.asarray(executable(counting(4))[0]), 2 * counting(4))


def test_a_sharded_program_runs_on_the_virtual_device(cc):
    text, x = doubling("8x8xf32", parameter=tiled(ROWS)), counting(8, 8)
    free, gathered = cc.compile(
        [
            CompileInstance(text, is_sharded=True, parameter_is_tupled_arguments=True),
            CompileInstance(text, [SPMD_DEVICE], allow_spmd_sharding_propagation_to_output=False),
        ]
    )
    rows, columns, manual, single = cc.transfer_to_device([x] * 4, shardings=[ROWS, COLUMNS, MANUAL, None])
    for program, sharding in [
        (free, ROWS),
        (gathered, REPLICATED),
        (cc.deserialize_computation(free.serialize()), ROWS),
    ]:
        (y,) = cc.execute_replicated(program, [rows])
        assert (program.devices, y.device, str(y.sharding)) == ((SPMD_DEVICE,), SPMD_DEVICE, sharding)
        assert_same(read(cc, y), 2 * x)
    for bad, message in [(columns, "the program takes"), (manual, "each replica"), (single, "want sharded data")]:
        with pytest.raises(ValueError, match=message):
            cc.execute_replicated(free, [bad])
    with pytest.raises(ValueError, match="execute it replicated"):
        cc.execute_computation(free, [single])


def test_replicas_run_together_and_update_in_place(cc):
    (total,) = cc.compile([CompileInstance(summing(8, DONATED), ALL)])
    x, wrong = cc.transfer_to_device([counting(16), counting(8)], shardings="{devices=[8]<=[8]}")
    with pytest.raises(TypeError, match=r"a replica gets float32\[1\]; the program takes float32\[2\]"):
        cc.execute_replicated(total, [wrong])
    x = cc.execute_replicated(total, [x])[0]
    cc.wait_device_ops()
    address = cc.get_data_shard(x, 3).unsafe_buffer_pointer()
    y, ids = cc.execute_replicated(total, [x])
    assert (x.has_value(), y.shape, str(y.sharding)) == (False, (2,), MANUAL)
    assert each_shard(cc, y) == [[8 * 56, 8 * 64]] * 8
    assert each_shard(cc, ids) == list(range(8))
    assert cc.get_data_shard(y, 3).unsafe_buffer_pointer() == address


def test_replicas_follow_the_replication_devices(cc):
    cc.set_replication_devices(["CPU:5", "CPU:2"])
    (total,) = cc.compile([summing(2, DONATED)])
    assert total.devices == ("CPU:5", "CPU:2")
    x = cc.transfer_shards_to_device(list(counting(2, 2)), (2,), MANUAL, total.devices)
    y, ids = cc.execute_replicated(total, [x])
    assert (each_shard(cc, y), each_shard(cc, ids)) == ([[2, 4]] * 2, [1, 0])
    total.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        cc.execute_replicated(total, [y])
    assert each_shard(cc, y) == [[2, 4]] * 2


def test_each_thread_may_start_its_own_replica(cc):
    (total,) = cc.compile([CompileInstance(summing(4, DONATED), ALL[:4])])

    def replica(i):
        (x,) = cc.transfer_to_device([np.float32([i, 1])], ALL[i])
        for _ in range(3):
            x, number = cc.execute_computation(total, [x])
        return x.device, read(cc, x).tolist(), int(read(cc, number))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(replica, range(4))) == [(ALL[i], [96, 64], i) for i in range(4)]


def test_a_replica_that_is_never_started_is_named(client):
    cc = ComputationClient(client, replica_timeout=0.05)
    (total,) = cc.compile([CompileInstance(summing(2), ALL[:2])])
    x, outside = cc.transfer_to_device([counting(2)] * 2, ["CPU:0", "CPU:7"])
    with pytest.raises(ValueError, match="no replica on CPU:7"):
        cc.execute_computation(total, [outside])
    y, _ = cc.execute_computation(total, [x])
    for wait in (lambda: read(cc, y), cc.wait_device_ops):
        with pytest.raises(ga.XlaRuntimeError, match=r"\[CPU:1\] were not started"):
            wait()


def test_a_batch_that_fails_to_compile_keeps_nothing(cc, client):
    before = client.stats()["executables"]
    for bad, error, message in [
        ("func.func @main() { junk }", ga.XlaRuntimeError, "program 1"),
        (CompileInstance(doubling(), ["CPU:0"], is_sharded=True), ValueError, "all in their order"),
        (CompileInstance(doubling(), use_auto_spmd_partitioning=True), ValueError, "want a sharded one"),
        (
            CompileInstance(doubling(), is_sharded=True, use_auto_spmd_partitioning=True),
            ga.XlaRuntimeError,
            "automatic",
        ),
        (CompileInstance(doubling(), eager_mode=1), TypeError, "eager_mode"),
    ]:
        with pytest.raises(error, match=message):
            cc.compile([doubling(), bad])
    assert client.stats()["executables"] == before


def test_custom_options_reach_the_compiler_and_the_hash(cpu):
    cc = ComputationClient(cpu)
    plain = cc.hash_compilation_env()
    assert plain == ComputationClient(cpu).hash_compilation_env()
    with ga.Client("cpu", device_count=2) as fewer:
        assert plain != ComputationClient(fewer).hash_compilation_env()
    cc.set_custom_compile_options({"xla_no_such_flag": "true"})
    assert cc.hash_compilation_env() != plain
    with pytest.raises(ga.XlaRuntimeError, match="xla_no_such_flag"):
        cc.compile([doubling()])
    cc.set_custom_compile_options({"xla_cpu_enable_fast_math": "True"})
    fast, exact = cc.compile(
        [doubling(), CompileInstance(doubling(), compiler_options={"xla_cpu_enable_fast_math": False})]
    )
    assert fast.executable.fingerprint != exact.executable.fingerprint
    cc.set_custom_compile_options(None)
    assert cc.hash_compilation_env() == plain


def test_a_failed_deserialization_raises(cc):
    code = cc.compile([doubling()])[0].serialize()
    assert cc.deserialize_computation(code, ["CPU:4"]).devices == ("CPU:4",)
    for bad in (b"", code[:-1], code[:100] + b"?" + code[101:]):
        with pytest.raises(ValueError, match="load computation"):
            cc.deserialize_computation(bad)
    partial = ga.compile(doubling(parameter=tiled("{devices=[2]<=[2]}")), cc.runtime.devices()[:2])
    with pytest.raises(ValueError, match="on all devices"):
        cc.deserialize_computation(partial.serialize())


def test_a_wait_covers_only_its_devices_and_yields_to_a_signal(cc, client):
    def interrupt(*_):
        raise InterruptedError

    (double,) = cc.compile([doubling()])
    manager = ga.TransferManager([counting(4)], client.devices()[1])
    (y,) = cc.execute_computation(double, [cc.create_data(manager.arrays[0])])
    cc.wait_device_ops(["CPU:0", "CPU:2"])
    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        for devices in (["CPU:1"], [SPMD_DEVICE], None):
            signal.setitimer(signal.ITIMER_REAL, 0.03)
            with pytest.raises(InterruptedError):
                cc.wait_device_ops(devices)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert "ExecuteTime" not in cc.metrics.snapshot()
    manager.transfer(0, counting(4))
    cc.wait_device_ops(["CPU:1"])
    assert y.to_array().is_ready()
    assert cc.metrics.snapshot()["ExecuteTime"].total >= 0.09


def test_a_wait_raises_a_failure_once(cc):
    (fails,) = cc.compile([FAILS_LATER])
    cc.execute_computation(fails, cc.transfer_to_device([np.float32(1)]))
    cc.wait_device_ops(["CPU:1"])
    with pytest.raises(ga.XlaRuntimeError, match="wait for devices"):
        cc.wait_device_ops()
    cc.wait_device_ops()


def test_metrics_count_the_work(cc):
    lazy, eager = cc.compile([doubling(), CompileInstance(doubling(), eager_mode=True)])
    data = cc.transfer_to_device([counting(4), counting(512)])
    for program in (lazy, lazy, eager):
        read(cc, cc.execute_computation(program, data[:1])[0])
    cc.wait_device_ops()
    assert cc.metrics.counters() == {"CreateCompileHandles": 2, "CreateDataHandles": 5}
    metrics = cc.metrics.snapshot()
    assert {name: metric.count for name, metric in metrics.items()} == {
        "CompileTime": 1,
        "EagerOpCompileTime": 1,
        "ExecuteTime": 2,
        "EagerOpExecuteTime": 1,
        "TransferToDeviceTime": 1,
        "OutboundData": 1,
        "TransferFromDeviceTime": 3,
        "InboundData": 3,
    }
    assert (metrics["OutboundData"].total, metrics["InboundData"].total) == (2064, 48)
    assert "OutboundData 1 2 KiB" in " ".join(cc.metrics.report().split())
    cc.metrics.reset()
    cc.metrics.add("Steps", 3)
    for n in range(1, 101):
        cc.metrics.add_sample("Loss", n)
    assert cc.metrics.counters() == {"Steps": 3}
    assert cc.metrics.snapshot() == {"Loss": ga.computation.Metric("", 100, 5050, 1, 100, 50, 90, 99)}
    for value, unit in [(np.nan, ""), (1, "bytes"), (1, "miles")]:
        with pytest.raises(ValueError, match="add sample"):
            cc.metrics.add_sample("Loss", value, unit)


def spans_of(path):
    """Check what the Trace Event Format demands, and return (name, begin, end) of each span."""
    spans, begun, stacks = [], {}, {}
    for event in json.loads(path.read_text())["traceEvents"]:
        assert {"name", "ph", "ts", "pid", "tid"} <= event.keys()
        if event["ph"] == "X":
            end = event["ts"] + event["dur"]
            stack = stacks[event["tid"]] = [t for t in stacks.get(event["tid"], []) if t > event["ts"] + 1e-4]
            assert all(end <= t + 1e-4 for t in stack)
            stack.append(end)
            spans.append((event["name"], event["ts"], end))
        elif event["ph"] == "b":
            begun[event["cat"], event["id"]] = event["ts"]
        elif event["ph"] == "e":
            spans.append((event["name"], begun.pop((event["cat"], event["id"])), event["ts"]))
    assert not begun
    assert all(0 <= begin <= end for _, begin, end in spans)
    return spans


def test_a_trace_has_calls_operations_and_own_spans(cpu, tmp_path):
    cc, path = ComputationClient(cpu), tmp_path / "trace.json"
    (double,) = cc.compile([doubling()])
    with cc.trace(path), cc.span('step "é"', timed=True):
        cc.execute_computation(double, cc.transfer_to_device([counting(4)], "CPU:3"))
        cc.wait_device_ops()
        with pytest.raises(ValueError, match="stop it first"):
            cc.start_trace()
        with pytest.raises(FileNotFoundError):
            cc.stop_trace(tmp_path / "absent" / "trace.json")
    names = {name for name, _, _ in spans_of(path)} - {"CPU:3 TransferToDevice"}
    assert names == {'step "é"', "TransferToDevice", "ExecuteComputation", "CPU:3 ExecuteComputation", "WaitDeviceOps"}
    assert cc.metrics.snapshot()['step "é"'].unit == "seconds"
    with pytest.raises(ValueError, match="start one first"):
        cc.stop_trace(path)


def test_data_parallel_training_matches_one_device(tmp_path):
    path = tmp_path / "trace.json"
    assert "matches one device" in run_process(ROOT / "examples" / "data_parallel.py", path).stdout
    assert sum(name == "SPMD:0 ExecuteReplicated" for name, _, _ in spans_of(path)) == 100


def test_a_program_with_collectives_and_no_devices_gets_its_replicas(cc):
    declared = summing(2).replace("@summing", "@summing attributes {mhlo.num_replicas = 2 : i32}")
    everywhere, pair, alone = cc.compile([summing(8), declared, summing(1)])
    assert [list(program.devices) for program in (everywhere, pair, alone)] == [ALL, ALL[:2], ALL[:1]]
    with pytest.raises(ga.XlaRuntimeError, match=r"since it names no devices.*but found 3"):
        cc.compile([summing(3)])
    ones = cc.transfer_to_device([np.ones(2, "f")], shardings=REPLICATED)
    assert each_shard(cc, cc.execute_replicated(everywhere, ones)[0]) == [[8, 8]] * 8
    with pytest.raises(ValueError, match=r"argument 0 has shards on \[CPU:0 .* CPU:7\]; want them on \[CPU:0 CPU:1\]"):
        cc.execute_replicated(pair, ones)


def test_a_deleted_executable_takes_no_donation(cc):
    (total,) = cc.compile([CompileInstance(summing(2, DONATED), ALL[:2])])
    (x,) = cc.transfer_to_device([counting(2)])
    total.executable.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        cc.execute_computation(total, [x])
    assert_same(read(cc, x), counting(2))


def test_a_wait_reports_a_copy_that_failed_at_once(client):
    cc = ComputationClient(client, replica_timeout=0.001)
    (total,) = cc.compile([CompileInstance(summing(2), ALL[:2])])
    failed, _ = cc.execute_computation(total, cc.transfer_to_device([counting(2)]))
    for device in ("CPU:0", "CPU:1"):
        with pytest.raises(ga.XlaRuntimeError, match="not started"):
            cc.wait_device_ops()
        cc.copy_to_device(failed, device)
    with pytest.raises(ga.XlaRuntimeError, match="not started"):
        cc.wait_device_ops(["CPU:1"])


def test_samples_cannot_spoil_the_metrics(cc):
    with pytest.raises(ValueError, match='want "bytes", which OutboundData has'):
        cc.metrics.add_sample("OutboundData", 5)
    cc.transfer_to_device([counting(2)])
    for _ in range(2):
        cc.metrics.add_sample("loss", 1e308)
    metrics = cc.metrics.snapshot()
    assert (metrics["OutboundData"].total, metrics["loss"].total) == (8, np.finfo(float).max)


def test_an_empty_path_does_not_discard_a_trace(cc, tmp_path):
    with pytest.raises(ValueError, match="trace: the path is empty"), cc.trace(""):
        pass
    with cc.trace(tmp_path / "trace.json"), pytest.raises(ValueError, match="stop_trace: the path is empty"):
        cc.stop_trace("")
    assert (tmp_path / "trace.json").exists()


# Adds the replica's number to its donated argument.
NUMBERED = f"""func.func @main(%x: tensor<ui32> {{{DONATED}}}) -> tensor<ui32> {{
  %id = stablehlo.replica_id : tensor<ui32>
  %y = stablehlo.add %x, %id : tensor<ui32>
  return %y : tensor<ui32> }}"""


def test_a_replica_with_no_collective_runs_alone(client):
    cc = ComputationClient(client, replica_timeout=0.001)
    devices = ["CPU:5", "CPU:2", "CPU:7"]
    (numbered,) = cc.compile([CompileInstance(NUMBERED, devices)])
    for program in (numbered, cc.deserialize_computation(numbered.serialize())):
        for replica in (2, 0, 2):
            (x,) = cc.transfer_to_device([np.uint32(10)], devices[replica])
            (y,) = cc.execute_computation(program, [x])
            cc.wait_device_ops()
            assert (y.device, read(cc, y), x.has_value()) == (devices[replica], 10 + replica, False)
    with pytest.raises(ValueError, match="no replica on CPU:0"):
        cc.execute_computation(numbered, cc.transfer_to_device([np.uint32(0)]))
    with pytest.raises(TypeError, match=r"got uint32\[3\]; the program takes uint32\[\]"):
        cc.execute_computation(numbered, cc.transfer_to_device([np.uint32([1, 2, 3])], "CPU:2"))
    (last,) = cc.execute_computation(numbered, [y])
    numbered.delete()
    assert read(cc, last) == 14
    with pytest.raises(RuntimeError, match="deleted"):
        cc.execute_computation(numbered, [last])


def test_results_can_stay_one_tuple(cc):
    pair = "tensor<4xf32>, tensor<4xf32>"
    step = f"""func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> ({pair}) {{
      %c = stablehlo.add %a, %b : tensor<4xf32>
      return %b, %c : {pair} }}"""
    single, sharded = cc.compile(
        [CompileInstance(step, parameter_is_tupled_arguments=True), CompileInstance(step, is_sharded=True)]
    )
    for execute, program, sharding in [
        (cc.execute_computation, single, None),
        (cc.execute_replicated, sharded, "{replicated}"),
    ]:
        state = cc.transfer_to_device([counting(4)] * 2, shardings=sharding)
        for _ in range(2):
            state = execute(program, state, explode_tuple=False)
        ((b, c), alone) = cc.transfer_from_device([*state, execute(program, state)[1]])
        assert_same([b, c, alone], [counting(4) * n for n in (2, 3, 5)])
        with pytest.raises(TypeError, match="explode_tuple"):
            execute(program, state, explode_tuple=None)
