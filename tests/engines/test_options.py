"""The options of the torch engine, and the labels of engines."""

import pytest
import torch

import opgauge
from opgauge.engines import Unsupported
from opgauge.engines.torch import TorchEngine
from opgauge.errors import UsageError
from opgauge.package import Package
from tests.support.helpers import judge, through, tiny_package, verdicts


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_device_runs_a_linear_or_is_said_to_be_absent(tmp_path, device):
    if getattr(torch, device).is_available():
        results = judge(tiny_package(tmp_path / "a.ptn"), through(TorchEngine(device)))
        assert verdicts(results) == {"pass"}
    else:
        with pytest.raises(UsageError, match=f"built without {device}|no device {device}"):
            TorchEngine(device)


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cpu:1", "meta"])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(UsageError, match="must be cpu, cuda, cuda:N or mps"):
        TorchEngine(device)


@pytest.mark.parametrize(
    ("scheme", "kernel"),
    [("int4wo_g32", "int4pack"), ("int8wo", "int8pack"), ("w8a32", "int8pack")],
)
def test_the_weight_only_kernels_pass_in_f32(recorded, scheme, kernel):
    engine, [path] = TorchEngine(weight_only="true"), recorded(["linear"], [scheme])
    name = "odd_small_groups_f32"
    assert kernel in engine.load(Package(path).method(name)).note
    assert verdicts(judge(path, through(engine), name.__eq__)) == {"pass"}


def test_weight_only_declines_float_weights(tmp_path):
    method = Package(tiny_package(tmp_path / "a.ptn")).method("forward")
    with pytest.raises(Unsupported, match="quantized weights"):
        TorchEngine(weight_only="true").load(method)


def test_labels_name_an_engine_in_the_report_and_in_its_options(tmp_path):
    path, engines = tiny_package(tmp_path / "a.ptn"), ["plain=onnxruntime", "low=onnxruntime"]
    report = opgauge.check(path, engine=engines, engine_options={"low.accuracy_level": "4"})
    assert [result.engine for result in report.results] == ["plain", "low"]
    assert [about["accuracy_level"] for about in report.engines.values()] == ["0", "4"]
    with pytest.raises(UsageError, match="the same label"):
        opgauge.check(path, engine=["a=torch", "a=reference"])
