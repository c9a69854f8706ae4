"""Linear algebra as the installed JAX lowers it, against JAX's own results and NumPy's."""

import re
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg as lax
from support import assert_same, run_script

import goarray as ga

DTYPES = ["float32", "float64", "complex64", "complex128"]


def normal(shape, dtype="float64"):
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(a):
    return a.conj().mT


def compiled(f, *args):
    return ga.compile(jax.jit(f, keep_unused=True).lower(*args).as_text())


def every_routine(square, positive, tall, wide, tau, band):
    """Names that start with "|" are of vectors, whose phases are free."""
    solve, by_iteration = lax.triangular_solve, lax.SvdAlgorithm.QR
    return {
        "lu": [lax.lu(tall)[:2], lax.lu(wide)[:2]],
        "cholesky": lax.cholesky(positive, symmetrize_input=False),
        "triangular_solve": [
            solve(positive, tall, left_side=True, lower=True),
            solve(positive, tall, left_side=True, transpose_a=True, conjugate_a=True),
            solve(square, wide, transpose_a=True, unit_diagonal=True),
        ],
        "tridiagonal_solve": lax.tridiagonal_solve(*band, tall),
        "qr": [lax.qr(tall), lax.qr(wide, pivoting=True, full_matrices=False)],
        "householder_product": lax.householder_product(tall, tau),
        "ormqr": [lax.ormqr(tall, tau, square, transpose=True), lax.ormqr(tall, tau, wide, left=False)],
        "hessenberg": lax.hessenberg(square),
        "tridiagonal": lax.tridiagonal(square, lower=False),
        "|eigh": lax.eigh(square, lower=False, symmetrize_input=False),
        "|eig": lax.eig(square),
        "schur": lax.schur(square),
        "|svd": [lax.svd(tall, full_matrices=False), lax.svd(wide, full_matrices=False, algorithm=by_iteration)],
        "full svd": [lax.svd(wide)[1], lax.svd(tall, compute_uv=False)],
    }


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_routine_agrees_with_jax(dtype):
    square, tall, wide, tau = (normal((2, 3, *shape), dtype) for shape in [(5, 5), (5, 3), (3, 5), (2,)])
    band = list(normal((3, 2, 3, 5), dtype))
    args = square, square @ adjoint(square) + np.eye(5, dtype=dtype), tall, wide, tau / 4, band
    lowered = jax.jit(every_routine).lower(*args)
    assert len(set(re.findall(r"@lapack_\w+", lowered.as_text()))) == 15
    expected = lowered.compile()(*args)
    inputs = ga.device_put(jax.tree.leaves(args))
    flat = ga.compile(lowered.as_text())(*inputs)
    ours = jax.tree.unflatten(jax.tree.structure(expected), [np.asarray(x) for x in flat])
    close = {"rtol": 0, "atol": 2000 * np.finfo(dtype).eps, "strict": True}
    for name in expected.keys() - {"schur"}:  # of which rounding decides between several, with one diagonal
        for actual, wanted in zip(jax.tree.leaves(ours[name]), jax.tree.leaves(expected[name]), strict=True):
            assert np.isfinite(actual).all(), name
            fold = np.abs if name[0] == "|" else np.asarray
            np.testing.assert_allclose(fold(actual), fold(np.asarray(wanted)), err_msg=name, **close)

    v, w = ours["|eigh"]
    np.testing.assert_allclose(np.triu(v * w[..., None, :] @ adjoint(v), 1), np.triu(square, 1), **close)
    w, left, right = ours["|eig"]
    assert w.imag.any()
    np.testing.assert_allclose(square @ right, right * w[..., None, :], **close)
    np.testing.assert_allclose(adjoint(left) @ square, w[..., None] * adjoint(left), **close)
    t, z = ours["schur"]
    diagonals = (np.sort(np.diagonal(form, 0, -2, -1)) for form in (t, np.asarray(expected["schur"][0])))
    np.testing.assert_allclose(*diagonals, **close)
    assert not np.tril(t, -1 if np.iscomplexobj(t) else -2).any()
    np.testing.assert_allclose(z @ adjoint(z), np.broadcast_to(np.eye(5, dtype=dtype), z.shape), **close)
    np.testing.assert_allclose(z @ t @ adjoint(z), square, **close)
    for (u, s, vt), a in zip(ours["|svd"], (tall, wide), strict=True):
        np.testing.assert_allclose(u * s[..., None, :] @ vt, a, **close)
    for array, source in zip(inputs, jax.tree.leaves(args), strict=True):
        assert_same(array, source)


def test_an_export_with_a_gradient(client):
    def likelihood(k, y):
        return y @ jnp.linalg.solve(k, y) + jnp.linalg.slogdet(k)[1]

    a, y = normal((6, 6)), normal((6,))
    k = a @ a.T + np.eye(6)
    value, gradient = ga.load_exported(jax.export.export(jax.jit(jax.value_and_grad(likelihood)))(k, y).serialize())(
        k, y
    )
    x = np.linalg.solve(k, y)
    np.testing.assert_allclose(value, y @ x + np.linalg.slogdet(k)[1])
    np.testing.assert_allclose(gradient, np.linalg.inv(k) - np.outer(x, x))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_bad_matrix_gives_nan_and_spares_its_batch(dtype, capfd):
    def spectra(a):
        return (
            lax.eigh(a, symmetrize_input=False)[1],
            lax.eig(a)[0],
            lax.schur(a)[0],
            lax.svd(a)[1],
            lax.svd(a, algorithm=lax.SvdAlgorithm.QR)[1],
        )

    good = normal((4, 30, 30), dtype)
    bad = good.copy()
    bad[0, 7, 2], bad[2, 29, 29], bad[3, 0, 9] = np.nan, np.inf, -np.inf
    run = compiled(spectra, good)
    for i, (actual, wanted) in enumerate(zip(ga.device_get(run(bad)), ga.device_get(run(good)), strict=True)):
        spared = [1, 3] if i == 0 else [1]  # eigh reads one triangle
        np.testing.assert_allclose(actual[spared], wanted[spared], atol=1e-3, equal_nan=False)
        assert np.isnan(np.delete(actual, spared, 0)).all()
    assert capfd.readouterr() == ("", "")


