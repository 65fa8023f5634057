"""The end of an audit in the terminal: the first faulty node, each finding once, the coverage."""

from collections import Counter
from collections.abc import Iterator, Sequence

from opgauge.report import audit_findings
from opgauge.report.audit_findings import effect_text, title_of
from opgauge.report.findings import changes, further_lines
from opgauge.report.text import INDENT, Line, plural, some_of
from opgauge.report.topics import (
    allowance,
    conclusion,
    deed,
    fix,
    inputs_and_sizes,
    reason,
    worst_element,
)
from opgauge.results import Audit, Report, Result

_IN_FULL, _TITLES, _GAPS = 4, 12, 10  # how many findings, and how many reasons, without --verbose


def summarize_audit(report: Report, strict: bool, everything: bool) -> list[Line]:
    lines = [line for audit in report.audits for line in _audit(report, audit, everything)]
    lines += [line for block in changes(report, everything) for line in (block.title, *block.body)]
    if report.unmatched:
        lines.append(Line(f"No node of this audit matches {some_of(report.unmatched)}"))
    passed = report.passed(strict=strict)
    word, style = ("Passed", "bold green") if passed else ("Failed", "bold red")
    return [*lines, Line(f"{word}: {conclusion(report, strict)}", style)]


def _audit(report: Report, audit: Audit, everything: bool) -> Iterator[Line]:
    results = audit_findings.results_of(report, audit)
    if len(report.audits) > 1:
        yield Line(f"{audit.file} on {audit.engine}", "bold")
    if first := audit_findings.first_faulty(results):
        where = f"{_short(first)} ({first.op}, node {first.place:,} of {audit.nodes:,})"
        yield from (Line(f"First faulty node: {where}: {title_of(first)}", "bold red"), Line(""))
    findings = audit_findings.folded(results)
    for number, own in enumerate(findings if everything else findings[:_TITLES]):
        yield _title(own)
        if everything or ((number < _IN_FULL or first in own) and not own[0].known):
            yield from (Line(INDENT + text) for text in _body(own, everything) if text)
            yield Line("")
    if findings[_TITLES:] and not everything:
        yield Line(f"... and {plural(len(findings) - _TITLES, 'more finding')}; see --verbose.")
    yield from map(Line, audit.notes)
    yield from map(Line, _remarks(results))
    yield from _coverage(audit, results, everything)
    if len(report.audits) > 1:
        yield Line("")


def _remarks(results: Sequence[Result]) -> Iterator[str]:
    """What was allowed, and the caveats of the passes, each once with its count of nodes."""
    said = Counter(f"The engine {allowance(f)}." for result in results for f in result.allowed)
    said.update(text for result in results if result.verdict == "pass" for text in result.details)
    for sentence, count in said.items():
        yield f"In {plural(count, 'node')}, {sentence[:1].lower()}{sentence[1:]}"


def _short(result: Result) -> str:
    """The name of a group has all of its nodes'."""
    first, *rest = result.method.split(" + ")
    return f"{first} + ... + {rest[-1]}" if rest[2:] else result.method


def _title(own: Sequence[Result]) -> Line:
    first = own[0]
    text = f"{title_of(first)} in {plural(len(own), 'group' if ' + ' in first.method else 'node')}"
    text += f" of {first.op}" * bool(first.op)
    text += "" if first.effect is None else f": it {effect_text(first.effect)}"
    if first.known:
        return Line(f"KNOWN {first.verdict} {text}", "bold")
    return Line(f"{first.verdict.upper()} {text}", "bold red" if first.fails() else "bold yellow")


def _body(own: Sequence[Result], everything: bool) -> Iterator[str]:
    first, names = own[0], [result.method if everything else _short(result) for result in own]
    yield reason(first)
    yield from map(deed, first.causes)
    yield from (f"Fix: {advice}" for cause in first.causes if (advice := fix(cause.id)))
    yield f"Nodes: {some_of(names, len(names) if everything else 3)}" if own[1:] else ""
    summary, *rest = first.message.split("\n")
    yield f"In {names[0]}, {summary}{'' if summary.endswith('.') else '.'}"
    yield from further_lines(rest, everything)
    yield f"Inputs: {inputs}." if (inputs := inputs_and_sizes(first)) else ""
    yield worst_element(first.worst) if first.worst else ""
    yield from first.details
    yield f"It is larger than expected: {first.outgrown}." if first.outgrown else ""
    yield f"Note: {first.note}" if first.note else ""
    saved = [result.saved for result in own if result.saved]
    yield f"Saved as {some_of(saved, len(saved) if everything else 1)}" if saved else ""
    yield f"Rerun: {first.rerun}" if first.rerun and everything else ""


def _coverage(audit: Audit, results: Sequence[Result], everything: bool) -> Iterator[Line]:
    judged, gaps = audit_findings.coverage(results)
    text = audit_findings.coverage_text(audit, judged, gaps)
    yield Line(text + " Not judged:" * bool(gaps), "bold")
    by_reason: dict[str, list[str]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.reason, []).append(f"{gap.nodes:,} {gap.op}")
    shown = list(by_reason.items())[: None if everything else _GAPS]
    yield from (Line(f"{INDENT}{', '.join(ops)}: {why}") for why, ops in shown)
    if hidden := len(by_reason) - len(shown):
        yield Line(f"{INDENT}... and others for {plural(hidden, 'more reason')}; see --verbose.")
