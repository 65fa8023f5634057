"""Data on which a bound is easily too wide, or too narrow."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opgauge import assertion
from opgauge.package import Package
from tests.support import invariants
from tests.support.helpers import edited, judge, through, verdicts
from tests.support.invariants import verdict_on
from tests.support.strangers import FAULTS, HONEST, ORDERS, Stranger
from tests.support.tensors import randn

attend = F.scaled_dot_product_attention


def verdict(y, function, *inputs):
    return verdict_on(assertion.observe(function, inputs, []), [[np.asarray(y)]]).verdict


def layer_norm(x):
    return F.layer_norm(x, [768])


def softmax(x):
    return x.softmax(-1)


@pytest.mark.parametrize(
    ("function", "offset", "gain"),
    [(layer_norm, 1e5, 0), (softmax, -1e9, 0), (layer_norm, 1e3, 1.01), (softmax, -1e9, 1.1)],
)
def test_a_large_offset_hides_no_plain_fault(function, offset, gain):
    x = randn(4, 768) + offset
    assert verdict(function(x), function, x) == "pass"
    assert verdict(function(x) * gain, function, x) in ("fail", "inconclusive")


def test_a_long_context_hides_no_gain():
    q, k, v = randn(1, 1, 1, 16), randn(1, 1, 131072, 16, seed=1), randn(1, 1, 131072, 16, seed=2)
    assert verdict(attend(q, k, v), attend, q, k, v) == "pass"
    assert verdict(attend(q, k, v) * 1.1, attend, q, k, v) == "fail"


def test_a_long_context_hides_no_narrow_cache():
    q, k, v = randn(1, 2, 1, 64), randn(1, 2, 8192, 64, seed=1), randn(1, 2, 8192, 64, seed=2)
    y = attend(q, k.bfloat16().float(), v.bfloat16().float())
    assert verdict(y, attend, q, k, v) == "fail"


@pytest.mark.parametrize("k", [3969, 16384])
@pytest.mark.parametrize("data", ["nearly flat", "alternating"])
def test_sums_of_similar_terms_pass_in_any_order(k, data):
    x = 0.7 + 1e-6 * randn(2, k)
    x = x if data == "nearly flat" else torch.tensor([0.7, 0.3]).repeat(2, k)[:, :k].contiguous()
    w = randn(4, 1).expand(4, k).contiguous()
    observation = assertion.observe(F.linear, (x, w), [])
    ys = [Stranger(order).load(observation.method)(x.numpy(), w.numpy()) for order in ORDERS]
    assert {verdict_on(observation, [y]).verdict for y in (*ys, *observation.golden)} == {"pass"}
    assert verdict(F.linear(x, w) * 1.01, F.linear, x, w) == "fail"


@pytest.mark.parametrize("name", ["distributed", "distributed-fma"])
def test_scaling_the_code_and_the_zero_point_apart_passes(recorded, name):
    for path in recorded(["dequantize_per_tensor", "add"], ["float", "int8"]):
        assert verdicts(judge(path, through(HONEST[name]))) == {"pass"}


def test_a_wide_allowed_bound_lets_no_zeros_pass(recorded):
    [path] = recorded(["linear"], ["float"])
    in_bf16 = through(FAULTS["sums-in-bf16"].engine())

    def outputs(method, calls):
        return (edited(np.zeros_like) if method.name == "decode_f32" else in_bf16)(method, calls)

    chosen = ("lost_term_f32", "small_f32", "decode_f32").__contains__
    results = judge(path, outputs, chosen, allow=["narrow-accumulator"])
    assert results.pop("decode_f32").verdict == "fail"
    assert verdicts(results) == {"pass"}


def test_scores_that_may_be_hundreds_off_raise_no_false_alarm():
    """The exponential of such a range is within a factor of 1,000 of float64's largest number."""
    assert invariants.on_generated(47007)[0] == []


@pytest.mark.parametrize("start", range(0, 300, 100))
def test_both_invariants_hold_on_generated_methods(start):
    outcomes = [invariants.on_generated(seed) for seed in range(start, start + 100)]
    assert [line for broken, _ in outcomes for line in broken] == []
    assert sum(counts["spoiled", "fail"] for _, counts in outcomes) > 50


def test_both_invariants_hold_on_a_method_of_every_package(recorded):
    broken, spoiled = [], 0
    for number, package in enumerate(map(Package, recorded())):
        names = [n for n in package.methods if not n.startswith(("decode", "prefill", "large"))]
        name = names[number * 7 % len(names)]  # `benchmarks.invariants` takes every method
        lines, counts = invariants.on_recorded(package, name, number)
        broken += lines
        spoiled += counts["spoiled", "fail"]
    assert (broken, spoiled > 150) == ([], True)


@pytest.mark.parametrize(
    ("cause", "change"),
    [("gain", lambda y: y * 1.1), ("offset", lambda y: y + 100), ("unwritten", np.triu)],
)
def test_allowing_a_cause_that_fits_any_size_excuses_no_large_error(recorded, cause, change):
    [path] = recorded(["add"], ["float"])
    assert verdicts(judge(path, edited(change), "outer_f32".__eq__, allow=[cause])) == {"fail"}
