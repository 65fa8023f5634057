"""Known verdicts: reading an expectation file, and marking the results it speaks of.

A result is known, even under `--strict`, if an entry has its verdict and all its causes and it is
within the entry's ceiling. Otherwise it counts as if there were no entry. A key that is left out
matches anything, and an entry that names no method of the run gets a note.
"""

import fnmatch
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from opgauge.diagnosis.cause import causes
from opgauge.errors import UsageError, unknown_name
from opgauge.report.error_size import CEILING_KEYS, Ceiling
from opgauge.results import VERDICTS, Expected, Report, Result

VERSION = 1
TABLE = "expect"
NAMES = ("engine", "package", "method")
_KEYS = (*NAMES, "verdict", "causes", "reason", "sometimes", *CEILING_KEYS)
_NUMBER = "a plain number, such as 0.004 or 4e-3"
_HEADER = re.compile(rf"\s*\[\[\s*[\"']?{TABLE}[\"']?\s*\]\]")


@dataclass(frozen=True)
class Expectation:
    globs: tuple[tuple[str, ...], ...]  # for each of NAMES
    verdicts: tuple[str, ...]
    causes: tuple[str, ...] | None  # None for any
    reason: str
    sometimes: bool  # not every method it names, or not on every machine
    place: str
    ceiling: Ceiling

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        return [re.compile("|".join(map(fnmatch.translate, globs))) for globs in self.globs]

    def names(self, result: Result) -> bool:
        engine, package, method = self._patterns
        return bool(
            package.match(result.package)
            and engine.match(result.engine)
            and method.match(result.method)
        )

    def describes(self, result: Result) -> bool:
        return self.has_kind_of(result) and not self.ceiling.breach(result)

    def has_kind_of(self, result: Result) -> bool:
        """Whether it has the result's verdict and causes, whatever the size of the error."""
        causes_fit = self.causes is None or result.explained_by(self.causes)
        return result.verdict in self.verdicts and causes_fit


def apply_expectations(report: Report, expectations: Sequence[Expectation]) -> Report:
    results, used = [], set[str]()
    for result in report.results:
        naming = [entry for entry in expectations if entry.names(result)]
        used.update(entry.place for entry in naming)
        met = result.verdict != "pass"
        entries = (e for e in naming if (e.describes(result) if met else not e.sometimes))
        entry = next(entries, None)
        expected = None if entry is None else Expected(met, entry.reason, entry.place)
        outgrown = next((e for e in naming if entry is None and e.has_kind_of(result)), None)
        breach = f"{outgrown.ceiling.breach(result)} ({outgrown.place})" if outgrown else None
        results.append(replace(result, expected=expected, outgrown=breach))
    unmatched = [] if report.partial else [e.place for e in expectations if e.place not in used]
    return replace(report, results=tuple(results), unmatched=tuple(unmatched))


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {str(error.strerror).lower()}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from error


def read_expectations(path: str | os.PathLike[str]) -> list[Expectation]:
    """Raises UsageError, with the file and line, for any slip."""
    return _Reader(str(path), read_text(path)).read()


