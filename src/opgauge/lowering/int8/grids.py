"""How an activation gets its scale and zero point: calibrated, its input's, or fixed."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torchao.quantization.pt2e import MinMaxObserver
from torchao.quantization.pt2e.quantizer import QuantizationSpec

from opgauge.errors import UsageError
from opgauge.lowering.int8.aten import (
    AVERAGE_POOLS,
    INTERPOLATIONS,
    LOG_SOFTMAXES,
    SHARING,
    SOFTMAXES,
    aten,
)

# The product of two, which is a bias's scale, is still a normal float32.
SMALLEST_SCALE = 2.0**-60
_INT16_TOP = 2**15 - 1


class _Int16Observer(MinMaxObserver):  # type: ignore[misc]
    """The largest magnitude gets the highest code, as in TFLite. torchao divides by 32767.5."""

    def calculate_qparams(self) -> tuple[torch.Tensor, torch.Tensor]:
        scale = torch.maximum(-self.min_val, self.max_val) / _INT16_TOP
        return scale.clamp(min=SMALLEST_SCALE).reshape(1), torch.zeros(1, dtype=torch.int64)


@dataclass(frozen=True)
class Grids:
    """The options of `quantize_int8`."""

    quant_min: int
    activations: str
    tflite_scales: bool

    def __post_init__(self) -> None:
        if not isinstance(self.quant_min, int) or not -128 <= self.quant_min <= 0:
            raise UsageError(f"quant_min must be an integer from -128 to 0, not {self.quant_min!r}")
        if self.activations not in ("int8", "int16"):
            raise UsageError(f'activations must be "int8" or "int16", not {self.activations!r}')
        if self.quant_min != -128 and self._follows_tflite:
            raise UsageError("int16 activations and tflite_scales use every code: omit quant_min")

    @property
    def _follows_tflite(self) -> bool:
        return self.tflite_scales or self.activations == "int16"

    def spec(self) -> Any:
        if self.activations == "int16":
            observer, ends = _Int16Observer, (-_INT16_TOP - 1, _INT16_TOP)
        else:
            observer, ends = MinMaxObserver, (self.quant_min, 127)
        dtype, made = getattr(torch, self.activations), observer.with_args(eps=SMALLEST_SCALE)
        return QuantizationSpec(dtype, made, *ends, qscheme=torch.per_tensor_affine)

    def is_shared(self, op: Any) -> bool:
        """Whether the result of `op` has the scale and zero point of its input."""
        return op in SHARING | INTERPOLATIONS or (self._follows_tflite and op in AVERAGE_POOLS)

    def fix_range(self, op: Any, observer: Any) -> None:
        """Overwrite what the observer of `op`'s result has seen, if that result has a fixed scale.

        One that has seen what `op` can't give is shared with another tensor, as by a `cat`, and
        stays calibrated.
        """
        is_int8 = self.activations == "int8"
        if op in SOFTMAXES or (self._follows_tflite and op is aten.sigmoid.default):
            steps = 128 - self.quant_min if is_int8 else 2**15
            possible, fixed = (0.0, 1.0), (0.0, 1 - 1 / steps)
        elif self._follows_tflite and op is aten.tanh.default:
            top = 1 - 2.0 ** (-7 if is_int8 else -15)
            possible, fixed = (-1.0, 1.0), (-1.0 if is_int8 else -top, top)
        elif self.tflite_scales and is_int8 and op in LOG_SOFTMAXES:
            possible, fixed = (-math.inf, 0.0), (-255 / 16, 0.0)
        else:
            return
        if possible[0] <= observer.min_val and observer.max_val <= possible[1]:
            observer.min_val.fill_(fixed[0])
            observer.max_val.fill_(fixed[1])
