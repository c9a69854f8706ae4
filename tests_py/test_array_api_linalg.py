"""goarray.numpy.linalg against NumPy. Vectors whose phases are free are compared by what they rebuild."""

import ml_dtypes
import numpy as np
import pytest
from array_api_support import SWEEP, sharded
from extension_support import assert_as_numpy, assert_close, eagerly, evaluate, in_one_program, normal
from hypothesis import given, settings, strategies as st
from numpy.exceptions import AxisError
from numpy.linalg import LinAlgError

import goarray as ga
import goarray.numpy as xp
from goarray._trace import lowering
from goarray.numpy import linalg as la

nan, inf = np.nan, np.inf
FLOATS = ["float32", "float64", "complex64", "complex128"]

# One for each function. `a` is square, `p` positive definite, `t` of any shape, and `low` has the rank 1.
EACH = [
    "la.cholesky(p)",
    "la.solve(a, t)",
    "la.inv(a)",
    "la.det(a)",
    "la.slogdet(a)",
    "la.matrix_power(a, -3)",
    "la.qr(t)",
    "(lambda u, s, vh: (u * s[..., None, :] @ vh, s))(*la.svd(t, full_matrices=False))",
    "la.svdvals(t)",
    "(lambda w, v: (v * w[..., None, :] @ H(v), w))(*la.eigh(a))",
    "la.eigvalsh(a, 'U')",
    "(lambda w, v: xp.real(v * w[..., None, :] @ la.inv(v)))(*la.eig(p + xp.triu(a) / 8))",
    "xp.sort(abs(la.eigvals(a)), axis=-1)",
    "la.pinv(t)",
    "la.matrix_rank(low)",
    "la.vector_norm(t, axis=-1)",
    "la.matrix_norm(t, ord='nuc')",
    "la.norm(t, 1, (-1, -2), True)",
    "la.diagonal(t, offset=1)",
    "la.trace(t, offset=-1)",
    "la.outer(v, v)",
    "la.cross(c, c[..., ::-1, :], axis=-2)",
]
OPTIONS = [
    "la.cholesky(p + xp.tril(a, k=-1), upper=True)",
    "la.solve(a, v)",
    "la.solve(one, t)",
    "la.solve(a, a)",
    "la.solve(a[..., None, :, :], xp.stack([t, t * 2], axis=-3))",
    "la.matrix_power(a, 0)",
    "la.matrix_power(a, 5)",
    "la.qr(t, 'complete')",
    "la.qr(t.mT, 'r')",
    "(lambda u, s, vh: (u @ H(u), s, vh @ H(vh)))(*la.svd(t))",
    "la.svd(a, False, False, True)",
    "la.pinv(low, 1e-4)",
    "la.pinv(a, rtol=0.5, hermitian=True)",
    "la.matrix_rank(t, 6.5)",
    "la.matrix_rank(t, rtol=xp.full(t.shape[:-2], 0.77))",
    "la.norm(t)",
    "la.norm(v, 3)",
    "la.vector_norm(t, keepdims=True, ord=0)",
    "xp.tensordot(t, t, (-1, -1))",
]
NEED_ELEMENTS = [
    *(f"la.vector_norm(t, axis=(0, -1), ord={order})" for order in (1, "inf", "-inf", -2, 2.5)),
    "la.vector_norm(v, ord=0.5)",
    *(f"la.matrix_norm(t, ord={order})" for order in ("'fro'", -1, 2, -2, "inf", "-inf")),
    *(f"la.cond(a, {order})" for order in (None, -2, 1, "'fro'")),
]


def operands(seed, dtype, batch=(2,), m=4, n=3):
    shapes = (*batch, m, m), (m, m), (*batch, m, n), (m,), (*batch, 3, n)
    a, one, t, v, c = (normal([seed, i], shape, dtype) for i, shape in enumerate(shapes))
    shift = (3 * m * np.eye(m)).astype(dtype)
    t += (6 * np.eye(m, n)).astype(dtype)  # or the errors of its pseudo-inverse would have no bound
    low = t[..., :1] * t[..., :1, :] if m and n else t
    return {"a": a + shift, "one": one + shift, "p": a @ a.conj().mT + shift, "t": t, "low": low, "v": v, "c": c}


