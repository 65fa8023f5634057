"""The built-in engines on the packages of W8A32."""

from dataclasses import replace

import pytest
from torch.utils._python_dispatch import TorchDispatchMode

from opgauge import Unsupported
from opgauge.engines.onnxruntime import OnnxRuntimeEngine
from opgauge.engines.torch import TorchEngine
from opgauge.engines.w8a32 import W8A32Engine
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from tests.support.helpers import judge, named, through, verdicts


class Watching(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.add(func._opname)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("op", "fused"), [("linear", "linear"), ("conv1d", "conv"), ("gru", "gru")]
)
def test_the_engine_passes_through_its_fused_op(recorded, op, fused):
    [path] = recorded([op], ["w8a32"])
    results = judge(path, through(W8A32Engine()))
    assert {(result.verdict, result.rule) for result in results.values()} == {("pass", "bound")}

    package = Package(path)
    name = next(iter(package.methods))
    kernel = W8A32Engine().load(package.method(name))
    with Watching() as watching:
        kernel(*calls_of(package, "golden", name)[0].inputs)
    assert {seen for seen in watching.seen if "quantize" in seen} == {f"quantized_w8a32_{fused}"}


@pytest.mark.parametrize("engine", [TorchEngine, OnnxRuntimeEngine])
def test_other_engines_pass_the_gru(recorded, engine):
    for path in recorded(["gru"], ["float", "w8a32"]):
        assert verdicts(judge(path, through(engine()))) == {"pass"}


def test_weights_are_quantized_as_recorded_but_for_onnx_runtimes_division(recorded):
    [path] = recorded(["quantize_w8"])
    for engine in (TorchEngine, W8A32Engine):
        assert verdicts(judge(path, through(engine()))) == {"pass"}
    results = judge(path, through(OnnxRuntimeEngine()))
    assert (verdicts(results), named(results)) == ({"pass", "differs"}, {"divides"})


def test_the_engine_declines_what_it_cannot_fuse(recorded):
    floats, quantized = (Package(*recorded(["gru"], [scheme])) for scheme in ("float", "w8a32"))
    with pytest.raises(Unsupported, match="without int8 weights"):
        W8A32Engine().load(floats.method("gates_f32"))

    method = quantized.method("gates_f32")
    *others, bias, gru = method.graph.nodes
    nodes = (*others, replace(bias, args={**bias.args, "scale": 0.5}), gru)
    with pytest.raises(Unsupported, match="its biases have different scales"):
        W8A32Engine().load(replace(method, graph=replace(method.graph, nodes=nodes)))
