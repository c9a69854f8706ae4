"""shard_map: run a function on each device's shards."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import stablehlo as hlo
from .._base import hints, tree
from .._core.array import Array
from .._core.host import is_number
from .._core.mesh import Mesh, PartitionSpec
from .._core.sharding import NamedSharding
from .._core.transfer import device_put
from .._trace.tracing import RandomSource, Scalar, Tracer, apply, as_leaf, as_tracer, current, place
from ..numpy._shapes import reshaped
from ..stablehlo._manual import Manual, named_by
from .collectives import Team
from .control_flow import run_now

_OP = "shard_map"
_INFER: Any = type("Infer", (), {"__repr__": lambda self: "Infer"})()


def _check_specs(name: str, specs: Any) -> None:
    for spec in tree.leaves(_OP, specs):
        if not isinstance(spec, PartitionSpec):
            hint = hints.for_value(spec) if type(spec).__module__ != "goarray" else ""
            raise TypeError(f"{_OP}: {name} has {spec!r}; want PartitionSpecs, perhaps nested{hint}")


def _check_fits(role: str, spec: PartitionSpec, shape: Sequence[int], mesh: Mesh, axes: frozenset[str]) -> None:
    try:
        NamedSharding(mesh, spec)
    except ValueError as error:
        raise ValueError(f"{_OP}: {role}: {str(error).removeprefix('NamedSharding: ')}") from None
    if not named_by(spec) <= axes:
        raise ValueError(f"{_OP}: {role} has the spec {spec}; want only the axes of axis_names, {sorted(axes)}")
    if len(spec) > len(shape):
        raise ValueError(
            f"{_OP}: {role} has the shape {tuple(shape)} and the spec {spec}; want at most one entry for each axis"
            + ", so give a scalar an axis with x[None]" * (not shape)
        )


def _named_sharding(leaf: object) -> NamedSharding | None:
    if isinstance(leaf, Array) and not isinstance(leaf, Tracer) and isinstance(leaf.sharding, NamedSharding):
        return leaf.sharding
    return None


class _Call:
    """One call of a mapped function, with a spec for each leaf of its arguments. None passes a leaf as it is."""

    def __init__(
        self, args: tuple[Any, ...], mesh: Mesh | None, in_specs: Any, axis_names: frozenset[str], check: bool
    ) -> None:
        self.args, self.check = args, check
        self.leaves = tree.leaves(_OP, args)
        own = [_named_sharding(leaf) for leaf in self.leaves]
        meshes = {mesh} if mesh is not None else {sharding.mesh for sharding in own if sharding}
        if len(meshes) != 1:
            raise ValueError(f"{_OP}: the arguments do not tell one mesh, as no tracer does; pass mesh")
        (self.mesh,) = meshes
        self.axes = axis_names or frozenset(self.mesh.axis_names)
        if not self.axes <= set(self.mesh.axis_names):
            raise ValueError(f"{_OP}: axis_names is {sorted(self.axes)}; want some of {self.mesh.axis_names}")
        if in_specs is not _INFER:
            self.specs = tree.spread(_OP, "in_specs", in_specs, args)
        elif all(own):
            self.specs = [sharding.spec for sharding in own if sharding]
        else:
            raise ValueError(f"{_OP}: an argument has no NamedSharding, as no tracer does; pass in_specs")
        for i, (leaf, spec) in enumerate(zip(self.leaves, self.specs, strict=True)):
            if isinstance(leaf, RandomSource) and not spec:
                self.specs[i] = None
            elif spec is not None:
                self.leaves[i] = leaf if isinstance(leaf, Tracer) else as_leaf(_OP, leaf)
                self._check_divides(f"array {i} of the arguments", spec, getattr(self.leaves[i], "shape", ()))

    def _check_divides(self, role: str, spec: PartitionSpec, shape: Sequence[int]) -> None:
        _check_fits(role, spec, shape, self.mesh, self.axes)
        for axis, names in enumerate(spec._mesh_axes()):
            parts = functools.reduce(lambda n, name: n * self.mesh.shape[name], names, 1)
            if shape[axis] % parts:
                raise ValueError(
                    f"{_OP}: {role} has the shape {tuple(shape)}, and {spec} splits its axis {axis} among "
                    f"{parts} devices; want a size that they divide, so pad it"
                )

    def run(self, f: Callable[..., Any], out_specs: Any) -> Any:
        """Outside a trace, each argument first moves to where its spec puts it."""
        mapped = {
            i: leaf if is_number(leaf) else device_put(leaf, NamedSharding(self.mesh, spec))
            for i, (leaf, spec) in enumerate(zip(self.leaves, self.specs, strict=True))
            if spec is not None
        }

        def traced(tracers: dict[int, Tracer]) -> Any:
            return self.join(f, out_specs, [tracers.get(i, leaf) for i, leaf in enumerate(self.leaves)])

        return run_now(_OP, traced, mapped)

    def join(self, f: Callable[..., Any], out_specs: Any, leaves: Sequence[Any]) -> Any:
        trace = current()
        assert trace is not None
        b, pinned = trace.builder, trace.pinned
        if b._manual is not None:
            raise ValueError(f"{_OP}: it is called inside another; name the axes of both in the specs of one")
        if any(scope.ordering == "none" for scope in b._scopes):
            raise ValueError(f"{_OP}: it cannot be called inside the region of a reduction, a sort or a scatter")
        manual = Manual(b, self.mesh, self.axes)
        b._note(NamedSharding(self.mesh, PartitionSpec()), 0)  # the program runs there, whatever it takes and gives

        def enter(leaf: Any, spec: PartitionSpec | None) -> Any:
            if spec is None:
                return leaf
            x = as_tracer(leaf, _OP)
            return x if isinstance(x, Scalar) else Tracer(manual.enter(x.value, spec), x.weak_type)

        shards = tree.rebuild(self.args, map(enter, leaves, self.specs))
        b._manual, trace.pinned = manual, {}
        try:
            returned = f(*shards)
            results = [as_tracer(leaf, f"{_OP}: a result") for leaf in tree.leaves(_OP, returned)]
            specs = tree.spread(_OP, "out_specs", out_specs, returned)
            varying = manual.varying([x.value for x in results])
            whole = []
            for i, (x, spec, axes) in enumerate(zip(results, specs, varying, strict=True)):
                agreed = self._agreed(f"array {i} of the results", x, spec, axes)
                whole.append(Tracer(manual.leave(agreed.value, spec), x.weak_type))
        finally:
            b._manual, trace.pinned = None, pinned
            manual.close()
        placed = (place(x, NamedSharding(self.mesh, spec)) for x, spec in zip(whole, specs, strict=True))
        return tree.rebuild(returned, placed)

    def _agreed(self, role: str, x: Tracer, spec: PartitionSpec | None, varying: frozenset[str]) -> Tracer:
        """`x`, the same along the axes that its spec leaves out."""
        if spec is None:
            raise TypeError(f"{_OP}: out_specs has None for {role}; want a PartitionSpec, such as P()")
        _check_fits(role, spec, x.shape, self.mesh, self.axes)
        differing = [name for name in self.mesh.axis_names if name in varying - named_by(spec)]
        if differing and self.check:
            raise ValueError(
                f"{_OP}: out_specs has {spec} for {role}, which says that it is the same along the mesh axes "
                f"{differing}, but it may differ there; name them in the spec, or combine it with psum, pmean, "
                "pmax or all_gather"
            )
        if not differing:
            return x
        # Replicas that differed could send the devices different ways in the rest of the program.
        everyones = Team(_OP, differing).gather(reshaped(x, (1, *x.shape)), 0)
        return reshaped(apply(hlo.slice, everyones, [0] * everyones.ndim, (1, *x.shape)), x.shape)


def shard_map(
    f: Callable[..., Any] | None = None,
    /,
    *,
    out_specs: Any,
    in_specs: Any = _INFER,
    mesh: Mesh | None = None,
    axis_names: Iterable[str] = frozenset(),
    check_vma: bool = True,
) -> Callable[..., Any]:
    """Return a function that runs `f` on each device of a mesh, with that device's shards of the arguments.

    `f` is traced, as under `jit`, and may call collectives such as `psum`. Without `f`, return a decorator.

    Args:
        out_specs: How the devices' results are joined: a PartitionSpec for each, nested like them or
            less deeply. A result must be the same along every mesh axis that its spec leaves out.
        in_specs: How the arguments are split: one PartitionSpec, or a tuple with an entry for each.
            None passes an argument as it is. Outside `jit`, the default is their own NamedShardings.
        mesh: Outside `jit`, the default is that of the arguments.
        axis_names: The mesh axes that specs and collectives may name, by default all. The devices
            along any other repeat the work.
        check_vma: With False, a result that may differ where its spec says otherwise is not
            refused, and is that of the first device along those axes.
    """
    if mesh is not None and not isinstance(mesh, Mesh):
        raise TypeError(f"{_OP}: mesh is {mesh!r}; want a Mesh, such as one from goarray.make_mesh")
    if isinstance(axis_names, str) or not isinstance(axis_names, Iterable):
        raise TypeError(f"{_OP}: axis_names is {axis_names!r}; want a set of names")
    names = frozenset(axis_names)
    _check_specs("out_specs", out_specs)
    _check_specs("in_specs", None if in_specs is _INFER else in_specs)

    def wrap(f: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(f):
            raise TypeError(f"{_OP}: got {f!r}; want a function")

        @functools.wraps(f, updated=())
        def mapped(*args: Any, **kwargs: Any) -> Any:
            if kwargs:
                raise TypeError(f"{_OP}: got {list(kwargs)} by keyword, which in_specs does not cover; want positions")
            call = _Call(args, mesh, in_specs, names, bool(check_vma))
            return call.join(f, out_specs, call.leaves) if current() else call.run(f, out_specs)

        return mapped

    return wrap if f is None else wrap(f)
