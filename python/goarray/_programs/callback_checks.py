"""Checks of the Python functions that a running program calls, and of what they give back."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.dtypes import dtype_of, type_string
from .._core.host import NDArray, _to_host

ResultType = tuple[int, tuple[int, ...]]  # a dtype's code, which is 0 for a token, and a shape


def check_channel(op: str, channel: Any) -> int:
    try:
        number = operator.index(channel)
    except TypeError:
        raise TypeError(f"{op}: the channel is {channel!r}; want an integer") from None
    if not 0 < number < 2**63:
        raise ValueError(f"{op}: the channel is {number}; want a positive integer")
    return number


def check_function(op: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{op}: the callback is {function!r}; want a function")


def name_of(function: object) -> str:
    return str(getattr(function, "__qualname__", None) or repr(function))


def conform(who: str, values: Any, types: Sequence[ResultType]) -> tuple[NDArray | None, ...]:
    """Return one ndarray of each type, and None for a token. A sole result need not be in a sequence."""
    if not isinstance(values, list | tuple):
        values = [] if values is None and not (len(types) == 1 and types[0][0] == 0) else [values]
    if len(values) != len(types):
        raise ValueError(f"{who} returned {len(values)} results; the program takes {len(types)}")
    return tuple(
        as_result(f"{who}: result {i}", value, dtype_of(code), shape) if code else _token(f"{who}: result {i}", value)
        for i, (value, (code, shape)) in enumerate(zip(values, types, strict=True))
    )


def _token(what: str, value: object) -> NDArray | None:
    if value is not None:
        raise TypeError(f"{what} is a {type(value).__name__}, and the program takes a token there; want None")
    return None


def as_result(what: str, value: object, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray:
    """Convert as for an argument of a program: only a Python number may take another dtype."""
    try:
        array, _ = _to_host(value, dtype)
    except (TypeError, OverflowError) as error:
        raise type(error)(f"{what}: {error}") from None
    if array.dtype != dtype and array.dtype.newbyteorder() == dtype:
        array = array.astype(dtype)
    if array.dtype != dtype or array.shape != shape:
        kind = TypeError if array.dtype != dtype else ValueError
        raise kind(f"{what} is {type_string(array.dtype, array.shape)}; the program takes {type_string(dtype, shape)}")
    return array
