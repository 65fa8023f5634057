"""The quantize ops, with scales and zero points over their whole range."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from opgauge.drafts import Draft, DraftScheme
from opgauge.hunting.parameters import Band, Choice, Number, Parameter
from opgauge.hunting.space import Make, Settings
from opgauge.hunting.spaces.common import TensorSpace
from opgauge.hunting.values import Data, values

_SCALES = [
    Band(2, [1.0]),
    Band(2, [0.5, 0.25, 2.0**-6, 2.0, 8.0]),
    Band(4, [0.1, 0.03, 0.037, 0.0123, 0.0042, 0.29, 0.6, 0.7, 1.7, 7.0, 41.0]),
    Band(1, [3e-4, 6e-5, 1e-5, 3e-7, 9e-8, 1e-12, 1e-30, 2.0**-126]),
    Band(1, [300.0, 1e4, 7e4, 1e12, 1e25]),
]
_ZERO_POINTS = [
    Band(2, [0]),
    Band(4, range(-126, 127)),
    Band(2, [-128, -127, 127, 128, 255]),
    Band(1, [-32768, -20001, -1000, 2049, 32767]),
]
_INT32_REACH = 2**31 - 2**17  # PyTorch's cast to int32 is undefined from 2^31 on
_F16_CODES = 2**15  # PyTorch casts the codes to the output's dtype, which must hold them


def _limits(s: Settings) -> tuple[int, int]:
    low, high = int(np.iinfo(s.codes).min), int(np.iinfo(s.codes).max)
    # PyTorch clamps in float32, and goes past an end that float32 can't hold.
    middle, reach = (low + high + 1) // 2, min((high - low + 1) // 4, 2**23)
    ranges = {"all": (low, high), "symmetric": (low + 1, high)}
    return ranges.get(s.limits, (middle - reach, middle + reach - 1))


class Conversion(TensorSpace):
    """To codes or back. Per token, `scale` and `zero_point` are those of the first row."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        quantizes = self.op.startswith("quantize")
        return [
            *self.shape_parameters(),
            Choice("codes", ("int8", "uint8", "int16", "int32"), usual=2),
            Choice("limits", ("all", "symmetric", "reduced"), usual=3),
            Number("scale", _SCALES),
            Number("zero_point", _ZERO_POINTS),
            *([Choice("scale_dtype", ("float32", "float64"))] if "token" in self.op else []),
            *(values("x", ["infinities"], -30, 30) if quantizes else []),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        low, high = _limits(s)
        s.zero_point = low + (s.zero_point - low) % (high - low + 1)
        if s.dtype == "f16":
            s.scale = min(max(s.scale, 9e-8), 300.0)
        if s.codes == "int32" and getattr(s, "x_values", None) == "infinities":
            s.x_values = "outliers"

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        shape, (low, high) = self.shape(s), _limits(s)
        scale: Any = s.scale
        zero_point: Any = s.zero_point
        if "token" in self.op:  # neighbouring rows differ, but a zero point of 0 stays
            row = np.arange(np.prod(shape[:-1], dtype=int)).reshape(*shape[:-1], 1)
            scale = (scale * (1 + row % 5 / 2)).astype(s.scale_dtype)
            zero_point = (zero_point - np.sign(zero_point) * (row % 3)).clip(low, high)
        if self.op.startswith("dequantize"):
            if s.dtype == "f16":
                low, high = max(low, -_F16_CODES), min(high, _F16_CODES)
            codes = data.rng.integers(low, high, shape, endpoint=True)
            ends = data.rng.choice([low, high], shape)
            codes = np.where(data.rng.random(shape) < 0.2, ends, codes).astype(s.codes)
            return make(codes, scale, zero_point, _limits(s))
        # Ordinary values reach a little past both ends of the range.
        steps = 1 if s.x_values in ("whole", "ties") else min(high - low, 2**16) / 3.5
        x = data("x", *shape, gain=np.float64(steps) * scale)
        if s.codes == "int32":
            reach = np.float64(_INT32_REACH) * scale * (1 - 2.0**-9)
            x = x.astype(np.float64).clip(-reach, reach)
        return make(x, scale, zero_point, np.dtype(s.codes), (low, high))


class Choosing(TensorSpace):
    """The ops that choose their own scales."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        pair = [Choice("two_tensors", usual=2)] if self.op == "quantize_w8" else []
        return [*self.shape_parameters(empty=False), *pair, *values("x", highest=100)]

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        names = ["x", "y"] if getattr(s, "two_tensors", False) else ["x"]
        return make(*(data(name, *self.shape(s)) for name in names))


_CONVERSIONS = [
    f"{way}_per_{unit}" for way in ("quantize", "dequantize") for unit in ("tensor", "token")
]
SPACES = [
    *map(Conversion, _CONVERSIONS),
    *map(Choosing, ("choose_qparams_per_token_asymmetric", "quantize_w8")),
]
