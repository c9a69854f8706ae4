"""All that the extension's C code looks up in Python, by name."""
# ruff: noqa: F401

import threading
from atexit import register as at_exit
from typing import Any

from ._array import Array
from ._assembly import assemble
from ._avals import ShapedArray
from ._config import config
from ._defaults import defaults
from ._device import Device
from ._dtypes import code_of, dtype_of, look_up
from ._errors import exception
from ._guards import HIDDEN_FOLDERS, log_collection, log_transfers
from ._host import convert, to_host
from ._sharding import Sharding


def aval_of(x: Array) -> ShapedArray:
    return ShapedArray(x.shape, x.dtype, x.weak_type)


def configure(native: Any) -> None:
    config._send(native)


def main_thread_id() -> int | None:
    return threading.main_thread().ident


def for_dispatchers() -> tuple[object, ...]:
    from . import _dispatch, _tracing  # noqa: PLC0415  (slow to import, and only tracing needs them)

    return _dispatch.digests, _dispatch.digest_of, _tracing.as_leaf
