"""Graphs that the catalog lacks, on which PyTorch eager is the honest engine."""

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed

import opgauge
from opgauge.catalog import Case, Op
from tests.support.helpers import edited, judge, verdicts

decomposed = torch.ops.quantized_decomposed
RANDOM = np.random.default_rng(0).standard_normal((3, 32, 64), np.float32)
CODES = (RANDOM * 40).clip(-128, 127).astype(np.int8)


def q(x, scale, zero_point):
    return decomposed.quantize_per_tensor(x.float(), scale, zero_point, -128, 127, torch.int8)


def dq(x, scale, zero_point):
    return decomposed.dequantize_per_tensor(x, scale, zero_point, -128, 127, torch.int8)


def root_of_ties(x):
    return dq(q(dq(q(x, 1 / 16, -128), 1 / 16, -128).sqrt(), 0.02, -128), 0.02, -128)


def add_codes(a, b):
    return q(dq(a, 0.03, 3) + dq(b, 0.03, 3), 0.06, -5)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    cases = [
        Case.of("ties", root_of_ties, ((np.arange(64, dtype=np.float32) + 0.5) / 16,)),
        Case.of("fma", lambda a, b, c: a * b + c, tuple(RANDOM)),
        Case.of("codes", add_codes, tuple(CODES[:2])),
    ]
    op = Op("chains", lambda: cases, ("f32",))
    [made] = opgauge.generate(tmp_path_factory.mktemp("chains"), sources=op, schemes=["float"])
    assert made.methods == len(cases), made
    return made.path


def test_eager_passes_by_the_bound(path):
    results = judge(path, edited(lambda y: y)).values()
    assert {(r.verdict, r.rule) for r in results} == {("pass", "bound")}


def test_a_product_may_go_unrounded_into_an_addition(path):
    def fused(method, calls):
        return [
            [(a.astype(float) * b + c).astype(a.dtype)] for a, b, c in (c.inputs for c in calls)
        ]

    assert verdicts(judge(path, fused, lambda name: name == "fma_f32")) == {"pass"}


@pytest.mark.parametrize(("half", "verdict"), [(0, "pass"), (1, "pass"), (2, "fail")])
def test_with_codes_at_its_edges_only_ties_are_free(path, half, verdict):
    def shifted(method, calls):
        sums = (a.astype(int) + b - 6 + half for a, b in (call.inputs for call in calls))
        return [[((total >> 1) - 5).clip(-128, 127).astype(np.int8)] for total in sums]

    assert verdicts(judge(path, shifted, lambda name: name == "codes_f32")) == {verdict}
