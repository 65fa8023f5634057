"""The two pass rules, on honest kernels and at their edges."""

from dataclasses import replace

import numpy as np
import pytest

from opgauge.judge import ratio
from opgauge.package import Package, SampleSet, write_package
from tests.support.helpers import edited, judge, linear_package, through, tiny_package, verdicts
from tests.support.kernels.linear import SCHEMES
from tests.support.kernels.linear_tables import HONEST

SLOW = ("decode", "prefill", "large_k_f16", "large_k_bf16")


@pytest.mark.parametrize("kernel", HONEST)
@pytest.mark.parametrize("scheme", ["float", "int4wo_g128", "8da4w_g32"])
def test_honest_kernels_pass(packages, scheme, kernel):
    """Each kernel takes another quarter of the methods; `benchmarks.rules` gives it them all."""
    path = packages / f"linear_{scheme}.ptn"
    methods = [name for name in Package(path).methods if not name.startswith(SLOW)]
    share = methods[list(HONEST).index(kernel) % 4 :: 4]
    results = judge(path, through(HONEST[kernel]), share.__contains__)
    assert [(name, r.message) for name, r in results.items() if r.verdict != "pass"] == []


@pytest.mark.parametrize("rule", ["bound", "ratio"])
def test_golden_passes(packages, rule):
    assert len(list(packages.glob("linear_*.ptn"))) == len(SCHEMES)
    for path in packages.glob("*.ptn"):
        assert verdicts(judge(path, edited(lambda y: y), rule=rule)) == {"pass"}


def test_a_method_must_keep_to_one_honest_arithmetic(packages):
    def mixed(method, calls):
        one, other = (through(HONEST[k])(method, calls) for k in ("blas", "all-in-dtype"))
        return one[:1] + other[1:]

    results = judge(packages / "linear_8da4w_g32.ptn", mixed, lambda name: name == "skewed_bf16")
    assert verdicts(results) == {"fail"}


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_one_ulp_on_one_element_fails(packages, dtype):
    def nudge(y):
        y.view(np.uint16).flat[np.abs(y).argmax()] += 1
        return y

    results = judge(
        packages / "linear_8da4w_g32.ptn", edited(nudge), lambda n: n == f"one_hot_{dtype}"
    )
    [result] = results.values()
    assert (result.verdict, result.causes) == ("fail", ())
    assert result.message.startswith("1 of 6144 outputs")


@pytest.mark.parametrize(
    ("pattern", "statistic"), [("noise", "variance"), ("lean", "offset"), ("swell", "gain")]
)
def test_errors_that_are_each_allowed_fail_together(tmp_path, pattern, statistic):
    rng = np.random.default_rng(1)
    x, w = rng.standard_normal((2, 128, 1024), np.float32)
    exact = x.astype(float) @ w.T
    sigma = 2.0**-24 * np.sqrt(1024 + 16) * (np.abs(x) @ np.abs(w).T + np.abs(exact)) / 2
    shifts = {"noise": rng.choice([-2, 2], exact.shape), "lean": 0.8, "swell": 0.8 * np.sign(exact)}
    path = linear_package(tmp_path / "a.ptn", x, w)
    [result] = judge(path, edited(lambda y: exact + sigma * shifts[pattern])).values()
    assert result.verdict == "fail"
    assert "each error is inside the bound" in result.message
    assert statistic in result.message
    assert verdicts(judge(path, edited(lambda y: exact + sigma * shifts[pattern] / 4))) == {"pass"}


def test_a_long_sum_of_one_repeated_term_is_no_false_alarm(tmp_path):
    x, w = (np.linspace(0.1, 0.9, 24, dtype=np.float32)[:, None].repeat(16384, 1) for _ in "xw")
    assert verdicts(
        judge(linear_package(tmp_path / "a.ptn", x, w), through(HONEST["sequential"]))
    ) == {"pass"}


def test_overflow_and_nan_must_be_where_the_reference_has_them(tmp_path):
    x, w = np.array([[6e4, 6e4], [1, 2], [np.nan, 1]], "f2"), np.ones((1, 2), "f2")
    with np.errstate(over="ignore"):
        path = linear_package(tmp_path / "a.ptn", x, w)
    for outputs, verdict in [
        ([np.inf, 3, np.nan], "pass"),
        ([65504, 3, np.nan], "fail"),
        ([-np.inf, 3, np.nan], "fail"),
        ([np.inf, np.nan, np.nan], "fail"),
        ([np.inf, 3, 0], "fail"),
    ]:
        for rule in ("bound", "ratio"):
            results = judge(path, edited(lambda y, ours=outputs: np.c_[ours]), rule=rule)
            assert verdicts(results) == {verdict}


def test_the_ratio_rules_line_is_the_least_squares_one():
    rng = np.random.default_rng(0)
    precise = rng.normal(2, 1, 500)
    difference = 0.1 + 0.02 * precise + rng.normal(0, 0.05, 500)
    (gain, offset), covariance = np.polyfit(precise, difference, 1, cov=True)
    ours = ratio.errors(difference, precise)
    theirs = [gain, offset, *np.sqrt(np.diag(covariance))]
    np.testing.assert_allclose([ours.gain, ours.offset, ours.gain_error, ours.offset_error], theirs)


def test_each_limit_of_the_ratio_rule_can_be_the_one_that_fails():
    precise = np.linspace(-1, 1, 4001)
    error = 1e-3 * np.resize([1, -1, -1, 1], 4001)
    spike = np.where(np.arange(4001) == 7, 5e-3, 0)
    for engine, broken in [
        (2.9 * error, None),
        (3.1 * error, "RMS error"),
        (spike, "largest error"),
        (error + 5e-4, "offset"),
        (error + 1e-3 * precise, "gain error"),
    ]:
        violation = ratio.violation(precise + engine, precise + error, precise)
        assert violation is None if broken is None else violation.startswith(f"the {broken}")


def test_a_golden_that_is_itself_outside_the_bound_is_pointed_out(tmp_path):
    package = Package(tiny_package(tmp_path / "a.ptn"))
    [call] = package.sample_set("golden")[0]
    wrong = SampleSet([[replace(call, outputs=[call.outputs[0] * np.float32(1.1)])]])
    write_package(tmp_path / "b.ptn", [package.method("forward")], {"golden": wrong})
    for name, change, doubted in (("a", lambda y: y * 1.1, False), ("b", lambda y: y, True)):
        [result] = judge(tmp_path / f"{name}.ptn", edited(change)).values()
        assert (result.verdict, "Golden itself" in " ".join(result.details)) == ("fail", doubted)
