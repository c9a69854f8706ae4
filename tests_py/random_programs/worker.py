"""Runs programs in another process, so that a death or a hang is only an outcome.

The worker imports JAX and goarray, uses neither, and forks a child that does. When the child ends, it says how and
forks the next, which is much quicker than importing again.
"""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import numpy as np

from .source import PREAMBLE

SECONDS_TO_HANG = 60
PROGRAMS_PER_CHILD = 300  # JAX's caches grow with each


class Worker:
    def __init__(self):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._connection, theirs = Pipe()
        self._served, self._requests = 0, itertools.count()
        env = {k: v for k, v in os.environ.items() if k not in ("XLA_FLAGS", "GOARRAY_CACHE_DIR")}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent.parent), env.get("PYTHONPATH")]))
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(
                command, env=env, pass_fds=[theirs.fileno()], stdout=self._log, stderr=self._log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._connection.close()
        self._process.wait()
        self._log.close()

    def run(self, source):
        """One of ("values", each result's shape and shards), ("error", text), ("death", text) and ("hang", text)."""
        if self._served >= PROGRAMS_PER_CHILD:
            self.renew()
        self._served += 1
        start = self._log.seek(0, os.SEEK_END)
        try:
            self._connection.send((request := next(self._requests), source))
            # A child that dies after answering is blamed on the next request, whose own answer then comes late.
            while (answer := self._connection.recv())[0] not in (request, None):
                pass
        except (EOFError, ConnectionError):
            raise RuntimeError(f"the worker has ended:\n{self._logged(0)}") from None
        if answer[0] == request:
            return answer[1]
        self._served, status = 0, answer[1]
        if status == -signal.SIGALRM:
            return "hang", f"no result in {SECONDS_TO_HANG} s"
        lines = self._logged(start).splitlines()
        reasons = [line.partition("] ")[2] for line in lines if line.startswith("F") and "] " in line]
        reasons += [line for line in lines if line.startswith(("panic:", "fatal error:", "terminate called"))]
        reasons += [line.partition(":")[0] for line in lines if line.startswith("SIG")]  # one that Go caught
        return "death", reasons[0] if reasons else signal.Signals(-status).name if status < 0 else f"status {status}"

    def renew(self):
        """Leave behind whatever earlier programs did to the process."""
        if self._served:
            self._served = 0
            self.run(None)

    def _logged(self, start):
        self._log.seek(start)
        return self._log.read().decode(errors="replace")


def _outcome(source, names):
    try:
        exec(source, names)
        return "values", [
            (x.shape, [(shard.index, np.array(shard.data)) for shard in x.addressable_shards]) for x in names["results"]
        ]
    except Exception as error:
        return "error", f"{type(error).__name__}: {error}"


def _serve(connection, names):
    while True:
        request, source = connection.recv()
        if source is None:
            return
        signal.alarm(SECONDS_TO_HANG)
        outcome = _outcome(source, dict(names))
        signal.alarm(0)
        connection.send((request, outcome))


def _main(connection):
    names = {}
    exec(PREAMBLE, names)
    while True:
        if not (child := os.fork()):
            try:
                _serve(connection, names)
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        try:
            connection.send((None, status))
        except ConnectionError:
            os._exit(0)


if __name__ == "__main__":
    _main(Connection(int(sys.argv[1])))
