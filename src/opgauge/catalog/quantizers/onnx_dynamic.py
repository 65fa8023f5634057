"""ONNX's dynamic quantization: DynamicQuantizeLinear and MatMulInteger, in torchao's ops.

Activations are uint8 with one scale for the whole input, and weights int8 in ±127 with one scale.
"""

from __future__ import annotations

import copy
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opgauge.catalog import shortlist
from opgauge.catalog.types import Case, Scheme

if TYPE_CHECKING:
    import torch

_PRIMITIVES = "torchao.quantization.quant_primitives"


def _through_uint8(layer: torch.nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """One scale and one zero point for the whole input."""
    import torch

    ao, (x,) = importlib.import_module(_PRIMITIVES), inputs
    if x.dtype == torch.float64:  # for `precise`
        return inputs
    block, codes = tuple(x.shape), (torch.uint8, 0, 255)
    chosen = ao.choose_qparams_affine(
        x, ao.MappingType.ASYMMETRIC, block, *codes, zero_point_dtype=torch.uint8
    )
    quantized = ao.quantize_affine(x, block, *chosen, *codes)
    return (ao.dequantize_affine(quantized, block, *chosen, *codes),)


def _store_as_int8(layer: Any) -> None:
    import torch
    from torch.nn.utils import parametrize

    ao = importlib.import_module(_PRIMITIVES)

    class Int8(torch.nn.Module):
        def right_inverse(self, weight: torch.Tensor) -> tuple[torch.Tensor, ...]:
            scale = (weight.abs().max() / 127).clamp(min=torch.finfo(weight.dtype).tiny)
            return (weight / scale).round().to(torch.int8), scale, torch.zeros((), dtype=torch.int8)

        def forward(self, codes: torch.Tensor, scale: torch.Tensor, zero: torch.Tensor) -> Any:
            if scale.dtype == torch.float64:
                return codes * scale
            return ao.dequantize_affine(codes, codes.shape, scale, zero, torch.int8, -128, 127)

    layer.weight = torch.nn.Parameter(layer.weight.detach(), requires_grad=False)
    parametrize.register_parametrization(layer, "weight", Int8(), unsafe=True)


@dataclass(frozen=True)
class OnnxDynamicScheme(Scheme):
    """An embedding has only its table quantized."""

    def fits(self, case: Case, dtype: str) -> bool:
        # The graph states the shape that shares a scale, so that can't be dynamic.
        fixed = not case.dynamic and min(case.weight_widths, default=0) > 0
        return dtype == "f32" and fixed and shortlist.has(case, dtype)

    def preload(self) -> None:
        importlib.import_module(_PRIMITIVES)

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        import torch

        from opgauge.catalog.modules import weighted_layers

        for layer in weighted_layers(model):
            _store_as_int8(layer)
            if isinstance(layer, torch.nn.Linear):
                layer.register_forward_pre_hook(_through_uint8)
        return model

    def decode(self, quantized: torch.nn.Module) -> torch.nn.Module:
        return copy.deepcopy(quantized).double()


SCHEMES = [
    OnnxDynamicScheme(
        "onnx_dynamic",
        "ONNX's dynamic int8: int8 weights and uint8 activations, one scale each",
    )
]
