"""Static int8 and int16 activations, through the quantizer of the int8 lowering."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opgauge.catalog.quantizers.pt2e import Pt2eScheme

if TYPE_CHECKING:
    import torch

# What small networks are made of, and TFLite Micro and CMSIS-NN have in both widths.
_IN_BOTH = (
    *("linear", "conv1d", "conv2d", "add", "mul", "relu", "relu6", "clamp", "view", "permute"),
    *("tanh", "sigmoid", "softmax", "avg_pool2d", "max_pool2d", "mean"),
)
_ONLY_INT8 = ("div", "silu", "gelu", "log", "log2", "log10", "log1p", "sqrt", "rsqrt")


@dataclass(frozen=True)
class Int8Scheme(Pt2eScheme):
    layers = frozenset([*_IN_BOTH, *_ONLY_INT8])
    module = "opgauge.lowering.int8.quantizer"

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        """A model's attributes `quant_min` and `tflite_scales` go to `quantize_int8`."""
        from opgauge.lowering.int8.quantizer import quantize_int8

        names = [name for name in ("quant_min", "tflite_scales") if hasattr(model, name)]
        return quantize_int8(model, samples, **{name: getattr(model, name) for name in names})


@dataclass(frozen=True)
class Int16Scheme(Int8Scheme):
    layers = frozenset(_IN_BOTH)

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        from opgauge.lowering.int8.quantizer import quantize_int8

        return quantize_int8(model, samples, activations="int16")


SCHEMES = [
    Int8Scheme("int8", "int8 weights by channel; calibrated int8 activations; int32 bias"),
    Int16Scheme("int16x8", "as int8, but with symmetric int16 activations, as in TFLite"),
]
