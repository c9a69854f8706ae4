"""The constructor of shared.ndarray, and the functions of goarray.shared, inside compiled code.

Each function that returns a lambda is an overload: it gets Numba's types, and chooses the code
for them. None is strict, which would have Numba compare its annotations with the lambda's.
"""

import functools
from typing import Any

import numpy as np
from numba.core import cgutils, errors, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.core.typing.templates import make_overload_template
from numba.extending import intrinsic, overload, overload_method, register_jitable, typeof_impl
from numba.np.arrayobj import _parse_shape, get_itemsize, populate_array
from numba.np.numpy_support import is_nonelike

from ..shared import _mirror, _ndarray
from . import mixed_tuples
from .dispatch import register_class
from .shared_type import SharedArray, allocate


def _array_type(shape: Any, dtype: Any, default: Any = types.float64) -> SharedArray:
    ndim = parse_shape(shape)
    element = default if is_nonelike(dtype) else _element(dtype)
    if ndim is None or element is None:
        raise errors.TypingError(f"shared.ndarray: got the shape {shape} and the dtype {dtype}; want integers, a dtype")
    return SharedArray(element, ndim, "C")


def _element(dtype: Any) -> Any:
    if isinstance(dtype, types.Function) and dtype.typing_key in (float, int, complex, bool):
        return {float: types.float64, int: types.int64, complex: types.complex128, bool: types.boolean}[
            dtype.typing_key
        ]
    return parse_dtype(dtype)


@intrinsic
def _retype(typing_context: Any, array_type: Any, x: Any) -> Any:
    """The same array under another type. With no parent, it is not boxed as the argument that it came from."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(x)(context, builder, args[1])
        if not isinstance(signature.return_type, SharedArray):
            array.parent = cgutils.get_null_value(array.parent.type)
        context.nrt.incref(builder, x, args[1])
        return array._getvalue()

    return array_type.instance_type(array_type, x), generate


@intrinsic
def _view(typing_context: Any, array_type: Any, shape: Any, buffer: Any, offset: Any) -> Any:
    """A row-major array on the bytes of a contiguous buffer."""
    result = array_type.instance_type

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, view = (
            context.make_array(buffer)(context, builder, args[2]),
            context.make_array(result)(context, builder),
        )
        sizes, start = _parse_shape(context, builder, shape, args[1]), args[3]
        strides, refused = [cgutils.intp_t(get_itemsize(context, result))], cgutils.is_neg_int(builder, start)
        for size in reversed(sizes):
            product = builder.smul_with_overflow(strides[0], size)
            strides.insert(0, builder.extract_value(product, 0))
            refused = builder.or_(refused, builder.extract_value(product, 1))
        room = builder.sub(builder.mul(source.nitems, source.itemsize), start)
        with builder.if_then(builder.or_(refused, builder.icmp_signed(">", strides[0], room)), likely=False):
            message = "shared.ndarray: the buffer is too small for the shape and the offset"
            context.call_conv.return_user_exc(builder, ValueError, (message,))
        data = cgutils.pointer_add(builder, source.data, start, view.data.type)
        populate_array(view, data, sizes, strides[1:], strides[-1], source.meminfo, source.parent)
        context.nrt.incref(builder, buffer, args[2])
        return view._getvalue()

    return result(array_type, shape, buffer, types.intp), generate


def _construct(shape: Any, dtype: Any = None, buffer: Any = None, offset: Any = 0) -> Any:
    fresh = _array_type(shape, dtype)
    if is_nonelike(buffer):
        return lambda shape, dtype=None, buffer=None, offset=0: allocate(fresh, shape)
    if not isinstance(buffer, types.Buffer) or not buffer.is_contig:
        raise errors.TypingError(f"shared.ndarray: the buffer is {buffer}; want a contiguous array or buffer")
    if isinstance(buffer, SharedArray):
        view_type = fresh.copy(readonly=not buffer.mutable)
        return lambda shape, dtype=None, buffer=None, offset=0: _view(view_type, shape, buffer, offset)
    return lambda shape, dtype=None, buffer=None, offset=0: _view(fresh, shape, buffer, offset).copy()


def _shared_like(x: Any) -> SharedArray:
    if not isinstance(x, types.Array):
        raise errors.TypingError(f"goarray.shared: got {x}; want an array")
    return SharedArray.like(x)


def _from_ndarray(x: Any) -> Any:
    if isinstance(x, SharedArray):
        return lambda x: x
    same = _shared_like(x)
    return lambda x: _retype(same, x).copy()


@overload_method(SharedArray, "as_ndarray", strict=False)
def _as_ndarray(x: Any) -> Any:
    plain = types.Array.copy(x)
    return lambda x: _retype(plain, x)


def _empty(shape: Any, dtype: Any = None) -> Any:
    array_type = _array_type(shape, dtype)
    return lambda shape, dtype=None: allocate(array_type, shape)


@register_jitable
def _cleared(array: Any) -> Any:
    array._zero_fill()
    return array


@register_jitable
def _filled(array: Any, value: Any) -> Any:
    array.fill(value)
    return array


def _zeros(shape: Any, dtype: Any = None) -> Any:
    array_type = _array_type(shape, dtype)
    return lambda shape, dtype=None: _cleared(allocate(array_type, shape))


def _ones(shape: Any, dtype: Any = None) -> Any:
    array_type = _array_type(shape, dtype)
    return lambda shape, dtype=None: _filled(allocate(array_type, shape), 1)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    array_type = _array_type(shape, dtype, types.unliteral(fill_value))
    return lambda shape, fill_value, dtype=None: _filled(allocate(array_type, shape), fill_value)


def _like(original: Any) -> Any:
    """Numba gives the result of such a function the type of its model."""

    def choose(a: Any, dtype: Any = None) -> Any:
        model = _shared_like(a)
        return lambda a, dtype=None: original(_retype(model, a), dtype)

    return choose


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    model = _shared_like(a)
    return lambda a, fill_value, dtype=None: np.full_like(_retype(model, a), fill_value, dtype)


def _converted(x: Any) -> Any:
    """In compiled code, an array as a shared one, and anything else as it is."""


@overload(_converted, strict=False)
def _convert(x: Any) -> Any:
    return _from_ndarray(x) if isinstance(x, types.Array) else lambda x: x


def _then_convert(original: Any) -> Any:
    return lambda *args: lambda *args: _converted(original(*args))


_BORN_SHARED: dict[Any, Any] = {
    np.empty: _empty,
    np.zeros: _zeros,
    np.ones: _ones,
    np.full: _full,
    np.full_like: _full_like,
    **{original: _like(original) for original in (np.empty_like, np.zeros_like, np.ones_like)},
}


@functools.cache
def _type_of_mirror(mirror: Any) -> Any:
    original = mirror.__wrapped__
    if isinstance(original, np.ufunc):  # as NumPy's own, it is fused with the rest of an expression
        return cpu_target.typing_context.resolve_value_type(original)
    chooser = _BORN_SHARED.get(original) or _then_convert(original)
    return types.Function(make_overload_template(mirror, chooser, {}, strict=False, inline="never"))


@functools.cache
def register() -> None:
    register_class(_ndarray.ndarray)
    mixed_tuples.register()
    overload(_ndarray.ndarray, strict=False)(_construct)
    overload(_ndarray.from_ndarray, strict=False)(_from_ndarray)
    overload(_ndarray.as_ndarray, strict=False)(_as_ndarray)
    typeof_impl.register(_mirror.Function, lambda function, context: _type_of_mirror(function))
    if global_compiler_lock.is_locked():  # the first use of goarray.shared is in the code being compiled
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
