"""A marked test's parameters, and what each verdict means to pytest."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from opgauge.errors import OpgaugeError
from opgauge.pytest_plugin.check import Check
from opgauge.report.explanation import failure_lines
from opgauge.report.text import printable
from opgauge.report.topics import verdict_line
from opgauge.results import UNDECIDED, Result


def parameters(marker: pytest.Mark, metafunc: pytest.Metafunc) -> list[Any]:
    try:
        check = Check(marker.args, marker.kwargs, metafunc.definition.path.parent)
    except (OpgaugeError, OSError) as error:
        problem = f"{metafunc.definition.name}: opgauge: {printable(str(error))}"
        raise pytest.Collector.CollectError(problem) from None
    xdist = metafunc.config.pluginmanager.hasplugin("xdist")
    return [
        pytest.param(
            MethodTest(check, path, method),
            id=f"{path.stem}-{method}",
            marks=[pytest.mark.xdist_group(path.stem)] if xdist else [],
        )
        for path, methods in check.methods.items()
        for method in methods
    ]


class MethodTest:
    """Stands for one method, from collection until its test has run."""

    def __init__(self, check: Check, path: Path, method: str) -> None:
        self._check, self._path, self._method = check, path, method

    def judge(self, config: pytest.Config, temporary: pytest.TempPathFactory) -> Result:
        self._shared = temporary.getbasetemp() / "opgauge"
        if worker := getattr(config, "workerinput", None):
            self._shared = temporary.getbasetemp().parent / f"opgauge-{worker['testrunuid']}"
        self._shared.mkdir(exist_ok=True)
        return self._results(self._path)[self._method]

    def conclude(self, result: Result) -> None:
        """Return if the method passed. Otherwise fail, xfail or skip its test."""
        said = printable(verdict_line(result))
        if result.fails(strict=self._check.strict):
            pytest.fail("\n".join(failure_lines(result)), pytrace=False)
        if result.verdict in UNDECIDED:
            if gap := self._nothing_shown():
                pytest.fail(f"{gap}; this one is {said}", pytrace=False)
            pytest.skip(said)
        if result.verdict != "pass":
            reason = result.expected.reason if result.expected else ""
            pytest.xfail(f"{said}: {printable(reason)}" if reason else said)
        if result.expected:
            warnings.warn(f"this now passes; update {result.expected.place}", stacklevel=1)

    def _results(self, path: Path) -> Mapping[str, Result]:
        try:
            return self._check.results(path, self._shared)
        except OpgaugeError as error:
            raise pytest.fail.Exception(f"opgauge: {printable(str(error))}", False) from None

    def _nothing_shown(self) -> str | None:
        """A run of nothing but skips must not be green. The last test answers for that."""
        paths = list(reversed(self._check.methods))
        if (self._path, self._method) != (paths[0], self._check.methods[paths[0]][-1]):
            return None
        ran = False
        for result in (result for path in paths for result in self._results(path).values()):
            if result.verdict not in UNDECIDED:
                return None  # at once, so that no further package is judged just for this
            ran |= result.verdict == "inconclusive"
        if ran:
            return "the engine has shown nothing: every method that it ran is inconclusive"
        return "the engine ran no method"
