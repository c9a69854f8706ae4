"""Broadcasting of shapes alone."""

from collections.abc import Sequence

from ._shapes import check_shape, common_shape

__all__ = ["broadcast_shapes"]


def broadcast_shapes(*shapes: int | Sequence[int]) -> tuple[int, ...]:
    """The shape to which arrays of these shapes broadcast together."""
    return common_shape("broadcast_shapes", *(check_shape("broadcast_shapes", shape) for shape in shapes))
