"""Runs an export beside its module, so that a wrong one is an error and not a file."""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

import jax
import numpy as np
import torch
from jax.tree_util import keystr
from numpy.typing import NDArray
from torch.utils import _pytree as pytree

from .._base.dtypes import type_string
from .._exports.exported import load_exported
from ._capture import Captured, cloned, input_nodes
from ._function import Function
from ._tensors import as_numpy

_TOLERANCES = {torch.bfloat16: 0.15, torch.float16: 0.03, torch.float32: 1e-3, torch.complex64: 1e-3}
_WIDEST_TOLERANCE = 1e-7
# A value beyond this is taken for a mask, which says nothing of the size of the others.
_MASK = 6e4


def compare(captured: Captured, function: Function, data: bytes, tolerance: float | None) -> None:
    """Raise a ValueError unless they agree. It may change the captured module's state."""
    if tolerance is None:
        traced = pytree.tree_leaves([node.meta.get("val") for node in captured.program.graph.nodes])
        tolerance = max(_TOLERANCES.get(getattr(x, "dtype", None), _WIDEST_TOLERANCE) for x in [None, *traced])
    samples, nesting = pytree.tree_flatten((captured.args, captured.kwargs))
    state = function.state
    model = load_exported(data, bind=(function.weights,))
    try:
        for occasion, advice, leaves in _trials(captured, samples):
            args, kwargs = cloned(pytree.tree_unflatten(leaves, nesting))
            try:
                returned = captured.module(*args, **kwargs)
            except Exception:
                if leaves is samples:
                    raise
                continue  # there is nothing to agree with
            args, kwargs = function.arguments([_as_array(x) for x in leaves])
            result, state = model(state, *args, **kwargs) if state else (model(*args, **kwargs), {})
            comparisons: list[tuple[str, Any, Any]] = [
                ("result", result, function.result([_as_array(x) for x in pytree.tree_leaves(returned)])),
                ("state", state, {name: as_numpy(attrgetter(name)(captured.module)) for name in state}),
            ]
            for name, got, wanted in comparisons:
                for (path, want), value in zip(jax.tree.leaves_with_path(wanted), jax.tree.leaves(got), strict=True):
                    if fault := _difference(np.asarray(value), want, tolerance):
                        raise ValueError(f"torch.export: {occasion}, {name}{keystr(path)} {fault}. {advice}")
    finally:
        model.delete()


def _trials(captured: Captured, samples: list[Any]) -> Iterator[tuple[str, str, list[Any]]]:
    """When each call is made, what to do if it differs, and its inputs."""
    yield "on the samples", "If it is only rounding, pass a larger tolerance", samples
    yield "at the second call", "The module keeps state outside its buffers; use register_buffer", samples
    sizes = captured.sizes
    for name, least in sizes.least.items():
        allowed = (n for n in range(least, sizes.samples[name]) if sizes.allows(sizes.samples | {name: n}))
        if (n := next(allowed, None)) is not None:
            advice = f"If the module treats that size specially, as squeeze() does 1, give the Dim min={n + 1}"
            yield f"with {name} = {n}", advice, _cut(captured, samples, sizes.samples | {name: n})


def _cut(captured: Captured, samples: list[Any], values: Mapping[str, int]) -> list[Any]:
    """The leading parts of the samples, with these sizes."""
    return [
        x[tuple(slice(captured.sizes.evaluate(size, values)) for size in node.meta["val"].shape)]
        if isinstance(x, torch.Tensor)
        else x
        for x, node in zip(samples, input_nodes(captured.program), strict=True)
    ]


def _as_array(x: Any) -> NDArray[Any] | None:
    return None if x is None else as_numpy(x) if isinstance(x, torch.Tensor) else np.asarray(x)


def _difference(got: NDArray[Any], want: NDArray[Any], tolerance: float) -> str | None:
    """An element may be off by the tolerance, relative to itself plus the array's typical magnitude."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {type_string(got.dtype, got.shape)}, and PyTorch's {type_string(want.dtype, want.shape)}"
    if want.dtype.kind in "biu":
        agree = got == want
    else:
        got, want = (x.astype(complex if x.dtype.kind == "c" else float) for x in (got, want))
        magnitudes = np.abs(want[np.isfinite(want)])
        usual = magnitudes[magnitudes < _MASK]
        typical = float(np.sqrt(np.sum(usual**2) / max(usual.size, 1))) or float(magnitudes.max(initial=1))
        agree = np.isclose(got, want, tolerance, tolerance * typical, equal_nan=True)
    if agree.all():
        return None
    first = tuple(map(int, np.argwhere(~agree)[0]))
    count = f"{agree.size - np.count_nonzero(agree)} of {agree.size} elements"
    return f"differs from PyTorch's in {count}: at {list(first)} it is {got[first]:.7g}, not {want[first]:.7g}"
