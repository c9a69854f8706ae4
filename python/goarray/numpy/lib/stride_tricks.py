"""Sliding windows, where NumPy keeps them. A device has no strides, so they are copies."""

from ..._core.array import Array
from ..._core.operators import xp
from .._array_like import ArrayLike, traced
from .._operation import operation
from .._reduction import position_dtype
from .._shapes import Axes, as_ints, check_axis, iota

__all__ = ["sliding_window_view"]


@operation("x")
def sliding_window_view(x: ArrayLike, window_shape: Axes, axis: Axes = None) -> Array:
    """Every window of that shape along those axes, by default all. The window's own axes are added at the end.

    Outside `jit` the result takes the memory of all its elements.
    """
    op = "sliding_window_view"
    made: Array = traced(op, x)
    sizes = as_ints(op, "a size", window_shape)
    axes = [check_axis(op, i, made.ndim) for i in as_ints(op, "the axis", range(made.ndim) if axis is None else axis)]
    if len(sizes) != len(axes):
        raise ValueError(f"{op}: the window has the shape {sizes}; want a size for each of the axes {axes}")
    for size, along in zip(sizes, axes, strict=True):
        if not 0 <= size <= (length := made.shape[along]):
            raise ValueError(f"{op}: the window has the size {size} along axis {along}; want 0 to {length}")
        starts, offsets = (iota((length - size + 1, size), i, position_dtype(length)) for i in (0, 1))
        made = xp.moveaxis(xp.take(made, starts + offsets, axis=along), along + 1, -1)
    return made
