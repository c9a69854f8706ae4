"""NumPy arrays in memory that NumPy, Numba and the device all reach.

Beside the names in `__all__`, every public name of NumPy is here too, and its functions
return shared arrays. Importing this module starts nothing; the first use of a name does.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from .. import _numba_plugin

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._memory import is_shared, stats
    from ._ndarray import as_ndarray, from_ndarray, ndarray

    # NumPy's functions that make an array. At run time they come from __getattr__, as the others do.
    array: Callable[..., ndarray]
    asarray: Callable[..., ndarray]
    arange: Callable[..., ndarray]
    empty: Callable[..., ndarray]
    empty_like: Callable[..., ndarray]
    eye: Callable[..., ndarray]
    full: Callable[..., ndarray]
    full_like: Callable[..., ndarray]
    ones: Callable[..., ndarray]
    ones_like: Callable[..., ndarray]
    zeros: Callable[..., ndarray]
    zeros_like: Callable[..., ndarray]

__all__ = ["as_ndarray", "from_ndarray", "is_shared", "ndarray", "stats"]

_HOMES = {
    "as_ndarray": "_ndarray",
    "from_ndarray": "_ndarray",
    "is_shared": "_memory",
    "ndarray": "_ndarray",
    "stats": "_memory",
    "_numba_table_v1": "_ndarray",  # compiled code imports it by this name
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    elif name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    else:
        value = importlib.import_module(f"{__name__}._mirror").look_up("numpy", name)
    if "numba" in sys.modules:
        _numba_plugin.init()
    return globals().setdefault(name, value)


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in dir(importlib.import_module("numpy")) if not name.startswith("_"))})
