"""One fault of an engine: from a failure to its smallest case, its trigger and its extent."""

import contextlib
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from opgauge import drafts
from opgauge.hunting.conditions import Condition
from opgauge.hunting.inquiry import Inquiry
from opgauge.hunting.parameters import Parameter
from opgauge.hunting.shrinking import Shrinker, nearest_pass
from opgauge.hunting.simplifying import simpler_values
from opgauge.hunting.space import Case
from opgauge.hunting.trigger import Trigger, TriggerSearch
from opgauge.hunting.trying import OutOfTime, Severity, Symptom, Tried
from opgauge.hunting.values import tensor_of

MOST_BRANCHES = 3  # more make no simple condition, and are not looked for
_WITNESSES, _TELLING_WORK = 3, 5000


@dataclass(eq=False)
class Bug:
    smallest: Tried
    symptom: Symptom  # with the highest severity that it accounts for
    trigger: Trigger | None = None
    reach: Sequence[Condition] = ()  # its trigger, or else what its failures have in common
    also_in: list[tuple[str, str]] = field(default_factory=list)  # other schemes and dtypes
    not_in: list[tuple[str, str]] = field(default_factory=list)
    nearest_pass: Tried | None = None
    witnesses: list[Tried] = field(default_factory=list)  # larger failures, to name the cause on
    repeats: bool = True  # whether the case fails each time that it is run
    absorbed: "list[Bug]" = field(default_factory=list)  # what later turned out to be this again
    branches: list[Trigger] = field(default_factory=list)  # other ways to trigger it
    complete: bool = False  # unless time ran out

    @property
    def core(self) -> list[Condition]:
        """What all the ways to trigger it have in common."""
        return [c for c in self.reach if all(c in branch.conditions for branch in self.branches)]

    def reaches(self, case: Case) -> bool:
        elsewhere = case.domain is not self.smallest.case.domain or case.flavour in self.not_in
        if elsewhere or not self.repeats:
            return False
        return case.meets(self.reach if len(self.branches) < MOST_BRANCHES else self.core)

    def accounts_for(self, tried: Tried) -> bool:
        theirs, ours = tried.symptom, self.symptom
        as_mild = theirs and theirs.kind == ours.kind and theirs.severity <= ours.severity
        if as_mild and self.reaches(tried.case):
            return True
        return any(other.accounts_for(tried) for other in self.absorbed)


def investigate(inquiry: Inquiry, failure: Tried, rng: random.Random) -> Bug:
    """As far as the time allows."""
    bug, shrinker = Bug(failure, inquiry.symptom), Shrinker(inquiry, failure)
    with contextlib.suppress(OutOfTime):
        try:
            shrinker.shrink()
            shrinker.settle_seed()
            if shrinker.best is failure:  # it may have needed what ran before it
                bug.repeats = bool(inquiry.fails(inquiry.run([failure.case])[0]))
            failures = _state_trigger(bug, inquiry, shrinker, rng) if bug.repeats else []
        finally:
            bug.smallest = shrinker.best
            bug.witnesses = _witnesses(bug, [failure, *filter(inquiry.fails, inquiry.history)])
        conditions = bug.trigger.conditions if bug.trigger else []
        if bug.repeats and (conditions or not bug.trigger):
            named = [name for condition in conditions for name in condition.names]
            bug.nearest_pass = nearest_pass(inquiry, bug.smallest.case, named)
        if bug.repeats:
            _find_extent(bug, inquiry, [bug.smallest, *failures[-2:]])
            for simpler in simpler_values(inquiry, bug.smallest, lambda c: c.meets(conditions)):
                bug.smallest = simpler
        bug.complete = True
    return bug


def _state_trigger(
    bug: Bug, inquiry: Inquiry, shrinker: Shrinker, rng: random.Random
) -> list[Tried]:
    """Returns failures that are inside it."""
    anchor = shrinker.best
    special = _special(anchor.case)
    search = TriggerSearch(inquiry, anchor, special, rng)
    try:
        bug.trigger = search.find()
    finally:
        bug.reach = search.in_common()
    if bug.trigger is None and search.fickle and not special and anchor.case.value_parameters:
        # Ordinary values may meet a condition by chance, as a short row is often all negative.
        by_values = TriggerSearch(inquiry, anchor, anchor.case.value_parameters, rng)
        bug.trigger = by_values.find()
        search = by_values if bug.trigger else search
    if bug.trigger:
        bug.reach = bug.trigger.conditions
    failures = [tried for tried in search.failures() if tried.case.meets(bug.reach)]
    severities = sorted(tried.symptom.severity for tried in failures if tried.symptom)
    usual = severities[len(severities) * 3 // 4]
    # What is gross with ordinary values spoils NaN and infinities too.
    worst = Severity.NOT_FINITE if bug.trigger and usual > Severity.SLIGHT else usual
    bug.symptom = inquiry.symptom._replace(severity=worst)
    for tried in failures:
        shrinker.consider(tried)
    if bug.trigger:
        shrinker.shrink(lambda case: case.meets(bug.reach))
    shrinker.settle_seed()
    return failures


def _witnesses(bug: Bug, failures: Sequence[Tried]) -> list[Tried]:
    """Large enough to rule out chance, and small enough to search quickly for a cause."""
    own = bug.smallest.case
    alike = (
        t for t in dict.fromkeys(failures) if t.case.flavour == own.flavour and t.case is not own
    )
    by_size = sorted(alike, key=lambda tried: abs(tried.case.work - _TELLING_WORK))
    return list(itertools.islice((t for t in by_size if t.case.meets(bug.reach)), _WITNESSES))


def _special(case: Case) -> list[Parameter]:
    """Both parameters of each tensor whose values are not ordinary."""
    unusual = {tensor_of(p) for p in case.value_parameters if case[p.name] != p.simplest}
    return [p for p in case.value_parameters if tensor_of(p) in unusual]


def _find_extent(bug: Bug, inquiry: Inquiry, failures: Sequence[Tried]) -> None:
    """Takes the failures to each other scheme and dtype."""
    own = bug.smallest.case
    for scheme, dtype in own.domain.flavours:
        if (scheme, dtype) == own.flavour:
            continue
        # There are many weight formats, so each of the others is tried in one dtype.
        if (
            drafts.schemes()[scheme].shortlisted
            and scheme != own["scheme"]
            and dtype != own["dtype"]
        ):
            continue
        moved = (t.case.changed({"scheme": scheme, "dtype": dtype}) for t in failures)
        cases = [case for case in moved if case and bug.reaches(case)]
        if inquiry.first(cases, inquiry.fails):
            bug.also_in.append((scheme, dtype))
        elif False in map(inquiry.fails, inquiry.run(cases)):
            bug.not_in.append((scheme, dtype))
