"""How a window slides over float tensors, which are in ATen's order: channels, then positions."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from opgauge.lowering.c.listing import Listing, View
from opgauge.lowering.c.literals import Code
from opgauge.lowering.errors import LoweringError
from opgauge.lowering.graphs import for_each_axis

MAX_STEP = 2**20  # which keeps a tap's position within int32
_ONE_ROW = (1, 1, 1, 1, 0, 1)

Sizes: TypeAlias = int | Sequence[int]  # one for all axes, or one for each


def spans(given: Sequence[int], result: Sequence[int], *steps: Sizes) -> list[tuple[int, ...]]:
    """An `og_span` for each axis. `steps` are the kernel, stride, padding and dilation."""
    lists = [for_each_axis(sizes, len(given)) for sizes in steps]
    if max(map(max, lists)) > MAX_STEP:
        raise LoweringError(f"its kernel, stride, padding or dilation exceeds {MAX_STEP}")
    return list(zip(given, result, *lists, strict=True))


def window(c: Listing, x: View, y: View, axes: int, *steps: Sizes) -> Code:
    """An `og_window` over the last one or two axes. A sequence is an image of one row."""
    *batch, channels = x.layout.shape[:-axes]
    slides = [_ONE_ROW, *spans(x.layout.shape[-axes:], y.layout.shape[-axes:], *steps)]
    return c.struct("window", math.prod(batch), channels, *slides[-2:])
