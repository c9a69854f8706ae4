"""Registers goarray with Numba, in whichever order the two are imported.

Numba calls `init` through an entry point before it first compiles, in any process where
goarray is installed, so it must not load the extension. goarray.shared calls it again
when its class comes to exist.
"""

import importlib
import sys


def init() -> None:
    """Register what can be registered by now. Calling it again is harmless."""
    importlib.import_module("goarray._numba.device_array")
    if "goarray.shared._ndarray" in sys.modules:
        importlib.import_module("goarray._numba.shared_functions").register()


def dispatch_type(x: object) -> object:
    """An array's `_numba_type_`: what the dispatcher remembers for all arguments that look like it.

    The first call of a process asks for it before Numba runs its entry points.
    """
    if "numba" not in sys.modules:
        raise AttributeError("_numba_type_")
    init()
    return importlib.import_module("goarray._numba.dispatch").remembered_type(x)
