"""Audits on real engines: with taps, with fusions, and a node at a time."""

import numpy as np
import pytest

import opgauge
from opgauge.auditing import tapping
from opgauge.errors import Interrupted
from opgauge.package import Package
from tests.support.models import onnx_models, tflite_models
from tests.support.models.auditing import not_passed
from tests.support.models.onnx_models import F32, Builder, saved

DROPS_BIAS = "tests.support.models.engines:drops_bias"


def test_onnx_runtime_passes_each_node_and_each_group_that_it_fuses(tmp_path):
    model = onnx_models.transformer()
    report = opgauge.audit(saved(model, tmp_path, "bert"), engine="onnxruntime")
    assert [(r.package, r.method, r.verdict) for r in report.results] == [
        ("bert", node.name, "pass") for node in model.graph.node
    ]
    made_up, fusions = report.audits[0].notes
    assert "input_ids int64[1, 16]" in made_up
    assert "also ran fused. That gives the untapped outputs, bit for bit" in fusions


def test_a_fault_that_a_tap_switches_off_is_narrowed_to_its_nodes(tmp_path, monkeypatch):
    reader = tapping._Reader("tests.support.models.engines:WrongWhenFused", 32)
    monkeypatch.setitem(tapping._READERS, ("onnxruntime", "onnx"), reader)
    report = opgauge.audit(saved(onnx_models.transformer(), tmp_path), engine="onnxruntime")
    assert [entry[:2] for entry in not_passed(report)] == [("1/up + 1/up/bias", "fail")]
    assert "1/up" not in [result.method for result in report.results]


def test_onnx_runtimes_fused_softmax_is_found_and_its_package_is_small(tmp_path):
    b = Builder()

    def through(x, scale, point):
        grid = F32(scale), np.uint8(point)
        return b.DequantizeLinear(b.QuantizeLinear(x, *grid), *grid)

    y = through(
        b.Softmax(through(b.input("x", [64, 16]), 0.02, 128), name="../softmax"), 1 / 255, 0
    )
    report = opgauge.audit(saved(b.model(y), tmp_path), engine="onnxruntime", out=tmp_path / "out")
    assert not_passed(report) == [("../softmax", "fail", "gain")]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model_3_softmax.ptn"]


def test_a_node_that_the_engine_lacks_or_fails_on_costs_only_itself(tmp_path):
    b = Builder()
    x = b.Erf(b.Cast(b.input("x", [40]), to=11), name="no kernel")
    x = b.Sqrt(b.Abs(b.Cast(x, to=1)), name="invalid", strange=1)
    report = opgauge.audit(saved(b.model(b.Exp(x)), tmp_path), engine="onnxruntime")
    assert not_passed(report) == [("no kernel", "unsupported"), ("invalid", "error")]


def test_openvino_is_tapped_with_its_options(tmp_path):
    path, options = saved(onnx_models.qdq_cnn(), tmp_path), {"precision": "f32"}
    report = opgauge.audit(path, engine="ov=openvino", engine_options=options)
    assert not_passed(report) == []
    assert report.engines["ov"]["precision"] == "f32"


def test_litert_is_tapped_and_its_reference_kernels_round_twice(tmp_path):
    path, options = tflite_models.int8_cnn().saved(tmp_path), {"reference.kernels": "reference"}
    engines = ["litert", "reference=litert"]
    report = opgauge.audit(
        path,
        engine=engines,
        engine_options=options,
        allow="double-rounding",
    )
    assert not_passed(report) == []
    assert {result.engine for result in report.results if result.allowed} == {"reference"}


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_another_engine_gets_quantized_ops_whole_and_a_saved_node_fails_again(tmp_path, kind):
    path = (
        saved(onnx_models.qdq_cnn(), tmp_path)
        if kind == "onnx"
        else tflite_models.int8_cnn().saved(tmp_path)
    )
    name = "stem" if kind == "onnx" else "head"
    [result] = opgauge.audit(path, engine=DROPS_BIAS, methods=name, out=tmp_path).results
    assert (result.method, result.cause_ids) == (name, ("bias",))
    assert result.effect > 0.01
    package = Package(result.saved)
    ops = [node.op.split(".")[1] for node in package.method(package.methods[0]).graph.nodes]
    assert (ops[0], ops[-1]) == ("quantize_per_tensor", "dequantize_per_tensor")
    assert opgauge.check(result.saved, engine=DROPS_BIAS).results[0].cause_ids == ("bias",)


def test_ctrl_c_keeps_what_was_judged(tmp_path):
    def progress(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as interrupt:
        opgauge.audit(saved(onnx_models.cnn(), tmp_path), engine="reference", progress=progress)
    results = interrupt.value.so_far.results
    assert [r.verdict for r in results[:3]] == ["pass"] * 3
    assert [r.left_out for r in results] == [False] * 3 + [True] * 8
