"""What the compiler reports of a program."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class CompiledMemoryStats:
    """The bytes that one run needs on each device. The `host_` fields count host memory.

    `alias_size_in_bytes` is the part of the arguments that results reuse.
    """

    __module__ = "goarray"

    generated_code_size_in_bytes: int
    argument_size_in_bytes: int
    output_size_in_bytes: int
    alias_size_in_bytes: int
    temp_size_in_bytes: int
    host_generated_code_size_in_bytes: int
    host_argument_size_in_bytes: int
    host_output_size_in_bytes: int
    host_alias_size_in_bytes: int
    host_temp_size_in_bytes: int
    peak_memory_in_bytes: int


def memory_stats(reply: dict[str, int]) -> CompiledMemoryStats:
    return CompiledMemoryStats(*(reply[field.name.title().replace("_", "")] for field in fields(CompiledMemoryStats)))


def named_values(reply: dict[str, Any]) -> dict[str, Any]:
    """Read a plugin's attributes or estimates, whose floats the facade gives as text."""
    return {name: float(value["float"]) if isinstance(value, dict) else value for name, value in sorted(reply.items())}
