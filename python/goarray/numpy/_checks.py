"""Errors that a program raises when it runs, for bad values that no NaN can stand for."""

from __future__ import annotations

from dataclasses import dataclass

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.hlo_sharding import HloSharding
from .._trace.tracing import as_tracer, builder


@dataclass(frozen=True)
class _Refusal:
    message: str

    def __call__(self, _: object) -> None:
        raise ValueError(self.message)


def refuse_if(is_bad: Array, message: str) -> None:
    """Have the program raise a ValueError if the traced scalar is true. Only then does it call the host."""
    flag = as_tracer(is_bad).value

    def refuse() -> list[hlo.Value]:
        hlo.emit_callback(
            builder(), _Refusal(message), [flag], [], has_side_effect=True, sharding=HloSharding.maximal(0)
        )
        return []

    hlo.if_(flag, refuse, list)
