"""Quantization parameters, as they sit on an op once its quantize and dequantize nodes are gone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from opgauge.lowering.errors import cannot_lower
from opgauge.lowering.graphs import arguments, constant, dtype_name
from opgauge.lowering.int8.aten import CODES

# Under `custom`, the one entry of a node's metadata that all of torch's tracers carry over.
_KEY = "opgauge_qparams"


@dataclass(frozen=True)
class QParams:
    """real = (code - zero_point) * scale. There is one scale, or one for each output channel."""

    scales: tuple[float, ...] = (1.0,)
    zero_point: int = 0
    quant_min: int = -128
    quant_max: int = 127
    dtype: torch.dtype = torch.int8

    @classmethod
    def plain(cls, dtype: torch.dtype) -> "QParams":
        """Of numbers that were never quantized, and so stand for themselves."""
        whole = torch.iinfo(dtype if dtype in CODES else torch.int8)
        return cls(quant_min=whole.min, quant_max=whole.max, dtype=dtype)

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def scale(self) -> float:
        (scale,) = self.scales
        return scale

    @property
    def codes(self) -> list[int]:
        """As the kernels take it."""
        return [self.zero_point, self.quant_min, self.quant_max]


@dataclass(frozen=True)
class Folded:
    inputs: tuple[QParams, ...]  # of the tensor arguments, in order
    output: QParams


def folded(meta: Mapping[str, Any]) -> Folded | None:
    found: Folded | None = meta.get("custom", {}).get(_KEY)
    return found


def attach(node: Node, parameters: Folded) -> None:
    node.meta["custom"] = {**node.meta.get("custom", {}), _KEY: parameters}


def read_qparams(node: Node) -> QParams:
    """The parameters that a quantize or dequantize node states."""
    args = arguments(node)
    if "scales" in args:
        scales, zero_point = _channel_scales(node, args), 0
    else:
        scales, zero_point = (args["scale"],), args["zero_point"]
    low, high, dtype = args["quant_min"], args["quant_max"], args["dtype"]
    if dtype not in (*CODES, torch.int32):
        raise cannot_lower(node, f"its codes are {dtype_name(dtype)}, not int8 or int16")
    if args.get("out_dtype") not in (None, torch.float32):
        raise cannot_lower(node, f"it gives {dtype_name(args['out_dtype'])}, not float32")
    floats, codes = torch.finfo(torch.float32), torch.iinfo(dtype)
    if not all(isinstance(s, int | float) and floats.tiny <= s <= floats.max for s in scales):
        raise cannot_lower(node, "a scale is not a positive, normal float32")
    integers = all(isinstance(value, int) for value in (low, zero_point, high))
    if not integers or not codes.min <= low <= zero_point <= high <= codes.max:
        raise cannot_lower(node, f"the zero point {zero_point} and range [{low}, {high}] don't fit")
    if dtype == torch.int16 and (zero_point != 0 or high <= 127):
        raise cannot_lower(node, "int16 codes must have the zero point 0, and reach past 127")
    return QParams(scales, zero_point, low, high, dtype)


def _channel_scales(node: Node, args: Mapping[str, Any]) -> tuple[float, ...]:
    module: Any = node.graph.owning_module
    codes, scales, zeros = (
        constant(module, args[key]) for key in ("input", "scales", "zero_points")
    )
    if codes is None or scales is None or args["axis"] != 0 or scales.shape != codes.shape[:1]:
        raise cannot_lower(node, "only constants have a scale for each channel, along axis 0")
    if args["zero_points"] is not None and (zeros is None or zeros.any()):
        raise cannot_lower(node, "weights and biases must be symmetric, with zero point 0")
    return tuple(scales.tolist())
