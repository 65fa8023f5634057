"""Linears, convolutions and `bmm`: sums of products, in any scheme."""

import math
from typing import Any

import numpy as np

from opgauge.drafts import Codes, Draft, schemes
from opgauge.fingerprinting import aspects
from opgauge.fingerprinting.aspects import RARE_CASTS, SCALE_CASTS, each_rounding, rounding
from opgauge.fingerprinting.data import Data, Style
from opgauge.fingerprinting.family import Family, Subject, Tiers, split
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Aspect, Option
from opgauge.fingerprinting.weights import static_layer, weights
from opgauge.package.dtypes import Array

_ROWS, _OUTPUTS = 16, 96  # at least, in all calls together. Each kind of row is there twice.
_LONG = 512  # terms; beyond that, smaller weights keep a sum within f16
_PAIRS = [{"saturating_pairs": how} for how in ("neighbours", "within taps")]


class _Products(Family):
    has_sums = True

    def tiers(self, subject: Subject) -> Tiers:
        outputs, product = rounding("outputs"), rounding("product", casts=aspects.CASTS[:5])
        if subject.scheme == "int8":
            ways = [{"requantize": way} for way in ("double", "double ties up")]
            short = [{"multiplier_bits": bits} for bits in (15, 16, 14, 11, 8)]
            floats = [outputs, product, rounding("bias"), self._scales()]
            return Tiers([_PAIRS, ways, *floats], rare=[short])
        # Before a quantizer, it is the input that is rounded, and after it the activations.
        left = (
            ("input", "activations") if (is_linear := subject.op == "linear") else ("activations",)
        )
        activations = [option for place in left for option in rounding(place)]
        common = [outputs, rounding(left[0], "weights"), activations, rounding("weights")]
        common += [] if subject.scheme == "float" else [self._scales()]
        common += [] if subject.op == "bmm" else [rounding("bias"), product]
        rare = each_rounding("outputs", "activations", "weights", "bias", casts=RARE_CASTS)
        if is_linear:
            common += aspects.quantizers(replacing=subject.scheme.startswith("8da"))
            common += [_PAIRS] * (subject.scheme in ("int8wo", "w8a32"))
            rare += aspects.rare_quantizers()
            rare.append(rounding("unsigned_products", casts=aspects.steps(subject.dtype)))
        flushing = aspects.flushing("activations", "weights", "bias", "outputs")
        flushing += [[{"flush.input": True}]] * is_linear
        flushing += [aspects.FLOORS] * is_linear
        sums = aspects.sums_in_turn("accumulator", subject.dtype, by_taps="conv" in subject.op)
        return Tiers(common, flushing, sums, rare)

    def _scales(self) -> Aspect:
        own = rounding("scales", casts=SCALE_CASTS)
        return [*own, *rounding("scales", "bias_scales", casts=SCALE_CASTS[:2])]

    def rooms(self, subject: Subject, sizes: Sizes) -> list[Option]:
        if subject.scheme == "int8":
            return [{"requantize": "any"}]
        is_winograds = sizes.get("kernel", 1) > 1 and sizes["stride"] == 1
        sums = [*aspects.cut_sums(), *aspects.narrow_sums("accumulator")]
        return [*[{"winograd": True}] * is_winograds, *sums]

    def _layer(
        self, subject: Subject, sizes: Sizes, data: Data, x: Array, *shape: int, **more: Any
    ) -> Draft:
        """`x` has a first axis over the calls, and `shape` is that of the weight."""
        n, has_bias = sizes["N"], sizes["has_bias"]
        weight: Array | Codes
        if subject.scheme == "int8":
            x, weight, bias, more["grids"] = static_layer(data, x, shape)
        else:
            shrinks = sizes["K"] > _LONG and data.style is Style.MIXED
            weight, bias = weights(subject, data, shape, 2.0**-3 if shrinks else 1), data.biases(n)
        return subject.draft([[call] for call in x], weight, bias if has_bias else None, **more)


