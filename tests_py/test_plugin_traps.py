"""What the bare CPU plugin gets wrong, prints, or dies of."""

import textwrap

import numpy as np
import pytest
from support import assert_same, binary, doubling, run_process, run_script

import goarray as ga

NAN_LEFT, NAN_RIGHT = np.array([np.nan, 1, 2, 3], "f"), np.array([0, np.nan, 5, 1], "f")


@pytest.mark.parametrize("op", ["maximum", "minimum"])
def test_nan_survives(client, op):
    np.testing.assert_array_equal(ga.compile(binary(op))(NAN_LEFT, NAN_RIGHT)[0], getattr(np, op)(NAN_LEFT, NAN_RIGHT))


def test_the_user_can_opt_into_fast_min_max(client):
    run = ga.compile(binary("maximum"), compiler_options={"xla_cpu_enable_fast_min_max": True})
    assert np.isnan(run(NAN_LEFT, NAN_RIGHT)[0]).sum() < 2


@pytest.mark.parametrize("options", [None, {"xla_disable_hlo_passes": "cse"}])
def test_a_masked_gather_from_a_constant(client, options):
    table = np.arange(24.0, dtype="f").reshape(2, 3, 4)
    program = f"""func.func @main() -> tensor<2x3x2xf32> {{
      %table = stablehlo.constant dense<{table.tolist()}> : tensor<2x3x4xf32>
      %columns = stablehlo.constant dense<[[3], [1]]> : tensor<2x1xi32>
      %picked = "stablehlo.gather"(%table, %columns) <{{slice_sizes = array<i64: 2, 3, 1>, dimension_numbers =
        #stablehlo.gather<offset_dims = [0, 1], collapsed_slice_dims = [2],
                          start_index_map = [2], index_vector_dim = 1>}}>
        : (tensor<2x3x4xf32>, tensor<2x1xi32>) -> tensor<2x3x2xf32>
      %flags = stablehlo.constant dense<[false, true]> : tensor<2xi1>
      %mask = stablehlo.broadcast_in_dim %flags, dims = [2] : (tensor<2xi1>) -> tensor<2x3x2xi1>
      %fill = stablehlo.constant dense<-1.0> : tensor<2x3x2xf32>
      %out = stablehlo.select %mask, %picked, %fill : tensor<2x3x2xi1>, tensor<2x3x2xf32>
      return %out : tensor<2x3x2xf32> }}"""
    assert_same(
        ga.compile(program, compiler_options=options)()[0], np.where([False, True], table[..., [3, 1]], np.float32(-1))
    )


def test_a_boolean_constant_with_a_byte_for_each_element(client):
    mask = np.arange(40) % 3 == 1
    program = f"""func.func @main() -> tensor<40xi1> {{
      %m = stablehlo.constant dense<"0x{mask.tobytes().hex()}"> : tensor<40xi1>
      return %m : tensor<40xi1> }}"""
    assert_same(ga.compile(program)()[0], mask)


def test_foreign_xla_flags_are_hidden_and_reported_once():
    script = f"""
        import ctypes, numpy as np, goarray as ga
        print(ga.compile({doubling()!r})(np.ones(4, "f"))[0].tolist(), ga.Client(device_count=3).device_count())
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        print(getenv(b"XLA_FLAGS"), getenv(b"TF_CPP_MIN_LOG_LEVEL"))
    """
    flags = {"XLA_FLAGS": "--xla_from_the_future", "PYTHONWARNINGS": "always"}
    done = run_process("-c", textwrap.dedent(script), check=False, **flags)
    assert done.stdout == "[2.0, 2.0, 2.0, 2.0] 3\nb'--xla_from_the_future' None\n"
    assert done.stderr.count("XLA_FLAGS (--xla_from_the_future) is ignored") == 1
    assert run_script(script, GOARRAY_COMPILER_OPTIONS="", **flags) == done.stdout.strip()


def test_create_options_that_would_abort_are_refused():
    with pytest.raises(TypeError, match=r"cpu_device_count.*int64"):
        ga.Client("cpu", options={"cpu_device_count": "4"})
    with pytest.raises(ValueError, match="device count is 0"):
        ga.Client("cpu", options={"cpu_device_count": 0})
    with pytest.raises(ValueError, match="device count is 100000"):
        ga.Client(device_count=100_000)
