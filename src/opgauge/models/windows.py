"""Convolutions and poolings, channels first, with any padding at either end of an axis.

ATen pads both ends alike. Where a format doesn't, the input is padded first.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opgauge.models import aten
from opgauge.models.model import Translation
from opgauge.models.tensor import Tensor, call, require_modest
from opgauge.package.dtypes import is_float


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def outputs(self) -> int:
        return (self.size + self.before + self.after - self.span) // self.stride + 1

    def same(self, more_before: bool = False) -> "Axis":
        """Padded so that there is an output for each stride of the input."""
        total = max((-(-self.size // self.stride) - 1) * self.stride + self.span - self.size, 0)
        before = (total + more_before) // 2
        return self._replace(before=before, after=total - before)

    def rounded_up(self) -> "Axis":
        """With the further padding of `ceil_mode`. No window starts past the input."""
        count = -(-(self.size + self.before + self.after - self.span) // self.stride) + 1
        count -= (count - 1) * self.stride >= self.size + self.before
        end = (count - 1) * self.stride + self.span - self.size - self.before
        return self._replace(after=end) if count != self.outputs else self

    def evenly(self) -> "Axis":
        """Padded alike at both ends, such that its outputs include this one's."""
        strides = max(-(-(self.after - self.before) // self.stride), 0)
        both = self.before + strides * self.stride
        return self._replace(before=both, after=both)

    @property
    def is_even(self) -> bool:
        """Whether ATen's padding gives the same windows."""
        return self.before >= 0 and self._replace(after=self.before).outputs == self.outputs

    def taps_within(self, low: int, high: int) -> np.ndarray:
        """For each window, how many of its taps lie from `low` up to `high`."""
        starts = np.arange(self.outputs)[:, None] * self.stride - self.before
        taps = starts + np.arange(self.kernel) * self.dilation
        counts: np.ndarray = ((low <= taps) & (taps < high)).sum(-1)
        return counts


def _padded(x: Tensor, axes: Sequence[Axis], value: float = 0) -> tuple[Tensor, list[Axis]]:
    x = aten.pad(x, [(axis.before, axis.after) for axis in axes], value)
    return x, [a._replace(size=a.size + a.before + a.after, before=0, after=0) for a in axes]


def _vetted(x: Tensor, axes: Sequence[Axis]) -> None:
    require_modest([*x.shape[:2], *(axis.size + axis.before + axis.after for axis in axes)])


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    axes: Sequence[Axis],
    groups: int,
    translation: Translation,
) -> Tensor:
    _vetted(x, axes)
    own = axes
    if not all(axis.is_even for axis in axes):
        # A cause can change what a convolution pads with only if the convolution does the padding.
        x, own = (x, [a.evenly() for a in axes]) if translation.wants_causes() else _padded(x, axes)
    y = _convolution(x, weight, bias, own, groups, False, [0] * len(axes))
    for number, (axis, used) in enumerate(zip(axes, own, strict=True), 2):
        first = max(used.before - axis.before, 0) // axis.stride
        y = aten.sliced(y, number, first, first + axis.outputs)
    return y


def transposed_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, axes: Sequence[Axis], groups: int
) -> Tensor:
    """`before` and `after` are cut from the full result. If negative, they add to it."""
    require_modest(
        [x.size, weight.shape[1], *(a.stride for a in axes), *(a.dilation for a in axes)]
    )
    extras = [axis.before - axis.after for axis in axes]
    if all(a.before >= 0 and 0 <= extra < a.stride for a, extra in zip(axes, extras, strict=True)):
        return _convolution(x, weight, bias, axes, groups, True, extras)
    whole = [axis._replace(before=0) for axis in axes]
    y = _convolution(x, weight, None, whole, groups, True, [0] * len(axes))
    y = aten.pad(y, [(-axis.before, -axis.after) for axis in axes])
    return y if bias is None else y + aten.reshape(bias, [-1, *[1] * len(axes)])


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    axes: Sequence[Axis],
    groups: int,
    transposed: bool,
    extras: list[int],
) -> Tensor:
    return call(
        "aten.convolution.default",
        input=x,
        weight=weight,
        bias=bias,
        stride=[axis.stride for axis in axes],
        padding=[axis.before for axis in axes],
        dilation=[axis.dilation for axis in axes],
        transposed=transposed,
        output_padding=extras,
        groups=groups,
    )


def _pool(kind: str, x: Tensor, axes: Sequence[Axis], **more: object) -> Tensor:
    return call(
        f"aten.{kind}_pool{len(axes)}d.default",
        self=x,
        kernel_size=[axis.kernel for axis in axes],
        stride=[axis.stride for axis in axes],
        padding=[axis.before for axis in axes],
        **more,
    )


def _aten_pads(axes: Sequence[Axis]) -> bool:
    return all(axis.before == axis.after <= axis.kernel // 2 for axis in axes)


def max_pool(x: Tensor, axes: Sequence[Axis], ceil: bool = False) -> Tensor:
    _vetted(x, axes)
    if not _aten_pads(axes):
        lowest = -math.inf if is_float(x.dtype) else int(np.iinfo(x.dtype).min)
        (x, axes), ceil = _padded(x, [a.rounded_up() if ceil else a for a in axes], lowest), False
    return _pool("max", x, axes, dilation=[axis.dilation for axis in axes], ceil_mode=ceil)


def average_pool(x: Tensor, axes: Sequence[Axis], ceil: bool, with_padding: bool) -> Tensor:
    _vetted(x, axes)
    if _aten_pads(axes) and all(axis.dilation == 1 for axis in axes):
        no_divisor = {"divisor_override": None} if len(axes) > 1 else {}
        return _pool("avg", x, axes, ceil_mode=ceil, count_include_pad=with_padding, **no_divisor)
    grown, counts = [axis.rounded_up() if ceil else axis for axis in axes], np.ones(())
    for axis, own in zip(axes, grown, strict=True):
        ends = (-axis.before, axis.size + axis.after) if with_padding else (0, axis.size)
        counts = counts[..., None] * own.taps_within(*ends)
    return window_sums(x, grown) / x.like(counts)


def window_sums(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    (x, axes), channels = _padded(x, axes), x.shape[1]
    ones = aten.full([channels, 1, *(axis.kernel for axis in axes)], 1, x.dtype)
    return _convolution(x, ones, None, axes, channels, False, [0] * len(axes))


def neighbours_summed(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Each element with so many of those around it along an axis, as a local response norm has."""
    rows = aten.moveaxis(x, axis, -1)
    along = Axis(x.shape[axis], before + 1 + after, before=before, after=after)
    sums = window_sums(aten.reshape(rows, [-1, 1, along.size]), [along])
    return aten.moveaxis(aten.reshape(sums, rows.shape), -1, axis)
