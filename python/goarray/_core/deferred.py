"""Arrays whose values, or whose failure, come later."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .._base import extension as ext
from .._base.dtypes import code_of
from .._base.errors import StatusCode, XlaRuntimeError
from .array import Array
from .avals import ShapedArray
from .device import Device, Memory
from .host import as_ndarray, is_number, to_host
from .layout import Layout, write_layout
from .raw import as_bytes, as_offset
from .readiness import RunToken
from .sharding import Sharding
from .transfer import as_target, sharding_of


def _status(op: str, error: object) -> tuple[int, str]:
    if isinstance(error, str):
        return StatusCode.INTERNAL, error.replace("\0", " ")
    if not isinstance(error, BaseException):
        raise TypeError(f"{op}: the error is {error!r}; want an exception or a message")
    if isinstance(error, XlaRuntimeError):
        return error.code, _status(op, str(error).removeprefix(f"{error.code.name}: "))[1]
    code = StatusCode.RESOURCE_EXHAUSTED if isinstance(error, MemoryError) else StatusCode.UNKNOWN
    return code, _status(op, f"{type(error).__name__}: {error}")[1]


class TransferManager:
    """Makes arrays now, and supplies their values later.

    Until then `arrays` can be moved, passed to programs, donated and deleted; only reading them
    waits. Closing or dropping the manager fails those that are still unfilled.

    Args:
        types: Anything with a `shape` and a `dtype`, for each array.
        device: As for `device_put`. With a sharding that splits them, all have one rank.
        layouts: A Layout or None for each array.
    """

    __module__ = "goarray"

    def __init__(
        self,
        types: Sequence[Any],
        device: Device | Memory | Sharding | None = None,
        *,
        layouts: Sequence[Layout | None] | None = None,
    ) -> None:
        op = "TransferManager"
        if not isinstance(types, Sequence) or not all(hasattr(t, "shape") and hasattr(t, "dtype") for t in types):
            raise TypeError(f"{op}: the types are {types!r}; want a sequence of ShapeDtypeStruct")
        layouts = [None] * len(types) if layouts is None else list(layouts)
        if len(layouts) != len(types) or not all(isinstance(layout, Layout | None) for layout in layouts):
            raise ValueError(f"{op}: the layouts are {layouts}; want a Layout or None for each of {len(types)} arrays")
        self._types = [ShapedArray(t.shape, t.dtype) for t in types]
        sharding = sharding_of(as_target(op, device))
        # A sharding's placement is for one rank, and Go refuses the arrays that it does not fit.
        placement = sharding._placement(max((t.ndim for t in self._types), default=0))
        request = [
            {"DType": code_of(t.dtype), "Shape": t.shape, "Layout": write_layout(layout)}
            for t, layout in zip(self._types, layouts, strict=True)
        ]
        made = ext.native.facade_NewTransferManager(placement, device is not None, ext.encode(request))
        manager, *arrays = ext.decode(made)
        self._handle = ext.native.Handle(manager)
        self.arrays: list[Array] = [ext.native.wrap(array, sharding, False) for array in arrays]

    def __len__(self) -> int:
        return len(self._types)

    def _index(self, op: str, index: int) -> int:
        if not 0 <= operator.index(index) < len(self):
            raise IndexError(f"{op}: the index is {index}, and the manager has {len(self)} arrays")
        return index

    def transfer(self, index: int, value: Any) -> None:
        """Give an array all its values: a host value, copied at once, or an Array, which may not be ready."""
        index = self._index("transfer", index)
        if isinstance(value, ext.native.ArrayImpl) and value._strings is None:
            ext.native.facade_TransferArray(self._handle, index, value._handle)
            return
        host = to_host(value, code_of(self._types[index].dtype), index)[0] if is_number(value) else as_ndarray(value)
        host = np.asarray(host, host.dtype if host.dtype.isnative else host.dtype.newbyteorder(), order="C")
        code, shape = code_of(host.dtype), ext.encode(host.shape)
        ext.native.facade_TransferHost(self._handle, index, code, shape, host.ctypes.data, host.nbytes)

    def transfer_raw(self, index: int, data: Any, offset: int = 0, *, last: bool = False) -> None:
        """Copy a piece of a single-device array's stored bytes, of any size and alignment.

        The array is ready once every byte has been written, or after a piece marked `last`,
        when the bytes left out are zero.
        """
        op = "transfer_raw"
        raw, offset = as_bytes(op, data), as_offset(op, "offset", offset)
        ext.native.facade_TransferRaw(
            self._handle, self._index(op, index), offset, raw.ctypes.data, raw.size, bool(last)
        )

    def fail(self, index: int, error: BaseException | str) -> None:
        """Give an array an error in place of values, as `error_array` does."""
        ext.native.facade_FailTransfer(self._handle, self._index("fail", index), *_status("fail", error))

    def close(self) -> None:
        """Fail the arrays that are still unfilled, so that nothing waits for them for ever."""
        ext.native.facade_CloseTransferManager(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def error_array(
    error: BaseException | str,
    shape: Sequence[int],
    dtype: DTypeLike,
    device: Device | Memory | Sharding | None = None,
) -> Array:
    """An array that has an error in place of values.

    Waiting for it, or for any copy or result that depends on it, raises an XlaRuntimeError with
    the error's text, and with its code if it has one.
    """
    op = "error_array"
    aval, sharding = ShapedArray(shape, dtype), sharding_of(as_target(op, device))
    placement, sizes = sharding._placement(aval.ndim), ext.encode(aval.shape)
    made = ext.native.facade_NewErrorArray(
        *_status(op, error), code_of(aval.dtype), sizes, placement, device is not None
    )
    return ext.native.wrap(made, sharding, False)


def donate_after(x: Array, /, *work: Array | RunToken) -> Array:
    """Delete `x`, and return an array on its memory that is ready only when all of `work` is too.

    No program starts on the result any sooner, and it fails if any of that work does.
    """
    impl = ext.native.ArrayImpl
    if not isinstance(x, impl) or not all(isinstance(w, impl | RunToken) for w in work):
        raise TypeError("donate_after: want an Array, followed by Arrays or RunTokens")
    handles = [int(w._completion) if isinstance(w, RunToken) else w._handle for w in work]
    return x._like(ext.native.facade_DonateAfter(x._handle, ext.encode(handles)), x.sharding)
