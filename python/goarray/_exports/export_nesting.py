"""Takes an export's arguments apart and puts its results together.

The nesting is known when the export is loaded, so each direction is written out as
straight-line Python, which takes a few dozen nanoseconds a leaf. Nothing from the file
becomes source text: keys and types are looked up among the function's globals.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from .._base.containers import named_children, registered
from .._core.array import Array
from .export_file import ExportFile, Kind, Leaf, Tree

Flatten = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any, ...]]


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._globals: dict[str, Any] = {}
        self._numbers = count()

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def constant(self, value: object) -> str:
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def function(self, parameters: str, result: str) -> Any:
        made: dict[str, Any] = {}
        source = "\n ".join([f"def function({parameters}):", *self.lines, f"return {result}"])
        exec(compile(source, "<export>", "exec"), self._globals, made)
        return made["function"]


def _listed(names: Sequence[str]) -> str:
    return f"({''.join(f'{name}, ' for name in names)})"


def flattener(file: ExportFile) -> Flatten:
    """A function from args and kwargs to the leaves. One that the program does not use may be None."""
    w, name, inputs = _Writer(), file.name, file.inputs  # `write` is in a cycle, so it must not keep the file
    flat: list[str] = []
    adapt, unwrap = w.constant(_adapt), w.constant(_unwrap)
    function = w.constant(name)

    def write(tree: Tree, value: str) -> None:
        if tree.kind == Kind.ARRAY:
            leaf = inputs[len(flat)]
            if leaf.extended:
                w.lines.append(f"{value} = {unwrap}({value})")
            if leaf.unused:
                blank = np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape)
                w.lines.append(f"if {value} is None: {value} = {w.constant(blank)}")
            flat.append(value)
            return
        children = [w.variable() for _ in tree.children]
        differs = f"type({value}) is not {w.constant(tree.type)}"
        if tree.kind != Kind.NONE:
            differs += f" or len({value}) != {len(children)}"
        adapted = f"{adapt}({function}, {w.constant(tree)}, {value}, {w.constant(_Names(tree, inputs, len(flat)))})"
        w.lines.append(f"if {differs}: {value} = {adapted}")
        if tree.is_mapping and tree.keys:
            reads = (f"{child} = {value}[{w.constant(key)}]" for child, key in zip(children, tree.keys, strict=True))
            again = f"{_listed(children)} = map({adapted}.__getitem__, {w.constant(tree.keys)})"
            w.lines += [f"try: {'; '.join(reads)}", f"except KeyError: {again}"]
        elif children:
            w.lines.append(f"{_listed(children)} = {value}")
        for child, variable in zip(tree.children, children, strict=True):
            write(child, variable)

    write(file.arguments, "args")
    write(file.keywords, "kwargs")
    return w.function("args, kwargs", _listed(flat))  # type: ignore[no-any-return]


def nester(*trees: Tree) -> Callable[[Sequence[Any]], Any]:
    """A function from leaves to the containers of one tree, or to a tuple of those of several."""
    w, positions = _Writer(), count()

    def write(tree: Tree) -> str:
        if tree.kind in (Kind.ARRAY, Kind.NONE):
            return f"leaves[{next(positions)}]" if tree.kind == Kind.ARRAY else "None"
        children = [write(child) for child in tree.children]
        if tree.is_mapping:
            pairs = zip(tree.keys or (), children, strict=True)
            built = "{" + ", ".join(f"{w.constant(key)}: {child}" for key, child in pairs) + "}"
        else:
            built = f"[{', '.join(children)}]" if tree.type is list else _listed(children)
        if tree.type not in (dict, list, tuple):
            built = f"{w.constant(tree.type if tree.is_mapping else tree.type._make)}({built})"
        # A statement for each container, since the parser limits the depth of brackets.
        w.lines.append(f"{(variable := w.variable())} = {built}")
        return variable

    return w.function("leaves", ", ".join([write(tree) for tree in trees]))  # type: ignore[no-any-return]


def nested(leaves: Sequence[Any], *trees: Tree) -> Any:
    return nester(*trees)(leaves)


def dotted_names(tree: Tree, separator: str = ".", route: tuple[str, ...] = ()) -> Iterator[str]:
    """What a file of arrays calls each leaf: the keys and indices that lead to it, as in "layers.0.w"."""
    if tree.kind == Kind.ARRAY:
        yield separator.join(route)
    for i, child in enumerate(tree.children):
        yield from dotted_names(child, separator, (*route, tree.keys[i] if tree.keys else str(i)))


class _Names:
    """Reads a container that is given as a mapping from dotted names to its leaves.

    It does no work until one is, since an export has one of these for each container.
    """

    def __init__(self, tree: Tree, inputs: list[Leaf], first: int) -> None:
        self._tree, self._inputs, self._first = tree, inputs, first

    @cached_property
    def _names(self) -> list[str]:
        return list(dotted_names(self._tree))

    @cached_property
    def _all(self) -> frozenset[str]:
        return frozenset(self._names)

    @cached_property
    def _needed(self) -> frozenset[str]:
        return frozenset(name for i, name in enumerate(self._names, self._first) if not self._inputs[i].unused)

    @cached_property
    def _nest(self) -> Callable[[Sequence[Any]], Any]:
        return nester(self._tree)

    def fit(self, value: Mapping[Any, Any]) -> bool:
        """Whether the mapping has these names, or by the look of it was meant to."""
        if self._tree.kind == Kind.NONE or self._tree.path == "kwargs":
            return False
        own = self._tree.keys or ()
        return any(key in self._all and key not in own for key in value) or self._needed <= set(value) <= self._all

    def read(self, function: str, value: Mapping[Any, Any]) -> Any:
        path = self._tree.path
        if len(self._all) < len(self._names):
            twice = next(name for name, n in Counter(self._names).items() if n > 1)
            raise TypeError(
                f"{function}: two arrays of {path} have the dotted name {twice!r}; pass it nested"
            ) from None
        if not (self._all.issuperset(value) and self._needed.issubset(value)):
            missing = [name for name in self._names if name in self._needed and name not in value]
            faults = _faults(missing, [key for key in value if key not in self._all])
            raise TypeError(f"{function}: {path} {faults}; want the dotted names {_some(self._names)}") from None
        return self._nest(list(map(value.get, self._names)))


def _faults(missing: Sequence[object], extra: Sequence[object]) -> str:
    return " and ".join([f"lacks {_some(missing)}"] * bool(missing) + [f"has the unknown {_some(extra)}"] * bool(extra))


def _plain(tree: Tree, children: list[tuple[Any, Any]]) -> Any:
    """A registered container as a dict if the export names its children too, and otherwise as a list."""
    keys = [key for key, _ in children]
    if tree.keys is not None and set(keys) == set(tree.keys):
        return dict(children)
    by_name = tree.keys is not None and tree.kind != Kind.CUSTOM and keys != list(range(len(keys)))
    return dict(children) if by_name else [child for _, child in children]


def _adapt(function: str, tree: Tree, value: Any, names: _Names) -> Any:
    """Return a container of another type than the tree's as one that reads alike, or refuse it."""
    if type(value) in registered:
        value = _plain(tree, named_children(value))
    named = value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else value
    if isinstance(named, Mapping):
        if tree.keys is not None and named.keys() == set(tree.keys):
            return named if tree.is_mapping else [named[key] for key in tree.keys]
        if names.fit(named):
            return names.read(function, named)
        if tree.keys is not None:
            faults = _faults([k for k in tree.keys if k not in named], [k for k in named if k not in tree.keys])
            raise TypeError(f"{function}: {tree.path} {faults}; want {_outline(tree)}") from None
    is_sequence = isinstance(value, list | tuple)
    if is_sequence and tree.kind != Kind.NONE and len(value) == len(tree.children):
        if not tree.is_mapping:
            return value
        if tree.kind == Kind.CUSTOM and tree.type_name != "collections.OrderedDict":  # its keys are a guess
            return dict(zip(tree.keys or (), value, strict=True))
    if tree.path == "args":
        raise TypeError(f"{function}: got {len(value)} positional arguments; it was exported with {len(tree.children)}")
    got = "None" if value is None else f"a {type(value).__name__}" + (f" of {len(value)}" if is_sequence else "")
    raise TypeError(f"{function}: {tree.path} is {got}; want {_outline(tree)}")


def _some(keys: Sequence[object], most: int = 8) -> str:
    return ", ".join(map(repr, keys[:most])) + (f" and {len(keys) - most} more" if len(keys) > most else "")


def _outline(tree: Tree) -> str:
    if tree.kind == Kind.NONE:
        return "None"
    if tree.keys is not None:
        kind = "keywords" if tree.path == "kwargs" else "keys" if tree.is_mapping else "fields"
        container = "" if tree.path == "kwargs" else "a dict with " if tree.is_mapping else "a named tuple with "
        return container + (f"the {kind} {_some(tree.keys)}" if tree.keys else f"no {kind}")
    children = f", the children of a {tree.type_name}" if tree.kind == Kind.CUSTOM else ""
    return f"a {tree.type.__name__} of {len(tree.children)}{children}"


def _unwrap(value: Any) -> Any:
    """The data of one of JAX's PRNG keys or float0 arrays. Anything else passes."""
    if isinstance(value, Array) or (dtype := getattr(value, "dtype", None)) is None:
        return value
    if isinstance(dtype, np.dtype):
        return np.zeros(value.shape, bool) if dtype.names == ("float0",) else value
    jax = sys.modules.get("jax")
    return jax.random.key_data(value) if jax and isinstance(value, jax.Array) else value
