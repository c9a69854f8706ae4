"""Checkpoints in several files, dotted names, and arrays that share a file's pages."""

import collections
import ctypes
import gc
import json
import os
import signal
import weakref
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from support import DONATED, assert_same, counting, doubling, named, run_process

import goarray as ga

INDEX = "model.safetensors.index.json"
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
ARRAYS = {"a.w": counting(8, 4), "c": counting(3, dtype="i8"), "b.w": counting(16)}
PARTS = {"a.w": FIRST, "c": FIRST, "b.w": SECOND}


def write_index(folder, parts):
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": 216}, "weight_map": parts}, indent=2))


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "snapshots" / "main").mkdir(parents=True)
    for part in (FIRST, SECOND):
        safetensors.numpy.save_file({name: a for name, a in ARRAYS.items() if PARTS[name] == part}, folder / part)
    write_index(folder, PARTS)
    (folder / "config.json").write_text("{}")
    return folder


def assert_all_same(loaded, wanted):
    assert loaded.keys() == wanted.keys()
    for name, values in wanted.items():
        assert_same(loaded[name], values)


@pytest.mark.parametrize("mmap", [False, True])
def test_an_index_and_its_folder_load(client, folder, monkeypatch, mmap):
    monkeypatch.chdir(folder)
    descriptors = len(os.listdir("/proc/self/fd"))
    for path in (folder, f"{folder}/", folder / INDEX, INDEX, "."):
        loaded = ga.load(path, {"a.w": named((4,), "x")}, mmap=mmap)
        assert_all_same(loaded, ARRAYS)
        assert loaded["a.w"].sharding == named((4,), "x")
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_a_snapshot_in_the_hubs_cache_loads(folder, tmp_path):
    (tmp_path / "blobs").mkdir()
    for i, file in enumerate(sorted(folder.iterdir())):
        file.rename(tmp_path / "blobs" / str(i))
        file.symlink_to(f"../../blobs/{i}")
    assert_all_same(ga.load(folder), ARRAYS)
    assert_all_same(ga.load(folder / INDEX), ARRAYS)
    (folder / SECOND).resolve().unlink()
    with pytest.raises(FileNotFoundError, match=f'{INDEX}: part "{SECOND}"'):
        ga.load(folder)


def test_a_wrong_index_is_named(folder):
    ga.save(folder.parent / "outside.safetensors", ARRAYS)
    ga.save(folder / "other.npz", ARRAYS)
    (folder / "cut").write_bytes((folder / FIRST).read_bytes()[:-1])
    for parts, error, message in [
        (PARTS | {"c": "absent"}, FileNotFoundError, 'part "absent"'),
        (PARTS | {"c": SECOND}, ValueError, f'"c".*"{SECOND}", which does not have it'),
        (PARTS | {"c": "cut"}, ValueError, 'part "cut".*corrupt'),
        (PARTS | {"c": "../outside.safetensors"}, ValueError, "within the index's folder"),
        (PARTS | {"c": f"sub/../{FIRST}"}, ValueError, "within the index's folder"),
        (PARTS | {"c": str(folder / FIRST)}, ValueError, "within the index's folder"),
        (PARTS | {"c": ""}, ValueError, "within the index's folder"),
        (PARTS | {"c": "other.npz"}, ValueError, "not a safetensors file"),
        (PARTS | {"c": INDEX}, ValueError, "not a safetensors file"),
        (PARTS | {"c": 3}, ValueError, "the index"),
        (None, ValueError, "weight_map"),
    ]:
        write_index(folder, parts)
        with pytest.raises(error, match=f"{INDEX}.*{message}"):
            ga.load(folder)


def test_a_folder_has_one_checkpoint(folder):
    (folder / INDEX).rename(folder / "unet.safetensors.index.json")
    assert_all_same(ga.load(folder), ARRAYS)
    ga.save(folder / "vae.safetensors", {"v": counting(2)})
    with pytest.raises(ValueError, match=r"several checkpoints, unet.safetensors.index.json, vae\.safetensors"):
        ga.load(folder)
    (folder / "vae.safetensors").rename(folder / "model.safetensors")
    assert list(ga.load(folder)) == ["v"]
    for name in ("model.safetensors", "unet.safetensors.index.json", SECOND):
        (folder / name).unlink()
    with pytest.raises(ValueError, match=f"the part {FIRST}, but no"):
        ga.load(folder)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_strings_in_an_npz_stay_on_the_host(client, tmp_path, write):
    texts = {"name": np.array("résnet"), "labels": np.array([[b"cat", b"dog"]]), "none": np.array([], "U1")}
    write(tmp_path / "x.npz", **texts, w=counting(3))
    loaded = ga.load(tmp_path / "x.npz")
    assert isinstance(loaded["w"], ga.Array)
    assert_same(loaded.pop("w"), counting(3))
    assert {name: x.tolist() for name, x in loaded.items()} == {name: x.tolist() for name, x in texts.items()}


