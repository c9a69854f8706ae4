"""Sends to the host and receives from it."""

import contextlib

import numpy as np
import pytest
from support import assert_same, counting

import goarray as ga
from goarray import ffi, stablehlo as hlo

PAIR = np.array([2, 3], np.float32)


def send_then_receive(*callbacks, platform=None, **options):
    b = hlo.Builder()
    token = hlo.send(b.parameter(PAIR), b.token, 1, platform=platform)
    y, _ = hlo.recv(PAIR, token, 2, platform=platform)
    return b.compile([y], host_callbacks=callbacks, **options)


def test_chunks_go_both_ways(client):
    chunks, streams = [], []

    def fill(stream):
        streams.append(stream)
        stream.add_chunk(np.float32(5))
        assert (stream.current_bytes, stream.total_bytes, stream.granule_size, stream.device_id) == (4, 8, 1, 2)
        stream.add_chunk(np.float32(6).tobytes())

    run = send_then_receive(ffi.SendCallback(1, chunks.append), ffi.RecvCallback(2, fill), devices=ga.devices()[2])
    assert run(PAIR)[0].tolist() == [5, 6]
    (chunk,) = chunks
    assert_same(chunk.data.view(np.float32), PAIR)
    assert (chunk.total_bytes, chunk.done, chunk.device_id) == (8, True, 2)
    with pytest.raises(ValueError, match="has returned"):
        streams[0].add_chunk(b"")


def test_a_failing_send_and_failing_receives(client, handle_count):
    def overflow_quietly(stream):
        with contextlib.suppress(ValueError):
            stream.add_chunk(np.zeros(10, np.float32))

    send = receive = None
    run = send_then_receive(ffi.SendCallback(1, lambda c: send(c)), ffi.RecvCallback(2, lambda s: receive(s)))
    with pytest.raises(TypeError):
        run(PAIR)
    for send, receive, error, message in [  # noqa: B007
        (lambda chunk: 1 / 0, pytest.fail, ZeroDivisionError, "division"),
        (id, lambda stream: {}["key"], KeyError, "key"),
        (id, overflow_quietly, ValueError, "channel 2: .*40 bytes would overflow a value of 8, of which 0"),
        (id, id, ValueError, "after adding 0 bytes; want all 8"),
        (id, lambda stream: stream.add_chunk([1.0, 2.0]), TypeError, "a list is not an array"),
    ]:
        with pytest.raises(error, match=message):
            run(PAIR)
    receive = lambda stream: stream.add_chunk(PAIR[::-1])  # noqa: E731
    before = handle_count()
    assert run(PAIR)[0].tolist() == [3, 2]
    assert handle_count() == before


def test_a_function_over_channels_on_eight_devices(client):
    run = send_then_receive(ffi.ChannelCallback(lambda x: x[::-1] * 2, {1: PAIR}, {2: PAIR}), num_replicas=8)
    assert_same(run(counting(8, 2))[0], counting(8, 2)[:, ::-1] * 2)


def test_several_channels_beside_an_indexed_callback():
    b, small, sent = hlo.Builder(), ga.ShapeDtypeStruct((3,), "int4"), []
    (x,) = hlo.emit_callback(b, np.negative, [b.parameter(PAIR)], [PAIR])
    n, token = hlo.recv(small, b.token, 9)
    token = hlo.send(x, hlo.send(n, token, 4), 3)
    total, token = hlo.recv(np.float32(0), token, 5)
    last, token = hlo.recv(np.int32(0), token, 6)
    hlo.send(total, token, 7)
    callbacks = [
        ffi.ChannelCallback(lambda: np.array([1, -2, 7], small.dtype), results={9: small}),
        ffi.ChannelCallback(lambda x, n: (x.sum(), int(n[1])), {3: PAIR, 4: small}, {5: total, 6: last}),
        ffi.ChannelCallback(sent.append, {7: total}),
    ]
    assert b.compile([last], host_callbacks=callbacks)(PAIR)[0].item() == -2
    assert sent == [-5]


def test_bad_channels():
    with pytest.raises(ValueError, match="the channel is 0"):
        ffi.SendCallback(0, print)
    with pytest.raises(TypeError, match="want a dict from channels"):
        ffi.ChannelCallback(print, [PAIR])
    with pytest.raises(ValueError, match="channel of an earlier one"):
        send_then_receive(ffi.SendCallback(1, print), ffi.SendCallback(1, print))
    with pytest.raises(ga.XlaRuntimeError, match="receives on channel 2, which has no host callback"):
        send_then_receive(ffi.SendCallback(1, id))(PAIR)
    b = hlo.Builder()
    with pytest.raises(TypeError, match="want an array and a token"):
        hlo.send(b.token, b.token, 1)


def test_the_cpu_refuses_the_operations_themselves_by_name():
    with pytest.raises(ga.XlaRuntimeError, match="`send` is not supported"):
        send_then_receive(platform="cuda")
