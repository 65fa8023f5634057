"""ONNX Runtime's own operators, and forms that the standard's cases lack, against its kernels."""

import numpy as np
import pytest
from onnx import helper

from tests.support.models.auditing import audit_dump, not_passed
from tests.support.models.onnx_models import F32, Builder, every_tensor, feeds, saved

MS = {"domain": "com.microsoft"}
GRID, OTHER = (F32(0.03), np.uint8(120)), (F32(0.047), np.uint8(131))


def x(b, *shape):
    return b.input(f"x{len(b.inputs)}", shape)


def codes(b, *shape):
    return b.QuantizeLinear(x(b, *shape), *GRID)


def by_channel(b, *shape, axis=-1):
    scales = b.rng.uniform(0.002, 0.004, shape[axis]).astype(F32)
    return b.codes(*shape) // 2, scales, np.zeros(shape[axis], np.int8)


def nbits(b, k, bits, zero_points=False, **more):
    groups = -(-k // 32)
    packed = b.codes(24, groups, 4 * bits, dtype=np.uint8)
    points = b.codes(24 * -(-groups * bits // 8), dtype=np.uint8) if zero_points else None
    sizes = {"K": k, "N": 24, "bits": bits, "block_size": 32}
    return b.MatMulNBits(
        x(b, 3, k), packed, b.normal(24 * groups), points, None, b.normal(24), **sizes, **more, **MS
    )


def grouped_attention(b, past, **more):
    cache = [x(b, 1, 2, past, 16) for _ in "kv"] if past else [None, None]
    tokens = 1 if past else 6
    lengths = np.array([past + tokens - 1], np.int32), np.int32(past + tokens)
    tables = [b.normal(16, 8) for _ in "cs"] if more.get("do_rotary") else []
    given = (x(b, 1, tokens, width) for width in (64, 32, 32))
    return b.GroupQueryAttention(
        *given, *cache, *lengths, *tables, num_heads=4, kv_num_heads=2, outputs=3, **more, **MS
    )[0]


def loop(b):
    names = [
        helper.make_tensor_value_info(n, t, [5] * (t == 1))
        for n, t in (("i", 7), ("go", 9), ("s", 1))
    ]
    nodes = [
        helper.make_node("Mul", ["s", given := x(b, 5)], ["t"]),
        helper.make_node("Identity", ["go"], ["on"]),
    ]
    ends = [helper.make_tensor_value_info(n, t, [5] * (t == 1)) for n, t in (("on", 9), ("t", 1))]
    return b.Loop(np.int64(3), np.True_, given, body=helper.make_graph(nodes, "body", names, ends))


def pool(op, **attributes):
    return lambda b: getattr(b, op)(x(b, 1, 3, 10, 11), **attributes)


def resize(scale, **attributes):
    return lambda b: b.Resize(
        x(b, 1, 2, 7, 9), None, np.array([1, 1, scale, scale], F32), **attributes
    )


MASK = np.array([[1, 1, 1, 1, 0], [1] * 5], np.int32)
CASES = {
    "nbits 4": lambda b: nbits(b, 96, 4),
    "nbits 4, zero points, a short group": lambda b: nbits(b, 80, 4, True),
    "nbits 8": lambda b: nbits(b, 64, 8, True),
    "nbits 2": lambda b: nbits(b, 64, 2),
    "nbits that may quantize": lambda b: nbits(b, 96, 4, accuracy_level=4),
    "gather blocks": lambda b: b.GatherBlockQuantized(
        b.codes(9, 32, dtype=np.uint8), np.array([3, 0, 8]), b.normal(9, 2), block_size=32, **MS
    ),
    "fused conv": lambda b: b.FusedConv(
        x(b, 1, 3, 8, 8),
        b.normal(4, 3, 3, 3),
        b.normal(4),
        activation="Clip",
        activation_params=[0.0, 2.0],
        **MS,
    ),
    "fused gemm": lambda b: b.FusedGemm(
        x(b, 4, 9), b.normal(9, 5), b.normal(5), activation="LeakyRelu", activation_alpha=0.2, **MS
    ),
    "fused matmul": lambda b: b.FusedMatMul(
        x(b, 2, 9, 4), x(b, 2, 5, 9), transA=1, transB=1, alpha=0.3, **MS
    ),
    "fast gelu": lambda b: b.FastGelu(x(b, 4, 9), b.normal(9), **MS),
    "quick gelu": lambda b: b.QuickGelu(x(b, 4, 9), **MS),
    "skip norm": lambda b: b.SkipLayerNormalization(
        x(b, 1, 4, 32), x(b, 1, 4, 32), *b.normal(3, 32), **MS
    ),
    "skip rms norm": lambda b: b.SkipSimplifiedLayerNormalization(
        x(b, 1, 4, 32), x(b, 1, 4, 32), *b.normal(2, 32), **MS
    ),
    "rms norm": lambda b: b.SimplifiedLayerNormalization(x(b, 4, 32), b.normal(32)),
    "embed norm": lambda b: b.EmbedLayerNormalization(
        MASK * 3,
        MASK,
        b.normal(5, 32),
        x(b, 5, 32),
        b.normal(2, 32),
        *b.normal(2, 32),
        MASK,
        outputs=2,
        **MS,
    )[0],
    "attention": lambda b: b.Attention(
        x(b, 2, 5, 16),
        b.normal(16, 48, size=0.2),
        b.normal(48),
        MASK,
        num_heads=2,
        unidirectional=1,
        **MS,
    ),
    "multi-head attention": lambda b: b.MultiHeadAttention(
        x(b, 2, 3, 16), x(b, 2, 5, 16), x(b, 2, 5, 16), b.normal(48), MASK, num_heads=2, **MS
    ),
    "grouped attention": lambda b: grouped_attention(b, 0, do_rotary=1, local_window_size=3),
    "grouped attention, decoding": lambda b: grouped_attention(b, 5, softcap=2.0),
    "rotary": lambda b: b.RotaryEmbedding(
        x(b, 1, 3, 32), np.array([2]), *b.normal(2, 8, 8), interleaved=1, **MS
    ),
    "qgemm": lambda b: b.QGemm(
        codes(b, 5, 20),
        *GRID,
        *by_channel(b, 9, 20, axis=0),
        b.codes(9).astype(np.int32),
        *OTHER,
        transB=1,
        **MS,
    ),
    "qlinear add": lambda b: b.QLinearAdd(
        codes(b, 5, 20), *GRID, codes(b, 20), *OTHER, *OTHER, **MS
    ),
    "qlinear mul": lambda b: b.QLinearMul(
        codes(b, 5, 20), *GRID, codes(b, 20), *OTHER, *OTHER, **MS
    ),
    "qlinear leaky relu": lambda b: b.QLinearLeakyRelu(
        codes(b, 99), *GRID, *OTHER, alpha=0.3, **MS
    ),
    "qlinear pool": lambda b: b.QLinearAveragePool(
        codes(b, 1, 7, 7, 3), *GRID, *OTHER, kernel_shape=[3, 3], channels_last=1, **MS
    ),
    "qlinear global pool": lambda b: b.QLinearGlobalAveragePool(
        codes(b, 1, 9, 3, 3), *GRID, *OTHER, channels_last=0, **MS
    ),
    "qlinear concat": lambda b: b.QLinearConcat(
        *OTHER, codes(b, 30), *GRID, codes(b, 9), *OTHER, axis=0, **MS
    ),
    "dynamic matmul": lambda b: b.DynamicQuantizeMatMul(
        x(b, 5, 20), *by_channel(b, 20, 9), b.normal(9), **MS
    ),
    "dynamic, of zeros": lambda b: b.DynamicQuantizeLinear(b.Mul(x(b, 5), F32(0)), outputs=3)[0],
    "pool, dilated and rounded up": pool(
        "AveragePool",
        kernel_shape=[3, 3],
        dilations=[2, 2],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
        count_include_pad=1,
    ),
    "pool, uneven": pool(
        "MaxPool", kernel_shape=[3, 2], strides=[3, 2], pads=[0, 1, 2, 0], ceil_mode=1
    ),
    "global lp pool": pool("GlobalLpPool"),
    "resize by 3": resize(3, mode="nearest"),
    "resize by 1.7": resize(
        1.7, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    ),
    "resize, linear": resize(2, mode="linear"),
    "stft": lambda b: b.STFT(
        x(b, 1, 400, 1), np.int64(64), np.hanning(128).astype(F32), np.int64(128)
    ),
    "sequence": lambda b: b.SequenceAt(b.SplitToSequence(x(b, 7, 3), np.int64(2)), np.int64(-1)),
    "loop": loop,
}


@pytest.mark.parametrize("name", CASES)
def test_onnx_runtimes_kernel_is_within_the_bound(name, tmp_path):
    b = Builder(19)
    model = b.model(CASES[name](b))
    tensors = every_tensor(model, feeds(model))
    tensors = {key: y for key, y in tensors.items() if isinstance(y, np.ndarray)}
    report = audit_dump(saved(model, tmp_path), tensors)
    assert not_passed(report) == []
    assert max(result.resolution for result in report.results) < 0.01 or "zeros" in name
