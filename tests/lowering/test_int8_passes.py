"""The dtype rule, the layout, and the pass manager."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch import nn
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.nn import functional as F

from opgauge.errors import UsageError
from opgauge.lowering import LoweringError, PassManager, lower_quantized_int8, quantize_int8
from opgauge.lowering.int8 import manager
from opgauge.lowering.int8.layout import make_layout_explicit
from tests.support.int8_models import Lambda, case, exact, kernels_of

PROMOTING = {
    **{name: getattr(torch, name) for name in ("tanh", "sigmoid", "sqrt", "rsqrt", "exp")},
    **{name: getattr(torch, name) for name in ("log", "log2", "log10", "log1p")},
    **{name: getattr(F, name) for name in ("silu", "gelu", "elu", "leaky_relu")},
    **{name: getattr(F, name) for name in ("hardsigmoid", "hardswish")},
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "div": lambda x: x / x.permute(0, 1, 3, 2),
}


def behind(function):
    """A convolution behind `function`, with a view, a permute and a clamp between them."""

    def forward(conv, x):
        return conv(function(x).reshape(1, 6, 3, 4).permute(0, 3, 1, 2).clamp(-0.5, 2.5))

    torch.manual_seed(0)
    inputs = (torch.rand(1, 2, 6, 6) + 0.1,)
    return quantize_int8(Lambda(forward, nn.Conv2d(4, 3, 2)), [inputs]), inputs


def inner_dtypes(module):
    """Of every call but the dequantize at the graph's edge."""
    calls = [node for node in module.graph.nodes if node.op == "call_function"]
    return {node.name: node.meta["val"].dtype for node in calls[:-1]}


def assert_int8_throughout(function):
    quantized, inputs = behind(function)
    for name, module in PassManager().steps(quantized, inputs):
        assert set(inner_dtypes(module).values()) == {torch.int8}, name
        namespaces = {getattr(node.target, "namespace", None) for node in module.graph.nodes}
        assert ("opgauge" in namespaces) == (name == "substitute_kernels")
    assert "conv" in kernels_of(module)
    assert torch.equal(module(*inputs), *exact(quantized, inputs))


@pytest.mark.parametrize("op", PROMOTING)
def test_int8_survives_every_pass_and_the_convolution_is_lowered(op):
    assert_int8_throughout(PROMOTING[op])


def test_without_the_rule_tanh_turns_float(monkeypatch):
    monkeypatch.setattr(manager, "dtype_rule", nullcontext)
    with pytest.raises((AssertionError, LoweringError), match=r"fold_quantization|conv2d"):
        assert_int8_throughout(torch.tanh)
    inputs = (torch.randn(4, 4),)
    quantized = quantize_int8(Lambda(lambda x: x.tanh().t()), [inputs])
    dtypes = inner_dtypes(next(PassManager().steps(quantized, inputs))[1])
    assert (dtypes["tanh"], dtypes["t"]) == (torch.float32, torch.float32)


def test_a_linear_with_an_int32_bias_gives_int8():
    quantized, _, inputs = case("linear")
    _, folded = next(PassManager().steps(quantized, inputs))
    assert inner_dtypes(folded)["linear"] == torch.int8


def executorch_passes():
    pytest.importorskip("executorch")
    from executorch.exir.pass_base import ExportPass
    from executorch.exir.passes.replace_broken_ops_with_function_ops_pass import (
        ReplaceBrokenOpsWithFunctionalOpsPass,
    )

    return [ExportPass(), ReplaceBrokenOpsWithFunctionalOpsPass()]


def torch_passes():
    def propagate(module):
        inputs = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
        FakeTensorProp(module, inputs[0].fake_mode).propagate_dont_convert_inputs(*inputs)
        return module

    return [propagate]


