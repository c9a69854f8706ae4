"""Evaluates a graph of ATen's operations with JAX.

An operation is one of `_operations`, or else torchax's. PyTorch has recorded the type of every
value, and that is the authority: a result is converted to its dtype, and must have its shape.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import torch
from torch.fx.node import map_arg

from ._operations import OPERATIONS, as_operand, broadcastable
from ._settings import torchax_operations
from ._sizes import Inexpressible, Sizes
from ._tensors import dtype_of

_HALVES = (jnp.dtype("float16"), jnp.dtype("bfloat16"))
# PyTorch computes these in float32 for narrower floats, as it does pointwise operations.
_WIDENED = {
    "scaled_dot_product_attention",
    *("_softmax", "_log_softmax", "native_layer_norm", "native_group_norm", "_native_batch_norm_legit_no_training"),
    *(
        "var_mean",
        "sum",
        "mean",
        "var",
        "prod",
        "cumsum",
        "linalg_vector_norm",
        "avg_pool2d",
        "avg_pool3d",
        "_adaptive_avg_pool2d",
    ),
}
# torchax gets these wrong for symbolic sizes or for some arguments, where PyTorch's decomposition is right.
_DECOMPOSED = {"_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "native_group_norm", "reflection_pad1d"}
_ON_NUMBERS: dict[Any, Callable[..., Any]] = {
    torch.sym_float: lambda x: jnp.asarray(x, float),
    torch.sym_int: lambda x: jnp.asarray(x, int),
    torch.sym_max: jnp.maximum,
    torch.sym_min: jnp.minimum,
    torch.sym_not: jnp.logical_not,
    torch.sym_ite: jnp.where,
    torch._sym_sqrt: lambda x: jnp.sqrt(jnp.asarray(x, float)),
    math.trunc: lambda x: jnp.asarray(x, int),
    math.floor: lambda x: jnp.floor(x).astype(int),
    math.ceil: lambda x: jnp.ceil(x).astype(int),
}


def lacking(program: Any) -> set[Any]:
    """The operations that should be decomposed further."""
    graphs = [part.graph for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule)]
    targets = {node.target for graph in graphs for node in reachable(graph.output_node().args)}
    return {
        op
        for op in targets
        if isinstance(op, torch._ops.OpOverload)
        and (_name(op) in _DECOMPOSED or not (_name(op) in OPERATIONS or _torchax(op)))
    }


def reachable(roots: Any) -> set[Any]:
    """The nodes that those in a nested container depend on. Assertions are not among them."""
    pending: list[Any] = []
    map_arg(roots, pending.append)
    found = set(pending)
    while pending:
        new = set(pending.pop().all_input_nodes) - found
        found |= new
        pending += new
    return found


def evaluate(roots: Any, inputs: Mapping[Any, Any], sizes: Sizes) -> Any:
    """Replace the nodes in a nested container with their values, given those of the placeholders."""
    values = dict(inputs)
    for node in sorted(reachable(roots) - values.keys()):
        layers = [path for path, _ in node.meta.get("nn_module_stack", {}).values() if path]
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        try:
            with jax.named_scope(layers[-1] if layers else "forward"):
                values[node] = _value(node, args, kwargs, sizes)
        except Exception as error:
            reason = str(error).removeprefix("torch.export: ").partition("\n")[0] or type(error).__name__
            if isinstance(error, jax.errors.InconclusiveDimensionOperation):
                reason += " Give the Dim a min or a max that decides it, or fix that size"
            place = f" in {layers[-1]}" if layers else ""
            failure = ValueError(f"torch.export: cannot export {node.target}{place}: {reason}")
            if trace := node.meta.get("stack_trace"):
                failure.add_note(trace.rstrip())
            raise failure from error
    return map_arg(roots, values.__getitem__)


def as_result(value: Any) -> Any:
    """An array that is not weakly typed, from an array, a number or a symbolic size."""
    value = jnp.asarray(value)
    return jax.lax.convert_element_type(value, value.dtype)


def _name(op: Any) -> str:
    return str(op.name()).removeprefix("aten::").partition(".")[0]


def _torchax(op: Any) -> Any:
    registry = torchax_operations()
    entry = registry.get(op) or registry.get(op.overloadpacket)
    return entry.func if entry and entry.is_jax_function and not entry.needs_env else None


def _value(node: Any, args: Any, kwargs: Any, sizes: Sizes) -> Any:
    target, traced = node.target, node.meta.get("val")
    if node.op == "get_attr":
        return _subgraph(operator.attrgetter(target)(node.graph.owning_module).graph, sizes)
    if isinstance(traced, torch.SymInt | int) and sizes.knows(traced):
        try:
            return sizes.translate(traced)
        except Inexpressible:
            pass  # it can still be computed, as an operand
    if target is operator.getitem:
        return _conformed(args[0][args[1]], type_of(traced, sizes))
    if target is torch.ops.higher_order.cond:
        return jax.lax.cond(jnp.asarray(args[0], bool).reshape(()), args[1], args[2], *map(as_operand, args[3]))
    if target is torch.ops.higher_order.while_loop:
        more, step, start, rest = args
        start = tuple(map(as_result, start))
        return jax.lax.while_loop(lambda xs: more(*xs, *rest)[0].reshape(()), lambda xs: step(*xs, *rest), start)
    if isinstance(target, torch._ops.OpOverload):
        return _operation(node, args, kwargs, type_of(traced, sizes))
    if target in _ON_NUMBERS or getattr(target, "__module__", "") == "_operator":
        return _ON_NUMBERS.get(target, target)(*map(as_operand, args))
    raise ValueError("it has no lowering to JAX")


def _subgraph(graph: Any, sizes: Sizes) -> Callable[..., Any]:
    def run(*operands: Any) -> Any:
        inputs = {
            node: sizes.translate(size)
            if isinstance(size := node.meta.get("val"), torch.SymInt) and sizes.knows(size)
            else x
            for node, x in zip(graph.find_nodes(op="placeholder"), operands, strict=True)
        }
        results = evaluate(graph.output_node().args[0], inputs, sizes)
        return tuple(map(as_result, results if isinstance(results, list | tuple) else [results]))

    return run


def type_of(traced: Any, sizes: Sizes) -> Any:
    """A ShapeDtypeStruct for a tensor, a list for several, and None for a number."""
    if isinstance(traced, list | tuple):
        return [type_of(each, sizes) for each in traced]
    if not isinstance(traced, torch.Tensor):
        return None
    if not all(map(sizes.knows, traced.shape)):
        raise ValueError("the shape of its result depends on values; keep the shape and mask, as torch.where does")
    shape = tuple(map(sizes.translate, traced.shape))
    return jax.ShapeDtypeStruct(shape, dtype_of(traced))  # type: ignore[no-untyped-call]


def _operation(node: Any, args: Any, kwargs: Any, want: Any) -> Any:
    op, name = node.target, _name(node.target)
    if torch.Tag.nondeterministic_seeded in op.tags and not _is_plain_attention(name, args):
        raise ValueError("it draws random numbers, which would be the same at every call; take them as an input")
    if torch.Tag.pointwise in op.tags and not isinstance(want, list):
        args = list(_pointwise_operands(args, want, promotes=name not in ("where", "masked_fill", "ldexp")))
        kwargs = {key: as_operand(x) for key, x in kwargs.items()}
    if name in _WIDENED:
        args = [x.astype("float32") if isinstance(x, jax.Array) and x.dtype in _HALVES else x for x in args]
    result = NotImplemented
    if name in OPERATIONS:
        result = OPERATIONS[name](node, want, *args, **kwargs)
    if result is NotImplemented:
        if not (lowering := _torchax(op)):
            raise ValueError("it has no lowering to JAX")
        result = lowering(*_thawed(args), **kwargs)
    return result if isinstance(want, list) else _conformed(result, want)


def _is_plain_attention(name: str, args: Any) -> bool:
    return name == "scaled_dot_product_attention" and not any(args[4:5])  # which is the chance of dropout


def _thawed(value: Any) -> Any:
    """The graph's lists are immutable, and torchax changes some."""
    return [_thawed(x) for x in value] if isinstance(value, list | tuple) else value


def _pointwise_operands(args: Any, want: Any, promotes: bool) -> Iterator[Any]:
    """Convert the arrays to the type in which PyTorch computes, which JAX's promotion would not always choose."""
    dtype = jnp.dtype("float32") if want.dtype in _HALVES else want.dtype
    for x in map(as_operand, args):
        if isinstance(x, jax.Array):
            x = broadcastable(x, want.shape)
            if promotes and dtype.kind != "b" and (x.dtype.kind == "c") <= (dtype.kind == "c"):
                x = x.astype(dtype)
        yield x


def _conformed(value: Any, want: Any) -> Any:
    if want is None:
        return value
    value = jnp.asarray(value)
    if value.shape != want.shape:
        raise ValueError(f"its lowering gives the shape {value.shape}, and PyTorch {want.shape}")
    return jax.lax.convert_element_type(value, want.dtype)
