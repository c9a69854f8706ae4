"""PyTorch's tensors and dtypes as NumPy's."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.dtypes import as_dtype


def dtype_of(tensor: Any) -> np.dtype[Any]:
    try:
        return as_dtype(str(tensor.dtype).removeprefix("torch."))
    except TypeError:
        raise ValueError(f"torch.export: the module uses {tensor.dtype}, which XLA lacks") from None


def as_numpy(tensor: Any) -> NDArray[Any]:
    """The values in row-major order. They share the tensor's memory if it has that order."""
    dtype = dtype_of(tensor)
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    values: NDArray[Any] = flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()
    return values.view(dtype).reshape(tuple(tensor.shape))


def require_dense(name: str, tensor: Any) -> None:
    if tensor.device.type != "cpu":
        raise ValueError(f"torch.export: {name} is on the device {tensor.device}; want it on the CPU")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise ValueError(f"torch.export: {name} is sparse, nested or quantized; want a plain tensor")