@pytest.mark.parametrize("passes", [executorch_passes, torch_passes])
def test_a_pass_that_knows_nothing_of_the_rule_retraces_to_int8(passes):
    seen = []

    def watched(step, module):
        """Reads the labels that the pass itself made, before the manager makes its own."""
        result = step(module)
        seen.append(set(inner_dtypes(getattr(result, "graph_module", result)).values()))
        return result

    quantized, inputs = behind(torch.tanh)
    pipeline = PassManager(partial(watched, step) for step in passes())
    pipeline.passes.insert(-1, pipeline.passes[1])  # and once more, with the layout copies in
    lowered = pipeline.run(quantized, inputs)
    assert seen == [{torch.int8}] * (len(passes()) + 1)
    assert torch.equal(lowered(*inputs), *exact(quantized, inputs))


def test_an_executorch_pass_outside_the_manager_turns_tanh_float():
    inputs = (torch.randn(4, 4),)
    _, folded = next(PassManager().steps(quantize_int8(nn.Tanh(), [inputs]), inputs))
    assert inner_dtypes(executorch_passes()[0](folded).graph_module)["tanh"] == torch.float32


def test_a_pass_may_rebuild_the_graph_without_any_fake_values():
    quantized, lowered, inputs = case("cnn")
    passes = [lambda module: torch.fx.Transformer(module).transform()]
    again = lower_quantized_int8(quantized, inputs, extra_passes=passes)
    assert torch.equal(again(*inputs), lowered(*inputs))


def test_an_int8_graph_that_was_never_quantized_lowers():
    def forward(x):
        image = x.permute(0, 3, 1, 2).contiguous().to(memory_format=torch.channels_last)
        return image.clamp(-5, 90).flatten(1)

    inputs = (torch.randint(-128, 128, (2, 3, 4, 5), dtype=torch.int8),)
    lowered = lower_quantized_int8(torch.export.export(Lambda(forward), inputs), inputs)
    assert kernels_of(lowered) == ["permute", "permute", "clamp", "permute"]
    assert torch.equal(lowered(*inputs), forward(*inputs))


def test_a_float_permute_is_not_taken_for_int8():
    inputs = (torch.randn(2, 3),)
    with pytest.raises(LoweringError, match=r"node permute .* is float32, not int8"):
        lower_quantized_int8(torch.export.export(Lambda(lambda x: x.permute(1, 0)), inputs), inputs)


def test_validation_names_a_convolution_whose_input_is_not_channels_last():
    quantized, _, inputs = case("conv_grouped")
    pipeline = PassManager()
    pipeline.passes.remove(make_layout_explicit)
    with pytest.raises(LoweringError, match=r"node conv2d .* is not channels-last"):
        pipeline.run(quantized, inputs)


def test_validation_names_a_convolution_whose_input_really_is_float():
    inputs = (torch.randn(1, 2, 4, 4),)
    program = torch.export.export(nn.Sequential(nn.Tanh(), nn.Conv2d(2, 2, 1)), inputs)
    with pytest.raises(LoweringError, match=r"node conv2d .* its input \w+ is float32, not int8"):
        lower_quantized_int8(program, inputs)


@pytest.mark.parametrize(
    ("model", "kernels"),
    [
        ("cnn", "permute conv max_pool conv conv lookup average_pool linear"),
        ("conv1d_stack", "permute conv lookup conv permute"),
        ("residual", "permute conv add permute"),
        ("nhwc", "conv permute"),
    ],
)
def test_the_layout_changes_only_at_the_ends_and_relu_costs_nothing(model, kernels):
    assert kernels_of(case(model)[1]) == ["quantize", *kernels.split(), "dequantize"]


@pytest.mark.parametrize(
    ("passes", "message"),
    [([3], "must be callable"), ([lambda module: "done"], "<lambda> returned a str")],
)
def test_a_broken_pass_is_named(passes, message):
    quantized, _, inputs = case("linear_unbatched")
    with pytest.raises(UsageError, match=message):
        lower_quantized_int8(quantized, inputs, extra_passes=passes)
