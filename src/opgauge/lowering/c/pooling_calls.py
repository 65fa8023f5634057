"""The C calls for pooling floats, over sequences and over images."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opgauge.lowering.c.listing import Listing, Operand, View
from opgauge.lowering.c.windows import Sizes, window
from opgauge.lowering.errors import LoweringError

aten = torch.ops.aten


def _max_pool(axes: int, c: Listing, y: View, x: Operand, kernel: Sizes, *args: Any) -> View:
    (stride, padding, dilation, _), image = args, c.dense(x)
    slides = window(c, image, y, axes, kernel, stride or kernel, padding, dilation)
    return c.call("float_max_pool", slides, image, y)


def _average_pool(axes: int, c: Listing, y: View, x: Operand, kernel: Sizes, *args: Any) -> View:
    (stride, padding, _, count_padding), image = args[:4], c.dense(x)
    divisor = args[4] if len(args) > 4 else None  # which a sequence's pooling lacks
    slides = window(c, image, y, axes, kernel, stride or kernel, padding, 1)
    return c.call("float_average_pool", slides, count_padding, divisor or 0, image, y)


def _adaptive_average_pool(axes: int, c: Listing, y: View, x: Operand, _: Sizes) -> View:
    sizes = list(zip(c.view(x).layout.shape[-axes:], y.layout.shape[-axes:], strict=True))
    if any(given % wanted for given, wanted in sizes):
        raise LoweringError("the output's sizes must divide the input's")
    kernel = [given // wanted for given, wanted in sizes]
    return _average_pool(axes, c, y, x, kernel, kernel, 0, False, False)


RULES: dict[Any, Callable[..., View]] = {
    getattr(aten, f"{name}{axes}d").default: partial(rule, axes)
    for name, rule in (
        ("max_pool", _max_pool),
        ("avg_pool", _average_pool),
        ("adaptive_avg_pool", _adaptive_average_pool),
    )
    for axes in (1, 2)
}
