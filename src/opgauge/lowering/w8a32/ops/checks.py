"""What the fake kernels ask of their arguments."""

import torch
from torch import Tensor

from opgauge.errors import UsageError


def expect(name: str, tensor: Tensor | None, dtype: torch.dtype, *shape: int | str) -> None:
    """A dimension that is given as a word may have any size."""
    if tensor is None:
        return
    fits = tensor.ndim == len(shape) and all(
        isinstance(wanted, str) or size == wanted
        for size, wanted in zip(tensor.shape, shape, strict=True)
    )
    if tensor.dtype != dtype or not fits:
        raise UsageError(
            f"{name} must be {dtype} [{', '.join(map(str, shape))}], "
            f"not {tensor.dtype} {list(tensor.shape)}"
        )
