"""The part of a program that each device runs on values of its own, and which of those may differ between devices."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core.avals import ShapedArray
from .._core.mesh import Mesh, PartitionSpec
from .._core.sharding import NamedSharding
from ._builder import Builder, Region, Type, Value, _Scope, user_line
from ._regions import case

Axes = frozenset[str]

_MANUAL = "{manual}"
_ENTRY = "shard_map"  # the repair `manual-values` knows the entries by it


class Manual:
    """While it is a builder's `_manual`, operations work on shards. A value from outside enters whole.

    Every value and every region is a node of a graph, with edges to what depends on it. A region
    depends on what decides whether it runs.
    """

    def __init__(self, builder: Builder, mesh: Mesh, axes: Iterable[str]) -> None:
        self.builder, self.mesh, self.axes = builder, mesh, frozenset(axes)
        self._scope, self._depth = builder._scopes[-1], len(builder._scopes)
        self._own: set[int] = set()
        self._entered: dict[int, Value] = {}
        self._parameters: dict[_Scope, list[int]] = defaultdict(list)
        self._returns: dict[_Scope, list[int]] = {}
        self._seeds: dict[object, Axes] = {}
        self._edges: dict[object, list[tuple[object, Axes]]] = defaultdict(list)  # with the axes that do not pass
        self._meetings: list[tuple[str, Axes, list[_Scope], tuple[str, int]]] = []
        self._position: Value | None = None

    @contextmanager
    def _outside(self) -> Iterator[None]:
        """Add operations as they are, before the loop or branch that is being written."""
        builder = self.builder
        manual, builder._manual = builder._manual, None
        builder._scopes.append(self._scope)
        try:
            yield
        finally:
            builder._scopes.pop()
            builder._manual = manual

    def _mark(self, target: str, x: Value, shape: Sequence[int], sharding: str, config: str | None = None) -> Value:
        attributes = {"call_target_name": target, "backend_config": config, "mhlo.sharding": sharding}
        return self.builder.op("custom_call", [x], attributes, results=[ShapedArray(shape, x.dtype)])[0]

    def _cross(self, x: Value, spec: PartitionSpec, shape: Sequence[int], *, inward: bool) -> Value:
        builder = self.builder
        tiling = builder._note(NamedSharding(self.mesh, spec), x.ndim)
        if not math.prod(shape):
            return builder.constant(np.zeros((), x.dtype), shape=shape)
        if self.mesh.size == 1:
            return builder.op("reshape", [x], results=[x])[0]  # a value of its own, which may vary as `x` does not
        dtype, x = x.dtype, in_bytes(x)
        if inward:
            x = self._mark("SPMDFullToShardShape", self._mark("Sharding", x, x.shape, tiling), shape, _MANUAL, _ENTRY)
            (x,) = builder.op("optimization_barrier", [x])  # or the compiler would join what the repairs saw apart
        else:
            x = self._mark("SPMDShardToFullShape", self._mark("Sharding", x, x.shape, _MANUAL), shape, tiling)
        return converted(x, dtype)

    def close(self) -> None:
        """Mark the values of the shards as out of reach."""
        self.builder._shards |= self._own

    def parts(self, spec: PartitionSpec, ndim: int) -> list[int]:
        """Into how many shards each axis of an array is split."""
        return [self.size(names) for names in spec._mesh_axes()] + [1] * (ndim - len(spec))

    def size(self, names: Iterable[str]) -> int:
        return math.prod(self.mesh.shape[name] for name in names)

    def enter(self, x: Value, spec: PartitionSpec) -> Value:
        """Each device's shard of a value from outside."""
        with self._outside():
            shape = [n // parts for n, parts in zip(x.shape, self.parts(spec, x.ndim), strict=True)]
            shard = self._cross(x, spec, shape, inward=True)
        self._own.add(shard._number)
        self._seeds[shard._number] = named_by(spec)
        return shard

    def leave(self, shard: Value, spec: PartitionSpec) -> Value:
        """The value of which each device has that shard."""
        dtype = shard.dtype
        shard = self.tied(in_bytes(self.own(shard)))
        with self._outside():
            shape = [n * parts for n, parts in zip(shard.shape, self.parts(spec, shard.ndim), strict=True)]
            return converted(self._cross(shard, spec, shape, inward=False), dtype)

    def own(self, x: Value) -> Value:
        number = self.builder._own("shard_map", x)
        if x.is_token:
            raise TypeError("shard_map: a token cannot be used inside it")
        if number not in self._own and number not in self._entered:
            self._entered[number] = self.enter(x, PartitionSpec())
        return x if number in self._own else self._entered[number]

    def position(self) -> Value:
        """The device's index in the flattened mesh, as an int32[1] that counts as the same on all."""
        if self._position is None:
            with self._outside():
                indices = self.builder.iota([self.mesh.size], np.int32, 0)
            self._position = self.enter(indices, PartitionSpec(self.mesh.axis_names))
            del self._seeds[self._position._number]
        return self._position

    def vary(self, x: Value, axes: Iterable[str]) -> None:
        self._seeds[x._number] = self._seeds.get(x._number, frozenset()) | frozenset(axes)

    def parameter(self, scope: _Scope, value: Value) -> None:
        if scope.number:  # one of main's is an array from the function's scope
            self._own.add(value._number)
            self._parameters[scope].append(value._number)

    def add(
        self,
        scope: _Scope,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, object] | None,
        regions: Sequence[Region],
        results: Sequence[Type] | None,
        data: bytes | None,
    ) -> list[Value]:
        """`Builder._op`, on shards."""
        attributes = dict(attributes or {})
        operands = [self.own(x) for x in operands]
        if name == "custom_call" and attributes.pop("mhlo.sharding", None):
            return self._on_each_device(operands, attributes, results or ())
        made = self.builder._add(scope, name, operands, attributes, regions, results, data)
        if name == "return":
            self._returns[scope] = [x._number for x in operands]
        self.record(operands, made, name, [region._scope for region in regions])
        return made

    def _on_each_device(
        self, operands: list[Value], attributes: dict[str, object], results: Sequence[Type]
    ) -> list[Value]:
        """A call to the host, which may have no operand. So it goes in a branch that depends on the device."""
        builder = self.builder
        (index,) = builder.op("reshape", [self.position()], results=[ShapedArray((), np.int32)])
        *made, _ = case(index, [lambda: [*builder.op("custom_call", operands, attributes, results=results), index]])
        for x in made:
            self.vary(x, self.axes)
        if len(self.axes) < len(self.mesh.axis_names):
            raise ValueError("shard_map: a callback runs on every device, so axis_names must have all of the mesh's")
        return made

    def _link(self, sources: Iterable[object], targets: Iterable[object], evened: Axes = frozenset()) -> None:
        edges = [(target, evened) for target in targets]
        for source in sources:
            self._edges[source] += edges

    def record(
        self, operands: Sequence[Value], results: Sequence[Value], name: str = "", scopes: Sequence[_Scope] = ()
    ) -> None:
        """Note what the results of an operation depend on."""
        taken, made = [x._number for x in operands], [x._number for x in results]
        self._own.update(made)
        if name == "while":
            test, step = scopes
            self._link(self._returns[test], [*scopes, *made])
            for i, (first, result) in enumerate(zip(taken, made, strict=True)):
                carriers = [self._parameters[test][i], self._parameters[step][i], result]
                self._link([first, self._returns[step][i]], carriers)
        elif name in ("if", "case"):
            self._link(taken, [*scopes, *made])
            for scope in scopes:
                for returned, result in zip(self._returns[scope], made, strict=True):
                    self._link([returned], [result])
        elif name == "optimization_barrier":
            for operand, result in zip(taken, made, strict=True):
                self._link([operand], [result])
        else:
            self._link([*taken, *(x for scope in scopes for x in self._returns[scope])], made)

    def meet(self, op: str, axes: Iterable[str]) -> None:
        """Note that the devices along those axes have to come here together."""
        scopes = self.builder._scopes[self._depth :]
        if any(scope.ordering == "none" for scope in scopes):
            raise ValueError(f"{op}: it cannot be called inside the region of a reduction, a sort or a scatter")
        self._meetings.append((op, frozenset(axes), scopes, user_line()))

    def tied(self, x: Value) -> Value:
        """`x` behind a barrier with the device's position, so that it counts as its own even if made of constants."""
        return self.builder.op("optimization_barrier", [x, self.position()])[0]

    def collective(self, name: str, x: Value, attributes: dict[str, Any], shape: Sequence[int], **more: Any) -> Value:
        return self.builder.op(name, [self.tied(x)], attributes, results=[ShapedArray(shape, x.dtype)], **more)[0]

    def evened(self, x: Value, axes: Iterable[str]) -> Value:
        """`x`, which is known to be the same along those axes."""
        x = self.own(x)
        (same,) = self.builder._add(self.builder._scopes[-1], "reshape", [x], results=[x])
        self._own.add(same._number)
        self._link([x._number], [same._number], frozenset(axes))
        return same

    def varying(self, values: Sequence[Value]) -> list[Axes]:
        """The axes along which each value may differ. It refuses a collective that some devices could miss."""
        numbers = [self.own(x)._number for x in values]
        found: dict[object, Axes] = defaultdict(frozenset, self._seeds)
        queue = list(found)
        while queue:
            source = queue.pop()
            for target, evened in self._edges.get(source, ()):
                if more := found[source] - evened - found[target]:
                    found[target] |= more
                    queue.append(target)
        for op, axes, scopes, (file, line) in self._meetings:
            if split := sorted(axes & frozenset().union(*(found[scope] for scope in scopes))):
                raise ValueError(
                    f"shard_map: the {op} at {file}:{line} is in a branch or a loop whose condition may differ along "
                    f"the mesh axes {split}, so some devices would wait for ever; move it out, "
                    "or make the condition the same on all with pmax or pmin"
                )
        return [found[number] for number in numbers]


def named_by(spec: PartitionSpec) -> Axes:
    return frozenset(name for names in spec._mesh_axes() for name in names)


def converted(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else x.builder.op("convert", [x], results=[ShapedArray(x.shape, dtype)])[0]


def in_bytes(x: Value) -> Value:
    """`x` in a dtype whose elements fill whole bytes, as they must to pass between devices."""
    name = x.dtype.name
    if name.startswith(("float4_", "float6_")):
        return converted(x, np.float16)
    return converted(x, np.int8) if name.removeprefix("u") in ("int1", "int2", "int4") else x
