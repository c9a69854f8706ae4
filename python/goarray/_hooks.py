"""All that the extension's C code looks up in Python, by name."""
# ruff: noqa: F401

import threading
from atexit import register as at_exit
from typing import Any

from ._base import containers
from ._base.config import config
from ._base.dtypes import code_of, dtype_of, look_up
from ._base.errors import exception
from ._core.array import Array
from ._core.assembly import assemble
from ._core.avals import ShapedArray
from ._core.defaults import defaults
from ._core.device import Device
from ._core.guards import HIDDEN_FOLDERS, log_collection, log_transfers
from ._core.host import NDArray, convert, to_host
from ._core.readiness import in_event_loop
from ._core.sharding import Sharding


def aval_of(x: Array) -> ShapedArray:
    return ShapedArray(x.shape, x.dtype, x.weak_type)


def number_to_host(number: complex) -> NDArray:
    return to_host(number, 0, 0)[0]


def configure(native: Any) -> None:
    config._send(native)


def main_thread_id() -> int | None:
    return threading.main_thread().ident


def for_dispatchers() -> tuple[object, ...]:
    from ._trace import dispatch, tracing  # noqa: PLC0415  (slow to import, and only tracing needs them)

    return (
        dispatch.digests,
        dispatch.digest_of,
        tracing.as_leaf,
        containers.registered,
        containers.for_signature,
        dispatch.small_plans,
        tracing.RandomSource,
    )
