"""The operations that NumPy computes for small arrays (see _small.py), by their module and name.

A form must give what the operation's program does, apart from rounding and subnormal numbers, and must not warn.
Its arguments have passed the operation's checks. It is first tried on zeros, and may then raise to leave a signature to
the compiler. tests_py/test_small.py compares each form with its program.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core.avals import ShapedArray
from . import _small_indexing
from ._promotion import DType, common_dtype
from ._small import LIMIT, MOVABLE, REAL, Form

Avals = list[ShapedArray]
_BOOL, _DOUBLE = np.dtype(bool), np.dtype(np.float64)


def _as_given(operands: Avals, result: DType) -> list[DType]:
    return [x.dtype for x in operands]


def _as_result(operands: Avals, result: DType) -> list[DType]:
    return [result] * len(operands)


def _as_float(operands: Avals, result: DType) -> list[DType] | None:
    return _as_result(operands, result) if result.kind == "f" else None


def _as_common(operands: Avals, result: DType) -> list[DType]:
    """Integers of any dtypes compare exactly, here and in NumPy."""
    if all(x.dtype.kind in "biu" for x in operands):
        return _as_given(operands, result)
    strong, weak = ([x.dtype for x in operands if x.weak_type == is_weak] for is_weak in (False, True))
    return [common_dtype(strong, weak)] * len(operands)


def _as_choices(operands: Avals, result: DType) -> list[DType]:
    return [_BOOL, result, result]


def _as_bounds(operands: Avals, result: DType) -> list[DType] | None:
    fits = result.kind == "f" or all(np.can_cast(x.dtype, result) for x in operands)
    return _as_result(operands, result) if fits else None


def _as_samples(operands: Avals, result: DType) -> list[DType]:
    return [result, _DOUBLE]


def _as_update(operands: Avals, result: DType) -> list[DType]:
    return [result, result, *(x.dtype for x in operands[2:])]


# Each element by itself


def _of_floats(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda x: ufunc(x) if x.dtype.kind == "f" else x


def _round(x: Any, /, decimals: int = 0) -> Any:
    if x.dtype.kind == "f":
        return _round_to(x, operator.index(decimals)) if decimals else np.rint(x)
    if decimals < 0:
        raise NotImplementedError
    return x


def _round_to(x: Any, decimals: int) -> Any:
    scale = x.dtype.type(min(10.0 ** min(abs(decimals), 308), float(np.finfo(x.dtype).max)))
    rounded = np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale
    return np.where(np.isfinite(rounded), rounded, x)


def _floor_divide(x1: Any, x2: Any, /) -> Any:
    made = np.floor_divide(x1, x2)
    return np.where(np.isinf(x1) | np.isinf(x2), x1 / x2, made) if x1.dtype.kind == "f" else made


def _pow(x1: Any, x2: Any) -> Any:
    """NumPy takes a square root for a lone exponent of 0.5, which differs at -inf and -0.0."""
    made = np.power(x1, x2)
    return (
        np.where(x2 == 0.5, np.where((x1 == 0) | np.isinf(x1), np.abs(x1), made), made) if (x2 == 0.5).any() else made
    )


def _clip(x: Any, /, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
    min, max = min if a_min is None else a_min, max if a_max is None else a_max
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _astype(x: Any, dtype: DType) -> Any:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x
    info, wide = np.iinfo(dtype), x.astype(np.float64)
    is_above = wide >= float(info.max + 1)
    inside = np.where(is_above | np.isnan(wide), 0, np.maximum(wide, float(info.min))).astype(dtype)
    return np.where(is_above, dtype.type(info.max), inside)


# Reductions


def _reduced(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduce(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
        return ufunc.reduce(x, axis, x.dtype, keepdims=keepdims)

    return reduce


def _mean(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    total = np.add.reduce(x, axis, keepdims=keepdims)
    return total / (x.size // (total.size or 1))


def _nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    known = ~np.isnan(a)
    return np.where(known, a, 0).sum(axis, keepdims=keepdims) / known.sum(axis, a.dtype, keepdims=keepdims)


def _nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.where(np.isnan(a), 0, a).sum(axis, keepdims=keepdims)


def _spread(finish: np.ufunc) -> Callable[..., Any]:
    def measure(
        x: Any,
        /,
        axis: Any = None,
        dtype: Any = None,
        *,
        correction: float = 0,
        ddof: float = 0,
        keepdims: Any = False,
    ) -> Any:
        total = np.add.reduce(np.square(x - _mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
        freedom = x.size // (total.size or 1) - float(correction or ddof)
        return finish(total / (freedom if freedom > 0 else math.nan))

    return measure


def _position(find: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, /, axis=None, *, keepdims=False: find(x, axis, keepdims=keepdims)


def _count_nonzero(x: Any, /, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.add.reduce(x != 0, axis, np.int64, keepdims=keepdims)


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    def accumulate(x: Any, /, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Any:
        x, axis = (x.ravel(), 0) if axis is None or not x.ndim else (x, axis)
        made = ufunc.accumulate(x, axis, x.dtype)
        return np.insert(made, 0, ufunc.identity, axis) if include_initial else made

    return accumulate


def _quantile(op: str, a: Any, q: Any, axis: Any, method: str, keepdims: bool) -> Any:
    if op.startswith("nan") or method != "linear" or q.ndim:
        raise NotImplementedError
    axes = np.lib.array_utils.normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    rest, count = [n for i, n in enumerate(a.shape) if i not in axes], math.prod(a.shape[i] for i in axes)
    made = np.full(rest, np.nan, a.dtype)
    if count:
        ordered = np.sort(np.moveaxis(a, axes, range(-len(axes), 0)).reshape(*rest, count))
        at = float(q) * (count - 1)
        low, high, weight = ordered[..., math.floor(at)], ordered[..., math.ceil(at)], at % 1
        gap = high - low
        near = (
            (low + high) * 0.5 if op == "median" else low + gap * weight if weight < 0.5 else high - gap * (1 - weight)
        )
        between = np.where(np.isfinite(near), near, low * (1 - weight) + high * weight)
        made = np.where(np.isnan(ordered[..., -1]), made, np.where(low == high, low, between))
    return np.expand_dims(made, axes) if keepdims else made


# Order


def _sorted(sort: Callable[..., Any], finish: Callable[[Any, int], Any]) -> Callable[..., Any]:
    def arrange(
        x: Any, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
    ) -> Any:
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        return finish(np.flip(sort(np.flip(x, axis), axis), axis), x.shape[axis]) if descending else sort(x, axis)

    return arrange


def _sort(x: Any, axis: int) -> Any:
    """NumPy's stable sort is many times slower, and only the two zeros can show the difference."""
    has_negative_zero = x.dtype.kind == "f" and np.signbit(x[x == 0]).any()
    return np.sort(x, axis, "stable" if has_negative_zero else None)


