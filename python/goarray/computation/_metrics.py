"""A client's counters and metrics."""

import numbers
from dataclasses import dataclass, fields
from typing import Any, Literal

from .._base import extension as ext
from .._base.options import as_integer
from ._arguments import text

Unit = Literal["", "seconds", "bytes"]


@dataclass(frozen=True)
class Metric:
    """The samples of one name, summed up. The percentiles are those of the last 1,024."""

    __module__ = "goarray.computation"

    unit: Unit
    count: int
    total: float
    min: float
    max: float
    p50: float
    p90: float
    p99: float


class Metrics:
    """What a ComputationClient has counted and timed. A framework may add its own names."""

    __module__ = "goarray.computation"

    def __init__(self, client: "ext.native.Handle") -> None:
        self._client = client

    def _read(self, part: str) -> Any:
        return ext.decode(ext.native.facade_ComputationMetrics(self._client))[part]

    def counters(self) -> dict[str, int]:
        """The value of each counter, by its name."""
        return dict(self._read("counters"))

    def snapshot(self) -> dict[str, Metric]:
        """Each metric that has a sample."""
        keys = [field.name.title() for field in fields(Metric)]
        return {name: Metric(*(facts[key] for key in keys)) for name, facts in self._read("metrics").items()}

    def report(self) -> str:
        """The metrics and the counters as two tables, to read."""
        return str(self._read("report"))

    def add(self, name: str, n: int = 1) -> None:
        """Add to a counter, which starts at 0."""
        op = "add"
        ext.native.facade_AddComputationCounter(self._client, text(op, "the name", name), as_integer(op, "n", n))

    def add_sample(self, name: str, value: float, unit: Unit = "") -> None:
        """Add a finite value to a metric, all of whose samples have one unit."""
        op = "add_sample"
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{op}: the value is {value!r}; want a number")
        ext.native.facade_AddComputationSample(
            self._client, text(op, "the name", name), text(op, "the unit", unit), float(value)
        )

    def reset(self) -> None:
        """Forget all counters and metrics."""
        ext.native.facade_ResetComputationMetrics(self._client)
