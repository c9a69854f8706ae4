"""Starting with a GPU plugin installed. Each test has processes and a pretend machine of its own."""

import shutil
import textwrap
from pathlib import Path

import pytest
from gpu_support import LIBRARY
from support import run_process

PLATFORMS = "print(ga.default_backend(), ga.device_count(), ga.Client().platform)"


@pytest.fixture
def site(stand_in, clients, tmp_path):
    """A site-packages with the CPU plugin and the stand-in, and no other that this machine may have."""
    (tmp_path / LIBRARY).parent.mkdir(parents=True)
    (tmp_path / LIBRARY).symlink_to(stand_in / LIBRARY)
    (tmp_path / "xla_plugins").symlink_to(Path(clients["fast"].plugin_path).parents[1])
    return tmp_path


@pytest.fixture
def run(site, stand_in):
    def run(script, launcher=(), **environment):
        start = f"import goarray as ga, goarray._core.client\nga._core.client.search_path = lambda: [{str(site)!r}]\n"
        (site / "script.py").write_text(start + textwrap.dedent(script))
        machine = {"GOARRAY_PLATFORM": None, "LD_LIBRARY_PATH": str(stand_in), "CUDA_VISIBLE_DEVICES": None}
        return run_process(*launcher, site / "script.py", **machine | environment)

    return run


def test_a_gpu_is_the_default_unless_cpu_devices_are_asked_for(run):
    assert run(PLATFORMS).stdout == "gpu 4 cuda\n"
    assert run(PLATFORMS, GOARRAY_CPU_DEVICES="3").stdout == "cpu 3 cpu\n"
    assert run(PLATFORMS, GOARRAY_CPU_DEVICES="3", GOARRAY_PLATFORM="cuda").stdout == "gpu 4 cuda\n"


@pytest.mark.parametrize(
    ("machine", "causes"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, ["No visible GPU", "no CUDA-capable device", 'CUDA_VISIBLE_DEVICES is ""']),
        ({"STANDIN_CUDA": "12040"}, ["CUDA up to 12.4", "needs driver 580", "cuda12 extra"]),
        ({"STANDIN_CAPABILITY": "70"}, ["compute capability 7.0", "needs 7.5", "cuda12 extra"]),
    ],
    ids=["hidden", "old driver", "old GPU"],
)
def test_a_gpu_that_does_not_start_is_explained_once(run, machine, causes):
    done = run(PLATFORMS, check=False, PYTHONWARNINGS="always", **machine)
    assert (done.stdout, done.stderr.count("RuntimeWarning: goarray: using the CPU")) == ("cpu 1 cpu\n", 1)
    described = run("from goarray._commands import describe; describe.main(None)", **machine).stdout
    (explanation,) = [line for line in described.splitlines() if "does not start" in line]
    assert [cause for cause in causes if cause not in done.stderr or cause not in explanation] == []


def test_the_warning_as_an_error_loses_nothing(run):
    script = f"""
        try:
            ga.devices()
        except RuntimeWarning:
            {PLATFORMS}
    """
    assert run(script, PYTHONWARNINGS="error", STANDIN_GPUS="0").stdout == "cpu 1 cpu\n"
    assert run(PLATFORMS, STANDIN_GPUS="0", GOARRAY_PLATFORM="cpu").stdout == "cpu 1 cpu\n"


def test_of_two_cuda_wheels_the_newest_that_the_driver_runs_is_taken(run, site):
    shutil.copytree(site / "jax_plugins" / "xla_cuda13", site / "jax_plugins" / "xla_cuda12")
    script = "print(ga.default_client().plugin_path == ga.Client('cuda').plugin_path, ga.default_client().plugin_path)"
    assert run(script).stdout == f"True {site / LIBRARY}\n"
    assert run(script, STANDIN_CUDA="12040").stdout == f"True {site / LIBRARY.replace('13', '12')}\n"


def test_all_of_the_memory_is_usable_unless_it_is_capped(run):
    script = "print(ga.devices()[0].memory_stats()['bytes_limit'] / 2**30)"
    assert [run(script).stdout, run(script, GOARRAY_GPU_MEMORY_FRACTION="0.5").stdout] == ["1.0\n", "0.5\n"]


def test_gpus_that_cannot_be_had_are_refused(run):
    script = """
        for wanted in [9], [1, 2], [2, 1], [3]:
            try:
                print([d.local_hardware_id for d in ga.Client(options={"visible_devices": wanted}).devices()])
            except ValueError as error:
                print(error)
    """
    absent, first, same, other = run(script).stdout.splitlines()
    assert "asked for GPU 9, and this process sees 4" in absent
    assert first == same == "[1, 2]"
    assert "asked for the GPUs [3] and got [1 2]: the plugin keeps those of the first client" in other


class TestRanks:
    SCRIPT = """
        import os
        rank = int(os.environ["RANK"])
        {}
        ga.distributed.initialize({})
        os.write(1, f"{{rank}} {{[d.local_hardware_id for d in ga.local_devices()]}} {{ga.device_count()}}\\n".encode())
    """

    @pytest.fixture
    def launch(self, run):
        launcher = "-m", "goarray", "launch", "-n", "2"
        return lambda before="", ids="", **more: run(self.SCRIPT.format(before, ids), launcher, **more)

    @pytest.mark.parametrize(
        ("before", "ids", "lines"),
        [
            ("", "", ["0 [0] 2", "1 [1] 2"]),
            ("del os.environ['LOCAL_RANK']", "", ["0 [0] 2", "1 [1] 2"]),
            ("os.environ['CUDA_VISIBLE_DEVICES'] = str(rank)", "", ["0 [0] 2", "1 [0] 2"]),
            ("", "local_device_ids=[rank, rank + 2]", ["0 [0, 2] 4", "1 [1, 3] 4"]),
        ],
        ids=["launched", "started by hand", "given out by a scheduler", "named"],
    )
    def test_each_gets_its_own(self, launch, before, ids, lines):
        assert sorted(launch(before, ids).stdout.splitlines()) == lines

    def test_gpus_that_do_not_start_are_not_shared_out(self, launch):
        done = launch(check=False, STANDIN_GPUS="1", STANDIN_CUDA="12040")
        assert (done.returncode, sorted(done.stdout.splitlines())) == (0, ["0 [0] 2", "1 [0] 2"])
        assert done.stderr.count("goarray: using the CPU") == 2

    @pytest.mark.parametrize(
        ("before", "machine", "message"),
        [
            ("", {"STANDIN_GPUS": "1"}, "no GPU is left for process 1: it sees 1"),
            ("ga.Client('cuda').close()", {}, "join the job, before any other use"),
        ],
        ids=["too few", "too late"],
    )
    def test_or_a_clear_error(self, launch, before, machine, message):
        done = launch(before, check=False, **machine)
        assert (done.returncode, done.stdout) == (1, "")
        assert message in done.stderr
