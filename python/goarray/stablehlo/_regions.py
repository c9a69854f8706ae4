"""Operations with regions. Each region is written by a Python function, which is called once."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._core.avals import ShapedArray
from ._builder import TOKEN, Attribute, Builder, Region, Struct, Type, Value
from ._elementwise import builder_of
from ._shapes import Axes

Body = Callable[..., Value | Sequence[Value]]


def _fill(region: Region, body: Body, takes: Sequence[Type]) -> list[Value]:
    with region:
        made: Any = body(*[region.parameter(like) for like in takes])
    return list(made) if isinstance(made, list | tuple) else [made]


def _on_elements(builder: Builder, body: Body, takes: Sequence[Type]) -> list[Region]:
    region = builder.region()
    region.returns(_fill(region, body, [ShapedArray((), like.dtype) for like in takes]))
    return [region]


def reduce(inputs: Sequence[Value], initial: Sequence[Value], /, dimensions: Axes, combine: Body) -> list[Value]:
    """`combine` takes an element of each input, then another of each, and returns one of each."""
    builder = builder_of("reduce", *inputs)
    regions = _on_elements(builder, combine, [*inputs, *inputs])
    return builder.op("reduce", [*inputs, *initial], {"dimensions": dimensions}, regions=regions)


def reduce_window(
    inputs: Sequence[Value],
    initial: Sequence[Value],
    /,
    window: Axes,
    combine: Body,
    *,
    strides: Axes | None = None,
    padding: Sequence[tuple[int, int]] | None = None,
    base_dilations: Axes | None = None,
    window_dilations: Axes | None = None,
) -> list[Value]:
    """`reduce` over each position of a sliding window. `padding` has a pair for each axis."""
    builder = builder_of("reduce_window", *inputs)
    pairs = [[operator.index(low), operator.index(high)] for low, high in padding or ()]
    attributes = {
        "window_dimensions": window,
        "window_strides": strides,
        "base_dilations": base_dilations,
        "window_dilations": window_dilations,
        "padding": Attribute(f"dense<{pairs}> : tensor<{len(pairs)}x2xi64>") if pairs else None,
    }
    regions = _on_elements(builder, combine, [*inputs, *inputs])
    return builder.op("reduce_window", [*inputs, *initial], attributes, regions=regions)


def sort(inputs: Sequence[Value], /, dimension: int, precedes: Body, *, stable: bool = True) -> list[Value]:
    """`precedes` takes two elements of the first input, then two of the second, and so on."""
    builder = builder_of("sort", *inputs)
    regions = _on_elements(builder, precedes, [x for x in inputs for _ in range(2)])
    return builder.op("sort", inputs, {"dimension": dimension, "is_stable": stable}, regions=regions)


def scatter(
    inputs: Sequence[Value],
    indices: Value,
    updates: Sequence[Value],
    /,
    combine: Body,
    *,
    update_window_dims: Axes,
    inserted_window_dims: Axes,
    scatter_dims_to_operand_dims: Axes,
    index_vector_dim: int,
    input_batching_dims: Axes = (),
    scatter_indices_batching_dims: Axes = (),
    unique_indices: bool = False,
) -> list[Value]:
    """`combine` takes an element of each input, then of each update."""
    builder = builder_of("scatter", *inputs)
    numbers: dict[str, Axes | int] = {
        "update_window_dims": update_window_dims,
        "inserted_window_dims": inserted_window_dims,
        "input_batching_dims": input_batching_dims,
        "scatter_indices_batching_dims": scatter_indices_batching_dims,
        "scatter_dims_to_operand_dims": scatter_dims_to_operand_dims,
        "index_vector_dim": index_vector_dim,
    }
    attributes = {"scatter_dimension_numbers": Struct("scatter", numbers), "unique_indices": unique_indices}
    regions = _on_elements(builder, combine, [*inputs, *inputs])
    return builder.op("scatter", [*inputs, indices, *updates], attributes, regions=regions)


def _ordered(builder: Builder, results: list[Value], is_ordered: bool) -> list[Value]:
    if is_ordered:
        builder.token = results.pop()
    return results


def while_loop(builder: Builder, condition: Body, body: Body, initial: Sequence[Value]) -> list[Value]:
    """Replace the values with `body(*values)` while `condition(*values)` holds."""
    test, step = builder._region("loop"), builder._region("loop")
    goes_on, stepped = _fill(test, condition, initial), _fill(step, body, initial)
    is_ordered = test._scope.token is not None or step._scope.token is not None
    if is_ordered:
        if test._scope.token is None:
            test.parameter(TOKEN)
        with step:
            stepped.append(builder.token)
        initial = [*initial, builder.token]
    test.returns(goes_on)
    step.returns(stepped)
    return _ordered(builder, builder.op("while", initial, regions=[test, step]), is_ordered)


def _branch(op: str, selector: Value, branches: Sequence[Body]) -> list[Value]:
    builder = builder_of(op, selector)
    regions = [builder._region("branch") for _ in branches]
    made = [_fill(region, branch, ()) for region, branch in zip(regions, branches, strict=True)]
    is_ordered = any(region._scope.token is not None for region in regions)
    for region, values in zip(regions, made, strict=True):
        with region:
            region.returns([*values, builder.token] if is_ordered else values)
    return _ordered(builder, builder.op(op, [selector], regions=regions), is_ordered)


def case(index: Value, /, branches: Sequence[Body]) -> list[Value]:
    """Run the branch that an int32 names, or the last if it names none. Branches take no argument."""
    return _branch("case", index, branches)


def if_(pred: Value, /, on_true: Body, on_false: Body) -> list[Value]:
    """The results of one of two functions, chosen by a scalar bool. Both must return the same types."""
    return _branch("if", pred, [on_true, on_false])
