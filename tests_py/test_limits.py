"""What docs/limits.md states: each limit is reached, and past it comes a clear refusal."""

import numpy as np
import pytest
from support import assert_same, counting, doubling

import goarray as ga


def nested(depth):
    tree = np.ones(1)
    for _ in range(depth):
        tree = [tree]
    return tree


def test_the_rank(client):
    assert (ga.device_put(np.ones((1,) * 64)) + 1).tolist() == np.full((1,) * 64, 2.0).tolist()
    with pytest.raises(ValueError, match="at most 64"):
        ga.error_array("never", (1,) * 65, np.float32)
    with pytest.raises(ValueError, match="64"):
        ga.device_put(np.ones((1,) * 64))[None]
    with pytest.raises(ValueError, match="at most 64"):
        ga.compile(doubling("1x" * 65 + "f32"))


def test_the_size(client):
    with pytest.raises(ValueError, match="too large to address"):
        ga.TransferManager([ga.ShapeDtypeStruct((2**30, 2**30), np.uint8)])
    with pytest.raises(MemoryError):
        ga.device_put(np.broadcast_to(np.uint8(0), (2**25, 2**25)))
    with pytest.raises(ValueError, match="too many elements"):
        ga.numpy.zeros((2**31, 2**31)).block_until_ready()


@pytest.mark.parametrize("call", [ga.device_put, ga.block_until_ready, lambda tree: ga.jit(lambda _: None)(tree)])
def test_the_nesting(call):
    call(nested(200))
    cycle = []
    cycle.append(cycle)
    for too_deep in (nested(300), nested(100_000), cycle):
        with pytest.raises(ValueError, match="nested more than 200 deep"):
            call(too_deep)
        while too_deep and isinstance(too_deep[0], list) and too_deep is not cycle:
            too_deep = too_deep.pop()


def test_the_device_count():
    with pytest.raises(ValueError, match="want 1 to 1024"):
        ga.Client("cpu", device_count=1025)
    with pytest.raises(ValueError, match="1048576"):
        ga.HloSharding.from_string("{devices=[2097152]<=[2097152]}")


def test_a_programs_nesting():
    with pytest.raises(ga.XlaRuntimeError, match="256"):
        ga.compile("func.func @main(%x: " + "tuple<" * 100_000 + ">" * 100_000 + ") { return }")


@pytest.mark.parametrize("name", ["plain.mlir", "a b/modèle 模型.mlir"])
@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r\n")])
def test_a_program_saved_by_any_editor(tmp_path, name, mark, line_end):
    text = mark + f"// doubles à la carte\n{doubling()}\n".replace("\n", line_end)
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    clean = ga.compile(doubling())
    for program in (path, str(path), text):
        assert_same(ga.compile(program)(counting(4))[0], clean(counting(4))[0])
