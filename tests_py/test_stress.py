"""An unlucky user's day. These are the quick forms; GOARRAY_STRESS=1, which `make stress` sets, runs the long ones."""

import gc
import os
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import DONATED, LOOP, assert_same, binary, counting, named, run_process, run_script

import goarray as ga

LONG = bool(os.environ.get("GOARRAY_STRESS"))
SOAK_SECONDS = float(os.environ.get("GOARRAY_SOAK_SECONDS", 300))  # on each of the two paths
VALUES = counting(4, 4096)


def chores(client):
    """Ways to use an array of VALUES. Each returns those values again."""
    devices = client.devices()
    rows, columns = named((4,), "x", devices=devices[:4]), named((2,), None, "x", devices=devices[2:4])
    add = ga.compile(binary(tensor="4x4096xf32", first=DONATED), devices[0])
    zeros = np.zeros_like(VALUES)
    echo = ga.jit(lambda x: ga.pure_callback(lambda host: host, x, x))

    def later(x):
        with ga.TransferManager([x], devices[1]) as manager:
            moved = ga.device_put(manager.arrays[0], columns)
            manager.transfer(0, x)
        return moved

    def rewritten(x):
        ga.RawBuffer(x).write(VALUES[0])
        return x

    def deleted(x):
        view = np.asarray(x)
        x.delete()
        return view

    return [
        lambda x: add(x, zeros)[0],
        lambda x: ga.device_put(x, rows, donate=True),
        lambda x: ga.device_put(ga.device_put(x, rows), columns),
        lambda x: np.from_dlpack(x, device="cpu"),
        lambda x: ga.device_put(x, ga.Format(ga.Layout((1, 0)))),
        lambda x: ga.donate_after(x.clone(), x),
        lambda x: (x + 1)[...] - 1,
        lambda x: ga.shared.from_ndarray(np.asarray(x)),
        echo,
        later,
        rewritten,
        deleted,
    ]


class Crowd:
    """Threads that do chores on the same two arrays, and replace them as they go."""

    def __init__(self, client):
        self.device, self.chores, self.done = client.devices()[0], chores(client), 0
        self.arrays = [ga.device_put(VALUES, self.device) for _ in range(2)]

    def work(self, seed, more, allowed):
        choice = random.Random(seed)
        while more():
            i = choice.randrange(2)
            try:
                x, self.arrays[i] = self.arrays[i], ga.device_put(VALUES, self.device)
                if choice.random() < 0.5:
                    x = self.arrays[i]
                assert_same(choice.choice(self.chores)(x), VALUES)
                self.done += 1
            except (RuntimeError, BufferError) as error:
                if not re.search(allowed, str(error)):
                    raise
            if choice.random() < 0.01:
                gc.collect()

    def run(self, seconds, allowed="has been deleted", meanwhile=lambda: None):
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(8) as pool:
            threads = [pool.submit(self.work, i, lambda: time.monotonic() < end, allowed) for i in range(8)]
            meanwhile()
            for thread in threads:
                thread.result()


@pytest.fixture(params=[True, False], ids=["fast", "plain"])
def own_client(request):
    with ga.Client("cpu", device_count=4, host_fast_paths=request.param) as client:
        yield client


def test_eight_threads_share_arrays(own_client):
    crowd = Crowd(own_client)
    while crowd.done < (20_000 if LONG else 300):
        crowd.run(0.5)
    del crowd
    deadline = time.monotonic() + 10
    while own_client.stats()["buffers"]:
        assert time.monotonic() < deadline, own_client.stats()
        gc.collect()


@pytest.mark.parametrize("fast", [True, False])
def test_a_client_closes_under_eight_threads(fast):
    for attempt in range(20 if LONG else 1):
        client = ga.Client("cpu", device_count=4, host_fast_paths=fast)
        crowd = Crowd(client)
        crowd.run(0.3)
        crowd.run(0.2, "has been deleted|closed", threading.Timer(0.05 + attempt / 200, client.close).start)
        assert crowd.done
        deadline = time.monotonic() + 10
        while client.stats()["buffers"]:
            assert time.monotonic() < deadline, client.stats()
            gc.collect()


def levels():
    gc.collect()
    ga.trim_host_pool()
    status = Path("/proc/self/status").read_text()
    megabytes, threads = (int(re.findall(rf"{name}:\s*(\d+)", status)[0]) for name in ("VmRSS", "Threads"))
    return np.array([megabytes / 1024, threads, len(os.listdir("/proc/self/fd"))])


@pytest.mark.stress
def test_a_soak_is_flat(own_client):
    crowd, samples = Crowd(own_client), []
    for _ in range(10):
        crowd.run(SOAK_SECONDS / 10)
        samples.append(levels())
    print(f"{crowd.done} chores; MB, threads and descriptors:\n{np.array(samples).round()}")
    megabytes, threads, descriptors = np.max(samples[7:], axis=0) - np.max(samples[1:4], axis=0)
    assert megabytes < 20
    assert threads <= 8  # Go keeps a thread that it once needed
    assert descriptors == 0


