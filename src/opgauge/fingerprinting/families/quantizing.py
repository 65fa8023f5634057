"""The quantize ops, where they are the op under test."""

import numpy as np

from opgauge.drafts import Draft
from opgauge.fingerprinting import aspects
from opgauge.fingerprinting.aspects import SCALE_CASTS, rounding
from opgauge.fingerprinting.data import ProbeData
from opgauge.fingerprinting.family import Family, Subject, Tiers
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Option
from opgauge.package.dtypes import METHOD_DTYPES, Array

# Under the first, a tie is exact. The reciprocal of the second depends on when it is narrowed.
_SCALES, _ZERO_POINTS = (0.25, 0.03, 0.1, 7.0, 0.0123, 0.7, 0.6, 41.0), (3, 0, 0, 0, 9, -5, 2, 6)
_CODES = [np.dtype(name) for name in ("int8", "uint8", "int16")]


def _near_ties(subject: Subject, data: ProbeData, scale: float) -> Array:
    """Halves of a step, with the numbers next to them on either side."""
    step, place = np.divmod(data.rng.permutation(1200), 6)
    steps = step - np.where(place == 5, 99.7, 99.5)
    halves = (steps * scale).astype(METHOD_DTYPES[subject.dtype])
    bits = halves.view(f"i{halves.itemsize}")
    near: Array = (bits + (place - 2).astype(bits.dtype)).view(halves.dtype)
    return near


def _by_token(sizes: Sizes) -> list[Array]:
    scales = np.array(_SCALES, np.float32 if "narrow scales" in sizes else np.float64)
    return [scales[:, None], np.array(_ZERO_POINTS)[:, None]]


def _by_op(subject: Subject, count: int) -> list[Sizes]:
    if subject.op.endswith("token"):
        return [{}, {"narrow scales": 1}]
    return [{"scale": number} for number in range(count)]


class Quantize(Family):
    ops = ("quantize_per_tensor", "quantize_per_token", "quantize_w8")

    def survey(self, subject: Subject) -> list[Sizes]:
        """An engine may have another kernel for each type of code."""
        if subject.op != "quantize_per_tensor":
            return _by_op(subject, 4)
        others = [(3, 1), (1, 1), (1, 2)]
        return [*_by_op(subject, 4), *({"scale": s, "codes": codes} for s, codes in others)]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        if subject.op == "quantize_per_token":
            x = np.stack([_near_ties(subject, data, scale) for scale in _SCALES])
            return subject.draft([[x, *_by_token(sizes)]])
        scale, zero_point = _SCALES[sizes["scale"]], _ZERO_POINTS[sizes["scale"]]
        x = _near_ties(subject, data, scale).reshape(3, -1)
        if subject.op == "quantize_w8":
            x[0, 0] = 127 * scale
            return subject.draft([[x]])
        codes = _CODES[sizes.get("codes", 0)]
        return subject.draft([[x]], scale, zero_point + 127 * (codes.kind == "u"), codes)

    def tiers(self, subject: Subject) -> Tiers:
        def options(key: str, *values: str) -> list[dict[str, str]]:
            return [{f"quantize.{key}": value} for value in values]

        narrow = aspects.steps(subject.dtype)
        scaling = [
            inverse | scale | product
            for inverse in ({}, *options("inverse", "none", "f32", *narrow))
            for scale in ({}, *options("scale", "f32", *narrow))
            for product in ({}, *options("product", "f32", *narrow[:1]))
        ]
        ties = [
            mode | place
            for mode in ({}, *options("rounding", "ties away", "ties up"))
            for place in ({}, *options("zero_point", "after", "before"))
        ]
        # Each changes only the codes of ties, where another may undo it. So all are tried together.
        return Tiers([sorted((one | other for one in ties for other in scaling), key=len)])

    def rooms(self, subject: Subject, sizes: Sizes) -> list[Option]:
        return [{"quantize.loose_ties": True}]


class Dequantize(Family):
    ops = ("dequantize_per_tensor", "dequantize_per_token")

    def survey(self, subject: Subject) -> list[Sizes]:
        return _by_op(subject, 2)

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        codes = data.rng.integers(-128, 128, (len(_SCALES), 259)).astype(np.int8)
        size = 2.0**-14 if data.has_denormals else 1
        if subject.op == "dequantize_per_token":
            scales, zero_points = _by_token(sizes)
            return subject.draft([[codes, scales * size, zero_points]])
        number = sizes["scale"] + 1
        return subject.draft([[codes]], _SCALES[number] * size, _ZERO_POINTS[number])

    def tiers(self, subject: Subject) -> Tiers:
        common = [rounding("scales", casts=SCALE_CASTS), rounding("outputs")]
        return Tiers(common, aspects.flushing("outputs"))


class Chooser(Family):
    ops = ("choose_qparams_per_token_asymmetric",)

    def survey(self, subject: Subject) -> list[Sizes]:
        return [{}, {"small rows": 1}]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        x = (data.normal(64, 37) + data.normal(64, 1)) * data.spread(64, 1)
        if "small rows" in sizes:  # on both sides of any floor under the scale
            x *= np.resize([1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-20, 0], (64, 1))
        return subject.draft([[x]])

    def tiers(self, subject: Subject) -> Tiers:
        floors = [
            f | more for f in aspects.FLOORS for more in ({}, {"floor_keeps_zero_point": True})
        ]
        return Tiers([floors, [{"scale_of_zeros": scale} for scale in (1, 0.1)]])


FAMILIES = [Quantize(), Dequantize(), Chooser()]
