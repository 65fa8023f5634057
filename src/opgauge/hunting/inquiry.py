"""Asking of one case after another whether it has the failure that is being looked into."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from opgauge.hunting.generator import LIGHT
from opgauge.hunting.space import Case
from opgauge.hunting.trying import Severity, Symptom, Tester, Tried

_BATCH = 48  # for an engine that likes batches


class Inquiry:
    """`is_known` tells the failures that earlier findings account for."""

    def __init__(self, tester: Tester, symptom: Symptom, is_known: Callable[[Tried], bool]) -> None:
        self._tester, self.symptom, self._is_known = tester, symptom, is_known
        self.history: list[Tried] = []
        self._seen: dict[object, Tried] = {}

    def fails(self, tried: Tried) -> bool | None:
        """None if the trial says nothing: it was declined, or another fault hides this one."""
        if tried.symptom is None:
            return None if tried.skipped else False
        if tried.symptom.kind != self.symptom.kind:
            return None
        if self._is_known(tried):
            return (
                False if tried.symptom.severity == Severity.SLIGHT < self.symptom.severity else None
            )
        return True

    def effort(self, case: Case) -> float:
        """From 0 to 1: the share of the usual number of trials that such a failure can afford."""
        if self.symptom.hangs:
            return 0.03
        return (
            0.1 if self.symptom.ends_the_engine else min(1, max(2 * LIGHT / (case.work + 1), 0.06))
        )

    def run(self, cases: Sequence[Case]) -> list[Tried]:
        """A case that has been tried before is not run again."""
        keys = [id(c) if c.given else (c.seed, *c.settings.values()) for c in cases]
        new = [
            (k, case)
            for k, case in dict(zip(keys, cases, strict=True)).items()
            if k not in self._seen
        ]
        for batch in (new[start : start + _BATCH] for start in range(0, len(new), _BATCH)):
            results = self._tester.run([case for _, case in batch])
            self._seen.update(zip((key for key, _ in batch), results, strict=True))
            self.history += results
        return [self._seen[key] for key in keys]

    def first(self, cases: Iterable[Case], wanted: Callable[[Tried], object]) -> Tried | None:
        """The first that turns out as `wanted`. As few as can be of those after it are run."""
        in_batches = self._tester.runner.likes_batches and not self.symptom.ends_the_engine
        left = iter(cases)
        while batch := list(itertools.islice(left, _BATCH if in_batches else 1)):
            if found := next(filter(wanted, self.run(batch)), None):
                return found
        return None
