"""Where an Array meets NumPy on the host: NumPy's own functions, and operators that no device can compute."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .._base import tree
from .._base.trace_state import tracing
from .._core.array import Array
from .._core.host import is_number, narrows
from .._core.operators import xp
from .._core.transfer import put_exactly
from .._trace.tracing import Tracer, current, default_dtype, host_constant
from ._devices import beside
from ._promotion import ANY, INEXACT, common_dtype, kind

# These read no element, so they cause no transfer and work on tracers.
_DESCRIBING = {np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj}

_SYMBOLS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "pow": operator.pow,
    "matmul": operator.matmul,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_left_shift": operator.lshift,
    "bitwise_right_shift": operator.rshift,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def _on_host(arg: Any, depth: int = 0) -> Any:
    if type(arg) in (list, tuple) and depth < tree.MAX_DEPTH:
        return type(arg)(_on_host(item, depth + 1) for item in arg)
    return np.asarray(arg) if isinstance(arg, Array) else arg


def _holds_tracer(arg: Any, depth: int = 0) -> bool:
    if type(arg) in (list, tuple) and depth < tree.MAX_DEPTH:
        return any(_holds_tracer(item, depth + 1) for item in arg)
    return isinstance(arg, Tracer)


def _namesake(module: str, name: str) -> Any:
    """Our function for one of NumPy's, or None."""
    if module not in ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks"):
        return None
    found = getattr(functools.reduce(getattr, module.split(".")[1:], xp), name, None)
    return found if inspect.isfunction(found) else None


