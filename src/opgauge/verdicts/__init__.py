"""Outputs in, verdicts and causes out, as plain data. Never imports torch."""

from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np

from opgauge.arithmetics.model import RECORDED, Arithmetic
from opgauge.judge.observation import QUANTIZED_ACTIVATIONS, NoOutputs, Observation, Outcome
from opgauge.package import Package
from opgauge.package.reader import blaming
from opgauge.results import Result, Rule
from opgauge.verdicts.hearing import Hearing


def judge_package(
    engine: str,
    package: Package,
    outcomes: Mapping[str, Outcome],
    rule: Rule = "bound",
    allow: Collection[str] = (),
    on_progress: Callable[[Result], None] = lambda result: None,
    arithmetic: Arithmetic = RECORDED,
) -> list[Result]:
    """A result for each method in `outcomes`. `on_progress` is called with each, before
    causes are looked for.

    An outcome is looked up whenever it is needed and never kept, so with a mapping that reads
    from a file, memory follows the largest method.
    """

    def observe(name: str) -> Observation:
        package.release()
        outputs = outcomes[name]
        assert not isinstance(outputs, NoOutputs)
        return Observation.of(package, name, outputs)

    results: dict[str, Result] = {}
    int8 = QUANTIZED_ACTIVATIONS in (*allow, *arithmetic.all_allowed)
    with blaming(package.path), np.errstate(all="ignore"):
        hearing = Hearing(observe, rule, allow, bool(package.provenance), arithmetic)
        for name in outcomes:
            outcome = outcomes[name]
            blank = partial(Result, engine=engine, package=package.name, method=name)
            if isinstance(outcome, NoOutputs):
                results[name] = outcome.as_result(blank)
            else:
                noted = blank(verdict="pass", note=getattr(outcome, "note", None))
                results[name] = hearing.judge(Observation.of(package, name, outcome, int8), noted)
            package.release()
            on_progress(results[name])
        return list((results | hearing.diagnose()).values())
