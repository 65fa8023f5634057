"""Rounding other than half to even."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.causes.activations import is_beyond_a_quantizer
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import QUANTIZERS, is_16_bit, replacing, setting
from opgauge.numerics.formats import F16, F32, FORMATS, Rounding, cut_if_even, half_away, half_up
from opgauge.numerics.requantizing import in_two_steps, with_short_multiplier
from opgauge.numerics.static import ScaleDown, in_one_step
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site

_ONE_CAST = 8  # allowances: a cast moves a result by two at most


def _in_quantize(verb: str, how: Rounding) -> Iterator[Edit]:
    yield replacing(f"{verb} when it quantizes", QUANTIZERS, rounding=how)
    yield replacing(f"{verb} when it chooses a zero point", "chooser", zero_point_rounding=how)
    text = f"{verb} when it chooses a zero point and when it quantizes"
    for formula, of_zero_point in (
        ("-128 - round(min / scale)", how),
        ("round(-128 - min / scale)", lambda x: -128 - how(-128 - x)),
    ):
        edit = replacing("", "", rounding=how, zero_point_rounding=of_zero_point)
        yield Edit(f"{text}, as {formula}", "dynamic quantizer", edit.change, family=text)


def _as_codes(how: Rounding, ends: tuple[Any, Any], site: Site) -> tuple[Any, ...]:
    step = site["x"].grid.scale
    return tuple(e.like(how(e.center / step) * step) if isinstance(e, Value) else e for e in ends)


def _everywhere(clues: Clues, verb: str, how: Rounding) -> Iterator[Edit]:
    # Every code is then half a step off on average, which adds up in a sum of one sign.
    first, *others = _in_quantize(verb, how)
    yield from (first, *others) if clues.within_reach(first) else others[:1]
    yield from _in_the_last_cast(clues, verb, how)
    yield from _making_codes(verb, how)
    text = f"{verb} when it makes codes of a clamp's limits"
    yield Edit(text, "clamp ends", partial(_as_codes, how), lambda site: site["x"].is_codes)


def _in_the_last_cast(clues: Clues, verb: str, how: Rounding) -> Iterator[Edit]:
    # Only a negative result tells the two apart, and hardware casts toward zero, not down.
    if how is np.floor and not (clues.wrong < 0).any():
        return
    text = f"{verb} when it casts the result to 16 bits"
    if clues.error_size < _ONE_CAST or not clues.is_one_node:
        yield Edit(text, Kind.RESULT, lambda y, site: y.rounded(FORMATS[y.dtype], how), is_16_bit)
    if (np.abs(clues.wrong) == F16.largest).any():  # as IEEE 754 has it for such a rounding
        change = partial(_without_infinity, how)
        yield Edit(f"{text}, even a huge one", Kind.RESULT, change, is_16_bit, family=text)


def _without_infinity(how: Rounding, y: Value, site: Site) -> Value:
    form = FORMATS[y.dtype]
    overflows = (np.abs(y.center) > form.largest) & (np.abs(y.center) <= F32.largest)
    return y.rounded(form, how).where(overflows, np.copysign(form.largest, y.center))


def _making_codes(verb: str, how: Rounding) -> Iterator[Edit]:
    yield replacing(f"{verb} when it requantizes", "requantizer", rounding=how)
    yield replacing(f"{verb} wherever it makes codes", (*QUANTIZERS, "requantizer"), rounding=how)


@cause(
    "ties-away",
    "convention",
    "Rounds halves away from zero, where the reference rounds them to even.",
    "Use nearbyint, lrint or roundEven in place of round, for codes and for zero points.",
)
def ties_away(clues: Clues) -> Iterator[Edit]:
    if is_beyond_a_quantizer(clues):
        return
    yield from _in_quantize("rounds halves away from zero", half_away)
    text = "rounds by adding 0.5 away from zero in float32, and truncating"
    yield replacing(
        text, "quantizer", rounding=lambda x: np.trunc(F32.round(x + np.copysign(0.5, x)))
    )


@cause(
    "ties-up",
    "convention",
    "Rounds halves upward, where the reference rounds them to even.",
    "Use nearbyint, lrint or roundEven in place of floor(x + 0.5), for codes and for zero points.",
)
def ties_up(clues: Clues) -> Iterator[Edit]:
    if is_beyond_a_quantizer(clues):
        return
    yield from _in_quantize("rounds halves upward", half_up)
    text = "rounds by floor(x + 0.5) in float32"
    yield replacing(text, "quantizer", rounding=lambda x: np.floor(F32.round(x + 0.5)))


@cause(
    "truncates",
    "fault",
    "Rounds toward zero, in a quantize, a requantization or the cast of the result.",
    "Round to nearest before the integer cast; set the float cast to round to nearest even.",
)
def truncates(clues: Clues) -> Iterator[Edit]:
    yield from _everywhere(clues, "rounds toward zero", np.trunc)
    text = "rounds toward zero wherever the last kept bit is even,"
    yield from _in_the_last_cast(clues, text, cut_if_even)
    text = "adds 0.5 and casts, which rounds negative values toward zero,"
    yield from _making_codes(text, _half_and_cast)
    if clues.sites("idle requantizer"):  # this rounding moves even a whole code
        at = "requantizer", "idle requantizer"
        yield replacing(f"{text} after each node", at, rounding=_half_and_cast)


def _half_and_cast(x: Array) -> Array:
    return np.trunc(x + 0.5)


def _has_accumulators(site: Site) -> bool:
    """A table or an addition in the same chain is left alone."""
    return site["x"].grid is not None


def _scaling(text: str, scale_down: ScaleDown) -> Edit:
    return setting(text, "scale down", scale_down, _has_accumulators)


@cause(
    "floors",
    "fault",
    "Rounds down, in a quantize, a requantization or the cast of the result.",
    "Round to nearest even; a right shift needs half a step added first.",
)
def floors(clues: Clues) -> Iterator[Edit]:
    yield from _everywhere(clues, "rounds down", np.floor)
    text = "rounds down when it scales an accumulator"
    yield _scaling(text, lambda low, high, multiplier: (np.floor(low), np.floor(high)))
    yield _scaling("rounds its fixed-point multiply, but not its shift", in_two_steps(np.floor))


def _by_lanes(lanes: int, in_vectors: ScaleDown, old: ScaleDown, site: Site) -> ScaleDown:
    """TFLite's NEON kernels leave the last channels to scalar code, which rounds otherwise."""
    x = site["x"]
    axis = max(x.grid.channel_axis, -x.ndim)
    count = site.scope.window.whole_shape(x.shape)[axis]
    channels = site.scope.window.along(axis, count).reshape(-1, *[1] * (-1 - axis))
    whole = channels < count - count % lanes

    def scale_down(low: Array, high: Array, multiplier: Any) -> tuple[Array, Array]:
        first, rest = (f(low, high, multiplier) for f in (in_vectors, in_two_steps(half_away)))
        return np.where(whole, first[0], rest[0]), np.where(whole, first[1], rest[1])

    return scale_down


