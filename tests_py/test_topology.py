import ml_dtypes
import numpy as np
import pytest
from support import assert_same, counting, doubling, tiled

import goarray as ga


def test_descriptions_and_lookups(cpu):
    for device in cpu.devices():
        described = device.description
        assert (described.id, described.device_kind, described.name) == (device.id, "cpu", repr(device))
        assert (described.process_index, described.attributes, str(device.id) in described.debug_string) == (
            0,
            {},
            True,
        )
        assert cpu.lookup_device(device.id) is cpu.device_from_local_hardware_id(device.local_hardware_id) is device
    for lookup in (cpu.lookup_device, cpu.device_from_local_hardware_id):
        with pytest.raises(ValueError, match=r"id 8; want one of \[0, 1"):
            lookup(8)
        with pytest.raises(TypeError, match="want an integer"):
            lookup("0")
    assert tuple(cpu.plugin_attributes()["stablehlo_current_version"]) == cpu.stablehlo_version


def test_memories_have_distinct_ids(cpu):
    memories = [memory for device in cpu.devices() for memory in device.addressable_memories()]
    assert len({memory.id for memory in memories}) == len(memories) == 24
    assert all(device.default_memory() == device.memory("device") for device in cpu.devices())


def test_default_assignments(cpu):
    def ids(*counts):
        return [[device.id for device in row] for row in cpu.get_default_device_assignment(*counts)]

    assert (ids(3), ids(3, 2)) == ([[0], [1], [2]], [[0, 1], [2, 3], [4, 5]])
    for counts in [(0, 1), (1, -1), (3, 3), (2**30, 2**30), (None, 1)]:
        with pytest.raises(ValueError, match="want"):
            ids(*counts)


def test_the_topology_of_a_client(cpu):
    topology = cpu.topology()
    assert (topology.platform, topology.attributes, repr(topology)) == ("cpu", {}, "<Topology of 8 cpu devices>")
    assert topology.devices == tuple(device.description for device in cpu.devices())
    assert_same(ga.deserialize_executable(topology.compile(doubling()))(counting(4))[0], 2 * counting(4))


def test_compiling_for_devices_that_are_elsewhere(cpu):
    eighths = tiled("{devices=[8]<=[8]}")
    with ga.Client("cpu", device_count=1) as small:
        topology = small.deserialize_topology(cpu.topology().serialize())
        assert topology.devices == small.create_topology(options={"cpu_device_count": 8}).devices
        data = topology.compile(doubling("16xf32", eighths), num_partitions=8)
        with pytest.raises(ValueError, match=r"needs 9 devices .* the topology has 8"):
            topology.compile(doubling(), num_replicas=9)
        with pytest.raises(ValueError, match="has no device 1"):
            ga.deserialize_executable(data, client=small)
    with pytest.raises(RuntimeError, match="closed"):
        topology.serialize()
    (y,) = ga.deserialize_executable(data, client=cpu)(counting(16))
    assert y.addressable_data(7).tolist() == [28, 30]


def test_bad_topologies(cpu):
    data = cpu.topology().serialize()
    for bad in (b"", b"junk", data[:-3], data + b'"\x06+other'):
        with pytest.raises(ValueError, match="not a topology"):
            cpu.deserialize_topology(bad)
    for error, name, options in [
        (ValueError, "2x2", {"cpu_device_count": 4}),
        (ValueError, "", None),
        (ValueError, "", {"cpu_device_count": 0}),
        (TypeError, "", {"cpu_device_count": "4"}),
        (TypeError, 4, None),
    ]:
        with pytest.raises(error, match="topology"):
            cpu.create_topology(name, options=options)


@pytest.mark.parametrize(
    "option",
    [
        {"allocator": 1},
        {"memory_fraction": "half"},
        {"preallocate": 0},
        {"should_stage_host_to_device_transfers": "true"},
        {"enable_mock_nccl": 1},
        {"mock_gpu_topology": [2, 2, 2]},
        {"num_nodes": 4.0},
        {"visible_devices": 0},
    ],
)
def test_create_options_are_checked_before_a_plugin_sees_them(option):
    with pytest.raises(TypeError, match=f"option .{next(iter(option))}. is .*; want a value of type"):
        ga.Client("cuda", options=option)


def test_the_flat_assignment_and_a_topologys_layouts(cpu):
    assert cpu.get_default_device_assignment_1d(3) == cpu.devices()[:3]
    with pytest.raises(ValueError, match="asked for 9 replicas"):
        cpu.get_default_device_assignment_1d(9)
    for topology in (cpu.topology(), cpu.create_topology(options={"cpu_device_count": 2})):
        for dtype, bits in [(np.float32, 0), (ml_dtypes.int4, 4)]:
            layout = topology.get_default_layout(dtype, (2, 3))
            assert (layout.major_to_minor, layout.sub_byte_element_size_in_bits) == ((0, 1), bits)
    with pytest.raises(ValueError, match="default_layout"):
        topology.get_default_layout(np.float32, (2**40, 2**40))
