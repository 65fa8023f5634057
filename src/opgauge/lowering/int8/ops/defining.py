"""Making a function a kernel: an op that torch can call, trace and save."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

_LIBRARY = torch.library.Library("opgauge", "FRAGMENT")
_Kernel = TypeVar("_Kernel", bound=Callable[..., Tensor])


def define(
    shape: Callable[..., Any], dtype: Callable[..., torch.dtype] = lambda x, *_: x.dtype
) -> Callable[[_Kernel], _Kernel]:
    """`shape` and `dtype` take the kernel's arguments, and make its fake kernel."""

    def fake(x: Tensor, *rest: Any) -> Tensor:
        return x.new_empty(shape(x, *rest), dtype=dtype(x, *rest))

    def register(function: _Kernel) -> _Kernel:
        name = function.__name__
        _LIBRARY.define(name + torch.library.infer_schema(function, mutates_args=()))
        _LIBRARY.impl(name, function, "CPU")
        _LIBRARY.impl(name, fake, "Meta")
        return function

    return register


def same_shape(x: Tensor, *_: Any) -> torch.Size:
    return x.shape
