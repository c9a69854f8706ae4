"""The work that is timed. Each case waits for its result, and says what that must equal."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from libraries import Library

DEVICES = 8
SIDE = 8192  # of a 256 MB square of floats


class Work(NamedTuple):
    run: Callable[..., Any]
    expected: Any
    fresh: Callable[[], Any] | None = None  # makes run's argument, outside the timed part


class Setting(NamedTuple):
    lib: Library
    scale: int
    folder: Path


@dataclass(frozen=True)
class Case:
    prepare: Callable[[Setting], Work]
    target: float | None  # the least ratio of JAX's time to ours that the project aims for
    limit: str | None  # what limits.py measures beside it
    large: bool
    scales: bool


CASES: dict[str, Case] = {}
Prepare = Callable[[Setting], Work]


def case(
    name: str, target: float | None, limit: str | None, *, large: bool = False, scales: bool = True
) -> Callable[[Prepare], None]:
    return lambda prepare: CASES.update({name: Case(prepare, target, limit, large, scales)})


def source(*shape: int) -> np.ndarray[Any, Any]:
    """Floats that lie off the 64-byte boundary, on which JAX would skip the copy."""
    size = int(np.prod(shape))
    raw = np.empty(size + 32, np.float32)
    values = raw[(-raw.ctypes.data % 64 + 16) // 4 :][:size]
    for start in range(0, size, 1 << 20):  # in pieces, to add nothing to the peak memory
        piece = values[start : start + (1 << 20)]
        piece[:] = np.arange(len(piece)) + start % 999
    return values.reshape(shape)


def putting(s: Setting, host: Any, place: Any = None) -> Work:
    put = s.lib.put
    return Work(lambda: put(host, place).block_until_ready(), host)


def round_trip(s: Setting, host: Any, place: Any = None) -> Work:
    put = s.lib.put
    return Work(lambda: np.asarray(put(host, place)), host)


def square(s: Setting) -> np.ndarray[Any, Any]:
    return source(SIDE * s.scale, SIDE)


def rows(s: Setting) -> Any:
    return s.lib.sharding((DEVICES,), "x")


def columns(s: Setting) -> Any:
    return s.lib.sharding((DEVICES,), None, "x")


case("put 64 B", 15, "put 1 16")(lambda s: putting(s, source(16 * s.scale)))
case("round trip of 64 B", 15, "read 1 16")(lambda s: round_trip(s, source(16 * s.scale)))


@case("put a list of 1,000 x 1 KB", 6, "put 1000 256")
def _(s: Setting) -> Work:
    hosts = [source(256) for _ in range(1000 * s.scale)]
    return Work(lambda: s.lib.wait(s.lib.put(hosts)), hosts)


case("round trip of 16 KB in 8 tiles", 4, "read 8 512")(
    lambda s: round_trip(s, source(64 * s.scale, 64), s.lib.sharding((4, 2), "x", "y"))
)
case("put 256 MB", 4, "memcpy", large=True)(lambda s: putting(s, square(s)))


@case("put 256 MB into an empty pool", None, "memcpy", large=True, scales=False)
def _(s: Setting) -> Work:
    host = square(s)
    return Work(lambda _: s.lib.put(host).block_until_ready(), host, s.lib.empty_pool)


case("put 256 MB, transposed", 1.5, "memcpy", large=True)(lambda s: putting(s, square(s).T))
case("put 256 MB in 8 column shards", 3, "memcpy", large=True)(lambda s: putting(s, square(s), columns(s)))
case("put 256 MB, replicated 8 times", 20, "memcpy", large=True)(
    lambda s: putting(s, square(s), s.lib.sharding((DEVICES,)))
)


@case("gather 256 MB from column shards", 2.5, "memcpy", large=True)
def _(s: Setting) -> Work:
    host = square(s)
    x = s.lib.wait(s.lib.put(host, columns(s)))
    shards = [shard.data for shard in x.addressable_shards]
    assemble = s.lib.module.make_array_from_single_device_arrays
    return Work(np.asarray, host, lambda: assemble(x.shape, x.sharding, shards))  # no host value is cached in it


@case("reshard 256 MB, rows to columns", 4, "memcpy", large=True)
def _(s: Setting) -> Work:
    host, by_rows, by_columns = square(s), rows(s), columns(s)
    x = s.lib.wait(s.lib.put(host, by_rows))
    return Work(lambda: s.lib.put(x, by_columns).block_until_ready(), host)


def calling(s: Setting, count: int, size: int, sharding: Any = None) -> Work:
    host = source(size)
    arguments = s.lib.put([host] * count, sharding)
    compiled = s.lib.doubler(arguments, sharding)

    def run() -> Any:
        results = compiled(*arguments)
        results[-1].block_until_ready()  # the results of one run are ready together
        return results

    return Work(run, [2 * host] * count)


case("compiled call, 1 in and 1 out", 1.3, "call 1 1")(lambda s: calling(s, 1, 16 * s.scale))


@case("compiled call, NumPy in and out", 1.5, "numpy 1 1")
def _(s: Setting) -> Work:
    host = source(16 * s.scale)
    compiled = s.lib.doubler([host])
    return Work(lambda: np.asarray(compiled(host)[0]), 2 * host)


case("compiled call, 100 in and 100 out", 1.2, "call 100 1")(lambda s: calling(s, 100 * s.scale, 16))
case("compiled call on 8 devices", 1, f"call 1 {DEVICES}")(lambda s: calling(s, 1, 16 * DEVICES * s.scale, rows(s)))


@case("np.from_dlpack", 1, None, scales=False)
def _(s: Setting) -> Work:
    host = source(256)
    x = s.lib.wait(s.lib.put(host))
    return Work(lambda: np.from_dlpack(x), host)


@case("load a 1 GB .npy onto 8 shards", 2, None, large=True, scales=False)
def _(s: Setting) -> Work:
    path, shape, sharding = s.folder / "large.npy", (31_250, 8000), columns(s)
    if not path.exists():
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            for part in range(50):
                (source(shape[0] // 50, shape[1]) + part).tofile(file)

    return Work(
        lambda _: s.lib.load(path, sharding).block_until_ready(), np.load(path, mmap_mode="r"), s.lib.empty_pool
    )


for module in sorted(Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module(module.stem)  # adds its cases
