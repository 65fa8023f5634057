"""What was asked for, and the packages it comes to, as plain data."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, TypeAlias

from opgauge.catalog.sources import Source
from opgauge.catalog.types import SUITE_PREFIX, Case
from opgauge.errors import UsageError, unknown_name
from opgauge.package.dtypes import METHOD_DTYPES

Status: TypeAlias = Literal["recorded", "up-to-date", "empty", "failed"]


@dataclass(frozen=True)
class Selection:
    ops: Sequence[str] | None
    schemes: Sequence[str] | None
    dtypes: Sequence[str]
    cases: Sequence[str]  # globs
    suite: bool
    sources: Sequence[Source]
    seed: int

    @property
    def holds_objects(self) -> bool:
        """Whether a source is an object of this process, and not the name of one."""
        return not all(isinstance(source, str) for source in self.sources)

    def wants(self, case: str) -> bool:
        return any(fnmatchcase(case, glob) for glob in self.cases)

    def covers(self, method: str) -> bool:
        case, _, dtype = method.rpartition("_")
        from_suite = case.startswith(SUITE_PREFIX)
        return dtype in self.dtypes and (self.suite or not from_suite) and self.wants(case)


@dataclass(frozen=True)
class Job:
    """One package to record."""

    op: str
    scheme: str
    provenance: Mapping[str, Any]  # a package whose `opgauge.json` holds this is up to date
    methods: int | None  # None if the suite adds to them, which only torch can list
    skipped: Mapping[str, str]  # the cases known not to run
    largest: int  # the bytes of its largest case, if that is known

    @property
    def name(self) -> str:
        return f"{self.op}_{self.scheme}"

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.ptn"


@dataclass(frozen=True)
class JobResult:
    """What became of one `Job`."""

    status: Status
    methods: int = 0
    error: str | None = None
    skipped: Mapping[str, str] = field(default_factory=dict)


def as_list(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def choose(kind: str, wanted: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    for name in as_list(wanted or ()):
        if name not in known:
            raise unknown_name(kind, name, known)
    return [name for name in known if wanted is None or name in as_list(wanted)]


def source_list(sources: Source | Sequence[Source]) -> list[Source]:
    """One source may stand for a list of them, and so may a list of cases."""
    if isinstance(sources, str) or not isinstance(sources, Sequence):
        return source_list([sources])
    if cases := [source for source in sources if isinstance(source, Case)]:
        return [cases, *(source for source in sources if not isinstance(source, Case))]
    for source in sources:
        if isinstance(source, str) and not all(source.rpartition(":")):
            raise UsageError(f"a source is FILE.py:NAME or MODULE:NAME, not {source!r}")
    return [s for at, s in enumerate(sources) if not isinstance(s, str) or s not in sources[:at]]


def _label(source: Source) -> str:
    if not isinstance(source, str):
        items = source if isinstance(source, Sequence) else [source]
        return " ".join(str(getattr(item, "name", "")) for item in items)
    where, _, name = source.rpartition(":")
    return f"{Path(where).resolve() if where.endswith('.py') else where}:{name}"


def cache_key(
    dtypes: Sequence[str] | None,
    cases: Sequence[str] | None,
    suite: bool,
    sources: Source | Sequence[Source] = (),
) -> str:
    """Names the cache folder of a selection. Ops and schemes only choose among its files."""
    labels = list(map(_label, source_list(sources)))
    lists = [as_list(dtypes or list(METHOD_DTYPES)), as_list(cases or ["*"]), labels]
    return digest([*(sorted(set(names)) for names in lists), suite])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
