"""Process-wide settings."""

import sys
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# goarray.GuardLevel in Go.
GUARD_LEVELS = ("allow", "log", "disallow", "log_explicit", "disallow_explicit")
DIRECTIONS = ("host_to_device", "device_to_host", "device_to_device")


def check_choice(what: str, value: object, choices: tuple[object, ...]) -> None:
    if type(value) is not type(choices[0]) or value not in choices:
        error = ValueError if type(value) is type(choices[0]) else TypeError
        raise error(f"{what}: got {value!r}; want {' or '.join(map(repr, choices))}")


class _Setting(Generic[T]):
    """One of a few values, at first the first."""

    def __init__(self, *choices: T) -> None:
        self._choices = choices

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, config: "Config", owner: type | None = None) -> T:
        return self if config is None else config._changed.get(self._name, self._choices[0])  # type: ignore[no-any-return]

    def __set__(self, config: "Config", value: T) -> None:
        check_choice(f"config.{self._name}", value, self._choices)
        config._changed[self._name] = value
        if native := sys.modules.get("goarray._native"):
            config._send(native)


class Config:
    """Process-wide settings. Assign to an attribute, or call `update` as with JAX.

    Attributes:
        enable_x64: Whether 64-bit host values stay 64-bit. Turned off, they become 32-bit, as in JAX.
        tracebacks: Whether arrays and executables remember the stack that made them.
        array_garbage_collection_guard: "log" reports each array that only the cycle collector frees, and
            "fatal" aborts the process at the first.
        transfer_guard_host_to_device, transfer_guard_device_to_host, transfer_guard_device_to_device:
            The levels of threads that are not inside `goarray.transfer_guard`.
    """

    __slots__ = ("_changed", "_guarded")

    enable_x64 = _Setting(True, False)
    tracebacks = _Setting(True, False)
    array_garbage_collection_guard = _Setting("allow", "log", "fatal")
    transfer_guard_host_to_device = _Setting(*GUARD_LEVELS)
    transfer_guard_device_to_host = _Setting(*GUARD_LEVELS)
    transfer_guard_device_to_device = _Setting(*GUARD_LEVELS)

    def __init__(self) -> None:
        self._changed: dict[str, Any] = {}
        self._guarded = False  # whether the runtime has to look for transfer guards

    @property
    def transfer_guard(self) -> str | None:
        """The level of all three directions, or None if they differ."""
        levels = set(self._levels())
        return levels.pop() if len(levels) == 1 else None

    @transfer_guard.setter
    def transfer_guard(self, level: str) -> None:
        check_choice("config.transfer_guard", level, GUARD_LEVELS)
        for direction in DIRECTIONS:
            setattr(self, f"transfer_guard_{direction}", level)

    def update(self, name: str, value: object, /) -> None:
        """Change the setting with that name, which may start with "jax_"."""
        names = [key for key, member in vars(Config).items() if isinstance(member, _Setting | property)]
        if (setting := str(name).removeprefix("jax_")) not in names:
            raise ValueError(f"config.update: there is no setting {name!r}; want one of {names}")
        setattr(self, setting, value)

    def _levels(self) -> list[str]:
        return [getattr(self, f"transfer_guard_{direction}") for direction in DIRECTIONS]

    def _send(self, native: Any) -> None:
        native.configure(self.enable_x64, self.tracebacks, self.array_garbage_collection_guard != "allow")
        if self._guarded or self.transfer_guard != "allow":
            self._guarded = True
            native.facade_SetGuards(*map(GUARD_LEVELS.index, self._levels()))

    def __repr__(self) -> str:
        shown = {"enable_x64": self.enable_x64} | self._changed
        return f"Config({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


config = Config()