# Products


def _product(function: Callable[[Any, Any], Any]) -> Form:
    """NumPy scales by an operand of one element with BLAS, for which zero times NaN is zero."""

    def multiply(a: Any, b: Any) -> Any:
        made = function(a, b)
        return (a.ravel() * b.ravel()).reshape(made.shape) if 1 in (a.size, b.size) else made

    return _sized(multiply, dtypes=REAL)


# Shapes and creation


def _full(op: str, shape: Any, dtype: Any, device: Any, known: Any, fill_value: Any = None, beside: Any = None) -> Any:
    if known is None and dtype is not None:
        fill_value = _astype(fill_value, np.dtype(dtype))
    return np.full(shape, fill_value if known is None else known)


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None) -> Any:
    given = (0, start, step) if stop is None else (start, stop, step)
    if not all(type(n) in (int, float) and abs(n) < 2**52 for n in given):
        raise NotImplementedError
    return np.arange(*given)


def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None, device: Any = None
) -> Any:
    if start.ndim or stop.ndim:
        raise NotImplementedError
    steps = max(num - 1 if endpoint else num, 1)
    made = (
        np.arange(num) * ((stop - start) / steps if np.isfinite(stop - start) else stop / steps - start / steps) + start
    )
    made[:1] = start
    if endpoint and num > 1:
        made[-1] = stop
    return made


def _eye(n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, device: Any = None) -> Any:
    return np.eye(n_rows, n_cols, _near(k), bool)


def _near(k: int) -> int:
    """A diagonal that lies as far outside every small matrix. NumPy's own arithmetic would overflow."""
    return min(max(operator.index(k), -LIMIT), LIMIT)


def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return a.diagonal(_near(offset), axis1, axis2)


def _stack(op: str, arrays: Any, axis: int, dtype: Any) -> Any:
    if dtype is not None:
        raise NotImplementedError
    return getattr(np, op)(arrays)


def _elastic(function: Callable[..., Any], casts: Any = _as_result, dtypes: str = REAL) -> Form:
    return Form(function, casts, dtypes, is_elastic=True)


def _sized(function: Callable[..., Any], casts: Any = _as_result, dtypes: str = MOVABLE) -> Form:
    return Form(function, casts, dtypes)


_rearranging = partial(_elastic, dtypes=MOVABLE)


def _namesakes(module: str, names: str, make: Callable[[Any], Form]) -> dict[str, Form]:
    return {f"{module}.{name}": make(getattr(np, name)) for name in names.split()}


