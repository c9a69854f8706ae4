"""Rounding to decimals, which NumPy's `round` has and the standard's lacks."""

import numpy as np

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import apply
from ._operation import operation
from ._promotion import INEXACT, convert, kind
from ._shapes import as_int, constant


@operation("x")
def round_to(x: Array, decimals: int) -> Array:
    digits = as_int("round", "decimals", decimals)
    if kind(x.dtype) == "c":
        return apply(hlo.complex, round_to(x.real, digits), round_to(x.imag, digits))
    if kind(x.dtype) not in INEXACT and digits >= 0:
        return x
    wide = convert(x, np.float32 if kind(x.dtype) == "f" and x.itemsize <= 4 else np.float64)
    scale = constant(min(10.0 ** min(abs(digits), 308), float(np.finfo(wide.dtype).max)), wide.dtype)
    rounded = xp.round(wide * scale) / scale if digits > 0 else xp.round(wide / scale) * scale
    return convert(xp.where(xp.isfinite(rounded), rounded, wide), x.dtype, weak_type=x.weak_type)
