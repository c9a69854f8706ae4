"""Descriptions of arrays without their values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from .. import _pickling
from .._base.config import config
from .._base.dtypes import _NARROWER, as_dtype, as_shape, type_string
from .sharding import Sharding, check_sharding


@dataclass(frozen=True, init=False, repr=False)
class _Shaped:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    weak_type: bool

    def __init__(self, shape: Iterable[SupportsIndex], dtype: DTypeLike, weak_type: bool = False) -> None:
        if dtype is None:
            raise TypeError(f"{type(self).__name__}: the dtype is None; want one such as np.float32")
        vars(self).update(shape=as_shape(shape), dtype=as_dtype(dtype), weak_type=bool(weak_type))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)


class ShapedArray(_Shaped):
    """An array's abstract value: its shape, its dtype, and whether it came from a Python scalar."""

    __module__ = "goarray"

    def __repr__(self) -> str:
        return f"ShapedArray({type_string(self.dtype, self.shape)}{', weak_type=True' * self.weak_type})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("ShapedArray", self.shape, self.dtype, self.weak_type)


@dataclass(frozen=True, init=False, repr=False)
class ShapeDtypeStruct(_Shaped):
    """A shape and a dtype, and perhaps a sharding: what a program takes or returns."""

    __module__ = "goarray"

    sharding: Sharding | None

    def __init__(
        self,
        shape: Iterable[SupportsIndex],
        dtype: DTypeLike,
        *,
        sharding: Sharding | None = None,
        weak_type: bool = False,
    ) -> None:
        super().__init__(shape, dtype, weak_type)
        vars(self)["sharding"] = None if sharding is None else check_sharding("ShapeDtypeStruct", sharding)

    @classmethod
    def like(cls, x: Any) -> Self:
        """The type that an array or a number has in a program, with its sharding if it is committed to one."""
        is_number = isinstance(x, int | float | complex) and not isinstance(x, np.generic)
        if not is_number and (isinstance(x, type) or not (hasattr(x, "shape") and hasattr(x, "dtype"))):
            raise TypeError(f"ShapeDtypeStruct.like: got a {type(x).__name__}; want an array or a number")
        kinds = (kind for kind in (bool, int, float, complex) if isinstance(x, kind))
        shape, dtype = ((), np.dtype(next(kinds))) if is_number else (x.shape, as_dtype(x.dtype))
        if not config.enable_x64 and not hasattr(x, "weak_type"):  # a host value
            dtype = np.dtype(_NARROWER.get(dtype.name, dtype))
        sharding = getattr(x, "sharding", None) if getattr(x, "committed", True) else None
        weak_type = getattr(x, "weak_type", is_number and not isinstance(x, bool))
        return cls(shape, dtype, sharding=sharding if isinstance(sharding, Sharding) else None, weak_type=weak_type)

    def __repr__(self) -> str:
        sharding = "" if self.sharding is None else f", sharding={self.sharding}"
        return (
            f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype}{sharding}{', weak_type=True' * self.weak_type})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("ShapeDtypeStruct", self.shape, self.dtype, self.sharding, self.weak_type)
