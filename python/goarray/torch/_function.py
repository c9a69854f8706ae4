"""The export's signature: which of the graph's inputs are weights, state and arguments, and how they nest."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import torch

from . import _lowering, _settings
from ._capture import Captured, input_nodes
from ._tensors import as_numpy, require_dense


class Function:
    """A captured program as `f(weights, [state,] *args, **kwargs)`."""

    def __init__(self, captured: Captured) -> None:
        self._program, self._sizes = captured.program, captured.sizes
        self._name = type(captured.module).__name__
        self._inputs = input_nodes(self._program)
        self._results, updates = self._outputs()

        tensors, self._weight_names = self._stored()
        by_target = dict(self._weight_names.values())
        self._updates = {by_target[target]: node for target, node in updates.items()}
        live = _lowering.reachable([self._results, self._updates])
        used = {name for node, (_, name) in self._weight_names.items() if node in live} - self._updates.keys()
        self.weights = {name: as_numpy(tensor) for name, tensor in tensors.items() if name in used}
        self.state = {name: as_numpy(tensors[name].clone()) for name in self._updates}  # the check runs the module

    def _outputs(self) -> tuple[list[Any], dict[str, Any]]:
        """The nodes or constants that forward returns, and the node of each buffer's new value."""
        (returned,) = self._program.graph.output_node().args
        outputs = list(zip(returned, self._program.graph_signature.output_specs, strict=True))
        results = [node for node, spec in outputs if spec.kind.name == "USER_OUTPUT"]
        updates = {}
        for node, spec in outputs:
            if spec.kind.name in ("BUFFER_MUTATION", "PARAMETER_MUTATION"):
                updates[spec.target] = node
            elif spec.kind.name == "USER_INPUT_MUTATION" and node not in results:
                raise ValueError(
                    f"torch.export: {self._name} writes to its input {spec.target}, which an export cannot do; "
                    "return that tensor too, or write to a clone"
                )
            elif spec.kind.name == "TOKEN":
                raise ValueError(f"torch.export: {self._name} has side effects, such as printing; an export has none")
            elif isinstance(node, str):
                raise ValueError(f"torch.export: {self._name} returns the string {node!r}; want tensors and numbers")
        return results, updates

    def _stored(self) -> tuple[dict[str, Any], dict[Any, tuple[str, str]]]:
        """Each distinct tensor by its first name; and for each node that reads one, its own name and that."""
        program, tensors, names = self._program, {}, {}
        values = {**program.state_dict, **program.constants}
        firsts: dict[Any, str] = {}
        for node, spec in zip(
            program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True
        ):
            if spec.kind.name == "USER_INPUT":
                continue
            if not isinstance(tensor := values.get(spec.target), torch.Tensor):
                raise ValueError(f"torch.export: {spec.target} is a {type(tensor).__name__}; want a tensor")
            require_dense(spec.target, tensor)
            place = tensor.data_ptr() or spec.target, tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj()
            name = firsts.setdefault(place, spec.target)
            tensors[name], names[node] = tensor, (spec.target, name)
        return tensors, names

    def arguments(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Nest a value for each leaf of the samples as the export takes them, which is without the fixed ones."""
        kept = (x if _is_tensor(node) else None for x, node in zip(leaves, self._inputs, strict=True))
        args, kwargs = _nested(self._program.call_spec.in_spec, kept)
        return [x for x in args if x is not None], {key: x for key, x in kwargs.items() if x is not None}

    def result(self, leaves: Sequence[Any]) -> Any:
        return _nested(self._program.call_spec.out_spec, iter(leaves))

    def serialize(self, platforms: Sequence[str]) -> bytes:
        nodes = jax.tree.leaves(self.arguments(self._inputs))  # in JAX's order, which sorts keys

        def function(weights: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self.state:
                weights, args = weights | args[0], args[1:]
            values = {node: weights[name] for node, (_, name) in self._weight_names.items() if name in weights}
            values |= zip(nodes, jax.tree.leaves((args, kwargs)), strict=True)
            results, state = _lowering.evaluate([self._results, self._updates], values, self._sizes)
            result = self.result([x if x is None else _lowering.as_result(x) for x in results])
            return (result, dict(state)) if self.state else result

        function.__name__ = self._name
        args, kwargs = self.arguments([_lowering.type_of(node.meta["val"], self._sizes) for node in self._inputs])
        stored = [self.weights, self.state] if self.state else [self.weights]
        with _settings.for_jax(platforms):
            exported = jax.export.export(jax.jit(function), platforms=platforms)(*stored, *args, **kwargs)
            return bytes(exported.serialize())


def _is_tensor(node: Any) -> bool:
    return isinstance(node.meta["val"], torch.Tensor)


def _nested(spec: Any, leaves: Iterator[Any]) -> Any:
    """Build one of PyTorch's trees from dicts, lists and tuples, which any reader of the export knows."""
    if spec.is_leaf():
        return next(leaves)
    children = list(map(_nested, spec.children(), itertools.repeat(leaves)))
    if isinstance(spec.type, type) and issubclass(spec.type, Mapping):
        keys = spec.context[1] if spec.type is defaultdict else spec.context
    elif dataclasses.is_dataclass(spec.type):
        keys = spec.context[0] if spec.context else None
    else:
        keys = None
    if isinstance(keys, list) and len(keys) == len(children):
        return dict(zip(keys, children, strict=True))
    return children if spec.type is list else tuple(children)
