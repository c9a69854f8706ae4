"""From a module to a graph of ATen's core operations, which mutates nothing."""

import copy
import itertools
from collections import ChainMap
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from . import _lowering, _settings
from ._sizes import Axis, Sizes, dynamic_axes
from ._tensors import require_dense


@dataclass
class Captured:
    """The module and the samples are copies, which nobody else holds."""

    module: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    program: Any
    sizes: Sizes


def capture(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any) -> Captured:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"torch.export: the module is a {type(module).__name__}; want a torch.nn.Module")
    for name, tensor in itertools.chain(module.named_parameters(), module.named_buffers()):
        require_dense(name, tensor)
    for name, tree in {"args": args, "kwargs": kwargs}.items():
        for path, leaf in pytree.tree_leaves_with_path(tree):
            _require_input(name + pytree.keystr(path), leaf)
    if hasattr(dynamic_shapes, "dynamic_shapes"):  # a ShapesCollection knows the samples by their identity
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)

    module = _copy_of(module)
    module.eval()
    args, kwargs = cloned((args, kwargs))  # one tensor that is given twice would be traced as one input
    axes = dynamic_axes(module, args, kwargs, dynamic_shapes)
    with _settings.for_tracing():
        program = torch.export.export(
            module,
            args,
            kwargs,
            dynamic_shapes=dynamic_shapes,
            strict=False,
            # Or it refuses every equality that it cannot prove, such as min(n, 3 * n) == n in grouped attention.
            prefer_deferred_runtime_asserts_over_guards=True,
        )
        program = _decomposed(program)
    return Captured(module, args, kwargs, program, _sizes(program, (args, kwargs), axes))


def cloned(tree: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(memory_format=torch.contiguous_format), tree)


def input_nodes(program: Any) -> list[Any]:
    """The graph's node for each leaf of `(args, kwargs)`."""
    nodes = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    return [node for node, spec in nodes if spec.kind.name == "USER_INPUT"]


def _require_input(name: str, leaf: Any) -> None:
    if isinstance(leaf, torch.Tensor):
        require_dense(name, leaf)
    elif not isinstance(leaf, bool | int | float | str | None):
        raise TypeError(
            f"torch.export: {name} is a {type(leaf).__name__}; want tensors, numbers, strings and None, "
            "in tuples, lists and dicts"
        )


def _copy_of(module: Any) -> Any:
    """A deep copy, which shares only the attributes that cannot be copied, such as locks."""
    known = {id(x): x for x in itertools.chain(module.modules(), module.parameters(), module.buffers())}
    copies: dict[int, Any] = {}
    for part in module.modules():
        for value in [*vars(part).values(), *part.buffers(recurse=False)]:
            if isinstance(value, torch.Tensor) and not value.is_leaf:  # as weight_norm leaves; deepcopy refuses it
                copies[id(value)] = value.detach().clone()
                continue
            trial: Any = ChainMap({}, known)
            try:
                copy.deepcopy(value, trial)
            except (TypeError, RuntimeError, copy.Error):
                copies[id(value)] = value
    return copy.deepcopy(module, copies)


def _decomposed(program: Any) -> Any:
    """Apply PyTorch's usual decompositions, and then its others to what still has no lowering."""
    usual = torch.export.default_decompositions()
    # Its decomposition has other strides, on which a later view fails, and assumes things of the sizes.
    usual.pop(torch.ops.aten.scaled_dot_product_attention.default)
    program = program.run_decompositions(usual)
    table: dict[Any, Any] = {}
    while more := torch._decomp.get_decompositions([op for op in _lowering.lacking(program) if op not in table]):
        table |= more
        program = program.run_decompositions(dict(table))
    return program


def _sizes(program: Any, samples: Any, axes: dict[int, list[Axis]]) -> Sizes:
    traced: list[tuple[Axis, Any]] = []
    for sample, node in zip(pytree.tree_leaves(samples), input_nodes(program), strict=True):
        if isinstance(node.meta["val"], torch.SymInt):
            raise ValueError(
                f"torch.export: the integer {node.name} is dynamic; pass it as a tensor, or leave it fixed"
            )
        traced += [(axis, node.meta["val"].shape[axis.index]) for axis in axes.get(id(sample), ())]
    return Sizes(traced, program.range_constraints)
