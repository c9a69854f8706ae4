"""The order of an array's elements in a device's memory."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex

from numpy.typing import DTypeLike

from .. import _pickling
from .._base import extension as ext
from .._base.dtypes import as_dtype, as_shape, code_of
from .sharding import Sharding, check_sharding

if TYPE_CHECKING:
    from .array import Array
    from .client import Client


class AutoLayout(enum.Enum):
    """The type of `Layout.AUTO`."""

    AUTO = enum.auto()


@dataclass(frozen=True, init=False)
class Layout:
    """The order in which a shard stores its axes. `Layout.AUTO` lets the compiler choose one.

    Attributes:
        major_to_minor: The axes from the slowest in memory to the fastest; (0, 1) is row-major.
        sub_byte_element_size_in_bits: For a type that is packed, else 0. It follows from the
            dtype, so it takes no part in comparisons.
    """

    __module__ = "goarray"

    AUTO: ClassVar[AutoLayout] = AutoLayout.AUTO

    major_to_minor: tuple[int, ...]
    sub_byte_element_size_in_bits: int = field(default=0, compare=False)

    def __init__(self, major_to_minor: Iterable[SupportsIndex], *, sub_byte_element_size_in_bits: int = 0) -> None:
        axes = tuple(map(operator.index, major_to_minor))
        if sorted(axes) != list(range(len(axes))):
            raise ValueError(f"Layout: the axes are {axes}; want each of 0 to {len(axes) - 1} once")
        vars(self).update(major_to_minor=axes, sub_byte_element_size_in_bits=sub_byte_element_size_in_bits)

    def __repr__(self) -> str:
        bits = self.sub_byte_element_size_in_bits
        return f"Layout(major_to_minor={self.major_to_minor}{f', sub_byte_element_size_in_bits={bits}' * bool(bits)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("Layout", self.major_to_minor)


@dataclass(frozen=True)
class Format:
    """A layout and a sharding, as a target of `device_put`. None for either leaves it to the default."""

    __module__ = "goarray"

    layout: Layout | None = None
    sharding: Sharding | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.layout, Layout | None):
            raise TypeError(f"Format: the layout is {self.layout!r}; want a Layout or None")
        if self.sharding is not None:
            check_sharding("Format", self.sharding)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("Format", self.layout, self.sharding)


def read_layout(facts: dict[str, Any]) -> Layout:
    return Layout(facts["MajorToMinor"], sub_byte_element_size_in_bits=facts["ElementBits"])


def write_layout(layout: Layout | None) -> dict[str, Any]:
    return {"MajorToMinor": layout and layout.major_to_minor}


def default_layout(client: Client, dtype: DTypeLike, shape: Iterable[SupportsIndex]) -> Layout:
    code, sizes = code_of(as_dtype(dtype)), ext.encode(as_shape(shape))
    return read_layout(ext.decode(ext.native.facade_DefaultLayout(client._handle, code, sizes)))


def layout_of(x: Array) -> Layout:
    return read_layout(ext.decode(ext.native.facade_LayoutOf(x._handle)))


def with_layout(x: Array, layout: Layout) -> Array:
    return x._like(ext.native.facade_WithLayout(x._handle, ext.encode(write_layout(layout))), x.sharding)
