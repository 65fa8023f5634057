"""Writing an expectation file from a run, or bringing one up to date."""

import glob
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import tomlkit

from opgauge.files import atomic_write
from opgauge.report.error_size import Ceiling, Measure, key_of, with_headroom
from opgauge.report.expectations import (
    TABLE,
    VERSION,
    Expectation,
    apply_expectations,
    read_expectations,
    read_text,
)
from opgauge.report.text import printable
from opgauge.report.topics import headline, in_node
from opgauge.results import WORST_FIRST, Report, Result

_NEW_FILE = f"""\
# Known verdicts, for opgauge --expect. Names may be globs, and a reason is yours to rewrite.
version = {VERSION}
"""
# tomlkit takes the comment above a table for the end of the table before, and would delete it with
# that one. So a table is emptied and marked, and then its header is cut out of the text.
_DROPPED = "dropped by opgauge"
_DROPPED_TABLE = rf"(?m)^.*# {_DROPPED}\n+"
_SPREAD = 5  # how many times larger one error of an entry may be than another


def write_expect(report: Report, path: str | os.PathLike[str]) -> None:
    """Write an entry for every result that is not a pass.

    A file that exists keeps its comments, globs and reasons, and what it says of methods that the
    run did not check. A method that it lists by name is dropped once the entry is untrue of it.
    Methods that were left out of a run that was cut short count as not checked.
    A failure gets a ceiling on its size, and one that has outgrown its ceiling gets a new one.
    Ceilings are never lowered, nor added to an entry that has none: delete it to have it anew.
    """
    target = Path(path)
    report = replace(report, results=tuple(r for r in report.results if not r.left_out))
    text = read_text(target) if target.is_file() else ""
    old = read_expectations(target) if text.strip() else []
    document = tomlkit.parse(text if text.strip() else _NEW_FILE)
    by_name = {tuple(map(_literal, result.key)): result for result in report.results}
    old = _raise_ceilings(document.get(TABLE, []), old, by_name)
    _drop_untrue(document.get(TABLE, []), old, by_name)
    marked = apply_expectations(report, old).results
    new = [r for r in marked if r.verdict != "pass" and r.expected is None]
    entries = list(_entries(new, old))
    if isinstance(document.get(TABLE), tomlkit.items.Array):  # written as inline tables
        document[TABLE].extend(entries)
        entries = []
    kept = re.sub(_DROPPED_TABLE, "", document.as_string())
    parts = [kept, *(tomlkit.dumps({TABLE: [entry]}) for entry in entries)]
    with atomic_write(target) as stream:
        stream.write(("\n\n".join(part.strip() for part in parts) + "\n").encode())


def _literal(name: str) -> str:
    """A glob for just this name, or as nearly as a TOML file can say it."""
    return "".join(c if c.isprintable() else "?" for c in glob.escape(name))


def _raise_ceilings(
    tables: Any, entries: Sequence[Expectation], by_name: Mapping[tuple[str, ...], Result]
) -> list[Expectation]:
    """Where all that an entry lists has outgrown it. Edited in place, it keeps its comments."""
    updated = []
    for table, entry in zip(tables, entries, strict=True):
        listed = [by_name.get(name) for name in product(*entry.globs)]
        grown = [r for r in listed if r and entry.has_kind_of(r) and entry.ceiling.breach(r)]
        if len(grown) == len(listed):
            limits = dict(entry.ceiling.limits)
            for name, most in Ceiling.over(grown).limits.items():
                # A limit that was taken out stays out; but without `not_finite`, that one is 0.
                if most > limits.get(name, 0 if name == "not_finite" else math.inf):
                    limits[name], table[key_of(name)] = most, _number(most)
            entry = replace(entry, ceiling=Ceiling(limits))
        updated.append(entry)
    return updated


def _drop_untrue(
    tables: Any, entries: Sequence[Expectation], by_name: Mapping[tuple[str, ...], Result]
) -> None:
    for number, entry in reversed(list(enumerate(entries))):
        engines, packages, methods = entry.globs
        untrue = [
            position
            for position, method in enumerate(methods)
            if all(
                (result := by_name.get((engine, package, method))) and not entry.describes(result)
                for engine in engines
                for package in packages
            )
        ]
        if entry.sometimes or not untrue:
            continue
        if len(untrue) < len(methods):
            for position in reversed(untrue):
                del tables[number]["method"][position]
        elif isinstance(tables, tomlkit.items.Array):
            del tables[number]
        else:
            for key in list(tables[number]):
                del tables[number][key]
            tables[number].comment(_DROPPED)


def _entries(results: Sequence[Result], old: Sequence[Expectation]) -> Iterator[dict[str, Any]]:
    groups: dict[tuple[str, str, int, tuple[str, ...], str], list[Result]] = {}
    for r in results:
        key = r.engine, r.package, WORST_FIRST.index(r.verdict), r.cause_ids, _reason(r, old)
        groups.setdefault(key, []).append(r)
    for (engine, package, rank, ids, reason), group in sorted(groups.items()):
        verdict = WORST_FIRST[rank]
        has_size = verdict in ("fail", "differs")
        for alike in _of_like_size(group) if has_size else [group]:
            limits = Ceiling.over(alike).limits if has_size else {}
            names = tomlkit.array()
            names.extend(sorted(_literal(result.method) for result in alike))
            yield {
                "engine": _literal(engine),
                "package": _literal(package),
                "verdict": verdict,
                **({"causes": list(ids)} if has_size else {}),
                # Any other limit implies that of 0 on `not_finite`.
                **{
                    key_of(n): _number(most)
                    for n, most in limits.items()
                    if most or len(limits) < 2
                },
                "reason": printable(reason),
                "method": names.multiline(len(alike) > 2),
            }


def _of_like_size(results: Sequence[Result]) -> list[list[Result]]:
    """Under one ceiling, a small error could grow as large as its neighbour's unnoticed."""
    groups: list[tuple[dict[Measure, tuple[float, float]], list[Result]]] = []
    for result in sorted(results, key=lambda result: result.method):
        own = with_headroom(result)
        for spans, members in groups:  # for each measure, the least and the most of the members
            if spans.keys() != own.keys():
                continue
            wider = {n: (min(low, own[n]), max(high, own[n])) for n, (low, high) in spans.items()}
            if all(high <= _SPREAD * low for low, high in wider.values()):
                spans.update(wider)
                members.append(result)
                break
        else:
            groups.append(({name: (size, size) for name, size in own.items()}, [result]))
    return [members for _, members in groups]


def _number(value: float) -> Any:
    """As a person would write it: 300 and 2e+07, not 300.0 and 20000000.0."""
    return tomlkit.value(f"{value:g}")


def _reason(result: Result, old: Sequence[Expectation]) -> str:
    """A failure that has only grown keeps the reason that it was given."""
    for entry in old if result.outgrown else ():
        if entry.reason and entry.names(result) and entry.has_kind_of(result):
            return entry.reason
    texts = ", and ".join(finding.text + in_node(finding) for finding in result.causes)
    return f"It {texts}." if texts else headline(result)
