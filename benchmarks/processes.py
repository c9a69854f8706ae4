"""Times sending 256 MB between two processes, against a bare loopback socket in the same two.

Each turn times both, from the receiver's request until it has all the bytes. The socket
reads into memory that it has used before, as goarray does from its pool.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import goarray as ga
from goarray import distributed

SIZE = 256 << 20
TURNS, WARM_UP = 15, 2
SMALL_ROUNDS = 200


def connect(job: distributed.Job) -> socket.socket:
    if job.process_id == 1:
        return socket.create_connection(("127.0.0.1", int(job.store.get("port"))))
    with socket.create_server(("127.0.0.1", 0)) as server:
        job.store.set("port", str(server.getsockname()[1]))
        return server.accept()[0]


def values() -> np.ndarray[Any, Any]:
    return np.arange(SIZE // 4, dtype=np.int32)


def send(link: socket.socket) -> None:
    x = ga.device_put(values())
    for _ in range(WARM_UP + TURNS):
        link.recv(1)
        link.sendall(np.asarray(x).data)
        link.recv(1)
        distributed.send([x], ga.devices()[:1], [0])[0].block_until_ready()


def receive(link: socket.socket) -> None:
    room = memoryview(bytearray(SIZE))

    def bare() -> object:
        done = 0
        while done < SIZE:
            done += link.recv_into(room[done:], 0, socket.MSG_WAITALL)
        return np.frombuffer(room, np.int32)

    def ours() -> object:
        (x,) = distributed.receive([ga.ShapeDtypeStruct((SIZE // 4,), np.int32)], ga.devices()[1:], [0])
        return x.block_until_ready()

    def timed(transfer: Callable[[], object], check: bool) -> float:
        begin = time.perf_counter()
        link.send(b"!")
        result = transfer()
        seconds = time.perf_counter() - begin
        if check and not np.array_equal(np.asarray(result), values()):
            raise SystemExit("the values are wrong")
        return seconds

    pairs = [(timed(bare, turn == 0), timed(ours, turn == 0)) for turn in range(WARM_UP + TURNS)][WARM_UP:]
    theirs, own = (SIZE / 1e9 / statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    print(f"256 MB: socket {theirs:.2f} GB/s, goarray {own:.2f} GB/s, ratio {ratio:.2f} (target 0.5)")


def small_calls(job: distributed.Job) -> None:
    own = np.zeros(1, np.float32)
    calls: dict[str, Callable[[], object]] = {
        "barrier": job.barrier,
        "process_allgather of 4 bytes": lambda: distributed.process_allgather(own),
    }
    for name, call in calls.items():
        begin = time.perf_counter()
        for _ in range(SMALL_ROUNDS):
            call()
        if job.process_id == 0:
            print(f"{name}: {(time.perf_counter() - begin) / SMALL_ROUNDS * 1e3:.2f} ms")


def main() -> None:
    if "GOARRAY_PROCESS_ID" not in os.environ:
        sys.exit(subprocess.call([sys.executable, "-m", "goarray", "launch", "-n2", "--cpu-devices=1", __file__]))
    job = distributed.initialize()
    with connect(job) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (send if job.process_id else receive)(link)
    small_calls(job)


if __name__ == "__main__":
    main()
