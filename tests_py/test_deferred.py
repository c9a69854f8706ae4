"""Transfer managers, error arrays and donation behind other work."""

import threading

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support import DONATED, DTYPES, assert_same, binary, counting, doubling, named, run_script, sample, tiled

import goarray as ga

SUM = """func.func @main(%x: tensor<8xf32> {mhlo.sharding = "{devices=[8]<=[8]}"}) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}"""


def pending(values, device=None, **options):
    manager = ga.TransferManager([values], device, **options)
    return manager, manager.arrays.pop()


@pytest.mark.parametrize("kind", ["device", "pinned_host", "unpinned_host"])
def test_arrays_are_filled_whole_or_raw_in_any_memory(client, kind):
    values = [counting(n) + 10 for n in range(5)]
    with ga.TransferManager(values, ga.devices()[1].memory(kind)) as manager:
        assert len(manager) == 5
        assert not any(x.is_ready() for x in manager.arrays)
        for i, value in enumerate(values):
            manager.transfer_raw(i, value) if i % 2 == 0 else manager.transfer(i, value)
    for x, value in zip(manager.arrays, values, strict=True):
        assert_same(x, value)
        assert (x.sharding.memory_kind, x.committed) == (kind, True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_fills_from_another_arrays_raw_bytes(client, dtype):
    values = sample((3, 7), dtype)
    manager, x = pending(values)
    manager.transfer_raw(0, ga.RawBuffer(ga.device_put(values)).read())
    assert_same(x, values)


@given(st.lists(st.tuples(st.integers(0, 40), st.binary(max_size=12)), max_size=12))
def test_pieces_of_any_size_come_in_any_order(client, pieces):
    expected, covered = bytearray(40), set()
    manager, x = pending(np.empty(5, np.float64))
    for offset, data in pieces:
        if len(covered) < 40:
            assert not x.is_ready()
            manager.transfer_raw(0, data := data[: 40 - offset], offset)
            expected[offset : offset + len(data)] = data
            covered.update(range(offset, offset + len(data)))
    if len(covered) < 40:
        manager.transfer_raw(0, b"", last=True)
    assert np.asarray(x).tobytes() == expected


def test_threads_fill_one_array(client):
    values = sample(1 << 20, np.uint8)
    manager, x = pending(values)

    def fill(first):
        for offset in range(first * 4099, values.size, 4 * 4099):
            manager.transfer_raw(0, values[offset : offset + 4099], offset)

    threads = [threading.Thread(target=fill, args=[i]) for i in range(4)]
    for thread in threads:
        thread.start()
    assert_same(x, values)
    for thread in threads:
        thread.join()


def test_programs_copies_and_reads_take_an_array_before_it_is_filled(client):
    values = counting(8)
    manager, x = pending(values)
    run, total = ga.compile(doubling("8xf32", DONATED)), ga.compile(SUM, ga.devices())
    moved, spread = ga.device_put(x, ga.devices()[3]), ga.device_put(x, named((8,), "x"))
    uneven = ga.device_put(x, named((3,), "x", devices=ga.devices()[:3]))
    (summed,) = total(spread)
    x.copy_to_host_async()
    for _ in range(100):  # more than a device queues
        (x,) = run(x)
    assert not any(a.is_ready() for a in (x, moved, spread, uneven, summed))
    assert_same(run(counting(8))[0], 2 * values)  # other work is not held up
    assert float(total(values)[0]) == 28
    manager.transfer(0, values)
    assert_same(x, values * np.float32(2**100))
    for copy in (moved, spread, uneven):
        assert_same(copy, values)
    assert float(summed) == 28


def test_an_array_is_filled_from_one_that_is_not_ready(client):
    values = counting(8)
    (first, a), (second, b) = pending(values), pending(values, named((8,), "x"))
    second.transfer(0, a)
    with pytest.raises(ValueError, match="cannot be filled from itself"):
        first.transfer(0, a)
    a.delete()
    first.transfer(0, values.astype(">f4")[::-1])
    assert_same(b, values[::-1])
    third, c = pending(np.float32(0))
    third.transfer(0, 2.5)
    assert_same(c, np.float32(2.5))


def test_donating_a_filled_array_leaves_its_source_alone(client):
    source = ga.device_put(counting(1 << 14))
    manager, x = pending(source)
    manager.transfer(0, source)
    ga.compile(doubling("16384xf32", DONATED))(x)[0].block_until_ready()
    assert_same(source, counting(1 << 14))


def test_many_arrays_are_deleted_before_they_are_filled(client):
    data = counting(8).tobytes()
    managers = [pending(counting(8), ga.devices()[0].memory("pinned_host"))[0] for _ in range(1000)]
    before = client.stats()["host_to_device"]
    for manager in managers:
        for offset in range(0, 32, 11):
            manager.transfer_raw(0, data[offset : offset + 11], offset)
    assert client.stats()["host_to_device"] - before == 32 * 1000


def test_some_arrays_fail_and_the_others_do_not(client):
    manager = ga.TransferManager([counting(4)] * 4)
    results = [ga.compile(doubling())(x)[0] for x in manager.arrays]
    called = [threading.Event() for _ in results]
    for x, event in zip(results, called, strict=True):
        x.on_ready(lambda _, event=event: event.set())
    manager.transfer(0, counting(4))
    manager.transfer_raw(1, b"half")
    manager.fail(1, OSError("the disk is gone"))
    manager.fail(2, ga.XlaRuntimeError("too late", 4))
    del manager
    assert all(event.wait(10) for event in called)
    assert_same(results[0], 2 * counting(4))
    for x, text in zip(
        results[1:],
        ["UNKNOWN: OSError: the disk is gone", "DEADLINE_EXCEEDED: too late", "ABORTED: .* before array 3 was filled"],
        strict=True,
    ):
        with pytest.raises(ga.XlaRuntimeError, match=text):
            np.asarray(x)


def test_closing_the_client_ends_a_wait_for_an_unfilled_array():
    client = ga.Client("cpu")
    manager, x = pending(counting(4), client.devices()[0])
    threading.Timer(0.05, client.close).start()
    with pytest.raises(RuntimeError, match="closed"):
        x.block_until_ready()
    with pytest.raises(RuntimeError, match="closed"):
        manager.transfer(0, counting(4))


def test_exit_with_unfilled_arrays_is_clean():
    script = """
        import goarray as ga, support
        manager = ga.TransferManager([support.counting(4)] * 2)
        manager.transfer_raw(0, b"half")
        results = [ga.compile(support.doubling())(x) for x in manager.arrays]
    """
    assert run_script(script) == ""


def test_a_refused_transfer_leaves_the_array_to_be_filled(client):
    manager, x = pending(counting(4))
    for error, text, call in [
        (TypeError, r"got float64\[4\]; want float32\[4\]", lambda: manager.transfer(0, np.zeros(4))),
        (TypeError, r"got float32\[5\]", lambda: manager.transfer(0, ga.device_put(counting(5)))),
        (ValueError, "16 bytes at offset 1 are not within the 16", lambda: manager.transfer_raw(0, counting(4), 1)),
        (ValueError, "the offset is -1", lambda: manager.transfer_raw(0, b"x", -1)),
        (ValueError, "want C-contiguous", lambda: manager.transfer_raw(0, counting(4)[::2])),
        (TypeError, "got a str", lambda: manager.transfer_raw(0, "text")),
        (IndexError, "the index is 1", lambda: manager.transfer(1, counting(4))),
        (TypeError, "the error is None", lambda: manager.fail(0, None)),
        (TypeError, "want a sequence of ShapeDtypeStruct", lambda: ga.TransferManager([(4,)])),
        (ValueError, "lies on 8 devices", lambda: pending(counting(8), named((8,), "x"))[0].transfer_raw(0, b"")),
        (ValueError, "rank", lambda: ga.TransferManager([counting(8), counting(8, 2)], named((8,), "x"))),
    ]:
        with pytest.raises(error, match=text):
            call()
    manager.transfer(0, counting(4))
    with pytest.raises(ValueError, match="already been filled"):
        manager.fail(0, "again")
    assert_same(x, counting(4))


@pytest.mark.parametrize("late", [False, True])
def test_an_error_reaches_every_copy_and_result(client, late, tmp_path):
    error = ga.XlaRuntimeError("bad input", 3)
    manager, x = pending(counting(8)) if late else (None, ga.error_array(error, (8,), np.float32))
    add = ga.compile(binary(tensor="8xf32"))
    split = ga.compile(doubling("8xf32", *[tiled("{devices=[3]<=[3]}")] * 2), ga.devices()[:3])
    dependents = [
        x,
        x.clone(),
        ga.device_put(x, ga.devices()[1]),
        ga.device_put(x, ga.devices()[0].memory("pinned_host")),
        ga.device_put(x, may_alias=False),
        ga.device_put(x, named((8,), "x")).addressable_data(5),
        add(add(counting(8), x)[0], x)[0],
        split(x)[0],
        ga.compile(SUM, ga.devices())(x)[0],
        ga.donate_after(ga.device_put(1), x),
        ga.donate_after(x.clone()),
    ]
    token = add.execute_sharded([x, x], with_tokens=True).consume_token()
    if late:
        manager.fail(0, error)
    for wait in [token.block_until_ready, lambda: ga.save(tmp_path / "x.npy", x), *(d.tolist for d in dependents)]:
        with pytest.raises(ga.XlaRuntimeError, match="bad input") as raised:
            wait()
        assert raised.value.code.name == "INVALID_ARGUMENT"
    assert_same(add(counting(8), counting(8))[0], 2 * counting(8))


def test_an_error_array_lies_where_it_is_put(client):
    for memory in ga.devices()[2].addressable_memories():
        x = ga.error_array("no values", (3, 2), np.uint32, memory)
        assert (x.shape, x.dtype, x.device, x.sharding.memory_kind) == ((3, 2), "u4", memory.device, memory.kind)
        assert x.is_ready()
        with pytest.raises(ga.XlaRuntimeError, match="INTERNAL: no values"):
            x.block_until_ready()


def test_a_donation_waits_for_other_work_and_keeps_its_memory(client):
    values = counting(1 << 14)
    x = ga.device_put(values)
    address = x.unsafe_buffer_pointer()
    (first, gate), (second, other) = pending(counting(4)), pending(counting(4))
    token = ga.compile(doubling()).execute_sharded([other], with_tokens=True).consume_token()
    later = ga.donate_after(x, gate, token)
    (doubled,) = ga.compile(doubling("16384xf32", DONATED))(later)
    assert x.is_deleted()
    first.transfer(0, counting(4))
    assert not doubled.is_ready()
    second.transfer(0, counting(4))
    assert_same(doubled, 2 * values)
    assert doubled.unsafe_buffer_pointer() == address


def test_a_refused_donation_leaves_the_array(client):
    x, gone = ga.device_put(1), ga.device_put(2)
    gone.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        ga.donate_after(x, gone)
    with pytest.raises(TypeError, match="want an Array"):
        ga.donate_after(x, 3)
    assert int(x) == 1


def test_moves_that_wait_for_calls_do_not_wait_for_their_queue(clients):
    devices = clients["plain"].devices()[:2]
    rows, columns = (named((2,), *spec, devices=devices) for spec in (["x"], [None, "x"]))
    steps = [(ga.jit(ga.numpy.negative, out_shardings=a), b) for a, b in ((rows, columns), (columns, rows))]
    manager, x = pending(counting(512, 512), rows)
    manager.transfer(0, counting(512, 512))
    for step, target in steps * 60:
        x = ga.device_put(step(x), target)
    assert_same(x, counting(512, 512))
