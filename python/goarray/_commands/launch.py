"""`python -m goarray launch`: runs a script as the processes of a job on this machine."""

import argparse
import ctypes
import os
import secrets
import signal
import socket
import subprocess
import sys
import time

_GRACE = 5.0  # seconds for the others to end by themselves, and as long again after SIGTERM
_PR_SET_PDEATHSIG = 1


def main(options: argparse.Namespace) -> int:
    """Run the job, and return the status of the first process that fails, or 0."""
    count: int = options.num_processes
    if not 1 <= count <= 1024:
        raise ValueError(f"launch: the number of processes is {count}; want 1 to 1024")
    if not options.module and not os.path.exists(options.script):
        raise ValueError(f"launch: there is no script {options.script!r}; for a module, pass -m")
    command = [sys.executable, *["-m"] * options.module, options.script, *options.arguments]
    shared = {"GOARRAY_JOB_SECRET": secrets.token_hex(32), "GOARRAY_LISTEN_HOST": "127.0.0.1"}
    shared |= dict.fromkeys(["GOARRAY_NUM_PROCESSES", "WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(count))
    if options.cpu_devices is not None:
        shared |= {"GOARRAY_PLATFORM": "cpu", "GOARRAY_CPU_DEVICES": str(options.cpu_devices)}
    prctl = ctypes.CDLL(None).prctl
    processes: list[subprocess.Popen[bytes]] = []
    # A socket that is bound and does not listen keeps the port from others, but not from process 0.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        shared["GOARRAY_COORDINATOR_ADDRESS"] = f"127.0.0.1:{reservation.getsockname()[1]}"
        try:
            for i in range(count):
                own = dict.fromkeys(["GOARRAY_PROCESS_ID", "RANK", "LOCAL_RANK"], str(i))
                process = subprocess.Popen(
                    command,
                    env=os.environ | shared | own,
                    stdin=subprocess.DEVNULL if i else None,
                    preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),  # none outlives the launcher
                )
                processes.append(process)
            signal.signal(signal.SIGTERM, lambda number, frame: _signal_all(processes, number))
            return _first_failure(processes)
        finally:
            _end(processes)


def _signal_all(processes: list[subprocess.Popen[bytes]], number: int) -> None:
    for process in processes:
        process.send_signal(number)


def _first_failure(processes: list[subprocess.Popen[bytes]]) -> int:
    while True:
        statuses = [process.poll() for process in processes]
        # One that a signal ended is the cause sooner than one that then reported it.
        if failed := sorted((status > 0, i, status) for i, status in enumerate(statuses) if status):
            _, i, status = failed[0]
            how = f"exited with status {status}" if status > 0 else f"ended by signal {-status}"
            print(f"goarray: process {i} {how}; ending the job", file=sys.stderr)
            return status if status > 0 else 128 - status
        if None not in statuses:
            return 0
        time.sleep(0.01)


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    try:
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + _GRACE
            while time.monotonic() < deadline and any(process.poll() is None for process in processes):
                time.sleep(0.01)
            _signal_all(processes, number)
    finally:  # a second Ctrl-C does not wait
        _signal_all(processes, signal.SIGKILL)
        for process in processes:
            process.wait()
