"""What a result gains under a declared arithmetic: its rules, their cost, and one more check."""

import math
from dataclasses import replace

from opgauge.arithmetics.model import Arithmetic
from opgauge.judge import resolution
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.reference.choices import ARITHMETIC, AS_RECORDED, DECLARED
from opgauge.results import Accuracy, ArithmeticUse, Result

_LEAST_ERROR = 2.0**-25  # about that of a result that is rightly rounded to float32


def noted(result: Result, arithmetic: Arithmetic, trial: Trial, fitted: Hypothesis) -> Result:
    if trial.declared is None or not trial.declared.used:
        return result
    rules = tuple(str(arithmetic.all_rules[number]) for number in sorted(trial.declared.used))
    followed = fitted.choices.option(ARITHMETIC, (DECLARED, AS_RECORDED)) == DECLARED
    result = replace(result, arithmetic=ArithmeticUse(arithmetic.name, rules, followed))
    if result.verdict != "pass":
        return result
    result = replace(result, accuracy=trial.observation.accuracy())
    if followed and trial.declared.predicts:
        recorded = fitted.under(fitted.choices.choosing({ARITHMETIC: AS_RECORDED}))
        if looks := resolution.plainly_wrong(trial, trial.fit(recorded, rough=True)):
            message = f"the outputs are {looks}, and on this data the arithmetic gives that too"
            return replace(result, verdict="inconclusive", message=message)
    return with_cost(result, arithmetic)


def with_cost(result: Result, arithmetic: Arithmetic) -> Result:
    """For a pass that owes something to a rule or to an allowed cause."""
    if result.verdict != "pass" or not (result.arithmetic or result.allowed):
        return result
    use = result.arithmetic or ArithmeticUse(arithmetic.name)
    return replace(result, arithmetic=replace(use, cost_db=_cost(result.accuracy)))


def _cost(accuracy: Accuracy | None) -> float | None:
    if accuracy is None or not math.isfinite(accuracy.engine + accuracy.golden):
        return None
    return cost_db(accuracy.engine, accuracy.golden)


def cost_db(error: float, recorded_error: float) -> float:
    """From two errors that are relative to the size of the outputs."""
    ours, eager = (max(one, _LEAST_ERROR) for one in (error, recorded_error))
    return round(20 * math.log10(ours / eager), 1)
