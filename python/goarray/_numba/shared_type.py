"""The type of a shared.ndarray in Numba: typing, allocation, boxing and unboxing."""

import functools
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types
from numba.core.boxing import box_array, unbox_array
from numba.core.datamodel.models import ArrayModel
from numba.core.imputils import lower_cast
from numba.core.ir_utils import mk_unique_var
from numba.extending import NativeValue, box, intrinsic, overload_classmethod, register_model, unbox
from numba.np.arrayobj import _empty_nd_impl, _parse_shape

_POINTER = cgutils.voidptr_t
_TABLE = "goarray.shared._numba_table_v1"  # NUMBA_TABLE in the extension
_ALLOCATE, _FREE, _BOX, _REFUSE = range(4)
_MANAGE_MEMORY = 2  # in Numba's NRT_api_functions


class SharedArray(types.Array):
    """An array whose results are allocated in shared memory.

    Numba converts freely between array types, so boxing asks where the memory really lies.
    """

    is_internal = True  # or Numba would neither fuse its expressions nor run them in parallel

    def __init__(self, dtype: Any, ndim: int, layout: str, readonly: bool = False, aligned: bool = True) -> None:
        name = f"shared.{types.Array(dtype, ndim, layout, readonly=readonly, aligned=aligned).name}"
        super().__init__(dtype, ndim, layout, readonly=readonly, name=name, aligned=aligned)

    @staticmethod
    @functools.cache
    def like(plain: Any) -> "SharedArray":
        return SharedArray(plain.dtype, plain.ndim, plain.layout, not plain.mutable, plain.aligned)

    def copy(self, *args: Any, **kwargs: Any) -> "SharedArray":
        return self.like(super().copy(*args, **kwargs))

    def unify(self, context: Any, other: Any) -> Any:
        plain = super().unify(context, other)
        return self.like(plain) if plain is not None and isinstance(other, SharedArray) else plain

    def __repr__(self) -> str:
        return f"Shared{super().__repr__()}"

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return SharedArray if method == "__call__" else NotImplemented

    def __allocate__(
        self,
        context: Any,
        typemap: Any,
        calltypes: Any,
        target: Any,
        shape: Any,
        dtype: Any,
        scope: Any,
        loc: Any,
        array_type: Any,
        shape_type: Any,
        statements: list[Any],
    ) -> list[Any]:
        """Allocate the result of a parallel loop, which Numba would do with numpy.empty."""
        function, kind = (ir.Var(scope, mk_unique_var(name), loc) for name in ("$shared_empty", "$shared_type"))
        call = ir.Expr.call(function, [kind, shape], (), loc)
        if typemap:
            typemap[function.name] = context.resolve_value_type(allocate)
            typemap[kind.name] = types.TypeRef(self)
        if calltypes:
            calltypes[call] = typemap[function.name].get_call_type(context, [typemap[kind.name], shape_type], {})
        return [
            *statements,
            ir.Assign(ir.Global("allocate", allocate, loc), function, loc),
            ir.Assign(ir.Global("array_type", self, loc), kind, loc),
            ir.Assign(call, target, loc),
        ]


register_model(SharedArray)(ArrayModel)


@lower_cast(SharedArray, types.Array)
@lower_cast(types.Array, SharedArray)
@lower_cast(SharedArray, SharedArray)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


def _table(context: Any, builder: Any) -> Any:
    """Emit the address of the extension's table, or null if it cannot be imported.

    The code imports it on its first run. It holds no address and names no symbol of ours, so
    Numba can load it from its cache in a process that has not yet used goarray.
    """
    slot = builder.module.globals.get(_TABLE)
    if slot is None:
        slot = llvm.GlobalVariable(builder.module, _POINTER, _TABLE)
        slot.linkage, slot.initializer = "internal", _POINTER(None)
    with builder.if_then(cgutils.is_null(builder, builder.load(slot)), likely=False):
        pyapi = context.get_python_api(builder)
        gil = pyapi.gil_ensure()
        signature = llvm.FunctionType(_POINTER, [_POINTER, cgutils.int32_t])
        importer = cgutils.get_or_insert_function(builder.module, signature, "PyCapsule_Import")
        table = builder.call(importer, [context.insert_const_string(builder.module, _TABLE), cgutils.int32_t(0)])
        with builder.if_then(cgutils.is_null(builder, table)):
            pyapi.err_write_unraisable(pyapi.borrow_none())
        builder.store(table, slot)
        pyapi.gil_release(gil)
    return builder.load(slot)


