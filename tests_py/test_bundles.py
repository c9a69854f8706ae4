"""save_model writes an export with its weights, and load_exported opens that with the weights bound."""

import collections
import json
import struct
import sys
import zipfile

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from export_models import on_mesh
from support import FAILS_LATER, ROOT, assert_same, counting, sample

import goarray as ga
from goarray.__main__ import _main

STORED = ROOT / "tests_py" / "stored" / "bundle_v1.goarray"
MANIFEST, PROGRAM, ARRAYS = "goarray.json", "program.jaxexport", "weights.safetensors"


def export(f, *args, **options):
    return jax.export.export(jax.jit(f, **options))(*args)


def predict(weights, shift, x):
    first, second = weights["layers"]
    return {"y": (x @ first["w"] + first["b"]) @ second["w"].T + shift}


TABLE, X, SHIFT = counting(4, 16), counting(2, 4), np.float32(3)
WEIGHTS = {"layers": [{"w": TABLE, "b": counting(16)}, {"w": TABLE}], "spare": counting(5)}
FLAT = {"layers.0.w": TABLE, "layers.0.b": counting(16), "layers.1.w": TABLE}
EXPORT = export(predict, WEIGHTS, SHIFT, X)
DATA, Y = bytes(EXPORT.serialize()), predict(WEIGHTS, SHIFT, X)["y"]


@pytest.fixture
def path(tmp_path):
    ga.save_model(tmp_path / "model.goarray", DATA, WEIGHTS)
    return tmp_path / "model.goarray"


