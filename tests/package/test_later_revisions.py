"""What ExecuTorch's later generator writes: state, dynamic sizes, a third set, and newer tags."""

import numpy as np
import pytest
import torch
from executorch.exir.native import to_native

import opgauge
from opgauge.catalog import Case
from opgauge.engines.reference import ReferenceEngine
from opgauge.engines.torch import TorchEngine
from opgauge.judge.observation import calls_of
from opgauge.package import Call, Dim, Package, SampleSet, encode, write_package
from opgauge.package.schema import QuantTag
from tests.support.helpers import judge, named, through, verdicts


class Decoder(torch.nn.Module):
    """A cache that is written in place, and a running average that is rounded in every call."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(1, 2, 12, 8), persistent=False)
        self.register_buffer("average", torch.full((8,), 0.5))

    def forward(self, x, positions):
        self.cache.index_copy_(2, positions, x)
        self.average.mul_(0.9).add_(x.mean((0, 1, 2)))
        seen = torch.arange(12) <= positions.view(-1, 1)
        heads = torch.cat([x, -x], 1) + self.average
        attend = torch.nn.functional.scaled_dot_product_attention
        return torch.nn.functional.softplus(attend(heads, *[self.cache] * 2, seen, enable_gqa=True))


@pytest.fixture(scope="module")
def stateful(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("state") / "decoder.ptn", np.random.default_rng(0)
    spans = [np.arange(*span) for span in ((0, 4), (4, 5), (5, 11), (11, 12))]
    inputs = [[rng.standard_normal((1, 2, len(at), 8), np.float32), at] for at in spans]
    tokens, first = (
        torch.export.Dim("tokens", min=1, max=8),
        tuple(map(torch.from_numpy, inputs[0])),
    )
    program = torch.export.export(Decoder(), first, dynamic_shapes=({2: tokens}, {0: tokens}))
    to_native(program).save(str(path.with_suffix(".theirs")))
    method, model = Package(path.with_suffix(".theirs")).method("forward"), Decoder()
    calls = [Call("forward", x, [model(*map(torch.from_numpy, x)).numpy()]) for x in inputs]
    write_package(path, [method], {"golden": SampleSet([calls])})
    return path


@pytest.mark.parametrize("engine", [ReferenceEngine, TorchEngine])
def test_a_method_that_keeps_state_has_the_bound_rule(stateful, engine):
    (result,) = judge(stateful, through(engine())).values()
    assert (result.verdict, result.rule) == ("pass", "bound")
    assert opgauge.inspect(stateful).methods[0].rule == "bound"


def test_an_engine_that_forgets_its_state_fails_from_the_second_call_on(stateful):
    def forgetful(method, calls):
        return [TorchEngine().load(method)(*call.inputs) for call in calls]

    (result,) = judge(stateful, forgetful).values()
    assert result.verdict == "fail"
    assert not result.worst.output.startswith("samples[0].calls[0]")


def test_a_dynamic_case_is_one_method_and_one_sample(recorded):
    package = Package(*recorded(["linear"], ["8da4w_g32"]))
    graph, golden = package.method("dynamic_batch_f16").graph, package.sample_set("golden")
    assert graph.specs[graph.outputs[0]].shape == (Dim(1, 3), Dim(1, 9), 24)
    (number,) = golden.samples_of["dynamic_batch_f16"]
    assert [call.inputs[0].shape[:2] for call in golden[number]] == [(2, 5), (1, 9), (3, 1), (2, 5)]


def test_a_case_of_ones_own_may_be_dynamic_unless_it_computes_with_a_size(tmp_path):
    samples = [torch.randn(n, 6) for n in (3, 1, 5)]
    cases = [
        Case.of("viewed", lambda x: x.view(len(x), 2, 3).tanh(), *samples, dynamic=True),
        Case.of("counted", lambda x: x / len(x), *samples, dynamic=True),
    ]
    (made,) = opgauge.generate(tmp_path, sources=cases, schemes=["float"], dtypes=["f32"])
    assert "passes a dynamic size to aten.div" in made.skipped["counted_f32"]
    assert verdicts(judge(made.path, through(TorchEngine()))) == {"pass"}


def test_int8_activations_are_recorded_as_8da4w_has_them(recorded):
    paths = recorded(["linear", "embedding"], ["int4wo_g32", "8da4w_g32", "float", "nf4"])
    packages = {path.stem: Package(path) for path in paths}
    having = {name for name, package in packages.items() if "golden-int8_act" in package.sets}
    assert having == {"linear_int4wo_g32", "linear_nf4"}
    for name in packages["linear_8da4w_g32"].methods:
        ours = calls_of(packages["linear_int4wo_g32"], "golden-int8_act", name)
        theirs = calls_of(packages["linear_8da4w_g32"], "golden", name)
        for a, b in zip(ours, theirs, strict=True):
            assert np.array_equal(a.outputs[0], b.outputs[0], equal_nan=True), name


@pytest.mark.parametrize("rule", ["bound", "ratio"])
def test_int8_activations_pass_only_where_they_are_allowed(recorded, rule):
    (path,) = recorded(["linear"], ["gguf_q4_k"])

    def quantizing(method, calls):
        return [call.outputs for call in calls_of(Package(path), "golden-int8_act", method.name)]

    keep, cause = "odd_blocks_f32".__eq__, "activations-quantized"
    strict = judge(path, quantizing, keep, rule=rule)
    assert (verdicts(strict), named(strict)) == ({"fail"}, {cause} if rule == "bound" else set())
    assert verdicts(judge(path, quantizing, keep, rule=rule, allow=[cause])) == {"pass"}


def test_an_unknown_quantization_tag_costs_only_its_method(recorded, tmp_path, monkeypatch):
    sources = [Package(*recorded(["linear"], [scheme])) for scheme in ("float", "gguf_q4_0")]
    names = ["odd_f32", "small_f32"]
    samples = [
        [calls_of(source, "golden", name)[0]] for source, name in zip(sources, names, strict=True)
    ]
    monkeypatch.setattr(encode, "QuantTag", type("Newer", (), {"CODEC": max(QuantTag) + 1}))
    methods = list(map(Package.method, sources, names))
    write_package(path := tmp_path / "newer.ptn", methods, {"golden": SampleSet(samples)})

    results = {r.method: r for r in opgauge.check(path, engine="reference").results}
    assert [results[name].verdict for name in names] == ["pass", "unsupported"]
    assert "quantization tag 3" in results["small_f32"].message
    assert [method.rule for method in opgauge.inspect(path).methods] == ["bound", None]
    (folder,) = opgauge.export(path, tmp_path / "out")
    assert "small_f32" not in (folder / "manifest.json").read_text()
