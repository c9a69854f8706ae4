"""A tuple of shared and plain arrays, which Numba would refuse to loop over or to index by a variable.

It does those only for items of one type. These signatures take the tuple as one of the type that
its items unify to, and Numba casts it.
"""

import operator
from typing import Any

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer, infer_global

from .shared_type import SharedArray


def _uniform(context: Any, given: Any) -> Any:
    """The type as it is, unless it is such a tuple."""
    if isinstance(given, types.Tuple) and any(isinstance(item, SharedArray) for item in given):
        common = context.unify_types(*given)
        if isinstance(common, types.Array):
            return types.UniTuple(common, len(given))
    return given


def _accept(key: Any) -> None:
    class Template(AbstractTemplate):
        def generic(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            uniform = tuple(_uniform(self.context, arg) for arg in args)
            if uniform == tuple(args) or (key is operator.getitem and not _is_variable(args[1])):
                return None
            return self.context.resolve_function_type(key, uniform, kwargs)

    if isinstance(key, str):
        Template.key = key
        infer(Template)
    else:
        infer_global(key)(Template)


def _is_variable(index: Any) -> bool:
    return isinstance(index, types.Integer) and not isinstance(index, types.Literal)


def register() -> None:
    for key in ("getiter", operator.getitem, enumerate, zip):
        _accept(key)
