"""What the processes of test_process_files.py run: `python checkpoint_scripts.py NAME FOLDER`."""

import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np

import goarray as ga

WHOLE = np.arange(1001 * 300, dtype=np.float32).reshape(1001, 300)


def split(*spec):
    return ga.NamedSharding(ga.make_mesh((ga.device_count(),), "d"), ga.P(*spec))


def saves(path):
    ga.save(path, {"w": ga.device_put(WHOLE, split("d")), "step": 1})


def resumes(path):
    state = ga.load(path, {"w": split(None, "d")})
    for shard in state["w"].addressable_shards:
        assert np.array_equal(shard.data, WHOLE[shard.index])
    ga.save(path, {"w": state["w"], "step": int(state["step"]) + 1})


def is_killed(path):
    """The victim writes its part of one array, and dies while it waits for the values of the next."""
    me, victim = ga.process_index(), int(os.environ["VICTIM"])
    step = ga.device_put(9)

    def die():
        mark = np.float32(-1 - me).tobytes() * 100
        while not any(mark in draft.read_bytes() for draft in path.parent.glob(".goarray-*")):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)

    if me == victim:
        (step,) = ga.distributed.receive([step], [ga.devices()[1 - me]], [0])
        threading.Thread(target=die).start()
    w = ga.make_array_from_process_local_data(split("d"), np.full((4, 100), -1 - me, np.float32))
    try:
        ga.save(path, {"w": w, "step": step})
    except ga.XlaRuntimeError as error:
        print(error)


def runs_out_of_room(path):
    allowed = resource.getrlimit(resource.RLIMIT_FSIZE)
    if ga.process_index() == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (WHOLE.nbytes // 2, allowed[1]))
    try:
        ga.save(path, {"w": ga.device_put(-WHOLE, split("d"))})
    except (OSError, ga.XlaRuntimeError) as error:
        print(type(error).__name__, error)
    resource.setrlimit(resource.RLIMIT_FSIZE, allowed)
    resumes(path)


if __name__ == "__main__":
    ga.distributed.initialize(heartbeat_timeout=2 if sys.argv[1] == "is_killed" else 30)
    globals()[sys.argv[1]](Path(sys.argv[2]))
