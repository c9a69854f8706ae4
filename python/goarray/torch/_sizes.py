"""PyTorch's symbolic sizes as JAX's.

PyTorch traces with symbols of its own, and notes what the trace assumed of them. Here they get
the names of the user's Dims, and the assumptions become constraints, which every call checks.
"""

import functools
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import sympy
import torch
from torch.utils import _pytree as pytree


@dataclass
class Axis:
    """An axis of an input that `dynamic_shapes` lets vary."""

    input: str
    index: int
    dim: Any

    @property
    def root(self) -> Any:
        """The named Dim that it is, or derives from. Dim.AUTO and Dim.DYNAMIC have none."""
        return getattr(self.dim, "root", self.dim) if isinstance(self.dim, torch.export.Dim) else None


class Inexpressible(ValueError):
    """An expression that JAX's sizes have no form for."""


def dynamic_axes(module: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> dict[int, list[Axis]]:
    """The axes of each sample, by its id. A specification that fits no input is left for PyTorch to report."""
    found: dict[int, list[Axis]] = {}

    def visit(name: str, value: Any, spec: Any) -> None:
        if not isinstance(spec, Mapping | list | tuple):
            return
        if isinstance(value, torch.Tensor):
            dims = spec.items() if isinstance(spec, Mapping) else enumerate(spec)
            axes = [Axis(name, i, dim) for i, dim in dims if _varies(dim) and i in range(-value.ndim, value.ndim)]
            for axis in axes:
                if (size := value.shape[axis.index]) < 2:
                    raise ValueError(
                        f"torch.export: axis {axis.index} of {name} is dynamic, and its sample has length {size}, "
                        "which PyTorch takes for fixed; want a sample of at least 2. The export will still take 1"
                    )
            found[id(value)] = axes
            return
        children = pytree.tree_leaves(value, is_leaf=lambda x: x is not value)
        keys = list(value) if isinstance(value, Mapping) else range(len(children))
        specs = [spec.get(key) for key in keys] if isinstance(spec, Mapping) else spec
        for key, child, child_spec in zip(keys, children, specs, strict=False):
            visit(f"{name}_{key}" if name else str(key), child, child_spec)

    signature = inspect.signature(module.forward)
    try:
        arguments = dict(signature.bind(*args, **kwargs).arguments)
    except TypeError as error:
        raise TypeError(f"torch.export: the samples do not fit {type(module).__name__}.forward: {error}") from None
    for name, parameter in signature.parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD and not (
            isinstance(dynamic_shapes, dict) and name in dynamic_shapes
        ):
            arguments |= arguments.pop(name, {})
    visit("", arguments, dynamic_shapes)
    return found


def _varies(dim: Any) -> bool:
    return not isinstance(dim, int | None) and dim != torch.export.Dim.STATIC


class Sizes:
    """The symbolic sizes of one program.

    Attributes:
        samples, least: Each size's value in the samples, and the lowest that its range allows.
    """

    def __init__(self, axes: Sequence[tuple[Axis, Any]], ranges: Mapping[Any, Any]) -> None:
        self.samples: dict[str, int] = {}
        self.least: dict[str, int] = {}
        self._meanings: dict[Any, Any] = {}  # PyTorch's symbols, in terms of the names
        self._conditions: list[Any] = []
        traced = [(axis, size.node) for axis, size in axes if isinstance(size, torch.SymInt)]
        for axis, node in sorted(traced, key=lambda pair: (pair[0].root is None, not pair[1].expr.is_Symbol)):
            self._name(axis, node, ranges)
        if traced:
            environment = traced[0][1].shape_env
            noted = [guard.expr for guard in environment.guards]
            noted += [check.expr for checks in environment.deferred_runtime_asserts.values() for check in checks]
            self._conditions += self._needed([environment.replace(condition) for condition in noted], environment)
        self._scope = jax.export.SymbolicScope(list(dict.fromkeys(map(_constraint, self._conditions))))

    def _name(self, axis: Axis, node: Any, ranges: Mapping[Any, Any]) -> None:
        for symbol in sorted(node.expr.free_symbols - self._meanings.keys(), key=str):
            bounds = ranges.get(symbol, node.shape_env.var_to_range[symbol])
            if root := axis.root:
                name, low, high = root.__name__, root.min, root.max
                variable = sympy.Symbol(name, integer=True)
                size = variable if axis.dim is root else axis.dim.fn(variable)
                (meaning,) = sympy.solve(node.expr - size, symbol)
                (sample,) = sympy.solve(size - node.hint, variable)
            else:
                name = re.sub(r"\W", "_", f"{axis.input}_{axis.index}", flags=re.ASCII)
                while name in self.samples:
                    name += "_"
                # PyTorch traces as if every size were at least 2, and lets its own programs take 1.
                low, high = bounds.lower if bounds.lower > 2 or (axis.dim.min or 0) == 2 else 1, bounds.upper
                variable = meaning = sympy.Symbol(name, integer=True)
                sample = node.shape_env.size_hint(symbol)
            self._meanings[symbol] = meaning
            self.samples[name], self.least[name] = int(sample), max(int(low), 1)
            self._conditions += [variable >= low] if low > 1 else []
            self._conditions += [variable <= high] if isinstance(high, int | sympy.Integer) and high < 2**62 else []

    def _needed(self, conditions: Sequence[Any], environment: Any) -> Iterator[Any]:
        """Those that are about the inputs' sizes, and do not follow from their ranges."""
        for condition in conditions:
            if condition.free_symbols and condition.free_symbols <= self._meanings.keys():
                is_implied = environment.bound_sympy(condition).lower == sympy.true
                if not is_implied and (named := _on_integers(condition.xreplace(self._meanings))) != sympy.true:
                    yield named

    def knows(self, size: Any) -> bool:
        """Whether it follows from the inputs' shapes, and not from values."""
        return isinstance(size, int) or bool(size.node.expr.free_symbols <= self._meanings.keys())

    def translate(self, size: Any) -> Any:
        """An int or a SymInt, as an int or one of JAX's symbolic dimensions."""
        if isinstance(size, int):
            return size
        return self._parse(_text(size.node.expr.xreplace(self._meanings)))

    @functools.cached_property
    def _parse(self) -> Any:
        scope = self._scope
        return functools.cache(lambda text: jax.export.symbolic_shape(text, scope=scope)[0])

    def evaluate(self, size: Any, values: Mapping[str, int]) -> int:
        return size if isinstance(size, int) else int(_at(size.node.expr.xreplace(self._meanings), values))

    def allows(self, values: Mapping[str, int]) -> bool:
        return all(_at(condition, values) for condition in self._conditions)


def _at(expression: Any, values: Mapping[str, int]) -> Any:
    return expression.xreplace({symbol: sympy.Integer(values[symbol.name]) for symbol in expression.free_symbols})


_FUNCTIONS = {
    "FloorDiv": "floordiv",
    "CleanDiv": "floordiv",
    "Mod": "mod",
    "PythonMod": "mod",
    "Max": "max",
    "Min": "min",
}


def _text(e: Any) -> str:
    """An integer expression in the syntax of `jax.export.symbolic_shape`, which has no brackets."""
    total = ""
    for term in sorted(sympy.expand(e, deep=False).as_ordered_terms(), key=lambda x: x.could_extract_minus_sign()):
        factor, rest = term.as_coeff_Mul()
        if not factor.is_Integer:
            raise Inexpressible(f"torch.export: JAX cannot express the size {e}")
        atoms = [_atom(atom) for atom in sympy.Mul.make_args(rest) if atom != 1]
        digits = [] if abs(factor) == 1 and atoms else [str(abs(factor))]
        total += (" - " if factor < 0 else " + ") + "*".join(digits + atoms)
    return total[3:] if total[1] == "+" else f"0{total}"


def _atom(e: Any) -> str:
    kind = type(e).__name__
    if e.is_Symbol:
        return str(e)
    if kind in ("Pow", "PowByNatural") and e.args[1].is_Integer and e.args[1] > 0 and not e.args[0].is_Add:
        return "*".join([_atom(e.args[0])] * int(e.args[1]))
    if kind in _FUNCTIONS:
        return functools.reduce(lambda a, b: f"{_FUNCTIONS[kind]}({a}, {b})", map(_text, e.args))
    if kind in ("TruncToInt", "FloorToInt", "CeilToInt"):  # of sizes, which are not negative
        above, below = _fraction(e.args[0])
        return f"floordiv({_text(above + below - 1 if kind == 'CeilToInt' else above)}, {_text(below)})"
    raise Inexpressible(f"torch.export: JAX cannot express the size {e}")


def _fraction(e: Any) -> tuple[Any, Any]:
    """A float expression as a quotient of integer ones, if its constants are exact. The divisor is positive."""
    kind = type(e).__name__
    if e.is_integer:
        return e, sympy.Integer(1)
    if e.is_Number and (exact := sympy.Rational(float(e))).q <= 1024:
        return sympy.Integer(exact.p), sympy.Integer(exact.q)
    if kind == "ToFloat":
        return _fraction(e.args[0])
    if kind in ("IntTrueDiv", "FloatTrueDiv"):
        (a, b), (c, d) = map(_fraction, e.args)
        return (-a * d, -b * c) if c.is_negative else (a * d, b * c)
    if e.is_Mul:
        return functools.reduce(lambda x, y: (x[0] * y[0], x[1] * y[1]), map(_fraction, e.args))
    if e.is_Add:
        return functools.reduce(lambda x, y: (x[0] * y[1] + y[0] * x[1], x[1] * y[1]), map(_fraction, e.args))
    raise Inexpressible(f"torch.export: JAX cannot express the size {e}")


def _on_integers(condition: Any) -> Any:
    def cleared(comparison: Any) -> Any:
        (a, b), (c, d) = map(_fraction, comparison.args)
        return comparison.func(sympy.expand(a * d), sympy.expand(c * b))

    return condition.replace(lambda part: part.is_Relational, cleared)


def _constraint(condition: Any) -> str:
    """JAX takes an equality for a rule of rewriting, so each condition becomes an inequality."""
    if isinstance(condition, sympy.GreaterThan | sympy.LessThan):
        return f"{_text(condition.lhs)} {condition.rel_op} {_text(condition.rhs)}"
    if isinstance(condition, sympy.Eq) and _FUNCTIONS.get(type(condition.lhs).__name__) == "mod" and condition.rhs == 0:
        return f"{_text(condition.lhs)} <= 0"
    return f"{_margin(condition)} >= 0"


def _margin(condition: Any) -> str:
    """An expression that is negative just where the condition fails."""
    if isinstance(condition, sympy.And | sympy.Or):
        join = "min" if isinstance(condition, sympy.And) else "max"
        return functools.reduce(lambda a, b: f"{join}({a}, {b})", map(_margin, condition.args))
    if not condition.is_Relational:
        raise Inexpressible(f"torch.export: the module assumes {condition} of its sizes, which JAX cannot express")
    excess = condition.lhs - condition.rhs
    match condition.rel_op:
        case "==":
            return f"min({_text(excess)}, {_text(-excess)})"
        case "!=":
            return f"max({_text(excess - 1)}, {_text(-excess - 1)})"
    return _text({">=": excess, ">": excess - 1, "<=": -excess, "<": -excess - 1}[condition.rel_op])
