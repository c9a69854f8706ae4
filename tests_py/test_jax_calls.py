"""The custom calls of jaxlib other than LAPACK's: gamma functions, sparse products, perturbed solves and sinks."""

import math

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from support import assert_same, run_script, sample

import goarray as ga

INEXACT = ["float32", "float64", "complex64", "complex128"]
GAMMAS = {"lgamma": lax.lgamma, "digamma": lax.digamma}


def calling(target, *shapes, **options):
    """A function that is one custom call, whether or not the installed JAX lowers anything to it."""
    return jax.ffi.ffi_call(target, *shapes, **options)


def through(route, f, *args, target):
    """`f` as goarray runs it, from text, an export's bytecode or HLO."""
    lowered = jax.jit(f, keep_unused=True).lower(*args)
    assert target in lowered.as_text()
    if route == "export":
        unchecked = [jax.export.DisabledSafetyCheck.custom_call(target)]
        return ga.load_exported(jax.export.export(jax.jit(f), disabled_checks=unchecked)(*args).serialize())
    run = ga.compile(
        lowered.as_text() if route == "text" else lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    )
    return lambda *args: run(*args)[0]


def gamma_call(name):
    return lambda x: calling(f"cpu_{name}_ffi", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)


def digamma(x):
    if x == 0:
        return -math.copysign(math.inf, x)
    if not math.isfinite(x) or (x < 0 and x == round(x)):
        return x if x > 0 else math.nan
    if x < 0:
        return digamma(1 - x) - math.pi / math.tan(math.pi * (x - round(x)))
    far = x + 1000
    return math.fsum(
        [math.log(far), -0.5 / far, -1 / 12 / far / far, (1 / far) ** 4 / 120, *(-1 / (x + k) for k in range(1000))]
    )


def lgamma(x):
    return math.inf if x <= 0 and (math.isinf(x) or x == round(x)) else math.lgamma(x)


def assert_gamma(got, name, x, slack):
    with np.errstate(over="ignore"):
        want = np.array([{"lgamma": lgamma, "digamma": digamma}[name](float(v)) for v in x.flat]).astype(x.dtype)
    assert (got.dtype, got.shape) == (x.dtype, x.shape)
    rtol = max(float(ml_dtypes.finfo(x.dtype).eps), slack)
    np.testing.assert_allclose(np.asarray(got).astype("d").ravel(), want.astype("d"), rtol=rtol, atol=slack)


def gamma_points(dtype):
    edges = [0.0, -0.0, 1, 2, 1.4616321, 1.001, -1, -2, -0.5, -2.457, -1000.25, 1e-4, 1e4, np.inf, -np.inf, np.nan]
    return np.concatenate([edges, np.linspace(-12.1, 30, 48)]).astype(getattr(jnp, dtype)).reshape(8, 8)


