"""Functions that are less exact than the bound asks."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.row_factors import row_factors
from opgauge.judge.bound import Comparison
from opgauge.numerics.formats import F32
from opgauge.numerics.functions import FUNCTIONS, Function, roundings_at
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

_ULPS, _LEAST_ERROR = 8, 2.0**-10  # what an approximation may cost: the larger of the two
_GATE_ULPS = 1.5  # at 1, for the sigmoid or the erf inside an activation
_ESTIMATE = 2.0**-7  # a processor's estimate without a Newton step, or an integer trick with one
_FUNCTIONS = tuple(f"function {name}" for name, f in FUNCTIONS.items() if not f.is_exact)
_FEWEST = 6  # wrong outputs
_LAST_BITS = 16  # allowances: in float32, no other fault is as small


def _plus(own: Any, more: Any, x: Array) -> Any:
    return roundings_at(x, own) + more


def _loosened(least: float, old: Any, site: Site) -> Any:
    form = site.scope.format
    error = max(2 * _ULPS * form.roundoff, least)
    if isinstance(old, Value):  # a softmax's exponentials
        return old.widened(error * np.abs(old.center) + form.smallest_normal)
    function: Function = old
    more, flushed = error / F32.roundoff, form.smallest_normal / F32.roundoff
    # Where a gate is near zero this is far more than the result, and would cover another function.
    of_a_gate = max(2 * _GATE_ULPS * form.roundoff, least) / F32.roundoff

    def absolute(x: Array) -> Any:
        gate = of_a_gate * (roundings_at(x, function.absolute) > 0) * np.maximum(np.abs(x), 1)
        return _plus(function.absolute, gate + flushed, x)

    return function._replace(relative=partial(_plus, function.relative, more), absolute=absolute)


def _is_wide(site: Site) -> bool:
    return site.scope.format.bits >= F32.bits


def _is_a_function_of_the_value(part: Comparison) -> bool:
    """An approximation errs alike where its argument is alike. Noise and lost writes don't."""
    usable = np.isfinite(part.expected.center) & np.isfinite(part.observed)
    order = np.argsort(part.expected.center[usable])
    center, error, excess = (
        a[usable][order] for a in (part.expected.center, part.difference, part.excess)
    )
    twins = (center[1:] == center[:-1]) & (np.maximum(excess[1:], excess[:-1]) > 1)
    if twins.sum() >= _FEWEST:
        return bool(np.mean(error[1:][twins] == error[:-1][twins]) > 0.95)
    if part.expected.dtype.itemsize == 2:
        return False
    signs = np.sign(error[excess > 1])
    is_smooth = len(signs) > 8 * _FEWEST and np.mean(signs[1:] == signs[:-1]) > 0.9
    return bool(is_smooth or excess.max() < _LAST_BITS)


def _looks_approximated(clues: Clues) -> bool:
    # There the errors may as well come from what the function is given.
    if clues.sites("dot products", "angles") or clues.whole.outside < _FEWEST:
        return False
    parts = [part for part in clues.whole.comparisons if not part.inside]
    if not all(part.expected.is_float and _is_a_function_of_the_value(part) for part in parts):
        return False
    # A row's wrong sum or scale is a gain of that row, and no matter of a function.
    return not clues.sites("row sums") or row_factors(clues) is None


@cause(
    "inexact-function",
    "fault",
    "Approximates exp, log, a root or an activation less exactly than the bound asks.",
    "Compute it in float32 with the C library's accuracy, or declare its ulps in an arithmetic.",
    shows=_looks_approximated,
)
def inexact_function(clues: Clues) -> Iterator[Edit]:
    text = f"approximates a function, to within {_ULPS} ulps of a 16-bit dtype or 0.1% in float32"
    at = (*_FUNCTIONS, "exponentials")
    yield Edit(text, at, partial(_loosened, _LEAST_ERROR), loose=True)
    if clues.leeway < math.inf:  # it is too coarse to be what allowing the cause means
        text = "estimates a function, to within 1%"
        yield Edit(text, at, partial(_loosened, _ESTIMATE), _is_wide, loose=True)
