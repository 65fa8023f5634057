"""Whether a newly shrunk failure is only a known bug again.

A bug's reach is never exact. In bf16 a small fault shows only now and then, and among tiny values
a slight error looks gross. Such failures get shrunk too, and must not be reported twice.
Two triggers become one, with an `or`, if they share a condition and a cause, or end in the same
exception.
"""

from collections.abc import Sequence
from typing import NamedTuple

from opgauge.hunting.bug import Bug
from opgauge.hunting.conditions import Condition
from opgauge.hunting.trying import Severity, without_figures
from opgauge.results import Result


class Diagnosed(NamedTuple):
    bug: Bug
    result: Result  # of its smallest case


def merged(new: Diagnosed, known: Sequence[Diagnosed]) -> bool:
    """Whether `new` is one of the `known` again, which then accounts for its failures too."""
    domain, kind = new.bug.smallest.case.domain, new.bug.symptom.kind
    for old in known:
        if old.bug.smallest.case.domain is domain and old.bug.symptom.kind == kind:
            is_branch = not (again := _repeats(new, old)) and _is_branch(new, old)
            if again or is_branch:
                old.bug.branches += [new.bug.trigger] if is_branch and new.bug.trigger else []
                # One without any condition would hide every later fault of its op.
                old.bug.absorbed += [new.bug] if new.bug.reach or new.bug.trigger else []
                return True
    return False


def _repeats(new: Diagnosed, old: Diagnosed) -> bool:
    ours, theirs = new.bug, old.bug
    causes = set(new.result.cause_ids), set(old.result.cause_ids)
    if causes[0] - causes[1] and (causes[1] or ours.trigger):
        return False
    # One cause is two faults only if each has a trigger, and not just other values set them apart.
    by_values = all(list(bug.reach) != _on_sizes(bug) for bug in (ours, theirs))
    apart = ours.trigger and theirs.trigger and not by_values
    if causes[0] and _cause_texts(new) == _cause_texts(old) and not apart:
        return True
    if _is_not_finite(ours) != _is_not_finite(theirs):
        return False
    if ours.trigger is None:
        return theirs.trigger is None or ours.smallest.case.meets(_on_sizes(theirs))
    if theirs.trigger is None:
        return False
    # With the same sizes, it is news only if each of the two needs values of its own.
    first, second = ({c.measure for c in b.reach if c not in _on_sizes(b)} for b in (ours, theirs))
    differ_in_values = first and second and first.isdisjoint(second)
    return _on_sizes(ours) == _on_sizes(theirs) and not differ_in_values


def _is_branch(new: Diagnosed, old: Diagnosed) -> bool:
    """As where a 1x1 kernel goes wrong with a stride, and also with padding."""
    case = new.bug.smallest.case
    if new.bug.symptom.names_its_place:
        return True
    alike = case.flavour == old.bug.smallest.case.flavour
    if not (alike and old.bug.trigger and _is_not_finite(new.bug) == _is_not_finite(old.bug)):
        return False
    shared = [condition for condition in old.bug.core if condition in new.bug.reach]
    if _cause_texts(new) == _cause_texts(old):
        return bool(shared)
    # Many a kernel has several faults for M == 1, so one without a name needs more in common.
    sizes = {size.name for size in case.sizes}
    both_named = _cause_texts(new) and _cause_texts(old)
    return not both_named and any(sizes.isdisjoint(c.names) for c in shared)


def _cause_texts(diagnosed: Diagnosed) -> set[str]:
    return {without_figures(cause.text) for cause in diagnosed.result.causes}


def _on_sizes(bug: Bug) -> list[Condition]:
    return [c for c in bug.reach if c.measure in bug.smallest.case.measures]


def _is_not_finite(bug: Bug) -> bool:
    return bug.smallest.symptom is not None and bug.smallest.symptom.severity == Severity.NOT_FINITE
