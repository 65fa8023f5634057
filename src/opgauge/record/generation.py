"""Recording every selected op under every selected scheme.

Each package is recorded in a process of its own, so a crash costs one package. By default as many
run at once as the CPUs and the free memory allow, container limits included. Several commands may
record into one folder, and each deletes what a killed one left there.

A package is up to date if its `opgauge.json` matches the selection, the library versions and a hash
of the recording code. For a user's source, the hash takes in its file, the modules it imports that
are not installed, and its cases' weights and inputs, so finding that out runs the file.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from opgauge.catalog.sources import Source
from opgauge.errors import PackageError, UsageError, require_extra, require_full_install
from opgauge.files import remove_partial_files
from opgauge.package import Package
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.package.reader import PROGRAM
from opgauge.record.folder_cache import FolderCache
from opgauge.record.selection import Job, JobResult, Selection, Status, as_list, choose, source_list
from opgauge.record.server import Event
from opgauge.record.sessions import InProcessSession, ServerSession
from opgauge.resources import pool_size

# torch is loaded once and shared; each package in progress adds its own tensors.
_SHARED_BYTES, _BYTES_PER_JOB = 750 << 20, 300 << 20
_COPIES_OF_A_CASE = 6  # in its dtype, in float64, and what quantizing it takes
_NAMES_IN_A_NOTE = 4


@dataclass(frozen=True)
class Recording:
    """What became of one op under one scheme. `empty` and `failed` leave `path` as it was."""

    op: str
    scheme: str
    path: Path
    status: Status
    methods: int = 0
    error: str | None = None
    # The cases and methods from outside the catalog that could not be recorded, and why not.
    skipped: Mapping[str, str] = field(default_factory=dict)

    @property
    def notes(self) -> tuple[str, ...]:
        """`skipped`, in a line for each reason."""
        names: dict[str, list[str]] = {}
        for name, reason in sorted(self.skipped.items()):
            names.setdefault(reason, []).append(name)
        return tuple(f"skipped {self.op} {_some(names[why])}: {why}" for why in names)


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_IN_A_NOTE
    return ", ".join(names[:_NAMES_IN_A_NOTE]) + (f" and {more} more" if more > 0 else "")


def generate(
    out: str | os.PathLike[str],
    *,
    ops: Sequence[str] | None = None,
    schemes: Sequence[str] | None = None,
    dtypes: Sequence[str] | None = None,
    cases: Sequence[str] | None = None,
    suite: bool = False,
    sources: Source | Sequence[Source] = (),
    seed: int = 0,
    jobs: int | None = None,
    memory_budget_gb: float | None = None,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[Recording]:
    """Record `<op>_<scheme>.ptn` into the folder `out`, for each op and scheme.

    A list left as None selects everything, or what `sources` give; `cases` are globs. A source
    is an `Op`, a `Scheme`, a list of `Case`s, or "FILE.py:NAME" for one of those. Objects are
    recorded in this process, every time. Otherwise a package that is up to date is left alone,
    and so is one that holds more than was selected, which is an error; `force` records both
    again. `progress` is called with the methods done and their expected total.
    """
    if (jobs is not None and jobs < 1) or (memory_budget_gb is not None and memory_budget_gb <= 0):
        raise UsageError("the number of jobs and the memory budget must be positive")
    require_full_install("recording", "torch", "torchao")
    if suite:
        require_extra("executorch", "--suite", "executorch", "pytest")
    globs = ["*"] if cases is None else sorted(set(as_list(cases)))
    dtypes = choose("dtype", dtypes, list(METHOD_DTYPES))
    selection = Selection(ops, schemes, dtypes, globs, suite, source_list(sources), seed)
    folder = _Folder(Path(out), selection, progress)
    with ExitStack() as stack:
        stack.callback(folder.tidy)
        kind = InProcessSession if selection.holds_objects else ServerSession
        session = stack.enter_context(closing(kind(selection)))
        planned = session.plan()
        if stale := folder.survey(planned, force):
            folder.make()
            session.record(folder.path, stale, _size(stale, jobs, memory_budget_gb), folder.note)
    made = [
        Recording(job.op, job.scheme, job.path(folder.path), **vars(folder.outcomes[job.name]))
        for job in planned
    ]
    if all(recording.status == "empty" for recording in made):
        notes = (note for recording in made for note in recording.notes)
        reason = next(notes, "no selected case fits a selected scheme and dtype")
        raise UsageError(f"nothing to record: {reason}")
    return made


def _size(stale: Sequence[Job], jobs: int | None, memory_budget_gb: float | None) -> int:
    if jobs and memory_budget_gb is None:
        return jobs
    each = max(_BYTES_PER_JOB, *(_COPIES_OF_A_CASE * job.largest for job in stale))
    size = pool_size(_SHARED_BYTES, each, memory_budget_gb)
    return min(size, jobs or size)


class _Folder:
    """The state of each job's package, before recording and as it goes."""

    def __init__(
        self, path: Path, selection: Selection, progress: Callable[[int, int], None] | None
    ) -> None:
        self.path, self._selection, self._progress = path, selection, progress
        self._known, self._done, self._total = FolderCache(path), 0, 0
        self._stale: dict[str, Job] = {}
        self.outcomes: dict[str, JobResult] = {}

    def make(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            reason = "it is a file" if self.path.is_file() else str(error.strerror).lower()
            raise UsageError(f"can't record into {self.path}: {reason}") from error
        remove_partial_files(self.path)
        self.note(sum(job.methods or 0 for job in self._stale.values()))

    def tidy(self) -> None:
        remove_partial_files(self.path)
        self._known.save()

    def survey(self, jobs: Sequence[Job], force: bool) -> list[Job]:
        """The jobs that are left to do."""
        for job in jobs:
            if job.methods == 0:
                self.outcomes[job.name] = JobResult("empty", skipped=job.skipped)
            elif not force and (outcome := self._if_current(job)):
                self.outcomes[job.name] = outcome
            else:
                self._stale[job.name] = job
        return list(self._stale.values())

    def note(self, event: Event) -> None:
        match event:
            case None:
                self._done += 1
            case int():
                self._total = event
            case name, outcome:
                job, self.outcomes[name] = self._stale[name], outcome
                if outcome.status == "recorded":
                    self._known.note_whole(job.path(self.path))
                elif outcome.status == "empty":
                    self._known.note_empty(job, dict(outcome.skipped))
        if self._progress:
            self._progress(self._done, max(self._total, self._done))

    def _open(self, path: Path) -> Package | None:
        """The package at `path`, if there is one and it is whole. Raises for any other file."""
        try:
            package = Package(path)
            if not self._known.is_whole(path):
                package.verify()
                self._known.note_whole(path)
            if package.provenance is not None:
                return package
        except PackageError:
            if not path.is_file():
                return None
            with path.open("rb") as stream:
                start = stream.read(64)
            if not start or PROGRAM.encode() in start:  # a damaged package, of no use to anyone
                return None
        raise UsageError(f"{path} was not recorded by opgauge; pass --force to replace it")

    def _if_current(self, job: Job) -> JobResult | None:
        """None if the job is to be recorded. Raises if that would lose something."""
        path, comparable = job.path(self.path), not self._selection.holds_objects
        if comparable and (skipped := self._known.skipped_if_empty(job)) is not None:
            return JobResult("empty", skipped=skipped)
        if (package := self._open(path)) is None:
            return None
        noted = dict(package.provenance or {})
        skipped = noted.pop("skipped", None)
        if comparable and noted == job.provenance and isinstance(skipped, dict):
            return JobResult("up-to-date", len(package.methods), skipped=skipped)
        advice = "pass --force to replace it, or choose another --out"
        if lost := [name for name in package.methods if not self._selection.covers(name)]:
            raise UsageError(
                f"{path} holds {len(lost)} methods that this selection leaves out, such as "
                f"{lost[0]}; {advice}"
            )
        if "user_cases" in noted and "user_cases" not in job.provenance:
            raise UsageError(f"{path} holds cases from a source that is not selected; {advice}")
        return None
