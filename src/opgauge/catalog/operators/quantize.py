"""`quantize_per_tensor` and `quantize_per_token`.

torch leaves NaN, and casts past the range of int32, undefined. So no case holds NaN, and int32
cases hold no infinities.
"""

from typing import Any

import numpy as np

from opgauge.catalog import decomposed
from opgauge.catalog.decomposed import SHAPES, Draw, Recipe, full_range, reduced_range
from opgauge.catalog.types import Example
from opgauge.package.dtypes import F16, Array, DType

# torch's cast to int32 is undefined from 2^31 on, so no expectation may depend on it.
_INT32_REACH = 2**31 - 1024


def _inputs(draw: Draw, steps: Array) -> Array:
    """The finite inputs that lie `steps` scales from zero."""
    if draw.codes == np.int32:
        steps = steps.clip(-_INT32_REACH, _INT32_REACH)
    largest = float(np.finfo(draw.dtype).max)
    inputs: Array = (steps * draw.scale).clip(-largest, largest).astype(draw.dtype)
    return inputs


def _gaussian(draw: Draw) -> Array:
    span = min(draw.limits[1] - draw.limits[0], 2**16)
    return _inputs(draw, draw.rng.standard_normal(draw.shape) * span / 5)


def _ties(draw: Draw) -> Array:
    fractions = draw.rng.choice([0.5, 0.5, 0.25, 0.75], draw.shape)
    return _inputs(draw, draw.rng.integers(-40, 40, draw.shape) + fractions)


def _near_ties(draw: Draw) -> Array:
    """Every half from -99.5 to 99.5 steps, with the two floats on either side of it.

    A value that is nowhere near a tie follows each, or rounding up would pass for a tie rule.
    """
    step, place = np.divmod(np.resize(np.arange(1200), draw.shape), 6)
    halves = _inputs(draw, step - np.where(place == 5, 99.75, 99.5))
    bits = halves.view(f"i{halves.itemsize}")
    neighbours: Array = (bits + (place - 2)).astype(bits.dtype).view(draw.dtype)
    return neighbours


def _range_ends(draw: Draw) -> Array:
    """Codes around both ends, before and after the zero point is added, and far outside."""
    ends = draw.rng.choice([*draw.limits, *full_range(draw.codes)], draw.shape)
    steps = ends + draw.rng.integers(-3, 4, draw.shape)
    steps = steps - draw.zero_point * draw.rng.integers(0, 2, draw.shape)
    steps = steps * draw.rng.choice([1, 1, 1, 1, 0.75, 0.25, 1.5, 3], draw.shape)
    steps[..., :3] = 200, 2.0**32, -(2.0**32)
    return _inputs(draw, steps.round())


def _denormals(draw: Draw) -> Array:
    smallest_normal = float(np.finfo(draw.dtype).smallest_normal)
    return (draw.rng.uniform(-1.5, 1.5, draw.shape) * smallest_normal).astype(draw.dtype)


def _infinities(draw: Draw) -> Array:
    inputs = _gaussian(draw)
    inputs[..., 1::5], inputs[..., 3::5] = np.inf, -np.inf
    return inputs


def _recipes(dtype: DType, codes: DType) -> dict[str, Recipe]:
    half, (low, high) = dtype == F16, full_range(codes)
    tiny = 3e-7 if half else 1e-30  # in f16, 1 / scale is past 65504
    denormal = 2.0**-20 if half else 2.0**-127  # the smallest whose reciprocal is finite
    recipes = {name: Recipe(_gaussian, shape=shape) for name, shape in SHAPES.items()}
    recipes |= {
        "ties_even_zp": Recipe(_ties, [(0.25, 4), (1, 0), (8, -50)]),
        "ties_odd_zp": Recipe(_ties, [(1, 1), (2**-6, -3), (2, 77)]),
        "near_ties_tenth": Recipe(_near_ties, [(0.1, 8), (0.1, 0), (0.7, -5)], (3, 1200)),
        "near_ties_small": Recipe(_near_ties, [(0.03, 0), (0.0123, 9), (0.6, 2)], (3, 1200)),
        "near_ties_seven": Recipe(_near_ties, [(7, -1), (7, 0), (41, 6)], (3, 1200)),
        "reduced_range": Recipe(_range_ends, [(1, 3), (0.5, -5)], limits=reduced_range(codes)),
        "small_scale": Recipe(_gaussian, [(4e-8, 1), (9e-8, -4)]),  # just under float32's epsilon
        "tiny_scale": Recipe(_gaussian, [(tiny, 5), (3 * tiny, -2)]),
        "denormals": Recipe(_denormals, [(denormal, 0), (1.5 * denormal, 3), (1, -1)]),
    }
    if codes == np.int32:  # this scale takes f16's largest value nearly to 2^31
        return recipes | {"range_ends": Recipe(_range_ends, [(2**-15, -100), (2**-15, 1)])}
    return recipes | {
        "range_ends": Recipe(_range_ends, [(1, -100), (0.5, 0), (1, 27)]),
        "symmetric_range": Recipe(_range_ends, [(1, 0), (0.5, 9)], limits=(low + 1, high)),
        "infinities": Recipe(_infinities),
    }


def _assemble(name: str, draw: Draw, inputs: list[Array]) -> Example:
    def precise(x: Any, scale: Any = draw.scale, zero_point: Any = draw.zero_point) -> Any:
        from opgauge.torch_bridge import torch_dtype

        return ((x / scale).round() + zero_point).clamp(*draw.limits).to(torch_dtype(draw.codes))

    scalars = [] if inputs[1:] else [float(draw.scale), draw.zero_point]
    return decomposed.op_example(name, inputs, [*scalars, *draw.limits, draw.codes], precise)


OPS = decomposed.op_pair("quantize", "floats to integer codes", _recipes, _assemble)
