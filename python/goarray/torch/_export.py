"""The public function and its result."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .._base.paths import Path
from .._exports.bundle import save_model
from .._exports.exported import load_exported
from .._exports.function import Exported

_PACKAGES = ("torch", "torchax", "jax", "flatbuffers", "absl")


@dataclass(frozen=True, eq=False, repr=False)
class Export:
    """A module as a function: `f(weights, *args, **kwargs)`, which returns what `forward` does.

    If the module updates its buffers, it is `f(weights, state, *args, **kwargs)`, which returns
    `(result, state)`.

    Attributes:
        data: The function, in the format of `jax.export`.
        weights: Copies of the parameters, buffers and constants that it uses, by their names in the
            module. A tensor with several names has the first.
        state: Likewise those that a call updates, for the first call. `save` does not store them.
    """

    __module__ = "goarray.torch"

    data: bytes
    weights: dict[str, NDArray[Any]]
    state: dict[str, NDArray[Any]]

    def save(self, path: Path) -> None:
        """Write the function and its weights to one file, for `load_exported`."""
        save_model(path, self.data, self.weights)

    def load(self, **options: Any) -> Exported:
        """The function with its weights bound. The options are those of `load_exported`."""
        return load_exported(self.data, bind=(self.weights,), **options)

    def __repr__(self) -> str:
        size = sum(value.nbytes for value in self.weights.values())
        return f"<Export of {len(self.weights)} weights in {size:,} bytes, and {len(self.state)} arrays of state>"


def export(
    module: Any,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    path: Path | None = None,
    platforms: Sequence[str] = ("cpu",),
    check: bool = True,
    tolerance: float | None = None,
) -> Export:
    """Export a copy of a `torch.nn.Module` in evaluation mode. The module stays as it is.

    Args:
        args, kwargs: Sample inputs. Those that are not tensors are fixed, and are not arguments of the export.
        dynamic_shapes: As for `torch.export.export`. Each `Dim` becomes a symbolic size of the same name.
        path: Where to save the result.
        platforms: Where it may run, such as `("cpu", "cuda")`.
        check: Whether to run the export and compare it with PyTorch: twice on the samples, and with
            each symbolic size at its least.
        tolerance: The relative error that the check allows. By default it follows the module's narrowest float.

    Raises:
        ValueError: An export cannot do what the module does, or the check failed.
    """
    if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
        raise ModuleNotFoundError(
            f"torch.export needs {', '.join(missing)}; install the extra: pip install 'goarray[torch]'", name=missing[0]
        )
    if not isinstance(args, tuple):
        raise TypeError(f"torch.export: args is a {type(args).__name__}; want a tuple of inputs, such as (x,)")
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"torch.export: kwargs is a {type(kwargs).__name__}; want a dict of inputs")
    if isinstance(platforms, str) or not platforms:
        raise TypeError(f"torch.export: platforms is {platforms!r}; want a sequence of names, such as ('cpu', 'cuda')")

    from . import _capture, _check, _function, _settings  # noqa: PLC0415  (they import the optional packages)

    with _settings.for_pytorch():
        captured = _capture.capture(module, args, dict(kwargs or {}), dynamic_shapes)
        function = _function.Function(captured)
        result = Export(function.serialize(platforms), function.weights, function.state)
        if check:
            _check.compare(captured, function, result.data, tolerance)
    if path is not None:
        result.save(path)
    return result
