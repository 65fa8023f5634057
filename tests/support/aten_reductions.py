"""Examples of reductions, scans, orderings, norms and losses."""

import torch
import torch.nn.functional as F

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
    by_rows,
    distinct,
    example,
    flags,
    integers,
    normal,
    uniform,
)

aten = torch.ops.aten
NEAR_ONE = uniform(0.7, 1.4, 19, 13)
SHIFTED = normal(7, 43, mean=3.0)
DISTINCT = distinct(7, 43)
LABELS = integers(0, 43, 7)
AFFINE = (normal(4), normal(4))
STATISTICS = (normal(4), uniform(0.5, 2, 4))
POINTS = (normal(9, 13), normal(11, 13))


def rms_norm_by_hand(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


def rms_norm_in_float32(x, w):
    wide = x.float()
    return (wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * w


def layer_norm_by_hand(x, w, b):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + 1e-5) * w + b


def softmax_by_hand(x):
    exponentials = (x - x.amax(-1, keepdim=True)).exp()
    return exponentials / exponentials.sum(-1, keepdim=True)


def batch_norm_training(x, w, b):
    return F.batch_norm(x, None, None, w, b, training=True)


def batch_norm_legit(x, w, b, mean, variance):
    return aten._native_batch_norm_legit(x, w, b, mean + 0, variance + 0, True, 0.1, 1e-5)[0]


def batch_norm_no_stats(x, w, b):
    return aten._native_batch_norm_legit.no_stats(x, w, b, True, 0.1, 1e-5)[0]


def batch_norm_no_training(x, w, b, mean, variance):
    return aten._native_batch_norm_legit_no_training(x, w, b, mean, variance, 0.1, 1e-3)[0]


def native_group_norm(x, w, b):
    return aten.native_group_norm(x, w, b, 2, 4, 99, 2, 1e-5)


REDUCTIONS = [
    example("sum", by_rows(torch.sum), normal(5, 7, 9, mean=1.0)),
    example("sum_last", lambda a: a.sum(-1), MATRIX),
    example("sum_first_keepdim", lambda a: a.sum(0, keepdim=True), MATRIX),
    example("sum_dims", lambda a: a.sum((0, 2)), CUBE),
    example("sum_dtype", lambda a: a.sum(1, dtype=torch.float32), MATRIX),
    example("sum_of_mask", lambda a, m: a / (1 + m.sum(-1, keepdim=True)), MATRIX, flags(7, 43)),
    example("mean", by_rows(torch.mean), normal(5, 7, 9, mean=1.0)),
    example("mean_last", lambda a: a.mean(-1), MATRIX),
    example("mean_dims_keepdim", lambda a: a.mean((2, 3), keepdim=True), IMAGE),
    example("mean_dtype", lambda a: a.mean(0, dtype=torch.float32), MATRIX),
    example("prod", torch.prod, uniform(0.7, 1.4, 3, 5)),
    example("prod_dim", lambda a: a.prod(1), NEAR_ONE),
    example("prod_signed_keepdim", lambda a: a.prod(0, keepdim=True), CUBE),
    example("var", torch.var, MATRIX),
    example("var_dim", lambda a: aten.var.dim(a, [1], False, True), MATRIX),
    example("var_shifted", lambda a: a.var(-1), SHIFTED),
    example("var_correction_0", lambda a: a.var((0, 2), correction=0), CUBE),
    example("var_correction_2", lambda a: a.var(0, correction=2, keepdim=True), MATRIX),
    example("std", lambda a: a.std(-1), MATRIX),
    example("var_mean", lambda a: torch.var_mean(a, -1), MATRIX),
    example("std_mean", lambda a: torch.std_mean(a, 0, correction=0), MATRIX),
    example("logsumexp", lambda a: a.logsumexp(-1), WIDE),
    example("logsumexp_dims", lambda a: a.logsumexp((0, 1), keepdim=True), CUBE),
    example("amax", lambda a: a.amax(-1), MATRIX),
    example("amax_dims_keepdim", lambda a: a.amax((0, 2), keepdim=True), CUBE),
    example("amin", lambda a: a.amin(0), MATRIX),
    example("max", torch.max, MATRIX),
    example("min", torch.min, MATRIX),
    example("max_dim", lambda a: tuple(a.max(1)), DISTINCT),
    example("min_dim_keepdim", lambda a: tuple(a.min(0, keepdim=True)), DISTINCT),
    example("argmax", lambda a, b: b.gather(1, a.argmax(1, keepdim=True)), DISTINCT, MATRIX),
    example("argmax_flat", lambda a, b: b.index_select(0, a.argmax()[None]), distinct(7), MATRIX),
    example("argmin", lambda a, b: b.gather(0, a.argmin(0)[None]), DISTINCT, MATRIX),
    example("any", lambda a: a * (a > 1).any(), MATRIX),
    example("any_dim", lambda a: a * (a > 1).any(0), MATRIX),
    example("any_dims", lambda a: a * (a > 1.5).any((0, 1), keepdim=True), CUBE),
    example("all_dim", lambda a: a * (a > -1).all(0), MATRIX),
    example("cumsum", lambda a: a.cumsum(-1), MATRIX),
    example("cumsum_first", lambda a: a.cumsum(0), POSITIVE),
    example("cumsum_dtype", lambda a: a.cumsum(1, dtype=torch.float32), CUBE),
    example("cumsum_of_mask", lambda a, m: a * m.cumsum(-1), MATRIX, flags(7, 43)),
    example("cumprod", lambda a: a.cumprod(1), NEAR_ONE),
    example("sort", lambda a: tuple(a.sort()), DISTINCT),
    example("sort_descending", lambda a: tuple(a.sort(0, descending=True)), DISTINCT),
    example("sort_stable", lambda a, b: b.gather(1, a.round().sort(stable=True)[1]), WIDE, WIDE),
    example("argsort", lambda a, b: b.gather(1, a.argsort(1)), DISTINCT, MATRIX),
    example("topk", lambda a: tuple(a.topk(5)), DISTINCT),
    example("topk_smallest", lambda a: tuple(a.topk(3, 0, largest=False)), DISTINCT),
    example("topk_of_softmax", lambda a: a.softmax(-1).topk(4).values, MATRIX),
]

NORMS = [
    example("softmax", lambda a: a.softmax(-1), WIDE),
    example("softmax_middle", lambda a: a.softmax(1), CUBE),
    example("softmax_dtype", lambda a: F.softmax(a, -1, dtype=torch.float32), WIDE),
    example("softmax_by_hand", softmax_by_hand, WIDE),
    example("softmin", lambda a: F.softmin(a, 0), MATRIX),
    example("log_softmax", lambda a: a.log_softmax(-1), WIDE),
    example("log_softmax_first", lambda a: a.log_softmax(0), WIDE),
    example("layer_norm", lambda x, w, b: F.layer_norm(x, (43,), w, b), MATRIX, ROW, ROW),
    example("layer_norm_plain", lambda x: F.layer_norm(x, (7, 19), eps=1e-2), CUBE),
    example(
        "layer_norm_statistics",
        lambda x: aten.native_layer_norm(x, [43], None, None, 1e-5),
        SHIFTED,
    ),
    example("layer_norm_by_hand", layer_norm_by_hand, MATRIX, ROW, ROW),
    example("rms_norm", lambda x, w: F.rms_norm(x, (43,), w, 1e-6), MATRIX, ROW),
    example("rms_norm_plain", lambda x: F.rms_norm(x, (7, 19)), CUBE),
    example("rms_norm_by_hand", rms_norm_by_hand, MATRIX, ROW),
    example("rms_norm_in_float32", rms_norm_in_float32, MATRIX, ROW),
    example("group_norm", lambda x, w, b: F.group_norm(x, 2, w, b), IMAGE, *AFFINE),
    example("group_norm_plain", lambda x: F.group_norm(x, 3, eps=1e-2), SIGNAL),
    example("group_norm_statistics", native_group_norm, IMAGE, *AFFINE),
    example("instance_norm", lambda x, w, b: F.instance_norm(x, weight=w, bias=b), IMAGE, *AFFINE),
    example("instance_norm_3d", F.instance_norm, VOLUME),
    example("batch_norm", F.batch_norm, IMAGE, *STATISTICS, *AFFINE),
    example("batch_norm_plain", F.batch_norm, normal(43, 4), *STATISTICS),
    example("batch_norm_training", batch_norm_training, IMAGE, *AFFINE),
    example("batch_norm_legit", batch_norm_legit, IMAGE, *AFFINE, *STATISTICS),
    example("batch_norm_no_stats", batch_norm_no_stats, IMAGE, *AFFINE),
    example("batch_norm_no_training", batch_norm_no_training, IMAGE, *AFFINE, *STATISTICS),
    example("local_response_norm", lambda x: F.local_response_norm(x, 3, alpha=0.5), SIGNAL),
    example("normalize", F.normalize, MATRIX),
    example("normalize_p1", lambda a: F.normalize(a, p=1, dim=0), MATRIX),
    example("vector_norm", torch.linalg.vector_norm, MATRIX),
    example("vector_norm_1", lambda a: torch.linalg.vector_norm(a, 1, -1), MATRIX),
    example("vector_norm_2", lambda a: torch.linalg.vector_norm(a, 2, (0, 2), True), CUBE),
    example("vector_norm_3", lambda a: torch.linalg.vector_norm(a, 3, 0), MATRIX),
    example("vector_norm_inf", lambda a: torch.linalg.vector_norm(a, torch.inf, -1), MATRIX),
]

DISTANCES = [
    example("cosine_similarity", F.cosine_similarity, MATRIX, MATRIX),
    example("pairwise_distance", F.pairwise_distance, MATRIX, MATRIX),
    example("cdist", torch.cdist, *POINTS, dtypes=F32_ONLY),
    example("cdist_1", lambda a, b: aten._cdist_forward(a, b, 1.0, None), *POINTS, dtypes=F32_ONLY),
    example("cdist_3", lambda a, b: torch.cdist(a, b, 3.0), *POINTS, dtypes=F32_ONLY),
    example("cdist_inf", lambda a, b: torch.cdist(a, b, torch.inf), *POINTS, dtypes=F32_ONLY),
    example("pdist", F.pdist, MATRIX, dtypes=F32_ONLY),
    example("pdist_1", lambda a: F.pdist(a, 1.0), MATRIX, dtypes=F32_ONLY),
    example("mse_loss", F.mse_loss, MATRIX, MATRIX),
    example("mse_loss_each", lambda a, b: F.mse_loss(a, b, reduction="none"), MATRIX, MATRIX),
    example("l1_loss", F.l1_loss, MATRIX, MATRIX),
    example("smooth_l1_loss", F.smooth_l1_loss, MATRIX, MATRIX),
    example("cross_entropy", F.cross_entropy, WIDE, LABELS),
    example(
        "cross_entropy_each", lambda a, y: F.cross_entropy(a, y, reduction="none"), WIDE, LABELS
    ),
    example(
        "binary_cross_entropy",
        by_rows(F.binary_cross_entropy_with_logits),
        WIDE,
        uniform(0, 1, 7, 43),
    ),
]

EXAMPLES = REDUCTIONS + NORMS + DISTANCES
