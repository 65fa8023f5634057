"""`conv1d` and `conv2d`. Batch, channels, height and width all differ, so a layout can't hide."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, normal, trained_kernel
from opgauge.catalog.operators.static_probes import convolution_probes
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import DType

SAMPLES = 2


def _case(
    name: str,
    shape: tuple[int, ...],
    n: int,
    *taps: int,
    bias: bool = True,
    groups: int = 1,
    zero_image: bool = False,
    **options: Any,
) -> Case:
    """Inputs of `shape` into `n` channels. They lean positive: the zero point is near -100."""

    def build(rng: Rng, dtype: DType) -> Example:
        from opgauge.catalog.modules import convolution, example

        layer = trained_kernel(rng, n, shape[1] // groups, *taps, bias=bias)
        images = [normal(rng, *shape) for _ in range(SAMPLES)]
        images = [np.where(x > 0, x, x / 8) for x in images]
        if zero_image:  # real zero inside and in the padding, which must give the bias alone
            images[0] *= 0
        model = convolution(layer, dtype, groups, **options)
        return example(model, dtype, [[x] for x in images])

    return Case(name, build, layers=(f"conv{len(taps)}d",))


def conv1d_cases() -> Iterator[Case]:
    yield _case("audio", (1, 40, 50), 32, 3)
    yield _case("one_frame", (1, 24, 3), 28, 3)
    yield _case("batched_no_bias", (2, 5, 19), 7, 4, bias=False)
    yield _case("pointwise", (1, 67, 13), 11, 1)
    yield _case("long_kernel", (1, 1, 400), 9, 64, stride=16)
    yield _case("strided", (2, 6, 31), 10, 5, stride=2, padding=2)
    yield _case("dilated", (1, 8, 37), 12, 3, dilation=4, padding=4)
    yield _case("grouped", (2, 12, 17), 9, 3, groups=3, padding=1)
    yield _case("depthwise", (1, 9, 43), 9, 5, groups=9, padding=2)
    yield _case("zero_image", (1, 4, 21), 13, 3, padding=1, zero_image=True)
    yield from convolution_probes(1)


def conv2d_cases() -> Iterator[Case]:
    yield _case("plain", (1, 16, 9, 11), 24, 3, 3)
    yield _case("deep", (1, 128, 5, 6), 16, 3, 3, padding=1)
    yield _case("stem", (1, 3, 17, 20), 10, 5, 5, stride=2, padding=2)
    yield _case("pointwise", (1, 35, 6, 7), 19, 1, 1)
    yield _case("batched_no_bias", (2, 5, 7, 9), 6, 2, 3, bias=False)
    yield _case("padded", (2, 4, 5, 7), 9, 3, 3, padding=(1, 2))
    yield _case("strided", (1, 8, 12, 15), 13, 3, 2, stride=(2, 3), padding=(1, 0))
    yield _case("dilated", (1, 6, 11, 13), 7, 3, 3, dilation=(2, 3), padding=2)
    yield _case("grouped", (2, 12, 6, 7), 9, 3, 3, groups=3, padding=1)
    yield _case("depthwise", (1, 9, 8, 11), 9, 3, 3, groups=9, padding=1)
    yield _case("depthwise_doubled", (1, 5, 13, 9), 10, 3, 3, groups=5, stride=2, padding=1)
    yield _case("zero_image", (1, 4, 5, 6), 13, 3, 3, padding=1, zero_image=True)
    yield _case("zero_image_depthwise", (1, 7, 5, 6), 7, 3, 3, groups=7, padding=1, zero_image=True)
    yield from convolution_probes(2)


_DTYPES = ("f32", "f16", "bf16")
OPS = [
    Op("conv1d", conv1d_cases, _DTYPES, "convolution over [batch, channels, length]"),
    Op("conv2d", conv2d_cases, _DTYPES, "convolution over [batch, channels, height, width]"),
]
