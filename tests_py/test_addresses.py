"""Jobs on two machines, which are network namespaces with a cable between them and hosts files of their own."""

# ruff: noqa: F811  (the fixture is imported)

import os
import shutil
import subprocess
import sys

import pytest
from test_distributed import assert_quiet_success, finish, jobs  # noqa: F401

NEAR, FAR, PUBLIC = "10.9.0.1", "10.9.0.2", "10.9.9.9"  # only the far machine has a route to the last

GATHER = """
import goarray as ga
try:
    job = ga.distributed.initialize(timeout=60)
    print(ga.distributed.process_allgather(job.process_id).tolist())
except (ValueError, ga.XlaRuntimeError) as error:
    print(error)
"""

FORWARD = f"""
import asyncio, contextlib

async def pipe(source, sink):
    with contextlib.closing(sink):
        while data := await source.read(1 << 16):
            sink.write(data)

async def forward(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        back, onward = await asyncio.open_connection("{NEAR}", 7000)
        await asyncio.gather(pipe(reader, onward), pipe(back, writer))

async def main():
    await (await asyncio.start_server(forward, "{PUBLIC}", 7000)).serve_forever()

asyncio.run(main())
"""


class Machine:
    def __init__(self, jobs, hosts, parent=None):
        enter = [*parent.enter, "unshare"] if parent else ["unshare", "--map-root-user"]
        setup = 'mount --bind "$0" /etc/hosts && mount -t sysfs sysfs /sys && ip link set lo up && echo up && read _'
        holder = jobs.spawn(*enter, "--net", "--mount", "sh", "-c", setup, hosts)
        if not holder.stdout.readline():
            pytest.skip(f"this machine allows no namespaces: {holder.stderr.read()}")
        self.jobs, self.pid = jobs, holder.pid
        self.enter = ["nsenter", f"-t{self.pid}", "-U", "-n", "-m", "--preserve-credentials", f"--wd={os.getcwd()}"]

    def ip(self, *commands):
        subprocess.run([*self.enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def python(self, code, **variables):
        return self.jobs.spawn(*self.enter, sys.executable, "-c", code, **variables)


@pytest.fixture
def machines(jobs, tmp_path_factory):
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs iproute2 and util-linux")
    folder = tmp_path_factory.mktemp("hosts")
    (folder / "near").write_text("127.0.0.1 localhost\n127.0.1.1 node0\n")
    (folder / "far").write_text(f"127.0.0.1 localhost\n{NEAR} node0\n")
    near = Machine(jobs, folder / "near")
    far = Machine(jobs, folder / "far", near)
    near.ip(f"link add cable type veth peer name cable netns {far.pid}")
    near.ip(f"addr add {NEAR}/24 dev cable", "link set cable up")
    far.ip(f"addr add {FAR}/24 dev cable", f"addr add {PUBLIC}/32 dev lo", "link set cable up")
    return near, far


def gather(host, *places, count=None, secret="long enough to leave loopback"):
    """What each process prints. A place is a machine, and a host to listen on."""
    job = {"COORDINATOR_ADDRESS": f"{host}:7000", "NUM_PROCESSES": count or len(places), "JOB_SECRET": secret}
    started = []
    for i, (machine, own) in enumerate(places):
        variables = job | {"PROCESS_ID": i, "LISTEN_HOST": own}
        started.append(machine.python(GATHER, **{f"GOARRAY_{name}": value for name, value in variables.items()}))
    results = [finish(process) for process in started]
    assert_quiet_success(*results)
    return [done.stdout.strip() for done in results]


@pytest.mark.parametrize("listen_host", ["", NEAR])
def test_a_name_that_is_loopback_on_its_own_machine_works(machines, listen_host):
    near, far = machines
    assert gather("node0", (near, listen_host), (near, listen_host), (far, "")) == ["[0, 1, 2]"] * 3


def test_without_a_secret_such_a_name_stays_on_loopback(machines):
    near, _ = machines
    assert gather("node0", (near, ""), (near, ""), secret="") == ["[0, 1]"] * 2


@pytest.mark.parametrize(("host", "listen_host"), [(PUBLIC, ""), (PUBLIC, PUBLIC), (NEAR, "node0")])
def test_a_host_at_which_process_0_cannot_be_reached_fails_at_once(machines, host, listen_host):
    (error,) = gather(host, (machines[0], listen_host), count=2)
    assert "set GOARRAY_LISTEN_HOST" in error
    assert "timed out" not in error


def test_behind_nat_process_0_needs_an_address_that_the_others_reach(machines):
    near, far = machines
    far.python(FORWARD)
    assert gather(PUBLIC, (near, NEAR), (far, FAR)) == ["[0, 1]"] * 2
    for error in gather(PUBLIC, (near, "0.0.0.0"), (far, FAR)):  # only the coordinator's port is forwarded
        assert f"process 0 does not answer at {PUBLIC}:" in error
        assert "set GOARRAY_LISTEN_HOST" in error


def test_a_transfer_to_a_process_that_cannot_be_reached_names_the_cure(machines):
    near, far = machines
    sender, _ = gather(NEAR, (near, ""), (far, PUBLIC))
    assert f"process 1 does not answer at {PUBLIC}:" in sender
    assert "set GOARRAY_LISTEN_HOST" in sender
