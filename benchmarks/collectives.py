"""Times programs across processes: sums beside bare MPI's, and a training step beside JAX's on Gloo.

All run in the same processes and take turns. A time is that of the slowest process, and the median of the turns.
Bare MPI sums into memory that it has used before. It needs the mpi extra, and JAX.
"""

import argparse
import ctypes
import functools
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxlib import _jax

import goarray as ga
from goarray import P, distributed

MPI_COMM_WORLD, MPI_FLOAT, MPI_SUM = map(ctypes.c_void_p, (0x101, 0x210, 0x21))
WARM_UP = 2

Calls = dict[str, Callable[[], object]]


def compare(job: distributed.Job, name: str, calls: Calls, turns: int, batch: int, target: str = "") -> None:
    times = np.zeros((WARM_UP + turns, len(calls)))
    for turn in times:
        for i, call in enumerate(calls.values()):
            job.barrier()
            call()  # which brings the processes closer together than the barrier does
            begin = time.perf_counter()
            for _ in range(batch):
                call()
            turn[i] = (time.perf_counter() - begin) / batch
    slowest = distributed.process_allgather(times[WARM_UP:]).max(0)
    if job.process_id == 0:
        each = ", ".join(f"{who} {1e3 * t:.3f} ms" for who, t in zip(calls, np.median(slowest, 0), strict=True))
        print(f"{name}: {each}, ratio {statistics.median(slowest[:, 0] / slowest[:, 1]):.2f} {target}", flush=True)


def sums(count: int) -> Calls:
    """Bare MPI is the library that goarray has started."""
    with open("/proc/self/maps") as maps:
        mpi = ctypes.CDLL(next(line.split()[-1] for line in maps if "libmpi_abi" in line))
    own, total = np.full(count, ga.process_index() + 1, np.float32), np.zeros(count, np.float32)
    mesh = ga.make_mesh((ga.device_count(),), "data")
    x = ga.make_array_from_process_local_data(ga.NamedSharding(mesh, P("data")), own)
    summed = ga.jit(ga.shard_map(lambda x: ga.psum(x, "data"), mesh=mesh, in_specs=P("data"), out_specs=P()))
    buffers = [ctypes.c_void_p(array.ctypes.data) for array in (own, total)]

    def bare() -> object:
        mpi.MPI_Allreduce(*buffers, len(own), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD)
        return total

    np.testing.assert_array_equal(summed(x), bare())
    return {"goarray": lambda: summed(x).block_until_ready(), "MPI": bare}


def start_jax(job: distributed.Job) -> None:
    if job.process_id == 0:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            job.store.set("jax", f"127.0.0.1:{probe.getsockname()[1]}")
    job.barrier()
    address = job.store.get("jax").decode()
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.distributed.initialize(address, job.num_processes, job.process_id, coordinator_bind_address=address)


def step(weights: list[Any], x: Any, y: Any) -> tuple[list[Any], Any]:
    def loss_of(weights: list[Any]) -> Any:
        h = x
        for w, b in weights[:-1]:
            h = jax.nn.relu(h @ w + b)
        return jnp.mean((h @ weights[-1][0] + weights[-1][1] - y) ** 2)

    loss, slopes = jax.value_and_grad(loss_of)(weights)
    return jax.tree.map(lambda w, slope: w - 0.01 * slope, weights, slopes), loss


def training(width: int, rows: int) -> Calls:
    """Four dense layers, with that many rows in each process."""
    random, shapes = np.random.default_rng(0), ([width, width], [width])
    start = [[random.normal(0, width**-0.5, s).astype(np.float32) for s in shapes] for _ in range(4)]
    batch = np.random.default_rng(ga.process_index() + 1).normal(size=(2, rows, width)).astype(np.float32)

    def placed(module: Any) -> tuple[Any, Any, list[Any]]:
        mesh = (ga.Mesh if module is ga else jax.sharding.Mesh)(module.devices(), "data")
        whole, split = (module.NamedSharding(mesh, module.P(*spec)) for spec in [(), ("data",)])
        weights = jax.tree.map(lambda w: module.make_array_from_process_local_data(whole, w, w.shape), start)
        return whole, split, [weights, *(module.make_array_from_process_local_data(split, part) for part in batch)]

    def stepping(function: Callable[..., Any], arguments: list[Any]) -> Callable[[], object]:
        def call() -> float:
            arguments[0], loss = function(*arguments)
            arguments[0][0][0].block_until_ready()
            return float(loss)

        return call

    whole, split, arguments = placed(jax)
    theirs = jax.jit(step, in_shardings=(whole, split, split), out_shardings=whole, donate_argnums=0)
    ours = ga.load_exported(jax.export.export(theirs)(*arguments).serialize())
    calls = {"goarray": stepping(ours, placed(ga)[2]), "JAX on Gloo": stepping(theirs, arguments)}
    losses = np.array([[call() for _ in range(3)] for call in calls.values()])
    np.testing.assert_allclose(losses[0], losses[1], rtol=1e-4)
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--processes", type=int, default=2)
    parser.add_argument("--megabytes", type=int, default=64, help="of the large sum")
    parser.add_argument("--width", type=int, default=1024, help="of the larger network")
    parser.add_argument("--turns", type=int, default=15)
    options = parser.parse_args()
    if "GOARRAY_PROCESS_ID" not in os.environ:
        launch = [sys.executable, "-m", "goarray", "launch", f"-n{options.processes}", "--cpu-devices=1"]
        settings = {"JAX_PLATFORMS": "cpu", "JAX_CPU_COLLECTIVES_IMPLEMENTATION": "gloo"}
        sys.exit(subprocess.call([*launch, __file__, *sys.argv[1:]], env=os.environ | settings))
    job, turns = distributed.initialize(), options.turns
    compare(job, "sum of 4 bytes", sums(1), turns, 200)
    compare(job, f"sum of {options.megabytes} MB", sums(options.megabytes << 18), turns, 3, "(target 1.2 at most)")
    start_jax(job)
    for width, rows, batch in (options.width // 8, 32, 20), (options.width, 128, 3):
        name = f"training step, 4 layers of {width}, {rows} rows in each process"
        compare(job, name, training(width, rows), turns, batch, "(target 1 at most)")


if __name__ == "__main__":
    main()
