"""Loads the extension, which starts Go's threads, the first time `native` is used."""

import importlib
import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .. import _native as native

    __all__ = ["decode", "encode", "native"]
else:

    def __getattr__(name: str) -> object:
        if name != "native":
            raise AttributeError(name)
        importlib.import_module("goarray._base.caps").prepare()
        module = globals()["native"] = importlib.import_module("goarray._native")
        globals().pop("__getattr__", None)  # a module without one has quicker attributes
        return module


def encode(value: object) -> str:
    """Write an argument of one of the facade's functions."""
    return json.dumps(value, allow_nan=False)


def decode(reply: str) -> Any:
    return json.loads(reply)
