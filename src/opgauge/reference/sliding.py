"""Which input indices each window of a convolution or a pooling reads, along one axis."""

from collections.abc import Sequence

import numpy as np

from opgauge.package.dtypes import Array

ABSENT = -1  # any index outside the tensor will do


def for_each_axis(given: int | Sequence[int], count: int) -> list[int]:
    """torch lets one number stand for all axes."""
    items = [given] if isinstance(given, int) else list(given)
    return items * count if len(items) == 1 else items


def sliding(size: int, kernel: int, stride: int, pad: int, gap: int, ceil: bool = False) -> Array:
    """[outputs, taps]."""
    room = size + 2 * pad - gap * (kernel - 1) - 1
    count = (room + (stride - 1) * ceil) // stride + 1
    if ceil and (count - 1) * stride >= size + pad:  # a window must not start in the padding
        count -= 1
    table: Array = np.arange(count)[:, None] * stride - pad + np.arange(kernel) * gap
    return table


def transposed(outputs: int, kernel: int, stride: int, pad: int, gap: int) -> Array:
    """For each output, the inputs whose window has that output at each tap."""
    spread = np.arange(outputs)[:, None] + pad - np.arange(kernel) * gap
    return np.where(spread % stride == 0, spread // stride, ABSENT)


def adaptive(size: int, outputs: int) -> Array:
    places = np.arange(outputs)[:, None]
    starts, stops = places * size // outputs, -(-(places + 1) * size // outputs)
    table = starts + np.arange((stops - starts).max())
    return np.where(table < stops, table, ABSENT)
