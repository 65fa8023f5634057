"""Finding the honest choices that a method's outputs fit.

A single op has a few dozen at most, and all are tried. A 16-bit graph may round or not after
each node, which makes too many, so there the search changes one choice at a time.
"""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from opgauge.judge.bound import Fit, distance
from opgauge.judge.focus import Focus
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.reference.choices import ARITHMETIC, Choices, Freedoms

_ALL_TRIED = 64  # up to so many combinations
_FINALISTS = 4  # so many of the closest get their bounds worked out, however far they are
_BEYOND = 12  # times the allowance, and times what the choices move
_ROUNDS, _ATTEMPTS = 3, 8  # beyond that: passes over the choices, and evaluations of the whole


def count_of(freedoms: Freedoms) -> int:
    return math.prod(map(len, freedoms.values()))


def are_few(freedoms: Freedoms) -> bool:
    return count_of(freedoms) <= _ALL_TRIED * len(freedoms.get(ARITHMETIC, ("only",)))


def settle(trial: Trial, first: Hypothesis) -> tuple[Hypothesis, Fit]:
    """`first` under the choices that fit every output, or else the closest found."""
    best = last = first
    closest = fit = trial.fit(first)
    tried = {_spelled_out(first.choices, fit.freedoms)}
    while not fit.holds and len(tried) < _most_attempts(fit.freedoms):
        # Whatever fails in the worst part of the last attempt fails as a whole.
        focus = Focus(trial, last, fit)
        if fit is closest and _is_beyond_all_choices(focus):
            break
        untried = [h for h in closest_first(focus, last) if h.choices not in tried]
        if not untried:
            break
        # Bounds cost far more than values, and the right choices have most values right.
        near = (h for n, h in enumerate(untried) if n < _FINALISTS or focus.is_near(h))
        hopeful = next((h for h in near if focus.fit(h).inside), None)
        last = hopeful or untried[0]
        tried.add(last.choices)
        fit = trial.fit(last)
        if fit.holds or closest.distance_of(fit) < closest.distance:
            best, closest = last, fit
        if hopeful is None:
            break
    return best, closest


def closest_first(
    focus: Focus, hypothesis: Hypothesis, exhaustive: bool = True
) -> list[Hypothesis]:
    """`hypothesis` under other choices: under all, if they are few and that is asked for."""
    starts = [hypothesis]
    # The other choices differ with a declared arithmetic and without, so each gets its own search.
    if options := focus.fit(hypothesis, rough=True).freedoms.get(ARITHMETIC):
        starts = [hypothesis.under(hypothesis.choices.choosing({ARITHMETIC: o})) for o in options]
    scores = {c: s for start in starts for c, s in _scores(focus, start, exhaustive).items()}
    return [hypothesis.under(choices) for choices in sorted(scores, key=scores.__getitem__)]


def _scores(
    focus: Focus, hypothesis: Hypothesis, exhaustive: bool
) -> dict[Choices, tuple[float, float]]:
    freedoms = dict(focus.fit(hypothesis, rough=True).freedoms)
    if ARITHMETIC in freedoms:
        freedoms[ARITHMETIC] = (hypothesis.choices.option(ARITHMETIC, freedoms[ARITHMETIC]),)
    start = _spelled_out(hypothesis.choices, freedoms)
    scores: dict[Choices, tuple[float, float]] = {}

    def closest(candidates: Iterable[Choices]) -> Choices:
        def score(choices: Choices) -> tuple[float, float]:
            if choices not in scores:
                errors = focus.errors(hypothesis.under(choices))
                # Errors within the allowance are noise, and only break ties.
                scores[choices] = distance(np.maximum(errors, 1)), distance(errors)
            return scores[choices]

        return min(candidates, key=score)

    if are_few(freedoms) and exhaustive:
        combinations = itertools.product(*freedoms.values())
        closest(start.choosing(dict(zip(freedoms, c, strict=True))) for c in combinations)
    else:
        extremes = (_spelled_out(Choices(fused=fused), freedoms) for fused in (False, True))
        for here in [start] if are_few(freedoms) else dict.fromkeys([start, *extremes]):
            for _ in range(_ROUNDS):
                before = here
                for name, options in freedoms.items():
                    here = closest([here, *(here.choosing({name: option}) for option in options)])
                if here == before:
                    break
    return scores


def _most_attempts(freedoms: Freedoms) -> int:
    if not are_few(freedoms):
        return _ATTEMPTS
    return _ALL_TRIED if ARITHMETIC in freedoms else count_of(freedoms)


def play_of(focus: Focus, hypothesis: Hypothesis) -> float:
    """How far the choices can move a result on average, in allowances: each is turned at once."""
    freedoms, choices = focus.fit(hypothesis, rough=True).freedoms, hypothesis.choices
    others = {n: [o for o in own if o != choices.option(n, own)] for n, own in freedoms.items()}
    turns = ({n: own[rank % len(own)] for n, own in others.items() if own} for rank in (0, 1))
    turned = {hypothesis.under(choices.choosing(turn)) for turn in turns}
    return max(float(focus.between(hypothesis, other).mean()) for other in turned)


def _is_beyond_all_choices(focus: Focus) -> bool:
    """Whether most outputs are so far off that trying every combination would be a waste."""
    if ARITHMETIC in focus.whole.freedoms:  # a declared alternative may be anywhere
        return False
    errors = np.sort(focus.start_errors)
    if not errors.size or (typical := errors[errors.size // 4]) < _BEYOND:
        return False
    return bool(typical > _BEYOND * play_of(focus, focus.start) > 0)


def _spelled_out(choices: Choices, freedoms: Freedoms) -> Choices:
    """With every choice named, so that equal combinations compare equal."""
    return Choices(frozenset((n, choices.option(n, o)) for n, o in freedoms.items()))
