"""The torch modules that cases are made of. Imported only to build one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opgauge.catalog.case_data import Layer
from opgauge.catalog.types import Example
from opgauge.native_ops import rope
from opgauge.package.dtypes import Array, DType
from opgauge.torch_bridge import to_torch


class FunctionModule(torch.nn.Module):
    """A plain function as a model, since recording and quantizing take modules."""

    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.function(*inputs)


class Rope(torch.nn.Module):
    def __init__(self, frequencies: Array, interleaved: bool, scale: float) -> None:
        super().__init__()
        self.register_buffer("inv_freq", to_torch(frequencies))
        self.interleaved, self.scale = interleaved, scale

    def forward(self, x: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        turned: torch.Tensor = rope(x, positions, self.inv_freq, self.interleaved, self.scale)
        return turned


def is_weighted_layer(module: torch.nn.Module) -> bool:
    """Whether a weight-only scheme quantizes it."""
    # MultiheadAttention reads the weight of this kind of linear without calling it.
    unused = isinstance(module, torch.nn.modules.linear.NonDynamicallyQuantizableLinear)
    return isinstance(module, torch.nn.Linear | torch.nn.Embedding) and not unused


def weighted_layers(model: torch.nn.Module) -> list[Any]:
    return list(filter(is_weighted_layer, model.modules()))


def parameter(array: Array, dtype: DType) -> torch.nn.Parameter:
    return torch.nn.Parameter(to_torch(array.astype(dtype)), requires_grad=False)


def convolution(layer: Layer, dtype: DType, groups: int = 1, **options: Any) -> torch.nn.Module:
    """`layer.weight` is [out, in / groups, taps...]."""
    outputs, inputs, *taps = layer.weight.shape
    kind: Any = torch.nn.Conv1d if len(taps) == 1 else torch.nn.Conv2d
    module: torch.nn.Module = kind(
        inputs * groups, outputs, tuple(taps), groups=groups, bias=layer.bias is not None, **options
    )
    for name, array in layer._asdict().items():
        if array is not None:
            setattr(module, name, parameter(array, dtype))
    return module


def example(
    model: torch.nn.Module,
    dtype: DType,
    samples: Sequence[Sequence[Array]],
    calibration: Sequence[Sequence[Array]] | None = None,
) -> Example:
    def cast(calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
        return [[array.astype(dtype) for array in call] for call in calls]

    return Example(model, cast(samples), calibration=calibration and cast(calibration))
