import gc
import subprocess
import weakref

import numpy as np
import pytest
from support import LOOP, ROOT, assert_same, counting, doubling, run_process, run_script

import goarray as ga


def test_devices_and_memories(client):
    assert ga.default_client() is client
    assert ga.devices() == ga.local_devices() == client.devices()
    device = ga.devices()[3]
    assert (ga.device_count(), device.id, device.platform, device.process_index, str(device)) == (
        8,
        3,
        "cpu",
        0,
        "cpu:3",
    )
    assert [memory.kind for memory in device.addressable_memories()] == ["device", "pinned_host", "unpinned_host"]
    assert device.default_memory() == device.memory("device")
    with pytest.raises(ValueError, match="no memory of kind 'disk'"):
        device.memory("disk")


@pytest.mark.parametrize("fast", [True, False])
def test_closing_deletes_all_but_views(fast):
    with ga.Client("cpu", host_fast_paths=fast) as client:
        (device,) = client.devices()
        run, x = ga.compile(doubling(), device), ga.device_put(counting(4), device)
        view = np.asarray(run(x)[0])
        running = ga.compile(LOOP, device)(50_000_000)
    client.close()
    assert (client.closed, x.is_deleted(), running[0].is_deleted()) == (True, True, True)
    assert (client.stats()["arrays"], client.stats()["executables"]) == (0, 0)
    for use in (
        lambda: run(counting(4)),
        x.tolist,
        lambda: ga.device_put(1, device),
        lambda: ga.compile(doubling(), device),
    ):
        with pytest.raises(RuntimeError, match="client is closed"):
            use()
    assert_same(view, 2 * counting(4))


def test_an_array_keeps_its_client_and_then_lets_go(handle_count):
    before = handle_count()
    client = ga.Client("cpu")
    x, alive = ga.device_put(counting(4), client.devices()[0]), weakref.ref(client)
    del client
    gc.collect()
    assert_same(x, counting(4))
    del x
    gc.collect()
    assert (alive(), handle_count()) == (None, before)


def test_the_default_client_reads_the_environment_and_restarts():
    script = """
        import os, goarray as ga
        print(ga.device_count())
        ga.default_client().close()
        os.environ["GOARRAY_CPU_DEVICES"] = "2"
        print(ga.device_count(), ga.device_put(3).item())
        os.environ["GOARRAY_CPU_DEVICES"] = "two"
        try: ga.Client()
        except ValueError as error: print(error)
    """
    assert run_script(script).splitlines() == [
        "1",
        "2 3",
        'client: GOARRAY_CPU_DEVICES is "two"; want a number from 1 to 1024',
    ]


def test_a_plugin_by_path_or_by_name(cpu, monkeypatch):
    monkeypatch.setenv("PJRT_NAMES_AND_LIBRARY_PATHS", f"mine:{cpu.plugin_path}")
    for choice in (cpu.plugin_path, "mine"):
        with ga.Client(choice, device_count=2) as client:
            assert (client.platform, client.device_count()) == ("cpu", 2)


def test_bad_plugins_are_named(tmp_path):
    def library(name, source):
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name], input=source.encode(), check=True)
        return tmp_path / name

    (tmp_path / "text.so").write_text("text")
    old = "long api[200] = {sizeof api, 0, 24, 0, 20L << 32}; void *GetPjrtApi(void) { return api; }"
    for choice, message in [
        ("tpu", r'platform "tpu" is installed \(found \[.*"cpu"'),
        (tmp_path / "missing.so", "no such file"),
        (tmp_path / "text.so", "not a whole shared library"),
        (library("foreign.so", "int answer;"), "does not export GetPjrtApi"),
        (library("old.so", old), "version 0.20; want 0.57"),
    ]:
        with pytest.raises(ga.XlaRuntimeError, match=message):
            ga.Client(choice)


def test_a_gpu_plugin_that_cannot_start_gives_way_to_the_cpu(tmp_path):
    package = tmp_path / "jax_plugins" / "xla_cuda13"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit('imported')")
    (package / "xla_cuda_plugin.so").write_text("broken")
    script = f"""
        import sys, goarray as ga
        sys.path.append({str(tmp_path)!r})
        print(ga.default_client().platform, "jax" in sys.modules)
        try: ga.Client("gpu")
        except ga.XlaRuntimeError as error: print("xla_cuda_plugin.so" in str(error))
    """
    assert run_script(script) == "cpu False\nTrue"


def test_the_command_line_describes_the_installation():
    text = run_process("-m", "goarray", GOARRAY_CPU_DEVICES="2").stdout
    for fact in (ga.__version__, "xla_cpu_pjrt.so", "StableHLO 1.13.3", "cpu:0", "cpu:1"):
        assert fact in text


def test_the_command_line_runs_a_program(tmp_path):
    program, argument = tmp_path / "double.mlir", tmp_path / "x.npy"
    program.write_text(doubling())
    np.save(argument, counting(4))
    assert run_process("-m", "goarray", "run", program, argument).stdout == "Array([0., 2., 4., 6.], dtype=float32)\n"
    run_process("-m", "goarray", "run", program, argument, "--output", tmp_path / "out")
    assert_same(np.load(tmp_path / "out" / "0.npy"), 2 * counting(4))
    for args, message in [
        ((program,), "got 0 arguments"),
        ((program, program), "double.mlir"),
        ((tmp_path / "no",), "no'"),
    ]:
        failed = run_process("-m", "goarray", "run", *args, check=False)
        assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
        assert message in failed.stderr


def test_the_first_example_runs():
    assert "matches NumPy" in run_process(ROOT / "examples" / "mlp.py").stdout
