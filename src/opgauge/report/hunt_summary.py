"""The end of a hunt in the terminal: each finding with its trigger, and then what was tried."""

from collections import Counter
from collections.abc import Iterator, Sequence

from opgauge.report.findings import changes, further_lines
from opgauge.report.text import INDENT, Line, some_of, table
from opgauge.report.topics import deed, fix, headline, last_line, reason, worst_element
from opgauge.results import WORST_FIRST, Origin, Report, Result, Tally

_FEW_OPS = 8  # up to so many get a row each


def summarize_hunt(report: Report, strict: bool, everything: bool) -> list[Line]:
    findings = [result for result in report.results if result.verdict != "unsupported"]
    findings.sort(key=lambda result: (result.known, WORST_FIRST.index(result.verdict)))
    lines = [line for result in findings for line in _finding(report, result, everything)]
    lines += [line for block in changes(report, everything) for line in (block.title, *block.body)]
    lines += _counts(report, everything) if report.tallies else []
    lines += map(Line, _skipped(report.tallies, everything))
    if report.unmatched:
        lines.append(Line(f"No finding of this hunt matches {some_of(report.unmatched)}"))
    return [*lines, last_line(report, strict)]


def _finding(report: Report, result: Result, everything: bool) -> Iterator[Line]:
    origin = report.packages.get(result.package, Origin(result.package, ""))
    several = len({tally.engine for tally in report.tallies}) > 1
    where = [*[result.engine] * several, origin.op, origin.scheme, result.method.rpartition("_")[2]]
    where = [result.engine] if result.left_out else where  # it stands for the rest of the hunt
    what = " with ".join(finding.id for finding in result.causes) or headline(result)
    title = " ".join([f"{' '.join(where)}: {what.rstrip('.')}.", *map(deed, result.causes)])
    if result.known:
        yield Line(f"KNOWN {result.verdict} {title}", "bold")
    else:
        style = "bold red" if result.fails() else "bold yellow"
        yield Line(f"{result.verdict.upper()} {title}", style)
    body = [reason(result), *result.details[:1]]
    if everything or not result.known:
        body += _particulars(result, everything)
    yield from (Line(INDENT + text) for text in body if text)
    if result.rerun and (everything or not result.known):
        yield Line(f"{INDENT}Rerun: {result.rerun}", "cyan")
    yield Line("")


def _particulars(result: Result, everything: bool) -> Iterator[str]:
    yield " ".join(result.details[1:])
    first, *rest = result.message.split("\n")
    yield first if first != headline(result) and (everything or not result.causes) else ""
    yield from further_lines(rest, everything)
    if result.worst:
        yield worst_element(result.worst)
    yield from (f"Fix: {advice}" for cause in result.causes if (advice := fix(cause.id)))
    yield f"It is larger than expected: {result.outgrown}." if result.outgrown else ""
    yield f"Note: {result.note}" if result.note else ""
    yield f"Saved as {result.saved}" if result.saved else ""


def _counts(report: Report, everything: bool) -> list[Line]:
    """A row for each op; of many, only for those with a failure."""
    several = len({tally.engine for tally in report.tallies}) > 1
    ops = {(tally.engine, tally.op) for tally in report.tallies}
    failing = {(tally.engine, tally.op) for tally in report.tallies if tally.failed}
    rows: dict[tuple[str, ...], Counter[str]] = {}
    for t in sorted(report.tallies, key=lambda t: (t.engine, t.op) not in failing):
        if everything:
            label = f"{t.op} {t.scheme}"
        elif len(ops) <= _FEW_OPS or (t.engine, t.op) in failing:
            label = t.op
        else:
            label = "the others" if failing else "all ops"
        counts = {"trials": t.trials, "failed": t.failed, "declined": t.skipped}
        rows.setdefault((*[t.engine] * several, label), Counter()).update(counts)
    names, left = ("trials", "failed", "declined"), 1 + several
    cells = [[*label, *(row[name] or "." for name in names)] for label, row in rows.items()]
    header, *body = table([[*[""] * left, *names], *cells], left)
    return [Line(header, "bold"), *map(Line, body)]


def _skipped(tallies: Sequence[Tally], everything: bool) -> Iterator[str]:
    for engine in dict.fromkeys(tally.engine for tally in tallies):
        own = [tally for tally in tallies if tally.engine == engine]
        ran = {tally.op for tally in own if tally.ran}
        if never := list(dict.fromkeys(tally.op for tally in own if tally.op not in ran)):
            yield f"{engine} ran no case of {some_of(never, len(never) if everything else 3)}."
        # Where nothing ran, the reason is what the user needs; else only that of opgauge's own.
        for tally in own:
            if tally.reason and (everything or tally.reason.startswith("opgauge ")):
                yield f"{engine} {tally.op} {tally.scheme} mostly skipped for: {tally.reason}"
        if own and not ran and not everything:
            yield f"It says: {own[0].reason}"
