"""How large a failure is, so that one that is known can't grow unnoticed.

No one figure will do. The RMS error is steady from run to run, but it counts from `precise`, so
a scheme's own quantization noise can hide a fault, and integers have none. The largest error in
bounds sees both, but hangs on one element. Neither can count a NaN. So there are three measures.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from opgauge.results import Profile, Result

Measure: TypeAlias = Literal["rms_error", "times_bound", "not_finite"]
Sizes: TypeAlias = Mapping[Measure, float]  # a measure that can't be taken is left out

_BOUND, _NOT_FINITE = 6, 20  # levels of a profile's histogram
_NOUNS: dict[Measure, str] = {  # the gravest first
    "not_finite": "the share of its outputs that are not finite",
    "rms_error": "its RMS error",
    "times_bound": "its largest error in bounds",
}
# How far another processor or other data may move a measure of one and the same fault.
_HEADROOM = 4
# A float near zero has a tiny bound, so the largest error in bounds swings with the data.
_HEADROOM_OF_FLOAT_PEAK = 20
_FLOAT32_NOISE = 1e-6  # an RMS error that the order of a sum alone can give
_UNMEASURED = "its outputs can no longer be compared"


def key_of(measure: Measure) -> str:
    """How an expectation file spells the ceiling on a measure."""
    return f"max_{measure}"


CEILING_KEYS: dict[str, Measure] = {key_of(measure): measure for measure in _NOUNS}


def measure(result: Result) -> Sizes:
    """Empty if no values were compared, as after a crash or for a wrong shape."""
    sizes: dict[Measure, float] = {}
    if result.accuracy:
        finite = math.isfinite(result.accuracy.engine)
        sizes = {"rms_error": result.accuracy.engine} if finite else {}
        sizes["not_finite"] = 0 if finite else 1  # unless the profile has counted them
    if profile := result.profile:
        sizes["times_bound"] = _finite_peak(profile)
        sizes["not_finite"] = sum(profile.histogram[_NOT_FINITE:]) / max(sum(profile.histogram), 1)
    return sizes


def _finite_peak(profile: Profile) -> float:
    """One NaN makes `peak` infinite. The histogram still says how wrong the other elements are."""
    if not any(profile.histogram[_NOT_FINITE:]):
        return profile.peak
    highest = max(
        (n for n, count in enumerate(profile.histogram[:_NOT_FINITE]) if count), default=0
    )
    return math.inf if highest == _NOT_FINITE - 1 else math.pow(10, (highest - _BOUND) / 2)


def with_headroom(result: Result) -> Sizes:
    """The most that this same failure should measure elsewhere."""
    sizes = measure(result)
    most: dict[Measure, float] = {}
    if "rms_error" in sizes:
        most["rms_error"] = _HEADROOM * max(sizes["rms_error"], _FLOAT32_NOISE)
    if result.profile:
        integer = "int" in result.profile.dtype
        headroom = _HEADROOM if integer else _HEADROOM_OF_FLOAT_PEAK
        most["times_bound"] = headroom * max(sizes["times_bound"], 1)
    most["not_finite"] = min(_HEADROOM * sizes.get("not_finite", 0), 1)
    return most


@dataclass(frozen=True)
class Ceiling:
    """The most that a known failure may measure. With no limits, it may be of any size."""

    limits: Sizes

    @classmethod
    def over(cls, results: Iterable[Result]) -> "Ceiling":
        """With headroom for each of the results, in round figures."""
        limits: dict[Measure, float] = {}
        for result in results:
            for name, most in with_headroom(result).items():
                limits[name] = max(limits.get(name, 0), _rounded_up(most))
        return cls(limits)

    def breach(self, result: Result) -> str | None:
        """How a result goes beyond it, in words; None if it does not."""
        if not self.limits or result.verdict not in ("fail", "differs"):
            return None
        sizes = measure(result)
        if not sizes:  # a wrong shape is no small error
            return _UNMEASURED if self.limits.keys() - {"not_finite"} else None
        # Whoever limits the size of an error does not mean to excuse NaN.
        limits: Sizes = {"not_finite": 0, **self.limits}
        for name in _above(sizes, limits):
            return f"{_NOUNS[name]} is {sizes[name]:.3g}, above {key_of(name)} = {limits[name]:g}"
        return None


def growth(old: Result, new: Result) -> str | None:
    """How a failure has grown beyond the headroom of what it was, in words; None if it has not."""
    before, now = measure(old), dict(measure(new))
    if not before or new.verdict not in ("fail", "differs"):
        return None
    if not now:
        return _UNMEASURED
    if old.rule != new.rule or _same_errors(old, new):
        now.pop("times_bound", None)  # if it has moved, it is the bound that did
    # Every measure is given, since quantization noise can make the RMS error understate it.
    grown = _above(now, with_headroom(old))
    return "; ".join(_grew(name, before[name], now[name]) for name in grown) or None


def _grew(name: Measure, before: float, now: float) -> str:
    figures = f"from {before:.3g} to {now:.3g}"
    if not before or math.isinf(now):
        return f"{_NOUNS[name]} went {figures}"
    return f"{_NOUNS[name]} is {now / before:.3g} times as large, {figures}"


def _same_errors(old: Result, new: Result) -> bool:
    """The statistics count from `precise`, so they hold across versions that tighten a bound."""
    before, now = (result.profile and result.profile.engine for result in (old, new))
    return before is not None and before == now


def _above(sizes: Sizes, limits: Sizes) -> list[Measure]:
    return [name for name in _NOUNS if sizes.get(name, 0) > limits.get(name, math.inf)]


def _rounded_up(value: float) -> float:
    """To one digit, so that a file reads easily and the same on most machines."""
    if value == 0 or math.isinf(value):
        return value
    digits, exponent = f"{value:.3e}".split("e")
    return float(f"{math.ceil(float(digits))}e{exponent}")
