"""Causes in graphs of several ops, their independence of other methods, and the budget."""

import numpy as np
import pytest
import torch.nn.functional as F

from opgauge import assertion
from opgauge.diagnosis import search
from opgauge.results import Result
from opgauge.verdicts.hearing import Hearing
from tests.support.helpers import judge, named, through
from tests.support.strangers import FAULTS, HONEST
from tests.support.tensors import randn


def diagnosed(function, inputs, outputs_of, allow=()):
    observation = assertion.observe(function, inputs, [])
    observation.engine[0][:] = outputs_of(observation.method, observation.calls)[0]
    hearing = Hearing(lambda name: observation, "bound", allow, trusted=True)
    blank = Result(engine="", package="", method=observation.method.name, verdict="pass")
    with np.errstate(all="ignore"):
        result = hearing.judge(observation, blank)
        return hearing.diagnose().get(result.method, result), observation.method.graph


def chain(x, *parameters):
    for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
        x = F.linear(x, weight, bias)
    return x


LAYERS = [p for n in range(5) for p in (randn(35, 35, seed=n) / 6, randn(35, seed=9 + n))]
CHAIN = (randn(7, 35, seed=20), *LAYERS)


@pytest.mark.parametrize(
    ("fault", "node"), [("bias-dropped", 1), ("factors-bf16", 2), ("gain-1.01", 0), ("halved", 3)]
)
def test_a_fault_in_one_of_five_linears_gets_its_node(fault, node):
    result, graph = diagnosed(chain, CHAIN, through(FAULTS[fault].engine(node=node)))
    [cause] = result.causes
    assert (cause.id, cause.node) == (FAULTS[fault].causes[0], graph.nodes[node].name)


@pytest.mark.parametrize("allow", [(), ["narrow-operands"], ["narrow-accumulator"], ["bias"]])
def test_allowing_a_cause_neither_fails_an_honest_chain_nor_passes_a_faulty_one(allow):
    honest, faulty = (through(e) for e in (HONEST["unrounded"], FAULTS["halved"].engine(node=2)))
    assert diagnosed(chain, CHAIN, honest, allow)[0].verdict == "pass"
    assert diagnosed(chain, CHAIN, faulty, allow)[0].verdict in ("fail", "inconclusive")


def test_a_further_fault_is_described_beside_an_allowed_one():
    def outputs(method, calls):
        [[y]] = through(FAULTS["factors-bf16"].engine())(method, calls)
        y[:, -2:] += np.random.default_rng(0).uniform(1, 2, (7, 2)).astype(y.dtype)
        return [[y]]

    result, _ = diagnosed(chain, CHAIN[:3], outputs, ["narrow-operands"])
    assert (result.verdict, [cause.id for cause in result.allowed]) == ("fail", ["narrow-operands"])
    assert "only in the last 2 of 35 columns" in " ".join(result.details)


@pytest.mark.parametrize("allow", [(), ["scales-bf16"], ["narrow-accumulator"]])
def test_a_result_is_the_same_alone_and_among_methods_with_other_faults(recorded, allow):
    [path] = recorded(["linear"], ["int4wo_g32"])
    faults = {
        "small_f32": "scales-bf16",
        "odd_groups_f32": "high-nibble-first",
        "tall_f32": "sums-in-bf16",
        "skewed_f32": "sums-in-bf16",
        "zero_row_f32": "gain-1.01",
    }

    def outputs(method, calls):
        return through(FAULTS[faults[method.name]].engine())(method, calls)

    together = judge(path, outputs, faults.__contains__, allow=allow)
    for name, result in together.items():
        alone = judge(path, outputs, name.__eq__, allow=allow)
        assert alone[name].verdict == result.verdict
        assert named(alone) <= {cause.id for cause in result.causes}
    assert {"nibble-order", "gain"} <= named(together)


def noisy(method, calls):
    y = calls[0].outputs[0]
    return [[y * np.random.default_rng(0).normal(1, 0.01, y.shape).astype(y.dtype)]]


def test_a_large_convolution_is_searched_within_its_memory():
    inputs = randn(1, 16, 224, 224), randn(16, 16, 3, 3, seed=1)
    result, _ = diagnosed(F.conv2d, inputs, noisy)
    assert (result.verdict, result.causes) == ("fail", ())
    assert "cut short" not in " ".join(result.details)


def test_when_the_budget_ends_the_verdict_stands_and_says_so(monkeypatch):
    monkeypatch.setattr(search, "SECONDS", 0)
    monkeypatch.setattr(search, "EVALUATIONS", 0)
    result, _ = diagnosed(chain, CHAIN, noisy)
    assert result.verdict == "fail"
    assert "cut short" in result.details[-1]


@pytest.mark.parametrize(
    "fault",
    ["stores-bf16", "gain-1.01", "plus-0.01", "odd-elements-zero", "shifted-by-one", "reversed"],
)
@pytest.mark.parametrize("op", ["add", "conv2d", "softmax", "rope"])
def test_the_residual_names_a_plain_fault_on_any_op(recorded, op, fault, caplog):
    caplog.set_level("DEBUG", "opgauge")
    [path] = recorded([op], ["float"])
    case = {"add": "same_shape", "conv2d": "depthwise", "softmax": "odd", "rope": "own_positions"}
    results = judge(path, through(FAULTS[fault].engine()), f"{case[op]}_f32".__eq__)
    assert named(results) == set(FAULTS[fault].causes)
    assert caplog.records == []  # no edit raised