@pytest.mark.parametrize("name", GAMMAS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("route", ["text", "export", "hlo"])
def test_gamma_functions_have_all_their_digits(name, dtype, route):
    x = gamma_points(dtype)
    assert_gamma(through(route, gamma_call(name), x, target=f"cpu_{name}_ffi")(x), name, x, 4e-15)


@pytest.mark.parametrize("name", GAMMAS)
@pytest.mark.parametrize("shape", [(), (0, 3), (70_001,)])
def test_gamma_functions_take_any_shape(client, name, shape):
    x = np.random.default_rng(0).uniform(0.1, 20, shape)
    got = through("export", gamma_call(name), x, target=f"cpu_{name}_ffi")(x)
    np.testing.assert_allclose(got, GAMMAS[name](x), rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", GAMMAS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_sharded_gamma_functions_and_sinks_gather_nothing(name, dtype):
    x, rows = gamma_points(dtype), NamedSharding(jax.sharding.Mesh(jax.devices()[:4], "i"), PartitionSpec("i"))

    def f(x):
        lax.dce_sink(x, prevent_mlir_dce=True)
        return GAMMAS[name](x) if jax.__version_info__ >= (0, 12) else gamma_call(name)(x)

    text = jax.jit(f, in_shardings=rows, out_shardings=rows).lower(x).as_text()
    assert f"cpu_{name}_ffi" in text
    run = ga.compile(text)
    assert "all-gather" not in run.as_text()
    assert_gamma(run(x)[0], name, x, 1e-12)


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="this JAX computes them in the program")
def test_what_jax_exports_once_it_may_call_its_gamma_handlers():
    def f(x):
        return jax.vmap(jax.value_and_grad(lax.lgamma))(x), jax.random.poisson(jax.random.key(0), 20 * x)

    x = np.float32([0.5, 1, 2, 7.25])
    jax.config.update("jax_export_ignore_forward_compatibility", True)
    try:
        exported = jax.export.export(jax.jit(f))(x)
    finally:
        jax.config.update("jax_export_ignore_forward_compatibility", False)
    assert "cpu_lgamma_ffi" in exported.mlir_module()
    assert "cpu_digamma_ffi" in exported.mlir_module()
    for got, want in zip(
        jax.tree.leaves(ga.load_exported(exported.serialize())(x)), jax.tree.leaves(f(x)), strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=2e-7, strict=True)


SPARSE = "cpu_csr_sparse_dense_ffi"


def sparse_product(values, starts, columns, dense):
    return calling(SPARSE, jax.ShapeDtypeStruct((len(starts) - 1, *dense.shape[1:]), dense.dtype))(
        values, starts, columns, dense
    )


def whole(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).integers(-3, 4, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def compressed(matrix, index):
    """With two entries of padding, whose columns are out of range as JAX's are."""
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    padded = np.append(columns, [matrix.shape[1]] * 2)
    return np.append(matrix[rows, columns], np.ones(2, matrix.dtype)), starts.astype(index), padded.astype(index)


@pytest.mark.parametrize("dtype", ["int32", "int64", *INEXACT])
@pytest.mark.parametrize(("route", "index", "width"), [("text", "int32", ()), ("export", "int64", (5,))])
def test_sparse_products_match_dense_ones(dtype, route, index, width):
    matrix, dense = whole((7, 11), dtype), whole((11, *width), dtype, 1)
    matrix[[0, 4]] = 0
    args = *compressed(matrix, index), dense
    assert_same(through(route, sparse_product, *args, target=SPARSE)(*args), matrix @ dense)


@pytest.mark.parametrize("sizes", [(0, 3, 2), (3, 0, 2), (3, 2, 0), (301, 200, 17)])
def test_sparse_products_take_any_shape(client, sizes):
    matrix, dense = whole(sizes[:2], "float32"), whole(sizes[1:], "float32", 1)
    args = *compressed(matrix, "int32"), dense
    assert_same(through("text", sparse_product, *args, target=SPARSE)(*args), matrix @ dense)


def test_jaxs_own_sparse_matrices():
    pytest.importorskip("scipy")
    from jax.experimental import sparse

    matrix, dense = whole((6, 9), "float32"), whole((9, 4), "float32", 1)
    stored = sparse.BCSR.fromdense(matrix, nse=54)
    args = *map(np.asarray, (stored.data, stored.indices, stored.indptr)), dense
    run = through("export", lambda *a: sparse.BCSR(a[:3], shape=matrix.shape) @ a[3], *args, target=SPARSE)
    assert_same(run(*args), matrix @ dense)


@pytest.mark.parametrize(
    ("starts", "columns", "message"),
    [
        ([-1, 1, 3], [0, 1, 1], "the row start at 0 is -1"),
        ([0, 2, 1], [0, 1, 1], "the row start at 2 is 1; want 2 to 3"),
        ([0, 1, 4], [0, 1, 1], "the row start at 2 is 4; want 1 to 3"),
        ([0, 1, 3], [0, 2, 1], "entry 1 is in column 2; the matrix has 2"),
        ([0, 1, 3], [0, 1, -(2**40)], "entry 2 is in column -1099511627776"),
    ],
)
def test_an_index_out_of_range_fails_the_run_and_no_other(starts, columns, message):
    values, dense = np.ones(3), np.ones(2)
    run = through("text", sparse_product, values, np.array(starts), np.array(columns), dense, target=SPARSE)
    with pytest.raises(ga.XlaRuntimeError, match=message):
        run(values, np.array(starts), np.array(columns), dense).block_until_ready()
    assert run(values, np.array([0, 1, 3]), np.array([0, 0, 1]), dense).tolist() == [1, 2]


PERTURBED = "tridiagonal_solve_perturbed_ffi"


def solve(*args):
    return lax.linalg.tridiagonal_solve(*args, perturb_singular=True)


def normal(shape, dtype):
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def dense_of(lower, diagonal, upper):
    n = diagonal.shape[-1]
    return sum(band[..., None] * np.eye(n, k=k) for k, band in [(-1, lower), (0, diagonal), (1, upper)])


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(
    ("route", "shape"), [("text", (1, 2)), ("text", (2, 1)), ("export", (2, 3, 9, 4)), ("export", (300, 8, 3))]
)
def test_perturbed_solves_are_backward_stable(dtype, route, shape):
    band, b = normal((3, *shape[:-1]), dtype), normal(shape, dtype)
    band[1, ..., 1::3] = 0  # which takes pivoting
    x, a = np.asarray(through(route, solve, *band, b, target=PERTURBED)(*band, b)), dense_of(*band)
    assert (x.dtype, x.shape) == (b.dtype, b.shape)
    scale = abs(x).max(axis=(-1, -2), keepdims=True) * abs(a).max(axis=(-1, -2), keepdims=True)
    assert (abs(a @ x - b) < 20 * np.finfo(dtype).eps * scale).all()


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize(
    "band",
    [
        [[0, -1, -1, -1], [1, 2, 2, 1], [-1, -1, -1, 0]],
        [[0, 0, 0, 0], [4, 0, 1, 2], [0, 0, 0, 0]],
        [[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]],
        [[0], [0], [0]],
    ],
)
def test_singular_systems_get_jaxs_finite_answers(dtype, band):
    band = np.array(band, dtype)
    b = np.arange(1, 2 * band.shape[1] + 1).reshape(-1, 2).astype(dtype) / 16
    x = through("export", solve, *band, b, target=PERTURBED)(*band, b)
    assert np.isfinite(x).all()
    np.testing.assert_allclose(x, solve(*band, b), rtol=1e-5, strict=True)


def test_perturbed_solves_end_on_any_numbers():
    values = np.float32([0, 1, -1, 1e-38, 1e-44, 3e38, np.inf, np.nan])
    band, b = (np.random.default_rng(0).choice(values, shape) for shape in [(3, 2000, 4), (2000, 4, 2)])
    band[:, 0], b[0] = [[0], [2], [0]], 1
    assert_same(through("text", solve, *band, b, target=PERTURBED)(*band, b)[0], np.full((4, 2), 0.5, "f"))


def test_eigenvectors_by_inverse_iteration():
    diagonal, beside = normal((7,), "float64"), normal((6,), "float64")
    run = through(
        "export",
        lambda d, e: jax.scipy.linalg.eigh_tridiagonal(d, e, key=jax.random.key(0)),
        diagonal,
        beside,
        target=PERTURBED,
    )
    values, vectors = map(np.asarray, run(diagonal, beside))
    a = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
    np.testing.assert_allclose(a @ vectors, vectors * values, atol=1e-12)


@pytest.mark.parametrize("route", ["text", "export", "hlo"])
def test_a_sink_changes_no_result(client, route):
    def f(x):
        lax.dce_sink((jnp.sin(x), x > 0), prevent_mlir_dce=True)
        return lax.fori_loop(0, 3, lambda _, y: (lax.dce_sink(y, prevent_mlir_dce=True), y + y)[1], x)

    x = sample((5,))
    assert_same(through(route, f, x, target="dce_sink")(x), 8 * x)


def test_a_sink_has_its_operand_computed():
    script = """
        import numpy as np, goarray as ga
        ga.ffi.register_ffi_target("seen", lambda x: print(x) or x)
        run = ga.compile('''func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %y = stablehlo.custom_call @seen(%x) {api_version = 4 : i32} : (tensor<f32>) -> tensor<f32>
          stablehlo.custom_call @dce_sink(%y) {api_version = 4 : i32, has_side_effect = true} : (tensor<f32>) -> ()
          return %x : tensor<f32>
        }''')
        run(np.float32(3))[0].block_until_ready()
    """
    assert run_script(script) == "3.0"


@pytest.mark.parametrize("element", ["f32", "i1", "bf16", "complex<f64>"])
def test_an_empty_array_of_a_program_for_gpus_has_zeros(element):
    t = f"tensor<2x3x{element}>"
    run = ga.compile(
        f"func.func @main() -> {t} {{ %0 = stablehlo.custom_call @AllocateBuffer() : () -> {t}\n return %0 : {t} }}"
    )
    assert run()[0].tolist() == [[0] * 3] * 2
