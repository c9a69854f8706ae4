"""Calling Python functions and FFI handlers from a function under `jit`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _tree, stablehlo as hlo
from ._array import Array
from ._avals import ShapedArray
from ._callback_checks import as_result, check_function, name_of
from ._hlo_sharding import HloSharding
from ._host import NDArray, to_host
from ._jit import jit
from ._sharding import Sharding
from ._tracing import Tracer, as_leaf, as_tracer, builder, canonical, current
from ._transfer import device_put
from .stablehlo._host import emit_callback


def _result_types(op: str, result_shape_dtypes: Any) -> list[ShapedArray]:
    leaves = _tree.leaves(op, result_shape_dtypes)
    for leaf in leaves:
        if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")) or isinstance(leaf, type):
            raise TypeError(f"{op}: result_shape_dtypes has {leaf!r}; want ShapeDtypeStructs or arrays, perhaps nested")
        if canonical(leaf.dtype) != leaf.dtype:
            raise ValueError(f"{op}: result_shape_dtypes has {leaf.dtype}, and enable_x64 is off; want a 32-bit dtype")
    return [ShapedArray(leaf.shape, leaf.dtype) for leaf in leaves]


def _outline(tree: Any) -> Any:
    """The containers of `tree` with `...` for each leaf."""
    return _tree.rebuild(tree, iter(lambda: ..., None))


def _in_order_of(model: Any, tree: Any) -> list[Any] | None:
    """The leaves of `tree` in the order of the outline's, or None if they are nested otherwise."""
    if model is ...:
        return None if tree is None or isinstance(tree, list | tuple | dict) else [tree]
    if model is None:
        return [] if tree is None else None
    if isinstance(model, dict):
        if not isinstance(tree, dict) or tree.keys() != model.keys():
            return None
        model, tree = list(model.values()), [tree[key] for key in model]
    elif tree is None and not model:
        return []
    if not isinstance(tree, list | tuple) or len(tree) != len(model):
        return None
    found = []
    for part, subtree in zip(model, tree, strict=True):
        if (leaves := _in_order_of(part, subtree)) is None:
            return None
        found += leaves
    return found


class _Flat:
    """A function of nested arrays, as one of operands and results. With `ordered`, both end with a token."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any, results: Any, ordered: bool) -> None:
        self.function, self._results, self._ordered = function, _outline(results), ordered
        arguments = _outline((args, kwargs))
        self._arguments = None if not kwargs and all(arg is ... for arg in arguments[0]) else arguments

    def __call__(self, *operands: NDArray | None) -> list[Any]:
        if self._arguments is None:
            returned = self.function(*(operands[:-1] if self._ordered else operands))
        else:
            args, kwargs = _tree.rebuild(self._arguments, iter(operands))
            returned = self.function(*args, **kwargs)
        if self._results is ... and type(returned) is np.ndarray:
            values: list[Any] | None = [returned]
        else:
            values = _in_order_of(self._results, returned)
        if values is None:
            got, want = (repr(tree).replace("Ellipsis", "array") for tree in (_outline(returned), self._results))
            raise ValueError(f"the callback {name_of(self.function)} returned {got}; result_shape_dtypes has {want}")
        return [*values, None] if self._ordered else values


def _snapshot(op: str, x: object) -> NDArray:
    leaf = as_leaf(op, x)
    values = np.asarray(leaf) if isinstance(leaf, Array) else np.array(to_host(leaf, 0, 0)[0])
    values.flags.writeable = False
    return values


def _call(
    op: str, callback: Callable[..., Any], results: Any, args: Any, kwargs: Any, sharding: object, effect: str | None
) -> Any:
    check_function(op, callback)
    if sharding is not None and not (isinstance(sharding, Sharding) and sharding.num_devices == 1):
        raise ValueError(f"{op}: the sharding is {sharding!r}; want None or one of a single device")
    types, leaves = _result_types(op, results), _tree.leaves(op, (args, kwargs))
    if current() is None:
        values = _Flat(callback, args, kwargs, results, False)(*(_snapshot(op, x) for x in leaves))
        checked = [
            as_result(f"the callback {name_of(callback)}: result {i}", value, like.dtype, like.shape)
            for i, (value, like) in enumerate(zip(values, types, strict=True))
        ]
        committed = (x.sharding._devices[0] for x in leaves if isinstance(x, Array) and x.committed)
        return _tree.rebuild(results, iter(device_put(checked, sharding or next(committed, None))))
    b, ordered = builder(), effect == "ordered"
    made = emit_callback(
        b,
        _Flat(callback, args, kwargs, results, ordered),
        [as_tracer(x, op).value for x in leaves] + ([b.token] if ordered else []),
        [*types, *[hlo.TOKEN] * ordered],
        has_side_effect=effect is not None,
        sharding=HloSharding.maximal(0),
    )
    if ordered:
        b.token = made.pop()
    return _tree.rebuild(results, map(_everywhere, made))


def _everywhere(made_on_one: hlo.Value) -> Tracer:
    """Otherwise a partitioned program would keep the value, and what it computes from it, on that device."""
    return Tracer(hlo.with_sharding(made_on_one, HloSharding.replicate()))


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: Sharding | None = None,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Return `callback(*args, **kwargs)`, computed on the host when the program runs.

    The compiler may drop the call if its results are unused, or repeat it. In a partitioned
    program it is called once, with whole arrays.

    Args:
        callback: Takes read-only NumPy arrays, nested as the arguments are. It may keep them.
        result_shape_dtypes: The shapes and dtypes of what it returns, nested in the same way.
        sharding: Outside `jit`, the device of the results.
        vmap_method: Accepted for JAX's sake. There is no `vmap`, so it has no effect.
    """
    return _call("pure_callback", callback, result_shape_dtypes, args, kwargs, sharding, None)


