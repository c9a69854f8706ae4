"""The operations for which torchax's lowering fails on symbolic sizes, or departs from PyTorch.

Each takes its node, the type of its result, and ATen's arguments. It may leave the conversion to
that dtype to its caller, and returns NotImplemented to hand a case to torchax.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Lowering = Callable[..., Any]
OPERATIONS: dict[str, Lowering] = {}


def _lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        OPERATIONS.update(dict.fromkeys(names, function))
        return function

    return register


def as_operand(x: Any) -> Any:
    """A symbolic size as a scalar array. Anything else passes."""
    return jnp.asarray(x) if jax.export.is_symbolic_dim(x) else x


def relabel(x: Any, shape: Sequence[Any]) -> Any:
    """Respell a shape as one that PyTorch knows to be equal, where JAX cannot prove it. The padding is of nothing."""
    if x.shape == tuple(shape):
        return x
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, new - old, 0) for old, new in zip(x.shape, shape, strict=True)])


def broadcastable(x: Any, shape: Sequence[Any]) -> Any:
    """`relabel`, for an array that PyTorch broadcasts to the shape."""
    sizes = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
    return relabel(x, [1 if have == 1 else size for have, size in sizes])


def _surely(condition: Callable[[], Any]) -> bool:
    try:
        return bool(condition())
    except (jax.errors.InconclusiveDimensionOperation, jax.errors.TracerBoolConversionError):
        return False


def _with(shape: Sequence[Any], axis: int, size: Any) -> list[Any]:
    changed = list(shape)
    changed[axis] = size
    return changed


# Making arrays


@_lowers("full", "full_like")
def _full(node: Any, want: Any, like: Any, fill_value: Any, **_: Any) -> Any:
    return jnp.full(want.shape, as_operand(fill_value), want.dtype)


@_lowers("scalar_tensor")
def _scalar_tensor(node: Any, want: Any, value: Any, **_: Any) -> Any:
    return as_operand(value)


@_lowers("empty", "empty_like", "empty_strided", "empty_permuted")
def _empty(node: Any, want: Any, *_: Any, **__: Any) -> Any:
    return jnp.zeros(want.shape, want.dtype)


@_lowers("arange")
def _arange(node: Any, want: Any, *bounds: Any, **_: Any) -> Any:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    steps = lax.iota("int64", want.shape[0])
    return steps if start == 0 and step == 1 else as_operand(start) + as_operand(step) * steps


@_lowers("_to_copy", "clone", "alias", "lift_fresh_copy")
def _same(node: Any, want: Any, x: Any, **_: Any) -> Any:
    return x.real if x.dtype.kind == "c" and want.dtype.kind not in "cb" else x


@_lowers("copy")
def _copy(node: Any, want: Any, x: Any, source: Any, non_blocking: bool = False) -> Any:
    return _expand(node, want, jnp.asarray(source))


@_lowers("_local_scalar_dense")
def _item(node: Any, want: Any, x: Any) -> Any:
    return x.reshape(()).astype(bool if x.dtype == bool else int if x.dtype.kind in "iu" else float)


# Shapes


@_lowers("view", "_unsafe_view", "squeeze", "unsqueeze")
def _view(node: Any, want: Any, x: Any, *_: Any) -> Any:
    if node.target.name() == "aten::view.dtype":
        parts = want.dtype.itemsize // x.dtype.itemsize
        x = lax.bitcast_convert_type(x.reshape(*want.shape, parts) if parts > 1 else x, want.dtype)
    size = math.prod(want.shape)
    return (x if x.size == size else relabel(x.ravel(), [size])).reshape(want.shape)


@_lowers("expand")
def _expand(node: Any, want: Any, x: Any, *_: Any, **__: Any) -> Any:
    return jnp.broadcast_to(broadcastable(x, want.shape), want.shape)


@_lowers("repeat")
def _repeat(node: Any, want: Any, x: Any, repeats: Any) -> Any:
    shape = (1,) * (len(repeats) - x.ndim) + x.shape
    spread = [size for pair in zip(repeats, shape, strict=True) for size in pair]
    return _view(node, want, lax.broadcast_in_dim(x.reshape(shape), spread, range(1, len(spread), 2)))


@_lowers("cat")
def _cat(node: Any, want: Any, tensors: Any, dim: int = 0) -> Any:
    parts = [relabel(x.astype(want.dtype), _with(want.shape, dim, x.shape[dim])) for x in tensors if x.shape != (0,)]
    return relabel(jnp.concatenate(parts, dim), want.shape) if parts else _empty(node, want)


@_lowers("constant_pad_nd")
def _pad(node: Any, want: Any, x: Any, pad: Any, value: Any = 0) -> Any:
    lows = [0] * (x.ndim - len(pad) // 2) + list(pad[-2::-2])
    widths = [(low, new - old - low, 0) for low, old, new in zip(lows, x.shape, want.shape, strict=True)]
    return lax.pad(x, jnp.asarray(value, x.dtype), widths)


@_lowers("as_strided")
def _as_strided(node: Any, want: Any, x: Any, size: Any, stride: Any, storage_offset: Any = None) -> Any:
    """The strides are those of PyTorch's memory, so the operand is first put in that order."""
    traced = node.args[0].meta["val"]
    order = traced.dim_order()
    if not traced.permute(order).is_contiguous() or traced.storage_offset() != 0:
        raise ValueError("it reads the memory around a view; make its operand contiguous")
    places = (lax.broadcasted_iota("int64", want.shape, i) * as_operand(step) for i, step in enumerate(stride))
    return x.transpose(order).ravel()[sum(places, jnp.asarray(storage_offset or 0))]


