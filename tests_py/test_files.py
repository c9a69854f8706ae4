import json
import os
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp
from strategies import named_shardings
from support import FAILS_LATER, NUMPY_DTYPES, assert_same, counting, named, sample

import goarray as ga
from goarray._base import progress


@settings(max_examples=80)
@given(st.data(), hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=20), st.sampled_from(NUMPY_DTYPES))
def test_what_numpy_writes_loads_and_saves_again(client, tmp_path, data, shape, dtype):
    host, path = sample(shape, dtype), tmp_path / "x.npy"
    stored = host.copy(data.draw(st.sampled_from("CF")))
    if data.draw(st.booleans()):
        stored = stored.byteswap().view(dtype.newbyteorder(">"))
    with path.open("wb") as file:
        np.lib.format.write_array(file, stored, version=data.draw(st.sampled_from([(1, 0), (2, 0), (3, 0)])))
    sharding = data.draw(named_shardings(len(shape)))
    x = ga.load(path, sharding)
    assert (x.sharding, x.committed) == (sharding, True)
    assert_same(x, host)
    ga.save(path, x)
    assert_same(np.load(path), host)


@pytest.mark.parametrize("shape", [(3_000_001,), (2, 2_500_000), (1500, 1501)])
def test_large_arrays_are_streamed(client, tmp_path, shape):
    host, path = sample(shape), tmp_path / "é x.npy"
    x = ga.device_put(host, named((8,), *[None] * (len(shape) - 1), "x"))
    in_use = ga.block_until_ready(x) is x and client.stats()["bytes"]
    ga.save(path, x)
    assert ga.host_pool_stats()["in_use"] <= in_use
    assert_same(np.load(path), host)
    assert_same(ga.load(os.fsencode(path), x.sharding), host)


@pytest.mark.parametrize("compress", [False, True])
def test_npz_both_ways(client, tmp_path, compress):
    hosts, path = {"w": counting(9, 4), "layer/b": sample((), "c8"), "e": counting(0)}, tmp_path / "x.npz"
    (np.savez_compressed if compress else np.savez)(path, **hosts)
    loaded = ga.load(path, {"w": named((4,), "x")})
    assert (list(loaded), loaded["w"].sharding, loaded["e"].committed) == (list(hosts), named((4,), "x"), False)
    ga.save(path, loaded, compress=compress)
    with np.load(path) as theirs:
        for name, host in hosts.items():
            assert_same(theirs[name], host)


def test_safetensors_both_ways(client, tmp_path):
    hosts = {dtype.name: sample((5, 3), dtype) for dtype in NUMPY_DTYPES if dtype != np.complex128}
    path = tmp_path / "x.safetensors"
    safetensors.numpy.save_file(hosts, path)
    loaded = ga.load(path, lambda name, struct: named((2,), "x") if struct.dtype.kind == "f" else None)
    assert (loaded["float16"].sharding.num_devices, loaded["int8"].sharding.num_devices) == (2, 1)
    ga.save(path, loaded, metadata={"format": "pt"})
    with safetensors.safe_open(path, "np") as theirs:
        assert theirs.metadata() == {"format": "pt"}
        for name, host in hosts.items():
            assert_same(theirs.get_tensor(name), host)


@pytest.mark.parametrize(
    ("dtype", "code"),
    [("bfloat16", "BF16"), ("float8_e4m3fn", "F8_E4M3"), ("float8_e5m2", "F8_E5M2"), ("float8_e8m0fnu", "F8_E8M0")],
)
def test_narrow_floats_in_safetensors(client, tmp_path, dtype, code):
    host, path = sample((6, 5), dtype), tmp_path / "x.safetensors"
    ga.save(path, {"x": ga.device_put(host, named((2,), None, "x"))})
    ((_, theirs),) = safetensors.deserialize(path.read_bytes())
    assert (theirs["dtype"], theirs["shape"], bytes(theirs["data"])) == (code, [6, 5], host.tobytes())
    assert_same(ga.load(path, named((4,), "x"))["x"], host)


def test_pytorch_weights(cpu, tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    weights, path = {"w": torch.arange(12).reshape(3, 4).to(torch.bfloat16)}, tmp_path / "x.safetensors"
    save_file(weights, path)
    ga.save(path, ga.load(path))
    assert torch.equal(load_file(path)["w"], weights["w"])


def test_x64_off_narrows_on_load(client, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3.0))
    ga.config.enable_x64 = False
    assert_same(ga.load(tmp_path / "x.npy"), counting(3))


def safetensors_file(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def test_bad_files_are_named(client, tmp_path):
    path = tmp_path / "bad"

    def npy(values):
        with path.open("wb") as file:
            np.save(file, values, allow_pickle=True)
        return path.read_bytes()

    whole, entry = npy(counting(1000)), {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}
    for content, message in [
        (b"", "empty"),
        (whole[:-1], "4000"),
        (whole[:40], "header"),
        (whole.replace(b"(1000,), }      ", b"(1000000000,), }"), "4000000000"),
        (npy(np.array([None])), "object"),
        (npy(np.zeros(1, "i4,f4")), "structured"),
        (safetensors_file({"a": entry, "b": entry | {"data_offsets": [2, 6]}}, bytes(6)), "overlap"),
        ((2**40).to_bytes(8, "little") + b"{}", "header"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"bad.*{message}"):
            ga.load(path)
    with pytest.raises(FileNotFoundError):
        ga.load(tmp_path / "missing.npy")
    with pytest.raises(IsADirectoryError):
        ga.load(tmp_path)
    np.savez(tmp_path / "x.npz", w=counting(4))
    with pytest.raises(ValueError, match=r"names \['v'\]"):
        ga.load(tmp_path / "x.npz", {"v": None})
    with pytest.raises(ValueError, match=r"w of shape \(4,\)"):
        ga.load(tmp_path / "x.npz", named((2, 2), "x", "y"))


def test_a_failed_save_leaves_the_old_file(client, tmp_path):
    path = tmp_path / "x.npy"
    ga.save(path, counting(3))
    for target, value, error, message in [
        (path, counting(3, dtype="bfloat16"), ValueError, "bfloat16"),
        (path, ga.compile(FAILS_LATER)(1.0)[0], MemoryError, "memory"),
        (path, {"x": counting(3)}, ValueError, r"\.npz or \.safetensors"),
        (path, np.array([None]), TypeError, "object"),
        (tmp_path / "x.safetensors", {"x": counting(3, dtype="c16")}, ValueError, "complex128"),
        (tmp_path / "x.npz", {"x": {"y": counting(3)}, "x.y": counting(3)}, ValueError, "both be named"),
        (tmp_path / "x.npz", counting(3), ValueError, r"\.npy"),
        (tmp_path / "missing" / "x.npy", counting(3), FileNotFoundError, "missing"),
    ]:
        with pytest.raises(error, match=message):
            ga.save(target, value)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(np.load(path), counting(3))


def test_progress_shows_only_to_a_person(cpu, tmp_path, capsys, monkeypatch):
    path = tmp_path / "x.npy"
    np.save(path, counting(16_000_000))
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    ga.load(path)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ga.load(path, progress=False)
    assert capsys.readouterr().err == ""
    ga.load(path)
    assert capsys.readouterr().err.endswith("\rloading x.npy [####################] 64 of 64 MB\n")
