"""What an export needs of the packages' global settings. Each is put back afterwards."""

import contextlib
import functools
import importlib.util
import logging
import operator
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import jax
import torch

# PyTorch warns of what its own torch.cond and recurrent layers do.
_OWN_DOINGS = r"You are calling torch.compile inside|The tensor attributes? (self\S*\._flat_weights\[\d+\],? )+w"


@contextlib.contextmanager
def _unfused_attention() -> Iterator[None]:
    """The fused form has no decomposition, and gives other values at padded positions."""
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)


@contextlib.contextmanager
def for_pytorch() -> Iterator[None]:
    with (
        warnings.catch_warnings(),
        torch.inference_mode(False),
        torch.no_grad(),
        _unfused_attention(),
    ):
        warnings.simplefilter("ignore", FutureWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", _OWN_DOINGS)
        yield


def _lstm_layer(x: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's decomposition that needs no oneDNN, without the extra axis that it leaves on the state."""
    y, new_state = torch._decomp.decompositions.one_layer_lstm(x, state, *args, **kwargs)
    return y, tuple(new.reshape(old.shape) for new, old in zip(new_state, state, strict=True))


@contextlib.contextmanager
def _quiet_solver() -> Iterator[None]:
    """PyTorch logs a traceback when it cannot simplify a condition on sizes, which it then keeps as it is."""

    def is_news(record: logging.LogRecord) -> bool:
        return record.msg != "Failed to reduce inequalities"

    (log := logging.getLogger("torch.fx.experimental.symbolic_shapes")).addFilter(is_news)
    try:
        yield
    finally:
        log.removeFilter(is_news)


@contextlib.contextmanager
def for_tracing() -> Iterator[None]:
    with (
        _quiet_solver(),
        mock.patch("torch._decomp.decompositions.select_one_layer_lstm_function", return_value=_lstm_layer),
        # A pooling's shape rule branches on a remainder to no effect, which would fix the parity of a symbolic size.
        mock.patch("torch._meta_registrations.div_rtn", operator.floordiv, create=True),
    ):
        yield


@contextlib.contextmanager
def for_jax(platforms: Sequence[str]) -> Iterator[None]:
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        # On an accelerator the default would round the factors of a float32 product.
        jax.default_matmul_precision(None if set(platforms) == {"cpu"} else "highest"),
    ):
        yield


@functools.cache
def torchax_operations() -> Any:
    """torchax's table of lowerings, loaded without its __init__, unless the user has imported that.

    The __init__ makes "jax" PyTorch's accelerator for good, after which torch.compile and torch.cond fail.
    """
    is_ours = "torchax" not in sys.modules
    if is_ours and (spec := importlib.util.find_spec("torchax")):
        sys.modules["torchax"] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module("torchax.ops.jaten").ops_registry.all_aten_ops
    finally:
        for name in [name for name in sys.modules if is_ours and name.partition(".")[0] == "torchax"]:
            del sys.modules[name]
