"""The contracts that take a process of their own: import, fork, Ctrl-C and exit."""

import pytest
from support import LOOP, doubling, run_script

FOREVER = 2**62

PRELUDE = f"""
        import os, signal, sys, threading, time
        import numpy as np, goarray as ga
        from goarray._core.defaults import defaults
        from support import slow_to_compile
        defaults.use(ga.Client(device_count=2, host_fast_paths=os.environ["FAST"] == "1"))
        loop = ga.compile({LOOP!r})
        huge = slow_to_compile()
"""


@pytest.fixture(params=["1", "0"], ids=["fast", "plain"])
def fast(request):
    return request.param


def test_import_starts_nothing():
    script = """
        import os, sys
        import goarray as ga
        ga.config.enable_x64 = False
        print(len(os.listdir("/proc/self/task")), "numpy" in sys.modules)
        from goarray import Array, device_put
        def f(x: Array) -> ga.Executable: ...
        print(isinstance(1, Array), "goarray._native" in sys.modules)
        if os.fork() == 0:
            print(device_put(1.0).dtype, "ml_dtypes" in sys.modules, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_script(script, PYTHONUNBUFFERED="1", OPENBLAS_NUM_THREADS="1").splitlines() == [
        "1 False",
        "False False",
        "float32 False",
    ]


def test_a_child_forked_after_first_use_is_told_to_spawn():
    script = f"""
        import gc, os, sys, warnings, numpy as np, goarray as ga
        warnings.simplefilter("ignore", DeprecationWarning)
        run, x = ga.compile({doubling()!r}), ga.device_put(np.ones(4, "f"))
        view = np.asarray(ga.device_put(np.ones(1 << 20)))
        if os.fork() == 0:
            for use in (lambda: ga.device_put(1), lambda: run(x), lambda: np.asarray(x), ga.Client):
                try: use()
                except RuntimeError as error: print("spawn" in str(error) and "post_fork" in str(error))
            print(view.sum())
            del run, x, view
            gc.collect()
            sys.exit(0)
        print(os.wait()[1], run(x)[0].tolist())
    """
    assert run_script(script).splitlines() == ["True"] * 4 + ["1048576.0", "0 [2.0, 2.0, 2.0, 2.0]"]


def test_ctrl_c_abandons_every_wait(fast):
    script = f"""{PRELUDE}
        double = ga.compile({doubling("i64")!r})
        ga.device_get(double(1)), repr(double(1))  # Python can drop an interrupt that lands in an import
        (y,) = loop({FOREVER})
        waits = [
            y.block_until_ready, y.item, lambda: np.asarray(y), lambda: np.array([y]), lambda: memoryview(y).nbytes,
            lambda: ga.device_get([y]), lambda: repr(y),
            lambda: [double(y) for _ in range(100)], lambda: ga.device_put(y, ga.devices()[1]).item(),
            lambda: ga.compile(huge),
        ]
        if not ga.default_client().host_fast_paths:
            del waits[4]
        for wait in waits:
            try:
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                wait()
                print("returned")
            except KeyboardInterrupt:
                print("interrupted")
        print(ga.device_put(5, ga.devices()[1]).item())
    """
    assert run_script(script, FAST=fast).splitlines() == ["interrupted"] * (10 if fast == "1" else 9) + ["5"]


def test_numpy_does_not_swallow_a_handlers_own_exception():
    script = f"""{PRELUDE}
        stored = TimeoutError("alarm")
        def handler(*_):
            raise stored
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try: np.asarray(loop({FOREVER})[0])
        except TimeoutError as error: print(error)
    """
    assert run_script(script, FAST="1") == "alarm"


def test_a_wait_releases_the_gil(fast):
    script = f"""{PRELUDE}
        waiter = threading.Thread(target=loop({FOREVER})[0].block_until_ready, daemon=True)
        waiter.start()
        print(sum(ga.device_put(i, ga.devices()[1]).item() for i in range(100)), waiter.is_alive())
    """
    assert run_script(script, FAST=fast) == "4950 True"


@pytest.mark.parametrize("delay", [0.05, *(pytest.param(delay, marks=pytest.mark.stress) for delay in (0, 0.5))])
def test_exit_is_clean_with_everything_alive(fast, delay):
    script = f"""{PRELUDE}
        raw = np.zeros(1 << 20, np.uint8)
        lent = ga.device_put(raw[-raw.ctypes.data % 64 :], may_alias=True)
        views = np.asarray(lent), ga.device_get(ga.device_put(raw))
        running = loop({FOREVER})
        def repeat(work):
            while True:
                work()
        small = lambda: ga.compile({doubling()!r}, ga.devices()[1])(np.ones(4, "f"))[0].tolist()
        for work in (lambda: ga.compile(huge), small, lambda: np.asarray(ga.device_put(raw, ga.devices()[1]))):
            threading.Thread(target=repeat, args=(work,), daemon=True).start()
        time.sleep({delay})
        print("done")
    """
    assert run_script(script, FAST=fast) == "done"