def _call_as_numpy(
    ours: Callable[..., Any], theirs: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call our function with arguments that were written for NumPy's.

    Their leading parameters agree but for the names. The others go by name, unless they are NumPy's defaults.
    """
    try:
        signature = inspect.signature(theirs)
    except ValueError:  # an older NumPy's function in C
        return ours(*args, **kwargs)
    parameters, own = signature.parameters, inspect.signature(ours).parameters
    leading = [p for p in own.values() if p.kind < p.VAR_POSITIONAL]
    partners = dict(zip((p.name for p in parameters.values() if p.kind < p.VAR_POSITIONAL), leading, strict=False))
    listed: list[Any] = []
    named: dict[str, Any] = {}
    for name, arg in signature.bind(*args, **kwargs).arguments.items():
        parameter, default = parameters[name], parameters[name].default
        if parameter.kind == parameter.VAR_POSITIONAL:
            listed += arg
        elif parameter.kind == parameter.VAR_KEYWORD:
            named |= arg
        elif arg is default or (type(arg) is type(default) and arg == default):
            continue
        elif name in partners and partners[name] in leading[len(listed) : len(listed) + 1]:
            listed.append(arg)
        else:
            named[partners[name].name if name in partners and name not in own else name] = arg
    if unknown := [name for name in named if name not in own]:
        raise TypeError(f"{theirs.__name__}: with a traced array, NumPy's function cannot take {unknown[0]}")
    return ours(*listed, **named)


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: Mapping[str, Any], *, is_augmenting: bool
) -> Any:
    """One of NumPy's ufuncs with a tracer among its operands, which includes `ndarray + tracer`."""
    name = ufunc.__name__
    tracer = next(x for x in (*inputs, *kwargs.get("out", ()), kwargs.get("where")) if isinstance(x, Tracer))
    # `ndarray += tracer` has no values to write, so it binds the name to the result.
    options = {} if is_augmenting else dict(kwargs)
    ours = _namesake("numpy", name) if getattr(np, name, None) is ufunc else None
    if method != "__call__":
        ours = getattr(ours, method, None)
    if ours is None:
        tracer._refuse("values", "use goarray.numpy instead of NumPy, or call NumPy through pure_callback")
    if unknown := [option for option in options if option not in inspect.signature(ours).parameters]:
        raise TypeError(f"{name}: with a traced array, NumPy's function cannot take {unknown[0]}")
    return ours(*inputs, **options)


def call_numpy(
    function: Callable[..., Any], types: Collection[type], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Give one of NumPy's functions host arrays. Otherwise some, such as `np.sum`, would call the Array's method.

    A tracer has no values to give, so it goes to the function of that name in goarray.numpy.
    """
    if function in _DESCRIBING:
        return function._implementation(*args, **kwargs)  # type: ignore[attr-defined]
    if _holds_tracer([*args, *kwargs.values()]) and (ours := _namesake(function.__module__, function.__name__)):
        return _call_as_numpy(ours, function, args, kwargs)
    if all(issubclass(found, Array) or found is np.ndarray for found in types):
        function = getattr(function, "_implementation", function)  # it may meet an Array in another kind of container
    return function(*_on_host(tuple(args)), **{name: _on_host(arg) for name, arg in kwargs.items()})


def _is_only_elements(host: np.ndarray[Any, Any] | np.generic) -> bool:
    """A subclass may mean more, such as a mask, a unit or a matrix's product, which a device would drop."""
    found = type(host)
    return found in (np.ndarray, np.memmap) or isinstance(host, np.generic) or found.__module__.startswith("goarray.")


def operate(name: str, on_device: Callable[[Any, Any], Array], x: Array, host: Any, *, reflected: bool) -> Any:
    """An operator between an Array and NumPy's array or scalar. What a device refuses is NumPy's to compute."""
    is_traced = isinstance(x, Tracer)
    if _is_only_elements(host) or (is_traced and not isinstance(host, np.matrix)):
        try:
            return on_device(host, x) if reflected else on_device(x, host)
        except TypeError:
            if is_traced:
                raise
    return _SYMBOLS[name](host, np.asarray(x)) if reflected else _SYMBOLS[name](np.asarray(x), host)


def _unrounded(x: Array, other: Any) -> Any:
    """`other`, in a form that reaches the device with the value that NumPy would compare."""
    if is_number(other) and not isinstance(other, int):
        if kind(x.dtype) not in INEXACT:
            wanted = np.result_type(other)
        elif x.weak_type:
            wanted = np.result_type(x.dtype, other)
        else:
            wanted = common_dtype([x.dtype], [default_dtype(other)])
        is_tiny = 0 < abs(other.real) < 2.0**-126 or 0 < abs(other.imag) < 2.0**-126  # a device's cast flushes these
        if is_tiny or narrows(wanted):
            other = np.asarray(other, wanted)
    if isinstance(other, np.ndarray | np.generic) and narrows(other.dtype):
        return host_constant(np.asarray(other)) if current() else put_exactly(np.asarray(other), None)
    return other


def _is_another_librarys(x: object) -> bool:
    """Whether it is an array such as JAX's, whose own `==` does not know an Array either."""
    is_known = isinstance(x, Array | np.ndarray | np.generic | int | float | type)
    return not is_known and hasattr(x, "__array_namespace__") and hasattr(x, "__array__")


def compare(name: str, x: Array, other: Any) -> Any:
    """`x == other` or `x != other`, for more than the other operators take: text, sequences, and arrays anywhere."""
    if isinstance(other, list | tuple):
        other = xp.asarray(other) if any(isinstance(item, Tracer) for item in other) else np.asarray(other)
    elif isinstance(other, range) or _is_another_librarys(other):  # Python would fall back on identity
        other = np.asarray(other)
    if isinstance(other, Array):
        is_numeric = other._strings is None
    elif isinstance(other, np.ndarray | np.generic):
        is_plain = not isinstance(other, np.ma.MaskedArray) if type(other) is not np.ndarray else True
        is_numeric = is_plain and kind(other.dtype) in ANY and other.dtype.char not in "gG"
    elif isinstance(other, int | float | complex | str):
        is_numeric = not isinstance(other, str)
    else:
        return NotImplemented
    if is_numeric and x._strings is None:
        if not isinstance(x, Tracer) and not isinstance(other, Array | int):
            other = _unrounded(x, other)
        return getattr(xp, name)(x, beside(other, x) if isinstance(other, Array) else other)
    with tracing(None):
        answers = _SYMBOLS[name](np.asarray(x), _on_host(other))
        made = put_exactly(np.asarray(answers), next(d for d in x.sharding._devices if d.is_addressable))
        return made._rewrap(name, made.aval, made.sharding, committed=x.committed)
