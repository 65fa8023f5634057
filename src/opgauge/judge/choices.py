"""Finding the honest arithmetic that a method's outputs fit.

A single op has a few dozen at most, and all are tried. A 16-bit graph may round or not after
each node, which makes too many, so there the search changes one choice at a time.
"""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from opgauge.arithmetics import Arithmetic, Freedoms
from opgauge.judge.bound import Fit, distance
from opgauge.judge.focus import Focus
from opgauge.judge.trial import Hypothesis, Trial

_ALL_TRIED = 64  # up to so many arithmetics
_FINALISTS = 4  # so many of the closest get their bounds worked out, however far they are
_ROUNDS, _ATTEMPTS = 3, 8  # beyond that: passes over the choices, and evaluations of the whole


def count_of(freedoms: Freedoms) -> int:
    return math.prod(map(len, freedoms.values()))


def are_few(freedoms: Freedoms) -> bool:
    return count_of(freedoms) <= _ALL_TRIED


def settle(trial: Trial, first: Hypothesis) -> tuple[Hypothesis, Fit]:
    """`first` under the arithmetic that fits every output, or else the closest one found."""
    best = last = first
    closest = fit = trial.fit(first)
    tried = {_spelled_out(first.arithmetic, fit.freedoms)}
    while not fit.holds and len(tried) < min(count_of(fit.freedoms), _limit(fit.freedoms)):
        # Whatever fails in the worst part of the last attempt fails as a whole.
        focus = Focus(trial, last, fit)
        untried = [h for h in closest_first(focus, last) if h.arithmetic not in tried]
        # Bounds cost far more than values, and the right arithmetic has most values right.
        near = (h for n, h in enumerate(untried) if n < _FINALISTS or focus.is_near(h))
        hopeful = next((h for h in near if focus.fit(h).inside), None)
        if not untried:
            break
        last = hopeful or untried[0]
        tried.add(last.arithmetic)
        fit = trial.fit(last)
        if fit.holds or closest.distance_of(fit) < closest.distance:
            best, closest = last, fit
        if hopeful is None:
            break
    return best, closest


def closest_first(
    focus: Focus, hypothesis: Hypothesis, exhaustive: bool = True
) -> list[Hypothesis]:
    """`hypothesis` under other arithmetics: under all, if they are few and that is asked for."""
    freedoms = focus.fit(hypothesis, rough=True).freedoms
    start = _spelled_out(hypothesis.arithmetic, freedoms)
    scores: dict[Arithmetic, tuple[float, float]] = {}

    def closest(arithmetics: Iterable[Arithmetic]) -> Arithmetic:
        def score(arithmetic: Arithmetic) -> tuple[float, float]:
            if arithmetic not in scores:
                errors = focus.errors(hypothesis.under(arithmetic))
                # Errors within the allowance are noise, and only break ties.
                scores[arithmetic] = distance(np.maximum(errors, 1)), distance(errors)
            return scores[arithmetic]

        return min(arithmetics, key=score)

    if are_few(freedoms) and exhaustive:
        combinations = itertools.product(*freedoms.values())
        closest(start.choosing(dict(zip(freedoms, c, strict=True))) for c in combinations)
    else:
        extremes = (_spelled_out(Arithmetic(fused=fused), freedoms) for fused in (False, True))
        for here in [start] if are_few(freedoms) else dict.fromkeys([start, *extremes]):
            for _ in range(_ROUNDS):
                before = here
                for name, options in freedoms.items():
                    here = closest([here, *(here.choosing({name: option}) for option in options)])
                if here == before:
                    break
    return [hypothesis.under(arithmetic) for arithmetic in sorted(scores, key=scores.__getitem__)]


def _limit(freedoms: Freedoms) -> int:
    return _ALL_TRIED if are_few(freedoms) else _ATTEMPTS


def _spelled_out(arithmetic: Arithmetic, freedoms: Freedoms) -> Arithmetic:
    """With every choice named, so that equal arithmetics compare equal."""
    return Arithmetic(frozenset((n, arithmetic.option(n, o)) for n, o in freedoms.items()))
