"""A bug in words: the name of its method, and the sentences of its result."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from opgauge.hunting.bug import MOST_BRANCHES, Bug
from opgauge.hunting.conditions import spelled
from opgauge.hunting.space import Case
from opgauge.package.dtypes import describe
from opgauge.results import Result

_LONGEST_NAME = 48


def sizes_of(bug: Bug) -> dict[str, int]:
    """A batch or the like is left out if it is 1, unless the trigger speaks of it."""
    case = bug.smallest.case
    named = {name for c in (bug.trigger.conditions if bug.trigger else ()) for name in c.names}
    shown = (s.name for s in case.sizes if not s.minor or case[s.name] != 1 or s.name in named)
    return {name: case[name] for name in shown}


def attributes_of(case: Case) -> dict[str, Any]:
    """Those that are not at their simplest, and the kinds of values that are not ordinary."""
    others = (*case.attributes, *case.value_parameters)
    return {p.name: case[p.name] for p in others if case[p.name] != p.simplest}


def trigger_of(bug: Bug) -> str | None:
    if not (bug.trigger and bug.trigger.conditions) or len(bug.branches) >= MOST_BRANCHES:
        return None
    if not bug.branches:
        return spelled(bug.trigger.conditions)
    ways = ([c for c in t.conditions if c not in bug.core] for t in (bug.trigger, *bug.branches))
    either = [spelled(way) for way in ways]
    if not all(either):
        return spelled(bug.core) or None
    return f"{spelled(bug.core)} and ({' or '.join(either)})" if bug.core else " or ".join(either)


def name_of(bug: Bug) -> str:
    """Such as `m1_n17_k32_bias`. It depends on the case alone, so an expectation can name it."""
    settings = sizes_of(bug) | attributes_of(bug.smallest.case)
    words = (
        name if value is True else f"{name}{'_' * (type(value) is not int)}{value}"
        for name, value in settings.items()
    )
    name = re.sub(
        r"[^a-z0-9]+", "_", "_".join(words).lower().replace("_values", "").replace("-", "m")
    )
    if len(name) > _LONGEST_NAME:
        start = name[: _LONGEST_NAME - 5].rpartition("_")[0]
        name = f"{start}_{zlib.crc32(name.encode()) % 65536:04x}"
    return name


def described(bug: Bug, result: Result) -> Result:
    """The judge's result for its smallest case, with all that the hunt knows."""
    case = bug.smallest.case
    return replace(
        result,
        inputs=tuple(describe(x.dtype, x.shape) for x in case.build("case")[0].inputs),
        sizes=sizes_of(bug),
        attributes=attributes_of(case),
        trigger=trigger_of(bug),
        details=(*_story(bug), *result.details),
    )


def _story(bug: Bug) -> Iterator[str]:
    """The first line has what matters most: the trigger and the smallest case."""
    case, trigger, when = bug.smallest.case, trigger_of(bug), ""
    if trigger:
        when = f"Fails when {trigger}. "
    elif bug.branches and bug.core:
        when = f"Fails on some of the cases with {spelled(bug.core)}. "
    elif bug.trigger and not bug.trigger.conditions:
        when = "Fails on every case tried. "
    smallest = _listed(sizes_of(bug) | attributes_of(case))
    if bug.nearest_pass:
        other = bug.nearest_pass.case.settings
        smallest += f"; with {_listed({n: x for n, x in other.items() if x != case[n]})} it passes"
    yield f"{when}{'Smallest' if bug.repeats else 'Seen with'}: {smallest}."
    if trigger and bug.trigger:
        inside = sum(way.inside for way in (bug.trigger, *bug.branches))
        yield f"Confirmed on {inside} fresh cases inside, {bug.trigger.outside} outside."
    if extent := " ".join(_extent(bug)):
        yield extent
    if not bug.repeats:
        yield "It passed when it was run again: suspect state, a race or uninitialized memory."
    if not bug.complete:
        yield "The hunt ended too soon for it; a longer one may find a smaller case and say more."


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def _extent(bug: Bug) -> Iterator[str]:
    if bug.also_in and not bug.not_in:
        yield "It also fails in every other scheme and dtype that was tried."
    elif bug.also_in:
        yield f"It also fails in {_flavours(bug.also_in)}, but not in the other {len(bug.not_in)}."
    elif bug.not_in:
        yield "It passes in the other schemes and dtypes that were tried."


def _flavours(flavours: Sequence[tuple[str, str]]) -> str:
    schemes = dict.fromkeys(scheme for scheme, _ in flavours)
    return ", ".join(f"{s} {'/'.join(d for own, d in flavours if own == s)}" for s in schemes)
