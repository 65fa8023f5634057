"""Each weight format, bit for bit against the library that it comes from."""

import ml_dtypes
import numpy as np
import pytest

from opgauge.drafts import draft
from opgauge.errors import PackageError, Unsupported
from opgauge.package import Package, write_package
from opgauge.package.codecs import formats
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.package.encoding.layout import Role
from opgauge.package.encoding.random_blocks import random_weight
from tests.support.unpacking.decoders import DECODERS

GGUF = [codec for codec in formats() if codec.startswith("gguf:")]


def matrix(n=48, k=512, seed=0):
    """Rows of very different size; rows of halves, which lie on ties; and a group of zeros."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, k)) * 2.0 ** rng.integers(-14, 8, (n, 1))
    x[:8] = rng.integers(-16, 17, (8, k)) / 2
    x[8:10] = rng.integers(-254, 255, (2, k)) / 2
    x[10, :256], x[11] = 0, np.abs(x[11])
    return x.astype(np.float32)


def same_bits(ours, theirs):
    ours, theirs = (np.ascontiguousarray(a) for a in (ours, theirs))
    assert ours.tobytes() == theirs.tobytes(), f"{(ours.ravel() != theirs.ravel()).sum()} differ"


def raw(tensor):
    import torch

    return tensor.contiguous().view(-1).view(torch.uint8).numpy()


@pytest.mark.parametrize("codec", GGUF)
def test_gguf_decodes_any_bytes_as_the_gguf_package_does(codec):
    from gguf import GGMLQuantizationType, quants

    form, shape = formats()[codec], (1000, 256)
    data = np.random.default_rng(1).integers(256, size=form.stored_shape(shape), dtype=np.uint8)
    with np.errstate(all="ignore"):
        theirs = quants.dequantize(data, GGMLQuantizationType[codec[5:].upper()])
    ours, numbers = form.weight(data, shape).decode(np.float32), ~np.isnan(theirs)
    assert np.array_equal(np.isnan(ours), ~numbers)
    same_bits(ours[numbers], theirs[numbers])


@pytest.mark.parametrize("name", ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"])
def test_gguf_encodes_as_the_gguf_package_does(name):
    from gguf import GGMLQuantizationType, quants

    theirs = quants.quantize(matrix(), GGMLQuantizationType[name.upper()])
    same_bits(formats()[f"gguf:{name}"].encode(matrix()).data, theirs)


def test_nf4_is_that_of_bitsandbytes():
    import torch
    from bitsandbytes import functional

    ours = formats()["opgauge:nf4"].encode(matrix())
    packed, state = functional.quantize_4bit(torch.from_numpy(matrix()), quant_type="nf4")
    same_bits(ours.plane_of(Role.SCALE), raw(state.absmax))
    same_bits(ours.plane_of(Role.CODES), raw(packed))
    same_bits(ours.decode(np.float32), functional.dequantize_4bit(packed, state).numpy())


@pytest.mark.parametrize("dtype", METHOD_DTYPES)
def test_mlx_affine_is_that_of_mlx(dtype):
    import mlx.core as mx

    x = matrix().astype(METHOD_DTYPES[dtype]).astype(np.float32)
    ours = formats()[f"opgauge:mlx_int4_g64_{dtype}"].encode(x)
    theirs = mx.quantize(mx.array(x).astype(getattr(mx, METHOD_DTYPES[dtype].name)), 64, 4)
    for role, part in zip((Role.CODES, Role.SCALE, Role.MINIMUM), theirs, strict=True):
        same_bits(ours.plane_of(role), np.array(part.view(mx.uint8)))
    wide = [theirs[0], *(part.astype(mx.float32) for part in theirs[1:])]
    assert np.array_equal(ours.decode(np.float32), np.array(mx.dequantize(*wide, 64, 4)))


@pytest.mark.parametrize("k", [96, 67, 5])
def test_a_partial_group_is_that_of_matmul_nbits(k):
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    ours = random_weight(formats()["opgauge:nbits_int4_g32_f32"], np.random.default_rng(k), (7, k))
    parts = {
        "codes": ours.plane_of(Role.CODES).reshape(7, -1, 16),
        "scales": ours.plane_of(Role.SCALE).view(np.float32),
        "zeros": ours.plane_of(Role.ZERO_POINT),
    }
    sizes = {"K": k, "N": 7, "bits": 4, "block_size": 32}
    node = helper.make_node("MatMulNBits", ["x", *parts], ["y"], domain="com.microsoft", **sizes)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    stored = [numpy_helper.from_array(array, name) for name, array in parts.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "unpack", [x], [y], stored)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    (theirs,) = onnxruntime.InferenceSession(model).run(None, {"x": np.eye(k, dtype=np.float32)})
    assert np.array_equal(ours.decode(np.float32), theirs.T)


@pytest.mark.parametrize("extent", ["tensor", "row", "block"])
@pytest.mark.parametrize(("name", "element"), [("e4m3", "float8_e4m3fn"), ("e5m2", "float8_e5m2")])
def test_fp8_is_that_of_torchao(name, element, extent):
    import torch
    from torchao.quantization import quant_primitives as ao

    x = matrix(256, 384) + np.float32(2**-20)  # torchao divides by zero for a block of zeros
    ours, dtype = formats()[f"opgauge:fp8_{name}_{extent}"].encode(x), getattr(torch, element)
    block = {"tensor": [256, 384], "row": [1, 384], "block": [128, 128]}[extent]
    scale = ao._choose_scale_float8(torch.from_numpy(x), block, dtype)
    codes = ao._quantize_affine_float8(torch.from_numpy(x), scale, dtype)
    same_bits(ours.plane_of(Role.SCALE), raw(scale))
    same_bits(ours.plane_of(Role.CODES), raw(codes))
    same_bits(ours.decode(np.float32), ao._dequantize_affine_float8(codes, scale).numpy())


@pytest.mark.parametrize(
    ("codec", "element"),
    [("fp8_e4m3_row", "float8_e4m3fn"), ("fp8_e5m2_row", "float8_e5m2"), ("f16", "float16")],
)
def test_every_float_element_reads_as_in_torch(codec, element):
    import torch

    form, dtype = formats()[f"opgauge:{codec}"], getattr(torch, element)
    every = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(np.uint8)
    shape = 1, 256**dtype.itemsize
    ours = form.weight(np.resize(every, form.stored_shape(shape)), shape).codes()[0]
    assert np.array_equal(ours, torch.from_numpy(every).view(dtype).float(), equal_nan=True)


@pytest.mark.parametrize(("name", "element"), [("8", "float8_e4m3fn"), ("4", "float4_e2m1fn_x2")])
def test_mx_is_that_of_torchao(name, element):
    import torch
    from torchao.prototype.mx_formats.mx_tensor import MXTensor

    ours = formats()[f"opgauge:mxfp{name}"].encode(matrix())
    theirs = MXTensor.to_mx(torch.from_numpy(matrix()), getattr(torch, element))
    same_bits(ours.plane_of(Role.SCALE), raw(theirs.scale))
    same_bits(ours.plane_of(Role.CODES), raw(theirs.qdata))
    same_bits(ours.decode(np.float32), theirs.dequantize(torch.float32).numpy())


def test_nvfp4_is_that_of_torchao():
    import torch
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    ours, x = formats()["opgauge:nvfp4"].encode(matrix()), torch.from_numpy(matrix())
    theirs = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max()))
    same_bits(ours.plane_of(Role.TENSOR_SCALE), raw(theirs.per_tensor_scale))
    same_bits(ours.plane_of(Role.SCALE), raw(theirs.scale))
    same_bits(ours.plane_of(Role.CODES), raw(theirs.qdata))
    same_bits(ours.decode(np.float32), theirs.dequantize(torch.float32).numpy())


def test_onnx_dynamic_is_that_of_the_onnx_reference():
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    from opgauge.reference.interpreter import Reference

    x, weight = matrix(18, 256)[12:], matrix(20, 256, seed=1)[12:]
    made = draft("linear", "onnx_dynamic", "f32", x, weight)
    codes, scale, _ = map(made.method.constant, made.method.constants)
    quantize = helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"])
    q, s, z = ReferenceEvaluator(quantize).run(None, {"x": x})
    product = ReferenceEvaluator(helper.make_node("MatMulInteger", ["q", "w", "z"], ["y"]))
    (sums,) = product.run(None, {"q": q, "w": codes.T, "z": z})
    np.testing.assert_allclose(Reference(made.method)(x)[0], sums * s * scale, rtol=1e-6)


@pytest.mark.parametrize("codec", formats())
def test_a_format_decodes_as_its_description_says_and_comes_close_to_what_it_encoded(codec):
    form = formats()[codec]
    shape = 131, 300 if form.partial_blocks else 512
    weight = random_weight(form, np.random.default_rng(0), shape, tiny_rows=True)
    parts = DECODERS[codec](lambda name, value, **_: value, weight.data.astype(int), *shape)
    assert np.array_equal(weight.decode(np.float32), parts.values())
    assert np.array_equal(weight.decode(rows=np.array([130, 0])), weight.decode()[[130, 0]])

    x = np.random.default_rng(0).standard_normal(shape)
    bits = form.roles[Role.CODES].bits
    most = 0.06 if "fp8" in codec else 2.0 ** (1.2 - min(bits, 12))
    assert np.linalg.norm(form.encode(x).decode() - x) < most * np.linalg.norm(x)


@pytest.mark.parametrize("codec", formats())
def test_no_finite_matrix_encodes_to_infinities(codec):
    largest = float(ml_dtypes.finfo(np.float32).max)
    for size in (0, 1e-44, 1e-38, 1e-9, 1e9, largest / 1024):
        assert np.isfinite(formats()[codec].encode(matrix(12, 256) * size).decode()).all(), size


def test_an_engine_that_knows_no_codec_declines_and_bad_blocks_are_refused(tmp_path):
    method = draft("linear", "gguf_q4_k", "f32", matrix(12, 256), matrix(12, 256)).method
    with pytest.raises(Unsupported, match="gguf:q4_k"):
        method.constant("p_weight")
    assert method.encoded("p_weight").data.shape == (12, 144)
    method.data["case_f32.weight"] = method.data["case_f32.weight"][:, 1:]
    write_package(tmp_path / "short.ptn", [method], {})
    with pytest.raises(PackageError, match=r"is not the 1728 bytes of \[12, 256\] in gguf:q4_k"):
        Package(tmp_path / "short.ptn").method("case_f32")
