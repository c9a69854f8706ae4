"""The containers that users have registered, and their static data."""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np


class Kind(NamedTuple):
    """How the containers of one class are taken apart and put together."""

    type: type
    flatten: Callable[[Any], tuple[Iterable[Any], Any]]  # gives the children and the static data
    unflatten: Callable[[Any, tuple[Any, ...]], Any]
    names: Callable[[Any], list[Any]] | None  # of the children


registered: dict[type, Kind] = {}  # the extension reads it


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Opened:
    """A registered container taken apart. It stands for one in an outline, whose leaves the user's class may refuse."""

    kind: Kind
    static: Any
    children: list[Any]

    def closed(self, children: list[Any]) -> Any:
        return self.kind.unflatten(_copied(self.static), tuple(children))

    def around(self, children: list[Any]) -> "Opened":
        """With static data of its own, which later changes to the container leave as it is."""
        return Opened(self.kind, _copied(self.static), children)

    def identity(self) -> Any:
        """Equal for containers that differ only in their children."""
        return self.kind.type, len(self.children), strict(_hashable(self.kind, self.static))

    def static_text(self) -> str:
        is_empty = self.static is None or (type(self.static) is tuple and not self.static)
        return "" if is_empty else f" with the static data {self.static!r}"

    def __repr__(self) -> str:
        return f"{self.kind.type.__name__}({', '.join(map(repr, self.children))}){self.static_text()}"


def opened(node: object) -> Opened | None:
    """None for anything but a registered container."""
    if (kind := registered.get(type(node))) is None:
        return node if type(node) is Opened else None
    return Opened(kind, *_parts(kind, node))


def named_children(node: object) -> list[tuple[Any, Any]]:
    """The children of a registered container, each with its name or else its index."""
    kind = registered[type(node)]
    children = _parts(kind, node)[1]
    return list(zip(kind.names(node) if kind.names else range(len(children)), children, strict=True))


def for_signature(node: object) -> tuple[Any, list[Any]]:
    """What the extension puts in the key of a call, and the children."""
    kind = registered[type(node)]
    static, children = _parts(kind, node)
    return (kind.type, _hashable(kind, static)), children


def _parts(kind: Kind, node: object) -> tuple[Any, list[Any]]:
    parts = kind.flatten(node)
    if not (isinstance(parts, tuple | list) and len(parts) == 2 and _lists_children(parts[0])):
        raise TypeError(
            f"the function that flattens a {kind.type.__name__} returned {parts!r}; "
            "want a pair of its children, in a tuple or a list, and its static data"
        )
    return parts[1], list(parts[0])


def _lists_children(x: object) -> bool:
    """An array would be taken for its rows, and a dict for its keys."""
    return type(x) is tuple or (isinstance(x, Iterable) and not isinstance(x, dict) and not hasattr(x, "shape"))


def _has_hash(x: object) -> bool:
    try:
        hash(x)
    except TypeError:
        return False
    return True


def _hashable(kind: Kind, static: Any) -> Any:
    """Static data, with the present contents of its lists, dicts, sets and dataclasses in place of them."""
    if _has_hash(static):
        return static
    if isinstance(static, set):
        return type(static), frozenset(static)
    if isinstance(static, list | tuple | dict):
        items = static.items() if isinstance(static, dict) else static
    elif dataclasses.is_dataclass(static):
        items = [getattr(static, field.name) for field in dataclasses.fields(static)]
    else:
        raise TypeError(
            f"the static data of a {kind.type.__name__} has {static!r}; "
            "want hashable values, or lists, dicts, sets and dataclasses of them. An array must be one of the children"
        )
    return type(static), *(_hashable(kind, item) for item in items)


def _copied(static: Any) -> Any:
    """A copy of those parts of static data that `_hashable` reads."""
    if _has_hash(static):
        return static
    if isinstance(static, tuple):
        return getattr(type(static), "_make", tuple)(map(_copied, static))
    if isinstance(static, list | dict):
        made = copy.copy(static)
        for key in static if isinstance(static, dict) else range(len(static)):
            made[key] = _copied(static[key])
        return made
    if dataclasses.is_dataclass(static):
        record = copy.copy(static)
        for field in dataclasses.fields(static):
            object.__setattr__(record, field.name, _copied(getattr(static, field.name)))
        return record
    return copy.copy(static) if isinstance(static, set) else static


def strict(x: Any) -> Any:
    """`x` in a form whose equality also asks for one order of keys, one type of number and one sign of zero."""
    if type(x) is Opened:
        return x.identity(), strict(x.children)
    if isinstance(x, list | tuple | dict):
        return type(x), [strict(item) for item in (x.items() if isinstance(x, dict) else x)]
    return type(x), repr(x) if isinstance(x, float | complex | np.inexact) else x
