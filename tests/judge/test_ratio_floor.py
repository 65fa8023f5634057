"""Ops that the reference doesn't know: the ratio rule, with a floor that suits the dtype."""

import numpy as np
import pytest
import torch

import opgauge
from opgauge.catalog import Case
from tests.support.helpers import judge


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    x = torch.arange(1.0, 9.0)  # eager's results for these are exact in every dtype
    case = Case.of("sums", lambda x: (x > 4, x.cummax(0).values, x.sort().indices), x)
    [made] = opgauge.generate(tmp_path_factory.mktemp("ratio"), sources=case, schemes="float")
    return made.path


def off_by(output, steps):
    def outputs_of(method, calls):
        outputs = [array.copy() for array in calls[0].outputs]
        bits = outputs[output].view(f"u{outputs[output].itemsize}")
        bits[0 if bits.itemsize == 1 else -1] += np.uint8(steps)
        return [outputs]

    return outputs_of


def verdicts(results):
    return [result.verdict for result in results.values()]


def test_the_next_float_passes_and_one_further_off_does_not(path):
    results = judge(path, off_by(1, 1))
    assert {(r.verdict, r.rule) for r in results.values()} == {("pass", "ratio")}
    assert verdicts(judge(path, off_by(1, 3))) == ["pass", "fail", "fail"]  # f32, f16, bf16
    assert verdicts(judge(path, off_by(1, 200))) == ["fail"] * 3


def test_asking_for_the_ratio_rule_gives_executorchs_floor(path):
    assert verdicts(judge(path, off_by(1, 1), rule="ratio")) == ["pass", "fail", "fail"]


@pytest.mark.parametrize(("output", "kind"), [(0, "booleans"), (2, "integers")])
def test_other_outputs_must_be_equal(path, output, kind):
    messages = {result.message for result in judge(path, off_by(output, 1)).values()}
    assert messages == {f"in output {output}, 1 of 8 {kind} differ from golden"}