def compare(run, sources, dtype, *shape):
    @settings(max_examples=10 if SWEEP else 3)
    @given(st.integers(0, 2**32))
    def check(seed):
        assert_as_numpy(run, sources, operands(seed, dtype, *shape))

    check()


def test_each_function_at_once(client):
    compare(eagerly(EACH), EACH, "float64", ())


@pytest.mark.parametrize("dtype", FLOATS if SWEEP else ["complex64"])
def test_each_function_and_option_under_jit(dtype):
    sources = EACH + OPTIONS + NEED_ELEMENTS
    compare(in_one_program(sources), sources, dtype)


@pytest.mark.skipif(not SWEEP, reason="GOARRAY_SWEEP is not set")
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("complex128", ((2, 1, 2), 3, 5)),
        ("float32", ((), 1, 1)),
        ("float64", ((70,), 3, 3)),  # which is written out, without LAPACK
        ("float64", ((), 40, 30)),
        ("complex128", ((2,), 0, 2)),
        ("float32", ((), 3, 0)),
        ("float64", ((0,), 2, 2)),
        ("int32", ((2,), 3, 2)),
    ],
)
def test_other_shapes_and_integers(dtype, shape):
    batch, m, n = shape
    sources = EACH + OPTIONS + NEED_ELEMENTS * bool(m and n and all(batch))
    if not (m and n):  # NumPy finds no greatest of nothing
        sources = [source for source in sources if not any(name in source for name in ("rank", "norm(t, 1"))]
    if dtype == "int32":
        sources = [source for source in sources if "la.svd(a" not in source]
    compare(in_one_program(sources), sources, dtype, *shape)


@pytest.mark.parametrize(
    ("spec", "shape"),
    [(("x", "y"), ((6,), 5, 3)), ((None, "x", "y"), ((2,), 8, 4)), ((("x", "y"),), ((520,), 3, 3))][
        : 3 if SWEEP else 1
    ],
)
def test_sharded_operands(spec, shape):
    sources = EACH + OPTIONS + NEED_ELEMENTS if SWEEP else ["la.solve(a, t)", "la.diagonal(t)"]
    program = in_one_program(sources)

    def run(given):
        return program({name: ga.device_put(x, sharded(spec if x.ndim == 3 else ())) for name, x in given.items()})

    assert_as_numpy(run, sources, operands(0, "float64", *shape))


@pytest.mark.parametrize("dtype", FLOATS if SWEEP else ["complex128"])
def test_least_squares(dtype, client):
    cases = [((6, 3), (6,)), ((2, 4), (2, 3)), ((3, 3), (3,)), ((5, 2), (5, 2)), ((0, 2), (0,)), ((3, 0), (3, 2))]
    program = ga.jit(la.lstsq)

    @settings(max_examples=3)
    @given(st.integers(0, 2**32))
    def check(seed):
        for shapes in cases[: None if SWEEP else 1]:
            a, b = (normal([seed, i], shape, dtype) for i, shape in enumerate(shapes))
            x, residuals, rank, s = np.linalg.lstsq(a, b)
            for run in la.lstsq, program:
                assert_close(run(a, b), (x, residuals, np.int64(rank), s), str(shapes))

    check()


def test_least_squares_of_a_stack_with_a_deficient_matrix():
    a, b = normal(0, (2, 5, 3), "f8"), normal(1, (5, 2), "f8")
    a[1, :, 2] = a[1, :, 0]
    x, residuals, rank, _ = la.lstsq(a, b, 1e-10)
    assert rank.tolist() == [3, 2]
    assert_close(x, np.stack([np.linalg.lstsq(one, b)[0] for one in a]), "x")
    assert_close(residuals, ((a @ np.asarray(x) - b) ** 2).sum(axis=1), "residuals")
    assert [la.lstsq(a, b, rcond).rank.tolist()[0] for rcond in (-1.0, 0.999)] == [3, 1]


