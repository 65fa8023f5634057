"""From packages and options to a report."""

import platform
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import version
from pathlib import Path

from opgauge.arithmetics import files
from opgauge.arithmetics.model import RECORDED, Arithmetic
from opgauge.catalog.registry import own_schemes
from opgauge.checking import rerunning, sharding
from opgauge.checking.providers import OutputProvider
from opgauge.checking.schedule import Progress, Schedule
from opgauge.diagnosis.cause import causes
from opgauge.errors import Interrupted, UsageError, unknown_name
from opgauge.judge.layer_costs import costs_in
from opgauge.judge.observation import QUANTIZED_ACTIVATIONS
from opgauge.package import Package
from opgauge.package.selection import StrPath, select_methods
from opgauge.record import Recording
from opgauge.record.selection import as_list
from opgauge.report.expectations import apply_expectations, read_expectations
from opgauge.results import RULES, Origin, Report, Result, Rule, Shard


class Checker:
    """Checks its arguments when it is made, before anything slow has been done."""

    def __init__(
        self,
        providers: Mapping[OutputProvider, list[str]],
        rule: Rule,
        allow: str | Sequence[str],
        expect: StrPath | None,
        shard: tuple[int, int] | None,
        arithmetic: files.Named | None = None,
    ) -> None:
        self._providers, self._rule = providers, rule
        self._allow, self._shard = as_list(allow), shard
        if rule not in RULES:
            raise unknown_name("rule", rule, RULES)
        for cause in self._allow:
            if cause not in causes():
                raise unknown_name("cause", cause, causes())
        if set(self._allow) - {QUANTIZED_ACTIVATIONS} and rule != "bound":
            raise UsageError(
                f"causes can be allowed only under the bound rule, but for {QUANTIZED_ACTIVATIONS}"
            )
        if arithmetic is not None and rule != "bound":
            raise UsageError("an arithmetic can be declared only under the bound rule")
        declared = RECORDED if arithmetic is None else files.arithmetic(arithmetic)
        self.arithmetic = declared.allowing(*self._allow)
        # One that is an object has no name that a command line would know.
        self._named = None if isinstance(arithmetic, Arithmetic) else arithmetic
        if shard and not 1 <= shard[0] <= shard[1]:
            raise UsageError(f"there is no shard {shard[0]}/{shard[1]}: K/N needs K from 1 to N")
        self._expectations = None if expect is None else read_expectations(expect)

    def check(
        self,
        paths: Sequence[Path],
        methods: str | Sequence[str] | None,
        progress: Progress | None,
        lost: Sequence[Recording] = (),
        amend: Callable[[Result], Result] = lambda result: result,
    ) -> Report:
        """`lost` are the packages that should be among `paths`, but could not be recorded.

        `amend` has the last word on each result. After Ctrl-C it raises Interrupted, with a
        report in which the rest are errors.
        """
        globs = ["*"] if methods is None else as_list(methods)
        newer: dict[tuple[Path, str], str] = {}
        selected, shards = select_methods(paths, globs, newer=newer) if paths else {}, []
        if self._shard:
            digest = sharding.digest(selected)
            shards = [Shard(provider.name, *self._shard, digest) for provider in self._providers]
            selected = sharding.shard(selected, *self._shard)
        results = [
            _unrecorded(provider, recording) for provider in self._providers for recording in lost
        ]
        is_first = not self._shard or self._shard[0] == 1
        unsampled = list(_left_out(self._providers, paths, globs, newer)) if is_first else []
        origins = {r.path.stem: Origin(r.op, r.scheme) for r in lost}
        origins |= {path.stem: _origin(Package(path)) for path in selected}
        layers = tuple(c for path in selected for c in costs_in(Package(path), selected[path]))
        schedule = Schedule(self._providers, selected, self._rule, self.arithmetic, progress)
        for provider, path, result in schedule.run():
            results.append(amend(replace(result, rerun=self.rerun(provider, path, result))))
        report = Report(
            (*results, *unsampled),
            engines={p.name: p.description for p in self._providers if p.description},
            packages=origins,
            versions=judging_versions(),
            layers=layers,
            shards=tuple(shards),
            partial=self._shard is not None and self._shard[1] > 1,
        )
        if schedule.was_interrupted:
            raise Interrupted(self.with_expectations(report))
        return self.with_expectations(report)

    def with_expectations(self, report: Report) -> Report:
        return apply_expectations(report, self._expectations) if self._expectations else report

    def rules(self) -> list[str]:
        """As a command line gives them."""
        words = [] if self._rule == "bound" else ["--rule", self._rule]
        words += ["--arithmetic", str(self._named)] if self._named else []
        return words + (["--allow", ",".join(self._allow)] if self._allow else [])

    def rerun(self, provider: OutputProvider, path: Path, result: Result) -> str:
        words = ["opgauge", "check", str(path), *self._providers[provider], *self.rules()]
        words += rerunning.option("--methods", rerunning.literal(result.method))
        return shlex.join(words)


def judging_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("opgauge", "numpy")}
    return libraries | {"python": platform.python_version()}


def _unrecorded(provider: OutputProvider, recording: Recording) -> Result:
    package, message = recording.path.stem, f"not recorded: {recording.error}"
    return Result(
        engine=provider.name, package=package, method="*", verdict="error", message=message
    )


def _left_out(
    providers: Collection[OutputProvider],
    paths: Sequence[Path],
    globs: Sequence[str],
    newer: Mapping[tuple[Path, str], str],
) -> Iterator[Result]:
    """Methods that can't be read, or that no sample calls, must not pass for want of a result."""
    for (path, name), reason in newer.items():
        unread = partial(Result, package=path.stem, method=name, verdict="unsupported")
        yield from (unread(engine=provider.name, message=reason) for provider in providers)
    message = "the package has no golden sample that calls it"
    for package in map(Package, paths):
        sampled = package.sample_set("golden").samples_of
        skipped = partial(Result, package=package.name, verdict="unsupported", message=message)
        for name in package.methods:
            if name not in sampled and any(fnmatchcase(name, pattern) for pattern in globs):
                yield from (skipped(engine=provider.name, method=name) for provider in providers)


def _origin(package: Package) -> Origin:
    """From its provenance, which is untrusted and may be absent, or else from its name."""
    noted = package.provenance or {}
    listed = noted.get("versions")
    versions = {k: str(v) for k, v in listed.items()} if isinstance(listed, dict) else {}
    for scheme in (noted.get("scheme"), *sorted((s.name for s in own_schemes()), key=len)[::-1]):
        if isinstance(scheme, str) and package.name.endswith(f"_{scheme}"):
            return Origin(package.name.removesuffix(f"_{scheme}"), scheme, versions)
    return Origin(package.name, "", versions)
