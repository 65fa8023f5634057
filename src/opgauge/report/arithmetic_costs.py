"""Words for what a declared arithmetic costs in accuracy."""

import statistics
from collections.abc import Iterator, Sequence

from opgauge.report.text import plural
from opgauge.results import Result


def _named(name: str) -> str:
    return f"The arithmetic {name}" if name else "What is allowed"


def _of_engine(engine: str, name: str) -> str:
    """A built-in engine's arithmetic has that engine's name, which is said only once."""
    if name == engine:
        return f"{engine}'s own arithmetic"
    return f"On {engine}, the arithmetic {name}" if name else f"On {engine}, what is allowed"


def _decibels(cost: float) -> str:
    return f"{round(cost)} dB"


def _costed(results: Sequence[Result]) -> Iterator[tuple[Result, str, tuple[str, ...], float]]:
    for result in results:
        if (use := result.arithmetic) and use.followed and use.cost_db is not None:
            allowed = (f"allowed {finding.id}" for finding in result.allowed)
            yield result, use.name, (*use.rules, *allowed), use.cost_db


def costs_of_passes(results: Sequence[Result]) -> list[str]:
    """A sentence for each engine and arithmetic."""
    groups: dict[tuple[str, str], list[tuple[float, Result]]] = {}
    for result, name, _, cost in _costed(results):
        groups.setdefault((result.engine, name), []).append((cost, result))
    several, lines = len({result.engine for result in results}) > 1, []
    for (engine, name), costs in groups.items():
        most, result = max(costs, key=lambda pair: pair[0])
        median = statistics.median(cost for cost, _ in costs)
        subject = _of_engine(engine, name) if several else _named(name)
        lines.append(
            f"{subject} costs accuracy: median {_decibels(median)}, "
            f"most {_decibels(most)} ({result.package} {result.method})."
        )
    return lines


def costs_of_rules(results: Sequence[Result]) -> list[tuple[str, str]]:
    """For the rules that hold together: their words, and then what they cost. Dearest first."""
    groups: dict[str, list[float]] = {}
    for result, _, rules, cost in _costed(results):
        if result.arithmetic and result.arithmetic.rules:  # an allowed cause has its own note
            groups.setdefault(f"{result.engine}, {' | '.join(rules)}", []).append(cost)
    ranked = sorted(groups.items(), key=lambda group: -statistics.median(group[1]))
    notes = [
        (text, f" (costs {_decibels(statistics.median(own))}; {plural(len(own), 'method')})")
        for text, own in ranked
    ]
    unfollowed = [
        r for r in results if r.verdict == "pass" and r.arithmetic and not r.arithmetic.followed
    ]
    for engine in dict.fromkeys(result.engine for result in unfollowed):
        count = plural(sum(result.engine == engine for result in unfollowed), "method")
        notes.append((f"{engine} computes as recorded, and not as declared", f" ({count})"))
    return notes


def rules_of(result: Result) -> list[str]:
    """What a method was held to."""
    use = result.arithmetic
    return [f"{_named(use.name)} says of {rule}." for rule in use.rules] if use else []