# Indexing


def _start(start: Any, size: Any) -> Any:
    """Where a slice begins, as in Python."""
    if start is None:
        return 0
    if _surely(lambda: start >= 0):
        return start
    if _surely(lambda: start < 0):
        return jax.core.max_dim(start + size, 0)
    start = as_operand(start)
    return jnp.where(start < 0, jnp.maximum(start + as_operand(size), 0), start)


def _range(x: Any, axis: int, start: Any, count: Any, step: Any = 1) -> Any:
    end = start + (count - 1) * step + 1
    if not isinstance(end, jax.Array) and _surely(lambda: 0 <= start <= end <= x.shape[axis]):
        taken = lax.slice_in_dim(x, start, end, step, axis % x.ndim)
        return relabel(taken, _with(x.shape, axis, count))
    return jnp.take(x, as_operand(start) + as_operand(step) * lax.iota("int64", count), axis, mode="fill")


@_lowers("slice")
def _slice(node: Any, want: Any, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    if want.shape == x.shape or want.shape[dim] == 0:
        return x if want.shape == x.shape else _empty(node, want)
    return _range(x, dim, _start(start, x.shape[dim]), want.shape[dim], step)


@_lowers("select")
def _select(node: Any, want: Any, x: Any, dim: int, index: Any) -> Any:
    return _range(x, dim, _start(index, x.shape[dim]), 1).reshape(want.shape)


@_lowers("split_with_sizes")
def _split(node: Any, want: Any, x: Any, sizes: Any, dim: int = 0) -> Any:
    return [_slice(node, part, x, dim, sum(sizes[:i])) for i, part in enumerate(want)]


@_lowers("slice_scatter")
def _slice_scatter(
    node: Any, want: Any, x: Any, source: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    source = relabel(source.astype(x.dtype), _with(x.shape, dim, source.shape[dim]))
    start, axis = as_operand(_start(start, x.shape[dim])), dim % x.ndim
    if step == 1 and _surely(lambda: source.shape[axis] <= x.shape[axis]):
        return lax.dynamic_update_slice_in_dim(x, source, start, axis)
    places = start + as_operand(step) * lax.iota("int64", source.shape[axis])
    return x.at[(slice(None),) * axis + (places,)].set(source)


@_lowers("select_scatter")
def _select_scatter(node: Any, want: Any, x: Any, source: Any, dim: int, index: Any) -> Any:
    return _slice_scatter(node, want, x, jnp.expand_dims(source, dim), dim, index)


def _checked(indices: Any, size: Any, least: Any = 0) -> Any:
    """Move the indices for which PyTorch raises an error to just past the end, where JAX reads NaN.

    JAX would wrap a negative one around, and may drop the high bits of a large one.
    """
    indices, size = indices.astype("int64"), as_operand(size)
    return jnp.where((indices >= as_operand(least)) & (indices < size), indices, size)


@_lowers("embedding")
def _embedding(node: Any, want: Any, table: Any, indices: Any, *_: Any) -> Any:
    return jnp.take(table, _checked(indices, table.shape[0]), 0, mode="fill")


@_lowers("index_select")
def _index_select(node: Any, want: Any, x: Any, dim: int, indices: Any) -> Any:
    return jnp.take(x, _checked(indices.ravel(), x.shape[dim]), dim, mode="fill") if x.ndim else x


@_lowers("gather")
def _gather(node: Any, want: Any, x: Any, dim: int, indices: Any, **_: Any) -> Any:
    if not x.ndim or not indices.ndim:
        return NotImplemented
    for axis, size in enumerate(indices.shape):
        if axis != dim % x.ndim and size != x.shape[axis]:
            x = _range(x, axis, 0, size)
    return jnp.take_along_axis(x, _checked(indices, x.shape[dim]), dim, mode="fill")


@_lowers("index", "_unsafe_index")
def _index(node: Any, want: Any, x: Any, indices: Any) -> Any:
    key = [slice(None) if i is None else _checked(i, size, -size) for i, size in zip(indices, x.shape, strict=False)]
    return x.at[tuple(key)].get(mode="fill")


# Arithmetic


@_lowers("div")
def _div(node: Any, want: Any, x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "floor":
        return jnp.floor_divide(x, y)
    if rounding_mode == "trunc":
        return lax.div(*jnp.broadcast_arrays(x, jnp.asarray(y, x.dtype))) if x.dtype.kind in "iu" else jnp.trunc(x / y)
    return x / y


@_lowers("pow")
def _pow(node: Any, want: Any, x: Any, y: Any) -> Any:
    return jnp.power(x, int(y) if isinstance(y, float) and y in (2, 3) else y)


def _reduction(reduce: Callable[..., Any]) -> Lowering:
    def lower(node: Any, want: Any, x: Any, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
        x = x if want.dtype.itemsize == 2 and x.dtype == "float32" else x.astype(want.dtype)
        return reduce(x, dim if x.ndim and dim != [] else None).reshape(want.shape)

    return lower


OPERATIONS.update(sum=_reduction(jnp.sum), mean=_reduction(jnp.mean), prod=_reduction(jnp.prod))
OPERATIONS.update(amax=_reduction(jnp.max), amin=_reduction(jnp.min))


@_lowers("var_mean")
def _var_mean(node: Any, want: Any, x: Any, dim: Any = None, *flags: bool, correction: Any = None, **_: Any) -> Any:
    if isinstance(dim, bool):  # the overload without axes
        dim, flags = None, (dim,)
    correction = int(flags[0]) if flags else 1 if correction is None else correction
    moments = jnp.var(x, dim or None, ddof=correction), jnp.mean(x, dim or None)
    return [moment.reshape(want[0].shape) for moment in moments]


@_lowers("addmm")
def _addmm(node: Any, want: Any, bias: Any, x: Any, y: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    product = x @ y if alpha == 1 else as_operand(alpha) * (x @ y)
    return product if beta == 0 else product + (bias if beta == 1 else as_operand(beta) * bias)


@_lowers("scaled_dot_product_attention")
def _attention(
    node: Any,
    want: Any,
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Any:
    if enable_gqa:
        key, value = (jnp.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scale = as_operand(query.shape[-1]) ** -0.5 if scale is None else scale
    scores = (query * scale) @ key.mT
    if is_causal:
        rows, columns = (lax.broadcasted_iota("int32", scores.shape[-2:], axis) for axis in (0, 1))
        mask = rows >= columns
    if mask is not None:
        mask = broadcastable(mask, scores.shape)
        scores += jnp.where(mask, scores.dtype.type(0), -math.inf) if mask.dtype.kind == "b" else mask
    sees_nothing = (scores == -math.inf).all(-1, keepdims=True)
    return jnp.where(sees_nothing, 0, jax.nn.softmax(scores)) @ value


# Windows


def _each(values: Any, count: int) -> list[Any]:
    listed = [values] if isinstance(values, int) else list(values)
    return listed * count if len(listed) == 1 else listed


@_lowers("convolution")
def _convolution(
    node: Any,
    want: Any,
    x: Any,
    kernel: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Any:
    rank, window = x.ndim - 2, kernel.shape[2:]
    stride, padding, dilation, extra = (_each(each, rank) for each in (stride, padding, dilation, output_padding))
    if transposed:
        kernel = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2).reshape(want.shape[1], -1, *window)
        kernel = jnp.flip(kernel, range(2, x.ndim))
        lows = [d * (k - 1) - p for d, k, p in zip(dilation, window, padding, strict=True)]
        widths = [(low, low + more) for low, more in zip(lows, extra, strict=True)]
        y = lax.conv_general_dilated(x, kernel, [1] * rank, widths, stride, dilation, feature_group_count=groups)
    else:
        widths = [(p, p) for p in padding]
        y = lax.conv_general_dilated(x, kernel, stride, widths, None, dilation, feature_group_count=groups)
    y = relabel(y, want.shape)
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


class _Windows:
    """A pooling's windows, over the last axes."""

    def __init__(self, node: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> None:
        self.rank = rank = 3 if "3d" in node.target.name() else 2
        self.kernel, self.stride = _each(kernel, rank), _each(stride or kernel, rank)
        self.padding, self.dilation = _each(padding, rank), _each(dilation, rank)
        self._overhang = [step - 1 if ceil_mode else 0 for step in self.stride]

    def reduce(self, x: Any, start: Any, combine: Any, shape: Sequence[Any], padded: bool = False) -> Any:
        lead, padding = [1] * (x.ndim - self.rank), [0] * self.rank if padded else self.padding
        widths = [(0, 0)] * len(lead) + [(p, p + more) for p, more in zip(padding, self._overhang, strict=True)]
        y = lax.reduce_window(
            x, start, combine, lead + self.kernel, lead + self.stride, widths, None, lead + self.dilation
        )
        return relabel(y, shape)  # which also drops a last window that begins in the padding


@_lowers("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(
    node: Any,
    want: Any,
    x: Any,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    if any(user.args[1] == 1 and user.users for user in node.users) or x.dtype.kind in "iu":
        return NotImplemented
    windows = _Windows(node, kernel, stride, padding, dilation, ceil_mode)
    return windows.reduce(x, -math.inf, lax.max, want[0].shape), None


@_lowers("avg_pool2d", "avg_pool3d")
def _avg_pool(
    node: Any,
    want: Any,
    x: Any,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    windows = _Windows(node, kernel, stride, padding, 1, ceil_mode)
    sums = windows.reduce(x, 0.0, lax.add, want.shape)
    if divisor_override or not (ceil_mode or (any(windows.padding) and not count_include_pad)):
        return sums / (divisor_override or math.prod(windows.kernel))
    sizes = zip(x.shape[-windows.rank :], windows.padding, strict=True)
    counted = jnp.ones([size + 2 * p * count_include_pad for size, p in sizes], x.dtype)
    return sums / windows.reduce(counted, 0.0, lax.add, want.shape[-windows.rank :], padded=count_include_pad)