def test_damaged_strings_are_named(tmp_path):
    np.savez(path := tmp_path / "x.npz", name=np.array([b"resnet"]))
    whole = path.read_bytes()
    for content in (whole.replace(b"resnet", b"resnes"), whole.replace(b"(1,), }    ", b"(99999,), }")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"x\.npz.*name"):
            ga.load(path)


Norm = collections.namedtuple("Norm", "scale bias")
jax.export.register_namedtuple_serialization(Norm, serialized_name="checkpoints.Norm")
X = counting(4)
NESTED = {"layers": [{"w": X + 1}, {"w": X + 2, "none": None}], "norm": Norm(X + 3, X + 4), "spare": (X,)}
FLAT = {"layers.0.w": X + 1, "layers.1.w": X + 2, "norm.scale": X + 3, "norm.bias": X + 4, "spare.0": X}


def apply(weights, x):
    first, second = weights["layers"]
    return (x * first["w"] - second["w"]) * weights["norm"].scale + weights["norm"].bias


def export(f, *args, **kwargs):
    return jax.export.export(jax.jit(f))(*args, **kwargs).serialize()


@pytest.mark.parametrize("name", ["x.npz", "x.safetensors"])
def test_nested_containers_are_saved_under_dotted_names(client, tmp_path, name):
    ga.save(tmp_path / name, NESTED)
    loaded = ga.load(tmp_path / name)
    assert list(loaded) == list(FLAT)
    assert_all_same(loaded, FLAT)
    ga.save(tmp_path / name, [X, {7: X}])
    assert list(ga.load(tmp_path / name)) == ["0", "1.7"]


def test_what_has_no_name_of_its_own_is_not_saved(tmp_path):
    loop = []
    loop.append(loop)
    for value, error, message in [
        ({"a": [X], "a.0": X}, ValueError, r"x\['a'\]\[0\] and x\['a.0'\] would both be named 'a.0'"),
        ({1: X, "1": X}, ValueError, "both be named"),
        ({"a": {1.5: X}}, TypeError, "1.5 as a name"),
        (loop, ValueError, "contain themselves"),
    ]:
        with pytest.raises(error, match=message):
            ga.save(tmp_path / "x.npz", value)
    assert list(tmp_path.iterdir()) == []


def test_saving_keeps_no_array(tmp_path):
    x = ga.device_put(X)
    alive = weakref.ref(x)
    gc.disable()
    try:
        ga.save(tmp_path / "x.npz", {"a": [x]})
        del x
        assert alive() is None
    finally:
        gc.enable()


def test_an_export_takes_dotted_names(client):
    data, wanted = export(apply, NESTED, X), apply(NESTED, X)
    model = ga.load_exported(data)
    used = {name: x for name, x in FLAT.items() if name != "spare.0"}
    inner = NESTED | {"layers": {"0.w": X + 1, "1.w": X + 2}}
    for weights in (FLAT, ga.device_put(FLAT), used, inner, collections.defaultdict(list, FLAT)):
        assert_same(model(weights, X), wanted)
    assert_same(model.bind(FLAT)(X), wanted)
    assert_same(ga.load_exported(data, bind=(used,))(X), wanted)
    for weights, message in [
        ({"layers.0.w": X, "norm.bias": X}, r"args\[0\] lacks 'layers.1.w', 'norm.scale'; want the dotted names"),
        (FLAT | {"head.w": X}, r"args\[0\] has the unknown 'head.w'"),
        (FLAT | {"norm.bias": X[:2]}, r"args\[0\]\['norm'\].bias: got float32\[2\]"),
        ({"other": X}, "lacks 'layers', 'norm', 'spare' and has the unknown 'other'"),
    ]:
        with pytest.raises(TypeError, match=message):
            model(weights, X)


def test_dotted_names_may_be_as_many_as_the_keys_and_may_be_a_keywords_value():
    weights = {"a": {"w": X}, "b": X + 1}
    model = ga.load_exported(export(lambda *, weights: weights["a"]["w"] - weights["b"], weights=weights))
    assert model(weights={"a.w": X, "b": X + 1}).tolist() == [-1] * 4
    with pytest.raises(TypeError, match="kwargs lacks 'weights'"):
        model(**{"weights.a.w": X, "weights.b": X})


