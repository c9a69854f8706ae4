"""Calling a registered FFI target from array code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import stablehlo as hlo
from .._base import tree
from .._core.array import Array
from .._core.avals import ShapedArray
from .._core.hlo_sharding import HloSharding
from .._trace.tracing import Tracer, as_tracer, builder, current
from .host_callbacks import everywhere, result_types
from .jit import jit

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
    types, aliases = result_types("ffi_call", result_shape_dtypes), dict(input_output_aliases or {})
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
        return tree.rebuild(result_shape_dtypes, map(everywhere if has_side_effect else Tracer, made))

    eager = jit(emit, static_argnums=0)
    return lambda *args, **attributes: (emit if current() else eager)(_attribute("", attributes), *args)
