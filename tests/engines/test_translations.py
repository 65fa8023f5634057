"""The adapters that translate op by op. test_findings.py repeats the engines' own bugs."""

import platform
import re
import subprocess
import sys
from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch

from opgauge import drafts
from opgauge.catalog.modules import FunctionModule
from opgauge.drafts import Codes, draft
from opgauge.engines import Unsupported, registry
from opgauge.engines.reference import ReferenceEngine
from opgauge.errors import OpgaugeError, UsageError
from opgauge.numerics.value import Grid
from opgauge.record.trace import trace
from tests.support.aten_examples import EXAMPLES
from tests.support.built_in import engine
from tests.support.odd_drafts import PAIRS, odd_draft

NAMES = ["litert", "tflite-micro", "ncnn"]
OPENVINO, MLX = "openvino precision=f32", "mlx compile=false"
RNG = np.random.default_rng(0)
X, WEIGHT = RNG.standard_normal((3, 64)), RNG.standard_normal((8, 64))
ONES = Grid(1, 0)


def run(words, made):
    """The first result, and the note."""
    kernel = engine(words).load(made.method)
    return kernel(*made.inputs)[0], kernel.note


def exact(made):
    return ReferenceEngine().load(made.method)(*made.inputs)


def error(y, right):
    """As a share of the largest result."""
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    y, right = y.astype(float), right.astype(float)
    return np.abs(y - right).max(initial=0) / np.abs(right).max(initial=0.3)


@cache
def odd_cases():
    chosen = [(*pair, drafts.dtypes_under(*pair)) for pair in PAIRS]
    made = [odd_draft(op, s, dts[i % len(dts)], i) for op, s, dts in chosen for i in range(9)]
    return [(case, exact(case)) for case in made]


def meets_a_known_bug(words, made):
    if words == "tflite-micro":  # tflite-micro/first-scale
        return made.scheme == "int8wo" or made.op == "dequantize_per_token"
    if (words, made.package) == (MLX, "embedding_nvfp4"):  # its `dequantize`, in docs/findings.md
        return exact(made)[0].size % 32
    if words == "ggml":  # ggml/transposed-batch
        return made.op == "conv_transpose2d" and len(made.inputs[0]) > 1
    groups = made.method.graph.nodes[-1].args.get("groups", 1)
    return words == "ncnn" and groups > 1 and made.method.name.endswith("bf16")  # ncnn/bf16-groups


@pytest.mark.parametrize(
    ("words", "least"),
    [
        ("litert", 380),
        ("litert kernels=builtin", 340),
        ("tflite-micro", 210),
        ("ncnn", 300),
        (MLX, 300),
        ("ggml", 400),
    ],
)
def test_odd_shapes_and_attributes_are_computed_or_declined(words, least):
    """Any other error is the adapter's, and the engine's text is not what declines a method."""
    ran = 0
    for made, expected in odd_cases():
        if meets_a_known_bug(words, made):
            continue
        try:
            results = engine(words).load(made.method)(*made.inputs)
        except Unsupported:
            continue
        ran += 1
        for y, right in zip(results, expected, strict=True):
            coarse = made.scheme != "float" or right.dtype.itemsize < 4
            assert error(y, right) < (0.05 if coarse else 2e-3), (made.package, made.method.name)
    assert ran >= least


@cache
def aten_cases():
    """Those that can be recorded, with torch's results."""
    cases = []
    for example in EXAMPLES:
        inputs = example.inputs_in(torch.float32)
        try:
            traced = trace("forward", FunctionModule(example.function), inputs, {})
        except OpgaugeError:
            continue
        cases.append((example.name, traced, [x.numpy() for x in inputs]))
    return cases


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("litert", 70),
        ("tflite-micro", 65),
        ("ncnn", 85),
        (OPENVINO, 170),
        (MLX, 170),
        ("ggml", 120),
    ],
)
def test_any_aten_op_is_computed_as_by_torch_or_declined(name, least):
    outcomes = Counter()
    for label, traced, inputs in aten_cases():
        if (name, label) == ("ncnn", "pow_3"):  # ncnn/negative-base
            continue
        if (name, label) == ("ggml", "conv_transpose2d"):  # ggml/transposed-batch
            continue
        if name == OPENVINO and label in ("cast_through_bfloat16", "avg_pool2d_ceil"):
            continue  # the plugin does not round there as torch does, and has another divisor
        try:
            results = engine(name).load(traced.method)(*inputs)
        except Unsupported:
            continue
        pairs = zip(results, traced.outputs, strict=True)
        outcomes[all(error(y, right.numpy()) < 2e-3 for y, right in pairs) or label] += 1
    assert outcomes.keys() == {True}
    assert outcomes[True] >= least


