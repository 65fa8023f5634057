"""Checking engines against packages: `check`, and `run`, which records them first."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from opgauge.arithmetics.files import Named
from opgauge.checking.checker import Checker
from opgauge.checking.providers import DEFAULT_TIMEOUT, choose_providers
from opgauge.checking.rerunning import recording_afresh
from opgauge.checking.schedule import Progress
from opgauge.files import cache_folder
from opgauge.package.selection import StrPath, find_packages
from opgauge.record import Recording, Source, generate
from opgauge.record.selection import cache_key
from opgauge.results import Report, Rule


def check(
    paths: StrPath | Iterable[StrPath],
    *,
    engine: str | Sequence[str] = (),
    outputs: StrPath | None = None,
    command: str | Sequence[str] | None = None,
    engine_options: Mapping[str, str] | None = None,
    methods: str | Sequence[str] | None = None,
    rule: Rule = "bound",
    arithmetic: Named | None = None,
    allow: str | Sequence[str] = (),
    expect: StrPath | None = None,
    shard: tuple[int, int] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    verbose: bool = False,
    progress: Progress | None = None,
    hostile: bool = False,
) -> Report:
    """Judge each `engine`, the stored `outputs` or a `command` on packages or folders of them.

    An engine is a name or `module:attribute`. An option `ENGINE.KEY` goes to that engine alone.
    `arithmetic` is the name of a built-in one or a TOML file, and `allow` adds causes to it.
    `methods` are globs. `expect` is a file of known verdicts. `shard` is (K, N), with K from 1.
    `timeout` is the seconds one method may take. `verbose` lets engines print. `progress` is
    called with the methods done and their total. `hostile` makes the engine's memory faults show.
    """
    providers = choose_providers(
        engine, outputs, command, engine_options or {}, timeout, verbose, hostile
    )
    checker = Checker(providers, rule, allow, expect, shard, arithmetic)
    return checker.check(find_packages(paths), methods, progress)


def run(
    *,
    engine: str | Sequence[str] = (),
    command: str | Sequence[str] | None = None,
    ops: Sequence[str] | None = None,
    schemes: Sequence[str] | None = None,
    dtypes: Sequence[str] | None = None,
    cases: Sequence[str] | None = None,
    suite: bool = False,
    sources: Source | Sequence[Source] = (),
    jobs: int | None = None,
    memory_budget_gb: float | None = None,
    force: bool = False,
    engine_options: Mapping[str, str] | None = None,
    methods: str | Sequence[str] | None = None,
    rule: Rule = "bound",
    arithmetic: Named | None = None,
    allow: str | Sequence[str] = (),
    expect: StrPath | None = None,
    shard: tuple[int, int] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    verbose: bool = False,
    progress: Progress | None = None,
    on_recorded: Callable[[list[Recording]], None] | None = None,
    hostile: bool = False,
) -> Report:
    """`generate` into the cache, then `check`. A package that can't be recorded is an `error`."""
    providers = choose_providers(
        engine, None, command, engine_options or {}, timeout, verbose, hostile
    )
    checker = Checker(providers, rule, allow, expect, shard, arithmetic)
    recordings = generate(
        cache_folder() / cache_key(dtypes, cases, suite, sources),
        ops=ops,
        schemes=schemes,
        dtypes=dtypes,
        cases=cases,
        suite=suite,
        sources=sources,
        jobs=jobs,
        memory_budget_gb=memory_budget_gb,
        force=force,
        progress=progress,
    )
    if on_recorded:
        on_recorded(recordings)
    paths = [r.path for r in recordings if r.status in ("recorded", "up-to-date")]
    lost = [recording for recording in recordings if recording.status == "failed"]
    amend = partial(recording_afresh, recordings=recordings, sources=sources)
    return checker.check(paths, methods, progress, lost, amend)
