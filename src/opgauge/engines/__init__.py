"""The engine protocol, the built-in adapters, and helpers for your own: see docs/adapters.md."""

from opgauge.engines.helpers.evaluating import evaluator
from opgauge.engines.helpers.host_tail import with_host_tail
from opgauge.engines.helpers.layers import Layer, layer
from opgauge.engines.helpers.onnx_model import to_onnx
from opgauge.engines.helpers.operations import Operation, Program, program
from opgauge.engines.helpers.packing import bf16_from_bits, bf16_to_bits, pack_codes
from opgauge.engines.helpers.plain_forms import plain_attention, plain_norm
from opgauge.engines.helpers.tensors import (
    DynamicQuantization,
    Quantization,
    QuantizedConstant,
    Tensor,
)
from opgauge.engines.protocol import Engine, Kernel
from opgauge.engines.registry import engines
from opgauge.errors import Unsupported

__all__ = [
    "DynamicQuantization",
    "Engine",
    "Kernel",
    "Layer",
    "Operation",
    "Program",
    "Quantization",
    "QuantizedConstant",
    "Tensor",
    "Unsupported",
    "bf16_from_bits",
    "bf16_to_bits",
    "engines",
    "evaluator",
    "layer",
    "pack_codes",
    "plain_attention",
    "plain_norm",
    "program",
    "to_onnx",
    "with_host_tail",
]