def test_singular_and_indefinite_matrices_fail_as_in_jax():
    def f(a):
        return lax.cholesky(a), lax.lu(a)[0], lax.tridiagonal_solve(a[:, 0] * 0, a[:, 1], a[:, 0] * 0, a)

    a = np.array([[[4, 2], [2, 2]], [[1, 2], [2, 1]], [[0, 0], [0, 0]]], "f")
    for ours, theirs in zip(compiled(f, a)(a), jax.jit(f)(a), strict=True):
        np.testing.assert_allclose(ours, theirs, strict=True)


def test_a_batch_that_is_sharded_over_8_devices(client):
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("x",)), jax.P("x"))
    b = normal((16, 12, 12))
    f = jax.jit(lambda a: (lax.cholesky(a), lax.eigh(a)[1]), in_shardings=rows, out_shardings=rows)
    a = b @ b.mT + np.eye(12)
    run = ga.compile(jax.export.export(f)(a).mlir_module_serialized, client.devices())
    factor, values = run(a)
    assert factor.addressable_shards[7].data.shape == (2, 12, 12)
    np.testing.assert_allclose(factor, np.linalg.cholesky(a))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(a))


@pytest.mark.parametrize("shape", [(301, 9, 7), (2, 400, 30)], ids=["shared out", "large"])
def test_calls_from_several_threads(shape):
    a = normal(shape)
    run = compiled(lambda a: lax.svd(a, full_matrices=False), a)
    with ThreadPoolExecutor(4) as pool:
        for scale, (u, s, vt) in enumerate(pool.map(lambda scale: ga.device_get(run(a * scale)), range(4))):
            np.testing.assert_allclose(u * s[:, None] @ vt, a * scale, atol=1e-11)


def test_openblas_is_loaded_on_first_need_and_its_absence_is_explained(tmp_path):
    a = np.eye(2, dtype="f")
    (tmp_path / "cholesky.mlir").write_text(jax.jit(jnp.linalg.cholesky).lower(a).as_text())
    output = run_script(f"""
        import importlib.util, pathlib, sys
        import numpy as np, goarray as ga, goarray._core.client

        def is_loaded():
            return "scipy_openblas32" in pathlib.Path("/proc/self/maps").read_text()

        # A folder that has the plugin, and not yet OpenBLAS.
        folder = pathlib.Path({str(tmp_path)!r})
        site = pathlib.Path(importlib.util.find_spec("scipy_openblas32").origin).parent.parent
        (folder / "xla_plugins").symlink_to(importlib.util.find_spec("xla_plugins").submodule_search_locations[0])
        ga._core.client.search_path = lambda: [str(folder)]
        try:
            ga.compile(folder / "cholesky.mlir")
        except ga.XlaRuntimeError as error:
            print(error)
        (folder / "scipy_openblas32").symlink_to(site / "scipy_openblas32")
        ga.device_put(1.0).block_until_ready()
        print(is_loaded(), np.asarray(ga.compile(folder / "cholesky.mlir")(4 * np.eye(2, dtype="f"))[0]).tolist())
        print(is_loaded(), "jax" in sys.modules, "scipy_openblas32" in sys.modules)
    """)
    message, *rest = output.splitlines()
    assert re.search(r"\"lapack_spotrf_ffi\".*pip install scipy-openblas32", message)
    assert rest == ["False [[2.0, 0.0], [0.0, 2.0]]", "True False False"]


def test_the_clients_threads_cap_openblas(tmp_path):
    (tmp_path / "lu.mlir").write_text(jax.jit(lambda a: lax.lu(a)[0]).lower(np.eye(50)).as_text())
    script = f"""
        import ctypes, pathlib
        import numpy as np, goarray as ga

        assert np.trace(ga.compile(pathlib.Path({str(tmp_path / "lu.mlir")!r}))(np.eye(50))[0]) == 50
        (path,) = {{line.split()[-1] for line in open("/proc/self/maps") if "openblas32/lib/libscipy" in line}}
        print(ctypes.CDLL(path).scipy_openblas_get_num_threads())
    """
    assert run_script(script, GOARRAY_THREADS="1", OPENBLAS_NUM_THREADS="2") == "1"


def test_forking_and_exiting_while_openblas_works(tmp_path):
    a = np.eye(400)
    (tmp_path / "lu.mlir").write_text(jax.jit(lambda a: lax.lu(a)[0]).lower(np.stack([a] * 4)).as_text())
    script = f"""
        import os, pathlib, warnings
        import numpy as np, goarray as ga

        warnings.simplefilter("ignore", DeprecationWarning)  # of fork among threads
        run = ga.compile(pathlib.Path({str(tmp_path / "lu.mlir")!r}))
        a = np.random.default_rng(0).random((4, 400, 400))
        expected = np.asarray(run(a)[0])
        (factors,) = run(a)
        for _ in range(5):
            if (child := os.fork()) == 0:
                os._exit(os.wait()[1] if os.fork() else 0)
            assert os.waitpid(child, 0)[1] == 0
        print(np.allclose(factors, expected))
        run(a)
    """
    assert run_script(script, OPENBLAS_NUM_THREADS="2") == "True"
