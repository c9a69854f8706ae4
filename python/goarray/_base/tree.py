"""Nested lists, tuples and dicts. None is an empty container, as in JAX."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

MAX_DEPTH = 200
_CONTAINERS = (list, tuple, dict)


def _children(node: object) -> list[Any] | None:
    if isinstance(node, list | tuple):
        return list(node)
    if isinstance(node, dict):
        return list(node.values())
    return [] if node is None else None


def leaves(op: str, tree: object, depth: int = 0) -> list[Any]:
    children = _children(tree)
    if children is None:
        return [tree]
    if depth > MAX_DEPTH:
        raise ValueError(f"{op}: the containers are nested more than {MAX_DEPTH} deep, or contain themselves")
    found = []
    for child in children:
        if child is None or isinstance(child, _CONTAINERS):
            found += leaves(op, child, depth + 1)
        else:
            found.append(child)
    return found


def rebuild(tree: Any, new_leaves: Iterator[Any]) -> Any:
    """Return containers like those of `tree` around other leaves."""
    children = _children(tree)
    if children is None:
        return next(new_leaves)
    children = [rebuild(child, new_leaves) for child in children]
    if isinstance(tree, tuple):
        return type(tree)._make(children) if hasattr(tree, "_make") else tuple(children)
    if isinstance(tree, dict):
        return _filled(tree, children)
    return None if tree is None else children


def spread(op: str, name: str, prefix: Any, tree: Any) -> list[Any]:
    """Return a value for each leaf of `tree`. A leaf of `prefix`, or None, serves a whole subtree."""
    if prefix is None or _children(prefix) is None:
        return [prefix] * len(leaves(op, tree))
    if isinstance(prefix, dict) and isinstance(tree, dict) and prefix.keys() == tree.keys():
        pairs = [(prefix[key], tree[key]) for key in tree]
    elif isinstance(prefix, list | tuple) and isinstance(tree, list | tuple) and len(prefix) == len(tree):
        pairs = list(zip(prefix, tree, strict=True))
    else:
        raise ValueError(
            f"{op}: {name} has {_outline(prefix)} where the value has {_outline(tree)}; want the same nesting"
        )
    return [value for part, subtree in pairs for value in spread(op, name, part, subtree)]


def _outline(node: object) -> str:
    if isinstance(node, dict):
        return f"a dict with the keys {list(node)}"
    return f"a {type(node).__name__}" + (f" of {len(node)}" if isinstance(node, list | tuple) else "")


def structure(tree: Any) -> Any:
    """The containers of `tree` without its leaves, as the extension rebuilds them.

    A leaf is `...`, and a container is a pair whose second part has its children. The first is
    the keys of a plain dict, or a function that makes the container from a list.
    """
    children = _children(tree)
    if children is None or tree is None:
        return None if tree is None else ...
    make: Any = list
    if isinstance(tree, tuple):
        make = getattr(type(tree), "_make", tuple)
    elif type(tree) is dict:
        make = tuple(tree)
    elif isinstance(tree, dict):
        make = partial(_filled, _filled(tree, [None] * len(tree)))
    return make, tuple(map(structure, children))


def _filled(model: dict[Any, Any], values: list[Any]) -> dict[Any, Any]:
    filled = copy.copy(model)  # keeps the type, and a defaultdict's factory
    for key, value in zip(model, values, strict=True):
        filled[key] = value
    return filled


def leaves_like(op: str, roles: tuple[str, str], model: Any, tree: Any) -> list[Any]:
    """The leaves of `tree`, which must be nested as `model` is, in the order of the model's keys."""
    if isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys():
        pairs = [(model[key], tree[key]) for key in model]
    elif isinstance(model, list | tuple) and isinstance(tree, list | tuple) and len(model) == len(tree):
        pairs = list(zip(model, tree, strict=True))
    elif model is None is tree or _children(model) is None is _children(tree):
        return leaves(op, tree)
    else:
        first, second = (
            "None" if n is None else "an array" if _children(n) is None else _outline(n) for n in (model, tree)
        )
        raise TypeError(f"{op}: {roles[0]} has {first} where {roles[1]} has {second}; want the same nesting")
    return [leaf for pair in pairs for leaf in leaves_like(op, roles, *pair)]
