"""The kernels that work value by value."""

from typing import Any

import torch
from torch import Tensor

from opgauge.lowering.int8.fixed_point import dtype_of, real_to_codes, to_codes
from opgauge.lowering.int8.ops.defining import define, same_shape


def _broadcast(a: Tensor, b: Tensor, *_: Any) -> Any:
    return torch.broadcast_shapes(a.shape, b.shape)


@define(same_shape, lambda x, inverse_scale, output: dtype_of(output))
def int8_quantize(x: Tensor, inverse_scale: float, output: list[int]) -> Tensor:
    return real_to_codes(x * torch.tensor(inverse_scale, dtype=torch.float32), output)


@define(same_shape, lambda *_: torch.float32)
def int8_dequantize(x: Tensor, scale: float, zero: int) -> Tensor:
    return (x.contiguous().float() - zero) * torch.tensor(scale, dtype=torch.float32)


@define(same_shape)
def int8_lookup(x: Tensor, table: Tensor) -> Tensor:
    return torch.take(table, x.contiguous().long() - torch.iinfo(x.dtype).min)


@define(same_shape)
def int8_clamp(x: Tensor, low: int, high: int) -> Tensor:
    return x.contiguous().clamp(low, high)


@define(_broadcast)
def int8_add(
    a: Tensor, b: Tensor, zeros: list[int], multipliers: list[int], shift: int, output: list[int]
) -> Tensor:
    total = (a.long() - zeros[0]) * multipliers[0] + (b.long() - zeros[1]) * multipliers[1]
    return to_codes(total, 1 << shift, output)


@define(_broadcast)
def int8_mul(
    a: Tensor, b: Tensor, zeros: list[int], multiplier: int, shift: int, output: list[int]
) -> Tensor:
    return to_codes((a.long() - zeros[0]) * (b.long() - zeros[1]) * multiplier, 1 << shift, output)


@define(_broadcast)
def int8_div(
    a: Tensor, b: Tensor, zeros: list[int], multiplier: int, shift: int, output: list[int]
) -> Tensor:
    dividend, divisor = a.long() - zeros[0], b.long() - zeros[1]
    by_zero = divisor == 0  # 2^16 steps saturate from any zero point
    numerator = torch.where(by_zero, dividend * 2**16, dividend * divisor.sign() * multiplier)
    return to_codes(numerator, torch.where(by_zero, 1, divisor.abs() << shift), output)


@define(same_shape)
def int8_scale_channels(
    x: Tensor, axis: int, lines: Tensor, zero: int, output: list[int]
) -> Tensor:
    """For each index along `axis`, `lines` has a multiplier for values from zero up, one for those
    below, an offset and a shift. The offset is in units of 2^8, or for int16 of 2^16."""
    above, below, offsets, shifts = lines.long().T.reshape(4, -1, *[1] * (x.ndim - 1 - axis))
    steps = x.long() - zero
    total = steps * torch.where(steps < 0, below, above) + offsets * 2 ** (8 * x.dtype.itemsize)
    return to_codes(total, 1 << shifts, output)
