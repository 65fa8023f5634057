"""Trying edits on a focus, to find the few that deserve a look at every output."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from opgauge.errors import PackageError, Unsupported
from opgauge.judge.bound import Fit, distance
from opgauge.judge.choices import closest_first, play_of
from opgauge.judge.focus import Focus
from opgauge.judge.trial import Hypothesis
from opgauge.numerics.dynamic import WAYS
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit

CLOSER = 0.97  # an edit that leaves more than this of the distance is dropped
_VAGUE = 0.75  # the share of the errors that an edit's wider allowances may cover
_FINALISTS = 4  # how many of the closest combinations of choices get their bounds worked out
_FEW = 4  # wrong outputs
_MOST_MENDED = 0.6  # an edit that leaves less of the distance is tried under all choices
_NEARLY_MENDED = 0.01  # of the typical error
_PLAY = 4  # errors this many times what the honest choices move are not due to those

# An edit knows no op, and may make no sense in this one. Others still may.
SENSELESS = (Unsupported, PackageError, IndexError, ValueError)

_QUANTIZER = "dynamic quantizer"  # the name of a site, and of a choice
_QUANTIZERS = frozenset([_QUANTIZER, "added quantizer"])
_log = logging.getLogger(__name__)


class Lead(NamedTuple):
    """A hypothesis that comes closer than the one that it adds an edit to."""

    share: float  # of that one's distance
    hypothesis: Hypothesis
    clear: bool  # whether it is closer than chance would bring one of hundreds of edits


def few_codes_are_wrong(focus: Focus) -> bool:
    has_codes = any(c.expected.grid or not c.expected.is_float for c in focus.whole.comparisons)
    return has_codes and focus.whole.outside <= _FEW


def screen(
    focus: Focus, edits: Iterable[Edit], out_of_time: Callable[[], bool], with_bounds: bool
) -> list[Lead]:
    """The edits that come closer than the focus's start, the closest first.

    Values alone are quick to compare, but miss an edit that only opens a tie. `with_bounds`
    looks for those too.
    """
    leads = []
    with_bounds &= not focus.yardstick.inside
    for edit in edits:
        if out_of_time():
            break
        try:
            hypothesis = focus.start.with_edit(edit)
            lead = _tried(focus, hypothesis)
            if with_bounds and not (lead and lead.clear):
                ways = dict.fromkeys([hypothesis, _in_float32(focus, hypothesis)])
                lead = next((Lead(0.0, h, True) for h in ways if focus.fit(h).inside), lead)
        except SENSELESS:
            _log.debug("could not try: %s", edit.text, exc_info=True)
            continue
        if lead is not None and (lead.clear or lead.share < CLOSER):
            leads.append(lead)
    return sorted(leads, key=lambda lead: lead.share)


def _tried(focus: Focus, hypothesis: Hypothesis) -> Lead | None:
    is_quantizer = not hypothesis.edits[-1].at.isdisjoint(_QUANTIZERS)
    has_ways = is_quantizer and _QUANTIZER in focus.fit(hypothesis, True).freedoms
    if has_ways and changes_nothing(focus, hypothesis):  # the closest way may do that, and more
        hypothesis = _quantizing(hypothesis, "float32, float32")
    if changes_nothing(focus, hypothesis):
        return None
    lead = as_lead(focus, hypothesis)
    if lead.clear or not has_ways or not _moves_about_as_far(focus, hypothesis):
        return lead
    # In 16 bits, the right quantizer comes hardly closer unless it rounds as the engine does.
    ways = (_quantizing(hypothesis, way) for way in WAYS[:2])
    others = dict.fromkeys([*ways, _in_float32(focus, hypothesis)])
    return min([lead, *(as_lead(focus, h) for h in others)], key=lambda lead: lead.share)


def _quantizing(hypothesis: Hypothesis, way: str) -> Hypothesis:
    return hypothesis.under(hypothesis.choices.choosing({_QUANTIZER: way}))


def _in_float32(focus: Focus, hypothesis: Hypothesis) -> Hypothesis:
    """An edit may bring choices of its own. Their second options are those of a fused kernel."""
    freedoms = focus.fit(hypothesis, rough=True).freedoms
    new = {n: own[1] for n, own in freedoms.items() if n not in focus.whole.freedoms and own[1:]}
    return hypothesis.under(hypothesis.choices.choosing(new)) if new else hypothesis


def as_lead(focus: Focus, hypothesis: Hypothesis) -> Lead:
    errors = focus.errors(hypothesis)
    share = distance(errors) / (focus.distance or 1.0)
    fits = errors.max(initial=0) <= 1 and not focus.yardstick.inside
    return Lead(
        share, hypothesis, fits or (share < 1 and is_clearly_less(focus.start_errors, errors))
    )


def is_clearly_less(before: Array, after: Array) -> bool:
    """Of two sets of errors: much less in all, or some mended and hardly any spoiled."""
    if after @ after < 0.4 * (before @ before):
        return True
    gains = np.log(np.maximum(before, 1) / np.maximum(after, 1))
    total, spoiled = gains.sum(), -gains[gains < 0].sum()
    return bool(
        total > 10 * spoiled + 2 or total > max(3.5 * np.sqrt(gains @ gains), gains.size / 2)
    )


def changes_nothing(focus: Focus, hypothesis: Hypothesis) -> bool:
    plain = focus.start.under(hypothesis.choices)
    pairs = zip(*(focus.fit(h, rough=True).comparisons for h in (hypothesis, plain)), strict=True)
    return all(
        ours.difference.tobytes() == theirs.difference.tobytes()
        and np.array_equal(ours.expected.slack, theirs.expected.slack)
        for ours, theirs in pairs
    )


def _moves_about_as_far(focus: Focus, hypothesis: Hypothesis) -> bool:
    """As the engine is off."""
    moved = distance(focus.between(hypothesis, focus.start))
    return focus.distance / 3 < moved < focus.distance + 1.5


def may_fit(focus: Focus, hypothesis: Hypothesis) -> bool:
    """Whether most of what it leaves is small enough to be rounding, under some choices."""
    left = np.median(focus.errors(hypothesis))
    if left <= 1 or any(edit.loose for edit in hypothesis.edits):
        return True
    # Where the result should be exactly zero, the allowance says nothing of the edit's rounding.
    if left < _NEARLY_MENDED * np.median(focus.start_errors) and focus.fit(hypothesis).inside:
        return True
    return bool(left <= _PLAY * (play_of(focus, hypothesis) + 1))


def under_best_choices(focus: Focus, hypothesis: Hypothesis, known: bool) -> Hypothesis | None:
    """`hypothesis`, under choices with which it fits the focus. None if there are none.

    One that is `known` from other methods is worth trying under all.
    """
    if focus.fit(hypothesis).inside:
        return hypothesis
    if not focus.fit(hypothesis).freedoms:
        return None
    is_promising = known or as_lead(focus, hypothesis).share < _MOST_MENDED
    ranked = closest_first(focus, hypothesis, exhaustive=is_promising)
    is_loose = hypothesis.edits[-1].loose
    # On a few coarse outputs many choices come equally close, so a known edit gets them all.
    finalists = ranked if known and not is_loose else ranked[:_FINALISTS]
    near = (h for h in finalists if h is finalists[0] or is_loose or focus.is_near(h))
    return next((h for h in near if focus.fit(h).inside), None)


def is_vague(fit: Fit, before: Fit) -> bool:
    """Whether its allowances alone cover most of what was wrong, so that fitting means nothing."""
    pairs = list(zip(before.comparisons, fit.comparisons, strict=True))
    covered = np.concatenate([(b.allowance >= abs(a.difference))[a.excess > 1] for a, b in pairs])
    # A tie or two that it brings don't make it so.
    wider = np.concatenate([(b.allowance > 1.5 * a.allowance).ravel() for a, b in pairs])
    return bool(covered.sum() > _VAGUE * covered.size and wider.sum() > covered.sum() + 2)
