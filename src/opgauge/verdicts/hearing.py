"""The verdicts on some methods of one engine: first the pass rules, and then the causes.

A verdict comes from its own method's outputs alone, whichever others are heard with it.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from opgauge.arithmetics.model import RECORDED, Arithmetic
from opgauge.errors import Unsupported
from opgauge.judge import profile, resolution, symptoms
from opgauge.judge.bound import Fit
from opgauge.judge.choices import are_few, settle
from opgauge.judge.observation import Observation
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.package.dtypes import describe, is_float
from opgauge.reference.choices import ARITHMETIC, DECLARED, Choices
from opgauge.results import Result, Rule
from opgauge.verdicts import under_arithmetic

if TYPE_CHECKING:
    from opgauge.verdicts.explaining import Explainer


class Hearing:
    """`observe` reads a method again, so that only one is in memory at a time.

    `trusted`: opgauge recorded the package, so its graphs mean what the reference thinks.
    """

    def __init__(
        self,
        observe: Callable[[str], Observation],
        rule: Rule,
        allow: Collection[str],
        trusted: bool,
        arithmetic: Arithmetic = RECORDED,
    ) -> None:
        self._observe, self._rule, self._trusted = observe, rule, trusted
        self._arithmetic = arithmetic.allowing(*allow)
        self._habits: dict[object, Choices] = {}  # by dtype, the last that fitted
        self._passed: list[str] = []
        self._explainer: Explainer | None = None

    def judge(self, observation: Observation, blank: Result, causes: bool = True) -> Result:
        """`blank` says whose result it is. If it fails the bound, `diagnose` has the last word.

        Without `causes` the verdict is final at once, and no fault is named.
        """
        try:
            return self.judge_or_raise(observation, blank, causes)
        except Unsupported as unknown:
            blank, fallback = self._described(blank, observation), str(unknown)
        if observation.precise is not None:
            return _by_ratio(observation.for_the_ratio_rule(), blank, fallback)
        lack = "the package lacks the samples 'precise' for the ratio rule"
        message = f"opgauge can't judge it: {fallback}, and {lack}"
        return replace(blank, verdict="unsupported", rule=None, message=message)

    def judge_or_raise(self, observation: Observation, blank: Result, causes: bool) -> Result:
        """As `judge`, but a method that has no bound raises Unsupported."""
        blank = self._described(blank, observation)
        if mismatch := observation.mismatch():
            return replace(blank, verdict="fail", message=mismatch)
        if self._rule == "ratio":
            return _by_ratio(observation.for_the_ratio_rule(), blank, None)
        try:
            trial = Trial(observation, self._arithmetic)
            with trial.guard():
                return self._by_bound(trial, blank, causes)
        except Unsupported as unknown:
            raise Unsupported(f"the reference does not know {unknown}") from unknown

    def diagnose(self, one_kernel: bool = True) -> dict[str, Result]:
        """The final results of the methods that were outside their bounds.

        With `one_kernel`, a method that passed speaks against a cause that would have failed it.
        """
        passed = self._passed if one_kernel else []
        results = {} if self._explainer is None else self._explainer.results(passed)
        return {n: under_arithmetic.with_cost(r, self._arithmetic) for n, r in results.items()}

    def _described(self, blank: Result, observation: Observation) -> Result:
        inputs = tuple(describe(a.dtype, a.shape) for a in observation.calls[0].inputs)
        return replace(blank, inputs=inputs, rule=self._rule)

    def _by_bound(self, trial: Trial, blank: Result, causes: bool) -> Result:
        observation, name = trial.observation, blank.method
        hypothesis, fit = self._closest(trial)
        result = replace(blank, sizes=trial.sizes, profile=profile.under_bound(trial, fit))
        if fit.holds:
            self._passed.append(name)
            result = resolution.with_worth(result, trial, hypothesis, fit)
            return under_arithmetic.noted(result, self._arithmetic, trial, hypothesis)
        result = symptoms.described(replace(result, verdict="fail"), trial, fit)
        # PyTorch computes a few ops less exactly than the bound asks. It must pass all the same.
        as_good = result.accuracy is not None and not observation.ratio_violation(dtype_floor=True)
        if (as_good or not self._trusted) and not settle(trial.of_golden(), Hypothesis())[1].holds:
            if as_good:
                return _by_ratio(observation, blank, "PyTorch's own result is outside the bound")
            result = replace(result, details=(*result.details, symptoms.DOUBTFUL_GOLDEN))
        result = under_arithmetic.noted(result, self._arithmetic, trial, hypothesis)
        if self._explainer is None:
            from opgauge.verdicts.explaining import Explainer  # a run that passes needs no causes

            self._explainer = Explainer(self._observe, self._arithmetic)
        if not causes:
            return self._explainer.verdict(trial, hypothesis, result)
        self._explainer.take(trial, hypothesis, result)
        return result

    def _closest(self, trial: Trial) -> tuple[Hypothesis, Fit]:
        """Methods of one dtype mostly share a kernel, so what fitted the last is tried first."""
        arrays = (*trial.observation.calls[0].inputs, *trial.observation.golden[0])
        dtype = next((a.dtype for a in arrays if is_float(a.dtype)), None)
        if dtype in self._habits:
            habit = Hypothesis(self._habits[dtype])
            # The search would have found it too, so the habit changes only the time.
            fit = trial.fit(habit)
            is_fine = fit.holds and resolution.of_fit(trial, fit) <= resolution.COARSEST
            if is_fine and are_few(fit.freedoms):
                return habit, fit
        hypothesis, fit = settle(trial, Hypothesis())
        if fit.holds and fit.freedoms:
            self._habits[dtype] = hypothesis.choices.choosing({ARITHMETIC: DECLARED})
        return hypothesis, fit


def _by_ratio(observation: Observation, blank: Result, fallback: str | None) -> Result:
    """Where it stands in for the bound rule, its floor suits the dtype."""
    dtype_floor, errors = fallback is not None, profile.under_ratio(observation)
    result = replace(blank, rule="ratio", fallback=fallback, profile=errors)
    worth = resolution.under_ratio(observation, dtype_floor)
    if violation := observation.ratio_violation(dtype_floor):
        return worth._replace(doubt=violation).of(result, observation, "fail")
    return worth.of(result, observation)