class _Reader:
    def __init__(self, path: str, text: str) -> None:
        self._path, self._text, self._lines = path, text, text.split("\n")
        self._headers = [n for n, line in enumerate(self._lines) if _HEADER.match(line)]

    def read(self) -> list[Expectation]:
        content = self._parse()
        if (version := content.pop("version", VERSION)) != VERSION:
            problem = f"it has version {version!r}, and this opgauge reads only version = {VERSION}"
            raise self._slip(problem, 0, "version")
        entries = content.pop(TABLE, [])
        for key in content:
            misplaced = f"{key!r} must come after a line [[{TABLE}]]"
            problem = (
                misplaced if key in _KEYS else str(unknown_name("key", key, (TABLE, "version")))
            )
            raise self._slip(problem, 0, key)
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise self._slip(f"start each entry with [[{TABLE}]], in double brackets", 0, TABLE)
        if len(self._headers) != len(entries):  # inline tables: the array's line stands for all
            self._headers = [self._find(0, TABLE)] * len(entries)
        return [self._entry(*pair) for pair in zip(entries, self._headers, strict=True)]

    def _parse(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            problem, _, where = str(error).rpartition(" (at ")
            last = self._text.rstrip().count("\n") + 1
            line, *column = map(int, re.findall(r"\d+", where) or [last])
            shown = self._lines[line - 1].strip(" \t")[:80]
            if not shown.replace("\t", "").isprintable():
                problem, shown = "this line holds an invisible character", ascii(shown)
            elif problem == "Cannot overwrite a value":
                problem = f"this key is given twice; does a line [[{TABLE}]] belong above it?"
            elif shown.partition("=")[0].strip() in CEILING_KEYS:
                problem = f"a ceiling is {_NUMBER}"
            elif problem == "Invalid value":
                problem = 'invalid value; text needs "straight quotes"'
            place = ":".join(map(str, [self._path, line, *column]))
            raise UsageError(f"{place}: {problem}: {shown}") from error
        except RecursionError as error:
            raise UsageError(f"{self._path}: its brackets are nested too deeply") from error

    def _entry(self, entry: dict[str, Any], start: int) -> Expectation:
        for key in entry:
            if key not in _KEYS:
                raise self._slip(str(unknown_name("key", key, _KEYS)), start, key)
        if "verdict" not in entry:
            raise self._slip('this entry needs a verdict, such as verdict = "fail"', start, TABLE)
        for key, kind, wanted in ("reason", str, "text"), ("sometimes", bool, "true or false"):
            if not isinstance(entry.get(key, kind()), kind):
                raise self._slip(f"{key} must be {wanted}, not {entry[key]!r}", start, key)
        verdicts = self._words(entry, "verdict", start, VERDICTS)
        if "pass" in verdicts:
            problem = "a pass needs no entry; for one that passes at times, set sometimes = true"
            raise self._slip(problem, start, "verdict")
        return Expectation(
            tuple(self._words(entry, key, start) if key in entry else ("*",) for key in NAMES),
            verdicts,
            self._words(entry, "causes", start, tuple(causes())) if "causes" in entry else None,
            entry.get("reason", ""),
            entry.get("sometimes", False),
            f"{self._path}:{start + 1}",
            self._ceiling(entry, start, verdicts),
        )

    def _ceiling(self, entry: dict[str, Any], start: int, verdicts: Sequence[str]) -> Ceiling:
        given = {key: entry[key] for key in CEILING_KEYS if key in entry}
        for key, value in given.items():
            if type(value) not in (int, float):  # isinstance would take true for 1
                problem = f"must be {_NUMBER}, with no quotes, not {value!r}"
            elif not value >= 0:
                problem = f"must be 0 or more, not {value}"
            elif key == "max_not_finite" and value > 1:
                problem = f"is a share of the outputs, from 0 to 1, not {value}"
            elif {"fail", "differs"}.isdisjoint(verdicts):
                problem = "has no effect here: only 'fail' and 'differs' have a size"
            else:
                continue
            raise self._slip(f"{key} {problem}", start, key)
        return Ceiling({CEILING_KEYS[key]: value for key, value in given.items()})

    def _words(
        self, entry: dict[str, Any], key: str, start: int, known: Sequence[str] = ()
    ) -> tuple[str, ...]:
        words = entry[key] if isinstance(entry[key], list) else [entry[key]]
        if not all(isinstance(word, str) and word for word in words):
            problem = f"{key} must be a name in quotes or a list of them, not {entry[key]!r}"
            raise self._slip(problem, start, key)
        if not words and key != "causes":
            raise self._slip(f"the list for {key} is empty", start, key)
        for word in words:
            if known and word not in known:
                raise self._slip(str(unknown_name(key.removesuffix("s"), word, known)), start, key)
        return tuple(words)

    def _find(self, start: int, key: str) -> int:
        """The line of a key, which tomllib does not keep."""
        pattern = re.compile(rf"(^|[{{,])[\s\[\"']*{re.escape(key)}[\s\"']*[=\].]")
        lines = enumerate(self._lines[start:], start)
        return next((n for n, line in lines if pattern.search(line.partition("#")[0])), start)

    def _slip(self, problem: str, start: int, key: str) -> UsageError:
        return UsageError(f"{self._path}:{self._find(start, key) + 1}: {problem}")