def io_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: Sharding | None = None,
    ordered: bool = False,
    **kwargs: Any,
) -> Any:
    """`pure_callback` for a function with side effects: it is called exactly as often as the program says.

    Args:
        ordered: Call it in the order of the traced code, among the other ordered callbacks.
    """
    return _call("io_callback", callback, result_shape_dtypes, args, kwargs, sharding, "ordered" if ordered else "any")


_ATTRIBUTE_TYPES = {"b": "i", "i": "i", "u": "ui", "f": "f"}


def _quoted(text: str | bytes) -> str:
    return '"' + "".join(f"\\{byte:02X}" for byte in (text.encode() if isinstance(text, str) else text)) + '"'


def _attribute(name: str, value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_quoted(str(key))} = {_attribute(key, item)}" for key, item in value.items()) + "}"
    if isinstance(value, str | bytes):
        return _quoted(value)
    numbers = None if isinstance(value, Array) else np.asarray(value)
    if (
        numbers is None
        or numbers.ndim > 1
        or numbers.dtype.kind not in _ATTRIBUTE_TYPES
        or numbers.dtype.name in ("float16", "float128")
        or (numbers.ndim and numbers.dtype == bool)
    ):
        raise TypeError(
            f"ffi_call: the attribute {name} is {value!r}; want a string, a dict, a bool, "
            "or an integer, a float32 or a float64, or a NumPy vector of those"
        )
    if numbers.dtype == bool:
        return "true" if numbers else "false"
    kind, flat = f"{_ATTRIBUTE_TYPES[numbers.dtype.kind]}{8 * numbers.itemsize}", numbers.reshape(-1)
    if numbers.dtype.kind == "f":  # as bits, which keeps NaN
        items = [f"0x{bits:X}" for bits in flat.astype(f"f{flat.itemsize}").view(f"u{flat.itemsize}").tolist()]
    else:
        items = [str(n) for n in flat.tolist()]
    if not numbers.ndim:
        return f"{items[0]} : {kind}"
    if numbers.dtype.kind == "u":  # XLA reads no unsigned array<>
        return f"dense<[{', '.join(items)}]> : tensor<{len(items)}x{kind}>"
    return f"array<{kind}{': ' * bool(items)}{', '.join(items)}>"


def ffi_call(
    target_name: str,
    result_shape_dtypes: Any,
    *,
    has_side_effect: bool = False,
    vmap_method: str | None = None,
    input_layouts: Sequence[Sequence[int]] | None = None,
    output_layouts: Sequence[Sequence[int]] | None = None,
    input_output_aliases: Mapping[int, int] | None = None,
) -> Callable[..., Any]:
    """Return a function that calls a registered target, with arrays by position and attributes by keyword.

    Outside `jit` it compiles a program for each set of types and attributes, and keeps them.

    Args:
        result_shape_dtypes: The shapes and dtypes of the results, perhaps nested.
        input_layouts, output_layouts: For each array, its axes from the slowest to the fastest,
            as in JAX. By default row-major.
        input_output_aliases: For an operand's position, the result that starts out as that operand.
    """
    if not isinstance(target_name, str):
        raise TypeError(f"ffi_call: the target is {target_name!r}; want its name")
    types, aliases = _result_types("ffi_call", result_shape_dtypes), dict(input_output_aliases or {})
    inward, outward = (
        None if layouts is None else [list(axes)[::-1] for axes in layouts]
        for layouts in (input_layouts, output_layouts)
    )

    def emit(config: str, *args: Any) -> Any:
        operands = [as_tracer(x, "ffi_call").value for x in args]
        listed = []
        for i, k in aliases.items():
            if not (0 <= i < len(operands) and 0 <= k < len(types)) or list(aliases.values()).count(k) > 1:
                raise ValueError(
                    f"ffi_call: input_output_aliases is {aliases}; want distinct places among "
                    f"{len(operands)} operands and {len(types)} results"
                )
            if ShapedArray(operands[i].shape, operands[i].dtype) != types[k]:
                raise TypeError(f"ffi_call: operand {i} is {operands[i]}, and its alias {types[k]}; want one type")
            listed.append(
                f"#stablehlo.output_operand_alias<output_tuple_indices = [{k if len(types) > 1 else ''}], "
                f"operand_index = {i}, operand_tuple_indices = []>"
            )
        made = hlo.custom_call(
            builder(),
            target_name,
            operands,
            types,
            backend_config=hlo.Attribute(config),
            has_side_effect=has_side_effect,
            operand_layouts=inward,
            result_layouts=outward,
            sharding=HloSharding.maximal(0) if has_side_effect else None,
            attributes={"output_operand_aliases": hlo.Attribute(f"[{', '.join(listed)}]")} if listed else None,
        )
        return _tree.rebuild(result_shape_dtypes, map(_everywhere if has_side_effect else Tracer, made))

    eager = jit(emit, static_argnums=0)
    return lambda *args, **attributes: (emit if current() else eager)(_attribute("", attributes), *args)