def test_a_failure_raises_at_once_and_is_nan_under_jit():
    good, singular, broken = [[2.0, 0], [0, 4]], [[1.0, 2], [2, 4]], [[nan, 0], [0, 1]]
    a = xp.asarray([good, singular, broken])
    failing = {
        "la.solve(a, a[0, 0])": "solve: a matrix is singular",
        "la.inv(a)": "inv: a matrix is singular",
        "la.matrix_power(a, -2)": "matrix_power: a matrix is singular",
        "la.cholesky(a)": "cholesky: a matrix is not positive definite",
        "la.matrix_rank(a)": "matrix_rank: a matrix is not finite",
        "la.lstsq(a, a).rank": "lstsq: a matrix is not finite",
    }
    with ga.transfer_guard("disallow"):
        for source, message in failing.items():
            with pytest.raises(LinAlgError, match=message):
                evaluate(xp, [source], {"a": a})
    *made, rank, fitted_rank = ga.device_get(in_one_program(list(failing))({"a": a}))
    for x in made:
        assert (np.isfinite(x[0]).all(), np.isnan(x[1]).all(), np.isnan(x[2]).any()) == (True, True, True)
    assert rank.tolist() == fitted_rank.tolist() == [2, 1, -1]


def test_nan_spreads_only_through_its_own_matrix():
    a = np.array([[[2.0, 0], [0, 4]], [[0, 1], [nan, 1]]])
    sources = ["la.det(a)", "la.slogdet(a)", "la.svd(a)", "la.eigh(a)", "la.eig(a)", "la.pinv(a)"]
    sources += ["la.cond(a)", "la.norm(a, 2, (1, 2))", "la.norm(a, None, (1, 2))", "la.cholesky(a)"]
    for source, made in zip(sources, ga.device_get(in_one_program(sources)({"a": a})), strict=True):
        for x in made if isinstance(made, tuple) else [made]:
            assert (np.isfinite(x[0]).all(), np.isnan(x[1]).all()) == (True, True), source
    assert np.isnan(np.asarray(la.cholesky(a))[1]).all()


def test_the_ends_of_the_range():
    given = {
        "v": np.float32([[3e30, 4e30], [3e-30, 4e-30], [0, 0], [inf, 1]]),
        "d": np.stack([np.diag(np.float32(d)) for d in ([1e30, 1e30, -1e-30], [1e-30, 1e-30, 1e30], [1e30, 1e30, 0])]),
    }
    sources = ["la.norm(v, axis=1)", "la.norm(v, 3, 1)", "la.norm(v, -2, 1)", "la.det(d)", "la.slogdet(d[2])"]
    sources += ["la.cond(d[2])", "la.cond(d[2], 1)"]
    wide = {name: x.astype("f8") for name, x in given.items()}
    with np.errstate(all="ignore"):
        wanted = evaluate(np, sources, wide)
    for source, got, want in zip(sources, in_one_program(sources)(given), wanted, strict=True):
        np.testing.assert_allclose(ga.device_get(got), want, rtol=2e-5, err_msg=source)


def test_dtypes_that_lapack_lacks():
    sources = ["la.inv(a)", "la.svdvals(a)", "la.norm(a)", "la.eigvals(a)", "la.matrix_power(a, 2)", "la.trace(a)"]
    a = np.array([[1, 1], [0, 1]])
    wanted = evaluate(np, sources, {"a": a})
    for dtype, x64, results in [
        (ml_dtypes.bfloat16, True, "bfloat16 bfloat16 bfloat16 complex64 bfloat16 bfloat16"),
        (np.int8, False, "float32 float32 float32 complex64 int8 int32"),
        (np.uint8, True, "float64 float64 float64 complex128 uint8 uint64"),
    ]:
        ga.config.enable_x64 = x64
        made = in_one_program(sources)({"a": a.astype(dtype)})
        assert [x.dtype.name for x in made] == results.split()
        for got, want in zip(made, wanted, strict=True):
            np.testing.assert_allclose(np.asarray(got).astype(complex), want, rtol=1e-2)


