"""A hunt in one engine: searching, and looking into each failure that no finding accounts for."""

import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opgauge.hunting.bug import Bug, investigate
from opgauge.hunting.duplicates import Diagnosed, merged
from opgauge.hunting.inquiry import Inquiry
from opgauge.hunting.keeping import Keeper
from opgauge.hunting.search import Search, Track
from opgauge.hunting.space import Domain
from opgauge.hunting.trying import Tester, Tried
from opgauge.hunting.wording import described
from opgauge.results import Result

_LEAST_ALLOWANCE = 30  # seconds for all failures together, however short the hunt
_LEADS = 6  # of the other failures that an inquiry meets, so many are followed up


@dataclass(frozen=True)
class Budget:
    """Either seconds or trials. With trials, nothing depends on a clock."""

    seconds: float = math.inf
    trials: float = math.inf
    findings: float = math.inf


class Hunter:
    def __init__(
        self, tester: Tester, domains: Sequence[Domain], budget: Budget, seed: int, keeper: Keeper
    ) -> None:
        self._tester, self._budget, self._seed, self._keeper = tester, budget, seed, keeper
        self.search = Search(tester, domains, seed)
        self.trials = 0
        self._known: list[Diagnosed] = []
        self._pending: list[Tried] = []
        self._searching = self._investigating = 0.0  # seconds so far
        self._repeats: Counter[object] = Counter()  # by op and kind: inquiries that found no news
        self._passed_over: Counter[object] = Counter()

    @property
    def _findings(self) -> list[Diagnosed]:
        return [known for known in self._known if known.result.verdict != "pass"]

    def results(self) -> list[Result]:
        return [described(*finding) for finding in self._findings]

    @property
    def _bugs(self) -> list[Bug]:
        return [known.bug for known in self._known]

    def hunt(self, progress: Callable[[int, int], None]) -> None:
        """`progress` is called with the trials and the findings so far."""
        for shares in self.search.rounds():
            for number, (track, wanted) in enumerate(shares):
                if count := self._affordable(wanted, len(shares) - number):
                    self._run(track, count)
                    progress(self.trials, len(self._findings))
            self.look_into_failures(progress)
            if not self._affordable(1, 1):
                return

    def look_into_failures(self, progress: Callable[[int, int], None]) -> None:
        """Those that the search has met. Once the tester has stopped, they are kept as they are."""
        while len(self._findings) < self._budget.findings and (failure := self._next_failure()):
            self._look_into(failure)
            progress(self.trials, len(self._findings))

    def _affordable(self, wanted: int, tracks: int) -> int:
        """At most `wanted` trials, and no more than a fair share for so many tracks."""
        budget = self._budget
        # Looking into failures takes at most half of the search's time.
        seconds = budget.seconds - self._searching - min(self._investigating, budget.seconds / 2)
        by_clock = seconds * (self.trials + 1) / (self._searching + 1e-3)
        left = min(by_clock, budget.trials - self.trials)
        if left <= 0 or self._tester.has_stopped or len(self._findings) >= budget.findings:
            return 0
        return wanted if left >= wanted * tracks else math.ceil(left / tracks)

    def _run(self, track: Track, count: int) -> None:
        start, self._tester.deadline = time.monotonic(), math.inf
        results = track.run(self._tester, count, self._bugs)
        self._pending += (tried for tried in results if tried.symptom and not self._is_known(tried))
        self.trials += len(results)
        self._searching += time.monotonic() - start

    def _is_known(self, tried: Tried) -> bool:
        return any(bug.accounts_for(tried) for bug in self._bugs)

    def _next_failure(self) -> Tried | None:
        """The lightest. Each inquiry that ends at a known bug makes it pass over more."""
        self._pending.sort(key=lambda tried: -tried.case.work)
        while self._pending:
            if not self._is_known(failure := self._pending.pop()):
                self._passed_over[topic := _topic(failure)] += 1
                if self._passed_over[topic] >= 3 ** self._repeats[topic]:
                    self._passed_over[topic] = 0
                    return failure
        return None

    def _look_into(self, failure: Tried) -> None:
        assert failure.symptom is not None
        start = time.monotonic()
        allowance = max(self._budget.seconds, _LEAST_ALLOWANCE) - self._investigating
        ops = {tried.case.domain.op for tried in (failure, *self._pending)}
        self._tester.deadline = start + max(0.75 * allowance / len(ops), 1)
        inquiry = Inquiry(self._tester, failure.symptom, self._is_known)
        rng = random.Random(f"{self._seed} {len(self._known)} {self._repeats.total()}")
        try:
            new = self._keeper.diagnose(investigate(inquiry, failure, rng))
        except KeyboardInterrupt:  # so that the lightest of them can still be kept
            shrunk = (t for t in filter(inquiry.fails, inquiry.history) if not t.case.given)
            self._pending += [failure, *shrunk]
            raise
        if merged(new, self._known):
            self._repeats[_topic(failure)] += 1
        else:
            # The judge has the last word, so that `check` says the same of what is kept.
            self._known.append(new if new.result.verdict == "pass" else self._keeper.keep(new))
        # Shrinking may have slipped to another fault, or met one on the way.
        met = (
            tried for tried in (failure, *inquiry.history) if tried.symptom and not tried.case.given
        )
        if self._is_known(new.bug.smallest):
            self._pending += itertools.islice((t for t in met if not self._is_known(t)), _LEADS)
        self._investigating += time.monotonic() - start


def _topic(failure: Tried) -> object:
    return failure.case.domain.op, failure.symptom
