"""Several runs as one report, and a report beside its baseline."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

from opgauge.errors import UsageError
from opgauge.report.error_size import growth
from opgauge.report.expectations import apply_expectations, read_expectations
from opgauge.report.json_file import read_json
from opgauge.results import Before, Report, Result

ReportOrPath: TypeAlias = Report | str | os.PathLike[str]


def merge(
    sources: ReportOrPath | Iterable[ReportOrPath],
    *,
    expect: str | os.PathLike[str] | None = None,
    baseline: ReportOrPath | None = None,
) -> Report:
    """One report from several, each a `Report` or the path of its JSON file.

    `expect` replaces the expectations that the runs were given. With a `baseline`, each result
    says what it was `before`, and only one that is worse, far larger or of another kind can fail.
    Two results for one engine and method must agree. The report does not pass if a shard is
    missing, or was cut from another selection.
    """
    listed = [sources] if isinstance(sources, Report | str | os.PathLike) else list(sources)
    if not listed:
        raise UsageError("no results were given")
    reports = [_load(source) for source in listed]
    names = [f"report {n}" if isinstance(s, Report) else str(s) for n, s in enumerate(listed, 1)]
    engines = dict.fromkeys(engine for report in reports for engine in report.engines)
    seeds = {report.seed for report in reports if report.tallies or report.trials is not None}
    merged = Report(
        _results(zip(names, reports, strict=True)),
        engines={e: _facts(report.engines.get(e, {}) for report in reports) for e in engines},
        packages={name: origin for r in reports for name, origin in r.packages.items()},
        versions=_facts(report.versions for report in reports),
        layers=tuple({(c.package, c.method): c for r in reports for c in r.layers}.values()),
        shards=tuple(dict.fromkeys(shard for report in reports for shard in report.shards)),
        seed=seeds.pop() if len(seeds) == 1 else None,  # no one seed repeats hunts that differ
        tallies=tuple(tally for report in reports for tally in report.tallies),
        audits=tuple({(a.engine, a.package): a for r in reports[::-1] for a in r.audits}.values()),
    )
    # `trials` marks a report whose results are all findings, so it is left out beside a check.
    if all(report.trials is not None for report in reports):
        merged = replace(merged, trials=sum(report.trials or 0 for report in reports))
    if not merged.results and not merged.gaps() and not merged.tallies:
        raise UsageError(f"there is no result in {', '.join(names)}")
    if expect is not None:
        merged = apply_expectations(merged, read_expectations(expect))
    return merged if baseline is None else _compare(merged, _load(baseline))


def _load(source: ReportOrPath) -> Report:
    return source if isinstance(source, Report) else read_json(source)


def _results(reports: Iterable[tuple[str, Report]]) -> tuple[Result, ...]:
    found: dict[tuple[str, str, str], tuple[str, Result]] = {}
    for name, report in reports:
        for result in report.results:
            if result.key not in found or found[result.key][1].left_out:
                found[result.key] = name, replace(result, before=None)
            home, first = found[result.key]
            agree = first.verdict == result.verdict and first.cause_ids == result.cause_ids
            if not agree and not result.left_out:
                raise UsageError(
                    f"{home} and {name} disagree on {result.package} {result.method} under "
                    f"{result.engine}; to compare two runs, give the older one as --baseline"
                )
    return tuple(result for _, result in found.values())


def _facts(descriptions: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Shards may have run on different machines, and then each is named."""
    values: dict[str, dict[str, None]] = {}
    for description in descriptions:
        for key, value in description.items():
            values.setdefault(key, {}).update(dict.fromkeys(value.split(" | ")))
    return {key: " | ".join(seen) for key, seen in values.items()}


def _before(old: Result | None, new: Result) -> Before:
    before = Before.of(old, new)
    if old is not None and old.verdict == new.verdict and (grown := growth(old, new)):
        return replace(before, change="worse", growth=grown)
    return before


def _compare(report: Report, baseline: Report) -> Report:
    old = {result.key: result for result in baseline.results}
    # Two hunts may well have no finding in common.
    if not baseline.tallies and old.keys().isdisjoint(result.key for result in report.results):
        theirs = ", ".join(dict.fromkeys(result.engine for result in baseline.results))
        raise UsageError(
            "the baseline has no engine, package and method in common with these results; "
            f"its engines are: {theirs or 'none'}"
        )
    results = [replace(r, before=_before(old.pop(r.key, None), r)) for r in report.results]
    return replace(report, results=tuple(results), gone=tuple(old))
