"""The operators and the computing methods of Array. Each calls its function in goarray.numpy."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import importlib
import operator
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from .augmenting import is_augmenting

if TYPE_CHECKING:
    from ..numpy._devices import Place
    from ..numpy._indexing import At
    from ..numpy._shapes import Axes
    from .array import Array

    Unary = Callable[[Any], Array]
    Binary = Callable[[Any, Any], Array]


class _Module:
    """A module that needs Array, and so is imported when it is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(importlib.import_module(self._name), name)
        return found


xp = _Module("goarray.numpy")
_assignment = _Module("goarray.numpy._assignment")
_indexing = _Module("goarray.numpy._indexing")
_rounding = _Module("goarray.numpy._decimals")
_sequences = _Module("goarray.numpy._sequences")
_interplay = _Module("goarray.numpy._interplay")


def _unary(name: str) -> Unary:
    return lambda self: getattr(xp, name)(self)


def _binary(name: str, *, reflected: bool = False) -> Binary:
    def call(x1: Any, x2: Any) -> Any:
        nonlocal call
        function = getattr(xp, name)
        result = function(x1, x2)
        call = getattr(function, "_dispatcher", function)  # from now on, with one Python frame less
        return result

    def method(self: Any, other: Any, /) -> Any:
        if not isinstance(other, _ON_DEVICE):
            if isinstance(other, list | tuple | range):
                repeats = name == "multiply" and not self.ndim and self.dtype.kind in "iu"  # [0] * count
                if repeats or (name == "add" and reflected and is_augmenting(sys._getframe().f_back)):  # items += x
                    return NotImplemented
                return method(self, _sequences.operand(other))
            if not isinstance(other, _OPERANDS):
                return NotImplemented
            return _interplay.operate(name, call, self, other, reflected=reflected)
        return call(other, self) if reflected else call(self, other)

    return method


def _check_kind(op: str, kind: str | None) -> None:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"{op}: the kind is {kind!r}; want 'quicksort', 'mergesort', 'heapsort', 'stable' or None")


def _given(where: Any, initial: Any = None) -> dict[str, Any]:
    """Those options of a reduction that are not None, so that the usual call has none to look at."""
    if where is None and initial is None:
        return {}
    return {name: value for name, value in (("where", where), ("initial", initial)) if value is not None}


