"""What the HTML page knows of a report as a whole, with a short row for each result."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

from opgauge.diagnosis.cause import causes
from opgauge.report import audit_findings
from opgauge.report.arithmetic_costs import costs_of_passes
from opgauge.report.resolution import resolution_of_passes
from opgauge.report.topics import Topic, barely_checked, reason, topics
from opgauge.report.unsupported import reasons_by_message
from opgauge.results import Audit, Origin, Report, Result

# A hunt's finding may have neither a trigger nor a file, but its details start with its case.
_SHRUNK_CASE = re.compile(r"(^|\. )(Smallest|Seen with): ")


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))


def index(report: Report, strict: bool) -> dict[str, Any]:
    """page/model.js reads it."""
    engines, packages, subjects = _Numbering(), _Numbering(), _Numbering()
    unsupported = reasons_by_message(report.results)

    def subjects_of(result: Result) -> Iterator[int]:
        if result.verdict == "unsupported":
            yield subjects[Topic(result.verdict, unsupported[result.engine, result.message]), ""]
        else:
            yield from (subjects[t, "" if t.cause else reason(result)] for t in topics(result))

    rows = [
        [
            engines[result.engine],
            packages[result.package],
            result.method,
            result.verdict,
            list(subjects_of(result)),
            _tags(result, report, strict),
            result.profile.peak if result.profile else None,
        ]
        for result in report.results
    ]
    # An engine on which a hunt found nothing has no result.
    names = dict.fromkeys([*engines, *(tally.engine for tally in report.tallies)])
    return {
        "passed": report.passed(strict=strict),
        "strict": strict,
        "shard": next((f"{s.number} of {s.count}" for s in report.shards if report.partial), None),
        "gaps": report.gaps(),
        "barely_checked": barely_checked(report),
        "resolution": " ".join(resolution_of_passes(report.results)),
        "costs": costs_of_passes(report.results),
        "gone": report.gone,
        "unmatched": report.unmatched,
        "versions": report.versions,
        "layers": report.layers,
        "seed": None if report.seed is None else str(report.seed),  # too long for a script's number
        "tallies": report.tallies,
        "audits": [_audit(report, audit) for audit in report.audits],
        "engines": [{"name": name, "facts": report.engines.get(name, {})} for name in names],
        "packages": [
            {"name": name, **vars(report.packages.get(name, Origin(name, "")))} for name in packages
        ],
        "topics": [_topic(*subject) for subject in subjects],
        "rows": rows,
    }


def _audit(report: Report, audit: Audit) -> dict[str, Any]:
    """It names a result by its place in the report."""
    places = {result.key: place for place, result in enumerate(report.results)}
    results = audit_findings.results_of(report, audit)
    first, (judged, gaps) = audit_findings.first_faulty(results), audit_findings.coverage(results)
    findings = [
        {
            "title": audit_findings.title_of(own[0]),
            "effect": None if own[0].effect is None else audit_findings.effect_text(own[0].effect),
            "ids": [places[result.key] for result in own],
        }
        for own in audit_findings.folded(results)
    ]
    return {
        **vars(audit),
        "first": first and places[first.key],
        "lead": first and audit_findings.title_of(first),
        "findings": findings,
        "coverage": audit_findings.coverage_text(audit, judged, gaps),
        "gaps": gaps,
    }


def _tags(result: Result, report: Report, strict: bool) -> list[str]:
    change = result.before.change if result.before else None
    tags = {
        "failing": result.fails(strict=strict),
        "known": result.known,
        "fixed": result.expected is not None and not result.expected.met,
        "outgrown": result.outgrown is not None,
        str(change): change is not None,
        "hunted": bool(report.tallies) and _is_hunted(result),
    }
    return [tag for tag, holds in tags.items() if holds]


def _is_hunted(result: Result) -> bool:
    """A merged report may hold a hunt's results beside those of a check."""
    if result.verdict == "unsupported":
        return result.method == "*"  # an op of which no trial ran
    return bool(result.trigger or any(map(_SHRUNK_CASE.search, result.details[:1])))


def _topic(topic: Topic, why: str) -> dict[str, str | None]:
    """Failures without a cause are told apart by `why` they are known."""
    cause = causes().get(topic.cause or "")
    known = {"kind": cause.kind, "meaning": cause.meaning, "fix": cause.fix} if cause else {}
    return {**topic._asdict(), "reason": why, **known}
