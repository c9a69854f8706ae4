"""Samples, programs and checks that the tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np

import goarray as ga

ROOT = Path(__file__).resolve().parent.parent

NUMPY_DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split(" ")]  # noqa: SIM905
ML_DTYPES = [
    np.dtype(getattr(ml_dtypes, name))
    for name in [
        "bfloat16",
        *[
            f"float8_{kind}"
            for kind in ("e5m2", "e4m3fn", "e4m3b11fnuz", "e5m2fnuz", "e4m3fnuz", "e4m3", "e3m4", "e8m0fnu")
        ],
        *["float4_e2m1fn", "int4", "uint4", "int2", "uint2"],
    ]
]
DTYPES = NUMPY_DTYPES + ML_DTYPES
_BITS = {"bool": 1, "int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def sample(shape, dtype=np.float32, seed=0):
    """Random bits, so NaNs of every payload, infinities and negative zeros too."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.random.default_rng(seed).integers(0, 2 ** _BITS.get(dtype.name, 8), size, np.uint8)
    return raw.view(dtype).reshape(shape)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def placed(values, remainder=0):
    """A copy whose address has that remainder modulo 64."""
    raw = np.empty(values.nbytes + 128, np.uint8)
    start = -raw.ctypes.data % 64 + remainder
    copy = raw[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def assert_same(actual, expected):
    """The same dtype, shape and bits."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError("the values are equal, but their bits differ")


def named(shape, *spec, devices=None, **options):
    """A sharding on a mesh with the axes x, y and z."""
    return ga.NamedSharding(ga.make_mesh(shape, tuple("xyz"[: len(shape)]), devices=devices), ga.P(*spec), **options)


def binary(op="add", tensor="4xf32", first="", second="", result=""):
    """A program of one operation; the last three are attributes."""
    t = f"tensor<{tensor}>"
    return f"""func.func @main(%a: {t} {{{first}}}, %b: {t} {{{second}}}) -> ({t} {{{result}}}) {{
      %c = stablehlo.{op} %a, %b : {t}
      return %c : {t}
    }}"""


def doubling(tensor="4xf32", parameter="", result=""):
    t = f"tensor<{tensor}>"
    return f"""func.func @main(%a: {t} {{{parameter}}}) -> ({t} {{{result}}}) {{
      %b = stablehlo.add %a, %a : {t}
      return %b : {t}
    }}"""


DONATED = "tf.aliasing_output = 0 : i32"


def tiled(text):
    return f'mhlo.sharding = "{text}"'


# Steps a generator n times. It has so few operations that the plugin runs it inside Execute.
LOOP = """func.func @main(%n: tensor<i64>) -> tensor<i64> {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %factor = stablehlo.constant dense<6364136223846793005> : tensor<i64>
  %r:2 = stablehlo.while(%i = %zero, %x = %one) : tensor<i64>, tensor<i64>
  cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i64>
    %scaled = stablehlo.multiply %x, %factor : tensor<i64>
    %y = stablehlo.xor %scaled, %i : tensor<i64>
    stablehlo.return %next, %y : tensor<i64>, tensor<i64>
  }
  return %r#1 : tensor<i64>
}"""

# Launches well and fails as it runs: its scratch memory cannot be allocated.
FAILS_LATER = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %all = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<1048576x1048576xf32>
  %square = stablehlo.dot_general %all, %all, contracting_dims = [1] x [0]
    : (tensor<1048576x1048576xf32>, tensor<1048576x1048576xf32>) -> tensor<1048576x1048576xf32>
  %sum = stablehlo.reduce(%square init: %x) applies stablehlo.add across dimensions = [0, 1]
    : (tensor<1048576x1048576xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}"""


def slow_to_compile(steps=20_000):
    t = "tensor<64x64xf32>"
    body = "".join(
        f"%s{i} = stablehlo.sine %x{i} : {t}\n%x{i + 1} = stablehlo.dot %s{i}, %x{i // 2} : ({t}, {t}) -> {t}\n"
        for i in range(steps)
    )
    return f"func.func @main(%x0: {t}) -> {t} {{ {body} return %x{steps} : {t} }}"


def run_process(*args, check=True, timeout=60, **environment):
    """Run Python in a new process. With `check`, it must succeed and write nothing to stderr.

    It uses the CPU, whatever else is installed. A variable that is None is unset.
    """
    env = {k: v for k, v in os.environ.items() if not k.startswith(("GOARRAY_", "TF_CPP", "XLA_"))}
    env["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests_py"), *filter(None, [env.get("PYTHONPATH")])])
    command = [sys.executable, *map(str, args)]
    env = {k: v for k, v in (env | {"GOARRAY_PLATFORM": "cpu"} | environment).items() if v is not None}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout, check=False)
    if check:
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done


def run_script(script, **environment):
    """Return what a script prints."""
    return run_process("-c", textwrap.dedent(script), **environment).stdout.strip()
