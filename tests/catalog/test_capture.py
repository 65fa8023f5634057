"""Cases from a model, and the report on its layers."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.package.dtypes import F32
from opgauge.report.layer_tables import layer_tables
from tests.support.helpers import judge


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = nn.Linear(2, 2)
        self.block = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
        self.words = nn.Embedding(50, 32)

    def forward(self, ids, scale=1.0):
        return self.block(self.words(ids) * scale)


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Encoder()


IDS = torch.arange(40).reshape(2, 20)


def inputs_of(case):
    return case.build(np.random.default_rng(0), F32).samples


def test_each_layer_that_is_reached_gives_a_case_and_the_model_is_left_as_it_was(model):
    cases = opgauge.capture(model, {"ids": IDS, "scale": 2.0})
    assert [(case.name, case.captured) for case in cases] == [
        ("words", "Embedding"),
        ("block.norm1", "LayerNorm"),
        ("block.linear1", "Linear"),
        ("block.linear2", "Linear"),
        ("block.norm2", "LayerNorm"),
    ]
    assert all(m.training and not m._forward_pre_hooks for m in model.modules())


def test_a_case_has_the_activations_as_they_arrived_and_a_sample_for_each_call():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    x = torch.randn(3, 4)
    model = nn.Sequential(first, nn.ReLU(inplace=True), second, first)
    cases = opgauge.capture(model, x, types=[nn.Linear, nn.ReLU])
    with torch.no_grad():
        expected = [[x, second(first(x).relu())], [first(x)], [first(x).relu()]]
    for case, tensors in zip(cases, expected, strict=True):
        np.testing.assert_array_equal([sample[0] for sample in inputs_of(case)], np.stack(tensors))


@pytest.mark.parametrize(
    ("layer", "shape", "kept"),
    [
        (nn.Linear(4, 2), (3, 20, 4), (1, 16, 4)),
        (nn.LayerNorm((2, 3)), (40, 2, 3), (16, 2, 3)),
        (nn.Conv2d(3, 2, 7, 2, 3), (2, 3, 64, 64), (1, 3, 7, 7)),
        (nn.Conv2d(3, 2, 3, padding="same"), (9, 3, 2, 2), (4, 3, 2, 2)),
        (nn.Conv1d(3, 2, 3, dilation=2), (3, 100), (3, 20)),
        (nn.GRU(4, 2, batch_first=True), (2, 30, 4), (2, 8, 4)),
    ],
)
def test_tokens_are_capped(layer, shape, kept):
    [capped], [whole] = (
        opgauge.capture(layer, torch.ones(shape), max_tokens=n) for n in (16, None)
    )
    assert (inputs_of(capped)[0][0].shape, inputs_of(whole)[0][0].shape) == (kept, shape)


def test_a_whole_block_is_captured_with_its_keyword_arguments(tmp_path):
    block = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model = nn.TransformerEncoder(block, 1, enable_nested_tensor=False).eval()
    inputs = {
        "src": torch.randn(1, 5, 16),
        "mask": nn.Transformer.generate_square_subsequent_mask(5),
    }
    cases = opgauge.capture(model, inputs, types=[nn.TransformerEncoderLayer])
    [made] = opgauge.generate(tmp_path, sources=cases, schemes="float", dtypes="f32")
    package = Package(made.path)
    [call] = calls_of(package, "golden", "layers.0_f32")
    np.testing.assert_allclose(call.outputs[0], model(**inputs).detach(), atol=1e-5)
    ops = {node.op for node in package.method("layers.0_f32").graph.nodes}
    assert "aten.scaled_dot_product_attention.default" in ops


def test_layers_are_filtered_by_path(model):
    cases = opgauge.capture(model, IDS, layers=["*.linear?", "words"])
    assert [case.name for case in cases] == ["words", "block.linear1", "block.linear2"]
    with pytest.raises(opgauge.UsageError, match=r"did you mean 'block\.norm\d'"):
        opgauge.capture(model, IDS, layers="block.norm")
    with pytest.raises(opgauge.UsageError, match="reach none"):
        opgauge.capture(model, IDS, layers="unused")


def test_the_report_gives_each_schemes_cost_and_names_the_wrong_layer(model, tmp_path):
    cases = opgauge.capture(model, IDS)
    made = opgauge.generate(tmp_path, sources=cases, schemes=["float", "int4wo_g32"], dtypes="f32")
    costs = opgauge.layer_costs(tmp_path)
    [cost] = [c for c in costs if (c.layer, c.scheme) == ("block.linear2", "int4wo_g32")]
    [golden], [precise] = (
        calls_of(Package(made[1].path), name, cost.method) for name in ("golden", "precise")
    )
    error = np.linalg.norm(golden.outputs[0] - precise.outputs[0].astype(float))
    assert cost.snr_db == pytest.approx(20 * math.log10(np.linalg.norm(precise.outputs[0]) / error))
    layer, x = model.block.linear2, torch.tensor(golden.inputs[0])
    trained = layer(x).detach().numpy()
    ratio = np.linalg.norm(trained) / np.linalg.norm(golden.outputs[0] - trained)
    assert cost.unquantized_snr_db == pytest.approx(20 * math.log10(ratio), abs=0.01)
    assert cost.unquantized_snr_db < 40 < 120 < cost.snr_db

    def outputs_of(method, calls):
        gain = np.float32(1.01 if method.name == "block.linear2_f32" else 1)
        return [[call.outputs[0] * gain] for call in calls]

    lines = layer_tables(costs, list(judge(made[0].path, outputs_of).values()))
    rows = [line if isinstance(line, str) else line.text for line in lines]
    assert [row.split()[0] for row in rows if "test: fail" in row] == ["block.linear2"]
    assert (
        "test ran 5 of the 5 layers of cases, and gets 1 wrong; the first is block.linear2" in rows
    )


class Conv1D(nn.Module):
    """As GPT-2 has it."""

    def __init__(self, nf, nx):
        super().__init__()
        self.nf = nf
        self.weight, self.bias = nn.Parameter(torch.randn(nx, nf)), nn.Parameter(torch.randn(nf))

    def forward(self, x):
        return torch.addmm(self.bias, x, self.weight)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.slope = Conv1D(8, 32), nn.PReLU()

    def forward(self, x):
        return [self.slope(self.layer(rows)).softmax(-1) for rows in (x, *x.split(1))]


def test_a_models_own_layers_and_its_decoding_are_captured_and_the_rest_is_listed(tmp_path):
    model, x = Decoder(), torch.randn(10, 32)
    cases = opgauge.capture(model, x)
    assert [(case.name, len(inputs_of(case))) for case in cases] == [
        *(("layer", 1), ("layer.1x32", 8)),
        *(("slope", 1), ("slope.1x8", 8)),
    ]
    made = opgauge.generate(tmp_path, sources=cases, schemes=["float", "int4wo_g32"], dtypes="f32")
    [call] = calls_of(Package(made[0].path), "golden", "layer_f32")
    np.testing.assert_allclose(call.outputs[0], model.layer(x).detach(), atol=1e-5)
    assert Package(made[1].path).methods == ("layer_f32", "layer.1x32_f32")
    *_, coverage = layer_tables(opgauge.layer_costs(tmp_path))
    assert (
        "22 of the 33 ops that it ran, views aside. In no captured layer: 11 softmax." in coverage
    )
    assert "Of the layers' calls, 4 were past the limits" in coverage
