"""Saving and loading arrays that span processes: threads of an in-memory group, and then real jobs."""

# ruff: noqa: F811  (the fixtures are imported)

import os
import signal
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoint_scripts import WHOLE
from support import assert_same, counting, sample
from test_distributed import assert_quiet_success, finish, jobs  # noqa: F401
from test_process_arrays import assert_shards, each, spread, trio  # noqa: F401

import goarray as ga

SPECS = [("p",), (("p", "d"),), (None, ("d", "p")), ("d", "p"), (None, None, "p")]


def failures(clients, work):
    def attempt(client):
        try:
            work(client)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return "no failure"

    return each(clients, attempt)


@pytest.mark.parametrize("shape", [(6, 6, 3), (7, 5, 2), (1, 1, 1), (4, 0, 3)])
def test_one_array_comes_back_under_any_sharding(trio, tmp_path, shape):
    whole, path = sample(shape, "c8"), tmp_path / "x.npy"
    for spec in SPECS:
        each(trio, lambda client, spec=spec: ga.save(path, ga.device_put(whole, spread(client, *spec))))
        assert_same(np.load(path), whole)
        for client in trio:
            assert_shards(ga.load(path, spread(client, *spec, order=[5, 0, 3, 1, 2, 4])), whole)
        assert os.listdir(tmp_path) == ["x.npy"]
        path.unlink()


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_a_collection_gives_the_file_that_one_process_would_write(trio, tmp_path, suffix):
    dtypes = ["f8", "?", "i2", "f2", "u1"]
    if suffix == ".safetensors":
        dtypes[-2:] = [ml_dtypes.float4_e2m1fn, ml_dtypes.bfloat16]
    layers = [sample((10, 7, 5), dtype) for dtype in dtypes]
    state = {"layers": layers, "same": sample(9), "stage": sample((4, 3)), "step": 7, "unused": None}
    options = {"metadata": {"by": "0"}} if suffix == ".safetensors" else {}
    ga.save(tmp_path / f"alone{suffix}", state, **options)

    def work(client):
        own = state | {
            "layers": [ga.device_put(w, spread(client, *spec)) for w, spec in zip(layers, SPECS, strict=True)],
            "same": ga.device_put(state["same"], spread(client)),
            "stage": ga.device_put(state["stage"], client.devices()[5]),
        }
        if client.process_index():
            own = dict(reversed(own.items()))
        metadata = {"metadata": {"by": "0" + "!" * 100 * client.process_index()}} if options else {}
        ga.save(tmp_path / f"together{suffix}", own, **metadata)
        loaded = ga.load(tmp_path / f"together{suffix}", lambda _, x: spread(client, *["p"][: x.ndim]))
        for i, w in enumerate(layers):
            assert_shards(loaded[f"layers.{i}"], w)

    each(trio, work)
    assert (tmp_path / f"together{suffix}").read_bytes() == (tmp_path / f"alone{suffix}").read_bytes()


def test_shards_larger_than_one_piece(trio, tmp_path):
    whole, path = sample((3, 3 << 21)), tmp_path / "x.npz"
    each(trio, lambda client: ga.save(path, {"w": ga.device_put(whole[:, 1:], spread(client, None, "p"))}))
    with np.load(path) as archive:
        assert_same(archive["w"], whole[:, 1:])


def test_loading_mapped_compressed_narrowed_or_with_no_shard(trio, tmp_path):
    whole = counting(6, 1024, dtype=np.float64)
    np.save(tmp_path / "x.npy", whole)
    np.savez_compressed(tmp_path / "x.npz", w=whole)
    for client in trio:
        for sharding in spread(client, "p"), spread(client, "d"), ga.SingleDeviceSharding(client.devices()[0]):
            assert_shards(ga.load(tmp_path / "x.npy", sharding, mmap=True), whole)
            assert_shards(ga.load(tmp_path / "x.npz", sharding)["w"], whole)
            ga.config.enable_x64 = False
            try:
                narrow = ga.load(tmp_path / "x.npy", sharding)
            finally:
                ga.config.enable_x64 = True
            assert (narrow.dtype, narrow.sharding) == (np.float32, sharding)
            assert_shards(narrow, whole.astype(np.float32))


