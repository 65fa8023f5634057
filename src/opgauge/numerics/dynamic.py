"""Dynamic quantization: torchao's `choose_qparams_affine`, `quantize_affine`, `dequantize_affine`.

The three are evaluated as one. A zero point that could round either way moves every code,
but changes only the dequantized values that are clamped, which three bounds could not express.

An activation within `STEP_ERROR` of a tie gets a slack of one step. That error is zero where the
arithmetic is emulated exactly (in f16 and bf16) or is exact (a scale that is a power of two), so
there a true tie must go to even.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from opgauge.numerics.formats import F32, F64, Format, is_power_of_two
from opgauge.numerics.quantizer import Quantizer, Scaling, saturate, subtract
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.package.encoding.weight import in_groups

# Relative errors of float32 arithmetic. A GPU's division may be 2.5 ulp, or 5 roundoffs, off.
SCALE_ERROR = 6 * F32.roundoff  # a subtraction and a division
STEP_ERROR = 12 * F32.roundoff  # those, a reciprocal and a product


# In a 16-bit method, the honest ways to get from a row to its codes, PyTorch's first. Before the
# comma, the scale: computed in the dtype, in float32 and then stored in the dtype, or in float32.
# After it, x / scale: times a reciprocal or divided, in the dtype; in float32; or in float32
# with a reciprocal that was rounded to the dtype.
WAYS = (
    "dtype, reciprocal",
    "float32, float32",
    "dtype, float32",
    "stored, float32",
    "dtype, divide",
    "dtype, mixed",
    "stored, reciprocal",
    "stored, divide",
    "stored, mixed",
)


class BlockSums(NamedTuple):
    """The sums that a quantizer stores beside its scales. `block_sums` has what comes of them."""

    summands: tuple[Value, ...]  # as the activations; a sum adds up any one of these
    stored_as: Format
    products: Format  # of a block's scale or sum and the weights' scale or minimum


@dataclass(eq=False)
class Activations:
    """The left-hand operand of a dot product, and the integers behind it if it is quantized."""

    value: Value  # [..., K]
    codes: Array | None = None  # as `value.center`
    zero_points: Any = 0.0  # this and `scales` broadcast to that
    scales: Any = 1.0
    scale_error: float = 0.0  # relative; zero for scales that were rounded to 16 bits
    zero_point_doubt: Any = 0.0  # by how much a zero point that lies on a tie could differ
    zero_rows: Any = False  # those of the input that have no range to take a scale from
    sums: BlockSums | None = None

    @classmethod
    def of(cls, x: Value) -> "Activations":
        if x.grid is None or not x.is_codes:
            return cls(x)
        each = np.ones((1,) * x.center.ndim)
        return cls(x, x.grid.codes(x.center), each * x.grid.zero_point, each * x.grid.scale)

    def in_float32(self) -> Value:
        """The values as an engine holds them, with the error of their scales."""
        if not self.scale_error:
            return self.value
        inexact = ~is_power_of_two(self.scales)
        error = (self.scale_error + F32.roundoff) * inexact * np.abs(self.value.center)
        return self.value.widened(error)


@lru_cache(maxsize=1024)
def configured(quantizer: Quantizer, way: str, dtype: Format) -> Quantizer:
    """`quantizer` in one of the `WAYS`. Float32 steps are left exact, and get an error bound."""
    scales, steps = way.split(", ")
    if scales == "float32":
        return quantizer
    scaling = {
        "reciprocal": Scaling(dtype, dtype),
        "divide": Scaling(dtype),
        "mixed": Scaling(F64, dtype),
        "float32": Scaling(),
    }[steps]
    span_format = dtype if scales == "dtype" else F64
    return replace(quantizer, scaling=scaling, span_format=span_format, scale_format=dtype)


def quantize_rows(x: Value, quantizer: Quantizer, whole: Value) -> Activations:
    """Quantize and dequantize `x`, some rows of `whole`, whose range serves a scale per tensor."""
    k = x.shape[-1]
    size = min(quantizer.block or k, k)

    def join(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        if size == k:
            return array[..., 0, :]
        full = array if array.shape[-1] == size else array.repeat(size, -1)
        return full.reshape(*full.shape[:-2], full.shape[-2] * size)[..., :k]

    # Zeros don't change a range, so they can fill a last block.
    blocks = x.held().map(lambda array: in_groups(array, size))
    low, high = _range(blocks.center, blocks.center, quantizer)
    if quantizer.block == 0:
        tensor = whole.reshape([1] * x.ndim + [-1]).center
        low, high = (np.broadcast_to(end, low.shape) for end in _range(tensor, tensor, quantizer))
    parts = _quantize_blocks(blocks, low, high, quantizer)
    center, slack, codes, zero_points, scales, doubt = map(join, parts)
    value = Value(center, x.dtype, slack, rough=x.rough)
    sums = None
    if quantizer.sums is not None:
        # The sum of the codes is scaled before that scale is rounded.
        chosen = join(_scale(low, high, quantizer))
        moves = np.where(scales > 0, slack * (chosen / scales), chosen)
        of_codes = Value((codes - zero_points) * chosen, x.dtype, moves, rough=x.rough)
        kinds = {"codes": (of_codes,), "inputs": (x.held(),), "either": (x.held(), of_codes)}
        sums = BlockSums(kinds[quantizer.sums], quantizer.stored_scale, quantizer.scale_products)
    if x.rough:
        return Activations(value, codes, zero_points, scales, sums=sums)
    error = SCALE_ERROR if quantizer.scale_format is F64 else 0.0
    zero_rows = ~x.center.any(-1, keepdims=True)
    return Activations(value, codes, zero_points, scales, error, doubt, zero_rows, sums)


def _range(lows: Array, highs: Array, q: Quantizer) -> tuple[Array, Array]:
    low, high = lows.min(-1, keepdims=True, initial=0), highs.max(-1, keepdims=True, initial=0)
    return (np.minimum(low, -high), np.maximum(high, -low)) if q.symmetric else (low, high)


def _scale(low: Array, high: Array, q: Quantizer) -> Array:
    scale = np.maximum(q.span_format.round(high - low) / q.steps_in_range, q.floor)
    return q.scale_format.round(scale)


def _quantize_blocks(x: Value, low: Array, high: Array, q: Quantizer) -> tuple[Any, ...]:
    """The dequantized values and their slack; the codes, zero points, scales and doubt."""
    scale = _scale(low, high, q)
    unrounded = np.maximum((high - low) / q.steps_in_range, q.floor)
    low_steps = low / unrounded if q.span_format is F64 else q.span_format.round(low / scale)
    steps, zero_point = q.steps(x.center, scale), _zero_point(low_steps, q)
    codes, stored = q.codes(steps, zero_point), q.stored_scale.round(scale)
    centered = q.centered(codes, zero_point)
    if x.rough:
        return centered * stored, 0.0, codes, zero_point, stored, 0.0

    # How far, relatively, an honest engine's x / scale may lie from ours. Narrow formats are
    # emulated exactly, and scaling by a power of two is exact in any format.
    exact = (is_power_of_two(scale) & q.exact_ties) | (q.scaling.product.bits < F32.bits)
    relative, drift = np.where(exact, 0.0, STEP_ERROR), np.zeros_like(scale)
    blur: Any = 0.0  # in steps, from the input's own uncertainty
    low_blur: Any = 0.0
    if not x.exact:
        below, above = x.center - x.margin, x.center + x.margin
        widest, narrowest = _range(below, above, q), _range(above, below, q)
        drift = np.maximum(_scale(*widest, q) - scale, scale - _scale(*narrowest, q))
        drift *= q.block != 0
        # What may have moved may also round otherwise, so there the emulation proves nothing.
        rounding = 2 * (q.scaling.product.roundoff + (q.scaling.inverse or F64).roundoff)
        relative = STEP_ERROR + (drift > 0) * rounding + drift / scale
        blur = x.margin / scale + (x.margin > 0) * rounding * np.abs(steps)
        low_blur = (narrowest[0] - widest[0]) / scale
        low_blur += (low_blur > 0) * 2 * q.scale_format.roundoff * np.abs(low_steps)

    # The zero point may come from the arithmetic of the scale, or from that of the codes.
    inexact = (q.span_format is F64) & ~is_power_of_two(unrounded)
    origins = np.stack([low_steps, q.scaling._replace(overflow=None)(low, scale)])
    doubt = np.abs(origins) * np.stack([inexact * STEP_ERROR, relative])
    doubt += low_blur + drift * q.steps_in_range / scale
    points = _zero_point(np.concatenate([origins - doubt, origins + doubt]), q)
    lowest, highest = points.min(0), points.max(0)

    slack: Any = 0.0
    if relative.any() or (lowest != highest).any():
        error = relative * (np.abs(steps) + q.zero_point_first * np.abs(zero_point)) + blur
        error[~np.isfinite(error)] = 0
        corners = [(steps - error, highest), (steps + error, lowest)]
        if (q.saturation, q.centering) != (saturate, subtract):  # which are monotonic
            corners += [(steps - error, lowest), (steps + error, highest)]
        for corner, point in corners:
            slack = np.maximum(slack, np.abs(q.centered(q.codes(corner, point), point) - centered))
        slack *= stored + drift
        slack = slack if x.exact else slack + np.abs(centered) * drift
    if q.stored_scale is not F64:  # a scale that is close to a tie may be stored as either side
        reach = drift + SCALE_ERROR * scale * ~is_power_of_two(scale)
        below, above = (q.stored_scale.round(scale + side * reach) for side in (-1, 1))
        if (below != above).any():
            slack = slack + np.abs(centered) * np.where(below != above, above - below, 0.0)
    return centered * stored, slack, codes, zero_point, stored, highest - lowest


def _zero_point(low_steps: Array, q: Quantizer) -> Array:
    if q.symmetric:
        return np.zeros_like(low_steps)
    first, last = q.limits
    point: Array = np.fmin(np.fmax(first - q.zero_point_rounding(low_steps), first), last)
    return point