EXIT = f"""
import os, sys, threading, time, numpy as np, goarray as ga
from support import slow_to_compile
seed = int(sys.argv[1])
client = ga.Client(device_count=3, host_fast_paths=seed % 2 == 0)
first, second, third = client.devices()
raw = np.zeros(1 << 20, np.uint8)
lent = ga.device_put(raw[-raw.ctypes.data % 64 :], first, may_alias=True)
views = np.asarray(lent), np.from_dlpack(lent, device="cpu"), ga.shared.ones(1 << 16)
unfilled = ga.TransferManager([raw], first)
running = ga.compile({LOOP!r}, third)(2**62)
x = ga.device_put(np.ones(4), second)
echo = ga.jit(lambda x: ga.pure_callback(lambda host: time.sleep(seed % 3 / 100) or host, x, x))
echo(x)
def repeat(work):
    while True:
        work()
big = slow_to_compile(300)
for work in (lambda: echo(x), lambda: np.asarray(ga.device_put(raw, second)), lambda: ga.compile(big, second)):
    threading.Thread(target=repeat, args=(work,), daemon=True).start()
time.sleep(seed % 7 / 100)
"""


def test_every_exit_is_clean():
    with ThreadPoolExecutor(2) as pool:
        ends = list(pool.map(lambda seed: run_process("-c", EXIT, seed, check=False), range(200 if LONG else 2)))
    assert [(i, end.returncode, end.stderr) for i, end in enumerate(ends) if end.returncode or end.stderr] == []


@pytest.mark.stress
@pytest.mark.parametrize("fast", [True, False])
def test_ctrl_c_is_answered_within_200_ms(fast):
    """The one timed test, so it is left out of the suite."""
    script = f"""
        import os, signal, threading, time, numpy as np, goarray as ga
        from support import slow_to_compile, named
        client = ga.Client(device_count=2, host_fast_paths={fast})
        first, second = client.devices()
        huge = np.broadcast_to(np.ones((1 << 14, 2), "f").T[:, None], (2, 1 << 15, 1 << 14))
        program = slow_to_compile()
        loop = ga.compile({LOOP!r}, second)
        def interrupt():
            global sent
            sent = time.monotonic()
            os.kill(os.getpid(), signal.SIGINT)
        long = lambda: ga.device_put(huge, first), lambda: loop(2**62)[0].item(), lambda: ga.compile(program, first)
        for work in long:
            threading.Timer(0.1, interrupt).start()
            try:
                work()
            except KeyboardInterrupt:
                print(time.monotonic() - sent)
    """
    delays = list(map(float, run_script(script).split()))
    print(f"seconds to answer in a transfer, a run and a compilation: {delays}")
    assert len(delays) == 3
    assert max(delays) < 0.2


def test_fork_pools_before_and_after_first_use(tmp_path):
    (script := tmp_path / "pools.py").write_text(
        """
import multiprocessing, warnings, goarray as ga
def double(n):
    return int(ga.device_put(n) * 2)
if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)
    with multiprocessing.get_context("fork").Pool(2) as early:
        print(double(1), early.map(double, [2, 3]))
    with multiprocessing.get_context("fork").Pool(2) as late:
        try:
            late.map(double, [2, 3])
        except RuntimeError as error:
            print("spawn" in str(error))
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        print(fresh.map(double, [4]), double(5))
"""
    )
    assert run_process(script).stdout.splitlines() == ["2 [4, 6]", "True", "[8] 10"]


@pytest.mark.stress
def test_an_array_past_two_to_the_31_elements(own_client, tmp_path):
    size, halves = 2**31 + 10, named((2,), "x", devices=own_client.devices()[:2])
    host = np.zeros(size, np.uint8)
    host[[0, 2**30 + 4, 2**30 + 5, -1]] = 1, 2, 3, 4
    x = ga.device_put(host, halves)
    del host
    whole = ga.device_put(x, own_client.devices()[2], donate=True)
    assert ga.RawBuffer(whole).read(size - 2) == b"\0\4"
    assert (int(whole[-1]), int(whole[2**30 + 5]), int(whole.max()), int(ga.numpy.argmax(whole))) == (4, 3, 4, size - 1)
    ga.save(tmp_path / "huge.npy", whole)
    whole.delete()
    assert np.flatnonzero(ga.load(tmp_path / "huge.npy", halves, progress=False)).tolist()[1:] == [
        2**30 + 4,
        2**30 + 5,
        size - 1,
    ]
    (tmp_path / "huge.npy").unlink()


@pytest.mark.stress
def test_ten_times_the_usual_counts():
    with ga.Client("cpu", device_count=80) as client:
        spread = ga.device_put(counting(800, 80), named((80,), "x", devices=client.devices()))
        assert_same(ga.device_put(spread, named((80,), None, "x", devices=client.devices())), counting(800, 80))
        assert_same(spread.sum(axis=1), counting(800, 80).sum(axis=1))
        many = ga.device_put([np.full(3, i) for i in range(100_000)], client.devices()[0])
        assert [int(host[0]) for host in ga.device_get(many)] == list(range(100_000))
        results = ga.jit(lambda xs: [x + 1 for x in xs])(many[:1000])
        assert [int(host[0]) for host in ga.device_get(results)] == list(range(1, 1001))