@pytest.mark.parametrize(
    ("words", "made", "note"),
    [
        (
            "litert",
            draft("linear", "int8", "f32", X, WEIGHT),
            "XNNPACK: DEQUANTIZE, FULLY_CONNECTED, QUANTIZE",
        ),
        (
            "litert",
            draft("sqrt", "int8", "f32", abs(X)),
            "XNNPACK: DEQUANTIZE, QUANTIZE; built-in kernels: SQRT",
        ),
        ("litert kernels=reference", draft("exp", "float", "f32", X), "reference kernels: EXP"),
        (
            "tflite-micro",
            draft("tanh", "int8", "f32", X),
            "DEQUANTIZE, QUANTIZE, TANH; Q/DQ around a float tanh",
        ),
        (
            "tflite-micro",
            draft("tanh", "int8", "f32", X, grids=[None, Grid(1 / 128, 0)]),
            "DEQUANTIZE, QUANTIZE, TANH",
        ),
        ("ncnn", draft("linear", "int4wo_g32", "f32", X, WEIGHT), "Gemm"),
        (
            "ncnn",
            draft("linear", "int8", "f32", X, WEIGHT, grids=[Grid(0.1, 0), ONES]),
            "Quantize, InnerProduct, Dequantize",
        ),
    ],
)
def test_the_note_says_which_kernels_ran(words, made, note):
    y, given = run(words, made)
    assert given == note
    assert error(y, exact(made)[0]) < 0.05


@pytest.mark.parametrize(
    ("words", "made", "reason"),
    [
        ("litert", draft("add", "float", "bf16", X, X), "no ADD for bf16"),
        ("litert", draft("relu", "float", "f32", np.ones((1,) * 7)), "at most 6 axes"),
        ("litert", draft("div", "int8", "f32", X, X * 0, grids=[ONES] * 3), "a divisor of zero"),
        ("litert", draft("rsqrt", "int8", "f32", X, grids=[ONES] * 2), "negative numbers"),
        ("litert", draft("linear", "int4wo_g32", "f32", X, WEIGHT * 1e-9), "scales are f16"),
        (
            "litert",
            draft("linear", "int8", "f32", X, WEIGHT, grids=[ONES, Grid(1e-5, 0)]),
            "by 256 or more",
        ),
        (
            "litert kernels=builtin",
            draft("linear", "int8wo", "f32", X, Codes(np.full((8, 64), -128), np.ones(8))),
            "from -127",
        ),
        (
            "tflite-micro",
            draft("add", "int8", "f32", X, X, grids=[ONES, ONES, Grid(1e-6, 0)]),
            "or more",
        ),
        ("tflite-micro", draft("linear", "8da4w_g32", "f32", X, WEIGHT), "floats and 4-bit"),
        ("ncnn", draft("relu", "int8", "f32", X), "no zero point"),
        (
            "ncnn",
            draft("quantize_per_tensor", "float", "f32", np.array([-128.0]), 1.0, 0),
            "never -128",
        ),
        ("ncnn", draft("relu", "float", "f32", np.ones(0)), "empty tensors"),
    ],
)
def test_what_an_engine_lacks_is_declined_with_the_reason(words, made, reason):
    with pytest.raises(Unsupported, match=re.escape(reason)):
        run(words, made)


@pytest.mark.parametrize(
    ("rough", "fine", "scheme"),
    [
        ("litert", "litert dequantize_int8=true", "int8wo"),
        ("ncnn fp16=false bf16=true", "ncnn fp16=false", "float"),
    ],
)
def test_an_option_changes_the_arithmetic(rough, fine, scheme):
    made = draft("linear", scheme, "f32", X, WEIGHT)
    [right] = exact(made)
    assert error(run(fine, made)[0], right) < 1e-6 < 1e-4 < error(run(rough, made)[0], right)


@pytest.mark.parametrize("name", ["litert", "tflite-micro"])
@pytest.mark.parametrize("mask", [[[True, False], [False, False]], [[0, -np.inf], [-np.inf] * 2]])
def test_a_query_that_sees_no_key_gives_zero(name, mask):
    ones = np.ones((1, 1, 2, 4))
    y, _ = run(name, draft("sdpa", "float", "f32", ones, ones, ones, np.array(mask)))
    assert y[0, 0].tolist() == [[1] * 4, [0] * 4]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the bug is in code for SSE")
@pytest.mark.parametrize(("width", "got"), [(2064, 2064 * 127), (2080, 988)])
def test_the_built_in_kernels_overflow_the_sum_of_a_row_as_the_findings_say(width, got):
    weight = Codes(np.full((1, width), 127), np.ones(1))
    made = draft("linear", "int8wo", "f32", np.ones((1, width)), weight)
    assert round(run("litert kernels=builtin", made)[0].item()) == got
    assert round(run("litert", made)[0].item()) == width * 127


def test_a_wrong_option_gets_the_choices():
    with pytest.raises(UsageError, match="kernels must be xnnpack, builtin or reference"):
        engine("litert kernels=fast")


def test_none_of_them_imports_torch():
    modules = [registry.locate(name).partition(":")[0] for name in NAMES if engine(name)]
    script = f"""import sys, numpy, {", ".join(modules)}
from opgauge.drafts import draft
from opgauge.engines.registry import create, locate
made = draft("relu", "float", "f32", numpy.ones(1))
for name in {NAMES}:
    create(name, locate(name), {{}}).load(made.method)(*made.inputs)
sys.exit("torch" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
