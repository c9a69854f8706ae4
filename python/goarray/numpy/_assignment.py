"""`x[index] = values`, which gives that one object a new value."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base import extension as ext, tree
from .._core.array import Array
from .._core.guards import unguarded
from .._core.host import is_number, narrows
from .._core.layout import with_layout
from .._core.operators import xp
from .._core.sharding import GSPMDSharding
from .._core.transfer import device_put, put_exactly
from .._trace.dispatch import operations
from .._trace.lowering import Argument, Program
from .._trace.tracing import Scalar, Tracer, TracerError, as_leaf, as_tracer, current, host_constant, place
from . import _small
from ._indexing import updated
from ._operation import _Operation, operation
from ._promotion import check_keeps_imaginary, convert
from ._selection import Mask, Selection, select_for_update

_OP = "assignment"
_OPERANDS = ("x", "values", "*starts", "*arrays")


def assignment(x: Array, values: Array, starts: list[Array], arrays: list[Array], s: Selection | Mask) -> Array:
    """The new value of `x`. Any dtype is cast, as NumPy casts it."""
    check_keeps_imaginary(_OP, values.dtype, x.dtype)
    return updated(_OP, "set", x, convert(values, x.dtype), starts, arrays, s)


_assigned = operation(*_OPERANDS)(assignment)


def copy(x: Array) -> Array:
    return xp.asarray(as_tracer(x) if current() and x._strings is None else x, copy=True)  # type: ignore[no-any-return]


def set_item(x: Array, index: Any, values: Any) -> None:
    if x._strings is not None:
        raise TypeError(f"{_OP}: an array of strings cannot be assigned to; change np.array(x), and put that")
    if isinstance(x, Tracer) or current():
        _set_traced(x, index, values)
        return
    is_exempt = is_number(values)  # from a transfer guard, like the number in `x + 1`
    with unguarded() if is_exempt else contextlib.nullcontext():
        values = _cast(values, x)
    selection, starts, arrays = select_for_update(x, index, values.shape)
    is_exempt = is_exempt and not any(isinstance(indexes, np.ndarray) for indexes in arrays)
    operands = _near(values, x), [_near(at, x) for at in starts], [_near(indexes, x) for indexes in arrays]
    with unguarded() if is_exempt else contextlib.nullcontext():
        is_copied = _is_at_hand(x, operands) or not _lies_as_computed(x)
        (_replace if is_copied else _in_place())(x, *operands, selection)


def _is_at_hand(x: Array, operands: object) -> bool:
    """Whether NumPy can make the new value now, which is quicker than a program. A failed operand raises."""
    if not _small.is_small(x) or x.dtype.char not in _small.MOVABLE:
        return False
    arrays = [x, *(leaf for leaf in tree.leaves(_OP, operands) if isinstance(leaf, Array))]
    if not all(array.is_ready() for array in arrays):
        return False
    ext.native.wait(tuple(arrays[1:]))
    return True


def _cast(values: Any, x: Array) -> Any:
    """An Array, or an ndarray of the dtype of `x`. NumPy casts what is on the host, and so raises as it would."""
    if isinstance(values, Array):
        return values
    if values is None:
        raise TypeError(f"{_OP}: the values are None; want an array or a number")
    if isinstance(values, list | tuple) and any(isinstance(leaf, Array) for leaf in tree.leaves(_OP, values)):
        return xp.asarray(values, dtype=x.dtype)
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype):
        check_keeps_imaginary(_OP, dtype, x.dtype)
    host = np.asarray(values.item() if isinstance(values, np.integer) else values, x.dtype)
    if current():
        return host_constant(host)
    return put_exactly(host, _whole(x)) if narrows(host.dtype) else host


def _whole(x: Array) -> Any:
    devices = x.sharding._devices
    return devices[0] if len(devices) == 1 else GSPMDSharding.get_replicated(devices)


def _near(operand: Any, x: Array) -> Any:
    """An operand that a program on the devices of `x` can take while it overwrites `x`."""
    if not isinstance(operand, Array):
        return operand
    if operand is x:
        return x.clone()
    as_leaf(_OP, operand)  # refuses strings, and a tracer that has escaped
    return operand if operand.sharding._devices == x.sharding._devices else device_put(operand, _whole(x))


def _lies_as_computed(x: Array) -> bool:
    """Whether a program takes and returns the array in its own memory and layout."""
    sharding = x.sharding
    if not x.size or sharding.memory_kind != sharding._devices[0].default_memory().kind:
        return False
    return x._in_place or x.layout.major_to_minor == tuple(range(x.ndim))


def _replace(x: Array, *arguments: Any) -> None:
    """Assign by way of a copy, again if another thread has assigned meanwhile."""
    while True:
        old = x.clone()
        new = device_put(_assigned(old, *arguments), x.sharding)
        new = with_layout(new._rewrap(_OP, x.aval, x.sharding, committed=x.committed), x.layout)
        if ext.native.facade_CompareAndReplace(x._handle, old._handle, new._handle):
            return


@functools.cache
def _in_place() -> Callable[..., None]:
    """`assignment` as an operation that returns nothing, and leaves its result in its first operand."""
    op = _Operation(assignment, _OPERANDS)

    def miss(key: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ext.native.Plan:
        def make() -> ext.native.Plan:
            x, *others = (as_leaf(_OP, leaf) for leaf in op._leaves(args, kwargs))
            arguments = [Argument(x, x.sharding, donated=True), *map(Argument, others)]
            call = functools.partial(op._call, args, kwargs)
            program = Program(_OP, _OP, call, arguments, out_shardings=x.sharding, locations=False)
            return program.updating_plan(program.compile(shared=True))

        return operations.add(key, make)

    return ext.native.Dispatcher(_OP, op.roles, operations.plans, miss, op.join, True, False)


def _set_traced(x: Array, index: Any, values: Any) -> None:
    """A traced function runs once, however often its program does, so it may assign only to its own arrays."""
    advice = "assign to x.copy() and return that, or use x.at[index].set(values)"
    if not isinstance(x, Tracer):
        raise TracerError(f"{_OP}: the {x._type()} has values, which a traced function cannot change; {advice}")
    if isinstance(x, Scalar):
        raise TracerError(f"{_OP}: {x._description()} stands for a Python number; assign to asarray(x)")
    old, trace = x.value, current()
    assert trace is not None
    if x._home is not trace.builder._scopes[-1]:
        raise TracerError(
            f"{_OP}: {x._description()} was made outside this branch or loop, which cannot change it; "
            f"pass it in as an operand, or {advice}"
        )
    values = _cast(values, x)
    selection, starts, arrays = select_for_update(x, index, values.shape)
    new = as_tracer(_assigned(x, values, starts, arrays, selection))
    x._value = (place(new, trace.pinned[old]) if old in trace.pinned else new).value
