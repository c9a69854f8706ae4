"""shared.ndarray: construction, conversion and pickling. pybind/ext/shared.c has the hot methods."""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NoReturn, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _numba_plugin, _pickling
from .._base.extension import native
from .._core.host import NDArray
from . import _geometry, _memory
from ._geometry import OP

_Class = TypeVar("_Class", bound=type)
_Integers = SupportsIndex | Sequence[SupportsIndex]
_numba_table_v1 = native.shared_numba_table

# The methods that allocate without a ufunc. One that a later NumPy adds still keeps the
# type's promise, through __array_finalize__.
_ALLOCATING = """__copy__ __deepcopy__ argmax argmin argpartition argsort astype byteswap choose compress conj
    conjugate copy dot flatten nonzero ravel repeat reshape round searchsorted take""".split()  # noqa: SIM905


def _in_shared_memory(name: str) -> Callable[..., Any]:
    original = getattr(np.ndarray, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        result = native.shared_call(original, args, kwargs)
        if type(result) is np.ndarray and kwargs.get("subok", True):
            _memory.refuse_objects(f"{OP}.{name}", result.dtype)
        return result

    return method


def _native_type(model: _Class) -> _Class:
    """Return the extension's type, with the attributes of a class."""
    namespace = {name: value for name, value in vars(model).items() if name not in ("__module__", "__slots__")}
    return native.shared_define(model, namespace | {name: _in_shared_memory(name) for name in _ALLOCATING})


@_native_type
class ndarray(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array in memory that the device can reach. The arguments are numpy.ndarray's.

    With no buffer the memory is new, and its values are undefined. A buffer in shared or
    SYCL memory is used as it is. Any other is copied.
    """

    __slots__ = ()

    def __new__(
        cls,
        shape: _Integers,
        dtype: DTypeLike | None = float,
        buffer: object = None,
        offset: SupportsIndex = 0,
        strides: _Integers | None = None,
        order: Literal["C", "F"] | None = None,
    ) -> Self:
        dtype = np.dtype(dtype)
        _memory.refuse_objects(OP, dtype)
        sizes = _geometry.integers("the shape", shape)
        steps = None if strides is None else _geometry.integers("strides", strides)
        (start,) = _geometry.integers("the offset", [offset])
        if buffer is None:
            if start:
                raise ValueError(f"{OP}: the offset is {start} and there is no buffer; want 0")
            _geometry.check_fit(sizes, dtype.itemsize, 0, steps, _geometry.size_in_bytes(sizes, dtype.itemsize))
            made: Self = native.shared_call(np.ndarray.__new__, (cls, sizes, dtype, None, 0, steps, order), {})
            return made
        memory = _contiguous(buffer)
        _geometry.check_fit(sizes, dtype.itemsize, start, steps, memory.nbytes)
        if _memory.is_shared(memory):
            return np.ndarray.__new__(cls, sizes, dtype, memory, start, steps, order)
        return _copy(cls, np.ndarray(sizes, dtype, memory, start, steps, order))

    @classmethod
    def from_ndarray(cls, x: ArrayLike) -> Self:
        """Return `x` as a shared array: a view if its memory is shared already, and otherwise a copy."""
        op = "shared.from_ndarray"
        if isinstance(x, cls):
            return x
        masked = sys.modules.get("numpy.ma")
        if masked and isinstance(x, masked.MaskedArray):
            raise TypeError(f"{op}: a masked array would lose its mask; pass its .filled() or its .data")
        if isinstance(x, np.ndarray):
            values = x
        elif hasattr(x, _memory.SYCL):
            values = _memory.sycl_values(op, x)
        else:
            values = native.shared_call(np.asarray, (x,), {})
        _memory.refuse_objects(op, values.dtype)
        return values.view(cls) if _memory.is_shared(values) else _copy(cls, values)

    def as_ndarray(self) -> NDArray:
        """Return a plain numpy.ndarray on the same memory."""
        return self.view(np.ndarray)

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        """Only an array on SYCL memory has this."""
        return _memory.sycl_interface(self)

    _sycl_owner = _memory.sycl_owner
    _numba_type_ = property(_numba_plugin.dispatch_type)

    def __array_function__(
        self, func: Callable[..., Any], types: Iterable[type], args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if any(_has_its_own_functions(kind) for kind in types):
            return NotImplemented
        # A function that was given like= comes as itself, without that argument.
        return native.shared_call(getattr(func, "_implementation", func), tuple(args), dict(kwargs))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        if array.dtype.hasobject or not _memory.is_shared(array):
            return array[()] if return_scalar else array
        return array[()] if return_scalar else np.ndarray.__array_wrap__(self, array, context, False)

    def var(self, *args: Any, **kwargs: Any) -> Any:
        """The variance, as in NumPy."""
        return np.ndarray.var(_plain_if_scalar(self), *args, **kwargs)

    def std(self, *args: Any, **kwargs: Any) -> Any:
        """The standard deviation, as in NumPy."""
        return np.ndarray.std(_plain_if_scalar(self), *args, **kwargs)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        order: Literal["C", "F"] = "F" if self.flags.fnc else "C"
        values = self.view(np.ndarray)
        data: object
        if int(protocol) >= 5 and values.size and values.itemsize and values.flags.forc:
            data = pickle.PickleBuffer(values.reshape(-1, order=order).view(np.uint8).data)
        else:
            data = values.tobytes(order)
        return _pickling.reduce("shared.ndarray", type(self), self.shape, self.dtype, order, data)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__reduce_ex__(2)

    def __setstate__(self, state: object, /) -> NoReturn:
        raise TypeError(f"{OP}: __setstate__ would move the array out of shared memory; use pickle.loads")


_Shared = TypeVar("_Shared", bound=ndarray)


def _has_its_own_functions(kind: Any) -> bool:
    """Such a class goes before a plain array, so it must before a shared one: it may carry units, say."""
    return not issubclass(kind, ndarray) and kind.__array_function__ is not np.ndarray.__array_function__


def _plain_if_scalar(x: NDArray) -> NDArray:
    """For NumPy's code that relies on `out=...`, which is not passed on to an override."""
    return x if x.ndim else x.view(np.ndarray)


def _contiguous(buffer: Any) -> NDArray:
    """View a buffer as an array that has no gaps."""
    if isinstance(buffer, np.ndarray):
        memory = buffer
    else:
        try:
            view = memoryview(buffer)
        except (TypeError, BufferError) as error:
            if not hasattr(buffer, _memory.SYCL):
                raise TypeError(
                    f"{OP}: the buffer is a {type(buffer).__name__}; want an object with the buffer protocol"
                ) from error
            memory = _memory.sycl_values(OP, buffer)
        else:
            memory = np.frombuffer(view, np.uint8) if view.c_contiguous else np.asarray(view)
    _memory.refuse_objects(OP, memory.dtype)
    if not memory.flags.forc:
        raise ValueError(
            f"{OP}: the buffer has gaps, with the shape {memory.shape} and the strides {memory.strides}; "
            "want a contiguous one, or use shared.from_ndarray"
        )
    return memory


def _copy(cls: type[_Shared], values: NDArray) -> _Shared:
    order = "F" if values.flags.fnc else "C"
    copy: _Shared = native.shared_call(np.ndarray.__new__, (cls, values.shape, values.dtype), {"order": order})
    np.ndarray.__setitem__(copy, ..., values)
    return copy


def restore(
    cls: type[_Shared], shape: tuple[int, ...], dtype: np.dtype[Any], order: Literal["C", "F"], data: object
) -> _Shared:
    return ndarray.__new__(cls, shape, dtype, data, order=order)


def from_ndarray(x: ArrayLike) -> ndarray:
    """Return `x` as a shared array: a view if its memory is shared already, and otherwise a copy."""
    return ndarray.from_ndarray(x)


def as_ndarray(x: NDArray) -> NDArray:
    """Return a plain numpy.ndarray on the memory of `x`."""
    if not isinstance(x, np.ndarray):
        raise TypeError(f"shared.as_ndarray: got a {type(x).__name__}; want a shared.ndarray")
    return x.view(np.ndarray)
