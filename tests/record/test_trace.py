"""The tracer's graphs, against eager PyTorch on inputs that it did not see."""

import numpy as np
import pytest
import torch
from torch import nn

from opgauge import OpgaugeError
from opgauge.catalog.modules import FunctionModule
from opgauge.engines.torch import TorchEngine
from opgauge.record.trace import outputs_of, trace


def activation_in_place(x):
    return nn.functional.relu(x, inplace=True) + x


def assigns_to_a_slice(x):
    y = x * 2
    row = y[1]
    y[:, 1:3] = x[:, :2]
    y[1, ::2] += 1
    return y, row


def changes_a_transposed_view(x):
    y = x.clone()
    flat = y.view(-1)
    y.t()[0].mul_(3)
    y.unsqueeze(0).masked_fill_(x > 1, 0.5)
    return flat, y.detach()


def narrows_in_place(x):
    y = x.half()
    y += x
    return y


def returns_its_input_and_a_result_twice(x):
    y = x + torch.tensor([1.0, 2.0, 3.0, 4.0]) * torch.arange(4) + torch.ones(4)
    return {"input": nn.functional.dropout(x, training=False), "twice": (y, y)}


def splits_and_compares(x):
    a, b = x.t().reshape(2, 6).chunk(2, 1)
    return a > b, torch.cat([b, a]).argmax(0), torch.zeros(2, dtype=torch.int32, device=x.device)


MODELS = [
    activation_in_place,
    assigns_to_a_slice,
    changes_a_transposed_view,
    narrows_in_place,
    returns_its_input_and_a_result_twice,
    splits_and_compares,
]


@pytest.mark.parametrize("function", MODELS)
def test_a_graph_is_functional_and_computes_what_the_model_does(function):
    seen, unseen = torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0))
    method = trace("m", FunctionModule(function), [seen.clone()], {}).method
    assert not [node.op for node in method.graph.nodes if node.op.split(".")[1].endswith("_")]
    assert len(set(method.results)) == len(method.results)
    replayed = TorchEngine().load(method)(unseen.numpy())
    for got, want in zip(replayed, outputs_of(function(unseen.clone())), strict=True):
        np.testing.assert_array_equal(got, want.numpy(), strict=True)


def test_a_call_becomes_one_core_op_or_stays_whole():
    model = nn.Sequential(
        *(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.SiLU(), nn.MaxPool2d(2), nn.Flatten(2)),
        *(nn.Dropout(), nn.Softmax(-1), nn.GRU(9, 2)),
    ).eval()
    method = trace("m", model, [torch.ones(1, 2, 8, 8)], {}).method
    assert [node.op.split(".")[1] for node in method.graph.nodes] == [
        *("convolution", "_native_batch_norm_legit_no_training", "silu"),
        *("max_pool2d_with_indices", "view", "_softmax", "full", "gru"),
    ]
    assert not any("num_batches_tracked" in name for name in method.constants)


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, x):
        self.calls[0] += 1
        return x * self.calls[0]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (FunctionModule(lambda x: x if x.sum() > 0 else -x), "reads a tensor's data"),
        (FunctionModule(lambda x: x * x.max().item()), "reads a tensor's data"),
        (FunctionModule(lambda x: torch.from_numpy(np.sin(x.numpy()))), "reads a tensor's data"),
        (FunctionModule(lambda x: torch.tensor(x.tolist())), "reads a tensor's data"),
        (FunctionModule(lambda x: x + torch.rand(4)), "draws random numbers"),
        (FunctionModule(lambda x: x.clone().unsqueeze_(0)), "no functional form"),
        (FunctionModule(lambda x: x.diagonal().zero_()), "through a view made by"),
        (FunctionModule(torch.fft.fft), "can't hold torch.complex64"),
        (FunctionModule(lambda x: x.shape[0]), "must return tensors"),
        (Counts(), "keeps state"),
    ],
)
def test_what_a_graph_can_not_hold_is_refused(model, reason):
    with pytest.raises(OpgaugeError, match=reason):
        trace("m", model, [torch.ones(3, 4)], {})
