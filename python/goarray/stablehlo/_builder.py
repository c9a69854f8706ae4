"""Builders, regions and values. The runtime checks each operation and infers its types."""

from __future__ import annotations

import base64
import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal, Protocol, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base import extension as ext
from .._base.dtypes import as_dtype, as_shape, code_of, dtype_of, is_token, type_string
from .._base.paths import PACKAGE
from .._core.avals import ShapedArray
from .._core.device import Device
from .._core.hlo_sharding import HloSharding
from .._core.sharding import Sharding
from .._programs.executable import Executable, compile

_TOKEN_CODE = 23  # dtype.Token in Go


class Type(Protocol):
    """Anything with a shape and a dtype, such as a ShapeDtypeStruct or a Value, or else TOKEN."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""


class _TokenType:
    shape: tuple[int, ...] = (0,)
    dtype: np.dtype[Any] = np.dtype(bool)
    is_token = True

    def __repr__(self) -> str:
        return "TOKEN"


TOKEN: Type = _TokenType()


@dataclass(frozen=True)
class Attribute:
    """An attribute in MLIR's own syntax, such as "1 : i32"."""

    __module__ = "goarray.stablehlo"

    text: str


@dataclass(frozen=True)
class Enum:
    kind: str
    case: str


@dataclass(frozen=True)
class Struct:
    kind: str
    fields: Mapping[str, SupportsIndex | Iterable[SupportsIndex]]


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A parameter, or a result of an operation. A token looks like an empty array of bools."""

    __module__ = "goarray.stablehlo"

    builder: Builder
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_token: bool
    _number: int
    _scope: _Scope

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def _is_in_reach(self) -> bool:
        return self._scope.is_open and self._number not in self.builder._shards

    def __repr__(self) -> str:
        return f"Value({'token' if self.is_token else type_string(self.dtype, self.shape)})"


@dataclass(eq=False)
class _Scope:
    number: int
    ordering: Literal["none", "branch", "loop", "function"]
    token: int | None = None  # the number of the latest
    is_open: bool = True


def user_line() -> tuple[str, int]:
    """The innermost line being run outside this package."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


def _integers(name: str, values: Any) -> list[int]:
    try:
        numbers = [operator.index(value) for value in values]
    except TypeError:
        raise TypeError(f"{name} is {values!r}; want integers") from None
    if not all(-(2**63) <= n < 2**63 for n in numbers):
        raise ValueError(f"{name} is {values!r}; want integers of at most 64 bits")
    return numbers


def _attributes(attributes: Mapping[str, object]) -> list[dict[str, object]]:
    return [{"Name": name, **_attribute(name, value)} for name, value in attributes.items() if value is not None]


def _attribute(name: str, value: object) -> dict[str, object]:
    match value:
        case Attribute(text):
            return {"Text": text}
        case Enum(kind, case):
            return {"Kind": kind, "Enum": case}
        case Struct(kind, fields):
            listed = [(key, v, not isinstance(v, Iterable)) for key, v in fields.items()]
            members = [
                {"Name": key, "Values": _integers(key, [v] if one else v), "Single": one} for key, v, one in listed
            ]
            return {"Kind": kind, "Fields": members}
        case bool():
            return {"Bool": value}
        case str() | bytes():
            return {"Bytes": base64.b64encode(value.encode() if isinstance(value, str) else value).decode()}
        case Iterable():
            return {"Ints": _integers(name, value)}
    return {"Int": _integers(name, [value])[0]}


def _type(like: Type) -> dict[str, object]:
    if getattr(like, "is_token", False):
        return {"DType": _TOKEN_CODE}
    if not (hasattr(like, "shape") and hasattr(like, "dtype")):
        raise TypeError(
            f"got {like!r} as a type; want a ShapeDtypeStruct, anything else with a shape and a dtype, or TOKEN"
        )
    return {"DType": code_of(as_dtype(like.dtype)), "Shape": as_shape(like.shape)}


def tiling_text(sharding: Sharding | HloSharding, ndim: int) -> str:
    if isinstance(sharding, HloSharding):
        return str(sharding)
    if not isinstance(sharding, Sharding):
        raise TypeError(f"got {sharding!r} as a sharding; want a Sharding or an HloSharding")
    sharding._placement(ndim)  # checks the rank
    return "{replicated}" if sharding.is_fully_replicated else str(sharding.to_hlo_sharding(ndim))


class Region:
    """The body of an operation such as a loop. Within `with region:`, operations are added to it."""

    __module__ = "goarray.stablehlo"

    def __init__(self, builder: Builder, scope: _Scope) -> None:
        self._builder, self._scope = builder, scope

    def parameter(self, like: Type, /) -> Value:
        """The region's next parameter, with the shape and dtype of `like`."""
        return self._builder._parameter(self._scope, like)

    def returns(self, values: Sequence[Value], /) -> None:
        """End the region."""
        self._builder._op(self._scope, "return", values)

    def __enter__(self) -> Self:
        self._builder._scopes.append(self._scope)
        self._scope.is_open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._builder._scopes.pop().is_open = False


