"""The runtime as a framework's back end wants it: named devices, data handles, batches, metrics and traces."""

from ._client import SPMD_DEVICE, ComputationClient, MemoryInfo
from ._data import Data
from ._metrics import Metric, Metrics
from ._programs import CompileInstance, Computation

__all__ = [
    "SPMD_DEVICE",
    "CompileInstance",
    "Computation",
    "ComputationClient",
    "Data",
    "MemoryInfo",
    "Metric",
    "Metrics",
]
