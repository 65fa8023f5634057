"""A draft that is given a recorded method's operands has that method's graph."""

from dataclasses import replace

import numpy as np
import pytest

from opgauge import drafts
from opgauge.catalog.registry import own_ops
from opgauge.drafts import Codes, draft
from opgauge.judge.observation import calls_of
from opgauge.numerics.value import Grid
from opgauge.package import Dim, Package, Ref, write_package
from opgauge.package.dtypes import is_float
from opgauge.reference.interpreter import Reference
from tests.support.strangers import HONEST

RNG = np.random.default_rng(0)
PAIRS = [(op, s) for op in drafts.OPS for s in drafts.schemes() if drafts.dtypes_under(op, s)]
LARGEST = 1 << 16  # elements of a constant


def redraft(op, scheme, method):
    """From the shapes and attributes of a recorded method, with new values."""
    graph, plumbing = method.graph, ("quantized_decomposed", "torchao", "aten._to_copy")
    own = [node for node in graph.nodes if not node.op.startswith(plumbing)] or graph.nodes
    is_dynamic = any(isinstance(n, Dim) for spec in graph.specs.values() for n in spec.shape)
    if len(own) > 1 or is_dynamic or len(method.results) < 2 * (op == "topk"):
        return None
    args = dict(own[0].args)

    def like(value):
        if not isinstance(value, Ref):
            return [*map(like, value)] if isinstance(value, list) else value
        spec = graph.specs.get(value.name) or method.constants[value.name].spec
        if spec.quant:
            return RNG.random(spec.shape)
        return (RNG.random(spec.shape) + is_float(spec.dtype)).astype(spec.dtype)

    def take(*names):
        return [like(args[name]) for name in names]

    def keep(*names):
        return {name: args[name] for name in names if name in args}

    limits = {"limits": (args.get("quant_min"), args.get("quant_max"))}
    match op:
        case "linear":
            given = take("input", "weight", "bias"), {}
        case "conv1d" | "conv2d" | "conv_transpose2d":
            names = ("stride", "padding", "dilation", "groups", "output_padding")
            given = take("input", "weight", "bias"), keep(*names)
        case "embedding":
            given = take("indices", "weight", "padding_idx"), {}
        case "gru":
            (flat,), step = take("params"), 4 if args["has_biases"] else 2
            layers = [flat[at : at + step] for at in range(0, len(flat), step)]
            given = [*take("input", "hx"), layers], keep("batch_first")
        case "rms_norm" | "layer_norm":
            axes = len(args.pop("normalized_shape"))
            given = take(*args), {"axes": axes}
        case "sdpa" | "sdpa_grouped":
            given = take("query", "key", "value", "attn_mask", "is_causal", "scale"), {}
        case "relu6":
            given = take("self"), {}
        case "gdn":
            given = take(*list(args)[:6]), keep("qk_l2norm", "snapshots")
        case "pad" if "padding" in args:
            given = take("self", "padding"), {"mode": own[0].op[5:].partition("_")[0]}
        case "repeat_interleave" | "topk":
            given = take(*list(args)[:-1]), {}
        case "softmax":
            given = take("self", "dim"), {}
        case "quantize_w8":
            given = take("tensors")[0], {}
        case "quantize_per_tensor" | "quantize_per_token":
            given = take(*list(args)[:3], "dtype"), limits
        case "dequantize_per_tensor" | "dequantize_per_token":
            given = take(*list(args)[:3]), limits
        case _:
            given = take(*(name for name in args if name != "dtype")), {}
    name, _, dtype = method.name.rpartition("_")
    return draft(op, scheme, dtype, *given[0], name=name, **given[1])


def form(method, scheme):
    """All but the numbers that a quantizer chose."""
    chosen = ("scale", "zero_point", "quant_min") if scheme in ("int8", "int16x8", "w8a32") else ()
    nodes = [
        (replace(node, args={}), [(k, type(v) if k in chosen else v) for k, v in node.args.items()])
        for node in method.graph.nodes
    ]
    stored = {c.key: method.data[c.key] for c in method.constants.values()}
    layouts = {key: (array.dtype, array.shape) for key, array in stored.items()}
    return nodes, replace(method.graph, nodes=()), dict(method.constants), layouts


@pytest.fixture(scope="module")
def catalog(recorded):
    return {path.stem: path for path in recorded(list(drafts.OPS), list(drafts.schemes()))}


def test_every_package_of_the_catalog_can_be_drafted(catalog):
    assert set(drafts.OPS) == {op.name for op in own_ops()}
    assert {f"{op}_{scheme}" for op, scheme in PAIRS} == set(catalog)


def test_a_drafted_mixture_of_experts_computes_what_a_recorded_one_does(catalog):
    package = Package(catalog["moe_float"])
    method, (call,) = package.method("prefill_f32"), calls_of(package, "golden", "prefill_f32")
    made = draft("moe", "float", "f32", *call.inputs, *map(method.constant, method.constants))
    np.testing.assert_allclose(Reference(made.method)(*made.inputs), call.outputs, atol=1e-5)


@pytest.mark.parametrize(("op", "scheme"), [pair for pair in PAIRS if pair[0] != "moe"])
def test_a_draft_has_the_form_of_a_recorded_method(op, scheme, catalog):
    package, dtypes = Package(catalog[f"{op}_{scheme}"]), set()
    for method in map(package.method, package.methods[:: 1 + len(package.methods) // 40 * 6]):
        small = all(c.spec.least_size <= LARGEST for c in method.constants.values())
        if small and (made := redraft(op, scheme, method)):
            assert form(made.method, scheme) == form(method, scheme), method.name
            dtypes.add(method.name.rpartition("_")[2])
    assert dtypes == set(drafts.dtypes_under(op, scheme))


@pytest.mark.parametrize("scheme", drafts.schemes())
def test_a_quantized_linear_is_close_to_its_operands_and_can_be_stored(scheme, tmp_path):
    rng = np.random.default_rng(0)
    x, weight, bias = (rng.standard_normal(shape) for shape in ((3, 256), (5, 256), 5))
    made = draft("linear", scheme, "f32", x, weight, bias)
    write_package(tmp_path / "made.ptn", [made.method], {})
    (y,) = HONEST["lanes"].load(Package(tmp_path / "made.ptn").method("case_f32"))(*made.inputs)
    exact = x @ weight.T + bias
    most = 0.02 if "4" not in scheme and not scheme.startswith(("gguf", "fp8", "mxfp")) else 0.2
    assert np.linalg.norm(y - exact) < (
        0.5 if scheme[5:7] in ("q2", "q3") else most
    ) * np.linalg.norm(exact)


def test_codes_and_grids_are_taken_as_given():
    weight, grids = Codes(np.array([[3, -2]]), np.array([0.5])), [Grid(1, 10), Grid(4, -3)]
    made = draft("linear", "int8", "f32", np.array([[20.2, 7]]), weight, grids=grids)
    assert HONEST["lanes"].load(made.method)(*made.inputs)[0] == 24  # 23, in steps of 4
