"""What results have in common, and the words for it that every view shares."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from opgauge.diagnosis.cause import causes
from opgauge.report.text import Line, plural
from opgauge.results import VERDICTS, Before, Element, Finding, Report, Result, Verdict

_SHAPE = re.compile(r"\[[\d,. ]+\]")  # errors that differ only in a shape are the same error
# One title for all, since their messages differ in figures and would each make a finding.
_INCONCLUSIVE = "the data can't tell right from wrong"


class Topic(NamedTuple):
    verdict: Verdict
    title: str
    cause: str | None = None
    node: str | None = None  # the same cause in another node is another topic


def topics(result: Result) -> Iterator[Topic]:
    """One for each of its causes, or else one for what is wrong with it. None for a pass."""
    if result.verdict == "inconclusive":
        yield Topic(result.verdict, _INCONCLUSIVE)
        return
    faulty = any(finding.kind == "fault" for finding in result.causes)
    for finding in result.causes:
        verdict = "differs" if faulty and finding.kind == "convention" else result.verdict
        title = f"{finding.id} ({finding.kind}){in_node(finding)}"
        yield Topic(verdict, title, finding.id, finding.node)
    if result.causes or result.verdict == "pass":
        return
    if result.candidates:
        fits = (" with ".join(f.id + in_node(f) for f in fit) for fit in result.candidates)
        title = " or ".join(fits)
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


def verdict_line(result: Result) -> str:
    why = result.message.partition("\n")[0] if result.verdict == "inconclusive" else ""
    return f"{result.verdict}: {why or headline(result)}"


def in_node(finding: Finding) -> str:
    return f" in node {finding.node}" if finding.node else ""


def deed(finding: Finding) -> str:
    """What the engine does, as a sentence."""
    return f"In node {finding.node}, it {finding.text}." if finding.node else f"It {finding.text}."


def reason(result: Result) -> str:
    """Why it is known, if that says more than its topic does."""
    said = " ".join(result.expected.reason.split()) if result.expected else ""
    return "" if said == headline(result) else said


def fix(cause: str) -> str | None:
    """None for a cause that only a later version, which wrote the results, knows."""
    known = causes().get(cause)
    return known.fix if known else None


def inputs_and_sizes(result: Result) -> str:
    """Such as "f32[1, 2048]; M = 1, N = 512, K = 2048". Empty if neither is known."""
    sizes = ", ".join(f"{name} = {size}" for name, size in result.sizes.items())
    return "; ".join(filter(None, [", ".join(result.inputs), sizes]))


def worst_element(element: Element) -> str:
    values = {
        "engine": element.engine,
        "reference": element.reference,
        "golden": element.golden,
        "precise": element.precise,
    }
    listed = ", ".join(f"{name} {value:.9g}" for name, value in values.items() if value is not None)
    place = f"{list(element.index)} of {element.output}"
    if element.inputs:
        place += ", where the inputs are " if element.inputs[1:] else ", where the input is "
        place += " and ".join(f"{value:.9g}" for value in element.inputs)
    return f"Worst at {place}: {listed}."


def allowance(finding: Finding) -> str:
    return f"is allowed {finding.id}{in_node(finding)}: it {finding.text}"


def state(verdict: str, cause_ids: tuple[str, ...]) -> str:
    return f"{verdict} ({', '.join(cause_ids)})" if cause_ids else verdict


def formerly(before: Before) -> str:
    return "not in the baseline" if before.verdict is None else state(before.verdict, before.causes)


def last_line(report: Report, strict: bool) -> Line:
    """The one line that a hurried reader sees."""
    if not report.passed(strict=strict):
        return Line(f"Failed: {conclusion(report, strict)}", "bold red")
    if little := " and ".join(barely_checked(report)):
        return Line(f"Passed: {conclusion(report, strict)}; but {little}", "bold yellow")
    return Line(f"Passed: {conclusion(report, strict)}", "bold green")


def barely_checked(report: Report) -> list[str]:
    """For each engine that ran fewer than half of its methods or trials, how few."""
    asked, ran = Counter[str](), Counter[str]()
    for tally in report.tallies:
        asked[tally.engine] += tally.trials
        ran[tally.engine] += tally.trials - tally.skipped
    for result in report.results if report.trials is None else ():
        asked[result.engine] += 1
        ran[result.engine] += result.verdict != "unsupported"
    noun = "method" if report.trials is None else "trial"
    return [
        f"{engine if len(asked) > 1 else 'the engine'} was checked on only "
        f"{ran[engine]} of {plural(count, noun)}"
        for engine, count in asked.items()
        if 2 * ran[engine] < count
    ]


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
    if report.trials is not None:
        seed = "" if report.seed is None else f" (seed {report.seed})"
        found = ", ".join(totals) or "no finding"
        parts = [f"{found} in {report.trials:,} trial{'s' * (report.trials != 1)}{seed}"]
    if left_out := sum(result.left_out for result in report.results):
        methods = f"{plural(left_out, 'method')} left out"
        parts.append("cut short" + f", with {methods}" * (report.trials is None))
    if report.partial:
        parts += dict.fromkeys(f"shard {shard.number} of {shard.count}" for shard in report.shards)
    if report.passed() and not report.passed(strict=strict):
        parts.append("--strict is set")
    return "; ".join([*parts, *report.gaps()])
