"""The helpers for adapters, against the outputs that torch recorded."""

import subprocess
import sys

import numpy as np
import pytest

from opgauge import engines
from opgauge.engines import DynamicQuantization, Quantization, QuantizedConstant, Unsupported
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.package.dtypes import BF16


@pytest.fixture
def cases(recorded):
    """Each float32 method of a package, with the inputs and the output of its first call."""

    def cases(op, scheme, part=""):
        package = Package(*recorded([op], [scheme]))
        names = [name for name in package.methods if name.endswith("_f32") and part in name]
        assert names
        for name in names:
            call = calls_of(package, "golden", name)[0]
            yield package.method(name), call.inputs, call.outputs[0]

    return cases


def value(constant):
    return constant.decode() if isinstance(constant, QuantizedConstant) else constant


def on_grid(x, q):
    if q is None:
        return x
    return (np.clip(np.rint(x / q.scale) + q.zero_point, *q.limits) - q.zero_point) * q.scale


@pytest.mark.parametrize(
    ("scheme", "per", "bits"),
    [
        ("int4wo_g32", "group", 4),
        ("int8wo", "channel", 8),
        ("w8a32", "tensor", 8),
        ("int8", "channel", 8),
    ],
)
def test_a_layer_has_all_that_it_takes_to_compute_it(cases, scheme, per, bits):
    method, [x], golden = next(cases("linear", scheme, "prefill"))
    layer = engines.layer(method)
    assert (layer.op, layer.weight.per, layer.weight.bits) == ("linear", per, bits)
    assert isinstance(layer.input_quantization, Quantization) == (scheme == "int8")
    y = on_grid(x, layer.input_quantization) @ layer.weight.decode().T
    y = on_grid(y + (0 if layer.bias is None else value(layer.bias)), layer.output_quantization)
    assert np.isclose(y, golden, atol=1e-4).mean() > 0.999  # a tie may round the other way


def test_dynamic_quantization_is_declined_by_a_function_that_does_not_name_it(cases):
    method, *_ = next(cases("linear", "8da4w_g32"))
    assert engines.layer(method).input_quantization == DynamicQuantization((-128, 127), 2.0**-126)
    with pytest.raises(Unsupported, match="linear with the argument 'dynamic'"):
        engines.evaluator(engines.program(method), {"linear": lambda input, weight, bias: input})
    with pytest.raises(Unsupported, match="the op linear"):
        engines.evaluator(engines.program(method), {})


def test_folding_leaves_only_the_outermost_quantize_and_dequantize(cases):
    method, *_ = next(cases("gelu", "int8", "then_view"))
    first, *inner, last = engines.program(method, fold=True).operations
    assert (first.name, last.name) == ("quantize_per_tensor", "dequantize_per_tensor")
    assert [op.name for op in inner] == ["gelu", "view", "permute", "clamp"]
    for before, op in zip([first, *inner], [*inner, last], strict=True):
        assert op.args["input"] == before.output
        assert before.output.dtype == np.int8
        assert before.output.quantization.scale > 0
    with pytest.raises(Unsupported, match="not one layer"):
        engines.layer(method)


def test_the_host_does_the_moves_that_an_engine_lacks_and_says_so(cases):
    def load(method):
        return engines.evaluator(engines.program(method), {"relu": lambda input: input.clip(0)})

    method, inputs, golden = next(cases("relu", "float", "then_view"))
    with pytest.raises(Unsupported, match="the op view"):
        load(method)
    kernel = engines.with_host_tail(load, method)
    np.testing.assert_array_equal(kernel(*inputs)[0], golden)
    assert kernel.note == "NumPy did the last view, permute, clamp"


def test_plain_attention_is_the_recorded_attention(cases):
    def attention(query, key, value, attn_mask, is_causal, scale, enable_gqa):
        q, k, v, mask, scale = engines.plain_attention(
            query, key, value, attn_mask, is_causal, scale
        )
        assert q.shape[:-2] == k.shape[:-2] == v.shape[:-2] == mask.shape[:-2]
        scores = q.astype(float) @ k.swapaxes(-1, -2) * scale + mask
        weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
        return weights @ v / weights.sum(-1, keepdims=True).clip(1e-300)

    for method, inputs, golden in cases("sdpa", "float"):
        table = {"scaled_dot_product_attention": attention}
        [y] = engines.evaluator(engines.program(method, dynamic_shapes=True), table)(*inputs)
        np.testing.assert_allclose(y, golden, atol=1e-3, err_msg=method.name)


def test_a_plain_norm_is_the_recorded_norm(cases):
    for method, [x], golden in cases("rms_norm", "float"):
        rows, width, weight, _, eps = engines.plain_norm(*engines.program(method).operations)
        x = x.reshape(rows, width).astype(float)
        y = x / np.sqrt((x * x).mean(1, keepdims=True) + eps) * (1 if weight is None else weight)
        np.testing.assert_allclose(y.reshape(golden.shape), golden, 1e-4, err_msg=method.name)


def test_codes_are_packed_lowest_bits_first():
    codes = np.array([[1, -2, 7]], np.int8)
    assert engines.pack_codes(codes, 4).tolist() == [[0xE1, 0x07]]
    assert engines.pack_codes(codes, 4, offset=8, word=np.uint32).tolist() == [[0xF69]]
    assert engines.pack_codes(codes, 8, offset=128, word=np.uint32).tolist() == [[0x877E81]]


def test_bf16_crosses_as_its_bits():
    bits = engines.bf16_to_bits(np.array([1, -2], BF16))
    assert (bits.dtype, bits.tolist()) == (np.uint16, [0x3F80, 0xC000])
    assert engines.bf16_from_bits(bits).tolist() == [1, -2]


def test_the_helpers_do_not_import_torch():
    code = "import sys, opgauge.engines; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
