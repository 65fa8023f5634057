"""Writing an expectation file from a run, or bringing one up to date."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from opgauge.files import atomic_write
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


def write_expect(report: Report, path: str | os.PathLike[str]) -> None:
    """Write an entry for every result that is not a pass.

    A file that exists keeps its comments, globs and reasons, and what it says of methods that the
    run did not check. A method that it lists by name is dropped once the entry is untrue of it.
    """
    target = Path(path)
    text = read_text(target) if target.is_file() else ""
    old = read_expectations(target) if text.strip() else []
    document = tomlkit.parse(text if text.strip() else _NEW_FILE)
    _drop_untrue(document.get(TABLE, []), old, report.results)
    marked = apply_expectations(report, old).results
    entries = list(_entries([r for r in marked if r.verdict != "pass" and r.expected is None]))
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


def _drop_untrue(tables: Any, entries: Sequence[Expectation], results: Sequence[Result]) -> None:
    by_name = {tuple(map(_literal, result.key)): result for result in results}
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


def _entries(results: Sequence[Result]) -> Iterator[dict[str, Any]]:
    groups: dict[tuple[str, str, int, tuple[str, ...], str], list[str]] = {}
    for r in results:
        key = r.engine, r.package, WORST_FIRST.index(r.verdict), r.cause_ids, _reason(r)
        groups.setdefault(key, []).append(_literal(r.method))
    for (engine, package, rank, ids, reason), methods in sorted(groups.items()):
        verdict, names = WORST_FIRST[rank], tomlkit.array()
        names.extend(sorted(methods))
        yield {
            "engine": _literal(engine),
            "package": _literal(package),
            "verdict": verdict,
            **({"causes": list(ids)} if verdict in ("fail", "differs") else {}),
            "reason": printable(reason),
            "method": names.multiline(len(methods) > 2),
        }


def _reason(result: Result) -> str:
    texts = ", and ".join(finding.text + in_node(finding) for finding in result.causes)
    return f"It {texts}." if texts else headline(result)
