"""What the processes of test_programs_across.py run: `python program_scripts.py NAME...`."""

import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import goarray as ga
import goarray.numpy as xp
from goarray import P, computation, distributed


def on(*spec, devices=None):
    return ga.NamedSharding(ga.Mesh(devices or ga.devices(), "d"), P(*spec))


def check(x, want, rtol=0):
    """Every shard of this process has its part of the value."""
    want = np.asarray(want)
    assert (x.shape, x.dtype) == (want.shape, want.dtype), (x, want)
    for shard in x.addressable_shards:
        got, part = np.asarray(shard.data), want[shard.index]
        if want.dtype.kind == "V" or "float8" in want.dtype.name:
            got, part = got.astype(float), part.astype(float)
        if rtol:
            np.testing.assert_allclose(got, part, rtol, rtol)
        else:
            np.testing.assert_array_equal(got, part, strict=True)


def repeat(count, function, x):
    return ga.while_loop(lambda at: at[0] < count, lambda at: (at[0] + 1, function(at[1])), (0, x))[1]


def mixed_devices():
    """In an order in which a process's devices are not next to each other, nor the processes in theirs."""
    return [ga.devices()[i] for i in np.random.default_rng(3).permutation(ga.device_count())[::-1]]


def random_programs():
    """Odd seeds are sharded, and every other one is exported by JAX. A small mesh leaves some processes out."""
    from random_programs.drawing import draw
    from random_programs.oracle import expected
    from random_programs.source import PREAMBLE, source
    from random_programs.sweep import _difference

    first, count, step = map(int, os.environ["SEEDS"].split())
    names = {"np": np}
    exec("".join(line for line in PREAMBLE.splitlines(True) if step == 2 or "jax" not in line), names)
    drawn = map(draw, range(first, 10**7, step))
    for i in range(count):
        program = next(p for p in drawn if ga.local_device_count() < math.prod(p.mesh) <= ga.device_count())
        names["devices"] = mixed_devices() if i % 2 and program.route == "jit" else ga.devices()
        if not any(d.is_addressable for d in names["devices"][: math.prod(program.mesh)]):
            continue
        text, results = source(program).replace("ga.devices()", "devices"), dict(names)
        try:
            exec(text, results)
            for x, want in zip(results["results"], expected(program), strict=True):
                shards = [(shard.index, np.array(shard.data)) for shard in x.addressable_shards]
                assert not (difference := _difference(x.shape, shards, want, False)), difference
        except Exception as error:
            raise AssertionError(f"seed {program.seed}:\n{text}") from error


def operations():
    n = ga.device_count()
    h = np.random.default_rng(0).integers(-9, 9, (2 * n + 1, n + 1)).astype(np.float32)  # uneven both ways
    x, y = ga.device_put(h, on("d")), ga.device_put(h, on(None, "d"))
    check(x + 1, h + 1)
    check(x * y, h * h)
    check(x @ x.T, h @ h.T)
    check(xp.cumsum(x, axis=0), h.cumsum(0))
    check(xp.sort(x, axis=0), np.sort(h, 0))
    check(x[::-1][1:], h[::-1][1:])
    assert (float(x.sum()), int(xp.argmax(x)), bool(xp.all(x == h))) == (h.sum(), h.argmax(), True)
    x[1] = 5
    h[1] = 5
    check(x, h)

    double = ga.jit(lambda x: 2 * x - x.mean(0).round(), donate_argnums=0)
    check(double(x), 2 * h - h.mean(0).round())
    assert x.is_deleted()
    loop = ga.jit(lambda x: ga.while_loop(lambda x: x.sum() < 1e4, lambda x: 2 * xp.roll(x, 1, 0), x))
    want = abs(h)
    while want.sum() < 1e4:
        want = 2 * np.roll(want, 1, 0)
    check(loop(ga.device_put(abs(h), on("d"))), want)

    rows = ga.device_put(np.arange(n, dtype=np.float32), on("d"))
    seen = []

    def note(x):
        seen.append(x.item())
        return x + 1

    calling = ga.shard_map(
        lambda x: ga.psum(ga.pure_callback(note, x, x), "d"), mesh=on().mesh, in_specs=P("d"), out_specs=P()
    )
    check(ga.jit(calling)(rows), np.float32([n * (n + 1) / 2]))
    assert sorted(seen) == [d.id for d in ga.local_devices()]
    square = h[: n + 1] + 50 * np.eye(n + 1, dtype=np.float32)
    check(xp.linalg.inv(ga.device_put(square, on("d"))), np.linalg.inv(square), 1e-4)

    total = ga.jit(xp.sum).lower(rows).compile().executable
    again = ga.deserialize_executable(total.serialize())
    check(again(rows)[0], np.float32(n * (n - 1) / 2))
    assert "all-reduce" in again.as_text()
    assert ga.default_client().capabilities()["collectives_across_processes"] == "runtime"


