"""The windows of a convolution or a pooling, for engines that pad in other ways than PyTorch."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from opgauge.errors import Unsupported
from opgauge.package.dtypes import Array


class Slide(NamedTuple):
    """How the windows move along one axis."""

    size: int  # of the input
    kernel: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def windows(self) -> int:
        room = self.size + 2 * self.padding - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last + (last * self.stride < self.size + self.padding)  # none starts in the padding

    @property
    def reach(self) -> int:
        """From the start of the first window to the end of the last."""
        return (self.windows - 1) * self.stride + self.span

    @property
    def after(self) -> int:
        """The padding at the far end that the last window reads."""
        return max(self.reach - self.padding - self.size, 0)


def for_each_axis(given: int | Sequence[int], axes: int) -> list[int]:
    numbers = [given] if isinstance(given, int) else list(given)
    return numbers * axes if len(numbers) == 1 else numbers


def slides(
    sizes: Sequence[int],
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> list[Slide]:
    """From an op's arguments, where one number stands for all axes, and no stride is the kernel."""
    given = (for_each_axis(x, len(sizes)) for x in (kernel, stride or kernel, padding, dilation))
    return [Slide(n, k, s, p, d, ceil_mode) for n, k, s, p, d in zip(sizes, *given, strict=True)]


def require_plain_resize(
    sizes: Sequence[int], new_sizes: Sequence[int], scale_factors: Sequence[float] | None
) -> None:
    """PyTorch places samples by the factors that it is given, and engines by the two sizes."""
    if scale_factors and list(new_sizes) != list(np.multiply(sizes, scale_factors)):
        raise Unsupported("a resize by a factor that gives no whole size")


def average_divisors(
    axes: Sequence[Slide], count_include_pad: bool, divisor_override: int | None = None
) -> Array:
    """What PyTorch divides each window's sum by. What lies past the padding never counts."""
    counts = []
    for axis in axes:
        margin = axis.padding if count_include_pad else 0
        starts = np.arange(axis.windows) * axis.stride - axis.padding
        counts.append(np.minimum(starts + axis.kernel, axis.size + margin) - starts.clip(-margin))
    divisors: Array = reduce(np.multiply.outer, counts)
    return np.full_like(divisors, divisor_override) if divisor_override else divisors