FORMS: dict[str, Form] = {
    **_namesakes("_elementwise", "add subtract negative positive", _rearranging),
    **_namesakes(
        "_elementwise", "multiply divide reciprocal remainder square abs copysign nextafter maximum minimum", _elastic
    ),
    "_elementwise.sign": _elastic(np.sign),
    "_elementwise.floor_divide": _elastic(_floor_divide),
    **_namesakes("_elementwise", "floor ceil trunc", lambda ufunc: _elastic(_of_floats(ufunc))),
    "_elementwise.round": _elastic(_round),
    "_elementwise.clip": _elastic(_clip, _as_bounds),
    "_elementwise.real": _elastic(lambda x, /: x.real, _as_given, MOVABLE),
    "_elementwise.imag": _elastic(lambda x, /: x.imag, _as_given, MOVABLE),
    "_elementwise.conj": _elastic(lambda x, /: x.conj(), _as_given, MOVABLE),
    "_decimals.round_to": _elastic(_round_to, _as_float),
    "_power._pow": _elastic(_pow, _as_float),
    "_power._pow_": _elastic(lambda x1, x2: x1**x2),
    **_namesakes(
        "_transcendental",
        "exp expm1 log log1p log2 log10 sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 hypot "
        "logaddexp",
        _elastic,
    ),
    **_namesakes("_conveniences", "deg2rad rad2deg exp2 cbrt fabs rint fmax fmin", _elastic),
    **_namesakes(
        "_logic", "equal not_equal less less_equal greater greater_equal", partial(_elastic, casts=_as_common)
    ),
    **_namesakes(
        "_logic",
        "isnan isinf isfinite signbit logical_and logical_or logical_xor logical_not",
        partial(_elastic, casts=_as_given),
    ),
    **_namesakes(
        "_logic", "bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_left_shift bitwise_right_shift", _elastic
    ),
    "_data_types._astype": _elastic(_astype, _as_given),
    "_searching._where": _elastic(lambda condition, x1, x2, /: np.where(condition, x1, x2), _as_choices),
    "_statistics.sum": _elastic(_reduced(np.add)),
    "_statistics.prod": _elastic(_reduced(np.multiply)),
    "_statistics.max": _elastic(_reduced(np.maximum)),
    "_statistics.min": _elastic(_reduced(np.minimum)),
    "_statistics.mean": _elastic(_mean),
    "_statistics.var": _elastic(_spread(np.positive)),
    "_statistics.std": _elastic(_spread(np.sqrt)),
    "_statistics.cumulative_sum": _elastic(_running(np.add)),
    "_statistics.cumulative_prod": _elastic(_running(np.multiply)),
    "_aliases.cumsum": _elastic(_running(np.add)),
    "_aliases.cumprod": _elastic(_running(np.multiply)),
    "_missing.nansum": _elastic(_nansum, _as_float),
    "_missing.nanmean": _elastic(_nanmean, _as_float),
    "_missing.nanmax": _elastic(_reduced(np.fmax)),
    "_missing.nanmin": _elastic(_reduced(np.fmin)),
    "_utility.all": _elastic(_reduced(np.logical_and)),
    "_utility.any": _elastic(_reduced(np.logical_or)),
    "_searching.argmax": _elastic(_position(np.ndarray.argmax), _as_given),
    "_searching.argmin": _elastic(_position(np.ndarray.argmin), _as_given),
    "_searching.count_nonzero": _elastic(_count_nonzero, _as_given),
    "_sorting.sort": _elastic(_sorted(_sort, lambda made, count: made)),
    "_sorting.argsort": _elastic(
        _sorted(partial(np.argsort, kind="stable"), lambda made, count: count - 1 - made), _as_given
    ),
    "_quantiles._quantile": _elastic(_quantile, _as_samples),
    "_utility.diff": _elastic(lambda x, /, n=1, axis=-1: np.diff(x, min(n, x.shape[axis]), axis)),
    "_searching.searchsorted": _sized(lambda x1, x2, /, side="left": x1.searchsorted(x2, side), _as_common, REAL),
    "_linear_algebra.matmul": _sized(np.matmul, dtypes=REAL),
    "_linear_algebra.matrix_transpose": _rearranging(np.matrix_transpose),
    **_namesakes("_products", "dot inner outer", _product),
    **_namesakes("_manipulation", "expand_dims squeeze flip permute_dims moveaxis roll", _rearranging),
    **_namesakes("_manipulation", "broadcast_to concat stack tile", _sized),
    "_manipulation.reshape": _sized(lambda x, /, shape, order="C", *, copy=None: x.reshape(shape, order=order)),
    "_manipulation._repeat_evenly": _sized(np.repeat),
    **_namesakes("_aliases", "ravel transpose swapaxes", _rearranging),
    "_stacking._stack": _sized(_stack),
    "_stacking.append": _sized(np.append),
    "_diagonals.diagonal": _rearranging(_diagonal),
    "_diagonals.diag": _sized(lambda v, k=0: np.diag(v, _near(k))),
    **_namesakes("_creation", "tril triu", lambda cut: _rearranging(lambda x, /, k=0: cut(x, _near(k)))),
    "_creation._full": _sized(_full, _as_given),
    "_creation.arange": _sized(_arange, dtypes=REAL),
    "_creation.linspace": _sized(_linspace, lambda operands, result: [_DOUBLE, _DOUBLE], REAL),
    "_creation.eye": _sized(_eye),
    "_indexing._index": Form(_small_indexing.read, _as_given, MOVABLE, result=_small_indexing.type_of_read),
    "_indexing._take_along_axis": _sized(_small_indexing.read_along_axis, _as_given),
    "_indexing._update": Form(_small_indexing.update, _as_update, MOVABLE, result=_small_indexing.type_of_update),
    "_assignment.assignment": Form(_small_indexing.update, _as_update, MOVABLE, result=_small_indexing.type_of_update),
}
