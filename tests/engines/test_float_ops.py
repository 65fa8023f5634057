"""The engines on the ops that are recorded under the scheme `float` alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from opgauge.catalog.modules import FunctionModule
from opgauge.engines import to_onnx
from opgauge.engines.c import CEngine
from opgauge.engines.int8 import Int8Engine
from opgauge.engines.onnxruntime import OnnxRuntimeEngine
from opgauge.engines.torch import TorchEngine
from opgauge.engines.w8a32 import W8A32Engine
from opgauge.errors import Unsupported
from opgauge.package import Package
from opgauge.record.trace import trace
from tests.support.helpers import judge, through, verdicts

KERNELS = {
    "amax": "ReduceMax",
    "avg_pool2d": "AveragePool",
    "bmm": "MatMul",
    "conv_transpose2d": "ConvTranspose",
    "exp": "Exp",
    "max_pool2d": "MaxPool",
    "mean": "ReduceMean",
    "rope": "RotaryEmbedding",
    "sub": "Sub",
    "sum": "ReduceSum",
}


@pytest.fixture(scope="module")
def paths(recorded):
    return {path.stem.removesuffix("_float"): path for path in recorded(list(KERNELS), ["float"])}


def onnx_ops(method):
    return {node.op_type for node in to_onnx(method).graph.node}


@pytest.mark.parametrize("op", KERNELS)
def test_torch_passes_every_method(paths, op):
    assert verdicts(judge(paths[op], through(TorchEngine()))) == {"pass"}


@pytest.mark.parametrize("op", KERNELS)
def test_onnx_runtime_runs_its_own_kernel_and_passes_in_f32_and_f16(paths, op):
    package = Package(paths[op])
    names = [name for name in package.methods if not name.endswith("bf16")]
    assert all(KERNELS[op] in onnx_ops(package.method(name)) for name in names)
    if op == "max_pool2d":
        names.remove("infinities_f32")  # a finding, which test_findings.py shows
    assert verdicts(judge(paths[op], through(OnnxRuntimeEngine()), names.__contains__)) == {"pass"}


@pytest.mark.parametrize("engine", [CEngine, Int8Engine, W8A32Engine])
def test_the_engines_of_the_lowerings_decline_them(paths, engine):
    for package in map(Package, paths.values()):
        with pytest.raises(Unsupported, match=r"without .*int8"):
            engine().load(package.method(package.methods[0]))


def batch_norm(kind, **options):
    """With statistics and weights that all differ, as a fresh layer's don't."""
    layer, generator = kind(5, eps=0.1, **options).eval(), torch.Generator().manual_seed(0)
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        if tensor is not None:
            tensor.data.uniform_(0.5, 2, generator=generator)
    return layer


def addmm(**factors):
    return FunctionModule(lambda c, a, b: torch.addmm(c, a, b, **factors))


PRODUCT = (3, 7), (7, 5)
# By name: the ONNX op that must run, the model, and the shapes of its inputs.
MODELS = {
    "addmm": ("Gemm", addmm(), (5,), *PRODUCT),
    "addmm scaled": ("Gemm", addmm(alpha=-0.5, beta=3), (3, 1), *PRODUCT),
    "addmm without its addend": ("Gemm", addmm(beta=0), (3, 5), *PRODUCT),
    "mm": ("MatMul", FunctionModule(torch.mm), *PRODUCT),
    "matmul": ("MatMul", FunctionModule(torch.matmul), (2, 1, 3, 7), (4, 7, 5)),
    "sum of all": ("ReduceSum", FunctionModule(torch.sum), (3, 7)),
    "batch norm": ("BatchNormalization", batch_norm(nn.BatchNorm2d), (2, 5, 3, 7)),
    "batch norm of rows": ("BatchNormalization", batch_norm(nn.BatchNorm1d, affine=False), (3, 5)),
    "batch norm by the batch": (
        "BatchNormalization",
        batch_norm(nn.BatchNorm1d, track_running_stats=False),
        (3, 5, 7),
    ),
    "a divisor, unbatched": ("AveragePool", nn.AvgPool2d(3, 2, divisor_override=2), (2, 8, 7)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_onnx_runtime_computes_what_torch_does(name, dtype):
    kernel, model, *shapes = MODELS[name]
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]
    if name == "addmm without its addend":
        inputs[0].fill_(torch.nan)
    traced = trace("forward", model, inputs, {})  # a batch norm keeps its float32 statistics
    assert kernel in onnx_ops(traced.method)
    [actual] = OnnxRuntimeEngine().load(traced.method)(*(x.numpy() for x in inputs))
    tolerance = 16 * torch.finfo(dtype).eps
    expected = traced.outputs[0]
    torch.testing.assert_close(torch.from_numpy(actual), expected, rtol=tolerance, atol=tolerance)


def test_onnx_runtime_runs_an_in_place_op_as_the_plain_one():
    x = np.array([-1, 2], np.float32)
    method = trace(
        "forward", FunctionModule(lambda x: (-x).relu()), [torch.from_numpy(x)], {}
    ).method
    negate, relu = method.graph.nodes
    graph = replace(method.graph, nodes=(negate, replace(relu, op="aten.relu_.default")))
    assert OnnxRuntimeEngine().load(replace(method, graph=graph))(x)[0].tolist() == [1, 0]
