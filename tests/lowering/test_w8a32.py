"""Quantizing, fusing and lowering a user's model to W8A32."""

import copy
import io

import numpy as np
import pytest
import torch
from torch import nn
from torch.fx import Interpreter
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from opgauge import UsageError
from opgauge.lowering.w8a32 import (
    W8A32Quantizer,
    W8A32Warning,
    fuse_w8a32,
    lower_w8a32,
    quantize_w8a32,
)
from opgauge.record.trace import trace
from opgauge.reference.interpreter import Reference

pytestmark = pytest.mark.filterwarnings(
    "error::opgauge.lowering.w8a32.W8A32Warning",
    "ignore:Using padding='same'",
    "ignore:LSTM with projections",
)


class Model(nn.Module):
    """`forward` is any function of the model, which holds `parts`, and its inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, nn.Module | nn.Parameter):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def keyword_spotter(depth=2):
    def forward(m, x, state):
        states, last = m.gru(m.conv(x).permute(0, 2, 1), state)
        return m.head(states), last

    parts = {"conv": nn.Conv1d(3, 6, 3), "gru": nn.GRU(6, 5, depth, batch_first=True)}
    return Model(forward, **parts, head=nn.Linear(5, 2)), (
        torch.randn(2, 3, 7),
        torch.randn(depth, 2, 5),
    )


def calls(graph, word):
    return [node for node in graph.nodes if node.op == "call_function" and word in str(node.target)]


def stored(quantized):
    """The codes and scale behind each dequantize node."""
    nodes = calls(quantized.graph, "dequantize")
    assert {node.args[2:] for node in nodes} <= {(0, -127, 127, torch.int8)}
    return [(getattr(quantized, node.args[0].target), node.args[1]) for node in nodes]


def test_a_model_lowers_saves_loads_and_stays_within_the_bound():
    model, inputs = keyword_spotter()
    before, file = copy.deepcopy(model.state_dict()), io.BytesIO()
    torch.export.save(lower_w8a32(model, inputs), file)
    program = torch.export.load(io.BytesIO(file.getvalue()))
    assert not calls(program.graph, "dequantize")
    fused = [node.target._opname.rpartition("_")[2] for node in calls(program.graph, "opgauge")]
    assert fused == ["conv", "gru", "gru", "linear"]
    tensors = [*program.state_dict.values(), *program.constants.values()]
    assert {tensor.dtype for tensor in tensors} == {torch.int8}
    assert sum(map(torch.numel, tensors)) == sum(map(torch.numel, before.values()))
    assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training

    reference = Reference(trace("model", quantize_w8a32(model, inputs), inputs, {}).method)
    values = reference.run(reference.bind([[x.numpy() for x in inputs]])).results
    for output, value in zip(program.module()(*inputs), values, strict=True):
        assert (np.abs(output.numpy() - value.center) <= value.margin).all()
        assert value.margin.max() < 1e-4


@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_the_quantizer_gives_the_codes_and_scales_of_quantize_w8():
    model, inputs = keyword_spotter()
    with torch.no_grad():
        model.conv.bias.zero_()
        model.head.weight.mul_(1e-6)
        model.gru.bias_hh_l0.mul_(5)
        model.gru.bias_ih_l1.mul_(5)
    gru = [group for w_i, w_h, *b in model.gru.all_weights for group in ([w_i], [w_h], b)]
    groups = [[model.conv.weight], [model.conv.bias], *gru, [model.head.weight], [model.head.bias]]
    expected = []
    for group in groups:
        *codes, scale = torch.ops.opgauge.quantize_w8([tensor.detach() for tensor in group])
        expected += [(each, scale.item()) for each in codes]
    assert expected[1][1] == 2**-23
    assert_close(stored(quantize_w8a32(model, inputs)), expected, rtol=0, atol=0)

    prepared = prepare_pt2e(torch.export.export(model, inputs).module(), W8A32Quantizer())
    prepared(*inputs)
    by_hand = convert_pt2e(prepared)
    assert_close(stored(by_hand), expected, rtol=0, atol=0)
    assert_close(fuse_w8a32(by_hand)(*inputs), by_hand(*inputs))


def twice(m, x):
    return m.layer(m.layer(x))


FORMS = {
    "strided-groups": lambda: (nn.Conv1d(4, 6, 3, 2, 2, 2, 2, bias=False), (2, 4, 11)),
    "same-even": lambda: (nn.Conv1d(3, 4, 4, padding="same"), (1, 3, 9)),
    "valid-unbatched": lambda: (nn.Conv1d(3, 4, 2, padding="valid"), (3, 9)),
    "reflect": lambda: (nn.Conv1d(3, 4, 3, padding=1, padding_mode="reflect"), (2, 3, 5)),
    "batch-norm": lambda: (
        nn.Sequential(nn.Conv1d(3, 4, 3), nn.BatchNorm1d(4), nn.ReLU(True)),
        (2, 3, 6),
    ),
    "conv-twice": lambda: (Model(twice, layer=nn.Conv1d(3, 3, 2)), (2, 3, 6)),
    "time-major-viewed": lambda: (
        Model(lambda m, x: m.gru(x)[0].view(-1, 4), gru=nn.GRU(3, 4, 2, bias=False)),
        (5, 2, 3),
    ),
    "viewed-across-time": lambda: (
        Model(
            lambda m, x: m.gru(x)[0].transpose(0, 1).view(-1), gru=nn.GRU(3, 4, batch_first=True)
        ),
        (2, 5, 3),
    ),
    "conv2d-same-unbatched": lambda: (nn.Conv2d(3, 4, (2, 3), padding="same"), (3, 5, 6)),
    "conv2d-groups": lambda: (nn.Conv2d(4, 6, 3, (2, 1), (1, 2), (1, 2), 2), (2, 4, 7, 6)),
    "lstm": lambda: (nn.LSTM(3, 4, 2, batch_first=True), (2, 5, 3)),
    "unbatched-lstm": lambda: (nn.LSTM(3, 4, bias=False), (5, 3)),
    "gru-cell": lambda: (nn.GRUCell(3, 4), (2, 3)),
    "lstm-cell": lambda: (nn.LSTMCell(3, 4), (3,)),
    "no-grad": lambda: (Model(torch.no_grad()(twice), layer=nn.Linear(3, 3)), (2, 3)),
    "unbatched-gru": lambda: (nn.GRU(3, 4), (5, 3)),
    "last-state-only": lambda: (
        Model(lambda m, x: m.gru(x)[1], gru=nn.GRU(3, 4, 2, dropout=0.5)),
        (5, 2, 3),
    ),
}


class CheckingFakeValues(Interpreter):
    def run_node(self, node):
        result = super().run_node(node)
        if node.op != "output":
            for fake, real in zip(tree_leaves(node.meta["val"]), tree_leaves(result), strict=True):
                assert (fake.shape, fake.dtype) == (real.shape, real.dtype), node
                assert fake.is_contiguous() == real.is_contiguous(), node
        return result


@pytest.mark.parametrize("name", FORMS)
def test_fusing_keeps_the_results_and_the_fake_values(name):
    model, shape = FORMS[name]()
    x = torch.randn(shape)
    quantized = quantize_w8a32(model, (x,))
    code, fused = str(quantized.graph), fuse_w8a32(quantized)
    assert calls(fused.graph, "opgauge")
    assert not calls(fused.graph, "dequantize")
    assert_close(CheckingFakeValues(fused).run(x), quantized(x))
    assert_close(fused(x), model.eval()(x), rtol=0, atol=0.03)
    assert str(quantized.graph) == code


def test_a_batch_and_a_length_may_be_dynamic():
    model, (x, state) = keyword_spotter(depth=1)
    batch = torch.export.Dim("batch")
    program = lower_w8a32(model, (x, state), dynamic_shapes=(({0: batch}, {1: batch}),))
    inputs = torch.randn(5, 3, 7), torch.randn(1, 5, 5)
    assert_close(program.module()(*inputs), model(*inputs), rtol=0, atol=0.03)
    length = torch.export.Dim("length", min=8)
    program = lower_w8a32(model.conv, (torch.randn(1, 3, 9),), dynamic_shapes=({2: length},))
    assert program.module()(torch.randn(1, 3, 30)).shape == (1, 6, 28)


def written(m, x):
    m.weight[0].add_(1)
    return functional.linear(x, m.weight)


def with_nan():
    layer = nn.Linear(4, 4)
    layer.bias.data[1] = torch.nan
    return layer


DECLINED = {
    "bidirectional GRU": lambda: Model(
        lambda m, x: m.gru(x)[0], gru=nn.GRU(4, 2, bidirectional=True)
    ),
    "mul .*is not a constant": lambda: Model(lambda m, x: functional.linear(x, x[0] * 2)),
    "odd.weight is not a constant": lambda: Model(written, weight=torch.randn(4, 4)),
    "odd.bias holds a NaN": with_nan,
    "is torch.float64": lambda: Model(
        lambda m, x: m.layer(x.double()).float(), layer=nn.Linear(4, 4).double()
    ),
    "no aten.matmul": lambda: Model(lambda m, x: x @ m.weight, weight=torch.eye(4)),
    "inside control flow or autocast": lambda: Model(
        torch.autocast("cpu", enabled=False)(lambda m, x: m.layer(x)), layer=nn.Linear(4, 4)
    ),
    "LSTM with projections": lambda: Model(
        lambda m, x: m.lstm(x)[0], lstm=nn.LSTM(4, 3, proj_size=2)
    ),
    "no aten.conv_transpose1d": lambda: nn.ConvTranspose1d(4, 4, 1),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_a_layer_that_stays_in_float_says_why_and_the_rest_is_lowered(reason):
    model = Model(lambda m, x: m.odd(m.plain(x)), odd=DECLINED[reason](), plain=nn.Linear(4, 4))
    x = torch.randn(4, 4, 4)
    with pytest.warns(W8A32Warning, match=rf"\(in odd.*\) stays in float: .*{reason}") as caught:
        program = lower_w8a32(model, (x,))
    assert sum(warning.category is W8A32Warning for warning in caught) == 1
    assert len(calls(program.graph, "opgauge")) == 1
    assert_close(program.module()(x), model(x), rtol=0, atol=0.1, equal_nan=True)


def test_a_layer_without_metadata_stays_in_float():
    traced = torch.export.export(nn.Linear(4, 3), (torch.randn(2, 4),)).module()
    for node in traced.graph.find_nodes(op="placeholder"):
        node.meta.clear()
    with pytest.warns(W8A32Warning, match="stays in float: .* metadata"):
        assert not stored(convert_pt2e(prepare_pt2e(traced, W8A32Quantizer())))


def with_code_128(quantized, node):
    getattr(quantized, node.args[0].target)[0] = -128


REFUSED = {
    "its biases have different scales": lambda m, node: node.update_arg(1, node.args[1] * 1.001),
    "zero point 3": lambda m, node: node.update_arg(2, 3),
    "code -128": with_code_128,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_fusion_refuses_what_the_ops_would_get_wrong(reason):
    model, inputs = keyword_spotter()
    quantized = quantize_w8a32(model, inputs)
    [gru] = calls(quantized.graph, "gru")
    REFUSED[reason](quantized, gru.args[2][-1])
    quantized.recompile()
    with pytest.warns(W8A32Warning, match=f"gru .*is not fused: .*{reason}"):
        fused = fuse_w8a32(quantized)
    assert [len(calls(fused.graph, word)) for word in ("aten.gru", "opgauge")] == [1, 2]
    assert_close(fused(*inputs), quantized(*inputs))


def test_bad_input_gets_one_clear_error():
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    with pytest.raises(UsageError, match=r"must be a tuple .*\(x,\)"):
        lower_w8a32(model, x)
    with pytest.raises(UsageError, match="can't trace the model"):
        lower_w8a32(model, (x.T,))
    with pytest.raises(UsageError, match="takes a graph"):
        fuse_w8a32(model)
