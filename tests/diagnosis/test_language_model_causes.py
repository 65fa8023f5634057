"""Faults planted in norms, softmax, attention and embeddings get their cause, and only those do."""

import pytest

import opgauge
from tests.support.helpers import judge, named, through, verdicts
from tests.support.kernels.language_model_tables import FAULTS, HONEST, OPS, SCHEMES

IN_TABLE = [name for name, fault in FAULTS.items() if fault.causes]
SLOW = ("decode", "prefill_long", "vocabulary")
# With few methods to contradict it, a wrong cause has its best chance.
SMALL = ("odd_", "small_rows_f", "small_rows_b", "causal_more_keys")


@pytest.fixture(scope="module")
def paths(recorded):
    return {path.stem: path for path in recorded(OPS, SCHEMES)}


def quick(method):
    return not method.startswith(SLOW)


def results_of(paths, name, keep=quick, **options):
    kernel, packages, _, dtype = FAULTS[name]
    return judge(
        paths[packages[-1]],
        through(kernel),
        lambda method: method.endswith(f"_{dtype}") and keep(method),
        **options,
    )


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_passes(paths, name):
    for package in HONEST[name].packages:
        results = judge(paths[package], through(HONEST[name].kernel), quick)
        assert {(result.verdict, result.rule) for result in results.values()} == {("pass", "bound")}


@pytest.mark.parametrize("name", IN_TABLE)
def test_a_planted_fault_is_named(paths, name):
    results, expected = results_of(paths, name), set(FAULTS[name].causes.split())
    assert named(results) == expected
    assert [r.method for r in results.values() if r.verdict != "pass" and not r.causes] == []
    kinds = {opgauge.causes()[cause].kind for cause in expected}
    assert verdicts(results) - {"pass"} == {"fail" if "fault" in kinds else "differs"}


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in IN_TABLE])
def test_a_fault_outside_the_table_fails_with_no_cause(paths, name):
    results = results_of(paths, name, lambda method: method.startswith(SMALL))
    assert (verdicts(results) - {"pass"}, named(results)) == ({"fail"}, set())


@pytest.mark.parametrize(
    ("name", "probe", "text"),
    [
        ("built-in-epsilon", "small_rows", "uses an epsilon of 1e-05"),
        ("unbiased", "narrow", "divides the sum of squares by n - 1"),
        ("other-corner", "causal_more", "aligns the causal mask with the last key"),
        ("tiled-heads", "prefill_grouped", "key-value head h % kv_heads"),
    ],
)
def test_a_probe_alone_tells_the_form_of_a_fault(paths, name, probe, text):
    results = results_of(paths, name, lambda method: method.startswith(probe))
    [said] = {cause.text for result in results.values() for cause in result.causes}
    assert said.endswith(text)


def test_an_engine_that_averages_empty_rows_may_be_allowed_to(paths):
    assert verdicts(results_of(paths, "lowest-float-mask", allow=["masked-row"])) == {"pass"}
    assert "fail" in verdicts(results_of(paths, "nan-rows", allow=["masked-row"]))
