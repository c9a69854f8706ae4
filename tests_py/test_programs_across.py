"""Programs on the CPU devices of several processes, on MPI. What the processes run is in program_scripts.py."""

# ruff: noqa: F811  (the fixtures are imported)

import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_script
from test_addresses import NEAR, PUBLIC, machines  # noqa: F401
from test_distributed import assert_quiet_success, eventually, finish, jobs  # noqa: F401

SCRIPTS = str(Path(__file__).with_name("program_scripts.py"))
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
SIZES = [(2, 1), (2, 2), (4, 1), (4, 2)]


def start(jobs, count, devices, *scripts, **variables):
    """Without a launcher, which would end the others when one fails."""
    shared = {"GOARRAY_COORDINATOR_ADDRESS": f"127.0.0.1:{jobs.port}", "GOARRAY_NUM_PROCESSES": count}
    shared |= {"GOARRAY_CPU_DEVICES": devices} | variables
    return [jobs.spawn(sys.executable, SCRIPTS, *scripts, GOARRAY_PROCESS_ID=i, **shared) for i in range(count)]


def run(*arguments, **variables):
    """What each process prints."""
    results = [finish(process) for process in start(*arguments, **variables)]
    assert_quiet_success(*results)
    return [done.stdout for done in results]


@pytest.mark.parametrize(("count", "devices"), SIZES)
def test_random_sharded_programs_match_numpy(jobs, count, devices):
    with_exports = (count, devices) == (2, 2)
    first = 1 + 4000 * SIZES.index((count, devices))
    run(jobs, count, devices, "random_programs", SEEDS=f"{first} {16 if count == 2 else 10} {2 if with_exports else 4}")


@pytest.mark.parametrize(("count", "devices"), SIZES)
def test_every_collective_in_any_order_of_devices(jobs, count, devices):
    run(jobs, count, devices, "shard_maps", "written_collectives")


def test_eager_operations_jit_callbacks_and_the_computation_client(jobs, tmp_path_factory):
    run(jobs, 2, 2, "operations", "computation_client", GOARRAY_CACHE_DIR=tmp_path_factory.mktemp("cache"))


def test_every_dtype(jobs):
    run(jobs, 2, 2, "dtypes")


def test_independent_collectives_do_not_deadlock(jobs):
    run(jobs, 2, 1, "independent_collectives", GOARRAY_THREADS=2)


