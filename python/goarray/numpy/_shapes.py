"""Axes, shapes and broadcasting, for use inside operations."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._trace.tracing import Tracer, apply, as_tracer, builder
from ._operation import Operand
from ._promotion import ANY, promote

Shape = tuple[int, ...]
Axes = int | Sequence[int] | None

MAX_RANK = 64  # NumPy's, and the extension's


def as_int(op: str, name: str, value: Any) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{op}: {name} is {value!r}; want an integer")


def as_ints(op: str, name: str, values: Any) -> Shape:
    """An integer, or a sequence of them."""
    return tuple(as_int(op, name, n) for n in (values if isinstance(values, Iterable) else [values]))


def check_shape(op: str, shape: Any) -> Shape:
    sizes = as_ints(op, "a size", shape)
    if any(n < 0 for n in sizes) or len(sizes) > MAX_RANK:
        raise ValueError(f"{op}: the shape is {sizes}; want at most {MAX_RANK} sizes, none of them negative")
    return sizes


def check_axis(op: str, axis: Any, ndim: int) -> int:
    """An axis counted from the first. One out of range is NumPy's AxisError, an IndexError and a ValueError."""
    number = as_int(op, "the axis", axis)
    if not -ndim <= number < ndim:
        raise AxisError(number, ndim, op)
    return number % ndim


def check_axes(op: str, axes: Axes, ndim: int) -> Shape:
    """Distinct axes in the order given. None is all of them."""
    found = tuple(check_axis(op, axis, ndim) for axis in as_ints(op, "the axis", range(ndim) if axes is None else axes))
    if len(set(found)) < len(found):
        raise ValueError(f"{op}: the axes are {axes}; want each at most once")
    return found


def common_shape(op: str, *shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    rank = max(map(len, shapes), default=0)
    sizes = [set(along) - {1} for along in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)]
    if any(len(found) > 1 for found in sizes):
        raise error(
            f"{op}: the shapes {' and '.join(map(str, shapes))} do not broadcast together; "
            "counting from the last axis, want equal sizes or 1"
        )
    return tuple(max(found, default=1) for found in sizes)


def stretch(x: Operand, shape: Sequence[int], dimensions: Iterable[int] | None = None) -> Tracer:
    """Broadcast `x`, whose axes become those of `shape` that are listed, by default the last."""
    x = as_tracer(x)
    if dimensions is None and x.shape == tuple(shape):
        return x
    axes = range(len(shape) - x.ndim, len(shape)) if dimensions is None else dimensions
    return apply(hlo.broadcast_in_dim, x, shape, axes)


def broadcast(op: str, *operands: Operand) -> list[Tracer]:
    tracers = [as_tracer(x, op) for x in operands]
    shape = common_shape(op, *(x.shape for x in tracers))
    return [stretch(x, shape) for x in tracers]


def align(op: str, *operands: Operand, kinds: str = ANY, inexact: bool = False) -> list[Tracer]:
    """`promote`, then `broadcast`: the operands as an elementwise operation of StableHLO takes them."""
    return broadcast(op, *promote(op, *operands, kinds=kinds, inexact=inexact))


def reshaped(x: Operand, shape: Sequence[int]) -> Tracer:
    x = as_tracer(x)
    return x if x.shape == tuple(shape) else apply(hlo.reshape, x, shape)


def constant(value: Any, dtype: DTypeLike, shape: Iterable[int] = ()) -> Tracer:
    """An array filled with a number that is known while tracing."""
    return Tracer(builder().constant(np.asarray(value).astype(dtype), shape=shape))


def iota(shape: Iterable[int], axis: int, dtype: DTypeLike) -> Tracer:
    """Each element is its index along that axis."""
    return Tracer(builder().iota(shape, dtype, axis))
