"""Raw bytes, host-buffer semantics, views of foreign memory and DMA mapping."""

import weakref

import ml_dtypes
import numpy as np
import pytest
from support import DONATED, assert_same, counting, doubling, named, placed

import goarray as ga


@pytest.mark.parametrize("kind", ["device", "pinned_host"])
def test_a_range_of_bytes_is_read_and_written(client, kind):
    values, memory = counting(256, dtype=np.int32), ga.devices()[1].memory(kind)
    raw = ga.RawBuffer(ga.device_put(values, memory))
    assert (raw.nbytes, raw.memory) == (1024, memory)
    assert (raw.read(), raw.read(5, 7), raw.read(1024)) == (values.tobytes(), values.tobytes()[5:12], b"")
    raw.write(values + 47)
    raw.write(b"\xff" * 3, 9)
    expected = values + 47
    expected.view(np.uint8)[9:12] = 255
    raw.read_into(out := np.empty(256, np.int32))
    assert_same(out, expected)
    assert_same(raw.array, expected)
    assert_same(ga.compile(doubling("256xi32"), memory.device)(ga.device_put(raw.array, memory.device))[0], 2 * out)


def test_a_write_is_in_place_when_nothing_else_reads(cpu):
    x = ga.device_put(counting(1 << 14))
    address = x.unsafe_buffer_pointer()
    ga.RawBuffer(x).write(np.float32(7), 4)
    assert (x.unsafe_buffer_pointer(), np.asarray(x)[1]) == (address, 7)


def test_a_write_changes_nothing_but_its_array(client):
    host = placed(counting(1 << 14))
    for x in (
        ga.device_put(host),
        ga.device_put(host, may_alias=True),
        ga.device_put(host, named((8,))).addressable_data(2),
    ):
        manager = ga.TransferManager([host], x.device)
        add = ga.compile(doubling("16384xf32").replace("%a: ", "%gate: tensor<16384xf32>, %a: "), x.device)
        others = [np.asarray(x), x.clone(), ga.device_put(x, ga.devices()[5]), host]
        (queued,) = add(manager.arrays[0], x)
        ga.RawBuffer(x).write(np.full(4, -1, np.float32))
        manager.transfer(0, host)
        assert np.asarray(x)[:5].tolist() == [-1, -1, -1, -1, 4]
        assert_same(queued, 2 * counting(1 << 14))
        for other in others:
            assert_same(other, counting(1 << 14))


def test_raw_bytes_are_packed_and_in_the_layout(client):
    nibbles = ga.RawBuffer(ga.device_put(np.array([1, 2, 3], ml_dtypes.int4)))
    assert nibbles.nbytes == 2
    nibbles.write(nibbles.read(0, 1), 1)
    assert np.asarray(nibbles.array).tolist() == [1, 2, 1]
    columns = ga.RawBuffer(ga.device_put(counting(2, 3, dtype=np.uint8), ga.Format(ga.Layout((1, 0)))))
    assert list(columns.read()) == [0, 3, 1, 4, 2, 5]
    columns.write(b"\x09", 1)
    assert columns.array.tolist() == [[0, 1, 2], [9, 4, 5]]


