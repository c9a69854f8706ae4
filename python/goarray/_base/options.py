"""Options, counts and timeouts, checked and in the form that the facade reads."""

import math
import numbers
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

OptionValue = str | bool | int | float | Sequence[int]
_LONGEST = 1e9  # seconds that still fit the runtime's clock


def typed_options(op: str, options: Mapping[str, OptionValue] | None) -> dict[str, dict[str, object]]:
    if options is None:
        return {}
    if not isinstance(options, Mapping) or not all(isinstance(name, str) for name in options):
        raise TypeError(f"{op}: the options are {options!r}; want a mapping from names to values")
    return {name: _typed(op, name, value) for name, value in options.items()}


def _typed(op: str, name: str, value: object) -> dict[str, object]:
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case str():
            return {"Str": value}
        case bool():
            return {"Bool": value}
        case int() if _is_int64(value):
            return {"Int": value}
        case float() if math.isfinite(value):
            return {"Float": value}
        case list() | tuple() if all(map(_is_int64, value)):
            return {"Ints": value}
    raise TypeError(
        f"{op}: option {name!r} is {value!r}; want a str, a bool, a 64-bit int, a finite float or a list of ints"
    )


def _is_int64(value: object) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def as_count(op: str, name: str, value: object, of: str = "devices") -> int:
    """Check an optional count. The runtime takes 0 for None."""
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{op}: {name} is {value!r}; want an integer")
    if not 0 < value < 2**31:
        raise ValueError(f"{op}: {name} is {value}; want a positive number of {of}")
    return int(value)


def as_seconds(op: str, name: str, value: object) -> float:
    """Check an optional timeout. The runtime takes 0 for None."""
    if value is None:
        return 0.0
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{op}: {name} is {value!r}; want a number of seconds")
    if not float(value) > 0:
        raise ValueError(f"{op}: {name} is {value}; want a positive number of seconds")
    return min(max(float(value), 1e-6), _LONGEST)


def as_integer(op: str, name: str, value: Any, least: int = -(2**63)) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{op}: {name} is {value!r}; want an integer")
    if not least <= operator.index(value) < 2**63:
        raise ValueError(f"{op}: {name} is {value}; want a 64-bit integer{f' of at least {least}' * (least >= 0)}")
    return operator.index(value)
