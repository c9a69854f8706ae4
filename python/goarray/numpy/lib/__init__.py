"""What ordinary code takes from `numpy.lib`."""

from . import stride_tricks

__all__ = ["stride_tricks"]