def _entry(builder: Any, table: Any, index: int) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, builder.bitcast(table, _POINTER.as_pointer()), index))


def _call(builder: Any, table: Any, index: int, returns: Any, *args: Any) -> Any:
    signature = llvm.FunctionType(returns, [arg.type for arg in args])
    return builder.call(builder.bitcast(_entry(builder, table, index), signature.as_pointer()), args)


@intrinsic
def _new_meminfo(typing_context: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def check(pointer: Any, message: str) -> Any:
            cgutils.guard_memory_error(context, builder, pointer, f"shared.ndarray: {message}")
            return pointer

        table = check(_table(context, builder), "goarray's extension cannot be loaded")
        data = check(
            _call(builder, table, _ALLOCATE, _POINTER, *args),
            "out of memory: the array exceeds the memory limit or the host's memory; see device.memory_stats()",
        )
        runtime = context.nrt.get_nrt_api(builder)
        meminfo = _call(builder, runtime, _MANAGE_MEMORY, _POINTER, data, _entry(builder, table, _FREE))
        with builder.if_then(cgutils.is_null(builder, meminfo), likely=False):
            _call(builder, table, _FREE, llvm.VoidType(), data)
        return check(meminfo, "out of memory")

    return types.MemInfoPointer(types.voidptr)(types.intp), generate


@overload_classmethod(SharedArray, "_allocate", strict=False)
def _allocate(cls: Any, size: Any, alignment: Any) -> Any:
    return lambda cls, size, alignment: _new_meminfo(size)  # blocks are aligned to 64 bytes, beyond any dtype's need


@intrinsic
def allocate(typing_context: Any, array_type: Any, shape: Any) -> Any:
    """allocate(array_type, shape) is numpy.empty for any type of array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sizes = _parse_shape(context, builder, shape, args[1])
        return _empty_nd_impl(context, builder, signature.return_type, sizes)._getvalue()

    return array_type.instance_type(array_type, shape), generate


@box(SharedArray)
def _box(typ: Any, value: Any, c: Any) -> Any:
    builder = c.builder
    parent = c.context.make_array(typ)(c.context, builder, value).parent
    table = _table(c.context, builder)
    c.context.nrt.incref(builder, typ, value)  # keeps the parent alive
    boxed = cgutils.alloca_once_value(builder, box_array(typ, value, c))
    with builder.if_then(cgutils.is_not_null(builder, table), likely=True):
        builder.store(_call(builder, table, _BOX, c.pyapi.pyobj, builder.load(boxed), parent), boxed)
    c.context.nrt.decref(builder, typ, value)
    return builder.load(boxed)


@unbox(SharedArray)
def _unbox(typ: Any, x: Any, c: Any) -> Any:
    builder = c.builder
    native = cgutils.alloca_once_value(builder, c.context.get_constant_null(typ))
    failed = cgutils.alloca_once_value(builder, cgutils.false_bit)
    table = _table(c.context, builder)
    with builder.if_then(cgutils.is_not_null(builder, table), likely=True):
        builder.store(cgutils.is_not_null(builder, _call(builder, table, _REFUSE, cgutils.int32_t, x)), failed)
    with builder.if_then(builder.not_(builder.load(failed)), likely=True):
        unboxed = unbox_array(typ, x, c)
        builder.store(unboxed.value, native)
        builder.store(unboxed.is_error, failed)
    return NativeValue(builder.load(native), is_error=builder.load(failed))
