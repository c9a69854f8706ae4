"""A goarray.Array in Numba: a read-only array on the device's own memory."""

from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, errors, types
from numba.core.boxing import unbox_array
from numba.core.datamodel.models import ArrayModel
from numba.core.imputils import lower_cast, lower_constant
from numba.extending import NativeValue, register_model, typeof_impl, unbox
from numba.np.numpy_support import from_dtype

from .._core.array import Array

_DTYPES = {np.dtype(code) for code in "?bhilBHILfdFD"}
_NOT_IN_PLACE = (
    "Numba cannot read this goarray.Array in place; want one on the CPU, row-major, with one shard or replicated, "
    "or pass np.asarray(x), which copies"
)


class DeviceArray(types.Array):
    """Only an argument or a global has this type. What is derived from one is a plain array."""

    is_internal = True  # or Numba would neither fuse its expressions nor run them in parallel

    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(dtype, ndim, "C", readonly=True, name=f"goarray.Array({dtype}, {ndim}d)")

    def copy(self, *args: Any, **changes: Any) -> Any:
        """Numba makes the type of a global read-only, after which it must still lower as ours."""
        return self if not args and changes == {"readonly": True} else super().copy(*args, **changes)


register_model(DeviceArray)(ArrayModel)


@typeof_impl.register(Array)
def _typeof(x: Array, context: Any) -> Any:
    if x.dtype not in _DTYPES:
        raise errors.TypingError(f"goarray.Array: Numba has no type for the dtype {x.dtype}; convert the array first")
    return DeviceArray(from_dtype(x.dtype), x.ndim)


@unbox(DeviceArray)
def _unbox(typ: Any, x: Any, c: Any) -> Any:
    """The compiled code holds a NumPy view, which stays valid if the array is deleted or donated."""
    pyapi, builder = c.pyapi, c.builder
    native = cgutils.alloca_once_value(builder, c.context.get_constant_null(typ))
    failed = cgutils.alloca_once_value(builder, cgutils.true_bit)
    none, no = pyapi.borrow_none(), pyapi.bool_from_bool(cgutils.false_bit)
    view = pyapi.call_method(x, "__array__", (none, no))
    pyapi.decref(no)
    with builder.if_then(cgutils.is_null(builder, view), likely=False):
        _explain(c)
    with builder.if_then(cgutils.is_not_null(builder, view), likely=True):
        unboxed = unbox_array(typ, view, c)
        builder.store(unboxed.value, native)
        builder.store(unboxed.is_error, failed)
    return NativeValue(builder.load(native), is_error=builder.load(failed), cleanup=lambda: pyapi.decref(view))


def _explain(c: Any) -> None:
    """Replace the refusal of copy=False, which the caller never passed."""
    signature = llvm.FunctionType(cgutils.int32_t, [c.pyapi.pyobj])
    matches = cgutils.get_or_insert_function(c.builder.module, signature, "PyErr_ExceptionMatches")
    refused = c.builder.call(matches, [c.pyapi.get_c_object("PyExc_ValueError")])
    with c.builder.if_then(cgutils.is_not_null(c.builder, refused)):
        c.pyapi.err_set_string("PyExc_ValueError", _NOT_IN_PLACE)


@lower_constant(DeviceArray)
def _constant(context: Any, builder: Any, typ: Any, x: Array) -> Any:
    return context.make_constant_array(builder, typ, np.asarray(x))


@lower_cast(DeviceArray, types.Array)
@lower_cast(types.Array, DeviceArray)
@lower_cast(DeviceArray, DeviceArray)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value
