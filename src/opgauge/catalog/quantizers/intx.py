"""Integer weights, through torchao, with or without dynamic int8 activations."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opgauge.catalog import shortlist
from opgauge.catalog.types import Case, QuantizedWeight, Scheme

if TYPE_CHECKING:
    import torch


def _quantize_weights(
    model: torch.nn.Module, dtype: torch.dtype, granularity: Any, symmetric: bool = True
) -> None:
    from torchao import quantization as ao

    from opgauge.catalog.modules import is_weighted_layer

    mapping = ao.MappingType.SYMMETRIC if symmetric else ao.MappingType.ASYMMETRIC
    config = ao.IntxWeightOnlyConfig(dtype, granularity, mapping)
    ao.quantize_(model, config, lambda module, path: is_weighted_layer(module))


def _decoded(codes: torch.Tensor, scales: torch.Tensor, zero_points: torch.Tensor) -> torch.Tensor:
    groups = codes.view(*scales.shape, -1).double()
    return groups.sub_(zero_points[..., None]).mul_(scales[..., None]).view(codes.shape)


@dataclass(frozen=True)
class _TorchaoScheme(Scheme):
    def preload(self) -> None:
        importlib.import_module("torchao.quantization")

    def for_further_calls(self, quantized: torch.nn.Module) -> torch.nn.Module:
        """torchao decodes a weight anew in every call, which is most of what a call costs."""
        from opgauge.catalog.modules import with_plain_weights

        return with_plain_weights(quantized) if self.weight_only else quantized


@dataclass(frozen=True, kw_only=True)
class Int4Scheme(_TorchaoScheme):
    """In groups. Weight-only, it takes embeddings too; with dynamic activations, linears alone."""

    group_size: int
    dynamic_activations: bool
    symmetric: bool = True

    @property
    def weight_only(self) -> bool:
        return not self.dynamic_activations

    def fits(self, case: Case, dtype: str) -> bool:
        if not self.symmetric and not shortlist.has(case, dtype):
            return False
        if self.dynamic_activations and "embedding" in case.layers and "linear" not in case.layers:
            return False
        widths = case.weight_widths
        return bool(widths) and all(width % self.group_size == 0 for width in widths)

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        import torch
        from torchao import quantization as ao

        int4, groups = torch.int4, ao.PerGroup(self.group_size)  # type: ignore[attr-defined]
        if self.dynamic_activations:
            ao.quantize_(model, ao.Int8DynamicActivationIntxWeightConfig(int4, groups))
        else:
            _quantize_weights(model, int4, groups, self.symmetric)
        return model

    def weights(self, quantized: torch.nn.Module) -> Mapping[str, QuantizedWeight]:
        from torchao.quantization import IntxUnpackedToInt8Tensor

        return {
            name: QuantizedWeight(w.qdata, w.scale, w.zero_point, -8, 7, self.group_size)
            for name, w in quantized.named_parameters()
            if isinstance(w, IntxUnpackedToInt8Tensor)
        }

    def decode(self, quantized: torch.nn.Module) -> torch.nn.Module:
        from opgauge.catalog.modules import in_float64

        weights = self.weights(quantized).items()
        return in_float64(
            quantized, {n: _decoded(w.codes, w.scales, w.zero_points) for n, w in weights}
        )


@dataclass(frozen=True)
class Int8WeightScheme(_TorchaoScheme):
    """For each channel of a linear and each row of an embedding.

    ExecuTorch packs only int4. It keeps these codes as a plain int8 constant, which the graph
    dequantizes, so the model is left with plain tensors and no `weights` to pack.
    """

    @property
    def weight_only(self) -> bool:
        return True

    def fits(self, case: Case, dtype: str) -> bool:
        # Where a channel has one weight, torchao chooses one scale for all of them, and fails.
        return min(case.weight_widths, default=0) > 1

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        import torch
        from torchao.quantization import PerAxis
        from torchao.utils import unwrap_tensor_subclass

        _quantize_weights(model, torch.int8, PerAxis(0))
        unwrap_tensor_subclass(torch.nn.Sequential(model))  # it looks only at children
        return model

    def decode(self, quantized: torch.nn.Module) -> torch.nn.Module:
        from torchao.utils import UnwrapTensorSubclass

        from opgauge.catalog.modules import FunctionModule, in_float64, is_simple_layer

        if is_simple_layer(quantized):
            parts = quantized.get_submodule("parametrizations.weight").parameters()
            return in_float64(quantized, {"weight": _decoded(*parts)})
        rebuilders = (m for m in quantized.modules() if isinstance(m, UnwrapTensorSubclass))
        return copy.deepcopy(
            quantized, {id(m): FunctionModule(_decoded) for m in rebuilders}
        ).double()


SCHEMES = [
    *(
        Int4Scheme(
            f"{family}_g{size}",
            f"int4 weights in groups of {size}; {activations}",
            group_size=size,
            dynamic_activations=family == "8da4w",
        )
        for family, activations in (
            ("int4wo", "float activations"),
            ("8da4w", "int8 activations, scaled per token at run time"),
        )
        for size in (32, 128)
    ),
    Int4Scheme(
        "int4wo_asym_g32",
        "int4 weights in groups of 32, each with a zero point; float activations",
        group_size=32,
        dynamic_activations=False,
        symmetric=False,
    ),
    Int8WeightScheme("int8wo", "int8 weights with a scale for each channel; float activations"),
]
