"""An export with one bit changed loads or is refused, and never ends the process."""

import pytest
from support import ROOT, run_script

FOLDER = ROOT / "goarray" / "exported" / "testdata"
EXPORTS = [
    FOLDER / f"jax-{jax}/{name}.jaxexport" for jax in ("0.10.2", "0.12.1") for name in ("nested", "portable", "sharded")
]

LOAD_DAMAGED = """
    import random, goarray as ga
    whole, refused = open({path!r}, "rb").read(), 0
    for seed in range({first}, {first} + 50):
        data, bit = bytearray(whole), random.Random(seed).randrange(8 * len(whole))
        data[bit // 8] ^= 1 << bit % 8
        print(seed, flush=True)
        try:
            ga.load_exported(bytes(data))
        except (ValueError, ga.XlaRuntimeError):
            refused += 1
    print(refused)
"""


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.stress) for n in range(50, 500, 50))])
@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_single_bits(path, first):
    printed = run_script(LOAD_DAMAGED.format(path=str(path), first=first), GOARRAY_CPU_DEVICES="8")
    assert 5 < int(printed.split()[-1]) < 50
