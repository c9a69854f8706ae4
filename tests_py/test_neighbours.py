"""One process with other libraries, loaded before goarray or after it."""

import importlib.util
import os
import subprocess

import pytest
from support import run_script

GOARRAY = """
import numpy as np, goarray as ga
echo = ga.jit(lambda x: ga.pure_callback(lambda host: host, x, x) + 1)
checks.append(lambda: int(echo(ga.device_put(np.ones(1 << 16))).sum()) == 1 << 17)
"""

NEIGHBOURS = {
    "faulthandler": """
import faulthandler
faulthandler.enable()
checks.append(faulthandler.is_enabled)
""",
    "jax": """
import jax.numpy as jnp
checks.append(lambda: float(jnp.linalg.det(2 * jnp.eye(3))) == 8)
""",
    "numba": """
import numba
square = numba.njit(lambda n: n * n)
checks.append(lambda: square(3) == 9)
""",
    "go": """
import ctypes, os
other = ctypes.CDLL(os.environ["OTHER_GO"])
checks.append(lambda: other.churn(2000) == 2000)
""",
    "torch": """
import torch
checks.append(lambda: float((torch.ones(64, 64) @ torch.ones(64, 64)).sum()) == 64**3)
""",
}

OTHER_GO = """package main

import "C"
import ("runtime"; "sync"; "sync/atomic")

var kept atomic.Pointer[[4096]byte]

//export churn
func churn(n C.int) C.int {
	var done atomic.Int32
	var group sync.WaitGroup
	for range int(n) {
		group.Go(func() { kept.Store(new([4096]byte)); done.Add(1) })
	}
	runtime.GC()
	group.Wait()
	return C.int(done.Load())
}

func main() {}
"""

USE_ALL = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    print(all(pool.map(lambda check: check(), checks * 20)), len(checks))
"""


@pytest.fixture(scope="module")
def other_go(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    (folder / "main.go").write_text(OTHER_GO)
    (folder / "go.mod").write_text("module other\ngo 1.26\n")
    command = ["go", "build", "-trimpath", "-buildmode=c-shared", "-o", "other.so", "."]
    subprocess.run(command, cwd=folder, env=os.environ | {"CGO_ENABLED": "1"}, check=True)
    return str(folder / "other.so")


def assert_all_work(parts, **environment):
    script = "checks = []\n" + "assert checks[-1]()\n".join(parts) + USE_ALL
    assert run_script(script, **environment) == f"True {len(parts)}"


def test_goarray_between_faulthandler_and_jax():
    assert_all_work([NEIGHBOURS["faulthandler"], GOARRAY, NEIGHBOURS["jax"]])


@pytest.mark.parametrize("goarray_first", [True, False])
def test_another_go_runtime_in_either_order(other_go, goarray_first):
    parts = [NEIGHBOURS["faulthandler"], NEIGHBOURS["go"]]
    assert_all_work([GOARRAY, *parts] if goarray_first else [*parts, GOARRAY], OTHER_GO=other_go)


def test_numba_before_goarray():
    assert_all_work([NEIGHBOURS["numba"], GOARRAY])


@pytest.mark.parametrize("goarray_first", [True, False])
@pytest.mark.stress
def test_neighbours_in_either_order(other_go, goarray_first):
    """PyTorch, which is too heavy to require, takes part where it is installed."""
    parts = [code for name, code in NEIGHBOURS.items() if name != "torch" or importlib.util.find_spec(name)]
    assert_all_work([GOARRAY, *parts] if goarray_first else [*parts, GOARRAY], OTHER_GO=other_go)
