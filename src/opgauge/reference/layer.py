"""What a linear and a convolution share: their operands, in any scheme."""

from dataclasses import replace

import numpy as np

from opgauge.numerics import dynamic
from opgauge.numerics.dot import Weights
from opgauge.numerics.dynamic import Activations
from opgauge.numerics.formats import F32
from opgauge.numerics.quantizer import Quantizer
from opgauge.numerics.value import Grid, Value
from opgauge.package.dtypes import Array
from opgauge.reference.maths import Maths
from opgauge.reference.weights import Weight


def activations(m: Maths, x: Value, recorded: Quantizer | None, weight: Weight) -> Activations:
    """The rows of `x` that the window needs, after the quantizer that the graph has, if any."""
    rows = m.crop(x, but=[-1]).with_rank(2).held()
    if x.is_codes or not x.is_float or not rows.center.size:
        return Activations.of(rows)
    facts = {"x": x, "group_size": weight.group_size, "recorded": recorded is not None}
    # An edit may add a quantizer. No graph records that one, so its ties may go either way.
    unused = Quantizer((-128, 127), floor=F32.smallest_normal, exact_ties=False)
    added = m.setting("added quantizer", unused, **facts)
    first, second = recorded, None if added is unused else added
    if first is None:
        first, second = second, None
    if first is not None and m.is_narrow:
        way = m.choose("dynamic quantizer", dynamic.WAYS)
        first = dynamic.configured(first, way, m.scope.format)
    if recorded is not None:
        first = m.setting("dynamic quantizer", first, **facts)

    result = Activations(rows)
    if first is not None:
        quantizer = first
        result = m.remember(
            "codes", (x, quantizer), lambda: dynamic.quantize_rows(rows, quantizer, x)
        )
        if m.is_narrow:
            held = result.in_float32()
            rounded = m.may_round("dequantized activations", held, by_default=True)
            result = result if rounded is held else replace(result, value=rounded)
    return result if second is None else dynamic.quantize_rows(result.in_float32(), second, x)


def bias_of(
    m: Maths, bias: Value | None, chosen: Array | None, x: Value, weight: Weight, decoded: Weights
) -> Value | None:
    """The bias of the `chosen` channels."""
    if bias is None:
        return None
    if chosen is not None and bias.shape[-1:] == weight.shape[:1]:
        bias = bias[..., chosen]
    if x.is_codes and weight.packed is not None and decoded.scales is not None:
        # An integer kernel adds it to the accumulator, so a wrong weight scale applies to it too.
        factors = m.setting("bias factors", decoded.scales[0, :, 0] / _first_scales(weight, chosen))
        bias = replace(bias, center=bias.center * factors)
    return bias


def as_accumulators(y: Value, x: Value, weight: Weight, chosen: Array | None, axis: int) -> Value:
    """Notes what one unit of an integer kernel's sums is worth, for the requantization."""
    packed = weight.packed
    if x.grid is None or not x.is_codes or packed is None or packed.scales.shape[1] > 1:
        return y
    scales = x.grid.scale * _first_scales(weight, chosen).reshape(-1, *[1] * (-1 - axis))
    return replace(y, grid=Grid(scales, channel_axis=axis))


def _first_scales(weight: Weight, chosen: Array | None) -> Array:
    assert weight.packed is not None
    return weight.packed.scales[slice(None) if chosen is None else chosen, 0].astype(np.float64)
