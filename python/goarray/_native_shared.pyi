"""What pybind/ext/shared.c adds to the extension."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

_Class = TypeVar("_Class", bound=type)

shared_numba_table: object

def shared_define(model: _Class, namespace: dict[str, Any], /) -> _Class: ...
def shared_call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any: ...
def shared_holds(array: np.ndarray[Any, Any], /) -> bool: ...
def shared_stats() -> dict[str, int]: ...
