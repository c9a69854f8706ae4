"""NumPy's namespace, with functions whose results are shared arrays. Types and constants are NumPy's own."""

import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .._extension import native
from ._memory import refuse_objects
from ._ndarray import from_ndarray

_SUBMODULES = ("fft", "linalg", "random")
_UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")


def look_up(module: str, name: str) -> object:
    """Return the mirror of a name in one of NumPy's modules."""
    path = f"{module}.{name}".replace("numpy", "shared", 1)
    try:
        value = getattr(importlib.import_module(module), name)
    except AttributeError as error:
        raise AttributeError(f"there is no goarray.{path}, as {module} has no {name!r}") from error
    if module == "numpy" and name in _SUBMODULES:
        return Submodule(f"goarray.{path}", value.__doc__)
    if isinstance(value, type) or not callable(value):
        return value
    return Ufunc(path, value) if isinstance(value, np.ufunc) else Function(path, value)


class Submodule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return vars(self).setdefault(name, look_up(self._original(), name))

    def __dir__(self) -> list[str]:
        return list(importlib.import_module(self._original()).__all__)

    def _original(self) -> str:
        return self.__name__.replace("goarray.shared", "numpy")


class Function:
    """Calls a function of NumPy's with its allocations in shared memory."""

    __wrapped__: Callable[..., Any]

    def __init__(self, path: str, original: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original, ("__name__", "__doc__"), ())
        self.path = path

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = native.shared_call(self.__wrapped__, args, kwargs)
        return self._finish(result, self._outputs(args, kwargs)) if kwargs.get("subok", True) else result

    def _outputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The arguments that receive results, and are returned as they are."""
        out = kwargs.get("out", args[self._out_position :][:1])
        return out if isinstance(out, tuple) else (out,)

    @functools.cached_property
    def _out_position(self) -> int:
        try:
            return list(inspect.signature(self.__wrapped__).parameters).index("out")
        except ValueError:
            return sys.maxsize

    def _finish(self, result: Any, outputs: tuple[Any, ...]) -> Any:
        """Convert what is still plain: a view of an argument, say, in memory that may not be shared."""
        if type(result) is np.ndarray and not any(result is output for output in outputs):
            refuse_objects(self.path, result.dtype)
            return from_ndarray(result)
        if type(result) in (tuple, list):
            return type(result)(self._finish(item, outputs) for item in result)
        return result

    def __repr__(self) -> str:
        return f"<function goarray.{self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"goarray:{self.path}",)


class Ufunc(Function):
    """The same for a ufunc and its methods."""

    def __init__(self, path: str, original: np.ufunc) -> None:
        super().__init__(path, original)
        self._out_position = original.nin
        for name in _UFUNC_METHODS:
            setattr(self, name, Function(f"{path}.{name}", getattr(original, name)))

    def _outputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return super()._outputs(args, kwargs) + args[self._out_position :]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)
