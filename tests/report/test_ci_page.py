"""docs/reports.md, followed from top to bottom with an engine that lacks a remainder loop."""

import shlex
import subprocess
import sys

import numpy as np

import opgauge
from tests.support.helpers import linear_package
from tests.support.manual import snippets

ENGINE = """
import numpy as np

class MyEngine:
    def load(self, method):
        w = method.constant("w")
        return lambda x: x @ w.T * (np.arange(len(w)) < len(w) // 4 * 4)
"""


def test_its_commands_and_snippets_do_what_it_says(cli, tmp_path):
    (tmp_path / "packages").mkdir()
    (tmp_path / "my_engine.py").write_text(ENGINE)
    x, weight = np.random.default_rng(0).standard_normal((2, 43, 32), np.float32)
    linear_package(tmp_path / "packages/linear_float.ptn", x, weight, name="odd_f32")
    linear_package(tmp_path / "packages/square_float.ptn", x, weight[:32], name="even_f32")
    for line in "".join(snippets("reports.md", "sh")).splitlines():
        done = cli(*shlex.split(line, comments=True)[1:])
        assert done.returncode == ("# exits 1" in line), (line, done.stdout, done.stderr)
    subprocess.run(
        [sys.executable, "-c", *snippets("reports.md", "python")], cwd=tmp_path, check=True
    )

    (tmp_path / "by_hand.toml").write_text(*snippets("reports.md", "toml"))
    whole = opgauge.merge(tmp_path / "main.json", expect=tmp_path / "by_hand.toml")
    assert (whole.passed(), [r.cause_ids for r in whole.results]) == (True, [("tail",), ()])
    merged = opgauge.read_json(tmp_path / "merged.json")
    assert [r.profile for r in merged.results] == [r.profile for r in whole.results]
    assert vars(merged.packages["linear_float"]) == {
        "op": "linear",
        "scheme": "float",
        "versions": {},
    }

    (tmp_path / "my_engine.py").write_text(ENGINE.replace("// 4 * 4", ""))
    done = cli("check", "packages", "--engine", "my_engine.py:MyEngine", "--expect", "known.toml")
    assert done.returncode == 0
    assert done.stdout.startswith("NOW PASSES my_engine.py:MyEngine, 1 method: update known.toml:4")
