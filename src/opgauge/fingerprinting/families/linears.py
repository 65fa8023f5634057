"""Linears, and `bmm`."""

import numpy as np

from opgauge.drafts import Draft, schemes
from opgauge.fingerprinting.data import ProbeData, Style
from opgauge.fingerprinting.families.products import LONG, Products, ones_as_weight
from opgauge.fingerprinting.family import Subject, split
from opgauge.fingerprinting.probe import Sizes
from opgauge.package.dtypes import Array

_ROWS, _OUTPUTS = 16, 96  # at least, in all calls together. Each kind of row is there twice.


def _in_calls(rows: Array, m: int) -> Array:
    """[calls, m, K]. The last call is filled up with the first rows."""
    return np.resize(rows, (-(-len(rows) // m), m, rows.shape[-1]))


class Linear(Products):
    ops, axes = ("linear",), ("M", "has_bias", "rank", "N", "K")

    def survey(self, subject: Subject) -> list[Sizes]:
        shapes: list[Sizes] = [
            {"M": 32, "N": 64, "K": 256, "rank": 2},
            {"M": 1, "N": 64, "K": 256, "rank": 2},
            {"M": 5, "N": 43, "K": 67, "rank": 2},
            {"M": 1, "N": 43, "K": 384, "rank": 1},
            {"M": 6, "N": 24, "K": 160, "rank": 3, "has_bias": False},
            {"M": 30, "N": 22, "K": 128, "rank": 4},
            {"M": 4, "N": 10, "K": 8192, "rank": 2},
            {"M": 257, "N": 32, "K": 24, "rank": 2},
            {"M": 2, "N": 512, "K": 128, "rank": 2},
            {"M": 96, "N": 1, "K": 256, "rank": 2},
            {"M": 64, "N": 32, "K": 1, "rank": 2},
        ]
        return [self.resized(subject, {"has_bias": True, **s}, "K", s["K"]) for s in shapes]

    def resized(self, subject: Subject, sizes: Sizes, axis: str, size: int) -> Sizes:
        scheme, new = schemes()[subject.scheme], {**sizes, axis: size}
        new["K"] = max(-(-new["K"] // scheme.width_step) * scheme.width_step, scheme.least_width)
        if new["rank"] == 1 and new["M"] > 1:
            new |= {"M": 1} if axis == "rank" else {"rank": 2}
        return new

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        m, k = sizes["M"], sizes["K"]
        x = self._shaped(sizes, data.rows(-(-max(_ROWS, _OUTPUTS // sizes["N"]) // m) * m, k))
        return self.layer(subject, sizes, data, x, sizes["N"], k)

    def sums_of(self, subject: Subject, sizes: Sizes, rows: Array) -> Draft:
        weight = ones_as_weight(subject, sizes["N"], sizes["K"])
        return subject.draft([[x] for x in self._shaped(sizes, rows)], weight)

    def read_sums(self, outputs: Array, count: int) -> Array:
        return outputs[..., 0].ravel()[:count]

    def _shaped(self, sizes: Sizes, rows: Array) -> Array:
        return _in_calls(rows, sizes["M"]).reshape(
            -1, *split(sizes["M"], sizes["rank"] - 1), sizes["K"]
        )


class Bmm(Products):
    ops, axes = ("bmm",), ("M", "N", "K")

    def survey(self, subject: Subject) -> list[Sizes]:
        shapes = [(16, 32, 128), (1, 37, 64), (17, 19, 67), (4, 10, 4096), (29, 1, 48), (2, 2, 3)]
        return [dict(zip(self.axes, shape, strict=True)) for shape in shapes]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        m, n, k = (sizes[axis] for axis in self.axes)
        batch = max(-(-_ROWS // m), -(-_ROWS // n), 2)
        right = data.channels(batch * n, k) / (8 if k > LONG and data.style is Style.MIXED else 1)
        return subject.draft(
            [[data.rows(batch * m, k).reshape(batch, m, k), right.reshape(batch, n, k).mT]]
        )

    def sums_of(self, subject: Subject, sizes: Sizes, rows: Array) -> Draft:
        left = _in_calls(rows, sizes["M"])
        return subject.draft([[left, np.ones((len(left), sizes["K"], sizes["N"]))]])

    def read_sums(self, outputs: Array, count: int) -> Array:
        return outputs[..., 0].ravel()[:count]


FAMILIES = [Linear(), Bmm()]
