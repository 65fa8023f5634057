"""Starting a program again after it has crashed, so that a crash costs only the method at fault.

A program that says when it starts a method names the culprit itself. Of any other, the suspects
are run in smaller and smaller groups.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opgauge.engines.running.patience import past_neighbours
from opgauge.judge.observation import NoOutputs

_LEAST_BATCH = 32
# A program that fails whatever it is given must not be started again for every method.
_MOST_FAILURES = 16


class Launch(NamedTuple):
    """How one run of the program went. Its outcomes have been kept, as if it were the only one."""

    done: Sequence[str]
    lost: Sequence[str] = ()  # those that a bad end has left without outputs, but for the culprit
    culprit: str | None = None  # the method that it is known to have ended badly in
    unexplained: NoOutputs | None = None  # for a bad end with no culprit, should none be found
    timed_out: bool = False
    quotes_others: bool = False  # whether the culprit's error may quote an earlier method


class Restarter:
    """`launch` runs some methods and keeps their outcomes. `keep` replaces one."""

    def __init__(
        self, launch: Callable[[Sequence[str]], Launch], keep: Callable[[str, NoOutputs], None]
    ) -> None:
        self._launch, self._keep = launch, keep
        self._failures_left: float = _MOST_FAILURES

    def run(self, methods: Sequence[str]) -> bool:
        """Returns whether the program ended badly on any of them."""
        waiting, size, troubled = list(methods), len(methods), False
        while waiting:
            batch, waiting = waiting[:size], waiting[size:]
            launch = self._launch(batch)
            troubled |= bool(launch.culprit or launch.unexplained)
            if launch.unexplained is None:
                self._failures_left = float("inf")  # so it is not one that never works
                waiting = [*launch.lost, *waiting]
            else:
                self._failures_left -= 1
                if len(batch) > 1:
                    self._narrow_down(launch)
            # Exporting all the rest after each of many crashes would take quadratic time.
            size = max(4 * len(launch.done), _LEAST_BATCH)
            if launch.timed_out:  # a program keeps the package's order, so the batch ends early
                later, neighbours = past_neighbours(waiting)
                waiting, size = later + neighbours, min(size, len(later))
        return troubled

    def _narrow_down(self, launch: Launch) -> None:
        assert launch.unexplained is not None
        # The last to finish may have damaged the heap, and the crash have come as it was freed.
        last_done = launch.done[-1:] if launch.lost else []
        suspects = launch.lost or launch.done
        first, *others = suspects
        half = len(others) // 2
        found = False
        for group in filter(None, [last_done, [first], others[:half], others[half:]]):
            if self._failures_left <= 0:
                return
            found |= self.run(group)
        # Together they may only have needed more time. But a crash must not pass unreported.
        if not found and not launch.timed_out:
            for name in last_done or suspects:
                self._keep(name, launch.unexplained)
