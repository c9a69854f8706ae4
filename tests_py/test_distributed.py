"""Real jobs on loopback. What their processes run is in job_scripts.py."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest

import goarray as ga
from goarray import distributed
from goarray._base import extension
from goarray._core.defaults import defaults
from goarray._processes.job import _ETCD

SCRIPTS = str(Path(__file__).with_name("job_scripts.py"))
PATIENCE = 90


class Jobs:
    """Starts processes with a temporary folder and a port of their own."""

    def __init__(self, folder, port):
        self.folder, self.port, self.started = folder, port, []

    def spawn(self, *command, **variables):
        environment = os.environ | {"TMPDIR": str(self.folder), "GOARRAY_PLATFORM": "cpu", "OPENBLAS_NUM_THREADS": "1"}
        environment |= {name: str(value) for name, value in variables.items()}
        self.started.append(subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True))
        return self.started[-1]

    def start(self, script, count, process, **variables):
        place = {"GOARRAY_NUM_PROCESSES": count, "GOARRAY_PROCESS_ID": process}
        place["GOARRAY_COORDINATOR_ADDRESS"] = f"127.0.0.1:{self.port}"
        return self.spawn(sys.executable, SCRIPTS, script, **place | variables)

    def run(self, script, count, **variables):
        return [finish(process) for process in [self.start(script, count, i, **variables) for i in range(count)]]

    def launch(self, *arguments):
        return self.spawn(sys.executable, "-m", "goarray", "launch", *arguments)

    def etcds(self):
        """The ids of the processes that work in the temporary folder."""
        found = []
        for link in Path("/proc").glob("[0-9]*/cwd"):
            try:
                found += [int(link.parent.name)] * os.readlink(link).startswith(f"{self.folder}/")
            except OSError:
                continue
        return found


def finish(process):
    out, err = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_quiet_success(*results):
    assert [(done.returncode, done.stderr) for done in results] == [(0, "")] * len(results)


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """Requires at the end that no etcd and no data folder is left."""
    for name in [*os.environ]:
        if re.match("GOARRAY_(JOB|LISTEN|COORD|NUM|PROCESS|ETCD)|MASTER_|(LOCAL_)?(RANK|WORLD_SIZE)|SLURM_|PMI", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with socket.socket() as reservation:  # bound and not listening, it keeps the port for process 0
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        jobs = Jobs(tmp_path, reservation.getsockname()[1])
        yield jobs
        for process in jobs.started:
            with process:
                process.kill()
        eventually(lambda: not jobs.etcds() and not list(tmp_path.iterdir()))


def test_four_launched_processes_exchange_buffers_and_reshard(jobs):
    done = finish(jobs.launch("-n", "4", "--cpu-devices", "2", SCRIPTS, "exchange"))
    assert_quiet_success(done)
    assert sorted(done.stdout.splitlines()) == [f"process {i} is right" for i in range(4)]
    assert not list(jobs.folder.iterdir())


def test_two_processes_with_the_variables_of_torchrun(jobs):
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": jobs.port - 1, "WORLD_SIZE": 2, "GOARRAY_CPU_DEVICES": 2}
    processes = [jobs.spawn(sys.executable, SCRIPTS, "exchange", RANK=i, **shared) for i in (1, 0)]
    assert_quiet_success(*map(finish, processes))


def test_jobs_on_an_etcd_that_was_started_separately(jobs):
    etcd = jobs.spawn(_ETCD, "-port", str(jobs.port))
    assert etcd.stdout.readline().startswith("ready")
    place = {"GOARRAY_COORDINATOR_ADDRESS": f"etcd://127.0.0.1:{jobs.port}/trial", "GOARRAY_ETCD": "/dev/null"}
    assert_quiet_success(*jobs.run("exchange", 2, GOARRAY_CPU_DEVICES=2, **place))
    with distributed.Job(place["GOARRAY_COORDINATOR_ADDRESS"], 1, 0, timeout=10) as again:  # the name is free at once
        assert again.store.list() == {}
    assert jobs.etcds() == [etcd.pid]
    assert_quiet_success(finish(etcd))


def test_a_peer_that_is_killed_mid_transfer_fails_every_waiter(jobs):
    receiver, killed, bystander = jobs.run("killed_mid_transfer", 3)
    assert killed.returncode == -signal.SIGKILL
    assert_quiet_success(receiver, bystander)
    transfer, barrier = receiver.stdout.splitlines()
    done = re.fullmatch(r"UNAVAILABLE: receive of .*: process 1 broke off after (\d+) of 268435456 bytes.*", transfer)
    assert done, transfer
    assert int(done[1]) > 0
    for message in barrier, bystander.stdout:
        assert re.match(r'UNAVAILABLE: barrier "after": process 1 \(pid \d+ on .*\) has stopped sending heart', message)


def test_killing_process_0_fails_every_wait_and_leaves_nothing(jobs):
    killed, survivor = jobs.run("process_0_is_killed", 2)
    assert killed.returncode == -signal.SIGKILL
    assert_quiet_success(survivor)
    assert len(re.findall("^UNAVAILABLE: .*process 0, the coordinator at", survivor.stdout, re.MULTILINE)) == 4
    eventually(lambda: not jobs.etcds() and not list(jobs.folder.iterdir()))


def test_a_wrong_secret_is_refused_and_harms_nobody(jobs):
    first = jobs.start("join", 2, 0, GOARRAY_JOB_SECRET="right")
    for secret in "wrong", "":
        with pytest.raises(ga.XlaRuntimeError, match=r"UNAUTHENTICATED: .*process 0.*another secret"):
            distributed.Job(f"127.0.0.1:{jobs.port}", 2, 1, secret=secret)
    with distributed.Job(f"127.0.0.1:{jobs.port}", 2, 1, secret="right") as job:
        job.barrier()
    assert_quiet_success(finish(first))


def test_an_absent_coordinator_is_named(jobs):
    with pytest.raises(
        ga.XlaRuntimeError, match="DEADLINE_EXCEEDED: initialize: waiting for process 0, the coordinator"
    ):
        distributed.Job(f"127.0.0.1:{jobs.port}", 2, 1, timeout=0.1)


def test_an_exception_ends_the_job_with_its_message(jobs):
    done = finish(jobs.launch("-n", "2", SCRIPTS, "fails"))
    assert done.returncode == 1
    assert 'ABORTED: barrier "": process 1 failed: LookupError: the data is missing' in done.stderr
    assert "exited with status 1; ending the job" in done.stderr


def test_ctrl_c_abandons_a_wait_and_not_the_job(jobs):
    results = jobs.run("interrupted", 2)
    assert_quiet_success(*results)
    assert results[0].stdout == "interrupted\n" * 2


def test_sigterm_stops_all_at_one_step(jobs):
    results = jobs.run("preempted", 3)
    assert_quiet_success(*results)
    (step,) = {int(done.stdout) for done in results}
    assert step > 5


def test_an_etcd_that_is_killed_fails_the_job_and_is_cleaned_up(jobs):
    with distributed.Job(f"127.0.0.1:{jobs.port}", 1, 0) as job:
        (etcd,) = jobs.etcds()
        os.kill(etcd, signal.SIGKILL)
        with pytest.raises(ga.XlaRuntimeError, match="UNAVAILABLE"):
            job.store.get("never")
    assert not list(jobs.folder.iterdir())


def test_the_folder_of_an_etcd_killed_with_its_parent_goes_with_the_next(jobs):
    etcd = jobs.spawn(_ETCD)
    abandoned = Path(etcd.stdout.readline().split()[2])
    etcd.kill()
    etcd.wait()
    assert abandoned.exists()
    with distributed.Job(f"127.0.0.1:{jobs.port}", 1, 0):
        assert not abandoned.exists()


def test_initialize_checks_its_arguments(jobs):
    own = f"127.0.0.1:{jobs.port}"
    for kind, message, arguments, options in [
        (ValueError, "address is not set; pass it, or .* torchrun", (), {}),
        (ValueError, "process id is not set", (own, 2), {}),
        (ValueError, "process id is 2; want 0 to 1", (own, 2, 2), {}),
        (ValueError, "num_processes is 0", (own, 0, 0), {}),
        (ValueError, "want host:port", ("127.0.0.1", 1, 0), {}),
        (ValueError, "starts with http://", (f"http://{own}", 1, 0), {}),
        (ValueError, "heartbeat timeout is 1s", (own, 1, 0), {"heartbeat_timeout": 1}),
        (ValueError, "timeout is nan", (own, 1, 0), {"timeout": float("nan")}),
        (TypeError, "process_id is '0'", (own, 1, "0"), {}),
        (TypeError, "secret is a bytes", (own, 1, 0), {"secret": b"x"}),
    ]:
        with pytest.raises(kind, match=message):
            distributed.Job(*arguments, **options)
    with pytest.raises(RuntimeError, match="call initialize before any other use of devices"):
        distributed.initialize(own, 1, 0)
    with pytest.raises(RuntimeError, match="not in a job"):
        distributed.current_job()
    assert not distributed.is_initialized()


def test_shutdown_keeps_the_arrays_and_allows_another_job(jobs, clients):
    defaults.forget(clients["fast"])
    for _ in range(2):
        job = distributed.initialize(f"127.0.0.1:{jobs.port}", 1, 0)
        assert distributed.current_job() is job
        with ga.default_client():
            x = ga.device_put(3)
            distributed.shutdown()
            assert int(x) == 3
        assert not jobs.etcds()
        with pytest.raises(ga.XlaRuntimeError, match="the job has been shut down"):
            job.barrier()


def test_a_job_that_was_closed_allows_another(jobs, clients):
    defaults.forget(clients["fast"])
    started = []
    try:
        for _ in range(2):
            with distributed.initialize(f"127.0.0.1:{jobs.port}", 1, 0) as job:
                started.append(ga.default_client())
                job.barrier()
        assert started[0] is not started[1]
    finally:
        distributed.shutdown()
        for client in started:
            client.close()


def test_nothing_outlives_a_launcher_that_is_killed(jobs):
    launcher = jobs.launch("-n", "2", SCRIPTS, "waits")
    assert launcher.stdout.readline() == "joined\n"
    assert jobs.etcds()
    launcher.kill()
    finish(launcher)  # returns once no process has its output open
    eventually(lambda: not jobs.etcds() and not list(jobs.folder.iterdir()))


def test_the_variables_of_torchrun_give_the_coordinator(jobs, monkeypatch):
    def read(**variables):  # only reads text: nothing connects
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        options = extension.decode(extension.native.facade_JobEnvironment())
        return options["Coordinator"], options["ProcessCount"], options["ProcessIndex"]

    assert read(MASTER_ADDR="head.invalid", MASTER_PORT="7", WORLD_SIZE="4", RANK="3") == ("head.invalid:8", 4, 3)
    assert read(LOCAL_WORLD_SIZE="4") == ("127.0.0.1:8", 4, 3)
    assert read(GOARRAY_COORDINATOR_ADDRESS="own.invalid:1", GOARRAY_PROCESS_ID="0") == ("own.invalid:1", 4, 0)
    with pytest.raises(ValueError, match='WORLD_SIZE is "many"; want a whole number'):
        read(WORLD_SIZE="many")