def _ones(subject: Subject, *shape: int) -> Array | Codes:
    if subject.scheme == "float":
        return np.ones(shape)
    step = schemes()[subject.scheme].width_step
    count = 1 if subject.scheme == "w8a32" else math.prod(shape) // step if step > 1 else shape[0]
    return Codes(np.ones(shape), np.ones(count))


def _in_calls(rows: Array, m: int) -> Array:
    """[calls, m, K]. The last call is filled up with the first rows."""
    return np.resize(rows, (-(-len(rows) // m), m, rows.shape[-1]))


class Linear(_Products):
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

    def build(self, subject: Subject, sizes: Sizes, data: Data) -> Draft:
        m, k = sizes["M"], sizes["K"]
        x = self._shaped(sizes, data.rows(-(-max(_ROWS, _OUTPUTS // sizes["N"]) // m) * m, k))
        return self._layer(subject, sizes, data, x, sizes["N"], k)

    def sums_of(self, subject: Subject, sizes: Sizes, rows: Array) -> Draft:
        weight = _ones(subject, sizes["N"], sizes["K"])
        return subject.draft([[x] for x in self._shaped(sizes, rows)], weight)

    def read_sums(self, outputs: Array, count: int) -> Array:
        return outputs[..., 0].ravel()[:count]

    def _shaped(self, sizes: Sizes, rows: Array) -> Array:
        return _in_calls(rows, sizes["M"]).reshape(
            -1, *split(sizes["M"], sizes["rank"] - 1), sizes["K"]
        )


class Bmm(_Products):
    ops, axes = ("bmm",), ("M", "N", "K")

    def survey(self, subject: Subject) -> list[Sizes]:
        shapes = [(16, 32, 128), (1, 37, 64), (17, 19, 67), (4, 10, 4096), (29, 1, 48), (2, 2, 3)]
        return [dict(zip(self.axes, shape, strict=True)) for shape in shapes]

    def build(self, subject: Subject, sizes: Sizes, data: Data) -> Draft:
        m, n, k = (sizes[axis] for axis in self.axes)
        batch = max(-(-_ROWS // m), -(-_ROWS // n), 2)
        right = data.channels(batch * n, k) / (8 if k > _LONG and data.style is Style.MIXED else 1)
        return subject.draft(
            [[data.rows(batch * m, k).reshape(batch, m, k), right.reshape(batch, n, k).mT]]
        )

    def sums_of(self, subject: Subject, sizes: Sizes, rows: Array) -> Draft:
        left = _in_calls(rows, sizes["M"])
        return subject.draft([[left, np.ones((len(left), sizes["K"], sizes["N"]))]])

    def read_sums(self, outputs: Array, count: int) -> Array:
        return outputs[..., 0].ravel()[:count]


class Convolution(_Products):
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

    def build(self, subject: Subject, sizes: Sizes, data: Data) -> Draft:
        channels, filters, groups, kernel, stride, _ = (sizes[axis] for axis in self.axes)
        image = (kernel + 3, kernel + 4) if _rank(subject) == 2 else (kernel + 16,)
        shape, taps = (groups * channels, *image), [kernel] * _rank(subject)
        x = data.rows(_ROWS // 2, math.prod(shape), sizes["K"]).reshape(-1, 1, *shape)
        stored = (shape[0], filters) if "transpose" in subject.op else (sizes["N"], channels)
        options = {"stride": stride, "padding": kernel // 2, "groups": groups}
        return self._layer(subject, sizes, data, x, *stored, *taps, **options)

    def sums_of(self, subject: Subject, sizes: Sizes, rows: Array) -> Draft:
        """Pointwise and without groups, whatever `sizes` are."""
        ones, (count, k) = [1] * (_rank(subject) - 1), rows.shape
        filters = (k, sizes["N"]) if "transpose" in subject.op else (sizes["N"], k)
        weight = _ones(subject, *filters, 1, *ones)
        return subject.draft([[rows.T.reshape(1, k, *ones, count)]], weight)


def _rank(subject: Subject) -> int:
    return int(subject.op[-2])


FAMILIES = [Linear(), Bmm(), Convolution()]
