"""A user's quantizer passes only if it is exact, and the usual mismatches are named."""

import numpy as np
import pytest

from tests.support.helpers import judge, named, verdicts

f32 = np.float32


@pytest.fixture(scope="module")
def package(recorded):
    [path] = recorded(["quantize_w8"])
    return path


def quantizer(
    scale_of=lambda largest: max(largest / f32(127), f32(2**-23)),
    steps=lambda x, scale: x * (1 / scale),
    rounding=np.rint,
    lowest=-127,
    pick=lambda own: [max(own)] * len(own),
):
    """`pick` gives the magnitude that sets each tensor's scale, from the largest of each."""

    @np.errstate(all="ignore")
    def run(*tensors):
        scales = list(map(scale_of, pick([np.abs(x).max() for x in tensors])))
        codes = [
            rounding(steps(x, s)).clip(lowest, 127) for x, s in zip(tensors, scales, strict=True)
        ]
        return [*(c.astype(np.int8) for c in codes), np.array(scales[:1], f32)]

    return lambda method, calls: [run(*call.inputs) for call in calls]


def over(steps, floor=2**-23):
    return lambda largest: max(largest / f32(steps), f32(floor))


def test_the_documented_arithmetic_passes(package):
    results = judge(package, quantizer())
    assert {(result.verdict, result.rule) for result in results.values()} == {("pass", "bound")}


MISMATCHES = {
    "scale-for-128": (quantizer(over(127.5), lowest=-128), "scale-127.5"),
    "scale-for-128-clamped": (quantizer(over(127.5)), "scale-127.5"),
    "scale-for-128-divided": (
        quantizer(over(127.5), np.divide, lowest=-128),
        "divides scale-127.5",
    ),
    "separate-scales": (quantizer(pick=list), "gru-bias-scale"),
    "first-scale": (quantizer(pick=lambda own: own[:1] * len(own)), "gru-bias-scale"),
    "roundf": (
        quantizer(rounding=lambda x: np.trunc(x + np.copysign(0.5, x.astype(float)))),
        "ties-away",
    ),
    "cast": (quantizer(rounding=np.trunc), "truncates"),
    "division": (quantizer(steps=np.divide), "divides"),
    "times-1/127": (quantizer(lambda m: max(m * f32(1 / 127), f32(2**-23))), "reciprocal"),
    "other-floor": (quantizer(over(127, 1e-8)), "scale-floor"),
    "no-floor": (quantizer(over(127, 0)), "scale-floor"),
    "one-for-zeros": (quantizer(lambda m: m / f32(127) if m else f32(1)), "scale-floor"),
}


@pytest.mark.parametrize("name", MISMATCHES)
def test_a_planted_mismatch_is_named(package, name):
    outputs_of, causes = MISMATCHES[name]
    results = judge(package, outputs_of)
    assert named(results) == set(causes.split())
    assert all(result.causes for result in results.values() if result.verdict != "pass")


def test_torchaos_default_range_is_named(package):
    import torch
    from torchao.quantization.pt2e import MinMaxObserver

    def run(*arrays):
        observer = MinMaxObserver(torch.int8, torch.per_tensor_symmetric)
        tensors = [observer(torch.tensor(array)) for array in arrays]
        scale = observer.calculate_qparams()[0]
        quantize = torch.ops.quantized_decomposed.quantize_per_tensor
        codes = [quantize(x, scale.item(), 0, -128, 127, torch.int8) for x in tensors]
        return [tensor.numpy() for tensor in (*codes, scale)]

    results = judge(package, lambda method, calls: [run(*call.inputs) for call in calls])
    assert named(results) == {"scale-127.5"}
    passed = [name for name, result in results.items() if not result.causes]
    assert passed == ["zero_weight_f32", "zero_biases_f32"]


@pytest.mark.parametrize("toward", [0, np.inf])
def test_a_scale_that_is_one_bit_off_fails(package, toward):
    def outputs_of(method, calls):
        return [[*c.outputs[:-1], np.nextafter(c.outputs[-1], f32(toward))] for c in calls]

    assert "pass" not in verdicts(judge(package, outputs_of))


def test_a_scale_outside_the_table_fails_with_no_cause(package):
    results = judge(package, quantizer(over(120)), lambda name: name.startswith(("linear", "conv")))
    assert (verdicts(results), named(results)) == ({"fail"}, set())
