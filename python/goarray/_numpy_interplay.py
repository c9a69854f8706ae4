"""Where an Array meets NumPy on the host: NumPy's own functions, and comparisons that no device can make."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from . import _tree
from ._array import Array
from ._operators import xp
from ._tracing import Tracer, tracing
from ._transfer import put_exactly
from .numpy._devices import beside
from .numpy._promotion import ANY, kind

# These read no element, so they cause no transfer and work on tracers.
_DESCRIBING = {np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj}


def _on_host(arg: Any, depth: int = 0) -> Any:
    if type(arg) in (list, tuple) and depth < _tree.MAX_DEPTH:
        return type(arg)(_on_host(item, depth + 1) for item in arg)
    return np.asarray(arg) if isinstance(arg, Array) else arg


def call_numpy(
    function: Callable[..., Any], types: Collection[type], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Give one of NumPy's functions host arrays. Otherwise some, such as `np.sum`, would call the Array's method."""
    if function in _DESCRIBING:
        return function._implementation(*args, **kwargs)  # type: ignore[attr-defined]
    if all(issubclass(found, Array) or found is np.ndarray for found in types):
        function = getattr(function, "_implementation", function)  # it may meet an Array in another kind of container
    return function(*_on_host(tuple(args)), **{name: _on_host(arg) for name, arg in kwargs.items()})


def compare(name: str, x: Array, other: Any) -> Any:
    """`x == other` or `x != other`, for more than the other operators take: text, sequences, and arrays anywhere."""
    if isinstance(other, list | tuple):
        other = xp.asarray(other) if any(isinstance(item, Tracer) for item in other) else np.asarray(other)
    if isinstance(other, Array):
        is_numeric = other._strings is None
    elif isinstance(other, np.ndarray | np.generic):
        is_plain = not isinstance(other, np.ma.MaskedArray) if type(other) is not np.ndarray else True
        is_numeric = is_plain and kind(other.dtype) in ANY and other.dtype.char not in "gG"
    elif isinstance(other, int | float | complex | str):
        is_numeric = not isinstance(other, str)
    else:
        return NotImplemented
    if is_numeric and x._strings is None:
        return getattr(xp, name)(x, beside(other, x) if isinstance(other, Array) else other)
    with tracing(None):
        answers = (operator.eq if name == "equal" else operator.ne)(np.asarray(x), _on_host(other))
        made = put_exactly(np.asarray(answers), next(d for d in x.sharding._devices if d.is_addressable))
        return made._rewrap(name, made.aval, made.sharding, committed=x.committed)
