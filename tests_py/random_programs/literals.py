"""Arrays as Python source."""

import numpy as np

from .dtypes import counting, is_float


def literal(x):
    x, dtype = np.asarray(x), f'"{x.dtype}"'
    numbers = (x.astype(float) if is_float(x) else x).ravel().tolist()
    texts = [f"{n:.0f}".replace("-0", "-0.") if is_float(x) else str(n) for n in numbers]
    if not x.ndim:
        return f"np.array({texts[0]}, {dtype})"
    if len(set(texts)) == 1:
        return f"np.full({x.shape}, {texts[0]}, {dtype})"
    reshape = f".reshape{x.shape}" if x.ndim > 1 else ""
    if x.size > 3 and np.array_equal(x, counting(x.shape, x.dtype)):
        return f"np.arange(1, {x.size + 1}).astype({dtype}){reshape}"
    return f"np.array([{', '.join(texts)}], {dtype}){reshape}"
