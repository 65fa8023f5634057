"""Convolutions. Each call has one image, with the data of one kind of row."""

import math

from opgauge.drafts import Draft
from opgauge.fingerprinting.data import ProbeData
from opgauge.fingerprinting.families.products import Products, ones_as_weight
from opgauge.fingerprinting.family import Subject
from opgauge.fingerprinting.probe import Sizes
from opgauge.package.dtypes import Array

_IMAGES = 8


class Convolution(Products):
    """`channels` and `filters` are those of one group."""

    ops = ("conv1d", "conv2d", "conv_transpose2d")
    axes = ("channels", "filters", "groups", "kernel", "stride", "has_bias")

    def survey(self, subject: Subject) -> list[Sizes]:
        shapes = [
            (16, 24, 1, 3, 1, True),
            (67, 19, 1, 1, 1, True),
            (1, 1, 9, 3, 1, True),
            (4, 3, 3, 3, 1, True),
            (3, 10, 1, 5, 2, False),
            (128, 16, 1, 3, 1, True),
            (1, 2, 5, 3, 2, True),
        ]
        found = [dict(zip(self.axes, shape, strict=True)) for shape in shapes]
        return [self.resized(subject, sizes, "stride", sizes["stride"]) for sizes in found]

    def resized(self, subject: Subject, sizes: Sizes, axis: str, size: int) -> Sizes:
        new = {**sizes, axis: size}
        terms = new["channels"] * new["kernel"] ** _rank(subject)
        return new | {"N": new["filters"] * new["groups"], "K": terms}

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        channels, filters, groups, kernel, stride, _ = (sizes[axis] for axis in self.axes)
        image = (kernel + 3, kernel + 4) if _rank(subject) == 2 else (kernel + 16,)
        shape, taps = (groups * channels, *image), [kernel] * _rank(subject)
        x = data.rows(_IMAGES, math.prod(shape), sizes["K"]).reshape(-1, 1, *shape)
        stored = (shape[0], filters) if "transpose" in subject.op else (sizes["N"], channels)
        options = {"stride": stride, "padding": kernel // 2, "groups": groups}
        return self.layer(subject, sizes, data, x, *stored, *taps, **options)

    def sums_of(self, subject: Subject, sizes: Sizes, rows: Array) -> Draft:
        """Pointwise and without groups, whatever `sizes` are."""
        ones, (count, k) = [1] * (_rank(subject) - 1), rows.shape
        filters = (k, sizes["N"]) if "transpose" in subject.op else (sizes["N"], k)
        weight = ones_as_weight(subject, *filters, 1, *ones)
        return subject.draft([[rows.T.reshape(1, k, *ones, count)]], weight)


def _rank(subject: Subject) -> int:
    return int(subject.op[-2])


FAMILIES = [Convolution()]
