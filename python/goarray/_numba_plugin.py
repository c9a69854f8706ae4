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