def shard_maps():
    n = ga.device_count()
    h = np.random.default_rng(1).integers(-9, 9, (2, n // 2, n, 3)).astype(np.float32)
    ring = [(i, (i + 1) % n) for i in range(n - 1)]

    def body(x):
        x = x[0, 0]
        results = (
            ga.psum(x, "a"),
            ga.pmax(x, "b"),
            ga.all_gather(x, ("a", "b"), axis=1),
            ga.psum_scatter(x, ("a", "b"), tiled=True),
            ga.all_to_all(x, ("a", "b"), 0, 0),
            ga.ppermute(x, ("a", "b"), ring),
            ga.axis_index("b"),
            # Each group leaves this loop at another time.
            repeat(ga.axis_index("b") + 1, lambda x: ga.psum(x, "a"), x),
        )
        return [y[None, None] for y in results]

    flat = h.reshape(n, n, 3)
    wanted = (
        h.sum(0, keepdims=True).repeat(2, 0),
        h.max(1, keepdims=True).repeat(n // 2, 1),
        np.broadcast_to(flat.swapaxes(0, 1), (2, n // 2, n, n, 3)),
        flat.sum(0).reshape(2, n // 2, 1, 3),
        flat.swapaxes(0, 1).reshape(h.shape),
        np.concatenate([0 * flat[:1], flat[:-1]]).reshape(h.shape),
        np.tile(np.arange(n // 2, dtype=np.int32), (2, 1)),
        h.sum(0, keepdims=True).repeat(2, 0) * 2 ** np.arange(n // 2, dtype=np.float32)[:, None, None],
    )
    for devices in ga.devices(), mixed_devices():
        mesh = ga.make_mesh((2, n // 2), ("a", "b"), devices=devices)
        mapped = ga.jit(ga.shard_map(body, mesh=mesh, in_specs=P("a", "b"), out_specs=P("a", "b")))
        for got, want in zip(mapped(h), wanted, strict=True):
            check(got, want)

    big = np.arange(n * n * (1_100_000 // n), dtype=np.int32).reshape(n * n, -1)  # a shard takes two stretches

    def moves(x):
        return ga.psum(x, "d"), ga.psum_scatter(x, "d", tiled=True), ga.all_to_all(x, "d", 0, 0), ga.all_gather(x, "d")

    specs = P(), P("d"), P("d"), P()
    got = ga.jit(ga.shard_map(moves, mesh=on(devices=mixed_devices()).mesh, in_specs=P("d"), out_specs=specs))(big)
    parts = big.reshape(n, n, -1)
    total = parts.sum(0, dtype=np.int32)
    for x, want in zip(got, (total, total, parts.swapaxes(0, 1).reshape(big.shape), parts), strict=True):
        check(x, want)


def independent_collectives():
    """Each of two devices is busy with other branches, so left to itself it would reach these in another order."""
    collectives = (
        lambda x: ga.psum(x, "d"),
        lambda x: ga.all_gather(x, "d").sum(0),
        lambda x: ga.pmax(x, "d"),
        lambda x: ga.ppermute(x, "d", [(0, 1), (1, 0)]),
    )

    def body(xs):
        late = [ga.cond((ga.axis_index("d") + k) % 2 == 0, xp.cos, lambda x: x, x) for k, x in enumerate(xs)]
        return [(collective(x), x) for collective, x in zip(collectives, late, strict=True)]

    mapped = ga.jit(ga.shard_map(body, mesh=on().mesh, in_specs=P("d"), out_specs=P("d")))
    for _ in range(3):
        results = mapped([np.zeros(1 << 21, np.float32)] * 4)
        for (x, _), want in zip(results, ([1, 1], [1, 1], [1, 1], [1, 0]), strict=True):
            check(x, np.float32(want).repeat(1 << 20))


def dtypes():
    n = ga.device_count()
    names = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128"
    narrow = "bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn int4 uint4 int2"
    kinds = [*map(np.dtype, names.split()), *(np.dtype(getattr(ml_dtypes, name)) for name in narrow.split())]
    rng, hosts = np.random.default_rng(2), []
    for dtype in kinds:
        h = rng.permuted(np.eye(n, 5) + np.eye(n, 5, 1) * (dtype.name != "int2"), axis=0).astype(dtype)
        if dtype.kind in "iu":
            h = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (n, 5), dtype)
        elif "float" in dtype.name and dtype.name != "float4_e2m1fn":
            h[-1, 0] = h[0, 1] = np.nan
        hosts.append(h * (1 + 2j) if dtype.kind == "c" else h)

    def reductions(module, x):
        ordered = [] if x.dtype.kind == "c" else [module.max(x, axis=0), module.min(x, axis=0)]
        if x.dtype.name in ("bool", "int4", "uint4", "int2"):
            return [y.astype(x.dtype) for y in (x[::-1], *ordered)]
        return [x[::-1], module.sum(x, axis=0, dtype=x.dtype), module.prod(x, axis=0, dtype=x.dtype), *ordered]

    run = ga.jit(lambda xs: [reductions(xp, x) for x in xs], out_shardings=on())
    for h, results in zip(hosts, run(ga.device_put(hosts, on("d"))), strict=True):
        with np.errstate(all="ignore"):
            for got, want in zip(results, reductions(np, h), strict=True):
                check(got, want)


def replicas(body, element, result="4", **options):
    """A program whose replicas each take a tensor<4 x element>."""
    n = ga.device_count()
    body = body.replace("ALL", f"replica_groups = dense<[{list(range(n))}]> : tensor<1x{n}xi64>")
    text = f"""module attributes {{mhlo.num_replicas = {n} : i32}} {{
      func.func @main(%x: tensor<8xT>) -> tensor<{result}xT> {{ {body} return %y : tensor<{result}xT> }} }}"""
    return ga.compile(text.replace("T>", f"{element}>"), **options)


def written_collectives():
    """Those that only a program's own text can ask for."""
    n, rng = ga.device_count(), np.random.default_rng(4)

    def reducing(name, steps, attributes="ALL", result="8"):
        return f"""%y = "stablehlo.{name}"(%x) ({{ ^bb0(%a: tensor<T>, %b: tensor<T>): {steps} : tensor<T>
            stablehlo.return %c : tensor<T> }}) {{{attributes}}} : (tensor<8xT>) -> tensor<{result}xT>"""

    h = rng.integers(0, 1000, (n, 8), np.int32)
    xor = "%c = stablehlo.xor %a, %b"
    every = "replica_groups = dense<> : tensor<0x0xi64>"
    check(replicas(reducing("all_reduce", xor, every), "i32", 8)(h)[0], np.tile(np.bitwise_xor.reduce(h), (n, 1)))
    scatter = reducing("reduce_scatter", xor, "ALL, scatter_dimension = 0 : i64", 8 // n)
    check(replicas(scatter, "i32", 8 // n)(h)[0], np.bitwise_xor.reduce(h).reshape(n, -1))
    either = """%p = stablehlo.multiply %a, %b : tensor<T>
        %s = stablehlo.add %a, %b : tensor<T>
        %c = stablehlo.subtract %s, %p"""
    chances = rng.integers(0, 3, (n, 8)) / 4
    check(replicas(reducing("all_reduce", either), "f64", 8)(chances)[0], np.tile(1 - (1 - chances).prod(0), (n, 1)))

    halves = rng.integers(-8, 8, (n, 8)).astype(np.float16) / 4
    (total,) = replicas(reducing("all_reduce", "%c = stablehlo.add %a, %b"), "f16", 8)(halves)
    check(total, np.tile(halves.sum(0), (n, 1)))
    flags = rng.random((n, 8)) < 0.8
    check(
        replicas(reducing("all_reduce", "%c = stablehlo.and %a, %b"), "i1", 8)(flags)[0], np.tile(flags.all(0), (n, 1))
    )
    floats = np.where(np.eye(n, 8), np.nan, h).astype(np.float32)
    unrepaired = {"compiler_options": {"goarray_disable_repairs": "sharded-extremes"}}
    (most,) = replicas(reducing("all_reduce", "%c = stablehlo.maximum %a, %b"), "f32", 8, **unrepaired)(floats)
    check(most, np.tile(floats.max(0), (n, 1)))

    group = list(range(n))[::-1][: max(n - 1, 2)]
    broadcast = f"""%y = "stablehlo.collective_broadcast"(%x)
        {{replica_groups = dense<[{group}]> : tensor<1x{len(group)}xi64>}} : (tensor<8xT>) -> tensor<8xT>"""
    check(replicas(broadcast, "i32", 8)(h)[0], h[-1] * np.isin(range(n), group)[:, None])
    own = """%id = stablehlo.replica_id : tensor<ui32>
        %y = stablehlo.broadcast_in_dim %id, dims = [] : (tensor<ui32>) -> tensor<8xT>"""
    check(replicas(own, "ui32", 8)(h.astype(np.uint32))[0], np.arange(n, dtype=np.uint32).repeat(8).reshape(n, 8))


def computation_client():
    n, client = ga.device_count(), computation.ComputationClient()
    h = np.arange(3.0 * (n + 1), dtype=np.float32).reshape(n + 1, 3)
    rows = f"{{devices=[{n},1]<=[{n}]}}"
    text = f"""func.func @main(%x: tensor<{n + 1}x3xf32> {{mhlo.sharding = "{rows}"}},
            %s: tensor<f32> {{mhlo.sharding = "{{maximal device={n - 1}}}"}})
        -> (tensor<{n + 1}x3xf32> {{mhlo.sharding = "{rows}"}},
            tensor<f32> {{mhlo.sharding = "{{maximal device=0}}"}}) {{
      %y = stablehlo.reverse %x, dims = [0] : tensor<{n + 1}x3xf32>
      %t = stablehlo.reduce(%x init: %s) applies stablehlo.maximum across dimensions = [0, 1]
        : (tensor<{n + 1}x3xf32>, tensor<f32>) -> tensor<f32>
      return %y, %t : tensor<{n + 1}x3xf32>, tensor<f32> }}"""
    (sharded,) = client.compile([computation.CompileInstance(text, is_sharded=True)])
    data = client.transfer_to_device([h, np.float32(1000)], "SPMD:0", shardings=[rows, f"{{maximal device={n - 1}}}"])
    turned, most = client.execute_replicated(sharded, data)
    np.testing.assert_array_equal(client.transfer_from_device([turned])[0], h[::-1])
    assert client.transfer_from_device(client.reshard_data([most], ["{replicated}"])) == [1000]
    if ga.process_index():
        with pytest.raises(ValueError, match=r"lies only on .*in another process"):
            client.transfer_from_device([most])

    summing = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = "stablehlo.all_reduce"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32> }) {replica_groups = dense<> : tensor<0x0xi64>} : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32> }"""
    (replicated,) = client.compile([summing])
    local = client.local_devices()
    parts = client.transfer_to_device([np.float32(d.id + 1) for d in ga.local_devices()], local)
    sums = [
        client.execute_computation(replicated, [part], device)[0] for part, device in zip(parts, local, strict=True)
    ]
    assert client.transfer_from_device(sums) == [n * (n + 1) / 2] * len(local)


def training():
    """Follows the steps that JAX took in one process."""
    folder = os.environ["FOLDER"]
    step, saved = ga.load_exported(f"{folder}/step{ga.device_count()}"), np.load(f"{folder}/values.npz")
    weights = [saved["w0"], saved["w1"]]
    own = slice(*(len(saved["x"]) * (ga.process_index() + i) // ga.process_count() for i in (0, 1)))
    x, y = (ga.make_array_from_process_local_data(on("d"), saved[name][own]) for name in "xy")
    for want in saved["losses"]:
        weights, loss = step(weights, x, y)
        check(loss, want, 1e-5)
    check(weights[0], saved["trained"], 1e-5)


def different_programs():
    me, n = ga.process_index(), ga.device_count()
    x = ga.device_put(np.arange(n, dtype=np.float32), on("d"))
    total, most = ga.jit(xp.sum, donate_argnums=0), ga.jit(xp.max, donate_argnums=0)
    check(total(x + 0) + most(x + 0), np.float32(n * (n - 1) / 2 + n - 1))
    table = np.arange(n) * (me == 1)
    for call in total if me else most, ga.jit(lambda x: x + table), lambda x: ga.jit(lambda x: x[: 1 + (me == 1)])(x):
        with pytest.raises(ga.XlaRuntimeError, match="INVALID_ARGUMENT: run: the programs differ between processes"):
            call(x)

    def here(x):
        return x.sum() * 2

    def there(other):  # only its names and its lines differ
        return other.sum() * 2

    check(ga.jit(here if me else there)(x), np.float32(n * (n - 1)))


def different_numbers():
    """An eager operation is one program for all numbers and indexes, which are its arguments."""
    me, h = ga.process_index(), np.arange(2.0 * ga.device_count()).reshape(-1, 2)
    x, scaled = ga.device_put(h, on("d")), ga.jit(lambda x, w: x @ w)
    for call in lambda: x[me], lambda: x * (me == 1), lambda: scaled(x, h.T + (me == 1)):
        with pytest.raises(ga.XlaRuntimeError, match=r"INVALID_ARGUMENT: .* with different numbers, indexes or host"):
            call()
    check(x[1], h[1])
    check(scaled(x, h.T.copy() if me else h.T), h @ h.T)
    check(scaled(x, ga.device_put(h.T) if me else h.T), h @ h.T)


def interrupted():
    job, x = distributed.current_job(), ga.device_put(np.ones(ga.device_count()), on("d"))
    total = ga.jit(xp.sum, donate_argnums=0)
    total(x + 0)
    if job.process_id == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            total(x)
    job.barrier()
    check(total(x), np.float64(ga.device_count()))


def ports():
    """MPI opens none beside the job's own, which are on loopback."""
    check(ga.device_put(np.ones(64), on("d")).sum(), np.float64(64))
    lines = subprocess.run(["ss", "-Hltunp"], capture_output=True, text=True, check=True).stdout.splitlines()
    own = [line.split()[4] for line in lines if f"pid={os.getpid()}," in line and "hydra" not in line]
    assert [address.rpartition(":")[0] for address in own] == ["127.0.0.1"] * (2 if ga.process_index() == 0 else 1)


def shared_memory():
    """No file outlives the job, however that ends."""
    mapped = [line for line in Path("/proc/self/maps").read_text().splitlines() if "/dev/shm/" in line]
    assert mapped
    assert [line for line in mapped if not line.endswith("(deleted)")] == []


def second_job():
    distributed.shutdown()
    distributed.initialize()
    check(ga.device_put(np.ones(64), on("d")).sum(), np.float64(64))


def report(call):
    begin = time.monotonic()
    with pytest.raises(ga.XlaRuntimeError) as raised:
        ga.block_until_ready(call())
    print(f"{time.monotonic() - begin:.1f} {str(raised.value).splitlines()[0]}", flush=True)


def killed():
    """The last process dies in a loop of sums that has no end."""
    x = ga.device_put(np.ones((ga.device_count(), 500_000), np.float32), on("d"))
    loop = ga.jit(lambda x: ga.while_loop(lambda x: x.sum() > 0, lambda x: x * 0 + x.mean(0), x)).lower(x).compile()
    distributed.current_job().barrier()
    if ga.process_index() == int(os.environ["VICTIM"]):
        signal.setitimer(signal.ITIMER_REAL, 0.5)  # whose default action kills
    report(lambda: loop(x))
    report(lambda: x + 1)


def failing_callback():
    def fail(x):
        if x.item() == 0:
            raise OSError("no such sample")
        return x

    x = ga.device_put(np.arange(ga.device_count(), dtype=np.float32), on("d"))
    summed = ga.shard_map(
        lambda x: ga.psum(ga.pure_callback(fail, x, x), "d"), mesh=on().mesh, in_specs=P("d"), out_specs=P()
    )
    if ga.process_index() == 0:
        with pytest.raises(Exception, match="no such sample"):
            summed(x)
    else:
        report(lambda: summed(x))


def out_of_memory():
    x = ga.device_put(np.ones((ga.device_count(), 1000)), on("d"))
    if ga.process_index() == 0:
        ga.local_devices()[0].set_memory_limit(9000)
    report(lambda: x.sum(0))


def unawaited():
    """The process ends while its program runs, and must not leave the others in it."""
    x = ga.device_put(np.ones((ga.device_count(), 100_000), np.float32), on("d"))
    y = ga.jit(lambda x: repeat(200, lambda x: x * 0 + x.mean(0), x))(x)
    if ga.process_index() == 0:
        check(y, np.ones(x.shape, np.float32))


def left():
    x = ga.device_put(np.ones(ga.device_count()), on("d"))
    if ga.process_index() == 0:
        report(x.sum)


def adding():
    report(lambda: ga.device_put(np.ones(ga.device_count()), on("d")) + 1)


def without_mpi():
    adding()
    x = ga.device_put(np.ones(ga.device_count()), on("d"))
    check(ga.device_put(x, on()), np.ones(ga.device_count()))


def cable():
    """The sums cross it."""

    def sent():
        (line,) = [line for line in Path("/proc/net/dev").read_text().splitlines() if "cable:" in line]
        return int(line.split()[9])

    x, before = ga.device_put(np.ones((ga.device_count(), 1 << 20), np.float32), on("d")), sent()
    check(ga.jit(lambda x: x.sum(0), out_shardings=on())(x), np.full(1 << 20, ga.device_count(), np.float32))
    distributed.current_job().barrier()
    assert sent() - before > 1 << 21


if __name__ == "__main__":
    distributed.initialize(heartbeat_timeout=float(os.environ.get("HEARTBEAT", "30")), timeout=80)
    for name in sys.argv[1:]:
        globals()[name]()
