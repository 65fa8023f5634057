"""What GGUF's formats share.

The encoders of the K types and of IQ4_NL take each scale from a range. ggml's own search for
better ones, so they choose other codes. Their blocks decode the same.
"""

from collections.abc import Callable

import numpy as np

from opgauge.package.dtypes import Array
from opgauge.package.encoding.fitting import extreme, in_groups, inverse, span
from opgauge.package.encoding.layout import Bits, Field, Plane, Role
from opgauge.package.encoding.numbers import F16, UNSIGNED
from opgauge.package.encoding.weight import Numbers, WeightFormat

SUPER_BLOCK = 256


def gguf(name: str, about: str, quantize: Callable[[Array], Numbers], *own: Field) -> WeightFormat:
    plane = own[0].plane
    return WeightFormat(
        f"gguf:{name}",
        f"gguf_{name}",
        f"GGUF {name.upper()}, {plane.weights} weights in {plane.size} bytes: {about}",
        own,
        quantize,
        subtracts_minimum=any(field.role is Role.SUB_MINIMUM for field in own),
        negative_scales=True,
    )


def around_zero(half: int, matrix: Array) -> Numbers:
    """Codes from `-half` to `half - 1`. The extreme gets the first, so a scale has either sign."""
    x = in_groups(matrix, 32)
    scale = extreme(x) / -half
    codes = np.trunc(x * inverse(scale) + np.float32(half + 0.5)) - half
    return {Role.SCALE: scale, Role.CODES: codes}


def from_minimum(steps: int, matrix: Array) -> Numbers:
    x = in_groups(matrix, 32)
    low, high = span(x)
    scale = (high - low) / steps
    codes = np.trunc((x - low) * inverse(scale) + np.float32(0.5))
    return {Role.SCALE: scale, Role.MINIMUM: low, Role.CODES: codes}


def _sub_blocks(matrix: Array, size: int) -> Array:
    return matrix.reshape(len(matrix), -1, SUPER_BLOCK // size, size)


def _in_steps(numbers: Array, least: int, most: int) -> tuple[Array, Array]:
    """One number for each sub-block, as an f16 for the block times small integers."""
    step = F16.rounded(extreme(numbers[..., 0]) / (least or most))[..., None]
    return step, np.rint(numbers * inverse(step)).clip(least, most)


def sub_blocks_around_zero(half: int, half_of_scales: int, matrix: Array) -> Numbers:
    x = _sub_blocks(matrix, 16)
    scale, sub_scales = _in_steps(extreme(x) / -half, -half_of_scales, half_of_scales - 1)
    codes = x * inverse(scale * sub_scales)
    return {Role.SCALE: scale, Role.SUB_SCALE: sub_scales, Role.CODES: codes}


def sub_blocks_from_minimum(size: int, steps: int, scale_steps: int, matrix: Array) -> Numbers:
    x = _sub_blocks(matrix, size)
    low, high = span(x)
    low = np.minimum(low, 0)
    scale, sub_scales = _in_steps((high - low) / steps, 0, scale_steps)
    minimum, sub_minimums = _in_steps(np.abs(low), 0, scale_steps)
    return {
        Role.SCALE: scale,
        Role.SUB_SCALE: sub_scales,
        Role.MINIMUM: minimum,
        Role.SUB_MINIMUM: sub_minimums,
        Role.CODES: (x + minimum * sub_minimums) * inverse(scale * sub_scales),
    }


def six_bit_fields(block: Plane, at: int) -> tuple[Field, Field]:
    """Eight scales and eight minimums in 12 bytes.

    The first four of each have the low six bits of a byte. The others have a nibble of the last
    four bytes, and for their top two bits what the first four have left free.
    """
    last = 8 * (at + 8 + np.arange(4))

    def field(role: Role, first_byte: int, nibble: int) -> Field:
        first = 8 * (at + first_byte + np.arange(4))
        low, top = np.append(first, last + nibble), np.append(first + 4, first + 6)
        return block.field(role, UNSIGNED, Bits(4, low), Bits(2, top))

    return field(Role.SUB_SCALE, 0, 0), field(Role.SUB_MINIMUM, 4, 4)
