"""An executable's host callbacks: the Python functions that its program calls by index or by channel."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import extension as ext
from .._base.dtypes import as_dtype, as_shape, code_of
from .._base.trace_state import state, tracing
from .._core.host import NDArray, as_ndarray
from .callback_checks import ResultType, check_channel, check_function, conform, name_of


@dataclass(frozen=True)
class Chunk:
    """A part of a value that a program sends. The parts come in order.

    Attributes:
        data: The next of the value's row-major bytes, as read-only uint8. It may be kept.
        total_bytes: The size of the whole value.
        done: Whether it is the last part.
        device_id: The device that sent it.
    """

    __module__ = "goarray.ffi"

    data: NDArray
    total_bytes: int
    done: bool
    device_id: int


class Stream:
    """Takes the row-major bytes of a value that a program receives, until the function that got it returns.

    Attributes:
        granule_size: Each chunk's size is a multiple of it.
    """

    __module__ = "goarray.ffi"

    def __init__(self, details: dict[str, int]) -> None:
        self._handle = ext.native.Handle(details["stream"])
        self.device_id = details["device"]
        self.total_bytes = details["total"]
        self.granule_size = details["granule"]
        self.current_bytes = 0

    def add_chunk(self, data: Any) -> None:
        """Copy in the bytes of an array or a buffer. One that overflows fails the run, even if the error is caught."""
        values = as_ndarray(data)
        if values.dtype.hasobject:
            raise TypeError("add_chunk: the array holds Python objects; want numbers or bytes")
        values = np.ascontiguousarray(values, as_dtype(values.dtype)).reshape(-1).view(np.uint8)
        self.current_bytes = ext.native.facade_AddChunk(self._handle, ext.native.blob(values.data))


@dataclass(frozen=True)
class _OnChannel:
    channel: int
    function: Callable[[Any], object]

    def __post_init__(self) -> None:
        vars(self)["channel"] = check_channel(type(self).__name__, self.channel)
        check_function(type(self).__name__, self.function)


class SendCallback(_OnChannel):
    """`function(chunk)` takes each `Chunk` that a program sends on a channel."""

    __module__ = "goarray.ffi"

    def _entry(self) -> dict[str, Any]:
        return {"Send": self.channel}

    def _serve(self, details: Any, operands: tuple[NDArray, ...]) -> Any:
        self.function(Chunk(operands[0], details["total"], details["done"], details["device"]))
        return ()


class RecvCallback(_OnChannel):
    """`function(stream)` fills a `Stream` each time that a program receives on a channel."""

    __module__ = "goarray.ffi"

    def _entry(self) -> dict[str, Any]:
        return {"Receive": self.channel}

    def _serve(self, details: Any, operands: tuple[NDArray, ...]) -> Any:
        self.function(Stream(details))
        return ()


class ChannelCallback:
    """A function that a program calls by sending its operands and then receiving its results.

    `operands` and `results` map each channel to the shape and dtype of its values, in the order
    of the function's arguments and results. Either may be empty.
    """

    __module__ = "goarray.ffi"

    def __init__(
        self,
        function: Callable[..., Any],
        operands: Mapping[int, Any] | None = None,
        results: Mapping[int, Any] | None = None,
    ) -> None:
        check_function("ChannelCallback", function)
        self.function = function
        self._channels = {"Operands": _channels(operands), "Results": _channels(results)}
        if not any(self._channels.values()):
            raise ValueError("ChannelCallback: it has no channel; want operands, results or both")

    def _entry(self) -> dict[str, Any]:
        return self._channels

    def _serve(self, details: Any, operands: tuple[NDArray, ...]) -> Any:
        return self.function(*operands)


def _channels(types: Mapping[int, Any] | None) -> list[dict[str, Any]]:
    types = {} if types is None else types
    if not isinstance(types, Mapping) or not all(hasattr(t, "shape") and hasattr(t, "dtype") for t in types.values()):
        raise TypeError(f"ChannelCallback: got {types!r}; want a dict from channels to ShapeDtypeStructs")
    return [
        {"ID": check_channel("ChannelCallback", n), "DType": code_of(as_dtype(t.dtype)), "Shape": as_shape(t.shape)}
        for n, t in types.items()
    ]


_ChannelEntry = SendCallback | RecvCallback | ChannelCallback
HostCallback = Callable[..., Any] | SendCallback | RecvCallback | ChannelCallback


class _Table(list[Any]):
    """The entries. The Executable owns them, so the collector sees a callback that refers back to it."""


class _Receiver:
    """What the runtime calls. It holds it until the executable's last run has ended."""

    __slots__ = ("_table",)

    def __init__(self, table: _Table) -> None:
        self._table = weakref.ref(table)

    def __call__(self, index: int, details: bytes | None, operands: tuple[NDArray, ...]) -> Any:
        table = self._table()
        if table is None:
            raise RuntimeError("the executable of this run is gone, and its host callbacks with it")
        if state.trace:  # the program was run at once by a function that is being traced
            with tracing(None):
                return self(index, details, operands)
        entry = table[index]
        if isinstance(entry, _ChannelEntry):
            return entry._serve(details and ext.decode(details.decode()), operands)
        return entry(*operands)

    def conform(self, index: int, values: Any, types: Sequence[ResultType]) -> tuple[NDArray | None, ...]:
        table = self._table()
        name = name_of(getattr(table[index], "function", table[index])) if table else index
        return conform(f"the callback {name}", values, types)

    def __del__(self) -> None:
        if table := self._table():
            table.clear()


def attach(executable: "ext.native.Handle", callbacks: Sequence[HostCallback]) -> object:
    """Give an executable its callbacks, and return what keeps them alive."""
    if not isinstance(callbacks, list | tuple):
        raise TypeError(f"host_callbacks is {callbacks!r}; want a list")
    for i, entry in enumerate(callbacks):
        if not (callable(entry) or isinstance(entry, _ChannelEntry)):
            raise TypeError(
                f"host callback {i} is {entry!r}; want a function, a SendCallback, a RecvCallback or a ChannelCallback"
            )
    table = _Table(callbacks)
    entries = ext.encode([entry._entry() if isinstance(entry, _ChannelEntry) else {} for entry in table])
    ext.native.facade_SetHostCallbacks(executable, ext.native.lend(_Receiver(table)), entries)
    return table
