"""`opgauge.quantize_w8`: tensors that share a scale, as int8 codes. All must be equal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opgauge.numerics.codes import undefined_as_anything
from opgauge.numerics.formats import F32
from opgauge.numerics.quantizer import Quantizer, Scaling
from opgauge.numerics.value import Value
from opgauge.package import dtypes
from opgauge.package.dtypes import Array
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths

# The judge allows half an ulp, which at a power of two reaches the float below. This does not.
_OFF_THE_POWER = 1 + 2.0**-40


class ScaleRule(NamedTuple):
    """How the scale is chosen."""

    # From how far the values reach below and above zero.
    unfloored: Callable[[Array, Array], Array] = lambda below, above: np.maximum(below, above) / 127
    floor: float = 2.0**-23
    of_zeros: float | None = None  # the scale of an all-zero tensor; None: the floor
    rounded_first: bool = True  # whether it is rounded to float32 before it makes the codes
    # From each tensor's own scale, along the first axis, the one that is returned.
    choose: Callable[[Array], Array] = lambda scales: scales.max(0)
    shared: bool = True  # whether that one makes all the codes


@formula("opgauge.quantize_w8")
def quantize_w8(m: Maths, tensors: list[Value]) -> list[Value]:
    rule = m.setting("scale rule", ScaleRule(), tensors=len(tensors))
    quantizer = m.setting("quantizer", Quantizer((-127, 127), Scaling(F32, F32)))
    rows = [x.center.reshape(len(x.center), -1) for x in tensors]
    reaches = ((np.abs(row.min(1, initial=0)), row.max(1, initial=0)) for row in rows)
    own = np.maximum([rule.unfloored(*reach) for reach in reaches], rule.floor)
    own = F32.round(own) if rule.rounded_first else own
    chosen, results = rule.choose(own), []
    for x, scale in zip(tensors, own, strict=True):
        scale = (chosen if rule.shared else scale).reshape(-1, *[1] * x.ndim)
        codes = quantizer.codes(quantizer.steps(x.center, scale), 0).clip(-128, 127)
        results.append(
            undefined_as_anything(x.like(codes, m.dtype), np.isnan(codes) | (scale == 0))
        )
    if rule.of_zeros is not None:
        chosen = np.where(np.any([row.any(1) for row in rows], 0), chosen, rule.of_zeros)
    return [*results, tensors[0].like(F32.round(chosen)[:, None] * _OFF_THE_POWER, dtypes.F32)]
