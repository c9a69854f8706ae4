"""The compiler options that a client gives all its programs."""

import numpy as np
import pytest
from support import binary, doubling

import goarray as ga
import goarray.numpy as xp

VARIABLE = "GOARRAY_COMPILER_OPTIONS"


def dumped(folder):
    return len(list(folder.glob("*before_optimizations.txt")))


def test_every_kind_of_program_gets_them(tmp_path):
    with ga.Client("cpu", compiler_options={"xla_dump_to": str(tmp_path / "client")}) as client:
        x = ga.device_put(np.ones(4, "f"), client.devices()[0])
        xp.fft.fft(x)
        ga.jit(lambda x: x * 3)(x)
        ga.compile(doubling(), client=client)
        ga.compile(doubling("5xf32"), client=client, compiler_options={"xla_dump_to": str(tmp_path / "own")})
    assert (dumped(tmp_path / "client"), dumped(tmp_path / "own")) == (3, 1)


def test_the_environment_is_written_as_xla_flags_is(tmp_path, monkeypatch):
    flags = "--xla_dump_hlo_as_text --xla_backend_optimization_level=1 xla_cpu_enable_fast_math=False"
    monkeypatch.setenv(VARIABLE, f"""{flags}\n --xla_dump_to="{tmp_path}/a b" --xla_gpu_of_a_later_release=1""")
    for options, folder in [(None, "a b"), ({"xla_dump_to": str(tmp_path / "c")}, "c")]:
        with ga.Client("cpu", compiler_options=options) as client:
            assert ga.jit(lambda x: x + 1)(ga.device_put(np.ones(2), client.devices()[0])).tolist() == [2, 2]
        assert dumped(tmp_path / folder) == 1


def test_the_runtimes_own_overrides_stay_and_the_cache_tells_defaults_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("GOARRAY_CACHE_DIR", str(tmp_path))

    def keeps_nan(**options):
        with ga.Client("cpu", compiler_options=options) as client:
            x, maximum = np.float32([np.nan, 1]), ga.compile(binary("maximum", "2xf32"), client=client)
            return bool(np.isnan(np.asarray(maximum(x, x[::-1])[0])).all())

    assert [keeps_nan(xla_dump_hlo_as_text=False), keeps_nan(xla_cpu_enable_fast_min_max=True)] == [True, False]
    assert keeps_nan()


def test_mistakes_name_their_source(monkeypatch):
    with pytest.raises(TypeError, match="compiler option"):
        ga.Client("cpu", compiler_options={"xla_dump_to": [1]})
    monkeypatch.setenv(VARIABLE, "--xla_dump_to='open")
    with pytest.raises(ValueError, match=f"{VARIABLE} has"):
        ga.Client("cpu")
    monkeypatch.setenv(VARIABLE, "--xla_misspelt=1")
    with ga.Client("cpu") as client, pytest.raises(ga.XlaRuntimeError, match=f"xla_misspelt is a default.*{VARIABLE}"):
        ga.compile(doubling(), client=client)
