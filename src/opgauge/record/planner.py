"""From a selection to jobs, and from a job to its cases.

Planning imports torch only if it must run a user's code.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from opgauge.catalog import sources, suite
from opgauge.catalog.registry import own_ops, own_schemes, with_schemes
from opgauge.catalog.suite import Collected
from opgauge.catalog.types import Case, ForeignCase, Scheme
from opgauge.errors import UsageError, unknown_name
from opgauge.record import provenance
from opgauge.record.selection import Job, Selection, as_list, choose, digest


class JobPlan(NamedTuple):
    """The cases that one `Job` records, and those that it leaves out."""

    scheme: Scheme
    foreign_scheme: bool
    selected: list[tuple[Case, str]]  # each with a dtype
    skipped: dict[str, str]


def runs_user_code(selection: Selection) -> bool:
    return bool(selection.sources or sources.plugins())


def _choose(
    kind: str, wanted: Sequence[str] | None, known: Iterable[str], given: list[str]
) -> list[str]:
    """What the sources give stands in for "everything", and is never left out altogether."""
    if given and not set(given).intersection(as_list(wanted or ())):
        wanted = [*as_list(wanted or ()), *given]
    return choose(kind, wanted, list(dict.fromkeys(known)))


def _fits(scheme: Scheme, case: Case, dtype: str) -> bool:
    try:
        return scheme.fits(case, dtype)
    except Exception as error:
        raise UsageError(f"the scheme {scheme.name} fails: {sources.explain(error)}") from error


def _describe(case: Case) -> str:
    widths = ", ".join(map(str, dict.fromkeys(case.weight_widths)))
    layers = f"a model of {', '.join(case.layers) or 'views'}"
    return layers + (f" whose weights are {widths} wide" if widths else "")


class Planner:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        given, installed = sources.load(selection.sources), sources.installed()
        self._packages = given.packages | installed.packages
        self._schemes = with_schemes([*installed.schemes, *given.schemes])
        self._suite = suite.modules() if selection.suite else []
        self._own, self._added = {op.name: op for op in own_ops()}, [*installed.ops, *given.ops]
        known = [*self._own, *(op.name for op in self._added), *self._suite]
        for name in set(as_list(selection.ops or ())).difference(known):
            if name in suite.modules():
                raise UsageError(f"{name} is an op of ExecuTorch's test suite; pass --suite")
        op_names = _choose("op", selection.ops, known, [op.name for op in given.ops])
        schemes = [scheme.name for scheme in given.schemes]
        self._chosen = _choose("scheme", selection.schemes, self._schemes, schemes)
        self._names: list[str] = []
        self._cases = {name: self._gather(name) for name in op_names}
        for glob in () if selection.suite else selection.cases:
            if not any(fnmatchcase(name, glob) for name in self._names):
                raise UsageError(f"nothing to record: {unknown_name('case', glob, self._names)}")

    def _gather(self, op: str) -> Collected:
        """An op's selected cases, but for the suite's."""
        own = list(self._own[op].cases()) if op in self._own else []
        added = [case for other in self._added if other.name == op for case in other.cases()]
        names = [case.name for case in (*own, *added)]
        self._names += names
        for name, count in Counter(names).most_common(1):
            if count > 1 and added:
                raise UsageError(f"the op {op} has two cases called {name}")
        wanted = (case for case in own if self._selection.wants(case.name))
        found = Collected([replace(c, dtypes=c.dtypes or self._own[op].dtypes) for c in wanted], {})
        for case in (case for case in added if self._selection.wants(case.name)):
            from opgauge.catalog.foreign import adopt

            try:
                found.cases.append(adopt(case))
            except Exception as error:
                found.skipped[case.name] = f"fails in eager PyTorch: {sources.explain(error)}"
        return found

    def _select(self, cases: Iterable[Case], scheme: Scheme) -> list[tuple[Case, str]]:
        dtypes = self._selection.dtypes
        return [
            (case, dtype)
            for case in cases
            if any(fnmatchcase(scheme.name, glob) for glob in case.schemes)
            and scheme.name not in case.not_under
            for dtype in case.dtypes or dtypes
            if dtype in dtypes and _fits(scheme, case, dtype)
        ]

    def jobs(self) -> list[Job]:
        """One for each op under each scheme."""
        code = None
        if runs_user_code(self._selection):
            code = provenance.hash_files(sources.user_files(self._packages))
        jobs = [self._job(op, scheme, code) for op in self._cases for scheme in self._chosen]
        for name, count in Counter(job.name for job in jobs).most_common(1):
            if count > 1:
                raise UsageError(f"two pairs of an op and a scheme would both be {name}.ptn")
        return jobs

    def _job(self, op: str, scheme: str, code: str | None) -> Job:
        selection, in_suite = self._selection, op in self._suite
        selected = self._select(self._cases[op].cases, self._schemes[scheme])
        asked = {"cases": list(selection.cases), "dtypes": list(selection.dtypes)}
        notes: dict[str, Any] = {
            "version": provenance.VERSION,
            "op": op,
            "scheme": scheme,
            "selection": {
                "methods": digest([f"{case.name}_{dtype}" for case, dtype in selected]),
                "suite": asked if in_suite else None,
            },
            "seed": selection.seed,
            "source_hash": provenance.source_hash(),
            "versions": provenance.versions(in_suite),
        }
        added = {case.name: case for case, _ in selected if isinstance(case, ForeignCase)}
        if added or self._is_foreign(scheme):
            notes["user_code"] = code
        if added:
            notes["user_cases"] = digest([case.checksum for case in added.values()])
        if layers := {name: case.captured for name, case in added.items() if case.captured}:
            notes["layers"] = layers
            notes["coverage"] = next((c.coverage for c in added.values() if c.coverage), None)
        largest = max((case.size for case in added.values()), default=0)
        count = None if in_suite else len(selected)
        return Job(op, scheme, notes, count, self._skipped(op, scheme), largest)

    def _skipped(self, op: str, scheme: str) -> dict[str, str]:
        """A user's cases that don't run, and those that don't fit a scheme that was asked for."""
        cases, skipped = self._cases[op]
        asked = scheme in as_list(self._selection.schemes or ())
        return skipped | {
            case.name: f"{scheme} does not fit {_describe(case)}"
            for case in cases
            if asked and isinstance(case, ForeignCase) and not case.captured
            if not any(_fits(self._schemes[scheme], case, dtype) for dtype in case.dtypes or ())
        }

    def _is_foreign(self, scheme: str) -> bool:
        return all(scheme != own.name for own in own_schemes())

    def work(self, job: Job) -> JobPlan:
        """Imports torch, if the suite has a module for the op."""
        cases, scheme = self._cases[job.op].cases, self._schemes[job.scheme]
        skipped = dict(job.skipped)
        if job.op in self._suite:
            more, wants = suite.collect(job.op), self._selection.wants
            cases = [*cases, *(case for case in more.cases if wants(case.name))]
            skipped |= {name: why for name, why in more.skipped.items() if wants(name)}
        return JobPlan(scheme, self._is_foreign(job.scheme), self._select(cases, scheme), skipped)
