"""Sums and statistics that are kept in 16 bits."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.causes.narrow_operands import scaled_first, with_rounded_inverse
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import rounding, together
from opgauge.diagnosis.narrow_sums import NarrowSums
from opgauge.diagnosis.orders import Order, Walk
from opgauge.numerics.formats import BF16, F16, Format, Rounding
from opgauge.numerics.value import Value
from opgauge.reference.sites import Edit, Kind, Site

# Statistics that kernels keep in 16 bits together.
_TOGETHER = {
    "a row's variance, before eps is added and after,": ("variance", "variance + eps"),
    "a row's mean and 1 / sqrt(variance)": ("mean", "1 / sqrt(variance)"),
    "the scores": ("scaled scores", "masked scores"),
}


def _with_rounded_root(to: Format, how: Rounding, factor: Value, site: Site) -> Value:
    return 1 / (1 / factor).rounded(to, how)


def _statistics(clues: Clues, narrow: Format) -> Iterator[Edit]:
    """Overflow is a cause of its own."""
    to, names = narrow.without_overflow(), clues.names(Kind.STATISTIC)
    for what, at in _TOGETHER.items():
        if set(at) <= set(names):
            yield rounding(f"rounds {what} to {narrow.name}", at, to)
    yield from (rounding(f"rounds the {name} to {narrow.name}", name, to) for name in names)
    yield rounding(f"rounds each row's finished sum to {narrow.name}", "row sums", to)
    for verb, how in (("rounds", np.rint), ("truncates", np.trunc)):
        text = f"{verb} the root of the variance to {narrow.name}"
        yield (root := Edit(text, "1 / sqrt(variance)", partial(_with_rounded_root, to, how)))
        if clues.sites("squares"):  # as where a norm is run op by op
            yield together(f"rounds the squares, and {text}", rounding("", "squares", to), root)
    if clues.sites("mean"):
        text = f"rounds the mean and the deviations from it to {narrow.name}"
        yield rounding(text, ("mean", "deviations"), to)
    if "masked scores" in names:
        steps = ("unscaled scores", "scaled scores", "masked scores")
        yield rounding(
            f"rounds the scores, before the scale and after it, to {narrow.name}", steps, to
        )
    if len(names) > 1:
        yield rounding(f"rounds a row's statistics to {narrow.name}", Kind.STATISTIC, to)
    if names:
        both = (Kind.STATISTIC, Kind.INTERMEDIATE)
        yield rounding(f"rounds every step of the formula to {narrow.name}", both, to)


def _unfused(clues: Clues, narrow: Format) -> Iterator[Edit]:
    """A formula that is run op by op in 16 bits, with a rounding after each."""
    to, name = narrow.without_overflow(), narrow.name
    if clues.sites("divisor"):
        yield together(
            f"rounds a mean's sum to {name}, and multiplies by 1 / n in {name}",
            rounding("", "row sums", to),
            Edit("", "divisor", partial(with_rounded_inverse, narrow)),
        )
    if clues.sites("masked scores"):
        scale = Edit("", "score scale", lambda s, site: float(narrow.round(np.array(s))))
        scores = rounding("", ("scaled scores", "masked scores"), to)
        for operand in ("queries", "keys"):
            scaled = Edit("", f"unscaled {operand}", partial(scaled_first, narrow, 1.0))
            text = f"the scaled {operand} and the scores to {name}"
            yield together(f"rounds {text}", scaled, scores)
            yield together(f"rounds the scale, {text}", scale, scaled, scores)
    elif clues.sites("exponentials"):
        sums = NarrowSums(clues, narrow, "row sums", f"sums each row in {name}")
        steps = sums.in_order(Order(), Walk()), rounding("", ("exponents", "exponentials"), to)
        inverse = Edit("", "sum of exponentials", lambda total, site: 1 / (1 / total).rounded(to))
        yield together(f"takes a softmax in {name}", *steps)
        yield together(f"takes a softmax in {name}, by the inverse of its sum", *steps, inverse)


@cause(
    "narrow-accumulator",
    "fault",
    "Keeps sums, a norm's statistics or attention scores in f16 or bf16.",
    "Keep every sum, statistic and score in float32, and round once at the end.",
)
def narrow_accumulator(clues: Clues) -> Iterator[Edit]:
    for narrow in (F16, BF16):
        yield from _statistics(clues, narrow)
        yield from _unfused(clues, narrow)
    for narrow in (F16, BF16):
        yield from NarrowSums(clues, narrow, "dot products", f"holds partial sums in {narrow.name}")
        yield from NarrowSums(clues, narrow, "row sums", f"sums each row in {narrow.name}")
        if len(clues.names(Kind.ACCUMULATOR)) > 1:
            text = f"holds all its sums in {narrow.name}"
            yield from NarrowSums(clues, narrow, Kind.ACCUMULATOR, text)
