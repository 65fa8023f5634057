"""W8A32, and the Q and DQ nodes that it shares with the static schemes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgauge.drafts.drafter import Drafter, DraftScheme, Weight, shape_of
from opgauge.drafts.schemes.symmetric import quantized
from opgauge.numerics.value import Grid
from opgauge.package import Ref
from opgauge.package.dtypes import F32, Array
from opgauge.package.graph import ConstantKind

OPS = "quantized_decomposed.{}.default"
WEIGHT_RANGE = (-127, 127)
_W8A32_FLOOR = 2.0**-23  # under the scales, as its quantizer has it


def frozen(d: Drafter, stem: str, array: Array) -> Ref:
    """PT2E numbers the constants that it makes: `_scale_0`, `_frozen_param1`."""
    number = sum(name.startswith(f"p_{stem}") for name in d.constants)
    return d.constant(f"{stem}{number}", array, ConstantKind.BUFFER)


def arguments(grid: Grid) -> dict[str, Any]:
    low, high = grid.limits
    parameters = {"scale": float(np.float32(grid.scale)), "zero_point": int(grid.zero_point)}
    codes = np.dtype(np.int8 if high <= 127 else np.int16)
    return parameters | {"quant_min": low, "quant_max": high, "dtype": codes}


def dequantize(d: Drafter, shape: tuple[int, ...], codes: Ref, grid: Grid) -> Ref:
    op = OPS.format("dequantize_per_tensor")
    return d.call(op, shape, input=codes, **arguments(grid), out_dtype=None)


@dataclass(frozen=True)
class W8A32(DraftScheme):
    def weight(self, d: Drafter, weight: Weight, name: str = "weight") -> Ref:
        size = math.prod(shape_of(weight))
        codes, scales = quantized(weight, size, WEIGHT_RANGE, F32, _W8A32_FLOOR)
        return self._stored(d, codes, scales.item())

    def biases(self, d: Drafter, biases: dict[str, Array]) -> list[Ref]:
        together = np.stack(list(biases.values()))
        codes, scales = quantized(together, together.size, WEIGHT_RANGE, F32, _W8A32_FLOOR)
        return [self._stored(d, own, scales.item()) for own in codes]

    def _stored(self, d: Drafter, codes: Array, scale: float) -> Ref:
        stored = frozen(d, "_frozen_param", codes)
        return dequantize(d, codes.shape, stored, Grid(scale, 0, WEIGHT_RANGE))


SCHEMES = [W8A32("w8a32", ("linear", "conv1d", "gru"), ("f32",), least_width=1)]
