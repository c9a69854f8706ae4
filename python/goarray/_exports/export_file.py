"""The description of an export, as the runtime reads it."""

from __future__ import annotations

import base64
import copy
import keyword
import os
from collections import OrderedDict, namedtuple
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .. import _pickling
from .._base import extension as ext
from .._base.dtypes import dtype_of
from .._base.paths import Path, read_whole

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class Kind(IntEnum):
    """exported.Kind in Go."""

    ARRAY = 0
    NONE = 1
    TUPLE = 2
    LIST = 3
    DICT = 4
    CUSTOM = 5


class Leaf(NamedTuple):
    """exported.Leaf in Go. A symbolic size is its expression."""

    path: str
    dtype: np.dtype[Any]
    shape: tuple[Any, ...]
    extended: str
    weak_type: bool
    sharding: dict[str, Any] | None
    unused: bool


class Tree:
    """exported.Tree in Go, with its path in the arguments and the Python type that stands for it."""

    def __init__(self, facts: dict[str, Any], path: str) -> None:
        self.kind, self.path = Kind(facts["Kind"]), path
        self.type_name: str = facts["TypeName"]
        self.data = base64.b64decode(facts["Data"] or "")
        keyed = self.kind == Kind.DICT or facts["Keys"] is not None
        self.keys: tuple[str, ...] | None = tuple(facts["Keys"] or ()) if keyed else None
        self.type: Any = self._python_type()
        self.children: list[Tree] = [
            Tree(child, path + self._step(i)) for i, child in enumerate(facts["Children"] or ())
        ]

    def _python_type(self) -> type:
        if self.keys is None:
            return type(None) if self.kind == Kind.NONE else list if self.kind == Kind.LIST else tuple
        if self.kind == Kind.DICT:
            return dict
        if self.type_name == "collections.OrderedDict":
            return OrderedDict
        try:
            return record_type(self.type_name, self.keys)
        except ValueError:  # the keys are not identifiers
            return OrderedDict

    @property
    def is_mapping(self) -> bool:
        return issubclass(self.type, dict)

    def _step(self, i: int) -> str:
        if self.keys is None:
            return f"[{i}]"
        return f"[{self.keys[i]!r}]" if self.is_mapping else f".{self.keys[i]}"

    def walk(self) -> Iterator[Tree]:
        """This node and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()


@cache
def record_type(serialized_name: str, fields: tuple[str, ...]) -> type[tuple[Any, ...]]:
    """A named tuple in place of the author's. All exports share it, so one's results fit another."""
    name = serialized_name.rpartition(".")[2]
    factory: Any = namedtuple  # its fields are not known to a type checker
    made = factory(name if name.isidentifier() and not keyword.iskeyword(name) else "Record", fields, module="goarray")
    made.__reduce__ = lambda self: _pickling.reduce("Record", serialized_name, fields, tuple(self))
    return made  # type: ignore[no-any-return]


def restore_record(serialized_name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple.__new__(record_type(serialized_name, fields), values)


class ExportFile:
    """An export that has been read, and not yet compiled."""

    def __init__(self, op: str, source: Source) -> None:
        if isinstance(source, str | os.PathLike):
            handle = ext.native.facade_ReadExport(op, ext.native.blob(os.fsencode(source)), True)
        elif isinstance(source, bytes | bytearray | memoryview):
            handle = ext.native.facade_ReadExport(op, ext.native.blob(source), False)
        else:
            raise TypeError(
                f"{op}: got a {type(source).__name__}; want the bytes of jax.export.export(...).serialize(), "
                "or the path of a file that holds them"
            )
        self.handle = ext.native.Handle(handle)
        self.facts: dict[str, Any] = ext.decode(ext.native.facade_DescribeExport(self.handle))
        self.name: str = self.facts["Name"]
        self.platforms: tuple[str, ...] = tuple(self.facts["Platforms"])
        self.set_leaves(self.facts)
        self.arguments = Tree(self.facts["Arguments"], "args")
        self.keywords = Tree(self.facts["Keywords"], "kwargs")
        self.result = Tree(self.facts["Result"], "result")

    def set_leaves(self, facts: dict[str, Any]) -> None:
        self.variables: list[str] = facts["Variables"] or []
        self.inputs, self.outputs = ([_leaf(f) for f in facts[role] or ()] for role in ("Inputs", "Outputs"))

    def described(self) -> ExportFile:
        """A copy that does not keep the file's bytes."""
        other = copy.copy(self)
        vars(other).pop("handle", None)
        return other

    def split(self, count: int) -> tuple[ExportFile, ExportFile]:
        """Descriptions with only so many positional arguments, and with all the other arguments."""
        trees = self.arguments.children
        if count > len(trees):
            raise TypeError(f"{self.name}: bind: got {count} positional arguments; it takes {len(trees)}")
        leaves = sum(node.kind == Kind.ARRAY for tree in trees[:count] for node in tree.walk())
        first, rest = self.described(), self.described()
        first.inputs, rest.inputs = self.inputs[:leaves], self.inputs[leaves:]
        first.arguments, rest.arguments, first.keywords = map(
            copy.copy, (self.arguments, self.arguments, self.keywords)
        )
        first.arguments.children, rest.arguments.children = trees[:count], trees[count:]
        first.keywords.children, first.keywords.keys = [], ()
        return first, rest


def _leaf(facts: dict[str, Any]) -> Leaf:
    shape = tuple(facts["Symbols"][axis] if n < 0 else n for axis, n in enumerate(facts["Shape"] or ()))
    dtype = dtype_of(facts["DType"])
    return Leaf(facts["Path"], dtype, shape, facts["Extended"], facts["WeakType"], facts["Sharding"], facts["Unused"])


def bare_program(op: str, path: Path) -> bytes | None:
    """The program in a file, or None if that holds an export."""
    code = read_whole(op, path, ext.native.facade_CheckExportStart, ext.native.facade_CheckProgramStart)
    return None if ext.native.facade_IsExport(ext.native.blob(code)) else code