class Builder:
    """Writes one program. It is for one thread at a time.

    Args:
        locations: Whether the text says which line of Python made each operation.
    """

    __module__ = "goarray.stablehlo"

    def __init__(self, name: str = "main", *, locations: bool = True) -> None:
        self.name = name
        self.compile_arguments: dict[str, Any] = {}
        """Keywords that `compile` needs for this program, such as its host callbacks."""
        self.has_side_effects = False
        self._locations = locations
        self._handle = ext.native.Handle(ext.native.facade_NewBuilder())
        self._scopes = [_Scope(0, "function")]
        # These hold no Value, so that a builder is in no cycle.
        self._parameters: list[tuple[int, Sharding | HloSharding | None, dict[str, object]]] = []
        self._shardings: list[Sharding] = []
        self._manual: Any = None  # a Manual, while operations work on shards
        self._shards: set[int] = set()  # the values of those that have ended
        self._channels = 0  # of collectives

    def parameter(
        self, like: Type, /, *, sharding: Sharding | HloSharding | None = None, donate: bool = False
    ) -> Value:
        """Add a parameter to `main`."""
        if sharding is not None:
            self._note(sharding, len(like.shape))
        value = self._parameter(self._scopes[0], like)
        self._parameters.append((value.ndim, sharding, {"jax.buffer_donor": True} if donate else {}))
        return value

    def constant(
        self, values: ArrayLike, /, dtype: DTypeLike | None = None, shape: Iterable[int] | None = None
    ) -> Value:
        """A constant with those values. With `shape`, one value fills it."""
        host = np.asarray(values, None if dtype is None else as_dtype(dtype))
        host = host.astype(as_dtype(host.dtype), copy=False)
        if shape is not None and host.ndim:
            raise ValueError(
                f"constant: got a shape and {type_string(host.dtype, host.shape)}; want one value to fill it"
            )
        like = ShapedArray(host.shape if shape is None else shape, host.dtype)
        data = host[(0,) * host.ndim].tobytes() if host.size and not any(host.strides) else host.tobytes()
        return self._op(self._scopes[-1], "constant", (), results=[like], data=data)[0]

    def iota(self, shape: Iterable[int], dtype: DTypeLike, dimension: int) -> Value:
        """Each element is its index along that axis."""
        return self.op("iota", (), {"iota_dimension": dimension}, results=[ShapedArray(shape, dtype)])[0]

    def create_token(self) -> Value:
        """A token that waits for nothing."""
        return self.op("after_all", ())[0]

    @property
    def token(self) -> Value:
        """The token that orders side effects. Pass it to an operation, and assign the one that comes back.

        `while_loop`, `case` and `if_` carry it through their regions.
        """
        return self._token_at(len(self._scopes) - 1)

    @token.setter
    def token(self, token: Value) -> None:
        if not (isinstance(token, Value) and token.is_token and token.builder is self):
            raise TypeError(f"Builder.token: got {token!r}; want a token of this builder")
        self._token_at(len(self._scopes) - 1)
        self._scopes[-1].token = token._number

    def _token_at(self, depth: int) -> Value:
        if self._manual is not None:
            raise ValueError("shard_map: side effects cannot be ordered inside it; pass ordered=False")
        scope = self._scopes[depth]
        if scope.token is None:
            if scope.ordering == "none":
                raise ValueError("side effects cannot be ordered inside the region of a reduction, a sort or a scatter")
            if scope.ordering == "branch":
                first = self._token_at(depth - 1)
            else:
                first = (
                    self._parameter(scope, TOKEN) if scope.ordering == "loop" else self._op(scope, "after_all", ())[0]
                )
            scope.token = first._number
        return self._token_value(scope)

    def _token_value(self, scope: _Scope) -> Value:
        assert scope.token is not None
        return Value(self, TOKEN.shape, TOKEN.dtype, True, scope.token, scope)

    def region(self) -> Region:
        """An empty region, for an operation in the current one."""
        return self._region("none")

    def _region(self, ordering: Literal["none", "branch", "loop"]) -> Region:
        number = int(ext.native.facade_BuilderRegion(self._handle, self._scopes[-1].number))
        return Region(self, _Scope(number, ordering))

    def op(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, object] | None = None,
        *,
        regions: Sequence[Region] = (),
        results: Sequence[Type] | None = None,
    ) -> list[Value]:
        """Add any operation, such as "add" or "chlo.erf", and return its results.

        An attribute is a bool, an int, a str, bytes, a sequence of ints or an `Attribute`.
        `results` is needed where the operands and attributes do not decide them.
        """
        return self._op(self._scopes[-1], name, operands, attributes, regions, results)

    def _op(
        self,
        scope: _Scope,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, object] | None = None,
        regions: Sequence[Region] = (),
        results: Sequence[Type] | None = None,
        data: bytes | None = None,
    ) -> list[Value]:
        add = self._add if self._manual is None else self._manual.add
        return add(scope, name, operands, attributes, regions, results, data)

    def _add(
        self,
        scope: _Scope,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, object] | None = None,
        regions: Sequence[Region] = (),
        results: Sequence[Type] | None = None,
        data: bytes | None = None,
    ) -> list[Value]:
        if any(region._builder is not self for region in regions):
            raise ValueError(f"{name}: a region belongs to another builder")
        blob = None if data is None else ext.native.blob(data)
        file, line = user_line()
        request = {
            "Name": name,
            "Operands": [self._own(name, value) for value in operands],
            "Attributes": _attributes(attributes or {}),
            "Regions": [region._scope.number for region in regions],
            "Results": None if results is None else [_type(like) for like in results],
            "Location": {"File": file, "Line": line, "ErrorsOnly": not self._locations},
            "Data": 0 if blob is None else int(blob),
        }
        made = ext.decode(ext.native.facade_BuilderOp(self._handle, scope.number, ext.encode(request)))
        return [self._value(scope, *facts) for facts in made]

    def _call(self, callee: ext.native.Handle, operands: Sequence[Value]) -> list[Value]:
        if self._manual is not None:
            operands = list(map(self._manual.own, operands))
        scope, request = self._scopes[-1], ext.encode([self._own("call", value) for value in operands])
        made = ext.decode(ext.native.facade_BuilderCall(self._handle, scope.number, callee, request))
        results = [self._value(scope, *facts) for facts in made]
        if self._manual is not None:
            self._manual.record(operands, results)
        return results

    def _own(self, op: str, value: object) -> int:
        if not isinstance(value, Value):
            raise TypeError(f"{op}: got a {type(value).__name__}; want a Value, such as one from Builder.constant")
        if value.builder is not self:
            raise ValueError(f"{op}: {value} belongs to another builder")
        if value._number in self._shards:
            raise ValueError(f"{op}: {value} is a shard that has escaped from shard_map; return it from the function")
        return value._number

    def _value(self, scope: _Scope, number: int, code: int, shape: list[int]) -> Value:
        return Value(
            self, TOKEN.shape if is_token(code) else tuple(shape), dtype_of(code), is_token(code), number, scope
        )

    def _parameter(self, scope: _Scope, like: Type) -> Value:
        facts = ext.native.facade_BuilderParameter(self._handle, scope.number, ext.encode(_type(like)))
        value = self._value(scope, *ext.decode(facts))
        if self._manual is not None:
            self._manual.parameter(scope, value)
        return value

    def _note(self, sharding: Sharding | HloSharding, ndim: int) -> str:
        text = tiling_text(sharding, ndim)
        if isinstance(sharding, Sharding):
            self._shardings.append(sharding)
        return text

    def text(
        self, results: Sequence[Value], /, *, shardings: Sequence[Sharding | HloSharding | None] | None = None
    ) -> str:
        """The program that returns `results`, each with its sharding if it has one."""
        places = [None] * len(results) if shardings is None else shardings
        if len(places) != len(results):
            raise ValueError(f"text: got {len(places)} shardings for {len(results)} results; want one for each")
        return self._text(self._parameters, list(zip(results, places, strict=True)))

    def _text(
        self,
        parameters: Sequence[tuple[int, Sharding | HloSharding | None, dict[str, object]]],
        results: Sequence[tuple[Value, Sharding | HloSharding | None]],
        partitions: int = 0,
    ) -> str:
        def placed(sharding: Sharding | HloSharding | None, ndim: int) -> dict[str, object]:
            return {} if sharding is None else {"mhlo.sharding": tiling_text(sharding, ndim)}

        request = {
            "Name": self.name,
            "Partitions": partitions,
            "Parameters": [_attributes(placed(sharding, ndim) | more) for ndim, sharding, more in parameters],
            "Results": [
                {"Value": self._own("text", value), "Attributes": _attributes(placed(sharding, value.ndim))}
                for value, sharding in results
            ],
        }
        return str(ext.decode(ext.native.facade_BuilderModule(self._handle, ext.encode(request))))

    def compile(
        self,
        results: Sequence[Value],
        /,
        devices: Device | Sequence[Device] | None = None,
        *,
        shardings: Sequence[Sharding | HloSharding | None] | None = None,
        **options: Any,
    ) -> Executable:
        """`goarray.compile` of `text`. By default, the devices are those of the program's shardings."""
        text = self.text(results, shardings=shardings)
        named = [*self._shardings, *(s for s in shardings or () if isinstance(s, Sharding))]
        if len({sharding._devices for sharding in named}) > 1:
            raise ValueError(f"compile: the shardings are {named}; want all on one list of devices")
        if "host_callbacks" in options:  # those of channels, after the builder's own
            options["host_callbacks"] = [*self.compile_arguments.get("host_callbacks", ()), *options["host_callbacks"]]
        return compile(
            text, named[0]._devices if named and devices is None else devices, **self.compile_arguments | options
        )
