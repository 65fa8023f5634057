"""Running probes on the engine, and keeping what earlier ops have shown of it."""

import time
from collections.abc import Sequence
from statistics import median
from typing import TypeAlias

from opgauge.drafts import Draft, Runner
from opgauge.engines.running.isolated import IsolatedEngine
from opgauge.fingerprinting.chart import Test
from opgauge.fingerprinting.probe import Probe, Sizes
from opgauge.fingerprinting.ways import Option, Way
from opgauge.judge.observation import NoOutputs, NotRun

Answer: TypeAlias = Probe | NoOutputs
_SLOW_SECONDS = 0.05  # for each method of a batch; all the probes are about a thousand
_TIMED_BATCH, _FEW_SUBJECTS, _MOST_HANGS = 5, 12, 3


class Bench:
    def __init__(self, runner: Runner, subjects: int) -> None:
        self._runner, self.has_many = runner, subjects > _FEW_SUBJECTS
        # A program takes long to start, and then little for each method.
        self.is_program = not isinstance(runner.provider, IsolatedEngine)
        self.probes = 0  # that the engine has run
        # An engine's kernels are much alike, so these are tried first. By family; the latest last.
        self.ways: dict[object, list[Way]] = {}
        self.thresholds: dict[object, set[Test]] = {}
        self.accumulators: list[Option] = []  # that its sums have shown
        self.surveyed: set[object] = set()  # the families that have had all their shapes
        self.is_brief = False  # whether any subject has had fewer
        self._seconds: list[float] = []  # for each method

    @property
    def is_slow(self) -> bool:
        """Whether all the probes would take minutes."""
        return self.has_many and median(self._seconds or [0]) > _SLOW_SECONDS

    @property
    def given_up(self) -> NotRun | None:
        """Why the engine is asked nothing more, if it isn't."""
        return self._runner.provider.patience.given_up

    def run(self, requests: Sequence[tuple[Sizes, Draft]]) -> list[Answer]:
        start = time.monotonic()
        if self.given_up:
            return [self.given_up] * len(requests)
        outcomes = list(self._runner.outcomes([draft for _, draft in requests]))
        patience = self._runner.provider.patience
        if patience.hangs >= _MOST_HANGS:  # even far apart: a search would run into them for hours
            why = f"gave up on the engine after {patience.hangs} timeouts"
            patience.give_up(NotRun.because(why))
        if len(outcomes) >= _TIMED_BATCH and self._runner.likes_batches:
            self._seconds.append((time.monotonic() - start) / len(outcomes))
        answers: list[Answer] = []
        for (sizes, draft), outcome in zip(requests, outcomes, strict=True):
            if isinstance(outcome, NoOutputs):
                answers.append(outcome)
                continue
            probe, self.probes = Probe(sizes, draft, outcome), self.probes + 1
            mismatch = probe.observation.mismatch()
            answers.append(NoOutputs("fail", mismatch) if mismatch else probe)
        return answers
