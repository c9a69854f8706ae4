"""Linear algebra: one program, which JAX lowers, on jaxlib's LAPACK handlers and on ours."""

import importlib
import subprocess
import sys
from typing import Any

import numpy as np
from cases import Setting, Work, case

# Each gives the matrix's diagonal back, in a way that no choice of signs can change. None
# multiplies matrices, which for a batch of small ones would take longer than factoring them.
ROUND_TRIPS = {
    "solve": "(a * la.solve(a, a).mT).sum(-1)",
    "cholesky": "(la.cholesky(a) ** 2).sum(-1)",
    "qr": "((f := la.qr(a))[0] * f[1].mT).sum(-1)",
    "eigh": "((f := la.eigh(a))[1] ** 2 * f[0][..., None, :]).sum(-1)",
    "svd": "((f := la.svd(a))[0] * f[1][..., None, :] * f[2].mT).sum(-1)",
}


def lowering(name: str, shape: tuple[int, ...]) -> str:
    function = f"lambda a, la=jax.numpy.linalg: (jax.numpy.round({ROUND_TRIPS[name]}),)"
    return f"jax.jit({function}).lower(jax.ShapeDtypeStruct({shape}, 'float32'))"


def factoring(s: Setting, name: str, shape: tuple[int, ...]) -> Work:
    noise = np.random.default_rng(0).integers(-1, 2, shape)
    host = (noise + noise.mT + 2 * shape[-1] * np.eye(shape[-1])).astype(np.float32)
    compiled: Any
    if s.lib.is_jax:
        compiled = eval(lowering(name, shape), {"jax": importlib.import_module("jax")}).compile()
    else:  # JAX stays out of our process
        script = f"import jax; print({lowering(name, shape)}.as_text())"
        compiled = s.lib.module.compile(subprocess.check_output([sys.executable, "-c", script], text=True))
    a = s.lib.put(host)
    return Work(lambda: compiled(a)[0].block_until_ready(), host.diagonal(0, -2, -1))


def add(name: str, *shape: int) -> None:
    title = f"linalg: {name} of {' x '.join(map(str, shape))}"
    case(title, None, None, scales=False)(lambda s: factoring(s, name, shape))


add("solve", 4, 4)
add("solve", 512, 512)
add("cholesky", 1000, 8, 8)
add("qr", 256, 256)
add("eigh", 1000, 8, 8)
add("svd", 128, 128)