TRAIN_IN_JAX = """
import os
os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="8")
import jax, jax.numpy as jnp, numpy as np

def step(weights, x, y):
    loss, slopes = jax.value_and_grad(lambda w: jnp.mean((jnp.tanh(x @ w[0]) @ w[1] - y) ** 2))(weights)
    return [w - 0.1 * slope for w, slope in zip(weights, slopes)], loss

random = np.random.default_rng(0)
w0, w1, x, y = (random.normal(size=shape).astype("f4") for shape in [(6, 16), (16, 2), (32, 6), (32, 2)])
weights, losses = [w0, w1], []
for _ in range(5):
    weights, loss = jax.jit(step)(weights, x, y)
    losses.append(loss)
np.savez(f"{folder}/values.npz", w0=w0, w1=w1, x=x, y=y, losses=losses, trained=weights[0])
for n in 2, 4, 8:
    whole, rows = (jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:n], "d"), jax.P(*s)) for s in [(), ("d",)])
    sharded = jax.jit(step, in_shardings=(whole, rows, rows), out_shardings=whole, donate_argnums=0)
    with open(f"{folder}/step{n}", "wb") as file:
        file.write(jax.export.export(sharded)([w0, w1], x, y).serialize())
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    run_script(f"folder = {str(folder)!r}\n{TRAIN_IN_JAX}")
    return folder


@pytest.mark.parametrize(("count", "devices"), SIZES)
def test_a_training_step_exported_from_jax_matches_jax(jobs, trained, count, devices):
    run(jobs, count, devices, "training", FOLDER=trained)


def test_different_programs_are_refused_and_an_interrupted_call_can_be_repeated(jobs):
    run(jobs, 3, 1, "different_programs", "different_numbers", "interrupted", "unawaited")


def test_the_launcher_opens_no_port_for_mpi_and_a_second_job_has_it_too(jobs):
    assert_quiet_success(finish(jobs.launch("-n", "2", SCRIPTS, "ports", "shared_memory", "second_job")))


def reports(output):
    return [(float(line.split()[0]), line.partition(" ")[2]) for line in output.splitlines()]


@pytest.mark.parametrize(("victim", "devices"), [(0, 1), (2, 2)])
def test_a_process_that_is_killed_in_a_collective_fails_the_others(jobs, victim, devices):
    results = [finish(process) for process in start(jobs, 3, devices, "killed", VICTIM=victim, HEARTBEAT=3)]
    assert results.pop(victim).returncode == -signal.SIGALRM
    for done in results:
        assert done.returncode == 0, done.stderr
        (waited, first), (again, second) = reports(done.stdout)
        assert waited < 0.5 + 3 + 2
        assert again < 2
        assert all(re.search("UNAVAILABLE|ABORTED", text) for text in (first, second))


def test_a_callback_that_fails_in_one_process_fails_the_others(jobs):
    ((_, error),) = reports(run(jobs, 2, 2, "failing_callback")[1])
    assert re.match("ABORTED: .*process 0 failed: .*goarray_callback", error)


def test_a_process_that_runs_out_of_memory_fails_the_others(jobs):
    ((_, own),), ((waited, other),) = map(reports, run(jobs, 2, 1, "out_of_memory"))
    assert "RESOURCE_EXHAUSTED" in own
    assert re.search("ABORTED: .*process 0 failed: .*RESOURCE_EXHAUSTED", other)
    assert waited < 20


def test_a_process_that_has_left_is_named(jobs):
    ((_, error),) = reports(run(jobs, 2, 1, "left")[0])
    assert re.match("UNAVAILABLE: .*process 1 has left the job", error)


# Runs the scripts where no package is found, and the plugin only by its path.
HIDING = f"""
import glob, os, runpy, goarray._core.client as client
os.environ["GOARRAY_PLATFORM"], *_ = (p for f in client.search_path() for p in glob.glob(f + "/xla_plugins/*cpu*/*.so"))
client.search_path = lambda: ["/nonexistent"]
runpy.run_path({SCRIPTS!r}, run_name="__main__")
"""


def test_without_mpi_arrays_still_move_and_the_error_names_the_extra(jobs):
    place = {"GOARRAY_COORDINATOR_ADDRESS": f"127.0.0.1:{jobs.port}", "GOARRAY_NUM_PROCESSES": 2}
    commands = [SCRIPTS], ["-c", HIDING]
    started = [
        jobs.spawn(sys.executable, *c, "without_mpi", GOARRAY_PROCESS_ID=i, **place) for i, c in enumerate(commands)
    ]
    assert_quiet_success(*(results := [finish(process) for process in started]))
    for done in results:
        assert re.search(r"UNIMPLEMENTED: .* in process 1, MPI is not installed; .*'goarray\[mpi\]'", done.stdout)


@pytest.mark.parametrize(
    ("library", "reason"),
    [("none", "GOARRAY_MPI_LIBRARY is none"), (__file__, "not a whole shared"), ("libm.so.6", "standard ABI of MPI 5")],
)
def test_a_library_that_will_not_do_is_named(jobs, library, reason):
    for output in run(jobs, 2, 1, "without_mpi", GOARRAY_MPI_LIBRARY=library):
        assert reason in output


@pytest.mark.parametrize("options", ["size=16m", "ro"])
def test_too_little_shared_memory_leaves_the_job_without_mpi(jobs, machines, options):
    mounting = "sh", "-c", f'mount -t tmpfs -o {options} tmpfs /dev/shm && exec "$@"', "sh"
    launch = sys.executable, "-m", "goarray", "launch", "-n", "2", SCRIPTS, "without_mpi"
    assert_quiet_success(done := finish(jobs.spawn(*machines[0].enter, "unshare", "--mount", *mounting, *launch)))
    assert re.search(r"UNIMPLEMENTED: .*/dev/shm has room for (0|16) MB, and MPI needs 24", done.stdout)


@pytest.mark.parametrize("named", [False, True])
def test_mpiexec_needs_no_arguments(jobs, machines, named):
    """In a network namespace, since mpiexec itself listens on every address."""
    library = Path(sys.prefix, "lib", "libmpi_abi.so.1") if named else ""
    command = *machines[0].enter, MPIEXEC, "-n", "3", sys.executable, SCRIPTS, "ports", "second_job"
    done = finish(jobs.spawn(*command, GOARRAY_MPI_LIBRARY=library))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_mpiexec_without_the_library_names_the_cure(jobs, machines):
    command = *machines[0].enter, MPIEXEC, "-n", "2", sys.executable, SCRIPTS
    done = finish(jobs.spawn(*command, GOARRAY_MPI_LIBRARY="none"))
    assert "find each other through MPI, or else need GOARRAY_COORDINATOR_ADDRESS" in done.stderr


def test_a_step_of_slurm_on_two_machines(jobs, machines):
    """With srun's variables. The first node's name is loopback on that node, as on Debian."""
    step = {"JOB_ID": 81, "STEP_ID": 0, "STEP_NUM_TASKS": 3, "STEP_NUM_NODES": 2, "STEP_NODELIST": "node[0-1],other"}
    shared = {f"SLURM_{name}": value for name, value in step.items()} | {
        "GOARRAY_JOB_SECRET": "long enough for a cable"
    }
    near, far = machines
    started = [
        jobs.spawn(*machine.enter, sys.executable, SCRIPTS, "cable", SLURM_PROCID=i, **shared)
        for i, machine in enumerate([near, near, far])
    ]
    assert_quiet_success(*map(finish, started))


def test_programs_cross_a_cable(jobs, machines):
    shared = {"GOARRAY_COORDINATOR_ADDRESS": f"{NEAR}:7000", "GOARRAY_JOB_SECRET": "long enough for a cable"}
    shared |= {"GOARRAY_NUM_PROCESSES": 2, "GOARRAY_CPU_DEVICES": 2, "SEEDS": "20001 4 4"}
    scripts = "cable", "shard_maps", "random_programs"
    started = [
        jobs.spawn(*m.enter, sys.executable, SCRIPTS, *scripts, GOARRAY_PROCESS_ID=i, **shared)
        for i, m in enumerate(machines)
    ]
    assert_quiet_success(*map(finish, started))


def test_a_process_that_cannot_be_reached_leaves_the_job_without_mpi(jobs, machines):
    shared = {"GOARRAY_COORDINATOR_ADDRESS": f"{NEAR}:7000", "GOARRAY_JOB_SECRET": "long enough for a cable"}
    started = [
        jobs.spawn(
            *m.enter, sys.executable, SCRIPTS, "adding", WORLD_SIZE=2, RANK=i, GOARRAY_LISTEN_HOST=host, **shared
        )
        for i, (m, host) in enumerate(zip(machines, [NEAR, PUBLIC], strict=True))
    ]
    for done in map(finish, started):
        assert re.search("UNIMPLEMENTED: .*without MPI: .*process 1 does not answer.*GOARRAY_LISTEN_HOST", done.stdout)


def test_the_example_is_killed_and_resumes_on_fewer_processes(jobs, tmp_path_factory):
    example, folder = str(ROOT / "examples" / "resumable_training.py"), tmp_path_factory.mktemp("checkpoints")
    resumed, straight = folder / "resumed.npz", folder / "straight.npz"
    launcher = jobs.launch("-n", "4", example, str(resumed), "--steps", "1000000")
    eventually(lambda: resumed.exists() or launcher.poll() is not None)
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    os.kill(int(children[-1]), signal.SIGKILL)
    assert finish(launcher).returncode == 128 + signal.SIGKILL

    reached = int(np.load(resumed)["step"])
    steps = "--steps", str(reached + 100)
    assert_quiet_success(done := finish(jobs.launch("-n", "2", example, str(resumed), *steps)))
    assert f"step {reached} on 2 processes" in done.stdout
    assert_quiet_success(finish(jobs.launch("-n", "1", example, str(straight), *steps)))
    with np.load(resumed) as got, np.load(straight) as want:
        assert (got["step"], got["loss"] < 0.1) == (reached + 100, True)
        for name in want:
            np.testing.assert_allclose(got[name], want[name], atol=1e-4)
