"""Outputs in, verdicts out, for the methods of one package."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.errors import Unsupported
from opgauge.judge import profile, symptoms
from opgauge.judge.diagnosis import Diagnosis, Diagnostician, Suspect
from opgauge.judge.observation import NoOutputs, Observation, Outcome
from opgauge.judge.trial import Trial
from opgauge.package import Package
from opgauge.package.reader import blaming
from opgauge.reference.arithmetic import Honest
from opgauge.results import Result, Rule

_TELLING_OUTPUTS = 256
_WIDE = "The bound is wide for a chain of ops, and the ratio rule that backs it up"


def judge_package(
    engine: str,
    package: Package,
    outcomes: Mapping[str, Outcome],
    rule: Rule = "bound",
    allow: Collection[str] = (),
    on_progress: Callable[[], None] = lambda: None,
) -> list[Result]:
    """A result for each method in `outcomes`. `on_progress` is called once for each.

    An outcome is looked up whenever it is needed and never kept, so with a mapping that reads
    from a file, memory follows the largest method.
    """
    with blaming(package.path), np.errstate(all="ignore"):
        judge, results = _PackageJudge(engine, package, outcomes), {}
        for name in outcomes:
            results[name] = judge.judge(name, rule)
            package.release()
            if not judge.suspects or judge.suspects[-1].name != name:
                on_progress()
        diagnostician = Diagnostician(judge.open_trial, allow, on_progress)
        for name, diagnosis in diagnostician.diagnose(judge.suspects, judge.passed).items():
            results[name] = _explained(results[name], diagnosis)
        for name in (suspect.name for suspect in judge.suspects if not package.provenance):
            if results[name].details and not judge.golden_passes(name):
                doubt = "Golden itself is outside the bound: suspect the package, or opgauge."
                results[name] = replace(results[name], details=(*results[name].details, doubt))
        for name, caveat in judge.caveats.items():
            if results[name].verdict == "pass":
                results[name] = replace(results[name], details=(caveat,))
    return list(results.values())


def _explained(result: Result, diagnosis: Diagnosis) -> Result:
    if diagnosis.unproven:
        ids = " with ".join(finding.id for finding in diagnosis.unproven)
        hint = (
            f"{ids} would fit, but too few outputs are off to rule out chance; check more methods."
        )
        return replace(result, details=(*result.details, hint))
    named = [*diagnosis.causes, *(finding for c in diagnosis.candidates for finding in c)]
    if not named:
        return replace(
            result, verdict="pass", allowed=diagnosis.allowed, message="", details=(), worst=None
        )
    return replace(
        result,
        verdict="differs"
        if all(f.kind == "convention" for f in named) and not diagnosis.refused
        else "fail",
        causes=diagnosis.causes,
        allowed=diagnosis.allowed,
        candidates=diagnosis.candidates,
        details=(),
    )


class _PackageJudge:
    def __init__(self, engine: str, package: Package, outcomes: Mapping[str, Outcome]) -> None:
        self._engine, self._package, self._outcomes = engine, package, outcomes
        self._habits: dict[object, Honest] = {}  # by dtype, the last arithmetic that fitted
        self.suspects: list[Suspect] = []
        self.passed: list[str] = []
        self.caveats: dict[str, str] = {}  # what to say of a method if it ends up a pass

    def open_trial(self, name: str) -> Trial:
        self._package.release()
        outputs = self._outcomes[name]
        assert not isinstance(outputs, NoOutputs)
        return Trial(Observation.of(self._package, name, outputs))

    def golden_passes(self, name: str) -> bool:
        """For a package from elsewhere, whose graph might not mean what the reference thinks."""
        observation = self.open_trial(name).observation
        return Trial(replace(observation, engine=observation.golden)).settle((), Honest())[1].holds

    def judge(self, name: str, rule: Rule) -> Result:
        outcome = self._outcomes[name]
        result = partial(Result, engine=self._engine, package=self._package.name, method=name)
        if isinstance(outcome, NoOutputs):
            return result(verdict=outcome.verdict, message=outcome.reason)
        result = partial(result, note=getattr(outcome, "note", None))
        observation, trial, fallback = Observation.of(self._package, name, outcome), None, None
        if mismatch := observation.mismatch():
            return result(verdict="fail", rule=rule, message=mismatch)
        if rule == "bound":
            try:
                trial = Trial(observation)
            except Unsupported as unknown:
                fallback = f"the reference does not know {unknown}"
                if observation.precise is None:
                    lack = "the package lacks the samples 'precise' for the ratio rule"
                    message = f"opgauge can't judge it: {fallback}, and {lack}"
                    return result(verdict="unsupported", message=message)
        if trial is not None:
            bounded = self._by_bound(trial, result(verdict="pass", rule="bound"))
            # Allowances compound from op to op, and can outgrow those of the ratio rule.
            if not trial.reference.compounds:
                return bounded
            if observation.precise is None:
                self.caveats[name] = f"{_WIDE} needs the samples 'precise'."
                return bounded
            if not observation.ratio_violation():
                return bounded
            if bounded.verdict != "pass":  # an allowed cause may well be what breaks the rule
                self.caveats[name] = f"{_WIDE} fails, which the allowed cause may explain."
                return bounded
            fallback = "the bound is wide for a chain of ops, so the ratio rule must hold too"
        errors = profile.under_ratio(observation)
        passed = result(verdict="pass", rule="ratio", fallback=fallback, profile=errors)
        if violation := observation.ratio_violation(dtype_floor=rule == "bound" and trial is None):
            worst, accuracy = symptoms.under_ratio(observation), observation.accuracy()
            return replace(
                passed, verdict="fail", message=violation, worst=worst, accuracy=accuracy
            )
        return passed

    def _by_bound(self, trial: Trial, passed: Result) -> Result:
        observation, name = trial.observation, passed.method
        arrays = (*observation.calls[0].inputs, *observation.golden[0])
        dtype = next((a.dtype for a in arrays if a.dtype.kind not in "iub"), None)
        arithmetic, fit = trial.settle((), self._habits.get(dtype, Honest()))
        passed = replace(passed, profile=profile.under_bound(trial, fit))
        if fit.holds:
            self._habits[dtype] = arithmetic.honest
            self.passed.append(name)
            return passed
        outputs = sum(comparison.observed.size for comparison in fit.comparisons)
        cost = outputs * max(a.shape[-1] if a.ndim else 1 for a in arrays)
        self.suspects.append(
            Suspect(name, arithmetic.honest, dtype, (outputs < _TELLING_OUTPUTS, cost))
        )
        message, worst, details = symptoms.under_bound(trial, fit)
        return replace(
            passed,
            verdict="fail",
            message=message,
            details=tuple(details),
            outside=fit.outside,
            worst=worst,
            accuracy=observation.accuracy(),
        )
