"""A report on one screen: failures first, each cause once, then the counts."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from opgauge.report.arithmetic_costs import costs_of_passes, costs_of_rules
from opgauge.report.audit_summary import summarize_audit
from opgauge.report.findings import Block, changes, findings
from opgauge.report.hunt_summary import summarize_hunt
from opgauge.report.resolution import resolution_of_passes
from opgauge.report.text import Line, plural, printable, some_of, table
from opgauge.report.topics import allowance, last_line
from opgauge.report.unsupported import reasons_by_message
from opgauge.results import VERDICTS, WORST_FIRST, Report, Result

_ALL = sys.maxsize
# How much of each part is shown whatever the screen, and the order in which the parts then grow.
_LEAST = {"new titles": 1, "new bodies": 1}
_GROWTH = (
    ("changed titles", 3),
    ("new titles", 6),
    ("known titles", 2),
    ("notes", 2),
    ("new bodies", 3),
    ("changed bodies", 3),
    ("new titles", _ALL),
    ("changed titles", _ALL),
    ("known titles", _ALL),
    ("engines", 1),
    ("notes", 4),
    ("known bodies", _ALL),
    ("new bodies", _ALL),
    ("changed bodies", _ALL),
    ("packages", 2),
    ("notes", 8),
)


def summarize(report: Report, strict: bool, screen: os.terminal_size | None) -> list[Line]:
    """What fits `screen`, and the first finding in any case; with None, everything."""
    if report.trials is not None:
        return summarize_hunt(report, strict, screen is None)
    if report.audits and all(result.op or result.method == "*" for result in report.results):
        return summarize_audit(report, strict, screen is None)
    summary = _Summary(report, strict, screen)
    if screen is None:
        return summary.lines(Counter({part: _ALL for part, _ in _GROWTH}))
    shown = Counter(_LEAST)
    for part, most in _GROWTH:
        while shown[part] < min(most, screen.lines):
            lines = summary.lines(more := shown + Counter([part]))
            if sum(-(-len(printable(x.text)) // screen.columns) or 1 for x in lines) > screen.lines:
                break
            shown = more
    return summary.lines(shown)


class _Summary:
    def __init__(self, report: Report, strict: bool, screen: os.terminal_size | None) -> None:
        everything, self._width = screen is None, screen.columns if screen else _ALL
        self._blocks = {
            "new": findings(report, strict, False, everything),
            "changed": changes(report, everything),
            "known": findings(report, strict, True, everything),
        }
        self._counts = [_counts(report.results, detail) for detail in range(3)]
        self._notes = _notes(report, strict)
        self._resolution = costs_of_passes(report.results) + resolution_of_passes(report.results)
        self._engines = [
            f"{engine}: " + ", ".join(f"{k} {v}" for k, v in facts.items() if k != "cpu_features")
            for engine, facts in report.engines.items()
        ]
        self._conclusion = last_line(report, strict)

    def lines(self, shown: Counter[str]) -> list[Line]:
        lines: list[Line] = []
        for part, blocks in self._blocks.items():
            lines += self._section(part, blocks, shown[f"{part} titles"], shown[f"{part} bodies"])
        lines += self._counts[min(shown["packages"], 2)]
        notes = self._notes[: shown["notes"]]
        lines += [Line(self._clip(text, suffix)) for text, suffix in notes]
        if hidden := len(self._notes) - len(notes):
            lines.append(Line(f"... and {plural(hidden, 'more note')}; see --verbose."))
        if shown["engines"]:
            lines += [Line(self._clip(text), "dim") for text in self._engines]
        lines += [Line(self._clip(text)) for text in self._resolution]
        return [*lines, self._conclusion]

    def _section(self, part: str, blocks: list[Block], titles: int, bodies: int) -> Iterator[Line]:
        for number, block in enumerate(blocks[:titles]):
            if number < bodies:
                yield from (block.title, *block.body, *([Line("")] if part == "new" else []))
            else:
                yield block.title._replace(text=self._clip(block.title.text))
        if hidden := blocks[titles:]:
            noun = {"new": "more finding", "changed": "more change", "known": "known finding"}[part]
            names = ", ".join(dict.fromkeys(block.name for block in hidden))
            yield Line(
                self._clip(f"... and {plural(len(hidden), noun)} ({names}", "); see --verbose.")
            )
        if blocks and (part != "new" or len(blocks) > min(titles, bodies)):
            yield Line("")

    def _clip(self, text: str, suffix: str = "") -> str:
        text, room = printable(text), max(self._width - len(suffix), 20)
        return (text if len(text) <= room else text[: room - 3] + "...") + suffix


def _notes(report: Report, strict: bool) -> list[tuple[str, str]]:
    """Each with a suffix that is never cut. The commonest of each kind come first."""
    kinds: list[Counter[str]] = [Counter() for _ in range(4)]
    allowed, declined, noted, caveats = kinds
    reasons = reasons_by_message(report.results)
    for r in report.results:
        allowed.update(f"{r.engine} {allowance(finding)}" for finding in r.allowed)
        if r.verdict == "unsupported" and not r.fails(strict=strict):
            declined[f"{r.engine} unsupported: {reasons[r.engine, r.message]}"] += 1
        if r.note:
            noted[f"{r.engine} notes: {r.note}"] += 1
        if r.verdict == "pass":
            caveats.update(f"{r.engine} passes with a caveat. {text}" for text in r.details)
        if r.fallback:
            caveats[f"{r.engine} was judged by the ratio rule: {r.fallback}"] += 1
    ranked = sorted(
        (rank, kind, text, f" ({plural(count, 'method')})")
        for kind, notes in enumerate(kinds)
        for rank, (text, count) in enumerate(notes.most_common())
    )
    unmatched = f"No method of this run matches {some_of(report.unmatched)}"
    first = [(unmatched, "")] * bool(report.unmatched) + costs_of_rules(report.results)
    return first + [note[2:] for note in ranked]


def _counts(results: Sequence[Result], detail: int) -> list[Line]:
    """By engine; at `detail` 1, packages with findings have rows of their own, and at 2 all do."""
    several = len({result.engine for result in results}) > 1
    notable = {r.key[:2] for r in results if r.verdict not in ("pass", "unsupported")}
    troubled = {engine for engine, _ in notable}
    rows: dict[tuple[str, ...], Counter[str]] = {}
    for result in results:
        label: tuple[str, ...] = (result.engine,)
        if detail == 2 or (detail == 1 and notable):
            rest = "the others" if result.engine in troubled else "all packages"
            package = result.package if detail == 2 or result.key[:2] in notable else rest
            label = (result.engine, package) if several else (package,)
        rows.setdefault(label, Counter())[result.verdict] += 1
    if not rows:
        return []
    failing_first = sorted(rows.items(), key=lambda row: [not row[1][v] for v in WORST_FIRST[:4]])
    cells = [[*label, *(counts[v] or "." for v in VERDICTS)] for label, counts in failing_first]
    header, *body = table([[*[""] * len(label), *VERDICTS], *cells], left=len(label))
    return [Line(header, "bold"), *map(Line, body)]
