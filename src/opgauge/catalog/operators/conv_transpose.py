"""`conv_transpose2d`, which adds a copy of its kernel to the output for each input pixel."""

from collections.abc import Iterator
from typing import Any

from opgauge.catalog.case_data import Rng, normal, trained_kernel
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import DType


def _case(
    name: str,
    shape: tuple[int, ...],
    n: int,
    taps: tuple[int, int],
    bias: bool = True,
    groups: int = 1,
    **options: Any,
) -> Case:
    """Inputs of `shape` into `n` channels."""

    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import example, parameter

        model = torch.nn.ConvTranspose2d(shape[1], n, taps, groups=groups, bias=bias, **options)
        # Unlike a convolution's, this weight is [in, out / groups, taps...].
        model.weight = parameter(trained_kernel(rng, *model.weight.shape).weight, dtype)
        if bias:
            model.bias = parameter(normal(rng, n), dtype)
        return example(model, dtype, [[normal(rng, *shape)]])

    return Case(name, build, layers=("conv_transpose2d",))


def cases() -> Iterator[Case]:
    yield _case("plain", (1, 16, 5, 7), 11, (3, 3))
    yield _case("doubling", (1, 8, 5, 6), 9, (2, 2), stride=2)
    yield _case("overlapping", (1, 35, 4, 5), 6, (4, 4), stride=2, padding=1)
    yield _case("batched_no_bias", (2, 5, 4, 7), 3, (2, 3), bias=False)
    # A weight read as [out, in] or with its taps transposed has the right shape here.
    yield _case("square", (1, 6, 6, 6), 6, (3, 3), padding=1)
    yield _case("strided", (1, 6, 4, 5), 7, (3, 4), stride=(2, 3), padding=(0, 2))
    # No tap reaches some outputs, which must hold the bias.
    yield _case("gaps", (2, 5, 3, 4), 7, (1, 2), stride=3)
    # The added rows get real terms where the padding had cut them off, and otherwise the bias.
    yield _case(
        "output_padding",
        (1, 7, 4, 5),
        6,
        (3, 3),
        stride=(2, 3),
        padding=(1, 0),
        output_padding=(1, 2),
    )
    yield _case("dilated", (1, 4, 5, 7), 6, (3, 2), stride=(1, 2), dilation=(2, 3), padding=(3, 1))
    yield _case("grouped", (2, 12, 4, 5), 9, (3, 3), groups=3, stride=2, padding=1)
    yield _case("depthwise", (1, 9, 5, 6), 9, (4, 4), groups=9, stride=2, padding=1)


OPS = [Op("conv_transpose2d", cases, ("f32", "f16", "bf16"), "transposed convolution of an image")]
