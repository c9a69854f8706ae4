"""Custom calls and host callbacks: what a running program calls outside its plugin."""

from ._programs.callback_table import ChannelCallback, Chunk, RecvCallback, SendCallback, Stream
from ._programs.ffi_targets import (
    Call,
    ExecuteContext,
    current_call,
    pycapsule,
    register_ffi_target,
    register_ffi_type_id,
    type_id,
)
from ._transforms.ffi_call import ffi_call

__all__ = [
    "Call",
    "ChannelCallback",
    "Chunk",
    "ExecuteContext",
    "RecvCallback",
    "SendCallback",
    "Stream",
    "current_call",
    "ffi_call",
    "pycapsule",
    "register_ffi_target",
    "register_ffi_type_id",
    "type_id",
]