def test_a_process_that_has_everything_saves_alone(trio, tmp_path):
    whole, path = counting(6, 2), tmp_path / "x.npy"
    ga.save(path, ga.device_put(whole, spread(trio[1], "d")))
    assert_same(np.load(path), whole)
    with pytest.raises(ValueError, match="process 0 has them all; save them there alone"):
        ga.save(path, ga.device_put(whole, trio[1].devices()[0]))


def deleted(x):
    x.delete()
    return x


@pytest.mark.parametrize(
    ("odd", "change", "message"),
    [
        (1, lambda c, path, s: (path.with_name("y.npz"), s), 'name is "x.npz" in process 0, and "y.npz" in process 1'),
        (2, lambda c, path, s: (path.parent / "apart" / path.name, s), "want one folder that all processes share"),
        (0, lambda c, path, s: (path.parent / "missing" / path.name, s), "o such file or directory"),
        (1, lambda c, path, s: (path, s | {"more": 1}), "number of arrays is 2 in process 0, and 3 in process 1"),
        (2, lambda c, path, s: (path, {"v": s["w"], "step": 1}), "and missing in process 2"),
        (1, lambda c, path, s: (path, s | {"w": ga.device_put(counting(6, 2), spread(c, None, "p"))}), "[1 3] tiles"),
        (2, lambda c, path, s: (path, s | {"step": 2}), '"step" has other values in process 2 than in process 0'),
        (1, lambda c, path, s: (path, s | {"w": deleted(s["w"])}), "has been deleted"),
    ],
)
@pytest.mark.parametrize("trio", ["fast"], indirect=True)
def test_what_goes_wrong_in_one_process_fails_all_and_leaves_the_former_file(trio, tmp_path, odd, change, message):
    path = tmp_path / "x.npz"
    path.write_bytes(b"former")
    (tmp_path / "apart").mkdir()

    def work(client, odd=odd):
        state = {"w": ga.device_put(counting(6, 2), spread(client, "p")), "step": 1}
        ga.save(*change(client, path, state) if client.process_index() == odd else (path, state))

    for text in failures(trio, work):
        assert message in text
    assert (sorted(os.listdir(tmp_path)), path.read_bytes()) == (["apart", "x.npz"], b"former")
    each(trio, lambda client: work(client, None))
    assert_same(ga.load(path)["w"], counting(6, 2))


def test_several_processes_cannot_compress(trio, tmp_path):
    def work(client):
        ga.save(tmp_path / "x.npz", [ga.device_put(counting(6), spread(client, "p"))], compress=True)

    assert all("cannot compress" in text for text in failures(trio, work))


@pytest.fixture
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoints") / "state.safetensors"
    ga.save(path, {"w": WHOLE, "step": 0})
    return path


def run(jobs, script, count, path, **variables):
    variables |= {"GOARRAY_NUM_PROCESSES": count, "GOARRAY_COORDINATOR_ADDRESS": f"127.0.0.1:{jobs.port}"}
    command = sys.executable, Path(__file__).with_name("checkpoint_scripts.py"), script, path
    return [finish(each) for each in [jobs.spawn(*command, GOARRAY_PROCESS_ID=i, **variables) for i in range(count)]]


def assert_holds(path, step):
    state = ga.load(path)
    assert_same(state["w"], WHOLE)
    assert (int(state["step"]), os.listdir(path.parent)) == (step, [path.name])


def test_three_processes_save_and_two_resume_after_a_full_disk(jobs, checkpoint):
    assert_quiet_success(*run(jobs, "saves", 3, checkpoint, GOARRAY_CPU_DEVICES=2))
    assert_holds(checkpoint, step=1)
    first, second = run(jobs, "runs_out_of_room", 2, checkpoint)
    assert_quiet_success(first, second)
    assert first.stdout.startswith("XlaRuntimeError ABORTED")
    assert "process 1 gave up" in first.stdout
    assert second.stdout.startswith("OSError")
    assert all("file too large" in done.stdout.lower() for done in (first, second))
    assert_holds(checkpoint, step=2)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_process_that_is_killed_fails_the_other_and_leaves_the_former_file(jobs, checkpoint, victim):
    results = run(jobs, "is_killed", 2, checkpoint, VICTIM=victim)
    assert results[victim].returncode == -signal.SIGKILL
    assert_quiet_success(results[1 - victim])
    assert results[1 - victim].stdout.startswith("UNAVAILABLE: save to")
    assert_holds(checkpoint, step=0)
