"""Running cases on the engine, and telling quickly whether and how each one fails."""

import itertools
import logging
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from opgauge.arithmetics.model import Arithmetic
from opgauge.drafts import Draft, Runner
from opgauge.drafts.runner import blank_call
from opgauge.engines.running.patience import tells_of_a_hang
from opgauge.errors import one_line
from opgauge.hunting.space import Case
from opgauge.judge.bound import HOPELESS, Comparison, Fit
from opgauge.judge.choices import settle
from opgauge.judge.observation import NoOutputs, NotRun, Observation, Outcome
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.results import Result
from opgauge.verdicts.hearing import Hearing

WRONG_VALUES = "wrong values"
# More than a check allows: a kernel that hangs at most sizes is what a hunt is for.
_HANGS_WITH_NO_ANSWER = 12
_GROSS = 0.05  # of the largest output
_FIGURES = re.compile(r"(?:(?:0x[0-9a-f]+|trial\w+|\d+(?:\.\d+)?)[,x ]*)+")
_PLACE = re.compile(r" \([^ ()]+:\d+\)$")  # where an engine raised its exception
_TELLING_START = 160  # a long message is cut short, and where depends on its figures
_log = logging.getLogger(__name__)


class Severity(IntEnum):
    """An engine that is slightly off everywhere may have a gross fault too. It must not hide."""

    SLIGHT = 1
    GROSS = 2
    NOT_FINITE = 3  # where it should be, or the reverse


class Symptom(NamedTuple):
    kind: str  # WRONG_VALUES, "wrong shape", or an error's message without its figures
    severity: Severity = Severity.GROSS
    hangs: bool = False

    @property
    def names_its_place(self) -> bool:
        """Then all failures of this kind are one fault, whatever leads there."""
        return bool(_PLACE.search(self.kind))

    @property
    def ends_the_engine(self) -> bool:
        """Then each such trial costs a new start, or the whole timeout."""
        return self.kind.startswith(("the engine ", "the program "))


@dataclass(frozen=True, eq=False)
class Tried:
    """A case that has passed, unless it has a `symptom` or was `skipped`."""

    case: Case
    symptom: Symptom | None = None
    skipped: str | None = None  # why the engine declined it, or why it can't be judged
    outcome: Outcome = field(default=(), repr=False)  # of a failure
    blank: bool = False  # whether it passed with only zeros and NaN, which most faults leave alone


class OutOfTime(Exception):
    """No more trials are to be had. Whoever looks into a failure keeps what is known so far."""


class Tester:
    def __init__(self, runner: Runner, arithmetic: Arithmetic) -> None:
        self.runner, self.arithmetic = runner, arithmetic
        runner.provider.patience.most_with_no_answer = _HANGS_WITH_NO_ANSWER
        self.deadline = math.inf  # by time.monotonic()
        self._numbers = itertools.count()
        self._last_fitted: dict[object, Hypothesis] = {}  # by op, scheme and dtype

    @property
    def has_stopped(self) -> bool:
        """Whether the engine is to be asked nothing more."""
        return self.runner.provider.patience.given_up is not None

    def run(self, cases: Sequence[Case]) -> list[Tried]:
        """Raises OutOfTime, before it starts, if it has stopped or the deadline has passed."""
        if self.has_stopped or time.monotonic() > self.deadline:
            raise OutOfTime
        with np.errstate(all="ignore"):
            drafts = [case.build(f"trial{next(self._numbers)}")[0] for case in cases]
            sides = zip(cases, drafts, self.runner.outcomes(drafts), strict=True)
            return [self._judged(*side) for side in sides]

    def _judged(self, case: Case, draft: Draft, outcome: Outcome) -> Tried:
        if isinstance(outcome, NotRun):
            return Tried(case, skipped=outcome.reason, outcome=outcome)
        if isinstance(outcome, NoOutputs):
            if outcome.verdict == "unsupported":
                return Tried(case, skipped=outcome.reason)
            kind, hangs = without_figures(outcome.reason), tells_of_a_hang(outcome.reason)
            return Tried(case, Symptom(kind, hangs=hangs), outcome=outcome)
        call = blank_call(draft)
        observation = Observation(draft.method, [call], outcome, [call.outputs or ()], None)
        if mismatch := observation.mismatch():
            return Tried(case, Symptom(mismatch.partition(":")[0]), outcome=outcome)
        try:
            fit = self._closest(Trial(observation, self.arithmetic), (case.domain.op, case.flavour))
            if fit.holds or (self.arithmetic.all_allowed and self._is_allowed(observation)):
                return Tried(case, blank=all(map(_is_blank, fit.comparisons)))
        except Exception as error:  # one case is lost, and the report says so
            _log.debug("can't judge %s", case, exc_info=True)
            return Tried(case, skipped=f"opgauge can't judge it: {one_line(error)}")
        symptom = Symptom(WRONG_VALUES, max(map(_severity, fit.comparisons)))
        return Tried(case, symptom, outcome=outcome)

    def _closest(self, trial: Trial, kernel: object) -> Fit:
        """The search would also find what last fitted, so trying that first only saves time."""
        if kernel in self._last_fitted and (fit := trial.fit(self._last_fitted[kernel])).holds:
            return fit
        hypothesis, fit = settle(trial, Hypothesis())
        if fit.holds and hypothesis != Hypothesis():
            self._last_fitted[kernel] = hypothesis
        return fit

    def _is_allowed(self, observation: Observation) -> bool:
        hearing = Hearing(lambda _: observation, "bound", (), True, self.arithmetic)
        result = Result(engine="", package="", method=observation.method.name, verdict="pass")
        return hearing.judge(observation, result, causes=False).verdict in ("pass", "inconclusive")


def without_figures(message: str) -> str:
    """Its first line, such that one error reads the same at every size."""
    line = message.partition("\n")[0].partition(", after printing")[0]
    place = "".join(_PLACE.findall(line))
    return _FIGURES.sub("#", line.removesuffix(place))[:_TELLING_START] + place


def _is_blank(part: Comparison) -> bool:
    return not part.observed[np.isfinite(part.observed)].any()


def _severity(part: Comparison) -> Severity:
    y, error = part.expected, np.abs(part.difference[part.excess > 1]).max(initial=0)
    if error >= HOPELESS:
        return Severity.NOT_FINITE
    step = np.max(y.grid.scale) if y.grid else float(not y.is_float)  # one code is slight
    largest = np.abs(y.center[np.isfinite(y.center)]).max(initial=0)
    return Severity.GROSS if error > max(_GROSS * largest, 1.5 * step) else Severity.SLIGHT