def repack(path, changes, method=zipfile.ZIP_STORED):
    """Write the archive again in another order, with other content for some members. None drops one."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in reversed(archive.namelist())} | changes
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


def start_of(path, name):
    with zipfile.ZipFile(path) as archive:
        header = archive.getinfo(name).header_offset
    return header + 30 + sum(struct.unpack_from("<HH", path.read_bytes(), header + 26))


def test_a_bundle_opens_with_its_weights_bound(client, path):
    for source in (path, str(path), path.read_bytes(), memoryview(path.read_bytes())):
        assert_same(ga.load_exported(source)(SHIFT, X)["y"], Y)
    model = ga.load_exported(path, client.devices()[3], bind=(SHIFT,))
    path.unlink()
    assert_same(model(X)["y"], Y)
    assert model(X)["y"].devices() == {client.devices()[3]}


def test_every_form_of_export_and_weights_gives_the_same_file(client, path, tmp_path):
    (tmp_path / "export").write_bytes(DATA)
    table, other = ga.device_put(TABLE, client.devices()[1]), tmp_path / "other"

    class Fresh:
        def __array__(self, dtype=None, copy=None):
            return TABLE.copy()

    tied = (table, jnp.asarray(TABLE), np.asfortranarray(TABLE), TABLE.astype(">f4"), Fresh())
    forms = [(EXPORT, FLAT), (tmp_path / "export", WEIGHTS), (DATA, FLAT | {"layers.1.w": TABLE[:]})]
    for source, weights in forms + [(DATA, FLAT | {"layers.0.w": w, "layers.1.w": w}) for w in tied]:
        ga.save_model(other, source, weights)
        assert other.read_bytes() == path.read_bytes()


def test_other_tools_open_it(path):
    with zipfile.ZipFile(path) as archive:
        assert (archive.testzip(), archive.namelist()) == (None, [MANIFEST, PROGRAM, ARRAYS])
        ties = {"layers.1.w": "layers.0.w"}
        assert json.loads(archive.read(MANIFEST)) == {"format": "goarray bundle", "version": 1, "ties": ties}
        assert archive.read(PROGRAM) == DATA
        arrays = safetensors.numpy.load(archive.read(ARRAYS))
    assert sorted(arrays) == ["layers.0.b", "layers.0.w"]
    assert_same(arrays["layers.0.w"], TABLE)
    assert start_of(path, ARRAYS) % 64 == 0
    repack(path, {"README": b"notes"})
    for source in (path, path.read_bytes()):
        assert_same(ga.load_exported(source)(SHIFT, X)["y"], Y)


def test_load_gives_its_weights_and_holds_tied_ones_once(cpu, path):
    before = cpu.stats()["bytes"]
    weights = ga.load(path)
    assert cpu.stats()["bytes"] - before == TABLE.nbytes + 64
    assert_same(ga.load_exported(DATA)(weights, SHIFT, X)["y"], Y)
    weights["layers.0.w"].delete()
    assert_same(weights["layers.1.w"], TABLE)


def test_the_stored_bundle_of_version_1_opens(client):
    """It holds x * w["a"][0] + w["a"][1] + w["b"], with the first two tied, and b of int4."""
    assert ga.load_exported(STORED)(np.float32([1, 1, 2, 2])).tolist() == [-2, 3, 9, 19]


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "int4", "float4_e2m1fn", "float8_e4m3", "complex128", "int64"])
def test_every_dtype_is_kept(client, tmp_path, dtype):
    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    weights = (sample((3, 5), dtype), sample((), dtype), sample((0, 2), dtype))
    data = export(lambda weights, x: (weights, x), weights, X)
    for given in (weights, ga.device_put(weights)):
        ga.config.enable_x64 = False
        ga.save_model(tmp_path / "model", data, given)
        for got, want in zip(ga.load_exported(tmp_path / "model")(X)[0], weights, strict=True):
            assert_same(got, want)


Pair = collections.namedtuple("Pair", "scale offset")
jax.export.register_namedtuple_serialization(Pair, serialized_name="bundles.Pair")


@pytest.mark.parametrize("weights", [X, {}, None, [X, None, {"": X}], Pair(np.float32(2), X)], ids=type)
def test_any_nesting_can_be_the_weights(tmp_path, weights):
    def total(weights, x):
        return x + sum(jax.tree.leaves(weights))

    ga.save_model(tmp_path / "model", export(total, weights, X), weights)
    assert_same(ga.load_exported(tmp_path / "model")(X), total(weights, X))


def test_a_python_number_takes_the_programs_dtype(tmp_path):
    ga.save_model(tmp_path / "model", export(lambda w, x: x * w["scale"], {"scale": SHIFT}, X), {"scale": 2})
    assert_same(ga.load_exported(tmp_path / "model")(X), X * 2)


def test_the_other_arguments_may_have_symbolic_sizes(client, monkeypatch, capsys, path):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), np.float32)
    ga.save_model(path, export(predict, WEIGHTS, SHIFT, rows), WEIGHTS)
    model = ga.load_exported(path, bind=(SHIFT,), mmap=True)
    for x in (X, counting(5, 4)):
        assert_same(model(x)["y"], predict(WEIGHTS, SHIFT, x)["y"])

    monkeypatch.chdir(path.parent)
    np.save("shift.npy", SHIFT)
    np.save("x.npy", X)
    for command, files, status, text in [
        ("inspect", [], 0, "float32[b,4]"),
        ("run", ["shift.npy", "x.npy"], 0, "result['y'] = "),
        ("profile", ["shift.npy", "x.npy"], 0, "predict"),
        ("profile", [], 1, "args[2] has a symbolic size"),
    ]:
        monkeypatch.setattr(sys, "argv", ["goarray", command, path.name, *files])
        assert (_main(), text in "".join(capsys.readouterr())) == (status, True)


def test_a_split_weight_is_loaded_split(client, tmp_path):
    w, x = counting(8, 8), counting(8, 8)
    data = export(lambda w, x: x + w["w"], {"w": w}, x, in_shardings=({"w": on_mesh("x", "y")}, on_mesh("x", "y")))
    ga.save_model(tmp_path / "model", data, {"w": w})
    assert_same(ga.load_exported(tmp_path / "model", client.devices()[::-1])(x), x + w)
    with pytest.raises(ValueError, match="exported for 8 devices, and got 2"):
        ga.load_exported(tmp_path / "model", client.devices()[:2])


def test_what_does_not_fit_is_refused_and_the_old_file_stays(client, path):
    old, deleted = path.read_bytes(), ga.device_put(TABLE)
    deleted.delete()
    scalar = export(lambda w, x: w * x, SHIFT, X)
    clash = {"a.b": X, "a": {"b": X}}
    for source, weights, error, message in [
        (DATA, FLAT | {"layers.0.b": counting(3)}, TypeError, r"\[0\]\['b'\]: got float32\[3\]; .* float32\[16\]"),
        (DATA, FLAT | {"layers.1.w": TABLE.astype("f2")}, TypeError, r"\[1\]\['w'\]: got float16"),
        (DATA, FLAT | {"layers.1.w": None}, TypeError, r"\[1\]\['w'\]: a NoneType"),
        (DATA, FLAT | {"layers.1.w": deleted}, RuntimeError, "deleted"),
        (DATA, FLAT | {"bias": X}, TypeError, "unknown 'bias'"),
        (DATA, {"layers.0.w": TABLE}, TypeError, "lacks 'layers.0.b', 'layers.1.w'"),
        (scalar, ga.compile(FAILS_LATER)(1.0)[0], MemoryError, "memory"),
        (export(lambda w: w + 1, X, donate_argnums=0), X, ValueError, r"args\[0\] is donated"),
        (export(lambda: X), {}, TypeError, "no positional argument"),
        (export(lambda w: w, clash), clash, ValueError, 'dotted name "a.b"'),
        (DATA[:100], WEIGHTS, ValueError, "export"),
        (path, WEIGHTS, ValueError, "a bundle already"),
        (3, WEIGHTS, TypeError, "got a int"),
    ]:
        with pytest.raises(error, match=message):
            ga.save_model(path, source, weights)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], old)


def manifest(**fields):
    return {MANIFEST: json.dumps({"format": "goarray bundle", "version": 1} | fields)}


def stored(arrays):
    return {ARRAYS: safetensors.numpy.save(arrays)} | manifest()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (manifest(version=2, ties=[]), "version 2.*upgrade goarray"),
        (manifest(format="other"), 'format "other"'),
        ({MANIFEST: b"{"}, MANIFEST),
        ({PROGRAM: None}, f"no {PROGRAM}"),
        ({ARRAYS: None}, f"no {ARRAYS}"),
        ({PROGRAM: b"text"}, "this is text"),
        (manifest(ties={"layers.1.w": "nothing"}), "ties it to"),
        (manifest(ties={"layers.0.b": "layers.0.w"}), "ties it to"),
        (manifest(dtypes={"layers.0.b": "int4"}), "stored as float32"),
        (manifest(dtypes={"layers.0.b": "int5"}), "no dtype"),
        (manifest(), r"args\[0\]\['layers'\]\[1\]\['w'\]: no array"),
        (stored(FLAT | {"layers.0.b": counting(3)}), r"args\[0\]\['layers'\]\[0\]\['b'\]: got float32\[3\]"),
        (stored(FLAT | {"bias": X}), 'no array named "bias"'),
    ],
)
def test_a_wrong_bundle_is_named(path, changes, message):
    repack(path, changes)
    with pytest.raises(ValueError, match=f"model.goarray.*{message}"):
        ga.load_exported(path)


def test_compressed_weights_are_refused(path):
    repack(path, {}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match=r"model\.goarray.*zip -0"):
        ga.load_exported(path)


def test_damage_is_noticed(path):
    whole = path.read_bytes()
    starts = [start_of(path, MANIFEST) + 5, start_of(path, PROGRAM) + 500, start_of(path, ARRAYS) + 300]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in starts]
    for content in [*flipped, whole[:-1], whole[: len(whole) // 2], whole[:50]]:
        path.write_bytes(content)
        for read in (ga.load_exported, ga.load):
            with pytest.raises(ValueError, match=r"model\.goarray.*(damaged|cut short)"):
                read(path)


def test_mapped_weights_stay_in_the_file(cpu, tmp_path):
    table, path = counting(4096, 64), tmp_path / "model"
    data = export(lambda w, i: w["table"][i], {"table": table}, np.int32(0))
    ga.save_model(path, data, {"table": table})
    before = ga.host_pool_stats()["in_use"]
    model = ga.load_exported(path, mmap=True)
    assert ga.host_pool_stats()["in_use"] - before < table.nbytes
    assert_same(model(np.int32(7)), table[7])
    with pytest.raises(ValueError, match="want its path"):
        ga.load_exported(path.read_bytes(), mmap=True)
    with pytest.raises(ValueError, match="without weights"):
        ga.load_exported(DATA, mmap=True)


def test_the_commands_write_and_take_a_bundle(monkeypatch, capsys, path):
    def command(*args, fails=False):
        monkeypatch.setattr(sys, "argv", ["goarray", *args])
        status, printed = _main(), capsys.readouterr()
        assert status == fails, printed.err
        return printed.out + printed.err

    monkeypatch.chdir(path.parent)
    (path.parent / "export").write_bytes(DATA)
    ga.save("model.safetensors", WEIGHTS | {"position_ids": X})
    np.save("shift.npy", SHIFT)
    np.save("x.npy", X)
    assert "left out 1 that predict does not take, such as 'position_ids'" in command("bundle", "export", ".", "new")
    command("run", "new", "shift.npy", "x.npy", "-o", "out")
    assert_same(np.load("out/0.npy"), Y)
    assert "pass a file for args[2] next" in command("run", "new", "shift.npy", fails=True)
    assert "made up 2 of 2 arrays" in command("profile", "new")
    listing = command("inspect", path.name)
    assert "args[0], as 2 arrays of 320 bytes in all, and 1 tied to them" in listing
    assert ("args[1]" in listing, "args[0][" in listing) == (True, False)

    np.savez("part.npz", **{"layers/0/w": TABLE})
    assert "no array named 'layers.0.b'" in command("bundle", "export", "part.npz", "other", fails=True)
    assert "holds one array" in command("bundle", "export", "x.npy", "other", fails=True)
    damaged = bytearray(path.read_bytes())
    damaged[start_of(path, ARRAYS) + 300] ^= 1
    path.write_bytes(damaged)
    assert "model.goarray: the bundle is damaged" in command("inspect", path.name, fails=True)