def test_on_a_gpu_the_factorizations_go_through_the_host(cuda):
    sources = EACH + OPTIONS if SWEEP else ["la.solve(a, t)", "la.eigvalsh(p)"]
    assert_as_numpy(in_one_program(sources), sources, operands(0, "float64"))
    assert la.inv(np.eye(2)).device.platform == "gpu"
    with pytest.raises(LinAlgError, match="singular"):
        la.inv(np.ones((2, 2)))


def test_operands_keep_their_values(client):
    host = operands(0, "float64", ())["p"]
    a = ga.device_put(host)
    ga.block_until_ready([la.solve(a, a), la.cholesky(a), la.qr(a), la.eigh(a)])
    np.testing.assert_array_equal(a, host)


BAD = [
    *(
        (f"la.{name}(t)", LinAlgError, rf"{name}: got float64\[2,3\]; want a square matrix")
        for name in ("cholesky", "det", "slogdet", "inv", "eig", "eigh", "eigvals", "eigvalsh")
    ),
    *(
        (f"la.{name}(v)", LinAlgError, f"{name}: .* want a matrix")
        for name in ("qr", "svd", "svdvals", "pinv", "matrix_norm", "cond", "diagonal", "trace")
    ),
    ("la.inv({})", TypeError, "inv: got a dict"),
    ("la.solve(t, v)", LinAlgError, "solve: .* want a square"),
    ("la.solve(a, v)", ValueError, "solve: .* one vector of 2 elements"),
    ("la.solve(a, 1.0)", ValueError, "solve: .* one vector of 2 elements"),
    ("la.solve(np.ones((2, 1, 1)), np.ones((3, 1, 1)))", ValueError, "solve: .* do not broadcast"),
    ("la.lstsq(t, v)", ValueError, "lstsq: .* matrices of 2 rows"),
    ("la.matrix_power(t, 2)", LinAlgError, "matrix_power: .* want a square"),
    ("la.matrix_power(a, 0.5)", TypeError, "matrix_power: the power is 0.5"),
    ("la.qr(a, 'raw')", ValueError, "qr: the mode is 'raw'"),
    ("la.eigh(a, 'X')", ValueError, "eigh: UPLO is 'X'"),
    ("la.svd(t, hermitian=True)", LinAlgError, "svd: .* want a square"),
    ("la.pinv(a, 0.1, rtol=0.1)", ValueError, "pinv: got both"),
    ("la.pinv(a, 1j)", TypeError, "pinv: got the dtype complex"),
    ("la.matrix_rank(a, 0.1, rtol=0.1)", ValueError, "matrix_rank: got both"),
    ("la.norm(v, 'fro')", ValueError, "norm: ord is 'fro'; for vectors"),
    ("la.norm(a, 3)", ValueError, "norm: ord is 3; for matrices"),
    ("la.norm(np.ones((1, 1, 1)), 2)", ValueError, "norm: .* want one or two"),
    ("la.vector_norm(a, axis=2)", AxisError, "vector_norm: axis 2"),
    ("la.vector_norm(np.ones(0), ord=-inf)", ValueError, "vector_norm: .* no elements"),
    ("la.cond(t, 1)", LinAlgError, "cond: .* want a square"),
    ("la.cross(a, a)", ValueError, "cross: .* want 3 in each"),
    ("la.outer(a, v)", ValueError, "outer: .* want one axis"),
    ("la.diagonal(a, offset=0.5)", TypeError, "diagonal: the offset is 0.5"),
]


def test_bad_input_is_refused_before_compiling(monkeypatch):
    names = ga.device_put({"a": np.ones((2, 2)), "t": np.ones((2, 3)), "v": np.ones(3)})
    monkeypatch.setattr(lowering.Program, "compile", lambda *args, **kwargs: pytest.fail("compiled"))
    for source, error, message in BAD:
        with pytest.raises(error, match=message):
            eval(source, globals(), names)