def test_a_dotted_name_with_two_meanings_is_refused():
    weights = {"a.b": X, "a": {"b": X + 1}}
    model = ga.load_exported(export(lambda w: w["a.b"] - w["a"]["b"], weights))
    assert model(weights).tolist() == [-1] * 4
    with pytest.raises(TypeError, match=r"two arrays of args\[0\] have the dotted name 'a\.b'"):
        model({"a.b": X})


def mappings(path):
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(path) in line]
    return [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]


def is_mapped(x, path):
    pointers = [shard.data.unsafe_buffer_pointer() for shard in x.addressable_shards]
    return all(any(pointer in pages for pages in mappings(path)) for pointer in pointers)


def test_what_save_wrote_is_mapped_once_and_until_its_last_array_goes(cpu, tmp_path):
    arrays = {"odd": counting(1001, dtype="f8"), "w": counting(64, 64), "h": counting(32, dtype="f2"), "e": counting(0)}
    arrays |= {"rows": counting(8, 16), "columns": counting(8, 16), "copies": counting(16), "mask": counting(64) > 3}
    ga.save(path := tmp_path / "x.safetensors", arrays)
    assert_all_same(safetensors.numpy.load_file(path), arrays)
    places = {"rows": named((4,), "x"), "columns": named((4,), None, "x"), "copies": named((4,))}
    loaded = ga.load(path, places, mmap=True)
    assert_all_same(loaded, arrays)
    assert {name for name, x in loaded.items() if x.size and not is_mapped(x, path)} == {"columns"}
    assert len(mappings(path)) == 1
    view = np.asarray(loaded["w"])
    del loaded
    ga.save(path, {"w": counting(2)})
    assert_same(view, arrays["w"])
    del view
    assert mappings(path) == []


@pytest.mark.parametrize("rows", [2, 4096])
def test_npy_keeps_its_values_in_any_order(client, tmp_path, rows):
    values, path = counting(rows, 32), tmp_path / "x.npy"
    for stored in (np.asfortranarray(values), values.astype(">f4"), values):
        np.save(path, stored)
        assert_same(ga.load(path, mmap=True), values)
    np.save(path := tmp_path / "bools.npy", np.full(rows * 64, 2, np.uint8).view(bool))
    assert np.asarray(ga.load(path, mmap=True)).view(np.uint8).tolist() == [1] * rows * 64


def test_nothing_writes_to_a_mapped_file(cpu, tmp_path):
    values, path = counting(1 << 18), tmp_path / "x.npy"
    np.save(path, values)
    content = path.read_bytes()
    donated, assigned, raw, exported = (ga.load(path, mmap=True) for _ in range(4))
    assert all(is_mapped(x, path) for x in (donated, assigned, raw, ga.device_put(exported)))
    assert_same(ga.compile(doubling("262144xf32", DONATED))(donated)[0], 2 * values)
    assigned = ga.jit(lambda x: x.at[0].set(6), donate_argnums=0)(assigned)
    ga.RawBuffer(raw).write(b"\xff" * 8)
    ctypes.memset(exported.unsafe_buffer_pointer(), 7, 16)  # as a consumer of DLPack might
    assert (assigned[0], donated.is_deleted(), path.read_bytes()) == (6, True, content)
    assert_same(ga.load(path, mmap=True), values)


def test_an_unaligned_file_is_copied_with_a_warning_whose_remedy_works(cpu, tmp_path):
    values, path = counting(1 << 19), tmp_path / "x.safetensors"
    safetensors.numpy.save_file({"w": values}, path)
    assert (path.stat().st_size - values.nbytes) % 64
    with pytest.warns(RuntimeWarning, match=r"copied 2,097,152 of the 2,097,152 bytes in .*x\.safetensors") as caught:
        assert_same(ga.load(path, mmap=True)["w"], values)
    assert caught[0].filename == __file__
    ga.save(path, ga.load(path))
    assert is_mapped(ga.load(path, mmap=True)["w"], path)


def test_truncating_a_mapped_file_is_fatal_as_documented(tmp_path):
    np.save(path := tmp_path / "x.npy", counting(1 << 18))
    script = (
        "import os, resource, sys, numpy as np, goarray as ga; resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "x = ga.load(sys.argv[1], mmap=True); os.truncate(sys.argv[1], 0); np.asarray(x).sum()"
    )
    done = run_process("-c", script, path, check=False)
    assert done.returncode == -signal.SIGBUS or "SIGBUS" in done.stderr
