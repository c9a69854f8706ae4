"""Executables and devices on a GPU. Each test skips without one."""

import contextlib

import numpy as np
import pytest
from support import LOOP, assert_same, counting, doubling, tiled

import goarray as ga
from goarray import stablehlo as hlo

T = "tensor<4xf32>"
PINNED = 'mhlo.memory_kind = "pinned_host"'
USER_BUFFERS = {"xla_gpu_enable_nccl_user_buffers": True}


@pytest.fixture
def start(gpus):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(ga.Client("cuda", options=options))


def mocked(start, nodes, **options):
    return start(enable_mock_nccl=True, num_nodes=nodes, **options)


def moving(to, parameter="", results=(PINNED,)):
    """Returns its argument in another memory, after any unmoved copies of it."""
    names = ", ".join(["%a"] * (len(results) - 1) + ["%b"])
    return f"""func.func @main(%a: {T} {{{parameter}}}) -> ({", ".join(f"{T} {{{r}}}" for r in results)}) {{
      %b = stablehlo.custom_call @annotate_device_placement(%a)
        {{has_side_effect = true, mhlo.frontend_attributes = {{_xla_buffer_placement = "{to}"}}}} : ({T}) -> {T}
      return {names} : {", ".join([T] * len(results))} }}"""


def test_devices_and_memories(start):
    client = start()
    memories = [memory for device in client.devices() for memory in device.addressable_memories()]
    assert len({memory.id for memory in memories}) == len(memories)
    for device in client.devices():
        attributes = device.description.attributes
        assert [memory.kind for memory in device.addressable_memories()] == ["device", "pinned_host"]
        assert attributes["coords"] == [0, 0, device.id]
        assert attributes["shared_memory_per_block_optin"] > 0
        assert attributes["numa_node"] >= 0
        assert client.device_from_local_hardware_id(device.local_hardware_id) is device


@pytest.mark.parametrize(
    "options",
    [{"should_stage_host_to_device_transfers": staged} for staged in (True, False)]
    + [{"allocator": name, "memory_fraction": 0.1} for name in ("bfc", "platform", "cuda_async")],
)
def test_allocators_and_staging(start, options):
    assert_same(ga.device_put(counting(1024), start(**options).devices()[0]), counting(1024))


def test_mock_nodes_are_partitions(start, gpus):
    devices = mocked(start, 4).topology().devices
    assert [device.process_index for device in devices] == [i // gpus for i in range(4 * gpus)]


def test_a_mock_topology(start, gpus):
    client = mocked(start, 8, mock_gpu_topology=f"2x4x{gpus}")
    topology = client.topology()
    assert [device.process_index for device in topology.devices] == [i // gpus for i in range(8 * gpus)]
    again = client.deserialize_topology(topology.serialize())
    assert (again.platform_version, len(again.devices)) == (topology.platform_version, 8 * gpus)
    assert topology.compile(doubling("16xf32", tiled("{devices=[8]<=[8]}")), num_partitions=8).startswith(b"GOARRAYX")
    with pytest.raises(ga.XlaRuntimeError):
        mocked(start, 16, mock_gpu_topology="2x4")


def test_compiling_for_the_own_topology(start):
    client = start()
    run = ga.deserialize_executable(client.topology().compile(doubling()), client=client)
    (y,), seconds = run.timed(counting(4))
    assert_same(y, 2 * counting(4))
    assert seconds > 0
    assert run.size_of_generated_code_in_bytes() > 0


@pytest.mark.parametrize(("results", "kinds"), [([PINNED], ["pinned_host"]), (["", PINNED], ["device", "pinned_host"])])
def test_results_in_pinned_memory(start, results, kinds):
    run = ga.compile(moving("pinned_host", results=results), client=start())
    assert (run.get_output_memory_kinds(), run.memory_analysis().host_output_size_in_bytes) == ([kinds], 16)
    assert "S(5)" in run.as_text()
    for y, kind in zip(run(counting(4)), kinds, strict=True):
        assert y.sharding.memory_kind == kind
        assert_same(y, counting(4))


def test_a_parameter_in_pinned_memory(start):
    run = ga.compile(moving("device", PINNED, [""]), client=start())
    assert [port.sharding.memory_kind for port in run.parameters + run.results] == ["pinned_host", "device"]
    assert_same(run(counting(4))[0], counting(4))


def test_a_pinned_result_takes_a_propagated_sharding(start, gpus):
    if gpus < 2:
        pytest.skip("needs two GPUs")
    run = ga.compile(moving("pinned_host", tiled("{devices=[2]<=[2]}")), client=start(), num_partitions=2)
    assert (run.results[0].sharding.memory_kind, run.results[0].sharding.shard_shape((4,))) == ("pinned_host", (2,))


@pytest.mark.parametrize("others", [0, 2, 31])
def test_collective_memory_counts_as_the_devices(start, others):
    types = ", ".join([T] * (1 + others))
    program = f"""func.func @main(%a: {T}) -> ({types}) {{
      %s = "stablehlo.all_reduce"(%a) ({{
        ^bb0(%x: tensor<f32>, %y: tensor<f32>):
          %z = stablehlo.add %x, %y : tensor<f32>
          stablehlo.return %z : tensor<f32>
      }}) {{replica_groups = dense<[[0]]> : tensor<1x1xi64>}} : ({T}) -> {T}
      return %s{", %a" * others} : {types} }}"""
    run = ga.compile(program, client=start(), compiler_options=USER_BUFFERS)
    memory = run.memory_analysis()
    assert run.get_output_memory_kinds() == [["device"] * (1 + others)]
    assert (memory.output_size_in_bytes, memory.host_output_size_in_bytes) == (
        (16 + 8 * bool(others)) * (1 + others),
        0,
    )
    assert_same(run(counting(4)), np.tile(counting(4), (1 + others, 1)))


@pytest.mark.parametrize("platform", [None, "cuda"], ids=["custom calls", "the plugin's own"])
def test_send_and_receive(gpu, platform):
    pair, b = counting(2), hlo.Builder()
    token = hlo.send(b.parameter(pair), b.token, 1, platform=platform)
    y, _ = hlo.recv(pair, token, 2, platform=platform)
    reverse = ga.ffi.ChannelCallback(lambda x: x[::-1] * 2, {1: pair}, {2: pair})
    assert b.compile([y], host_callbacks=[reverse], client=gpu)(pair)[0].tolist() == [2, 0]


def test_a_long_loop_is_launched_in_the_background(gpu):
    (y,) = ga.compile(LOOP, client=gpu)(np.int64(50_000))
    assert not y.is_ready()
    y.block_until_ready()
