"""All that the extension's C code looks up in Python, by name."""
# ruff: noqa: F401

import threading
from typing import Any

from ._array import Array
from ._assembly import assemble
from ._avals import ShapedArray
from ._client import defaults
from ._config import config
from ._device import Device
from ._dtypes import code_of, dtype_of
from ._errors import exception
from ._guards import HIDDEN_FOLDERS, log_collection, log_transfers
from ._host import convert, to_host
from ._sharding import Sharding
from ._strings import look_up


def aval_of(x: Array) -> ShapedArray:
    return ShapedArray(x.shape, x.dtype, x.weak_type)


def configure(native: Any) -> None:
    config._send(native)


def main_thread_id() -> int | None:
    return threading.main_thread().ident
