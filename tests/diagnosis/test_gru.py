"""The GRU's bound passes honest kernels and stays tight, and planted faults get their cause."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from opgauge.engines.onnxruntime import OnnxRuntimeEngine
from opgauge.judge.observation import calls_of
from opgauge.package import Call, Package, SampleSet, write_package
from opgauge.record.trace import trace
from opgauge.reference.interpreter import Reference
from tests.support.helpers import judge, named, verdicts
from tests.support.kernels.gru import HONEST, GruKernel, in_half

QUICK = ("gates", "small_hidden_bias", "stacked", "time_major", "no_bias")


@pytest.fixture(scope="module")
def gru(recorded):
    paths = recorded(["gru"], ["float", "w8a32"])
    return {path.stem.removeprefix("gru_"): path for path in paths}


def quick(name):
    return name.startswith(QUICK)


def traced(seed, width, size, batch, steps, gain, depth=1, **options):
    """A random GRU whose weights are `gain` times what keeps a signal's size, and its inputs."""
    torch.manual_seed(seed)
    model = torch.nn.GRU(width, size, depth, batch_first=True, **options).requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_(0, gain / parameter.shape[1] ** 0.5 if parameter.ndim == 2 else 0.5)
    states = depth * (1 + model.bidirectional)
    inputs = torch.randn(batch, steps, width), torch.rand(states, batch, size) * 2 - 1
    return trace("gru", model.eval(), inputs, {}), [tensor.numpy() for tensor in inputs]


def bounded(method, calls):
    reference = Reference(method)
    return reference.run(reference.bind(calls)).results


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_passes(gru, name):
    results = judge(gru["w8a32"], HONEST[name].outputs)
    assert {(r.verdict, r.rule) for r in results.values()} == {("pass", "bound")}


def test_honest_engines_pass_over_many_seeds_and_gains():
    """From GRUs that forget at once to chaotic ones, where the errors grow and the bound must."""
    engines = [OnnxRuntimeEngine(), *HONEST.values()]
    for seed in range(40):
        rng = np.random.default_rng(seed)
        width, size, batch, steps = map(int, rng.integers(1, [24, 40, 3, 30]))
        run, inputs = traced(
            seed, width, size, batch, steps, 2.0 ** (seed % 5 - 1), 1 + seed % 3 // 2
        )
        values = bounded(run.method, [inputs])
        for outputs in (run.outputs, *(engine.load(run.method)(*inputs) for engine in engines)):
            for output, value in zip(outputs, values, strict=True):
                assert (np.abs(np.asarray(output) - value.center) <= value.margin).all(), seed


def test_the_bound_of_every_case_is_finer_than_f16(gru):
    for package in map(Package, gru.values()):
        for name in package.methods:
            calls = [call.inputs for call in calls_of(package, "golden", name)]
            states, _ = bounded(package.method(name), calls)
            assert states.margin.max() < 2.0**-12, name  # half an ulp between 0.5 and 1


def test_the_bound_does_not_grow_with_time():
    run, inputs = traced(0, 16, 48, 1, 300, gain=1)
    margin = bounded(run.method, [inputs])[0].margin[0, 0]
    assert margin[-100:].mean() < 1.5 * margin[20:120].mean() < 5e-5


def test_a_gru_that_amplifies_its_errors_is_still_held_to_the_bound(tmp_path):
    run, inputs = traced(0, 40, 64, 1, 100, gain=3.5)
    golden = [output.numpy() for output in run.outputs]
    samples = SampleSet([[Call("gru", inputs, golden)]])
    write_package(tmp_path / "a.ptn", [run.method], {"golden": samples, "precise": samples})
    [result] = judge(tmp_path / "a.ptn", lambda method, calls: [[golden[0], -golden[1]]]).values()
    assert (result.verdict, result.rule) == ("fail", "bound")
    assert verdicts(judge(tmp_path / "a.ptn", lambda method, calls: [golden])) == {"pass"}


def other_scales(pick):
    def biases(w_i, w_h, b_i, b_h):
        s_i, s_h = pick(w_i[1], w_h[1], b_i[1])
        return b_i[0] * s_i, b_h[0] * s_h

    return GruKernel(biases=biases)


FAULTS = {
    "onnx-order": (GruKernel(gates="zrn"), "gru-gate-order", "order update, reset, new"),
    "new-first": (GruKernel(gates="nrz"), "gru-gate-order", "order new, reset, update"),
    "z-turned": (
        GruKernel(blend=lambda z, new, old: z * new + (1 - z) * old),
        "gru-gate-order",
        "keeps 1 - z",
    ),
    "reset-before": (GruKernel(reset="before"), "gru-reset-placement", "before the matmul"),
    "bias-outside": (GruKernel(reset="between"), "gru-reset-placement", "outside the reset"),
    "weight-scale": (other_scales(lambda i, h, b: (b, h)), "gru-bias-scale", "hidden weights"),
    "some-factor": (other_scales(lambda i, h, b: (b, b * 1.37)), "gru-bias-scale", "by 1.37"),
    "no-hidden-bias": (other_scales(lambda i, h, b: (b, 0 * b)), "bias", "drops the hidden"),
    "time-major": (GruKernel(ignores_batch_first=True), "layout", "batch and time"),
    "f16-operands": (GruKernel(in_half), "narrow-operands", "both operands to f16"),
    "naive-tanh": (
        GruKernel(tanh=lambda x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)),
        "activation-overflow",
        "exp(2x)",
    ),
    "naive-sigmoid": (
        GruKernel(sigmoid=lambda x: np.exp(x) / (1 + np.exp(x))),
        "activation-overflow",
        "sigmoid",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_named(gru, name):
    kernel, cause, text = FAULTS[name]
    keep = "saturated_f32".__eq__ if cause == "activation-overflow" else quick
    results = judge(gru["w8a32"], kernel.outputs, keep)
    failed = [result for result in results.values() if result.verdict != "pass"]
    assert {(r.verdict, *(c.id for c in r.causes)) for r in failed} == {("fail", cause)}
    assert all(text in result.causes[0].text for result in failed)


def test_onnxs_default_gru_gets_both_of_its_causes(gru):
    results = judge(gru["float"], GruKernel(gates="zrn", reset="before").outputs, quick)
    assert {tuple(cause.id for cause in result.causes) for result in results.values()} == {
        ("gru-gate-order", "gru-reset-placement")
    }


def half(x):
    return x.astype(np.float16).astype(np.float32)


UNKNOWN = {
    "hard-sigmoid": GruKernel(sigmoid=lambda x: (x / 5 + 0.5).clip(0, 1)),
    "f16-gates": GruKernel(tanh=lambda x: half(np.tanh(x))),
    "f16-sums": GruKernel(lambda x, codes, scale, bias: half(x @ codes.T * scale + bias)),
    "coarse-tanh": GruKernel(tanh=lambda x: np.round(np.tanh(x) * 2**14) / 2**14),
    "state-ignored": GruKernel(first_state=np.zeros_like),
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_a_fault_outside_the_table_fails_with_no_cause(gru, name):
    results = judge(gru["w8a32"], UNKNOWN[name].outputs, lambda m: m.startswith(("gates", "odd")))
    assert (verdicts(results), named(results)) == ({"fail"}, set())


def test_later_calls_take_the_state_that_the_last_one_gave(gru):
    calls = calls_of(Package(gru["w8a32"]), "golden", "streaming_f32")
    carried = [(b.inputs[1] == a.outputs[1]).all() for a, b in pairwise(calls)]
    assert carried == ([True] * 7 + [False]) * 2 + [True] * 7
