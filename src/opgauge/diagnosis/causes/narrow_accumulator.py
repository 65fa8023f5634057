"""Sums and statistics that are kept in 16 bits."""

from collections.abc import Iterator

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import rounding
from opgauge.diagnosis.narrow_sums import NarrowSums
from opgauge.numerics.formats import BF16, F16, Format
from opgauge.reference.sites import Edit, Kind

# Statistics that kernels keep in 16 bits together.
_TOGETHER = {
    "a row's variance, before eps is added and after,": ("variance", "variance + eps"),
    "a row's mean and 1 / sqrt(variance)": ("mean", "1 / sqrt(variance)"),
    "the scores": ("scaled scores", "masked scores"),
}


def _statistics(clues: Clues, narrow: Format) -> Iterator[Edit]:
    """Overflow is a cause of its own."""
    to, names = narrow.without_overflow(), clues.names(Kind.STATISTIC)
    for what, at in _TOGETHER.items():
        if set(at) <= set(names):
            yield rounding(f"rounds {what} to {narrow.name}", at, to)
    yield from (rounding(f"rounds the {name} to {narrow.name}", name, to) for name in names)
    yield rounding(f"rounds each row's finished sum to {narrow.name}", "row sums", to)
    text = f"rounds the root of the variance to {narrow.name}"
    yield Edit(text, "1 / sqrt(variance)", lambda factor, site: 1 / (1 / factor).rounded(to))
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


@cause(
    "narrow-accumulator",
    "fault",
    "Keeps sums, a norm's statistics or attention scores in f16 or bf16.",
    "Keep every sum, statistic and score in float32, and round once at the end.",
)
def narrow_accumulator(clues: Clues) -> Iterator[Edit]:
    for narrow in (F16, BF16):
        yield from _statistics(clues, narrow)
    for narrow in (F16, BF16):
        yield from NarrowSums(clues, narrow, "dot products", f"holds partial sums in {narrow.name}")
        yield from NarrowSums(clues, narrow, "row sums", f"sums each row in {narrow.name}")
        if len(clues.names(Kind.ACCUMULATOR)) > 1:
            text = f"holds all its sums in {narrow.name}"
            yield from NarrowSums(clues, narrow, Kind.ACCUMULATOR, text)
