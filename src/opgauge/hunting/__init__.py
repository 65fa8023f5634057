"""Searching for the input that breaks a kernel, shrinking it, and stating when it fails.

    Space --generator--> Case --trying--> failure --shrinking, trigger--> Bug --keeping--> Result

`hunter.py` runs that loop. Nothing here imports torch. See docs/hunting.md.
"""

import contextlib
import math
import os
import secrets
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from opgauge.arithmetics.files import Named
from opgauge.checking.checker import Checker, judging_versions
from opgauge.checking.providers import DEFAULT_TIMEOUT, choose_providers
from opgauge.drafts import Runner
from opgauge.errors import Interrupted, OpgaugeError, UsageError
from opgauge.hunting import selection, storing
from opgauge.hunting.hunter import Budget, Hunter
from opgauge.hunting.keeping import Keeper
from opgauge.hunting.space import Domain
from opgauge.hunting.trying import Tester
from opgauge.judge.observation import INTERRUPTED, NotRun
from opgauge.package.selection import StrPath
from opgauge.results import Origin, Report, Result, Rule, Shard, Tally

DEFAULT_SECONDS = 60.0


def hunt(
    *,
    engine: str | Sequence[str] = (),
    command: str | Sequence[str] | None = None,
    engine_options: Mapping[str, str] | None = None,
    ops: selection.Names = None,
    schemes: selection.Names = None,
    dtypes: selection.Names = None,
    shape: selection.Shape | None = None,
    seconds: float | None = None,
    trials: int | None = None,
    seed: int | None = None,
    stop_after: int | None = None,
    out: StrPath | None = None,
    rule: Rule = "bound",
    arithmetic: Named | None = None,
    allow: str | Sequence[str] = (),
    expect: StrPath | None = None,
    shard: tuple[int, int] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    verbose: bool = False,
    hostile: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Try generated cases on each `engine`, or on a `command`. Each finding is one result.

    `shape` limits axes, as in `{"N": (1, 64), "M": 1}`. Each engine gets `seconds` (60 unless
    given) or else `trials`, and is left alone after `stop_after` findings. A `seed` with `trials`
    repeats a hunt exactly; without one, each hunt is new. The folder `out` gets a package for
    each finding. `progress` is called with the trials and the findings so far. The other
    arguments are those of `check`.
    """
    providers = choose_providers(
        engine, None, command, engine_options or {}, timeout, verbose, hostile
    )
    if rule == "ratio":
        raise UsageError("a hunt has no PyTorch results for the ratio rule; it uses the bound rule")
    checker = Checker(providers, rule, allow, expect, shard, arithmetic)
    budget = _budget(seconds, trials, stop_after)
    domains = selection.domains(ops, schemes, dtypes, shape or {}, shard)
    folder = None if out is None else _vetted(Path(out), domains)
    seed = secrets.randbelow(1 << 31) if seed is None else seed
    results, tallies = list[Result](), list[Tally]()
    progress, was_interrupted = progress or (lambda trials, findings: None), False
    for number, provider in enumerate(providers):
        keeper = Keeper(provider.name, checker.arithmetic, folder, partial(checker.rerun, provider))
        runner = Runner(provider)
        hunter = Hunter(Tester(runner, checker.arithmetic), domains, budget, seed, keeper)
        if was_interrupted:
            provider.patience.give_up(INTERRUPTED)
        else:
            was_interrupted = _hunt_with(runner, hunter, progress, is_first=number == 0)
        own = [track.tally(provider.name) for track in hunter.search.tracks if track.trials]
        results += [*hunter.results(), *_declined(own)]
        if rest := provider.patience.given_up:  # one result for all the trials never made
            blank = partial(Result, engine=provider.name)
            results.append(rest.as_result(partial(blank, package="*", method="*")))
        tallies += own
    origins = {f"{tally.op}_{tally.scheme}": Origin(tally.op, tally.scheme) for tally in tallies}
    digest = f"{zlib.crc32(ascii([ops, schemes, dtypes, shape]).encode()):08x}"
    report = Report(
        tuple(results),
        engines={p.name: p.description for p in providers if p.description},
        packages={r.package: origins[r.package] for r in results if not r.left_out},
        versions=judging_versions(),
        shards=tuple(Shard(p.name, *shard, digest) for p in providers) if shard else (),
        partial=shard is not None and shard[1] > 1,
        trials=sum(tally.trials for tally in tallies),
        seed=seed,
        tallies=tuple(tallies),
    )
    if was_interrupted:
        raise Interrupted(checker.with_expectations(report))
    return checker.with_expectations(report)


def _hunt_with(
    runner: Runner, hunter: Hunter, progress: Callable[[int, int], None], is_first: bool
) -> bool:
    """Returns whether it was interrupted. However it ends, the hunter keeps what it has found."""
    patience = runner.provider.patience
    try:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(runner)
            except OpgaugeError as error:
                if is_first:  # so there is nothing to lose
                    raise
                patience.give_up(NotRun.because(str(error)))
                return False
            hunter.hunt(progress)
    except KeyboardInterrupt:
        patience.give_up(INTERRUPTED)
        with contextlib.suppress(KeyboardInterrupt):  # a second one
            hunter.look_into_failures(progress)
        return True
    return False


def _budget(seconds: float | None, trials: int | None, findings: int | None) -> Budget:
    if seconds is not None and trials is not None:
        raise UsageError("give either seconds or trials")
    for name, amount in (("seconds", seconds), ("trials", trials), ("findings", findings)):
        if amount is not None and not 0 < amount < math.inf:
            raise UsageError(f"the number of {name} must be positive, not {amount}")
    seconds = seconds or (math.inf if trials else DEFAULT_SECONDS)
    return Budget(seconds, trials or math.inf, findings or math.inf)


def _vetted(folder: Path, domains: Sequence[Domain]) -> Path:
    """What would stop a finding from being saved is found out before the hunt."""
    existing = next(
        place for place in (folder, *folder.absolute().parents) if os.path.lexists(place)
    )
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise UsageError(f"can't write into {folder}: {existing} is not a writable folder")
    for domain in domains:
        for scheme in domain.parameters:
            storing.read(folder / f"{domain.op}_{scheme}.ptn")
    return folder


def _declined(tallies: Sequence[Tally]) -> Iterator[Result]:
    """An op of which nothing ran must not seem to have passed."""
    for op in dict.fromkeys(tally.op for tally in tallies):
        first, *_ = own = [tally for tally in tallies if tally.op == op]
        if not any(tally.ran for tally in own):
            yield Result(
                engine=first.engine,
                package=f"{op}_{first.scheme}",
                method="*",
                verdict="unsupported",
                message=first.reason,
            )
