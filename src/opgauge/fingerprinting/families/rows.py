"""Ops that sum each row of `K` elements: sums, means, pooling, softmax and the norms."""

from typing import ClassVar

import numpy as np

from opgauge.drafts import Draft
from opgauge.fingerprinting import aspects
from opgauge.fingerprinting.aspects import RARE_CASTS, each_rounding, rounding
from opgauge.fingerprinting.data import ProbeData, Style
from opgauge.fingerprinting.family import Family, Subject, Tiers, split
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Option
from opgauge.package.dtypes import Array

_ROWS = 64  # in all calls together
_JUST_DENORMAL = -9.75


class _Rows(Family):
    axes: ClassVar[tuple[str, ...]] = ("axis", "rank", "M", "K")
    steps: tuple[str, ...]  # the places within its formula

    def survey(self, subject: Subject) -> list[Sizes]:
        shapes = [
            (-1, 2, 32, 64),
            (-1, 4, 30, 67),
            (-2, 3, 40, 24),
            (-1, 2, 1, 4096),
            (-1, 3, 66, 6),
        ]
        shapes = shapes[:3] if subject.is_static else shapes  # integer sums don't depend on length
        return [dict(zip(self.axes, shape, strict=True)) for shape in shapes]

    def resized(self, subject: Subject, sizes: Sizes, axis: str, size: int) -> Sizes:
        new = {**sizes, axis: size}
        return new | {"rank": max(new["rank"], 1 - new["axis"]), "K": max(new["K"], 2)}

    def tiers(self, subject: Subject) -> Tiers:
        if subject.is_static:
            return Tiers([aspects.REQUANTIZERS])
        narrow = aspects.steps(subject.dtype)
        common = [*each_rounding("outputs", "input"), *each_rounding(*self.steps, casts=narrow)]
        common.append(rounding(*self.steps, casts=narrow))
        sums = aspects.sums_in_turn("row_accumulator", subject.dtype)
        rare = each_rounding("outputs", "input", casts=RARE_CASTS)
        return Tiers(common, aspects.flushing("input", "outputs"), sums, rare)

    def rooms(self, subject: Subject, sizes: Sizes) -> list[Option]:
        if subject.is_static:
            return [{"requantize": "any"}]
        narrow = [f"{name} loosely" for name in sorted(aspects.steps(subject.dtype), reverse=True)]
        steps = rounding(*self.steps, casts=narrow)
        sums = aspects.narrow_sums("row_accumulator", subject.dtype)
        return [*aspects.truncating(subject.dtype), *steps, *sums]

    def _rows(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Array:
        """[calls, M, K]."""
        m, k = sizes["M"], sizes["K"]
        count = -(-(_ROWS if k < 1024 else 8) // m) * m
        rows = data.normal(count, k) + 0.5 if subject.is_static else data.rows(count, k)
        return rows.reshape(-1, m, k)

    def _along_axis(self, sizes: Sizes, rows: Array) -> list[list[Array]]:
        shape = *split(sizes["M"], sizes["rank"] - 1), sizes["K"]
        return [[np.moveaxis(call.reshape(shape), -1, sizes["axis"])] for call in rows]


class Sum(_Rows):
    ops, steps = ("sum", "mean"), ("row_sums", "inverse_count")

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        rows = self._rows(subject, sizes, data)
        return subject.draft(self._along_axis(sizes, rows), [sizes["axis"]])


class Pooling(_Rows):
    ops, axes = ("avg_pool2d",), ()
    steps = Sum.steps

    def survey(self, subject: Subject) -> list[Sizes]:
        return [{"window": 3}, {"window": 19}]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        window = sizes["window"]
        side = max(12 // window, 1) * window
        images = data.rows(_ROWS, side**2, window**2).reshape(1, _ROWS, side, side)
        return subject.draft([[images]], window)


class Softmax(_Rows):
    ops = ("softmax",)
    steps = ("exponents", "exponentials", "denominator", "inverse_denominator")

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        rows = self._rows(subject, sizes, data)
        if data.has_denormals:  # probabilities down to where they vanish
            reach = np.resize([20, 100, 10, 30], (*rows.shape[:2], 1))
            rows = -data.rng.random(rows.shape) * reach
            # Exponentials just under f16's least normal number, which add up to much.
            rows[:, 4::8] = np.where(np.arange(rows.shape[-1]) == 0, 0, _JUST_DENORMAL)
        elif not subject.is_static:  # where a row has few terms, the others are masked
            rows = np.where(rows == 0, -1000, rows)
            rows[2::4] = 2.5 * data.normal(*rows[2::4].shape)  # of several calls, as in a model
        return subject.draft(self._along_axis(sizes, rows), sizes["axis"])

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        return [("outputs",), ("exp",)]

    def tiers(self, subject: Subject) -> Tiers:
        return super().tiers(subject)._replace(flushing=aspects.flushing("exponentials", "outputs"))


class Norm(_Rows):
    """Where `axis` is -2, it takes two axes together."""

    ops = ("rms_norm", "layer_norm")
    steps = ("mean", "deviations", "squares", "variance", "variance_plus_eps", "inverse_deviation")

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        axes, rows = -sizes["axis"], self._rows(subject, sizes, data)
        if data.style is Style.MIXED:  # so that a wrong epsilon can't pass for a small error
            rows *= np.resize([1, 1, 2.0**-7], (*rows.shape[:2], 1))
        row = split(sizes["K"], axes)
        shape = *split(sizes["M"], sizes["rank"] - axes), *row
        own = ProbeData(Style.MIXED, subject.dtype, sizes) if data.has_denormals else data
        parameters = [own.spread(*row), own.biases(sizes["K"]).reshape(row)]
        parameters[0].flat[::2] = 1
        parameters = parameters[: 1 if subject.op == "rms_norm" else 2]
        return subject.draft([[call.reshape(shape)] for call in rows], *parameters, axes=axes)

    def tiers(self, subject: Subject) -> Tiers:
        tiers = super().tiers(subject)
        parameters = [rounding("input", "other_inputs"), rounding("other_inputs"), rounding("bias")]
        narrow = aspects.steps(subject.dtype)
        roots = rounding("root", casts=[*narrow, *(f"{name} toward zero" for name in narrow)])
        parameters += [roots, rounding("eps", casts=narrow)]
        return tiers._replace(common=[*tiers.common, *parameters])

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        return [("rsqrt",)]


FAMILIES = [Sum(), Pooling(), Softmax(), Norm()]
