"""Results that are right but for one last change, whatever the op."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import Precedence, cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import as_stored, is_16_bit, saturated, times
from opgauge.diagnosis.misreadings import floats
from opgauge.diagnosis.misreadings.making import for_formats
from opgauge.numerics.casts import has_denormals, without_denormals
from opgauge.numerics.formats import F32, FORMATS
from opgauge.numerics.selection import corners
from opgauge.numerics.value import Value, enclosing
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site


def _last_step(
    clues: Clues, text: str, step: Callable[[Value, float], Value], neutral: float, guess: float
) -> Iterator[Edit]:
    """`step` with a number that is fitted, on the result of each node in turn."""

    def edit(node: str, at: tuple[str, ...], stored: bool, number: float) -> Edit:
        def change(y: Value, site: Site) -> Value:
            moved = step(as_stored(y) if stored else y.held(), number)
            if not y.is_float:  # it may round a code either way
                low, high = moved.ends
                either = enclosing(np.floor(low), y.dtype, np.ceil(high))
                return saturated(moved if y.rough else either)
            # The engine holds the number in float32, and rounds what it makes with it.
            error = F32.roundoff * (np.abs(moved.center - y.center) + np.abs(moved.center))
            if is_16_bit(site):  # its outputs are too coarse to tell the number's last digits
                share = np.abs(moved.center - (0 if neutral else y.center))
                error += FORMATS[y.dtype].roundoff / 8 * share
            return replace(moved.widened(error), pending=True, grid=None)

        words = text.format(number)
        return Edit(words + " afterwards" * stored, at, change, node=node, family=words)

    for node, at, site in _results(clues):
        for number in clues.tuned(partial(edit, node, at, False), neutral, guess):
            # A gain of zero is no gain, and one within rounding of 1 would fit any last bit.
            # Nor is an offset among the denormals one: that is where functions are cut off.
            least = 1e-6 if neutral else site.scope.format.smallest_normal
            # Nor is a small gain after another quantizer, whose scales may be rounded.
            if any("quantizer" in name for e in clues.focus.start.edits for name in e.at):
                least = max(least, 2.0**-10 * neutral)
            if min(abs(number), abs(number - neutral)) > least:
                yield edit(node, at, False, number)
                if is_16_bit(site):
                    yield edit(node, at, True, number)


def _results(clues: Clues) -> Iterator[tuple[str, tuple[str, ...], Site]]:
    """Of each node, the last first: all its results, then its floats, then each alone."""
    by_node: dict[str, list[Site]] = {}
    for site in reversed(clues.sites(Kind.RESULT)):
        by_node.setdefault(site.scope.node, []).append(site)
    for node, sites in by_node.items():
        floats = [site for site in sites if site.holds_floats]
        for group in dict.fromkeys(map(tuple, [sites, floats, *([site] for site in sites)])):
            if group:
                names = (Kind.RESULT,) if len(group) == len(sites) else (s.name for s in group)
                yield node, tuple(names), group[0]


def _is_one_code_off_by_one(clues: Clues) -> bool:
    """A slight gain moves only the largest code, but so does a clamp that ends a step too low."""
    right_values: set[float] = set()
    for part in clues.whole.comparisons:
        grid, wrong = part.expected.grid, part.excess > 1
        if grid is None or (np.abs(part.difference) > 1.5 * grid.scale).any():
            return False
        right_values.update(np.unique(part.expected.center[wrong]))
    return len(right_values) == 1


@cause(
    "gain",
    "fault",
    "The results are the right ones times one factor.",
    "Find the scale, the divisor or the sign that every output goes through, and correct it.",
    residual=True,
)
def gain(clues: Clues) -> Iterator[Edit]:
    if _is_one_code_off_by_one(clues):
        return
    yield from _last_step(clues, "multiplies the result by {:.9g}", times, 1.0, 1.0625)
    # Among codes so small a gain shows too seldom to be fitted.
    text = "cuts 1 / scale to a whole number as it quantizes the result"
    yield Edit(text, "values to requantize", _by_whole_inverse, lambda site: site["scale"] < 0.1)


def _by_whole_inverse(y: Value, site: Site) -> Value:
    inverse = np.floor(np.float32(1) / np.float32(site["scale"]))
    return replace(y * float(inverse * np.float64(site["scale"])), grid=None)


def _plus(y: Value, number: float) -> Value:
    return replace(y, center=y.center + number)


@cause(
    "offset",
    "fault",
    "The results are the right ones plus one constant.",
    "Start each accumulator at zero, and check the constants and zero points that are added.",
    residual=True,
)
def offset(clues: Clues) -> Iterator[Edit]:
    return _last_step(clues, "adds {:+.9g} to the result", _plus, 0.0, clues.typical_error)


def _flushed(x: Value, site: Site) -> Value:
    form = FORMATS[x.dtype]
    is_result = site.kind is Kind.RESULT
    x = x.rounded(form) if is_result and form.bits < F32.bits else x
    return corners(lambda a: without_denormals(a, form), x)


def _flushed_scales(scales: Array, site: Site) -> Array:
    return np.where(np.abs(scales) < site.scope.format.smallest_normal, 0.0, scales.astype(float))


@cause(
    "flushes-denormals",
    "fault",
    "Takes denormal operands or results for zero.",
    "Turn off flush-to-zero and denormals-are-zero, or convert f16 with an instruction that "
    "keeps denormals.",
    residual=True,
    precedence=Precedence.SIMPLEST,
)
def flushes_denormals(clues: Clues) -> Iterator[Edit]:
    yield from for_formats(clues, floats.flushed)
    operands = (Kind.INPUT, Kind.RIGHT)
    # In a quantize op, a scale of zero gives what an overflowing inverse does.
    if any(map(_has_denormals, clues.sites(Kind.SCALES))) and not clues.sites("quantizer"):
        yield Edit("flushes denormal scales to zero", Kind.SCALES, _flushed_scales)
    if not any(map(_has_denormals, clues.sites(*operands, Kind.RESULT))):
        return
    for what, at in {
        "results": (Kind.RESULT,),
        "operands": operands,
        "operands and results": (*operands, Kind.RESULT),
        "inputs": (Kind.INPUT,),
        "inputs and results": (Kind.INPUT, Kind.RESULT),
    }.items():
        yield Edit(f"flushes denormal {what} to zero", at, _flushed, lambda s: s.holds_floats)


def _has_denormals(site: Site) -> bool:
    if site.kind is Kind.SCALES:
        return has_denormals(site.value, site.scope.format)
    return site.holds_floats and has_denormals(site.value.center, FORMATS[site.value.dtype])
