"""Examples of ops that our tracer would respell, but that other exporters leave in a graph."""

import torch

from tests.support.aten_inputs import (
    CUBE,
    F32_ONLY,
    IMAGE,
    MATRIX,
    POSITIVE,
    ROW,
    SIGNAL,
    VOLUME,
    WIDE,
    distinct,
    example,
    fixed,
    integers,
    normal,
    uniform,
)

aten = torch.ops.aten
NORM = (normal(4), normal(4), normal(4), uniform(0.5, 2, 4))
BAGS = (normal(9, 19), integers(0, 9, 11), fixed([0, 3, 7]))


def masked(combine):
    return lambda x, y: x * combine(x > 0, y > 0)


EXAMPLES = [
    example("__and__", masked(aten.__and__.Tensor), MATRIX, WIDE),
    example("__or__", masked(aten.__or__.Tensor), MATRIX, WIDE),
    example("__xor__", masked(aten.__xor__.Tensor), MATRIX, WIDE),
    example("bag_forward", lambda *bags: aten._embedding_bag_forward_only(*bags)[0], *BAGS),
    example("embedding_bag", lambda *bags: aten.embedding_bag(*bags)[0], *BAGS),
    example("_fused_rms_norm", lambda x, w: aten._fused_rms_norm(x, [43], w, 1e-5)[0], WIDE, ROW),
    example("_prelu_kernel", aten._prelu_kernel, MATRIX, ROW),
    example("_safe_softmax", lambda x: aten._safe_softmax(x, -1), WIDE),
    example("_unsafe_view", lambda x: aten._unsafe_view(x, [43, 7]), MATRIX),
    example("nearest_exact1d", lambda x: aten._upsample_nearest_exact1d(x, [40]), SIGNAL),
    example("nearest_exact3d", lambda x: aten._upsample_nearest_exact3d(x, [7, 4, 11]), VOLUME),
    example("adaptive_avg_pool2d", lambda x: aten.adaptive_avg_pool2d(x, [4, 5]), IMAGE),
    example("adaptive_avg_pool3d", lambda x: aten.adaptive_avg_pool3d(x, [2, 3, 4]), VOLUME),
    example("alias", lambda x: aten.alias(x * 3), MATRIX),
    example("argsort", lambda x: x.gather(1, aten.argsort(x, 1)), distinct(7, 43)),
    example(
        "batch_norm", lambda *given: aten.batch_norm(*given, False, 0.1, 1e-5, False), IMAGE, *NORM
    ),
    example("cdist", aten.cdist, MATRIX, normal(11, 43), dtypes=F32_ONLY),
    example("clamp_max", lambda x: aten.clamp_max(x, 0.5), MATRIX),
    example("clip", lambda x: aten.clip(x, -0.5, 1.5), MATRIX),
    example("contiguous", lambda x: aten.contiguous(aten.t(x)), MATRIX),
    example("detach", lambda x: aten.detach(x * 3), MATRIX),
    example("floor_divide", lambda x: x + aten.floor_divide(x, torch.full_like(x, 0.5)), WIDE),
    example(
        "grid_sampler",
        lambda x, grid: aten.grid_sampler(x, grid, 0, 0, False),
        IMAGE,
        uniform(-1, 1, 2, 5, 7, 2),
    ),
    example("group_norm", lambda x, w, b: aten.group_norm(x, 2, w, b), IMAGE, *NORM[:2]),
    example("layer_norm", lambda x, w: aten.layer_norm(x, [43], w), WIDE, ROW),
    example("log_sigmoid_forward", lambda x: aten.log_sigmoid_forward(x)[0], WIDE),
    example("max_pool1d_indices", lambda x: aten.max_pool1d_with_indices(x, [3], [2])[0], SIGNAL),
    example("max_pool2d", lambda x: aten.max_pool2d(x, [3, 3], [2, 2]), IMAGE),
    example("max_pool3d", lambda x: aten.max_pool3d(x, [2, 2, 2]), VOLUME),
    example("median", lambda x: aten.median(x, -1)[0], CUBE),
    example(
        "native_batch_norm",
        lambda *given: aten.native_batch_norm(*given, False, 0.1, 1e-5)[0],
        IMAGE,
        *NORM,
    ),
    example("new_ones", lambda x: x + aten.new_ones(x, [43]), MATRIX),
    example("ones", lambda x: x + aten.ones([43], dtype=x.dtype), MATRIX),
    example("pdist", aten.pdist, MATRIX, dtypes=F32_ONLY),
    example("relu6", aten.relu6, WIDE),
    example("replication_pad1d", lambda x: aten.replication_pad1d(x, [2, 3]), SIGNAL),
    example("reshape", lambda x: aten.reshape(x, [43, -1]), MATRIX),
    example("selu", aten.selu, WIDE),
    example("square", aten.square, WIDE),
    example("transpose", lambda x: aten.transpose(x, 0, 2), CUBE),
    example("true_divide", aten.true_divide, MATRIX, POSITIVE),
    example("copysign", aten.copysign, MATRIX, WIDE),
    example("fmax", aten.fmax, MATRIX, WIDE),
    example("fmin", aten.fmin, MATRIX, WIDE),
    example("kthvalue", lambda x: aten.kthvalue(x, 5)[0], MATRIX),
    example("empty", lambda x: aten.empty([7, 43], dtype=x.dtype).copy_(x), MATRIX),
    example("empty_like", lambda x: aten.empty_like(x).copy_(x), MATRIX),
    example("new_empty", lambda x: aten.new_empty(x, [7, 43]).fill_(2) + x, MATRIX),
    example("unsafe_split", lambda x: aten.unsafe_split_with_sizes(x, [3, 4])[1], MATRIX),
    example("shifts", lambda x, n: x * ((n << 3) + (n >> 1)), MATRIX, integers(-9, 9, 43)),
    example(
        "bitwise_shifts",
        lambda x, n: x * aten.bitwise_right_shift(aten.bitwise_left_shift(n, 2), 3),
        MATRIX,
        integers(-99, 99, 43),
    ),
    example(
        "_int_mm",
        lambda x, a, b: x * aten._int_mm(a.char(), b.char()),
        MATRIX,
        integers(-5, 5, 7, 16),
        integers(-5, 5, 16, 43),
    ),
    example(
        "fake_quantize",
        lambda x: aten.fake_quantize_per_tensor_affine(x, 0.037, 3, -128, 127),
        WIDE,
    ),
    example(
        "fake_quantize_cachemask",
        lambda x: aten.fake_quantize_per_tensor_affine_cachemask(x, 0.037, 3, -128, 127)[0],
        WIDE,
    ),
    example("zeros", lambda x: x + aten.zeros([43], dtype=x.dtype), MATRIX),
    example("zeros_like", lambda x: x + aten.zeros_like(x), MATRIX),
]
