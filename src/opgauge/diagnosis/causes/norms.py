"""Norms with another epsilon, another variance or another formula."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import changing, setting
from opgauge.diagnosis.row_factors import row_factors
from opgauge.numerics import sums
from opgauge.numerics.formats import BF16, F16, F32
from opgauge.numerics.functions import FUNCTIONS, apply
from opgauge.numerics.selection import maximum
from opgauge.numerics.value import Value
from opgauge.reference.sites import Edit, Site

_EPSILONS = [
    *(10.0**-n for n in (5, 6, 12, 3, 4, 7, 8, 9, 10)),
    *(2 * form.roundoff for form in (F32, F16, BF16)),  # what `finfo` calls eps
]
_LARGE_MEAN = 100  # its square, in variances
_MANY_ROWS = 12  # so many roundings don't all go one way
_root = partial(apply, FUNCTIONS["sqrt"])
# What a row is divided by, from its variance and epsilon.
_DIVISORS: dict[str, Callable[[Value, float], Value]] = {
    "adds epsilon outside the root": lambda v, eps: _root(v) + eps,
    "takes epsilon for a floor under the variance": lambda v, eps: _root(maximum(v, eps)),
    "takes epsilon for a floor under the root": lambda v, eps: maximum(_root(v), eps),
}


def _epsilon(eps: float) -> Edit:
    return setting(f"uses an epsilon of {eps:.3g}", "epsilon", eps)


def _divided(divisor: Callable[[Value, float], Value], factor: Value, site: Site) -> Value:
    return 1 / divisor(site["variance"], site["eps"])


@cause(
    "epsilon",
    "fault",
    "A norm uses another epsilon, or puts it in another place.",
    "Divide by sqrt(variance + eps), with the graph's eps, in float32.",
)
def epsilon(clues: Clues) -> Iterator[Edit]:
    yield from map(_epsilon, _EPSILONS)
    yield setting("leaves epsilon out", "epsilon", 0.0)
    for text, divisor in _DIVISORS.items():
        yield Edit(text, "1 / sqrt(variance)", partial(_divided, divisor))
    yield Edit("adds epsilon before it divides by n", "epsilon", lambda e, s: e / s["count"])
    yield Edit("rounds epsilon to f16", "epsilon", lambda e, s: float(F16.round(np.array(e))))
    for site in clues.sites("epsilon")[:1]:
        fitted = clues.tuned(_epsilon, site.value, 2 * site.value)
        yield from (_epsilon(eps) for eps in fitted if eps > 0 and float(f"{eps:.3g}") == eps)


def _mean(x: Value) -> Value:
    return sums.total(x) / float(x.shape[-1])


def _one_pass(variance: Value, site: Site) -> Value:
    """With sums that are exact, as they are on the `large_mean` probe in any order."""
    x = site["x"].center
    squares, mean = (F32.round(a.mean(-1, keepdims=True)) for a in (F32.round(x**2), x))
    center = np.maximum(squares - F32.round(mean**2), 0)
    return variance.like(center).widened(2 * x.shape[-1] * F32.roundoff * center)


def _one_pass_in_any_order(variance: Value, site: Site) -> Value:
    x = site["x"]
    difference = _mean(x * x) - _mean(x) * _mean(x)
    return replace(difference, center=np.maximum(difference.center, 0))


def _cancels(clues: Clues) -> bool:
    """Whether each row's factor is off by about as much as one pass would put it on this data."""
    sites = [site for site in clues.sites("variance") if site["centered"]]
    if len(sites) != 1 or (shares := row_factors(clues)) is None:
        return False
    x = sites[0]["x"].center
    offset = float(np.median(x.mean(-1) ** 2 / x.var(-1)))
    roundings = np.sqrt(np.mean(shares**2)) / (F32.roundoff * offset)
    is_either_way = len(shares) < _MANY_ROWS or shares.min() < 0 < shares.max()
    return offset > _LARGE_MEAN and is_either_way and 0.05 < roundings < 2 + np.sqrt(x.shape[-1])


def _padded(tile: int, count: int, site: Site) -> int:
    return count + -count % tile


@cause(
    "variance",
    "fault",
    "Divides a variance's squares by the wrong count, or takes them in one pass that cancels.",
    "Subtract the mean first, or use Welford's update; divide by n, less var's correction.",
    shows=_cancels,
)
def variance(clues: Clues) -> Iterator[Edit]:
    divides = "divides the sum of squares by"
    yield Edit(f"{divides} n - 1", "count", lambda n, site: max(site["terms"] - 1, 1))
    yield Edit(f"{divides} n", "count", lambda n, site: site["terms"])
    yield setting("does not divide the sum of squares by n", "count", 1)
    for tile in (4, 8, 16, 32, 64):
        yield Edit(
            f"{divides} n rounded up to a multiple of {tile}", "count", partial(_padded, tile)
        )
    text = "takes the variance as mean(x^2) - mean(x)^2, which cancels under a large mean"
    centered = partial(Edit, at="variance", when=lambda site: site["centered"])
    yield centered(text, change=_one_pass, family=text)
    yield centered(f"{text}, in any order", change=_one_pass_in_any_order, family=text, loose=True)
    yield centered("takes mean(x^2) for the variance", change=lambda v, s: _mean(s["x"] * s["x"]))


@cause(
    "norm-formula",
    "fault",
    "Computes another kind of norm: as to the mean, or as to the weight.",
    "Every norm but rms_norm subtracts the mean. Multiply by the weight as it is stored.",
)
def norm_formula(clues: Clues) -> Iterator[Edit]:
    yield setting("subtracts the mean in an rms_norm", "centered", True, lambda s: not s.value)
    yield setting("does not subtract the mean", "centered", False, lambda s: s.value)
    yield changing("multiplies by 1 + weight", "norm weight", lambda w: w + 1)
    yield changing("leaves out the weight", "norm weight", np.ones_like)
