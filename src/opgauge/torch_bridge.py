"""Moving tensors and dtypes between NumPy and torch, bfloat16 included."""

import numpy as np
import torch

from opgauge.package.dtypes import BF16, SCALAR_TYPE_IDS, Array, DType

_TORCH_DTYPES: dict[DType, torch.dtype] = {d: getattr(torch, d.name) for d in SCALAR_TYPE_IDS}
_NUMPY_DTYPES = {theirs: ours for ours, theirs in _TORCH_DTYPES.items()}


def torch_dtype(dtype: DType) -> torch.dtype:
    return _TORCH_DTYPES[dtype]


def numpy_dtype(dtype: torch.dtype) -> DType:
    return _NUMPY_DTYPES[dtype]


def to_torch(array: Array) -> torch.Tensor:
    """A contiguous copy of `array`."""
    copy = np.array(array, order="C")
    if copy.dtype == BF16:
        return torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(copy)


def to_numpy(tensor: torch.Tensor) -> Array:
    """A view of `tensor`, or a copy if it is on another device."""
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(BF16)
    return tensor.numpy()
