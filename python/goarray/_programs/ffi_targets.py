"""Custom-call targets that are Python functions or C functions, and the user data that they get."""

import base64
import ctypes
import itertools
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from .._base import extension as ext
from .._base.dtypes import dtype_of, is_token
from .._base.errors import XlaRuntimeError
from .._base.trace_state import state, tracing
from .._core.avals import ShapeDtypeStruct
from .._core.host import NDArray
from .callback_checks import ResultType, conform

T = TypeVar("T")

_CTYPES_POINTERS = (ctypes._CFuncPtr, ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p)  # type: ignore[attr-defined]
_CTYPES_VALUES = (ctypes._SimpleCData, ctypes.Structure, ctypes.Union, ctypes.Array)

_thread = threading.local()  # .call while in a handler, .context while in ExecuteContext.run
_contexts: "weakref.WeakValueDictionary[int, ExecuteContext]" = weakref.WeakValueDictionary()
_keys = itertools.count(1)
_targets: dict[str, "_Target"] = {}
_kept: list[object] = []  # what C may still use, at any time
_maybe_in_use: dict[int, "ExecuteContext"] = {}  # by a C handler whose caller has given up


def _address(value: object) -> int | None:
    """Where a capsule or a ctypes pointer points, or where another ctypes object lies."""
    if isinstance(value, _CTYPES_POINTERS):
        return ctypes.cast(value, ctypes.c_void_p).value or 0
    return ctypes.addressof(value) if isinstance(value, _CTYPES_VALUES) else ext.native.capsule_address(value)


def _is_data(value: object) -> bool:
    return isinstance(value, _CTYPES_VALUES) and not isinstance(value, ctypes.c_void_p)


