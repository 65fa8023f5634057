"""Planted faults get their cause, and nothing else gets one."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Call, Package, SampleSet, write_package
from tests.support.helpers import edited, judge, named, through, verdicts
from tests.support.kernels.linear import Kernel
from tests.support.kernels.linear_tables import FAULTS, HONEST, LITERALLY_TRUE, noise, symmetric

SLOW = ("decode", "prefill", "large_k", "same_sign")
ALIKE = ("outlier_channel", "skewed", "tall", "unbatched", "n1", "one_hot")  # to the other cases
WEIGHT_ONLY = ("needless-quantization",)
PARAMETERS = ("weight", "bias")
SAMPLE = ("small", "tall", "rank4", "skewed", "one_hot", "ties", "zero_range", "bias_only_m1")
IN_TABLE = [name for name, fault in FAULTS.items() if fault.causes]


def quick(dtype):
    return lambda name: name.endswith(f"_{dtype}") and not name.startswith(SLOW)


@pytest.mark.parametrize("name", IN_TABLE)
def test_a_planted_fault_is_named(packages, name):
    scheme = "int4wo_g32" if name in WEIGHT_ONLY else "8da4w_g32"
    dtype = "bf16" if name == "truncated-cast" else "f32"

    def keep(method):  # `benchmarks.rules` takes every method
        is_twin = "_m1_" in method and not method.startswith(("odd_groups", "bias_only"))
        return quick(dtype)(method) and not is_twin and not method.startswith(ALIKE)

    results = judge(packages / f"linear_{scheme}.ptn", through(FAULTS[name].kernel), keep)
    expected = set(FAULTS[name].causes.split())
    assert named(results) == expected
    kinds = {opgauge.causes()[cause].kind for cause in expected}
    # On a probe, a fault may give the very outputs of a convention, and then the result says so.
    plain = {n: r for n, r in results.items() if "so it only differs" not in "".join(r.details)}
    assert verdicts(plain) - {"pass"} == {"fail" if "fault" in kinds else "differs"}


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in IN_TABLE])
def test_a_fault_outside_the_table_fails_with_no_cause(packages, name):
    def keep(method):  # a search that finds nothing is slow; the benchmark takes every method
        return method.removesuffix("_f16") in SAMPLE

    results = judge(packages / "linear_8da4w_g128.ptn", through(FAULTS[name].kernel), keep)
    assert verdicts(results) - {"pass"} == {"fail"}
    assert named(results) <= set(LITERALLY_TRUE.get(name, ()))


def test_two_causes_are_found_at_once_in_every_dtype(packages):
    kernel = through(FAULTS["bf16-scales-and-symmetric"].kernel)
    results = judge(
        packages / "linear_8da4w_g32.ptn", kernel, lambda name: name.startswith("skewed")
    )
    assert {name: [cause.id for cause in r.causes] for name, r in results.items()} == {
        "skewed_f32": ["activations-symmetric", "scales-bf16"],
        "skewed_f16": ["activations-symmetric", "scales-bf16"],
        "skewed_bf16": ["activations-symmetric"],
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bias-times-0.97", "by 0.97"),
        ("floor-1e-5", "at 1e-05"),
        ("blocks-of-32", "±127, in blocks of 32"),
    ],
)
def test_the_fitted_parameter_is_named(packages, name, text):
    results = judge(packages / "linear_8da4w_g128.ptn", through(FAULTS[name].kernel), quick("f32"))
    [said] = {cause.text for result in results.values() for cause in result.causes}
    assert said.endswith(text)


def test_other_methods_settle_what_one_cannot_tell_apart(packages, tmp_path):
    source = Package(packages / "linear_8da4w_g128.ptn")
    signed, calls = source.method("small_f32"), calls_of(source, "golden", "small_f32")
    positive = [Call("positive", [np.abs(call.inputs[0])], call.outputs) for call in calls]
    golden = SampleSet([[call] for call in (*calls, *positive)])
    path, kernel = tmp_path / "a.ptn", through(FAULTS["floored-codes"].kernel)
    write_package(path, [signed, replace(signed, name="positive")], {"golden": golden})

    [alone] = judge(path, kernel, "positive".__eq__).values()
    assert (alone.verdict, alone.causes) == ("fail", ())
    assert {finding.id for fit in alone.candidates for finding in fit} == {"floors", "truncates"}
    assert [cause.id for cause in judge(path, kernel)["positive"].causes] == ["floors"]


def test_an_allowed_cause_is_held_just_as_tightly(packages):
    path, allow = packages / "linear_8da4w_g32.ptn", ["activations-per-block"]

    def outcome(outputs_of):
        keep = ("skewed_f32", "outlier_channel_f32", "odd_groups_f32")
        return judge(path, outputs_of, keep.__contains__, allow=allow)

    blocks = {size: through(Kernel(quantize=symmetric(size))) for size in (32, 64)}
    assert verdicts(outcome(blocks[64])) == verdicts(outcome(through(HONEST["blas"]))) == {"pass"}
    assert all("blocks of 64" in r.allowed[0].text for r in outcome(blocks[64]).values())

    fickle = outcome(
        lambda method, calls: blocks[32 if "odd" in method.name else 64](method, calls)
    )
    assert verdicts(fickle) == {"pass"}  # each method has its own verdict
    assert "per weight group" in fickle["odd_groups_f32"].allowed[0].text

    also_gain = Kernel(quantize=symmetric(64), finish=lambda y, o: y * np.float32(1.002))
    assert verdicts(outcome(through(also_gain))) == {"fail"}
    also_no_bias = outcome(through(Kernel(quantize=symmetric(64), total=lambda o: o.x @ o.w.T)))
    assert (verdicts(also_no_bias), named(also_no_bias)) == ({"fail"}, {"bias"})


def jittered(y):
    return y * np.random.default_rng(0).normal(1, 1e-3, y.shape)


def spoil(where):
    def change(y):
        y[where] += np.random.default_rng(0).uniform(1, 2, y[where].shape)
        return y

    return change


@pytest.mark.parametrize(
    ("change", "said", "accurate"),
    [
        (spoil(np.s_[:, -3:]), "only in the last 3 of 43 columns", False),
        (spoil(np.s_[7, 5:9]), "only in row 7 and columns 5 to 8 of 43", False),
        (spoil(np.s_[1::4]), "rows 1 to 49 in steps of 4", False),
        (lambda y: jittered(y * 0.99), "a gain: the outputs are 0.99 times", False),
        (lambda y: jittered(y + 0.25), "an offset of +0.25", False),
        (lambda y: y + 2e-3 * np.resize([1, -1], y.shape), "neither a gain nor an offset", True),
    ],
)
def test_an_unexplained_failure_says_what_is_known(packages, change, said, accurate):
    path = packages / "linear_8da4w_g32.ptn"
    [result] = judge(path, edited(change), lambda name: name == "odd_groups_f32").values()
    assert (result.verdict, result.causes) == ("fail", ())
    assert said in " ".join(result.details)
    assert result.accuracy.ratio_rule_holds == accurate
    worst = result.worst
    assert (
        abs(worst.engine - worst.reference) > worst.allowance >= abs(worst.golden - worst.reference)
    )


def test_a_probe_that_repeats_one_value_is_not_evidence_many_times_over(packages):
    path, probe = packages / "linear_8da4w_g32.ptn", "f16_overflow_m1_bf16".__eq__
    for kernel in (FAULTS["weights-from-7"].kernel, Kernel(finish=lambda y, o: y * 1.002)):
        results = judge(path, through(kernel), probe)
        assert verdicts(results) in ({"fail"}, {"differs"})
        assert named(results) <= {"range-127"}


def test_symmetric_activations_of_one_token_are_not_taken_for_per_tensor(packages):
    path, kernel = packages / "linear_8da4w_g32.ptn", through(FAULTS["symmetric"].kernel)
    results = judge(path, kernel, lambda name: name.startswith("unbatched"))
    assert (verdicts(results), named(results)) == ({"differs"}, {"activations-symmetric"})


def test_a_narrow_total_of_wide_blocks_is_named_without_its_probe(packages):
    def total(o):
        narrow = np.float16(0)
        for k in range(0, o.x.shape[1], 32):
            narrow = (narrow + o.x[:, k : k + 32] @ o.w[:, k : k + 32].T).astype(np.float16)
        return narrow + o.bias

    path, kernel = packages / "linear_int4wo_g32.ptn", through(Kernel(total=total))
    assert named(judge(path, kernel, "prefill_f32".__eq__)) == {"narrow-accumulator"}


def in_bf16(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


@pytest.mark.parametrize("package", ["linear_float", "linear_int4wo_g32"])
def test_an_engine_that_runs_in_bf16_gets_each_of_its_roundings_named(packages, package):
    """As OpenVINO does on a processor with bf16 units. Its sums stay in float32."""

    def outputs(method, calls):
        weight, bias = (method.constant(method.graph.nodes[-1].args[n].name) for n in PARAMETERS)
        for x in (call.inputs[0].astype(np.float32) for call in calls):
            if package == "linear_float":
                product = in_bf16(x) @ in_bf16(weight).T
            else:
                blocks = in_bf16(x).reshape(len(x), -1, 32)
                scales = np.abs(blocks).max(-1, keepdims=True) / 127
                decoded = weight.codes() * weight.scales.astype(np.float32).repeat(32, -1)
                product = (np.rint(blocks / scales) * scales).reshape(x.shape) @ decoded.T
            yield [in_bf16(product + in_bf16(bias)).astype(calls[0].outputs[0].dtype)]

    chosen = ("small_f32", "small_f16", "odd_groups_f32", "skewed_f16").__contains__
    results = judge(packages / f"{package}.ptn", lambda *given: list(outputs(*given)), chosen)
    expected = {"narrow-operands", "narrow-output"}
    expected |= set() if package == "linear_float" else {"activations-quantized"}
    assert [{cause.id for cause in r.causes} for r in results.values()] == [expected] * 4


def test_any_wrong_value_for_each_channel_is_the_bias(packages):
    kernel = Kernel(finish=lambda y, o: y - o.bias + np.sort(o.bias))
    results = judge(packages / "linear_float.ptn", through(kernel), lambda name: "tall" in name)
    assert [[cause.id for cause in r.causes] for r in results.values()] == [["bias"]] * 3


def test_what_accounts_for_most_of_an_unexplained_error_is_a_hint(packages):
    kernel = Kernel(total=FAULTS["no-bias"].kernel.total, finish=noise(1e-3))
    (result,) = judge(packages / "linear_float.ptn", through(kernel), "tall_f32".__eq__).values()
    assert result.causes == ()
    assert "drops the bias (bias) would have most of these errors" in result.details[-1]
