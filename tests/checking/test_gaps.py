"""What can't be judged in full says so, and takes nothing else down with it."""

from contextlib import closing
from dataclasses import replace

import numpy as np

import opgauge
from opgauge.arithmetics.model import RECORDED
from opgauge.checking.judges import Judges, JudgeTask
from opgauge.package import (
    Call,
    Constant,
    Graph,
    Method,
    Node,
    Output,
    Package,
    Ref,
    SampleSet,
    write_package,
)
from tests.support.helpers import edited, judge, rewrite, spec, tiny_package

NO_PRECISE = dict.fromkeys(
    ["samples/precise/index.json", "samples/precise/data.safetensors"], lambda _: None
)


def test_a_method_without_samples_is_unsupported_in_one_shard(tmp_path):
    package = Package(tiny_package(tmp_path / "tiny.ptn"))
    method, samples = package.method("forward"), SampleSet([package.sample_set("golden")[0]])
    write_package(
        path := tmp_path / "a.ptn", [method, replace(method, name="idle")], {"golden": samples}
    )
    first, second = (opgauge.check(path, engine="reference", shard=(k, 2)) for k in (1, 2))
    assert {r.method: r.verdict for r in first.results} == {
        "forward": "pass",
        "idle": "unsupported",
    }
    assert (second.results, opgauge.merge([first, second]).passed(strict=True)) == ((), False)


def test_an_unknown_op_without_precise_is_unsupported(tmp_path):
    unknown = tiny_package(tmp_path / "tiny.ptn", op="aten.unheard_of.default")
    [result] = judge(rewrite(unknown, tmp_path / "a.ptn", **NO_PRECISE), edited(np.copy)).values()
    assert result.verdict == "unsupported"
    assert result.message.startswith("opgauge can't judge it: the reference does not know")
    rules = [opgauge.inspect(path).methods[0].rule for path in (unknown, tmp_path / "a.ptn")]
    assert rules == ["ratio", None]


def test_a_judge_that_dies_costs_one_package(tmp_path):
    path = tiny_package(tmp_path / "a.ptn")
    outputs = [Package(path).sample_set("golden")[0][0].outputs]
    with closing(Judges(1, 2, lambda: None)) as judges:
        for y in (None, outputs):
            judges.submit(JudgeTask("mine", path, {"forward": y}, "bound", RECORDED))
        [dead], [alive] = judges.results()
    assert (dead.verdict, alive.verdict) == ("error", "pass")
    assert dead.message.startswith("opgauge failed, not the engine")


def test_a_chain_needs_no_precise_samples(tmp_path):
    x, w, b = np.random.default_rng(0).standard_normal((3, 32, 32), np.float32)
    bias, exact = b[0], (x.astype(float) @ w.T @ w.T + b[0]).astype(np.float32)
    nodes = [
        Node(
            y, "aten.linear.default", {"input": Ref(a), "weight": Ref("w"), "bias": c}, (Output(y),)
        )
        for a, c, y in [("x", None, "h"), ("h", Ref("b"), "y")]
    ]
    graph = Graph(tuple(nodes), ("x",), ("y",), dict.fromkeys("xhy", spec(x)))
    constants = {"w": Constant("w", spec(w)), "b": Constant("b", spec(bias))}
    method = Method("forward", graph, constants, data={"w": w, "b": bias})
    sets = {name: SampleSet([[Call("forward", [x], [exact])]]) for name in ("golden", "precise")}
    write_package(path := tmp_path / "a.ptn", [method], sets)

    [whole] = judge(path, edited(np.copy)).values()
    [bare] = judge(rewrite(path, tmp_path / "b.ptn", **NO_PRECISE), edited(np.copy)).values()
    [allowed] = judge(path, edited(lambda y: y - bias), allow=["bias"]).values()
    assert [r.verdict for r in (whole, bare, allowed)] == ["pass"] * 3
    assert whole.details == bare.details == ()
    assert whole.resolution == bare.resolution < 1e-4