def _check_name(op: str, name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{op}: the name is {name!r}; want a string")
    if not name or "\0" in name:
        raise ValueError(f"{op}: the name is {name!r}; want one that is not empty and has no NUL")
    return name


@dataclass(frozen=True)
class Call:
    """What a Python handler can know of its call, besides its arguments.

    Attributes:
        target: The name that the program called.
        results: The shape and dtype of each array that the handler must return. None is a token.
        device_id: The device that makes the call.
        user_data: The values of the `ExecuteContext`, by name.
    """

    __module__ = "goarray.ffi"

    target: str
    results: tuple[ShapeDtypeStruct | None, ...]
    device_id: int
    user_data: Mapping[str, Any]


def current_call() -> Call:
    """Describe the call that the Python handler on this thread is serving."""
    if (serving := getattr(_thread, "call", None)) is None:
        raise RuntimeError("current_call: this thread is not in a handler that register_ffi_target registered")
    target, details = serving
    context = _contexts.get(details["context"] or 0)
    results = tuple(None if is_token(t) else ShapeDtypeStruct(shape, dtype_of(t)) for t, shape in details["results"])
    return Call(target, results, details["device"], context.user_data if context else MappingProxyType({}))


def _attribute(described: Any) -> Any:
    if isinstance(described, dict):
        return MappingProxyType({name: _attribute(value) for name, value in described.items()})
    if not isinstance(described, list):
        return described
    dtype, is_array, data = described
    if dtype == "bytes":
        return base64.b64decode(data)
    values = np.frombuffer(base64.b64decode(data), dtype)
    return values if is_array else values[0]


@lru_cache(256)
def _read_details(text: bytes) -> dict[str, Any]:
    details: dict[str, Any] = ext.decode(text.decode())
    return details | {"attributes": _attribute(details["attributes"])}


@dataclass
class _Target:
    """What the runtime calls for one name. It holds it for good."""

    name: str
    function: Callable[..., Any]

    def __call__(self, _: int, text: bytes, operands: tuple[NDArray, ...]) -> Any:
        details, outer = _read_details(text), getattr(_thread, "call", None)
        _thread.call = self.name, details
        try:
            with tracing(None) if state.trace else nullcontext():
                return self.function(*operands, **details["attributes"])
        finally:
            _thread.call = outer

    def conform(self, _: int, values: Any, types: Sequence[ResultType]) -> tuple[NDArray | None, ...]:
        return conform(f"the handler of {self.name!r}", values, types)


def register_ffi_target(name: str, fn: Any, platform: str = "cpu", api_version: int = 1) -> None:
    """Make `fn` the handler of the custom calls to `name`, in every client. A later one replaces it.

    Args:
        fn: A Python function, or an XLA_FFI_Handler as a capsule, a ctypes function or an address.
            A Python function is called as `fn(*operands, **attributes)`, with read-only NumPy
            arrays, and returns its results. It serves every platform.
        platform: The one that a C handler is for, such as "cpu" or "cuda".
        api_version: 1, which is the typed FFI, as in JAX.
    """
    op = "register_ffi_target"
    _check_name(op, name)
    if api_version != 1:
        raise ValueError(f"{op}: api_version is {api_version!r}; want 1, since only the typed FFI is supported")
    if not isinstance(platform, str):
        raise TypeError(f"{op}: the platform is {platform!r}; want a name such as 'cpu' or 'cuda'")
    address = fn if type(fn) is int else None if _is_data(fn) else _address(fn)
    if address is None and not callable(fn):
        raise TypeError(f"{op}: the handler is {fn!r}; want a function, a capsule, a ctypes function or an address")
    try:
        if address is None:
            target = _targets.setdefault(name, _Target(name, fn))
            ext.native.facade_RegisterPythonTarget(name, ext.native.lend(target))
            target.function = fn
        elif 4096 <= address < 2**63:
            _kept.append(fn)
            ext.native.facade_RegisterCTarget(
                name, {"host": "cpu", "gpu": "cuda"}.get(platform.lower(), platform), address
            )
        else:
            raise ValueError(f"{op}: the handler's address is {address}; want that of a C function")
    except XlaRuntimeError as refusal:  # no plugin has had a say yet
        raise ValueError(f"{op}: {str(refusal).partition('register: ')[2]}") from None


def pycapsule(funcptr: Any) -> object:
    """Wrap a ctypes function in a capsule. The function's library must stay loaded."""
    if not isinstance(funcptr, _CTYPES_POINTERS) or not (address := _address(funcptr)):
        raise TypeError(f"pycapsule: got {funcptr!r}; want a ctypes function")
    return ext.native.new_capsule(address)


def type_id(name: str) -> int:
    """The XLA_FFI_TypeId under which C handlers find the user data of that name."""
    return ext.native.facade_UserDataTypeID(_check_name("type_id", name))


def register_ffi_type_id(name: str, obj: Any) -> None:
    """Write `type_id(name)` to the XLA_FFI_TypeId that a capsule or a ctypes object stands for."""
    if not (address := _address(obj)):
        raise TypeError(f"register_ffi_type_id: got {obj!r}; want a capsule or a ctypes pointer to an XLA_FFI_TypeId")
    ctypes.c_int64.from_address(address).value = type_id(name)


class ExecuteContext:
    """User data, by name, for the handlers of the programs that `run` runs.

    Python handlers get every value from `current_call().user_data`. C handlers get the address
    of each capsule or ctypes object, under `type_id(name)`.
    """

    __module__ = "goarray.ffi"

    def __init__(self, user_data: Mapping[str, Any]) -> None:
        if not isinstance(user_data, Mapping):
            raise TypeError(f"ExecuteContext: the user data is {user_data!r}; want a dict with names as its keys")
        self.user_data = MappingProxyType({_check_name("ExecuteContext", k): v for k, v in user_data.items()})
        self._addresses = {name: at for name, value in self.user_data.items() if (at := _address(value))}
        self._key = next(_keys)
        _contexts[self._key] = self

    def run(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call `function`. The programs with custom calls that it runs on this thread get the data, and are awaited."""
        outer = getattr(_thread, "context", None)
        try:
            _enter(self)
            return function(*args, **kwargs)
        except BaseException:  # a signal handler may raise any kind, and leave a C handler running
            if self._addresses:
                _maybe_in_use[next(_keys)] = self
            raise
        finally:
            _enter(outer)
            if (earlier := list(_maybe_in_use)) and not ext.native.facade_BusyInBackground():
                for key in earlier:
                    _maybe_in_use.pop(key, None)


def _enter(context: ExecuteContext | None) -> None:
    _thread.context = context
    ext.native.facade_SetUserData(context._key if context else 0, ext.encode(context and context._addresses))
