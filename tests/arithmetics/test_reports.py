"""An arithmetic from the command line to the reports."""

import numpy as np

import opgauge
from opgauge.report.explanation import failure_lines
from opgauge.report.summary import summarize
from opgauge.results import ArithmeticUse
from tests.support.helpers import edited, judge, results_in, tiny_package
from tests.support.made_up import report, result

ENGINE = """
import numpy as np

class Engine:
    def load(self, method):
        weight = method.constant("w").astype(np.float16).astype(np.float32)
        return lambda x: x @ weight.T
"""


def test_check_takes_a_file_and_says_what_it_costs(cli, tmp_path):
    tiny_package(tmp_path / "p.ptn")
    (tmp_path / "e.py").write_text(ENGINE)
    (tmp_path / "npu.toml").write_text('[[rule]]\nround.weights = "f16"\n')
    words = ["check", "p.ptn", "--engine", "e.py:Engine", "--arithmetic"]
    done = cli(*words, "npu.toml", "--json", "r.json")
    [found] = results_in(tmp_path / "r.json").values()
    cost = found["arithmetic"].pop("cost_db")
    rules = ["all ops: weights rounded to f16"]
    assert found["arithmetic"] == {"name": "npu", "rules": rules, "followed": True}
    assert 70 < cost < 80  # 13 bits
    assert f"The arithmetic npu costs accuracy: median {cost:.0f} dB" in done.stdout
    assert "--arithmetic npu.toml" in found["rerun"]
    assert opgauge.read_json(tmp_path / "r.json").passed()

    done = cli(*words, "npu")
    assert done.returncode == 2
    assert done.stderr == "opgauge: unknown arithmetic 'npu'; for the file, give npu.toml\n"


def test_allow_is_the_same_as_the_list_in_a_file(tmp_path):
    (tmp_path / "a.toml").write_text('allow = ["narrow-output"]')
    package, outputs = tiny_package(tmp_path / "p.ptn"), edited(lambda y: y.astype(np.float16))
    [flag] = judge(package, outputs, allow=["narrow-output"]).values()
    [file] = judge(package, outputs, arithmetic=opgauge.arithmetic(tmp_path / "a.toml")).values()
    assert flag.verdict == file.verdict == "pass"
    assert flag.allowed == file.allowed != ()
    assert flag.arithmetic.cost_db == file.arithmetic.cost_db > 60


def test_the_summary_and_a_failure_name_the_rules():
    def use(followed=True, cost=None):
        return ArithmeticUse("npu", ("linear: operands rounded to bf16",), followed, cost)

    failure = result("d", "fail", arithmetic=use())
    results = [result(name, arithmetic=use(cost=cost)) for name, cost in [("a", 40), ("b", 50)]]
    run = report(*results, result("c", arithmetic=use(False, 0)), failure)
    assert {line.text for line in summarize(run, False, None)} >= {
        "mine, linear: operands rounded to bf16 (costs 45 dB; 2 methods)",
        "mine computes as recorded, and not as declared (1 method)",
        "The arithmetic npu costs accuracy: median 45 dB, most 50 dB (linear_float b).",
    }
    assert "The arithmetic npu says of linear: operands rounded to bf16." in failure_lines(failure)
