"""The marker `opgauge_hunt`: a test for each op, which fails on that op's findings."""

import inspect
from pathlib import Path
from typing import Any

import pytest

import opgauge
from opgauge.errors import OpgaugeError, UsageError, unknown_name
from opgauge.hunting.selection import axes_of, domains
from opgauge.pytest_plugin.check import placed
from opgauge.report.explanation import failure_lines
from opgauge.report.text import printable
from opgauge.report.topics import verdict_line
from opgauge.results import Report

# So that a test gives the same result on every run, unless it asks otherwise.
_TRIALS, _SEED = 1000, 0


def parameters(marker: pytest.Mark, metafunc: pytest.Metafunc) -> list[Any]:
    known = [*inspect.signature(opgauge.hunt).parameters, "strict"]
    try:
        for key in marker.kwargs.keys() - set(known):
            raise unknown_name("keyword", key, known)
        if marker.args or ("engine" in marker.kwargs) == ("command" in marker.kwargs):
            raise UsageError("give one of engine= and command=, and only keywords")
        folder = metafunc.definition.path.parent
        given = {k: v if v is None else placed(k, v, folder) for k, v in marker.kwargs.items()}
        ops, schemes, dtypes, shape = map(given.get, ("ops", "schemes", "dtypes", "shape"))
        found = domains(ops, schemes, dtypes, shape or {})
    except OpgaugeError as error:
        problem = f"{metafunc.definition.name}: opgauge: {printable(str(error))}"
        raise pytest.Collector.CollectError(problem) from None
    return [pytest.param(HuntTest(domain.op, given), id=domain.op) for domain in found]


class HuntTest:
    """Stands for the hunt in one op, from collection until its test has run."""

    def __init__(self, op: str, given: dict[str, Any]) -> None:
        shape = {name: x for name, x in (given.get("shape") or {}).items() if name in axes_of(op)}
        budget = {} if given.get("seconds") else {"trials": _TRIALS}
        self._options = {"seed": _SEED, **budget, **given, "ops": [op], "shape": shape}
        self._strict = bool(self._options.pop("strict", False))

    def hunt(self, out: Path) -> Report:
        try:
            return opgauge.hunt(**{"out": out, **self._options})
        except OpgaugeError as error:
            raise pytest.fail.Exception(f"opgauge: {printable(str(error))}", False) from None

    def conclude(self, report: Report) -> None:
        """Return if nothing was found. Otherwise fail or xfail the test."""
        failing = [result for result in report.results if result.fails(strict=self._strict)]
        if failing:
            pytest.fail("\n\n".join("\n".join(failure_lines(r)) for r in failing), pytrace=False)
        if report.gaps():  # to skip would let a run be green that has shown nothing
            said = f"the engine ran no case; {verdict_line(report.results[0])}"
            pytest.fail(printable(said), pytrace=False)
        if report.results:
            pytest.xfail(printable("; ".join(map(verdict_line, report.results))))
