"""Callbacks and the process: Ctrl-C, exit, and the compilation cache."""

from support import run_script

PRELUDE = """
        import atexit, os, signal, threading, time
        import numpy as np, goarray as ga
        x = np.ones((64, 64), np.float32)
        entered, release = threading.Semaphore(0), threading.Event()
        blocks = False

        def host(a):
            if blocks:
                entered.release()
                while not release.is_set():  # an interrupt inside Event.wait can leave its lock held
                    time.sleep(0.02)
            return a

        light = ga.jit(lambda x: ga.pure_callback(host, x, x))
        heavy = ga.jit(lambda x: ga.pure_callback(host, x, x) @ x)
"""


def test_ctrl_c_during_a_callback():
    script = f"""{PRELUDE}
        def interrupt():
            entered.acquire()
            time.sleep(0.05)  # lets the callback out of the semaphore, whose lock is no safer
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        spread = ga.device_put(x, ga.NamedSharding(ga.make_mesh((2,), ("i",)), ga.P("i")))
        for f, argument in (light, x), (light, x), (heavy, x), (heavy, x), (light, spread):
            blocks = True
            threading.Thread(target=interrupt, daemon=True).start()
            try:
                f(argument)
            except KeyboardInterrupt:
                blocks = False
                print(np.asarray(f(argument))[0, 0])  # while the abandoned callback still waits
        release.set()
    """
    assert run_script(script, GOARRAY_CPU_DEVICES="2").split() == ["1.0", "1.0", "64.0", "64.0", "1.0"]


def test_exit_with_callbacks_pending():
    script = f"""{PRELUDE}
        atexit.register(lambda: print(np.asarray(at_exit(x))[0, 0]))
        at_exit = ga.jit(lambda x: ga.pure_callback(np.negative, x, x) @ x)

        def spin(a):
            entered.release()
            while True:  # asks for the GIL while Python ends
                time.sleep(0.0001)

        def busy():
            while True:
                quick(x)

        quick = ga.jit(lambda x: ga.pure_callback(np.negative, x, x))
        light(x), quick(x)
        blocks = True
        threading.Thread(target=busy, daemon=True).start()
        for f in light, heavy, ga.jit(lambda x: ga.pure_callback(spin, x, x)):
            threading.Thread(target=f, args=(x,), daemon=True).start()
            assert entered.acquire(timeout=30)
    """
    assert run_script(script) == "-64.0"


def test_a_cached_program_calls_the_functions_of_the_new_process(tmp_path):
    script = """
        import os, numpy as np, goarray as ga
        n = int(os.environ["N"])
        print(ga.jit(lambda x: ga.pure_callback(lambda a: a + n, x, x))(np.int32(1)))
    """
    assert [run_script(script, N=n, GOARRAY_CACHE_DIR=str(tmp_path)) for n in "15"] == ["2", "6"]
    assert len([path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size > 200]) == 1


def test_importing_ffi_does_not_load_the_extension():
    assert run_script("import sys, goarray.ffi; print('goarray._native' in sys.modules)") == "False"
