"""Array: the base class of arrays, and the methods that need no C."""

from __future__ import annotations

import importlib
import math
import operator
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

import goarray  # for device_put, which is built on Array

from .. import _numba_plugin, _pickling
from .._base import extension as ext
from .._base.dtypes import as_shape, type_string
from .avals import ShapedArray
from .device import Device
from .drawing import Drawing
from .interop import capsule, cuda_interface, device_of
from .layout import Format, Layout, layout_of
from .operators import Operators
from .printing import html, text
from .readiness import on_ready, ready
from .sharding import Index, Sharding, check_sharding, on_device

if TYPE_CHECKING:
    from traceback import StackSummary

    from .host import NDArray


@dataclass(frozen=True, eq=False)
class Shard:
    """The part of an array that one device holds.

    Attributes:
        device: The device that holds it.
        index: The slices that cut it from the whole array.
        replica_id: Its number among the shards with that index.
        data: Its values, as an array on that device. None if that belongs to another process.
    """

    __module__ = "goarray"

    device: Device
    index: Index
    replica_id: int
    data: Array  # shares the array's memory, and has a lifetime of its own; None in another process


class Array(Operators):
    """An array on one device or spread over many. Its concrete type is ArrayImpl.

    Make one with `device_put`, and read it with `np.asarray`, which gives a read-only view
    that stays valid and unchanged after the array is assigned to, deleted or donated.
    """

    __module__ = "goarray"
    if not TYPE_CHECKING:
        __slots__ = ()
    _numba_type_ = property(_numba_plugin.dispatch_type)
    _is_traced = False
    __hash__ = None  # type: ignore[assignment]

    if TYPE_CHECKING:  # ArrayImpl has these in C
        _handle: int
        _code: int
        _in_place: bool
        _strings: NDArray | None

        @property
        def shape(self) -> tuple[int, ...]:
            """The size of each axis of the whole array."""

        @property
        def ndim(self) -> int:
            """The number of axes."""

        @property
        def dtype(self) -> np.dtype[Any]:
            """The type of the elements."""

        @property
        def aval(self) -> ShapedArray:
            """The shape, the dtype and whether that is weak."""

        @property
        def sharding(self) -> Sharding:
            """Which device holds which part."""

        @property
        def weak_type(self) -> bool:
            """Whether the dtype gives way in promotion, as that of a Python number does."""

        @property
        def committed(self) -> bool:
            """Whether the array was placed on purpose, so that no program moves it."""

        def block_until_ready(self) -> Self:
            """Wait for the values, and return the array. Raises the failure of the work behind it."""

        def copy_to_host_async(self) -> None:
            """Start the copy that reading the array would make, if it needs one."""

        def is_ready(self) -> bool:
            """Whether the work behind the array has ended, well or not."""

        def is_deleted(self) -> bool:
            """Whether the array was deleted or donated, or its client closed."""

        def delete(self) -> None:
            """Let go of the memory now. Clones, views and running programs keep what they use."""

        def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray: ...

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        if cls is Array:
            raise TypeError("Array is a base class; make an array with goarray.device_put")
        return super().__new__(cls)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element on the host."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of the whole array on the host."""
        return self.size * self.itemsize

    @property
    def device(self) -> Device | Sharding:
        """The array's device, or its sharding if it has several."""
        devices = self.sharding._devices
        return devices[0] if len(devices) == 1 else self.sharding

    def devices(self) -> set[Device]:
        """The devices that hold a part of the array."""
        return self.sharding.device_set

    @property
    def traceback(self) -> StackSummary | None:
        """The stack that made the array, outermost frame first, or None if `config.tracebacks` was off."""
        return traceback_of(self._handle)

    @property
    def layout(self) -> Layout:
        """The order in which each shard stores its axes."""
        return layout_of(self)

    @property
    def format(self) -> Format:
        """The layout and the sharding, as a target for `device_put`."""
        return Format(self.layout, self.sharding)

    def platform(self) -> str:
        """The platform of the array's devices, such as "cpu"."""
        return self.sharding._devices[0].platform

    @property
    def is_fully_replicated(self) -> bool:
        """Whether each device holds all of the array."""
        return self.sharding.is_fully_replicated

    @property
    def is_fully_addressable(self) -> bool:
        """Whether all of the array's devices belong to this process."""
        return self.sharding.is_fully_addressable

    @property
    def addressable_shards(self) -> list[Shard]:
        """The shard of each of this process's devices, in the sharding's order."""
        return [shard for shard in self.global_shards if shard.device.is_addressable]

    @property
    def global_shards(self) -> list[Shard]:
        """The shard of each device, in the sharding's order. One of another process has None as its `data`."""
        tiles = self.sharding._tiles(self.shape)
        data: list[Any] = [self._shard(i) if d.is_addressable else None for i, d in enumerate(self.sharding._devices)]
        return [
            Shard(device, tiles.indexes[tiles.tile_of[i]], tiles.replica_of[i], data[i])
            for i, device in enumerate(self.sharding._devices)
        ]

    def addressable_data(self, index: int) -> Array:
        """The shard at that position in the sharding's list of devices, counting only this process's."""
        own = [i for i, device in enumerate(self.sharding._devices) if device.is_addressable]
        if not -len(own) <= operator.index(index) < len(own):
            raise IndexError(f"addressable_data: the index is {index}, and the array has {len(own)} shards here")
        return self._shard(own[index])

    def _shard(self, position: int) -> Array:
        shard = ext.native.facade_Shard(self._handle, position)
        return self._like(shard, on_device(self.sharding._devices[position], self.sharding.memory_kind))

    def fully_replicated_shard(self) -> Array:
        """A single-device array with all the values of a fully replicated one."""
        if not self.is_fully_replicated:
            raise ValueError(f"fully_replicated_shard: the sharding is {self.sharding}; want a fully replicated one")
        return self.addressable_data(0)

    def clone(self) -> Array:
        """An array on the same memory with a lifetime of its own."""
        return self._like(ext.native.facade_Clone(self._handle), self.sharding)

    def rewrap(self, aval: ShapedArray, sharding: Sharding) -> Array:
        """The same memory under another aval and sharding, committed.

        Each device keeps its bytes, so it needs a shard of as many elements as before.
        """
        if not isinstance(aval, ShapedArray):
            raise TypeError(f"rewrap: the aval is {aval!r}; want a ShapedArray")
        return self._rewrap("rewrap", aval, sharding, committed=True)

    def reorder_shards(self, sharding: Sharding, *, donate: bool = False, may_alias: bool | None = None) -> Array:
        """The array that these shards make up when `sharding` lists their devices in another order.

        No shard moves, so the values may; `device_put` is what keeps them.
        """
        reordered = goarray.device_put(self.rewrap(self.aval, sharding), donate=donate, may_alias=may_alias)
        if donate:
            self.delete()
        return reordered

    def replace_with(self, other: Array, /) -> None:
        """Become an alias of `other`, which must differ only in its values. Earlier views keep theirs."""
        if not isinstance(other, Array):
            raise TypeError(f"replace_with: got a {type(other).__name__}; want an Array")
        if self.weak_type != other.weak_type:
            raise ValueError("replace_with: only one of the arrays is weakly typed; want both or neither")
        if self.dtype != other.dtype:
            raise ValueError(f"replace_with: cannot replace {self._type()} with {other._type()}; want the same dtype")
        ext.native.facade_Replace(self._handle, other._handle)
        if other._strings is not None:
            self._strings = other._strings

    def _rewrap(self, op: str, aval: ShapedArray, sharding: Sharding, *, committed: bool) -> Array:
        if aval.dtype != self.dtype:
            raise TypeError(f"{op}: the array is {self._type()}, and the aval {aval}; want the same dtype")
        shape = as_shape(aval.shape)
        placement = check_sharding(op, sharding)._placement(len(shape))
        handle = ext.native.facade_Rewrap(self._handle, ext.encode(shape), placement, committed)
        return self._like(handle, sharding, aval.weak_type)

    def _like(self, handle: int, sharding: Sharding, weak_type: bool | None = None) -> Array:
        made = ext.native.wrap(handle, sharding, self.weak_type if weak_type is None else weak_type)
        if self._strings is not None:
            if not sharding.is_fully_addressable:
                raise TypeError("an array of strings cannot leave its process")
            made._strings = self._strings
        return made

    def _type(self) -> str:
        return type_string(self.dtype, self.shape)

    def on_device_size_in_bytes(self) -> int:
        """The bytes that the shards take on all devices, replicas and other processes included."""
        return ext.native.facade_OnDeviceSize(self._handle)

    def unsafe_buffer_pointer(self) -> int:
        """The device address of a single-device array. It holds only while the array lives."""
        if self._strings is not None:
            raise TypeError("unsafe_buffer_pointer: an array of strings has no buffer")
        return ext.native.facade_UnsafePointer(self._handle)

    def item(self, *index: Any) -> Any:
        """The only element, or that at an index, as a Python value. It waits for the array."""
        return self.__array__().item(*index)

    def tolist(self) -> Any:
        """The values as nested lists of Python values. It waits for the array."""
        return self.__array__().tolist()

    def to_numpy(self) -> NDArray:
        """`np.asarray(self)`, under the name that Matplotlib looks for."""
        return self.__array__()

    def __arrow_array__(self, type: object = None) -> Any:
        return importlib.import_module("pyarrow").array(self.__array__(), type)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        """Arrow's stream of a vector, or for Polars also of a matrix's columns. Polars or PyArrow writes it."""
        if polars := sys.modules.get("polars"):
            stream = (polars.DataFrame if self.ndim == 2 else polars.Series)(self.__array__())
        else:
            stream = importlib.import_module("pyarrow").chunked_array([self.__array__()])
        return stream.__arrow_c_stream__(requested_schema)

    def tobytes(self, order: Literal["C", "F"] = "C") -> bytes:
        """The bytes of the values as NumPy holds them. It waits for the array."""
        return self.__array__().tobytes(order)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth value of {self._type()} is ambiguous; want exactly one element")
        return bool(self.item())

    def _scalar(self, kind: str) -> Any:
        if self.ndim:
            raise TypeError(f"cannot convert {self._type()} to a Python {kind}; want a 0-d array, or use item()")
        return self.item()

    def __int__(self) -> int:
        return int(self._scalar("int"))

    def __float__(self) -> float:
        return float(self._scalar("float"))

    def __complex__(self) -> complex:
        return complex(self._scalar("complex"))

    def __index__(self) -> int:
        if "int" not in self.dtype.name:
            raise TypeError(f"cannot use {self._type()} as an index; want a 0-d array of integers")
        return int(self._scalar("index"))

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self._scalar("number"), spec) if spec else str(self)

    def __repr__(self) -> str:
        return text(self)

    def __str__(self) -> str:
        return text(self, values_only=True)

    def _repr_html_(self) -> str:
        return html(self)

    def on_ready(self, callback: Callable[[Self], object], /) -> None:
        """Call `callback(self)` once the work behind the array has ended, well or not.

        It runs at once if that is so already, and otherwise on a thread that all callbacks
        share. `block_until_ready` then returns or raises without waiting.
        """
        on_ready(self, callback)

    def __await__(self) -> Generator[Any, None, Self]:
        """`await x` is `x.block_until_ready()` without blocking asyncio's loop."""
        yield from ready(self).__await__()
        return self.block_until_ready()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return cuda_interface(self)

    def __copy__(self) -> Array:
        return self.clone()

    def __deepcopy__(self, memo: object) -> Array:
        return goarray.device_put(self, may_alias=False)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _pickling.reduce_array(self, operator.index(protocol))


def traceback_of(handle: SupportsIndex) -> StackSummary | None:
    """Where an array or an executable was made, outermost frame first."""
    from traceback import FrameSummary, StackSummary  # noqa: PLC0415  (slow to import)

    if (made := ext.decode(ext.native.facade_TracebackOf(handle))) is None:
        return None
    return StackSummary.from_list([FrameSummary(f["File"], f["Line"], f["Function"]) for f in made["Frames"][::-1]])


def visualize_sharding(shape_or_array: Iterable[SupportsIndex] | Array, sharding: Sharding | None = None) -> Drawing:
    """Draw which devices hold which part of an array, or of a shape under a sharding.

    The result prints as text, and shows as a table when it ends a notebook's cell.
    """
    if isinstance(shape_or_array, Array):
        return visualize_sharding(shape_or_array.shape, sharding or shape_or_array.sharding)
    return Drawing(as_shape(shape_or_array), check_sharding("visualize_sharding", sharding))
