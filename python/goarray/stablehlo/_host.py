"""Operations that reach the host: callbacks, sends and receives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.dtypes import code_of
from .._core.avals import ShapedArray
from .._core.client import default_client
from .._core.hlo_sharding import HloSharding
from .._core.host import NDArray
from .._programs.callback_checks import check_channel, check_function, conform, name_of
from ._builder import TOKEN, Attribute, Builder, Type, Value, _type
from ._effects import _layouts, custom_call
from ._elementwise import builder_of

Layouts = Sequence[Sequence[int]]

_DEVICE_TO_HOST, _HOST_TO_DEVICE = 2, 3  # kinds of channel


@dataclass(frozen=True)
class CallbackDescriptor:
    """A function's index in a builder's table of host callbacks, and the types that it takes and returns.

    Attributes:
        callback: The table's entry, for `host_callbacks` of `deserialize_executable`.
    """

    __module__ = "goarray.stablehlo"

    index: int
    callback: Callable[..., Any]
    operands: tuple[Type, ...]
    results: tuple[Type, ...]
    operand_layouts: Layouts | None
    result_layouts: Layouts | None


def _plain(like: Type) -> Type:
    _type(like)  # checks it
    return TOKEN if getattr(like, "is_token", False) else ShapedArray(like.shape, like.dtype)


@dataclass(frozen=True)
class _InLayouts:
    """Calls a function for a program whose arrays are not row-major. The runtime moves their bytes as if they were."""

    function: Callable[..., Any]
    results: tuple[Type, ...]
    operand_layouts: Layouts | None
    result_layouts: Layouts | None

    def __call__(self, *operands: Any) -> Any:
        if self.operand_layouts is not None:
            operands = tuple(map(_from_layout, operands, self.operand_layouts))
        values = self.function(*operands)
        if self.result_layouts is None:
            return values
        types = [(0, ()) if like is TOKEN else (code_of(like.dtype), like.shape) for like in self.results]
        return tuple(
            map(_to_layout, conform(f"the callback {name_of(self.function)}", values, types), self.result_layouts)
        )


def _from_layout(x: NDArray | None, layout: Sequence[int]) -> NDArray | None:
    stored = list(layout)[::-1]
    return None if x is None else x.reshape([x.shape[axis] for axis in stored]).transpose(np.argsort(stored).tolist())


def _to_layout(x: NDArray | None, layout: Sequence[int]) -> NDArray | None:
    return None if x is None else x.transpose(list(layout)[::-1]).reshape(x.shape)


def callback_descriptor(
    builder: Builder,
    function: Callable[..., Any],
    operands: Sequence[Type],
    results: Sequence[Type],
    *,
    operand_layouts: Layouts | None = None,
    result_layouts: Layouts | None = None,
) -> CallbackDescriptor:
    """Add a function to the builder's host callbacks, for any number of `emit_callback_from_descriptor`.

    It gets a read-only NumPy array for each operand and returns one for each result. A token is None.
    A layout lists an array's axes from the fastest to the slowest in the program's memory.
    """
    check_function("callback_descriptor", function)
    takes, gives = tuple(map(_plain, operands)), tuple(map(_plain, results))
    _layouts("operand", operand_layouts, takes)
    _layouts("result", result_layouts, gives)
    inward, outward = (
        None if given is None else tuple(map(tuple, given)) for given in (operand_layouts, result_layouts)
    )
    if inward is not None or outward is not None:
        function = _InLayouts(function, gives, inward, outward)
    table = builder.compile_arguments.setdefault("host_callbacks", [])
    # Functions go before the entries for channels, which have no index.
    index = len(table) if not table or callable(table[-1]) else sum(map(callable, table))
    table.insert(index, function)
    return CallbackDescriptor(index, function, takes, gives, inward, outward)


def emit_callback_from_descriptor(
    builder: Builder,
    descriptor: CallbackDescriptor,
    operands: Sequence[Value],
    *,
    has_side_effect: bool = False,
    sharding: HloSharding | None = None,
) -> list[Value]:
    """Call a described function, and return its results.

    Args:
        has_side_effect: Without it the compiler may drop, merge or repeat the call.
        sharding: Where it runs in a partitioned program.
    """
    op, table = "emit_callback", builder.compile_arguments.get("host_callbacks", [])
    if not isinstance(descriptor, CallbackDescriptor):
        raise TypeError(f"{op}: the descriptor is {descriptor!r}; want one from callback_descriptor")
    if descriptor.index >= len(table) or table[descriptor.index] is not descriptor.callback:
        raise ValueError(f"{op}: the descriptor belongs to another builder")
    for operand in operands:
        builder._own(op, operand)
    if (given := tuple(map(_plain, operands))) != descriptor.operands:
        raise TypeError(f"{op}: the operands are {list(given)}; the descriptor takes {list(descriptor.operands)}")
    return custom_call(
        builder,
        "goarray_callback",
        operands,
        descriptor.results,
        backend_config=Attribute(f"{{index = {descriptor.index} : ui64}}"),
        has_side_effect=has_side_effect,
        operand_layouts=descriptor.operand_layouts,
        result_layouts=descriptor.result_layouts,
        sharding=sharding,
    )


def emit_callback(
    builder: Builder,
    function: Callable[..., Any],
    operands: Sequence[Value],
    results: Sequence[Type],
    *,
    operand_layouts: Layouts | None = None,
    result_layouts: Layouts | None = None,
    has_side_effect: bool = False,
    sharding: HloSharding | None = None,
) -> list[Value]:
    """`callback_descriptor` and `emit_callback_from_descriptor` in one."""
    for operand in operands:
        builder._own("emit_callback", operand)
    descriptor = callback_descriptor(
        builder, function, operands, results, operand_layouts=operand_layouts, result_layouts=result_layouts
    )
    return emit_callback_from_descriptor(
        builder, descriptor, operands, has_side_effect=has_side_effect, sharding=sharding
    )


def _transfer(
    op: str,
    operands: list[Value],
    results: list[Type],
    channel: int,
    platform: str | None,
    sharding: HloSharding | None,
) -> list[Value]:
    builder, channel = builder_of(op, *operands), check_channel(op, channel)
    value = _plain(operands[0] if op == "send" else results[0])
    if value is TOKEN or not operands[-1].is_token:
        raise TypeError(f"{op}: the value is {value} and the token {operands[-1]}; want an array and a token")
    if platform == "cpu" or (platform is None and default_client().platform in ("cpu", "cuda")):
        config = Attribute(f"{{channel = {channel} : i64}}")
        return custom_call(
            builder, f"goarray_{op}", operands, results, backend_config=config, has_side_effect=True, sharding=sharding
        )
    kind = _DEVICE_TO_HOST if op == "send" else _HOST_TO_DEVICE
    attributes = {
        "channel_handle": Attribute(f"#stablehlo.channel_handle<handle = {channel}, type = {kind}>"),
        "is_host_transfer": True,
        "mhlo.sharding": None if sharding is None else str(sharding),
    }
    builder.has_side_effects = True
    return builder.op(op, operands, attributes, results=results)


def send(
    x: Value, token: Value, /, channel: int, *, platform: str | None = None, sharding: HloSharding | None = None
) -> Value:
    """Send `x` to the host callback of a channel, after `token`. Return the token for what comes next.

    Args:
        platform: The one whose own host transfers to write. For "cpu", which has none, and by
            default on CUDA too, the operation is a custom call: that runs on both, and tells
            the partitions of a program apart.
    """
    return _transfer("send", [x, token], [TOKEN], channel, platform, sharding)[0]


def recv(
    like: Type, token: Value, /, channel: int, *, platform: str | None = None, sharding: HloSharding | None = None
) -> tuple[Value, Value]:
    """Receive a value of that type from the host callback of a channel, as `send` sends. Return it and a token."""
    value, after = _transfer("recv", [token], [like, TOKEN], channel, platform, sharding)
    return value, after
