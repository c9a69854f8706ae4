"""Checks the constructor's shape, strides and offset, in integers that cannot overflow."""

import math
import operator
import sys
from typing import Any

import numpy as np

OP = "shared.ndarray"


def integers(name: str, value: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, value if hasattr(value, "__len__") and np.ndim(value) else [value]))
    except TypeError:
        raise TypeError(f"{OP}: {name} is {value!r}; want an integer or a sequence of them") from None


def size_in_bytes(shape: tuple[int, ...], itemsize: int) -> int:
    if any(n < 0 for n in shape):
        raise ValueError(f"{OP}: the shape is {shape}; want no negative size")
    if math.prod(filter(None, shape)) * max(itemsize, 1) > sys.maxsize:
        raise ValueError(f"{OP}: the shape {shape} of {itemsize}-byte elements overflows; want under 2**63 bytes")
    return math.prod(shape) * itemsize


def check_fit(shape: tuple[int, ...], itemsize: int, offset: int, strides: tuple[int, ...] | None, room: int) -> None:
    """Refuse a view that reaches outside `room` bytes."""
    low, high = offset, offset + size_in_bytes(shape, itemsize)
    if strides is not None:
        if len(strides) != len(shape) or any(abs(stride) > sys.maxsize for stride in strides):
            raise ValueError(f"{OP}: the strides are {strides}; want a 64-bit integer for each axis of {shape}")
        if high > low:
            reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
            low, high = offset + sum(r for r in reaches if r < 0), offset + sum(r for r in reaches if r > 0) + itemsize
    if low < 0 or high > room:
        raise ValueError(
            f"{OP}: the buffer is too small: the shape {shape} with the strides {strides} and the offset {offset} "
            f"takes the bytes {low} to {high}; want them within 0 to {room}"
        )
