"""Tokens, custom calls, and hints to the compiler."""

import operator
from collections.abc import Mapping, Sequence

from .._core.hlo_sharding import HloSharding
from .._core.sharding import Sharding
from ._builder import Attribute, Builder, Type, Value
from ._elementwise import builder_of


def after_all(tokens: Sequence[Value], /) -> Value:
    """A token that waits for all of these."""
    return builder_of("after_all", *tokens).op("after_all", tokens)[0]


def optimization_barrier(values: Sequence[Value], /) -> list[Value]:
    """The same values, across which the compiler moves and simplifies nothing."""
    return builder_of("optimization_barrier", *values).op("optimization_barrier", values)


def with_sharding(x: Value, /, sharding: Sharding | HloSharding) -> Value:
    """`x`, which the partitioner must shard so."""
    builder = builder_of("with_sharding", x)
    if builder._manual is not None:  # the partitioner leaves shards alone
        return x
    tiling = builder._note(sharding, x.ndim)
    if isinstance(sharding, Sharding) and sharding.num_devices == 1:
        return x
    return builder.op("custom_call", [x], {"call_target_name": "Sharding", "mhlo.sharding": tiling}, results=[x])[0]


def _layouts(role: str, layouts: Sequence[Sequence[int]] | None, types: Sequence[Type]) -> Attribute:
    ranks = [0 if getattr(like, "is_token", False) else len(like.shape) for like in types]
    if layouts is None:
        layouts = [range(rank)[::-1] for rank in ranks]
    orders = [list(map(operator.index, layout)) for layout in layouts]
    if [sorted(order) for order in orders] != [list(range(rank)) for rank in ranks]:
        raise ValueError(
            f"custom_call: the {role} layouts are {orders}; want an order of axes for each of the ranks {ranks}"
        )
    return Attribute(f"[{', '.join(f'dense<{order or str()}> : tensor<{len(order)}xindex>' for order in orders)}]")


def custom_call(
    builder: Builder,
    target: str,
    operands: Sequence[Value],
    results: Sequence[Type],
    *,
    backend_config: Attribute | str | bytes | None = None,
    has_side_effect: bool = False,
    api_version: int = 4,
    operand_layouts: Sequence[Sequence[int]] | None = None,
    result_layouts: Sequence[Sequence[int]] | None = None,
    sharding: HloSharding | None = None,
    attributes: Mapping[str, object] | None = None,
) -> list[Value]:
    """Call a handler that is registered with the plugin.

    Args:
        backend_config: For the FFI, which is version 4, a dictionary such as `Attribute("{n = 1 : i64}")`.
        operand_layouts, result_layouts: For each, its axes from the fastest to the slowest. By default row-major.
        sharding: Where the call runs in a partitioned program.
    """
    for operand in operands:
        builder._own("custom_call", operand)
    made = builder.op(
        "custom_call",
        operands,
        {
            "call_target_name": target,
            "api_version": Attribute(f"{operator.index(api_version)} : i32"),
            "backend_config": Attribute("{}") if backend_config is None and api_version == 4 else backend_config,
            "has_side_effect": bool(has_side_effect),
            "operand_layouts": _layouts("operand", operand_layouts, operands),
            "result_layouts": _layouts("result", result_layouts, results),
            "mhlo.sharding": None if sharding is None else str(sharding),
            **(attributes or {}),
        },
        results=results,
    )
    builder.has_side_effects |= bool(has_side_effect)
    return made
