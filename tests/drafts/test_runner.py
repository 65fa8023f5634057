import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from opgauge.checking.providers import choose_providers
from opgauge.drafts import Runner, draft
from opgauge.judge.observation import NoOutputs

PROGRAM = Path(__file__).parents[1] / "engines" / "negating_program.py"
X = np.arange(80.0).reshape(8, 10)


def run(drafts, engine=(), command=None, timeout=30, **options):
    (provider,) = choose_providers(engine, None, command, options, timeout, False)
    with Runner(provider) as runner:
        return list(runner.outcomes(drafts))


@pytest.mark.parametrize(
    ("mood", "verdict", "reason"),
    [
        ("segfault", "error", "SIGSEGV"),
        ("hang", "error", "timed out"),
        ("decline", "unsupported", "too small"),
    ],
)
def test_an_engines_trouble_costs_one_draft(mood, verdict, reason, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ("first", "small", "last")
    drafts = [draft("linear", "float", "f32", X, X, name=name) for name in names]
    timeout = 1 if mood == "hang" else 30
    first, lost, last = run(drafts, "tests.support.user_engines:Moody", None, timeout, mood=mood)
    assert lost.verdict == verdict
    assert reason in lost.reason
    assert np.array_equal(first, [[X @ X.T]])
    assert np.array_equal(last, first)


def test_a_program_is_started_again_on_the_drafts_after_its_crash():
    made = draft("relu", "float", "f32", X)
    drafts = [made._replace(method=replace(made.method, name=name)) for name in "abcd"]
    command = [sys.executable, "-S", PROGRAM, "{inputs:raw}", "{outputs}", "exit"]
    outcomes = run(drafts, command=command)
    assert [isinstance(outcome, NoOutputs) for outcome in outcomes] == [False, True, False, False]
    assert "status 3 in this method" in outcomes[1].reason
    assert np.array_equal(outcomes[3], [[-X]])


def test_drafting_imports_neither_torch_nor_wgpu():
    script = (
        "import sys, numpy; from opgauge.drafts import draft, schemes; x = numpy.ones((1, 256))\n"
        "for scheme in schemes(): draft('linear', scheme, 'f32', x, x)\n"
        "assert not {'torch', 'wgpu'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