def test_raw_copies_are_checked(client):
    raw = ga.RawBuffer(ga.device_put(counting(2)))
    for error, text, call in [
        (ValueError, r"8 bytes at offset 1 are not within the 8 bytes of float32\[2\]", lambda: raw.read(1, 8)),
        (ValueError, "0 bytes at offset 9", lambda: raw.read(9)),
        (ValueError, "asked for 1099511627776 bytes", lambda: raw.read(0, 1 << 40)),
        (ValueError, "the offset is -1", lambda: raw.write(b"x", -1)),
        (ValueError, "2 bytes at offset 9223372036854775807", lambda: raw.write(b"xy", 2**63 - 1)),
        (ValueError, "read-only", lambda: raw.read_into(b"12345678")),
        (ValueError, "lies on 8 devices", lambda: ga.RawBuffer(ga.device_put(counting(8), named((8,), "x")))),
        (TypeError, "got ndarray", lambda: ga.RawBuffer(counting(2))),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert_same(raw.array, counting(2))
    raw.array.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        raw.read()


@pytest.mark.parametrize("force_copy", [False, True])
@pytest.mark.parametrize("semantics", list(ga.HostBufferSemantics))
def test_host_buffer_semantics(client, semantics, force_copy):
    host, device = placed(counting(1 << 16)), ga.devices()[2]
    x = client.buffer_from_pyval(host, device, force_copy, semantics).block_until_ready()
    shares = semantics is ga.HostBufferSemantics.ZERO_COPY and client.host_fast_paths and not force_copy
    assert (x.unsafe_buffer_pointer() == host.ctypes.data) == shares
    source = weakref.ref(host)
    del host
    assert x.device is device
    assert_same(x, counting(1 << 16))
    assert (source() is not None) == shares


def test_a_later_copy_keeps_its_source_alive_and_takes_any_strides(client):
    later = ga.HostBufferSemantics.IMMUTABLE_UNTIL_TRANSFER_COMPLETES
    arrays = [client.buffer_from_pyval((counting(512, 512) + i).T, named((8,), "x"), False, later) for i in range(8)]
    for i, x in enumerate(arrays):
        assert_same(x, (counting(512, 512) + i).T)


def test_buffer_from_pyval_keeps_the_dtype_and_checks_the_client(cpu, clients):
    ga.config.enable_x64 = False
    assert cpu.buffer_from_pyval(np.zeros(2)).dtype == np.float64
    with pytest.raises(ValueError, match="belongs to another client"):
        cpu.buffer_from_pyval(1, clients["plain"].devices()[0])


def test_a_view_of_device_memory_holds_its_owner_and_is_never_written(client):
    owner = ga.device_put(counting(4)).block_until_ready()
    address, alive = owner.unsafe_buffer_pointer(), weakref.ref(owner)
    view = ga.from_device_pointer(address, (4,), np.float32, owner.device, owner=owner, copy=False)
    assert view.unsafe_buffer_pointer() == address
    assert_same(ga.compile(doubling(parameter=DONATED))(view.clone())[0], 2 * counting(4))
    del owner
    assert_same(alive(), counting(4))
    assert_same(view, counting(4))
    with pytest.raises(ValueError, match="the address is null"):
        ga.from_device_pointer(0, (4,), np.float32, view.device, owner=None)


def test_dma_mapping(client):
    memory = np.zeros(4096, np.uint8)
    with client.dma_map(memory[:1024]):
        assert client.is_dma_mapped(memory[:1024])
        assert client.is_dma_mapped(memory[5:100])
        assert not client.is_dma_mapped(memory[5:1029])
        with pytest.raises(ValueError, match="overlap the mapping of 1024"):
            client.dma_map(memory[1000:])
        with client.dma_map(memory[1024:]):
            assert client.is_dma_mapped(memory[2000:])
    assert not client.is_dma_mapped(memory[:1024])
    with pytest.raises(ValueError, match="empty"):
        client.dma_map(b"")


def test_devices_share_one_mapping_and_it_holds_its_memory(client):
    values, staging = counting(1 << 16, dtype=np.int32), np.zeros(1 << 16, np.int32)
    mapping, alive = client.dma_map(staging), weakref.ref(staging)
    ga.RawBuffer(ga.device_put(values)).read_into(staging)
    manager = ga.TransferManager([values], ga.devices()[1])
    manager.transfer_raw(0, staging)
    copies = [*manager.arrays, ga.device_put(staging, named((8,), "x")), ga.device_put(staging[::-1])[::-1]]
    staging[:] = 0
    for x in copies:
        assert_same(x, values)
    del staging
    assert alive() is not None
    mapping.unmap()
    client.stats()
    assert alive() is None


def test_reused_memory_is_not_overwritten_under_queued_programs(client):
    run, staging, results = ga.compile(doubling("262144xi32")), np.zeros(1024, np.int32), []
    with client.dma_map(staging):
        for i in range(40):
            manager = ga.TransferManager([ga.ShapeDtypeStruct((262144,), np.int32)])
            staging[0] = i
            manager.transfer_raw(0, staging, last=True)
            results += run(manager.arrays.pop())
    assert [np.asarray(x).sum() for x in results] == list(range(0, 80, 2))


def test_capabilities_tell_in_advance(cpu):
    can = cpu.capabilities()
    assert {can[name] for name in ("memory_stats", "dma_map", "code_size", "error_arrays")} == {"runtime"}
    assert {can[name] for name in ("unpinned_host", "cost_analysis", "default_layout")} == {"plugin"}
    assert can["auto_spmd"] is None
    with pytest.raises(ga.XlaRuntimeError, match=r"UNIMPLEMENTED: the cpu plugin has no automatic SPMD"):
        ga.compile(doubling(), ga.devices(), use_auto_spmd_partitioning=True)
