"""What linears, convolutions and `bmm` share: sums of products, in any scheme."""

import math
from typing import Any

import numpy as np

from opgauge.drafts import Codes, Draft, schemes
from opgauge.fingerprinting import aspects
from opgauge.fingerprinting.aspects import RARE_CASTS, SCALE_CASTS, each_rounding, rounding
from opgauge.fingerprinting.data import ProbeData, Style
from opgauge.fingerprinting.family import Family, Subject, Tiers
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Aspect, Option
from opgauge.fingerprinting.weights import static_layer, takes_floats, weights
from opgauge.package.dtypes import Array

LONG = 512  # terms; beyond that, smaller weights keep a sum within f16
_PAIRS = [{"saturating_pairs": how} for how in ("neighbours", "within taps")]


class Products(Family):
    has_sums = True

    def tiers(self, subject: Subject) -> Tiers:
        outputs, product = rounding("outputs"), rounding("product", casts=aspects.CASTS[:5])
        if subject.is_static:
            short = [{"multiplier_bits": bits} for bits in (15, 16, 14, 11, 8)]
            floats = [outputs, product, rounding("bias"), self._scales()]
            floats.append(rounding("unsigned_sums", casts=["bf16"]))
            return Tiers([_PAIRS, aspects.REQUANTIZERS, *floats], rare=[short])
        # Before a quantizer, it is the input that is rounded, and after it the activations.
        is_linear = subject.op == "linear"
        left = ["input", "activations"] if is_linear else ["activations"]
        activations = [option for place in left for option in rounding(place)]
        common = [outputs, rounding(left[0], "weights"), activations, rounding("weights")]
        common += [] if subject.scheme == "float" else [self._scales()]
        common += [] if subject.op == "bmm" else [rounding("bias"), product]
        rare = each_rounding("outputs", "activations", "weights", "bias", casts=RARE_CASTS)
        if is_linear:
            common += aspects.quantizers(replacing=subject.scheme.startswith("8da"))
            common += [_PAIRS] * (subject.scheme in ("int8wo", "w8a32", "onnx_dynamic"))
            rare += aspects.rare_quantizers()
            rare.append(rounding("unsigned_products", casts=aspects.steps(subject.dtype)))
        flushing = aspects.flushing("activations", "weights", "bias", "outputs")
        flushing += [[{"flush.input": True}], aspects.FLOORS] if is_linear else []
        sums = aspects.sums_in_turn("accumulator", subject.dtype, by_taps="conv" in subject.op)
        return Tiers(common, flushing, sums, rare)

    def _scales(self) -> Aspect:
        own = rounding("scales", casts=SCALE_CASTS)
        return [*own, *rounding("scales", "bias_scales", casts=SCALE_CASTS[:2])]

    def rooms(self, subject: Subject, sizes: Sizes) -> list[Option]:
        if subject.is_static:
            return [{"requantize": "any"}]
        is_winograds = sizes.get("kernel", 1) > 1 and sizes["stride"] == 1
        sums = [*aspects.cut_sums(), *aspects.narrow_sums("accumulator")]
        return [*[{"winograd": True}] * is_winograds, *sums]

    def layer(
        self, subject: Subject, sizes: Sizes, data: ProbeData, x: Array, *shape: int, **more: Any
    ) -> Draft:
        """`x` has a first axis over the calls, and `shape` is that of the weight."""
        n, has_bias = sizes["N"], sizes["has_bias"]
        weight: Array | Codes
        if subject.is_static:
            x, weight, bias, more["grids"] = static_layer(subject, data, x, shape)
        else:
            shrinks = sizes["K"] > LONG and data.style is Style.MIXED
            weight, bias = weights(subject, data, shape, 2.0**-3 if shrinks else 1), data.biases(n)
        return subject.draft([[call] for call in x], weight, bias if has_bias else None, **more)


def ones_as_weight(subject: Subject, *shape: int) -> Array | Codes:
    if subject.scheme == "float" or takes_floats(subject):
        return np.ones(shape)
    step = schemes()[subject.scheme].width_step
    count = 1 if subject.scheme == "w8a32" else math.prod(shape) // step if step > 1 else shape[0]
    return Codes(np.ones(shape), np.ones(count))
