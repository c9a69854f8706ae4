"""jit and the array API."""

import runpy
from pathlib import Path
from typing import Any

import numpy as np
from cases import DEVICES, Setting, Work, case, rows, source


@case("cached jit call", 1, "call 1 1")
def _(s: Setting) -> Work:
    host = source(16 * s.scale)
    x, double = s.lib.put(host), s.lib.module.jit(lambda x: x + x)
    return Work(lambda: double(x).block_until_ready(), 2 * host)


@case("eager a + b", 3, None)
def _(s: Setting) -> Work:
    host = source(16 * s.scale)
    a, b = s.lib.put([host, host + 1])
    return Work(lambda: (a + b).block_until_ready(), 2 * host + 1)


@case(f"k-means step on {DEVICES} devices", 0.9, None)
def _(s: Setting) -> Work:
    """131,072 points of 32 floats, and 16 centres. Each cluster sums exactly, and its size is a power of two."""
    step: Any = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "kmeans.py"))["step"]
    random = np.random.default_rng(0)
    centres = random.integers(-50, 50, (16, 32)).astype(np.float32)
    host = np.tile(centres, (8192 * s.scale, 1))
    host += random.integers(-2, 3, host.shape)
    points, start = s.lib.put(host, rows(s)), s.lib.put(centres, s.lib.sharding((DEVICES,)))
    jitted = s.lib.module.jit(step)
    return Work(lambda: jitted(points, start).block_until_ready(), step(host, centres))
