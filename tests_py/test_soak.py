"""Memory and handles stay flat. GOARRAY_SOAK_ROUNDS sets the length; `make soak` runs a million."""

import contextlib
import gc
import os
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support import DONATED, assert_same, binary, counting, named, placed

import goarray as ga

ROUNDS = int(os.environ.get("GOARRAY_SOAK_ROUNDS", "5000"))


def resident_mb():
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


@pytest.mark.stress
def test_create_and_drop(client, handle_count):
    run, host, halves = ga.compile(binary(first=DONATED)), placed(counting(4)), named((2,), "x")

    def rounds(count):
        for _ in range(count):
            x, lent = ga.device_put([host, host], may_alias=True)
            (y,) = run(x.clone(), host)
            np.asarray(y), np.from_dlpack(lent), ga.device_put(host, halves).block_until_ready()
            x.delete()
            for mistake in (lambda: run(y, y), lambda: run(y), x.tolist, lambda: ga.device_put([host, "text"])):  # noqa: B023
                with contextlib.suppress(TypeError, ValueError, RuntimeError):
                    mistake()
                    raise AssertionError("a mistake went unnoticed")

    def levels():
        gc.collect()
        return np.array([handle_count(), sys.getrefcount(host), sys.getallocatedblocks(), resident_mb()])

    rounds(5000)  # lets Go's heap reach its working size
    before = levels()
    rounds(ROUNDS)
    handles, references, blocks, megabytes = levels() - before
    print(f"{ROUNDS} rounds: {handles=}, {references=}, {blocks=}, {megabytes=:.1f}")
    assert (handles, references) == (0, 0)
    assert blocks < 200
    assert megabytes < 8


def test_threads_share_arrays(client):
    run, rows, failures = ga.compile(binary(first=DONATED)), named((4,), "x"), []
    shared = [ga.device_put(counting(4))]

    def work(step):
        for _ in range(300):
            x = shared[0]
            shared[0] = ga.device_put(counting(4))
            try:
                assert_same(step(x), counting(4))
            except Exception as error:
                if "has been deleted" not in str(error):
                    failures.append(repr(error))

    steps = [
        lambda x: run(x, np.zeros(4, "f"))[0],
        lambda x: ga.device_put(x, rows, donate=True),
        np.asarray,
        ga.Array.clone,
    ]
    threads = [threading.Thread(target=work, args=(step,)) for step in steps * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == []
