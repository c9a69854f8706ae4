"""Arrays that are made from positions: grids, geometric series and window functions."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import canonical
from ._array_like import ArrayLike, traced, values_of, with_shape
from ._floats import NAN
from ._operation import operation
from ._promotion import BOOL, INEXACT, REAL, check_dtype, common_dtype, convert, index_dtype, require
from ._shapes import as_int, broadcast, check_shape, constant, iota

__all__ = ["bartlett", "blackman", "fromfunction", "geomspace", "hamming", "hanning", "indices", "mgrid", "ogrid"]

T = TypeVar("T")


@operation()
def indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Any:
    """For each axis of that shape, every element's position along it. They are stacked, or with `sparse` a tuple."""
    shape, wanted = check_shape("indices", dimensions), check_dtype("indices", dtype)
    axes = range(len(shape))
    shapes = [[n if i == axis or not sparse else 1 for i, n in enumerate(shape)] for axis in axes]
    grids = tuple(convert(iota(shapes[axis], axis, index_dtype()), wanted) for axis in axes)
    return grids if sparse else xp.stack(grids) if grids else constant(0, wanted, [0])


def fromfunction(function: Callable[..., T], shape: Sequence[int], *, dtype: DTypeLike = float, **kwargs: Any) -> T:
    """What a function gives for the `indices` of a shape, one argument for each axis."""
    return function(*xp.unstack(indices(shape, dtype)), **kwargs)


class _Grid:
    """`mgrid[0:3, 0:1:5j]` stacks the grids of some ranges, and `ogrid` gives a tuple of arrays that broadcast to them.

    A range whose step is imaginary is a `linspace` of that many numbers.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        spans = key if isinstance(key, tuple) else (key,)
        if not spans or not all(isinstance(span, slice) and span.stop is not None for span in spans):
            raise TypeError(f"{self._name}: got {key!r}; want slices that have a stop")
        grids = _grids([(span.start, span.stop, span.step) for span in spans], self._name == "ogrid")
        return grids if isinstance(key, tuple) else grids[0]


mgrid, ogrid = _Grid("mgrid"), _Grid("ogrid")


@operation()
def _grids(spans: list[tuple[Any, Any, Any]], sparse: bool) -> Any:
    vectors = [
        xp.linspace(start or 0, stop, int(abs(step)))
        if isinstance(step, complex)
        else xp.arange(start or 0, stop, 1 if step is None else step)
        for start, stop, step in spans
    ]
    dtype = xp.result_type(*vectors)
    axes = tuple(
        xp.reshape(convert(vector, dtype), [vector.size if i == axis else 1 for i in range(len(spans))])
        for axis, vector in enumerate(vectors)
    )
    return axes if sparse else xp.stack(xp.broadcast_arrays(*axes))


def geomspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None
) -> Array:
    """`num` real numbers with a constant ratio. The ends must have one sign; traced ones that have not give NaN."""
    ends = with_shape("geomspace", start), with_shape("geomspace", stop)
    for end in ends:
        require("geomspace", end.dtype, BOOL + REAL)
    first, last = map(values_of, ends)
    if first is not None and last is not None and ((first == 0) | (last == 0) | ((first < 0) != (last < 0))).any():
        raise ValueError(f"geomspace: the ends are {first} and {last}; want both above 0, or both below")
    return _geomspace(*ends, as_int("geomspace", "num", num), bool(endpoint), dtype)


@operation("start", "stop")
def _geomspace(start: Array, stop: Array, num: int, endpoint: bool, dtype: DTypeLike | None) -> Array:
    wide = common_dtype([start.dtype, stop.dtype, canonical(float)], [])
    wanted = wide if dtype is None else check_dtype("geomspace", dtype)
    require("geomspace", wanted, INEXACT)
    first, last = broadcast("geomspace", *(convert(traced("geomspace", end), wide) for end in (start, stop)))
    made = xp.sign(first) * xp.logspace(xp.log10(abs(first)), xp.log10(abs(last)), num, endpoint)
    position = iota(made.shape, 0, index_dtype())
    made = xp.where(position == 0, first, xp.where((position == num - 1) & endpoint, last, made))
    return convert(xp.where(xp.sign(first) * xp.sign(last) > 0, made, NAN), wanted)


def _window(op: str, size: int, height: Callable[[Array], Array]) -> Array:
    """`height` of so many numbers from -1 to 1."""
    count = max(as_int(op, "the size", size), 0)
    if count < 2:
        return constant(1, canonical(float), [count])
    return height((2 * iota([count], 0, canonical(float)) - (count - 1)) / (count - 1))


@operation()
def hanning(M: int) -> Array:
    """The Hann window of `M` points: one period of a raised cosine."""
    return _window("hanning", M, lambda t: 0.5 + 0.5 * xp.cos(math.pi * t))


@operation()
def hamming(M: int) -> Array:
    """The Hamming window of `M` points, whose ends are 0.08."""
    return _window("hamming", M, lambda t: 0.54 + 0.46 * xp.cos(math.pi * t))


@operation()
def blackman(M: int) -> Array:
    """The Blackman window of `M` points, which has a second harmonic."""
    return _window("blackman", M, lambda t: 0.42 + 0.5 * xp.cos(math.pi * t) + 0.08 * xp.cos(2 * math.pi * t))


@operation()
def bartlett(M: int) -> Array:
    """The triangular window of `M` points, whose ends are 0."""
    return _window("bartlett", M, lambda t: 1 - abs(t))
