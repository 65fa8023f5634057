"""What results have in common, and the words for it that every view shares."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from opgauge.judge.cause import causes
from opgauge.results import VERDICTS, Before, Element, Finding, Report, Result, Verdict

_SHAPE = re.compile(r"\[[\d,. ]+\]")  # errors that differ only in a shape are the same error


class Topic(NamedTuple):
    verdict: Verdict
    title: str
    cause: str | None = None


def topics(result: Result) -> Iterator[Topic]:
    """One for each of its causes, or else one for what is wrong with it. None for a pass."""
    faulty = any(finding.kind == "fault" for finding in result.causes)
    for finding in result.causes:
        verdict = "differs" if faulty and finding.kind == "convention" else result.verdict
        yield Topic(verdict, f"{finding.id} ({finding.kind})", finding.id)
    if result.causes or result.verdict == "pass":
        return
    if result.candidates:
        title = " or ".join(" with ".join(f.id for f in fit) for fit in result.candidates)
        title += ": these methods can't tell them apart"
    elif result.worst is None:  # an error, or a wrong shape
        first_line = result.message.partition("\n")[0]
        title = re.sub(r"^(wrong \w+|\w+ output):.*", r"\1", first_line)
        title = _SHAPE.sub("[...]", title) if result.verdict == "error" else title
    else:
        title = "unexplained" if result.rule == "bound" else "outside the ratio rule"
    yield Topic(result.verdict, title or "no reason given")


def headline(result: Result) -> str:
    return ", ".join(topic.title for topic in topics(result))


def reason(result: Result) -> str:
    """Why it is known, if that says more than its topic does."""
    said = " ".join(result.expected.reason.split()) if result.expected else ""
    return "" if said == headline(result) else said


def fix(cause: str) -> str | None:
    """None for a cause that only a later version, which wrote the results, knows."""
    known = causes().get(cause)
    return known.fix if known else None


def worst_element(element: Element) -> str:
    values = {
        "engine": element.engine,
        "reference": element.reference,
        "golden": element.golden,
        "precise": element.precise,
    }
    listed = ", ".join(f"{name} {value:.9g}" for name, value in values.items() if value is not None)
    return f"Worst at {list(element.index)} of {element.output}: {listed}."


def allowance(finding: Finding) -> str:
    return f"is allowed {finding.id}: it {finding.text}"


def state(verdict: str, cause_ids: tuple[str, ...]) -> str:
    return f"{verdict} ({', '.join(cause_ids)})" if cause_ids else verdict


def formerly(before: Before) -> str:
    return "not in the baseline" if before.verdict is None else state(before.verdict, before.causes)


def conclusion(report: Report, strict: bool) -> str:
    """The counts, and what else decides whether the run has passed."""
    counts = Counter(result.verdict for result in report.results)
    known = Counter(result.verdict for result in report.results if result.known)
    totals = [
        f"{counts[verdict]} {verdict}" + f" ({known[verdict]} known)" * bool(known[verdict])
        for verdict in VERDICTS
        if counts[verdict]
    ]
    rules = " and ".join(sorted({result.rule for result in report.results if result.rule}))
    parts = [(", ".join(totals) or "no method") + (f" ({rules} rule)" if rules else "")]
    if report.partial:
        parts += dict.fromkeys(f"shard {shard.number} of {shard.count}" for shard in report.shards)
    if report.passed() and not report.passed(strict=strict):
        parts.append("--strict is set")
    return "; ".join([*parts, *report.gaps()])
