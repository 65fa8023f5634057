"""Generating and running trials, a batch for each op and scheme in turn."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence

from opgauge import drafts
from opgauge.hunting.bug import Bug
from opgauge.hunting.conditions import Condition
from opgauge.hunting.generator import Generator
from opgauge.hunting.space import Domain
from opgauge.hunting.steering import Steering
from opgauge.hunting.trying import Severity, Tester, Tried, without_figures
from opgauge.judge.observation import NotRun
from opgauge.results import Tally

# Batches start small, so that a short hunt gets to every op, and double up to the second number.
_BATCHES, _LAUNCHED_BATCHES = (2, 16), (8, 64)
_PATIENCE = 24  # declined trials, after which an op that has not run gets ever fewer
_FORMATS_AT_ONCE = 4  # in a round, for each op


class Track:
    """One op under one scheme."""

    def __init__(self, domain: Domain, scheme: str, seed: int) -> None:
        # A generator of its own, so that it draws the same cases whatever else is hunted.
        rng = random.Random(f"{seed} {domain.op} {scheme}")
        self.domain, self.scheme = domain, scheme
        self.steering = Steering(Generator(domain, scheme, rng), rng)
        self.trials = self.failed = 0
        self._skipped: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def run(self, tester: Tester, count: int, bugs: Sequence[Bug]) -> list[Tried]:
        failing = list(self._failing(bugs))
        results = tester.run([self.steering.draw(failing) for _ in range(count)])
        results = [tried for tried in results if not isinstance(tried.outcome, NotRun)]
        for tried in results:
            self.steering.note(tried.case, tried.skipped is not None)
            self.failed += tried.symptom is not None
            if tried.skipped is not None:
                self._skipped[kind := without_figures(tried.skipped)] += 1
                self._examples.setdefault(kind, tried.skipped)
        self.trials += len(results)
        return results

    def _failing(self, bugs: Sequence[Bug]) -> Iterator[list[Condition]]:
        """A slight error may have a gross one under it, so those cases are not avoided."""
        for bug in bugs:
            own = bug.smallest.case
            if bug.trigger and own.domain is self.domain and bug.symptom.severity > Severity.SLIGHT:
                dtypes = tuple(d for s, d in (own.flavour, *bug.also_in) if s == self.scheme)
                if dtypes:
                    yield [*bug.trigger.conditions, Condition("dtype", "in", dtypes)]

    def tally(self, engine: str) -> Tally:
        reason = "".join(self._examples[kind] for kind, _ in self._skipped.most_common(1))
        counts = self.trials, self.failed, self._skipped.total()
        return Tally(engine, self.domain.op, self.scheme, *counts, reason)


class Search:
    def __init__(self, tester: Tester, domains: Sequence[Domain], seed: int) -> None:
        self.tracks = [Track(d, scheme, seed) for d in domains for scheme in d.parameters]
        self._shortlisted = [t for t in self.tracks if drafts.schemes()[t.scheme].shortlisted]
        self._batches = _LAUNCHED_BATCHES if tester.runner.likes_batches else _BATCHES

    def rounds(self) -> Iterator[list[tuple[Track, int]]]:
        """Without end: how many trials each track gets next."""
        first, most = self._batches
        for number in itertools.count():
            size = min(first << min(number, 8), most)
            shares = [(track, self._share(track, size, number)) for track in self.tracks]
            yield [(track, count) for track, count in shares if count]

    def _share(self, track: Track, size: int, number: int) -> int:
        """Float has the most that can go wrong. What the engine keeps declining skips rounds."""
        is_hopeful = track.steering.has_run or not any(t.steering.has_run for t in self.tracks)
        if track in self._shortlisted:
            return size * self._has_its_turn(track, number, is_hopeful)
        if is_hopeful:
            if track.scheme == "float":
                return size * min(len(track.domain.parameters), 3)
            # Large groups are slow, and mostly take the code that small ones do.
            return size // 2 if drafts.schemes()[track.scheme].width_step > 32 else size
        return size * (number % (1 + track.trials // _PATIENCE) == 0)

    def _has_its_turn(self, track: Track, number: int, is_hopeful: bool) -> bool:
        """The many weight formats take turns, or together they would crowd out all else."""
        peers = [
            other
            for other in self._shortlisted
            if other.domain is track.domain and other.steering.has_run == track.steering.has_run
        ]
        period = -(-len(peers) // _FORMATS_AT_ONCE)
        period *= 1 if is_hopeful else 1 + 4 * track.trials // _PATIENCE
        return number % period == peers.index(track) % period
