"""Keeps Numba's dispatcher from taking plain arrays for shared ones.

The dispatcher remembers one type for each fingerprint of an argument, and a fingerprint omits
the class of an array. Only ordinary plain arrays, passed by themselves, are looked up another
way. For any other fingerprint, the type that it remembers must be the plain one.
"""

from typing import Any

import numpy as np
from numba import typeof
from numba.core import errors
from numba.extending import typeof_impl

from .shared_type import SharedArray


class _Nested:
    """The context of typeof inside a container."""

    def __init__(self, context: Any) -> None:
        self.purpose = context.purpose


def register_class(shared_class: type) -> None:
    def typeof_inside(container: type) -> None:
        original = typeof_impl.dispatch(container)
        typeof_impl.register(container, lambda value, context: original(value, _Nested(context)))

    typeof_inside(tuple)
    typeof_inside(list)

    @typeof_impl.register(shared_class)
    def _typeof(x: Any, context: Any) -> Any:
        plain = typeof_impl.dispatch(np.ndarray)(x, context)
        return plain if isinstance(context, _Nested) else SharedArray.like(plain)


def remembered_type(x: Any) -> Any:
    """Where this is plain for a shared array, a call that finds no code goes on to typeof."""
    try:
        own = typeof(x)
    except errors.NumbaError:
        raise AttributeError("_numba_type_") from None  # typeof raises it again, for the user
    if not isinstance(own, SharedArray):
        return own
    ordinary = x.flags.writeable and 1 <= x.ndim <= 5 and x.dtype.char in "bhilBHILfdFD"
    return own if ordinary or (x.ndim and x.dtype.char == "V") else typeof(x.view(np.ndarray))
