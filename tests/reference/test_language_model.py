"""The reference of norms, softmax, attention and embedding, beyond the catalog's cases."""

import copy
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from executorch.exir.native import to_native
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attend
from torchao.quantization import IntxWeightOnlyConfig, MappingType, PerAxis, PerGroup, quantize_
from torchao.utils import unwrap_tensor_subclass

from opgauge.catalog import ops, schemes
from opgauge.catalog.modules import FunctionModule
from opgauge.engines.onnxruntime import OnnxRuntimeEngine
from opgauge.errors import PackageError, Unsupported
from opgauge.judge.choices import settle
from opgauge.judge.observation import Observation, calls_of
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.package import Call, Package
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.record.trace import trace
from opgauge.reference.interpreter import Reference
from opgauge.torch_bridge import to_numpy, to_torch
from tests.support.kernels.language_model_tables import HONEST, OPS, SCHEMES
from tests.support.tensors import randn

DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def traced(model, *inputs):
    """The method, its inputs and PyTorch's output."""
    model = model if isinstance(model, nn.Module) else FunctionModule(model)
    result = trace("method", model, inputs, {})
    return result.method, list(map(to_numpy, inputs)), to_numpy(result.outputs[0])


@np.errstate(all="ignore")
def fits(method, inputs, output):
    call = Call(method.name, inputs, [output])
    trial = Trial(
        Observation(method, [call], [[output]], [[output.astype(dtype_of(method))]], None)
    )
    return settle(trial, Hypothesis())[1].holds


def dtype_of(method):
    return method.graph.specs[method.results[0]].dtype


def with_args(method, **args):
    *others, last = method.graph.nodes
    nodes = (*others, replace(last, args={**last.args, **args}))
    return replace(method, graph=replace(method.graph, nodes=nodes))


class ConstantMask(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", randn(7, seed=5) > -0.5)

    def forward(self, q, k, v):
        return attend(q, k, v, self.mask[None])


Q, K, V = randn(2, 4, 5, 8), randn(2, 4, 7, 8, seed=1), randn(2, 4, 7, 8, seed=2)
FORMS = {
    "default epsilon": (nn.RMSNorm(8), 3e-4 * Q),
    "norm of everything": (nn.LayerNorm([2, 4, 5, 8]), Q),
    "parameters as inputs": (lambda x, w, b: torch.layer_norm(x, [8], w, b), Q, *V[0, 0, :2]),
    "bias without weight": (lambda x, b: torch.layer_norm(x, [8], None, b), Q, V[0, 0, 0]),
    "vector": (nn.Softmax(0), Q[0, 0, 0]),
    **{f"softmax along {dim}": (nn.Softmax(dim), Q) for dim in (-4, -2, 1, 3)},
    "no batch": (attend, Q[0], K[0], V[0]),
    "no heads": (lambda *x: attend(*x, is_causal=True), Q[0, 0], K[0, 0], V[0, 0]),
    "one broadcast head": (attend, Q, K[:, :1], V[:, :1]),
    "constant mask": (ConstantMask(), Q, K, V),
    "mask for each head": (attend, Q, K, V, randn(4, 1, 7)),
    "scalar index": (nn.Embedding(5, 3), torch.tensor(4)),
}


@pytest.mark.parametrize("name", FORMS)
def test_another_form_is_read_as_pytorch_and_onnx_runtime_run_it(name):
    model, *given = FORMS[name]
    for dtype in DTYPES:
        cast = [x.to(dtype).contiguous() if x.is_floating_point() else x for x in given]
        module = copy.deepcopy(model).to(dtype) if isinstance(model, nn.Module) else model
        method, inputs, output = traced(module, *cast)
        assert fits(method, inputs, output)
        assert not fits(method, inputs, 1.05 * output.astype(float))
        if dtype == torch.float32:
            assert fits(method, inputs, OnnxRuntimeEngine().load(method)(*inputs)[0])


@pytest.mark.parametrize(
    ("dtype", "granularity", "scheme", "width"),
    [(torch.int4, PerGroup(32), "int4wo_g32", 96), (torch.int8, PerAxis(0), "int8wo", 40)],
)
def test_zero_points_are_read_as_pytorch_and_onnx_runtime_do(dtype, granularity, scheme, width):
    config = IntxWeightOnlyConfig(dtype, granularity, MappingType.ASYMMETRIC)
    for layer, x in (
        (nn.Embedding(6, width), torch.arange(6)),
        (nn.Linear(width, 6), randn(width)),
    ):
        layer.weight.data = randn(6, width) + 1
        quantize_(model := nn.Sequential(layer), config, lambda module, _, it=layer: module is it)
        assert layer.weight.zero_point.all()
        model = unwrap_tensor_subclass(model) if dtype == torch.int8 else model
        result = trace("method", model, [x], schemes()[scheme].weights(model))
        method, inputs = result.method, [to_numpy(x)]
        assert fits(method, inputs, to_numpy(result.outputs[0]))
        assert fits(method, inputs, OnnxRuntimeEngine().load(method)(*inputs)[0])


N = 4096
HARD_ROWS = torch.stack(
    [
        torch.full([N], 0.1),
        torch.tensor([0.3, 0.7]).repeat(N // 2),
        randn(N) + 300,
        1e-5 * randn(N) + 0.9,
        torch.cat([torch.tensor([4000.0]), randn(N - 1)]),
        torch.cat([torch.tensor([17.0]), 0.1 * randn(N - 1)]),
        torch.linspace(-3, 3, N),
        1e-22 * randn(N),
    ]
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("model", "package"),
    [
        (nn.RMSNorm(N, 1e-6), "rms_norm_float"),
        (nn.LayerNorm(N), "layer_norm_float"),
        (nn.Softmax(-1), "softmax_float"),
    ],
)
def test_rounding_errors_that_lean_one_way_are_inside_the_bound(model, package, dtype):
    method, inputs, output = traced(copy.deepcopy(model).to(dtype), HARD_ROWS.to(dtype))
    assert fits(method, inputs, output)
    for name, honest in HONEST.items():
        if package in honest.packages:
            assert fits(method, inputs, honest.kernel.load(method)(*inputs)), name


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [0, 0.05, 1, 30])
def test_attention_is_inside_the_bound_from_flat_to_peaked(size, dtype):
    q, k, v = size * randn(1, 1, 6, 32), randn(1, 1, 700, 32, seed=1), randn(1, 1, 700, 32, seed=2)
    v[..., :4], v[..., 4:8], k[..., 350:, :] = 0.1, v[..., 4:8] + 50, k[..., :1, :]
    method, inputs, output = traced(attend, *(x.to(dtype) for x in (q, k, v)))
    assert fits(method, inputs, output)
    for name, honest in HONEST.items():
        if "sdpa_float" in honest.packages:
            assert fits(method, inputs, honest.kernel.load(method)(*inputs)), name


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: with_args(traced(attend, Q, K, V)[0], dropout_p=0.1), "dropout"),
        (lambda: with_args(traced(nn.Softmax(1), Q)[0], temperature=2), "argument 'temperature'"),
        (lambda: traced(torch.lgamma, Q)[0], "the op aten.lgamma"),
    ],
)
def test_what_it_does_not_know_is_declined(make, reason):
    with pytest.raises(Unsupported, match=reason):
        Reference(make())