@cause(
    "double-rounding",
    "convention",
    "Requantizes in two rounding steps: a high multiply, and then a shift.",
    "Multiply into 64 bits and round once (TFLITE_SINGLE_ROUNDING, "
    "CMSIS_NN_USE_SINGLE_ROUNDING), or allow it.",
)
def double_rounding(clues: Clues) -> Iterator[Edit]:
    text = "rounds after its fixed-point multiply, and again in its shift: halves"
    yield _scaling(f"{text} away from zero, as gemmlowp does", in_two_steps(half_away))
    yield _scaling(f"{text} upward, as NEON's rounding shift does", in_two_steps(half_up))
    yield Edit(
        f"{text} away from zero, with the count folded in as TFLite's MEAN does",
        "scale down",
        lambda old, site: in_two_steps(half_away, site["x"].grid.terms),
        lambda site: _has_accumulators(site) and site["x"].grid.terms > 1,
    )
    for how, in_vectors in (
        ("twice, halves upward,", in_two_steps(half_up)),
        ("once", in_one_step),
    ):
        for lanes in (8, 4):
            yield Edit(
                f"rounds {how} in vectors of {lanes} channels, and as gemmlowp does in the rest",
                "scale down",
                partial(_by_lanes, lanes, in_vectors),
                lambda site: _has_accumulators(site) and site["x"].ndim,
            )


def _makes_int16(site: Site) -> bool:
    """There a short multiplier is the standard. In int8 it is not, and no convention excuses it."""
    return _has_accumulators(site) and site["result"].limits[1] > 255


@cause(
    "short-multiplier",
    "convention",
    "Scales a 64-bit sum down to int16 by a multiplier of 15 bits, as TFLite and CMSIS-NN do.",
    "Keep at least 22 bits of the multiplier, or allow it.",
)
def short_multiplier(clues: Clues) -> Iterator[Edit]:
    text, short = "rounds its multiplier to 15 bits", with_short_multiplier(15, in_one_step)
    yield setting(text, "scale down", short, _makes_int16)
