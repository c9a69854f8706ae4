"""Linear algebra as the installed JAX lowers it for CUDA, against its results on the CPU."""

import re
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.lax import linalg as lowering
from jax.lax import linalg as lax
from support import run_script
from test_linalg import DTYPES, adjoint, normal

import goarray as ga

ALGORITHMS = lax.SvdAlgorithm.JACOBI, lax.SvdAlgorithm.POLAR, lax.SvdAlgorithm.QR


def for_cuda(f, *args):
    # JAX 0.12 writes a running sum for CUDA as chlo.scan, which the CPU plugin inside the stand-in cannot parse.
    with mock.patch("jax._src.lax.control_flow.loops._is_supported_cumred", return_value=False, create=True):
        return jax.jit(f, keep_unused=True).trace(*args).lower(lowering_platforms=("cuda",)).as_text()


def every_routine(square, positive, tall, wide, tau, band):
    """Names that start with "|" are of vectors, whose phases are free."""
    return {
        "lu": [lax.lu(tall), lax.lu(wide)],
        "cholesky": lax.cholesky(positive, symmetrize_input=False),
        "triangular_solve": lax.triangular_solve(positive, tall, left_side=True, lower=True),
        "tridiagonal_solve": lax.tridiagonal_solve(*band, tall),
        "qr": [lax.qr(tall), lax.qr(wide, pivoting=True, full_matrices=False)],
        "ormqr": lax.ormqr(tall, tau, square, transpose=True),
        "tridiagonal": [lax.tridiagonal(square, lower=lower) for lower in (True, False)],
        "|eigh": [lax.eigh(square, lower=lower, symmetrize_input=False) for lower in (True, False)],
        "|eig": lax.eig(square),
    }


@pytest.fixture(autouse=True)
def without_cuda(monkeypatch):
    """JAX lowers some calls only where its own GPU kernels are installed."""
    monkeypatch.setattr(lowering.gpu_solver, "initialize_hybrid_kernels", lambda: None)
    monkeypatch.setattr(lowering, "cuda_versions", type("Versions", (), {"cusolver_get_version": lambda: 12000}))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_routine_agrees_with_jax(cuda, dtype):
    square, tall, wide, tau = (normal((2, 3, *shape), dtype) for shape in [(5, 5), (5, 3), (3, 5), (2,)])
    band = list(normal((3, 2, 3, 5), dtype))
    args = square, square @ adjoint(square) + np.eye(5, dtype=dtype), tall, wide, tau / 4, band
    text = for_cuda(every_routine, *args)
    assert len(set(re.findall(r"custom_call @cu\w+", text))) == 11
    expected = jax.jit(every_routine)(*args)
    ours = jax.tree.unflatten(jax.tree.structure(expected), ga.device_get(ga.compile(text)(*jax.tree.leaves(args))))
    close = {"rtol": 0, "atol": 2000 * np.finfo(dtype).eps, "strict": True}
    for name in expected:
        for actual, wanted in zip(jax.tree.leaves(ours[name]), jax.tree.leaves(expected[name]), strict=True):
            fold = np.abs if name[0] == "|" else np.asarray
            np.testing.assert_allclose(fold(actual), fold(np.asarray(wanted)), err_msg=name, equal_nan=False, **close)


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_form_of_svd_and_eig_rebuilds_its_matrix(cuda, dtype):
    def forms(square, *matrices):
        each = [(a, algorithm) for a in matrices for algorithm in ALGORITHMS]
        return (
            [lax.svd(a, full_matrices=full, algorithm=algorithm) for a, algorithm in each for full in (True, False)],
            [lax.svd(a, compute_uv=False, algorithm=algorithm) for a, algorithm in each],
            lax.eig(square, compute_left_eigenvectors=False),
        )

    square, *matrices = (normal(shape, dtype) for shape in [(2, 5, 5), (2, 3, 5), (40, 33)])
    text = for_cuda(forms, square, *matrices)
    assert set(re.findall(r"@cusolver_(\w+)_ffi", text)) == {"gesvd", "gesvdj", "gesvdp", "geev"}
    structure = jax.tree.structure(jax.eval_shape(forms, square, *matrices))
    factors, values, (w, v) = jax.tree.unflatten(structure, ga.device_get(ga.compile(text)(square, *matrices)))
    close = {"rtol": 0, "atol": 2000 * np.finfo(dtype).eps}
    for i, (u, s, vt) in enumerate(factors):
        a, k = matrices[i // 6], s.shape[-1]
        np.testing.assert_allclose(u[..., :k] * s[..., None, :] @ vt[..., :k, :], a, **close)
        np.testing.assert_allclose(values[i // 2], s, **close)
        for basis in (u, adjoint(vt)):
            np.testing.assert_allclose(adjoint(basis) @ basis - np.eye(basis.shape[-1]), 0, **close)
    assert w.imag.any()
    np.testing.assert_allclose(square @ v, v * w[..., None, :], **close)


@pytest.mark.parametrize("platforms", [["cuda"], ["cpu", "cuda"]], ids=str)
def test_an_export_with_a_gradient(cuda, platforms):
    def likelihood(k, y):
        return y @ jnp.linalg.solve(k, y) + 2 * jnp.log(jnp.linalg.cholesky(k).diagonal()).sum()

    a, y = normal((6, 6)), normal((6,))
    k = a @ a.T + np.eye(6)
    data = jax.export.export(jax.jit(jax.value_and_grad(likelihood)), platforms=platforms)(k, y).serialize()
    (value, gradient), x = ga.load_exported(data)(k, y), np.linalg.solve(k, y)
    assert value.device.platform == "gpu"
    np.testing.assert_allclose(value, y @ x + np.linalg.slogdet(k)[1])
    np.testing.assert_allclose(gradient, np.linalg.inv(k) - np.outer(x, x))


def test_the_cpus_own_targets_run_too(cuda):
    a, b = normal((4, 4)), normal((4,))
    (x,) = ga.compile(jax.jit(jnp.linalg.solve).lower(a, b).as_text())(a, b)
    assert x.device.platform == "gpu"
    np.testing.assert_allclose(x, np.linalg.solve(a, b))


def test_bad_matrices_give_nan_and_spare_their_batch(cuda):
    def f(a):
        return (
            lax.cholesky(a),
            lax.eigh(a)[1],
            lax.svd(a)[2],
            lax.tridiagonal_solve(0 * a[:, 0], a[:, 1], 0 * a[:, 0], a),
        )

    a = np.stack([np.eye(3) + 1, np.full((3, 3), np.nan), np.zeros((3, 3))])
    failed = [np.isnan(x).reshape(3, -1).any(1).tolist() for x in ga.device_get(ga.compile(for_cuda(f, a))(a))]
    assert failed == [[False, True, True], [False, True, False], [False, True, False], [False, True, True]]


@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_jax_on_the_same_gpu_keeps_its_own_handlers(gpus, first):
    pytest.importorskip("jax_cuda13_plugin")
    a = np.diag([2, 4]).astype("f")
    script = f"""
        import jax, numpy as np, goarray as ga

        a = np.diag([2, 4]).astype("f")
        ours = lambda: ga.compile({for_cuda(jnp.linalg.inv, a)!r})(a)[0]
        theirs = lambda: jax.numpy.linalg.inv(a)
        print([f().tolist() for f in ({first}, ours, theirs)] == [[[0.5, 0], [0, 0.25]]] * 3, jax.default_backend())
    """
    both = {"GOARRAY_PLATFORM": "cuda", "JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    assert run_script(script, TF_CPP_MIN_LOG_LEVEL="3", **both) == "True gpu"
