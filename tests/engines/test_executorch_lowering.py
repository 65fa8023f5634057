"""What reaches ExecuTorch's backends, and that the shortcuts on the way change nothing."""

from contextlib import nullcontext

import pytest
import torch
from executorch.backends.xnnpack import xnnpack_preprocess

from opgauge import Unsupported
from opgauge.engines.executorch import lowering
from opgauge.engines.executorch.export_shortcuts import CHECKED_RELEASE, export_shortcuts
from opgauge.engines.executorch.repeats import without_repeats
from opgauge.engines.executorch.screen import screen
from opgauge.package import Package


@pytest.fixture(scope="module", autouse=True)
def _ready():
    threads = torch.get_num_threads()
    lowering.warm_up(xnnpack=True)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def method(recorded):
    return lambda op, scheme, name: Package(*recorded([op], [scheme])).method(name)


def test_the_shortcuts_are_taken_with_the_locked_torch():
    assert torch.__version__.startswith(CHECKED_RELEASE)


@pytest.mark.parametrize(
    ("model", "xnnpack"),
    [
        (torch.nn.Linear(4, 3), False),  # a composite op that is split up
        (torch.nn.Linear(4, 3), True),  # and one that is kept
        (torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Hardsigmoid()), False),
        # The backend's passes rewrite this one: they fuse, and add axes and transposes.
        (torch.nn.Sequential(torch.nn.Conv1d(5, 2, 3), torch.nn.ReLU()), True),
    ],
)
def test_the_shortcuts_leave_the_program_as_it_is(model, xnnpack):
    def program(lowering_with):
        exported = torch.export.export(model, (torch.zeros(2, 5, 4),))
        with lowering_with():
            return lowering.lower_exported(exported, xnnpack, bf16=False).program

    with export_shortcuts():
        quick = program(without_repeats)
    assert quick == program(nullcontext)


@pytest.mark.parametrize(
    ("scheme", "name", "xnnpack"),
    [
        ("float", "small_bf16", True),
        ("int4wo_g32", "small_f32", True),
        ("int4wo_g32", "small_f32", False),
        ("8da4w_g32", "small_f32", False),
    ],
)
def test_what_is_declined_unseen_does_not_lower(method, scheme, name, xnnpack):
    linear = method("linear", scheme, name)
    with pytest.raises(Unsupported):
        screen(linear, xnnpack, bf16=False)
    reason = "to portable kernels" if xnnpack else "Missing out variants"
    assert reason in lowering.lower(linear, xnnpack, bf16=False).declined


@pytest.mark.parametrize(
    ("scheme", "datatypes"),
    [
        ("int8", ["qint8", "qcint8", "qcint32", "qint8"]),
        ("8da4w_g32", ["qdint8", "qbint4", "fp32", "fp32"]),
    ],
)
def test_quantized_linears_reach_integer_kernels(method, monkeypatch, scheme, datatypes):
    graphs, serialize = [], xnnpack_preprocess.serialize_xnnpack_binary

    def spy(graph, *rest):
        graphs.append(graph)
        return serialize(graph, *rest)

    monkeypatch.setattr(xnnpack_preprocess, "serialize_xnnpack_binary", spy)
    lowered = lowering.lower(method("linear", scheme, "small_f32"), xnnpack=True, bf16=False)
    assert (lowered.declined, lowered.operators) == (None, ())
    (graph,) = graphs
    tensors = [getattr(v.xvalue_union, "tensor_value", v.xvalue_union) for v in graph.xvalues]
    kinds = {
        tensor.id_out: tensor.datatype.name.removeprefix("xnn_datatype_") for tensor in tensors
    }
    (node,) = (n.xnode_union for n in graph.xnodes if hasattr(n.xnode_union, "filter_id"))
    assert [kinds[i] for i in (node.input1_id, node.filter_id, node.bias_id, node.output_id)] == (
        datatypes
    )