@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_outside_the_table_is_an_error(index):
    method, *_ = traced(nn.Embedding(5, 3), torch.tensor([0]))
    with pytest.raises(PackageError, match="a table of 5 rows"):
        Reference(method)(np.array([index]))


def outline(method):
    """The graph with its values numbered, and the bytes of its constants."""
    numbers = {}

    def plain(value):
        name = getattr(value, "name", None) if not isinstance(value, np.dtype) else None
        if name in method.constants:
            return method.data[method.constants[name].key].tobytes()
        return value if name is None else numbers.setdefault(name, len(numbers))

    return [(n.op, {key: plain(arg) for key, arg in n.args.items()}) for n in method.graph.nodes]


@pytest.mark.parametrize(
    ("op", "scheme", "case"),
    [
        ("embedding", "int4wo_g32", "odd_small_groups"),
        ("embedding", "int8wo", "odd"),
        ("rms_norm", "float", "two_axes"),
        ("layer_norm", "float", "two_axes"),
        ("softmax", "float", "middle_axis"),
        ("sdpa", "float", "prefill_after_cache"),
    ],
)
def test_the_graph_is_that_of_to_native(recorded, tmp_path, op, scheme, case):
    [path] = [path for path in recorded(OPS, SCHEMES) if path.stem == f"{op}_{scheme}"]
    [build] = [c.build for c in ops()[op].cases() if c.name == case]
    rng = np.random.default_rng([0, zlib.crc32(f"{op}/{case}".encode())])
    example = build(rng, METHOD_DTYPES["f16"])
    inputs = tuple(map(to_torch, example.samples[0]))
    model = schemes()[scheme].quantize(example.model, [inputs])
    to_native(torch.export.export(model, inputs)).save(str(tmp_path / "theirs.ptn"))
    ours, theirs = Package(path), Package(tmp_path / "theirs.ptn").method("forward")
    assert outline(ours.method(f"{case}_f16")) == outline(theirs)
    [call] = calls_of(ours, "golden", f"{case}_f16")
    assert fits(theirs, call.inputs, call.outputs[0])
