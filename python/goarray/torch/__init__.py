"""Exports PyTorch modules, to run where neither PyTorch nor JAX is installed.

Exporting needs the `torch` extra, whose packages are imported by the first call.
"""

from ._export import Export, export

__all__ = ["Export", "export"]


def __dir__() -> list[str]:
    return __all__
