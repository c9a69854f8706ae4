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

from .._base.extension import native
from ._memory import is_shared, refuse_objects
from ._ndarray import from_ndarray

_SUBMODULES = ("fft", "linalg", "random")
# In the others, such as astype, copy=False only allows a view.
_STRICT_ABOUT_COPIES = {f"shared.{name}" for name in ("array", "asanyarray", "asarray", "from_dlpack", "reshape")}
_INDEXERS = ("c_", "mgrid", "ogrid", "r_")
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
    if module == "numpy" and name in _INDEXERS:
        return Indexer(path, value.__getitem__)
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
        if not kwargs.get("subok", True):
            return result
        may_copy = kwargs.get("copy") is not False or self.path not in _STRICT_ABOUT_COPIES
        return self._finish(result, self._outputs(args, kwargs), may_copy)

    def _outputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The arguments that receive results, and are returned as they are."""
        out = kwargs.get("out", args[self._out_position :][:1])
        return out if isinstance(out, tuple) else (out,)

    @functools.cached_property
    def _out_position(self) -> int:
        try:
            parameters = inspect.signature(self.__wrapped__).parameters.values()
            return [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY].index("out")
        except ValueError:
            return sys.maxsize

    def _finish(self, result: Any, outputs: tuple[Any, ...], may_copy: bool) -> Any:
        """Convert what is still plain: a view of an argument, say, in memory that may not be shared."""
        if type(result) is np.ndarray and not any(result is output for output in outputs):
            refuse_objects(self.path, result.dtype)
            if not may_copy and not is_shared(result):
                raise ValueError(
                    f"{self.path}: the argument is not in shared memory, and copy=False forbids copying it there; "
                    "pass shared.from_ndarray(x), or leave copy out"
                )
            return from_ndarray(result)
        if type(result) in (tuple, list):
            return type(result)(self._finish(item, outputs, may_copy) for item in result)
        return result

    def __repr__(self) -> str:
        return f"<function goarray.{self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"goarray:{self.path}",)


class Indexer:
    """The same for an object such as numpy.r_, which makes an array when it is indexed."""

    def __init__(self, path: str, original: Callable[..., Any]) -> None:
        self._function = Function(path, original)

    def __getitem__(self, key: object) -> Any:
        return self._function(key)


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
