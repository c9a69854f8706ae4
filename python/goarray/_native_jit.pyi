"""The part of the extension in pybind/ext/jit.c."""

from collections.abc import Callable
from typing import Any

from ._array import Array
from ._dispatch import Roles
from ._executable import Executable
from ._tracing import Bound

__all__ = ["Dispatcher", "Plan", "set_tracing"]

class Plan:
    executable: Executable
    last_use: int
    def __new__(
        cls,
        launch: Callable[..., tuple[Any, ...]],
        captured: tuple[Array, ...],
        structure: object,
        bounds: tuple[Bound, ...],
        executable: Executable,
        /,
    ) -> Plan: ...
    def __call__(self, *leaves: object) -> Any: ...

class Dispatcher:
    def __new__(
        cls,
        name: str,
        roles: Roles,
        plans: dict[object, Plan],
        miss: Callable[..., Plan],
        join: Callable[..., Any],
        is_operation: bool,
        is_placed: bool,
        /,
    ) -> Dispatcher: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def set_tracing(tracing: bool, /) -> None: ...
