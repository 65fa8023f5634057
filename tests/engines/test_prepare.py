import time
from pathlib import Path

import pytest

import opgauge
from tests.support.kernels.linear_tables import HONEST


class Preparing:
    def __init__(self, then):
        self.then, self.state = then, "cold"

    def prepare(self, methods):
        yield
        if self.then == "raise":
            raise KeyError
        while self.then == "yield for ever":
            yield
        for _ in methods[1:]:  # in all, longer than the timeout
            time.sleep(600 if self.then == "hang" else 0.7)
            yield
        self.state = "prepared"

    def load(self, method):
        honest = HONEST["blas"].load(method)

        def kernel(x):
            return honest(x)

        kernel.note = self.state
        return kernel


@pytest.mark.parametrize(
    ("then", "trouble"),
    [("finish", None), ("hang", "timed out"), ("raise", "KeyError"), ("yield for ever", "yielded")],
)
def test_the_timeout_runs_from_step_to_step_and_a_failure_costs_no_method(recorded, then, trouble):
    progress, engine = [], f"{Path(__file__)}:Preparing"
    report = opgauge.check(
        recorded(["linear"], ["float"]),
        methods=["small_*", "k1_*"],
        engine=engine,
        engine_options={"then": then},
        timeout=3,
        progress=lambda done, total: progress.append((done, total)),
    )
    note = "cold" if trouble else "prepared"
    assert [(r.verdict, r.note) for r in report.results] == [("pass", note)] * 6
    assert (trouble or "fine") in report.engines[engine].get("prepare", "fine")
    assert max(progress) == progress[-1] == (6, 6)
