"""Operations that move elements or contract axes."""

from collections.abc import Iterable, Sequence

from .._core.avals import ShapedArray
from ._builder import Attribute, Struct, Value
from ._elementwise import builder_of

Axes = Iterable[int]


def reshape(x: Value, /, shape: Axes) -> Value:
    """The same elements, in row-major order, under another shape."""
    return builder_of("reshape", x).op("reshape", [x], results=[ShapedArray(shape, x.dtype)])[0]


def broadcast_in_dim(x: Value, /, shape: Axes, dimensions: Axes) -> Value:
    """`dimensions` says which axis of the result each axis of `x` becomes."""
    builder, attributes = builder_of("broadcast_in_dim", x), {"broadcast_dimensions": dimensions}
    return builder.op("broadcast_in_dim", [x], attributes, results=[ShapedArray(shape, x.dtype)])[0]


def transpose(x: Value, /, permutation: Axes) -> Value:
    """`x` with its axes reordered: axis `i` of the result is axis `permutation[i]` of `x`."""
    return builder_of("transpose", x).op("transpose", [x], {"permutation": permutation})[0]


def reverse(x: Value, /, dimensions: Axes) -> Value:
    """`x` with the order of its elements reversed along those axes."""
    return builder_of("reverse", x).op("reverse", [x], {"dimensions": dimensions})[0]


def slice(x: Value, /, starts: Axes, limits: Axes, strides: Axes | None = None) -> Value:
    """The elements from `starts` up to `limits`, which are left out, in steps of `strides`."""
    builder = builder_of("slice", x)
    attributes = {
        "start_indices": starts,
        "limit_indices": limits,
        "strides": [1] * x.ndim if strides is None else strides,
    }
    return builder.op("slice", [x], attributes)[0]


def dynamic_slice(x: Value, /, starts: Sequence[Value], sizes: Axes) -> Value:
    """The block of those sizes at `starts`, a scalar for each axis. A start is clamped so that the block fits."""
    return builder_of("dynamic_slice", x).op("dynamic_slice", [x, *starts], {"slice_sizes": sizes})[0]


def dynamic_update_slice(x: Value, update: Value, /, starts: Sequence[Value]) -> Value:
    """`x` with `update` written at `starts`, a scalar for each axis. A start is clamped so that it fits."""
    return builder_of("dynamic_update_slice", x).op("dynamic_update_slice", [x, update, *starts])[0]


def concatenate(values: Sequence[Value], /, dimension: int) -> Value:
    """The values joined along an axis."""
    return builder_of("concatenate", *values).op("concatenate", values, {"dimension": dimension})[0]


def pad(x: Value, filler: Value, /, low: Axes, high: Axes, interior: Axes | None = None) -> Value:
    """`x` with the scalar `filler` before, after and between its elements, so many times along each axis."""
    builder = builder_of("pad", x)
    between = [0] * x.ndim if interior is None else interior
    attributes = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": between}
    return builder.op("pad", [x, filler], attributes)[0]


def dot_general(
    x: Value,
    y: Value,
    /,
    contracting: tuple[Axes, Axes],
    batching: tuple[Axes, Axes] = ((), ()),
    *,
    highest_precision: bool = False,
) -> Value:
    """The result has the batch axes, the other axes of `x`, then those of `y`.

    Without `highest_precision`, a GPU may round float32 operands to fewer bits.
    """
    numbers = {
        "lhs_batching_dimensions": batching[0],
        "rhs_batching_dimensions": batching[1],
        "lhs_contracting_dimensions": contracting[0],
        "rhs_contracting_dimensions": contracting[1],
    }
    highest = Attribute("[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]")
    attributes = {
        "dot_dimension_numbers": Struct("dot", numbers),
        "precision_config": highest if highest_precision else None,
    }
    return builder_of("dot_general", x).op("dot_general", [x, y], attributes)[0]


def gather(
    x: Value,
    indices: Value,
    /,
    *,
    offset_dims: Axes,
    collapsed_slice_dims: Axes,
    start_index_map: Axes,
    index_vector_dim: int,
    slice_sizes: Axes,
    operand_batching_dims: Axes = (),
    start_indices_batching_dims: Axes = (),
) -> Value:
    """The slices of `x` that start at `indices`. The keywords are the specification's dimension numbers."""
    numbers: dict[str, Axes | int] = {
        "offset_dims": offset_dims,
        "collapsed_slice_dims": collapsed_slice_dims,
        "operand_batching_dims": operand_batching_dims,
        "start_indices_batching_dims": start_indices_batching_dims,
        "start_index_map": start_index_map,
        "index_vector_dim": index_vector_dim,
    }
    attributes = {"dimension_numbers": Struct("gather", numbers), "slice_sizes": slice_sizes}
    return builder_of("gather", x).op("gather", [x, indices], attributes)[0]