class Operators:
    """No operator works in place, so `x += 1` makes a new array. `x[index] = values`, `fill` and `sort` change `x`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def ndim(self) -> int: ...

    @property
    def __array_priority__(self) -> float:
        """NumPy's operators defer to a higher priority, and its functions still take an Array as host data.

        `ndarray += x` would defer too, and leave the ndarray unwritten. NumPy does not say which
        operator asks, so the caller's instruction has to.
        """
        return -1e6 if is_augmenting(sys._getframe().f_back) else 100

    __add__ = _binary("add")
    __radd__ = _binary("add", reflected=True)
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", reflected=True)
    __mul__ = _binary("multiply")
    __rmul__ = _binary("multiply", reflected=True)
    __truediv__ = _binary("divide")
    __rtruediv__ = _binary("divide", reflected=True)
    __floordiv__ = _binary("floor_divide")
    __rfloordiv__ = _binary("floor_divide", reflected=True)
    __mod__ = _binary("remainder")
    __rmod__ = _binary("remainder", reflected=True)
    __pow__ = _binary("pow")
    __rpow__ = _binary("pow", reflected=True)
    __matmul__ = _binary("matmul")
    __rmatmul__ = _binary("matmul", reflected=True)
    __and__ = _binary("bitwise_and")
    __rand__ = _binary("bitwise_and", reflected=True)
    __or__ = _binary("bitwise_or")
    __ror__ = _binary("bitwise_or", reflected=True)
    __xor__ = _binary("bitwise_xor")
    __rxor__ = _binary("bitwise_xor", reflected=True)
    __lshift__ = _binary("bitwise_left_shift")
    __rlshift__ = _binary("bitwise_left_shift", reflected=True)
    __rshift__ = _binary("bitwise_right_shift")
    __rrshift__ = _binary("bitwise_right_shift", reflected=True)
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")

    def __eq__(self, other: object) -> Any:
        return _interplay.compare("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return _interplay.compare("not_equal", self, other)

    def __divmod__(self, other: Any) -> tuple[Array, Array]:
        return (self // other, self % other) if isinstance(other, _OPERANDS) else NotImplemented

    def __rdivmod__(self, other: Any) -> tuple[Array, Array]:
        return (self.__rfloordiv__(other), self.__rmod__(other)) if isinstance(other, _OPERANDS) else NotImplemented

    def __contains__(self, value: object) -> bool:
        return bool(xp.any(self == value))

    def __getitem__(self, index: Any) -> Array:
        return _indexing.get_item(self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        """Give this object a new value. Clones, slices, views and running programs keep the old one."""
        _assignment.set_item(self, index, values)

    def __delitem__(self, index: Any) -> NoReturn:
        raise TypeError("cannot delete elements of an Array; select those to keep, as in x[mask]")

    @property
    def at(self) -> At:
        """`x.at[index].set(values)` is an updated copy. So are `add`, `subtract`, `multiply`, `min` and `max`."""
        return _indexing.At(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_VERSIONS):
            raise ValueError(f"__array_namespace__: the version is {api_version!r}; want one of {_VERSIONS}")
        return importlib.import_module("goarray.numpy")

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return _interplay.call_numpy(function, types, args, kwargs)

    def to_device(self, device: Place, /, *, stream: None = None) -> Array:
        """The array on a Device, in a Memory or under a Sharding, committed there."""
        if stream is not None:
            raise ValueError(f"to_device: the stream is {stream!r}; want None")
        return xp.asarray(self, device=device)

    @property
    def T(self) -> Array:
        """The array with its axes in the opposite order."""
        return self.transpose()

    @property
    def mT(self) -> Array:
        """The array with its last two axes swapped."""
        return xp.matrix_transpose(self)

    @property
    def real(self) -> Array:
        """The real parts."""
        return xp.real(self)

    @property
    def imag(self) -> Array:
        """The imaginary parts."""
        return xp.imag(self)

    def conj(self) -> Array:
        """The complex conjugates."""
        return xp.conj(self)

    conjugate = conj

    def astype(self, dtype: DTypeLike, *, copy: bool = True, device: Place = None) -> Array:
        """The values in another dtype. With `copy=False`, this very object if there is nothing to change."""
        return xp.astype(self, dtype, copy=copy, device=device)

    def copy(self) -> Array:
        """An array with the same values and memory of its own. In a traced function it is traced, and so assignable."""
        return _assignment.copy(self)

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        """The elements in another shape, given as one sequence or as separate sizes. One size may be -1."""
        sizes = shape[0] if len(shape) == 1 else shape
        return xp.reshape(self, sizes) if order == "C" else xp.reshape(self, sizes, order)

    def ravel(self, order: str = "C") -> Array:
        """The elements as a vector: row by row, or with "F", column by column."""
        return self.reshape(-1, order=order)

    flatten = ravel  # since neither gives a view

    def transpose(self, *axes: Any) -> Array:
        """The array with its axes in that order, by default the opposite one."""
        return xp.permute_dims(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        """The array with two axes exchanged."""
        first, second = (
            np.lib.array_utils.normalize_axis_index(axis, self.ndim, "swapaxes") for axis in (axis1, axis2)
        )
        return xp.permute_dims(self, [{first: second, second: first}.get(axis, axis) for axis in range(self.ndim)])

    def squeeze(self, axis: Axes = None) -> Array:
        """The array without axes of size 1: those given, or all."""
        return xp.squeeze(self, axis)

    def repeat(self, repeats: Any, axis: int | None = None) -> Array:
        """Each element so many times, along an axis or with None, in the flattened array."""
        return xp.repeat(self, repeats, axis=axis)

    def take(self, indices: Any, axis: int | None = None) -> Array:
        """The elements at those positions along an axis, or with None, of the flattened array."""
        return xp.take(self, indices, axis=axis)

    def nonzero(self) -> tuple[Array, ...]:
        """For each axis, the positions of the elements that are not zero. It works only outside `jit`."""
        return xp.nonzero(self)

    def dot(self, other: Any, /) -> Array:
        """The sum of products over the last axis of this and the last but one of `other`, or its only one."""
        if not self.ndim or not np.ndim(other):
            return xp.multiply(self, other)
        return xp.tensordot(self, other, axes=(-1, max(np.ndim(other) - 2, 0)))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """A diagonal of the matrices along two axes, as a last axis. A positive offset is above the main one."""
        return xp.diagonal(self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Array:
        """The sum of `diagonal`."""
        return xp.trace(self, offset, axis1, axis2, dtype)

    def clip(self, min: Any = None, max: Any = None) -> Array:
        """The values, brought within the bounds that are not None."""
        return xp.clip(self, min, max)

    def round(self, decimals: int = 0) -> Array:
        """Round to that many decimals, halves to even."""
        return _rounding.round_to(self, decimals) if decimals else xp.round(self)

    def __round__(self, ndigits: int | None = None) -> Array:
        rounded = self.round(ndigits or 0)
        return rounded.astype(int) if ndigits is None and "int" not in rounded.dtype.name else rounded

    def fill(self, value: Any) -> None:
        """Give every element that value, as `x[...] = value` does."""
        if np.ndim(value):
            raise ValueError(f"fill: the value has the shape {np.shape(value)}; want a number or a 0-d array")
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True) -> None:
        """Sort along an axis, and assign the result to this object. `goarray.numpy.sort` returns it instead."""
        _check_kind("sort", kind)
        self[...] = xp.sort(self, axis=operator.index(axis), descending=descending, stable=stable or kind is not None)

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> Array:
        """Where each of `v` would go in this sorted vector, before or after its equals."""
        return xp.searchsorted(self, v, side=side, sorter=sorter)

    def argsort(
        self, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool = True
    ) -> Array:
        """The positions that sort an axis, or with None, the flattened array. Each of NumPy's kinds is stable here."""
        _check_kind("argsort", kind)
        flat, axis = (self.ravel(), 0) if axis is None else (self, axis)
        return xp.argsort(flat, axis=axis, descending=descending, stable=stable or kind is not None)

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        """The sum over axes, by default all."""
        return xp.sum(self, axis=axis, dtype=dtype, keepdims=keepdims, **_given(where, initial))

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        """The product over axes, by default all."""
        return xp.prod(self, axis=axis, dtype=dtype, keepdims=keepdims, **_given(where, initial))

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False, where: Any = None
    ) -> Array:
        """The mean over axes, by default all."""
        return xp.mean(self._as(dtype), axis=axis, keepdims=keepdims, **_given(where))

    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Any = None,
    ) -> Array:
        """The variance over axes, by default all. The divisor is the count less `ddof`."""
        return xp.var(self._as(dtype), axis=axis, correction=ddof, keepdims=keepdims, **_given(where))

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Any = None,
    ) -> Array:
        """The square root of `var`."""
        return xp.std(self._as(dtype), axis=axis, correction=ddof, keepdims=keepdims, **_given(where))

    def _as(self, dtype: DTypeLike | None) -> Any:
        return self if dtype is None else self.astype(dtype, copy=False)

    def min(self, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = None) -> Array:
        """The least value over axes, by default all. It is NaN if any is."""
        return xp.min(self, axis=axis, keepdims=keepdims, **_given(where, initial))

    def max(self, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = None) -> Array:
        """The greatest value over axes, by default all. It is NaN if any is."""
        return xp.max(self, axis=axis, keepdims=keepdims, **_given(where, initial))

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """The first position of the least value along an axis, or with None, in the flattened array."""
        return xp.argmin(self, axis=axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """The first position of the greatest value along an axis, or with None, in the flattened array."""
        return xp.argmax(self, axis=axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False, where: Any = None) -> Array:
        """Whether any element is true, over axes, by default all."""
        return xp.any(self, axis=axis, keepdims=keepdims, **_given(where))

    def all(self, axis: Axes = None, *, keepdims: bool = False, where: Any = None) -> Array:
        """Whether every element is true, over axes, by default all."""
        return xp.all(self, axis=axis, keepdims=keepdims, **_given(where))

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """The running sums along an axis, or with None, of the flattened array."""
        return xp.cumulative_sum(self.ravel() if axis is None else self, axis=axis, dtype=dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """The running products along an axis, or with None, of the flattened array."""
        return xp.cumulative_prod(self.ravel() if axis is None else self, axis=axis, dtype=dtype)


_ON_DEVICE = (Operators, float, int, complex)
_OPERANDS = (*_ON_DEVICE, np.ndarray, np.generic)
_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
