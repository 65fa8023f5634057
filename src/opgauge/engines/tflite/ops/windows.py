"""TFLite's images have their channels last, and are padded only as SAME or VALID."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opgauge.engines.helpers.windows import Slide
from opgauge.engines.tflite.graph import Value, constant, integers, operator
from opgauge.engines.tflite.ops.movement import permuted

SAME, VALID = 0, 1


def channels_last(x: Value) -> Value:
    return permuted(x, [0, *range(2, x.ndim), 1])


def channels_first(x: Value) -> Value:
    return permuted(x, [0, x.ndim - 1, *range(1, x.ndim - 1)])


def is_same(axes: Sequence[Slide]) -> bool:
    """Whether SAME gives these windows. It puts half of what is missing first, rounded down."""
    return all(
        a.windows == math.ceil(a.size / a.stride) and a.padding == max(a.reach - a.size, 0) // 2
        for a in axes
    )


def padded(x: Value, axes: Sequence[Slide], fill: float | None = None) -> Value:
    """For VALID windows. PAD fills with a real zero, also among codes."""
    ends = [(0, 0), *((axis.padding, axis.after) for axis in axes), (0, 0)]
    if not np.any(ends):
        return x
    shape = [size + sum(pair) for size, pair in zip(x.shape, ends, strict=True)]
    if fill is None:
        return operator("PAD", [x, integers(ends)], shape, x)
    value = constant(np.array([fill], x.dtype), x.scaling)
    return operator("PADV2", [x, integers(ends), value], shape, x)


def along(pattern: str, numbers: Sequence[int]) -> dict[str, Any]:
    """Options for each axis, such as `strideH` and `strideW`."""
    return {pattern.format(axis): n for axis, n in zip("WHD", reversed(numbers), strict=False)}
