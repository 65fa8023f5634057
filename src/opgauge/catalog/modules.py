"""The torch modules that cases are made of. Imported only to build one."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn.utils import parametrize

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


class Experts(torch.nn.Module):
    """`gate_up` is [experts, 2 N, K] and `down` is [experts, K, N]."""

    def __init__(self, chosen: int, gate_up: Any, down: Any, router: Any = None) -> None:
        super().__init__()
        self.chosen, self.gate_up, self.down, self.router = chosen, gate_up, down, router

    def forward(self, x: torch.Tensor, ids: Any = None, shares: Any = None) -> torch.Tensor:
        if self.router is not None:
            shares, ids = torch.nn.functional.linear(x, self.router).softmax(-1).topk(self.chosen)
            shares = shares / shares.sum(-1, keepdim=True)
        both = self.gate_up[ids] @ x.view(len(x), 1, -1, 1)
        gate, up = both.split(self.down.shape[2], 2)
        each = self.down[ids] @ (torch.nn.functional.silu(gate) * up)
        mixed: torch.Tensor = (each.view(*ids.shape, -1) * shares.view(*ids.shape, 1)).sum(1)
        return mixed


def is_weighted_layer(module: torch.nn.Module) -> bool:
    """Whether a weight-only scheme quantizes it."""
    # MultiheadAttention reads the weight of this kind of linear without calling it.
    unused = isinstance(module, torch.nn.modules.linear.NonDynamicallyQuantizableLinear)
    return isinstance(module, torch.nn.Linear | torch.nn.Embedding) and not unused


def weighted_layers(model: torch.nn.Module) -> list[Any]:
    return list(filter(is_weighted_layer, model.modules()))


def _twin(layer: Any, weight: torch.Tensor, dtype: torch.dtype) -> torch.nn.Module:
    """The layer with another weight. A deep copy would take as long as recording a small case."""
    twin: torch.nn.Module = object.__new__(parametrize.type_before_parametrizations(layer))
    tensors = {**layer._parameters, "weight": weight}
    own = {name: None if t is None else t.detach().to(dtype) for name, t in tensors.items()}
    modules = {name: m for name, m in layer._modules.items() if name != "parametrizations"}
    hooks = layer._forward_pre_hooks.copy()
    vars(twin).update(vars(layer), _parameters=own, _modules=modules, _forward_pre_hooks=hooks)
    return twin


def is_simple_layer(layer: Any) -> bool:
    """Whether it has no tensors but its parameters, which a subclass of a user's may have."""
    return parametrize.type_before_parametrizations(layer) in (torch.nn.Linear, torch.nn.Embedding)


def with_plain_weights(model: torch.nn.Module) -> torch.nn.Module:
    """A copy in which each linear and embedding has its weight decoded, once and for all."""
    swaps: dict[int, Any] = {}
    for layer in filter(is_simple_layer, weighted_layers(model)):
        weight = layer.weight
        is_coded = hasattr(weight, "__tensor_flatten__")  # a subclass, such as torchao's
        swaps[id(layer)] = _twin(layer, weight.dequantize() if is_coded else weight, weight.dtype)
    return copy.deepcopy(model, swaps)


def in_float64(model: torch.nn.Module, exact: Mapping[str, torch.Tensor]) -> torch.nn.Module:
    """A float64 copy, with `exact` values for some of its parameters."""
    if is_simple_layer(model) and exact.keys() == {"weight"}:
        return _twin(model, exact["weight"], torch.float64)
    # Seeding deepcopy's memo swaps each of those for its value.
    swaps = {
        id(model.get_parameter(name)): torch.nn.Parameter(value, requires_grad=False)
        for name, value in exact.items()
    }
    return copy.deepcopy(model, swaps).double()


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
