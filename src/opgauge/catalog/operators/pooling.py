"""`avg_pool2d` and `max_pool2d`. Most faults are at the edges, so the images are small."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, Rows, normal, spread
from opgauge.catalog.types import STATIC, Case, Example, Op
from opgauge.package.dtypes import Array, DType

Pair = int | tuple[int, int]


def _leaning_positive(rng: Rng, *shape: int) -> Array:
    """A mean near zero would hide a wrong divisor."""
    return normal(rng, *shape) + 1


def _large(rng: Rng, *shape: int) -> Array:
    """Means that fit f16, of sums that don't."""
    return 16384 * spread(rng, *shape)


def _all_negative(rng: Rng, *shape: int) -> Array:
    """Padding with zeros, or a maximum that starts at zero, wins against these."""
    return -spread(rng, *shape)


def _masked(rng: Rng, *shape: int) -> Array:
    """Whole windows of -inf, and others below the numbers that often stand in for it."""
    return np.where(rng.random(shape) < 0.7, -np.inf, -3e4 * spread(rng, *shape))


def _case(
    op: str,
    name: str,
    shape: tuple[int, ...],
    window: Pair,
    values: Rows = _leaning_positive,
    non_finite: bool = False,
    schemes: tuple[str, ...] = ("*",),
    not_under: tuple[str, ...] = (),
    tflite_scales: bool = True,
    **options: Any,
) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule, example

        pool = getattr(torch.nn.functional, op)
        model: Any = FunctionModule(lambda x: pool(x, window, **options))
        model.tflite_scales = tflite_scales  # so that codes come out at the scale that they went in
        return example(model, dtype, [[values(rng, *shape)]])

    return Case(
        name, build, non_finite=non_finite, layers=(op,), schemes=schemes, not_under=not_under
    )


def _geometries(op: str) -> Iterator[Case]:
    """Where the windows lie. Without a stride, it is the size of the window."""
    case = partial(_case, op)
    yield case("plain", (2, 5, 9, 12), 2)
    yield case("oblong", (1, 19, 11, 14), (3, 2), stride=(2, 3))
    yield case("padded", (2, 3, 7, 9), (3, 5), stride=1, padding=(1, 2))
    yield case("unbatched", (3, 8, 11), 3, stride=2)
    yield case("whole_image", (1, 9, 19, 23), (19, 23), spread)
    # The last windows hang over the edge.
    yield case("ceil_mode", (2, 3, 8, 10), 3, stride=2, ceil_mode=True)
    # The last row of windows hangs over the padding. One more column would start in the
    # padding, and so is left out.
    yield case("ceil_mode_padded", (1, 5, 6, 5), (3, 2), stride=2, padding=1, ceil_mode=True)


def avg_pool2d_cases() -> Iterator[Case]:
    case = partial(_case, "avg_pool2d")
    yield from _geometries("avg_pool2d")
    uncounted: dict[str, Any] = {"stride": 2, "padding": 1, "count_include_pad": False}
    yield case("padding_not_counted", (2, 3, 7, 9), 3, **uncounted)
    yield case("ceil_mode_not_counted", (1, 5, 6, 8), 3, ceil_mode=True, **uncounted)
    yield case("divisor", (2, 3, 7, 9), (2, 3), divisor_override=5)
    yield case("divisor_at_edges", (1, 5, 6, 8), 3, divisor_override=7, ceil_mode=True, **uncounted)
    yield case("f16_overflow", (1, 5, 7, 9), 3, _large, not_under=STATIC, stride=2)
    # As ONNX allows and TFLite does not, the result has a scale of its own.
    yield case("rescaled", (1, 7, 9, 11), 3, schemes=("int8",), tflite_scales=False, stride=2)
    # Under a zero point of 127, a sum of the stored codes has the other sign than the real one.
    yield case("all_negative", (1, 19, 7, 9), 3, _all_negative, schemes=STATIC, **uncounted)


def max_pool2d_cases() -> Iterator[Case]:
    case = partial(_case, "max_pool2d")
    yield from _geometries("max_pool2d")
    yield case("dilated", (1, 5, 11, 13), (3, 2), stride=(1, 2), dilation=(2, 3))
    yield case("dilated_padded", (2, 3, 7, 9), (3, 2), stride=1, padding=1, dilation=2)
    yield case("dilated_ceil_mode", (1, 5, 8, 12), 3, stride=2, dilation=2, ceil_mode=True)
    yield case("all_negative", (2, 3, 6, 8), 3, _all_negative, stride=2, padding=1, ceil_mode=True)
    yield case(
        "infinities", (1, 5, 8, 10), 2, _masked, non_finite=True, not_under=STATIC, padding=1
    )


_DTYPES = ("f32", "f16", "bf16")
OPS = [
    Op("avg_pool2d", avg_pool2d_cases, _DTYPES, "the mean of each window of an image"),
    Op("max_pool2d", max_pool2d_cases, _DTYPES, "the maximum of each window of an image"),
]
