"""Examples of ops that move, pick or create values."""

import torch
import torch.nn.functional as F

from tests.support.aten_inputs import (
    CUBE,
    IMAGE,
    MATRIX,
    ROW,
    SIGNAL,
    VOLUME,
    example,
    fixed,
    flags,
    integers,
    normal,
    permutations,
    uniform,
)

aten = torch.ops.aten
TABLE = normal(23, 17)
TOKENS = integers(0, 23, 19)
BAGS = (TOKENS, TABLE, fixed([0, 4, 4, 11]))
SCATTER = (MATRIX, integers(0, 43, 7, 61), normal(7, 61))
ONCE_EACH = permutations(7, 29)
ROWS = fixed([5, 0, 3])


def scatter_reduce(how, include_self=True):
    return lambda a, i, b: a.scatter_reduce(1, i, b, how, include_self=include_self)


def embedding_bag(**options):
    return lambda i, table, offsets: F.embedding_bag(i, table, offsets, **options)


def weighted_embedding_bag(i, table, offsets, w):
    return F.embedding_bag(i, table, offsets, mode="sum", per_sample_weights=w)


def assign_slice(a, b):
    result = a.clone()
    result[:, 3:14] = b
    return result


SHAPES = [
    example("alias", aten.alias, MATRIX),
    example("clone", torch.clone, MATRIX),
    example("channels_last", lambda a: a.contiguous(memory_format=torch.channels_last), IMAGE),
    example("copy", aten.copy, MATRIX, ROW),
    example("view", lambda a: a.view(-1, 7), MATRIX),
    example("reshape_transposed", lambda a: a.t().reshape(7, 43), MATRIX),
    example("flatten", lambda a: a.flatten(1), IMAGE),
    example("resize_", lambda a: a.clone().resize_(5, 11), MATRIX),
    example("permute", lambda a: a.permute(2, 0, 1), CUBE),
    example("transpose", lambda a: a.transpose(-1, 1), IMAGE),
    example("squeeze_dim", lambda a: a.squeeze(0), VOLUME),
    example("squeeze_dims", lambda a: a.squeeze((0, 1, 2)), normal(1, 7, 1, 43)),
    example("unsqueeze", lambda a: a.unsqueeze(-2), MATRIX),
    example("expand", lambda a: a.expand(3, -1, 5), normal(43, 1)),
    example("repeat", lambda a: a.repeat(2, 1, 3), normal(7, 9)),
    example("repeat_interleave", lambda a: a.repeat_interleave(3, 1), CUBE),
    example("as_strided", lambda a: a.as_strided((9, 11), (13, 2), 5), MATRIX),
    example("unfold_windows", lambda a: a.unfold(1, 5, 3), MATRIX),
    example("diagonal", lambda a: a.diagonal(2, 2, 1), CUBE),
    example("flip", lambda a: a.flip(0, -1), CUBE),
    example("roll", lambda a: a.roll((2, -5), (0, 1)), MATRIX),
    example("tril", lambda a: a.tril(2), MATRIX),
    example("triu", lambda a: a.triu(-1), CUBE),
    example("select", lambda a: a.select(1, -2), CUBE),
    example("slice", lambda a: a[1:-1, 3::2], MATRIX),
    example("split_with_sizes", lambda a: a.split([5, 21, 17], -1), MATRIX),
    example("chunk", lambda a: a.chunk(3, 1), MATRIX),
    example("unbind", lambda a: a.unbind(0), CUBE),
    example("cat", lambda a, b: torch.cat([a, b, a], -1), MATRIX, normal(7, 5)),
    example("stack", lambda a, b: torch.stack([a, b], 1), MATRIX, MATRIX),
    example("pixel_shuffle", lambda a: F.pixel_shuffle(a, 2), IMAGE),
    example("pixel_unshuffle", lambda a: F.pixel_unshuffle(a, 3), normal(1, 3, 9, 15)),
]

PADDING = [
    example("pad_zeros", lambda a: F.pad(a, (1, 2, 0, 3)), IMAGE),
    example("pad_value_and_crop", lambda a: F.pad(a, (-2, 3, 1, -1), value=0.3), MATRIX),
    example("pad_reflect_1d", lambda a: F.pad(a, (3, 2), "reflect"), SIGNAL),
    example("pad_reflect_2d", lambda a: F.pad(a, (3, 2, 0, 1), "reflect"), IMAGE),
    example("pad_reflect_3d", lambda a: F.pad(a, (1, 2, 0, 1, 2, 1), "reflect"), VOLUME),
    example("pad_replicate_1d", lambda a: F.pad(a, (3, 2), "replicate"), SIGNAL),
    example("pad_replicate_2d", lambda a: F.pad(a, (3, 2, 0, 1), "replicate"), IMAGE),
    example("pad_replicate_3d", lambda a: F.pad(a, (1, 2, 0, 1, 2, 1), "replicate"), VOLUME),
    example("pad_circular", lambda a: F.pad(a, (3, 2), "circular"), SIGNAL),
]

INDEXING = [
    example("gather", lambda a, i: a.gather(1, i), MATRIX, integers(0, 43, 5, 29)),
    example("index_select", lambda a, i: a.index_select(1, i), MATRIX, TOKENS),
    example("index", lambda a, i: a[i], MATRIX, integers(-7, 7, 3, 3)),
    example("index_last", lambda a, i: a[:, :, i], CUBE, ROWS),
    example("index_apart", lambda a, i, j: a[i, :, j], CUBE, integers(0, 3, 5, 1), ROWS),
    example("index_put", lambda a, i, b: a.index_put((i,), b), MATRIX, ROWS, normal(3, 43)),
    example("index_put_mask", lambda a, m, b: a.index_put((m,), b), MATRIX, flags(7, 43), normal()),
    example(
        "index_put_adding",
        lambda a, i, b: a.index_put((i,), b, True),
        TABLE,
        TOKENS,
        normal(19, 17),
    ),
    example("index_add", lambda a, i, b: a.index_add(0, i, b), TABLE, TOKENS, normal(19, 17)),
    example("index_copy", lambda a, i, b: a.index_copy(1, i, b), MATRIX, ROWS, normal(7, 3)),
    example("masked_scatter", torch.masked_scatter, MATRIX, flags(7, 43), MATRIX),
    example("scatter", lambda a, i, b: a.scatter(1, i, b), MATRIX, ONCE_EACH, MATRIX),
    example("scatter_value", lambda a, i: a.scatter(1, i, 0.3), MATRIX, ONCE_EACH),
    example("scatter_add", lambda a, i, b: a.scatter_add(1, i, b), *SCATTER),
    example("scatter_sum", scatter_reduce("sum", include_self=False), *SCATTER),
    example("scatter_mean", scatter_reduce("mean"), *SCATTER),
    example("scatter_prod", scatter_reduce("prod"), *SCATTER),
    example("scatter_amax", scatter_reduce("amax"), *SCATTER),
    example("scatter_amin", scatter_reduce("amin", include_self=False), *SCATTER),
    example("select_scatter", lambda a, b: a.select_scatter(b, 0, -2), MATRIX, ROW),
    example("slice_scatter", lambda a, b: a.slice_scatter(b, 1, 3, 24, 2), MATRIX, normal(7, 11)),
    example("assign_slice", assign_slice, MATRIX, normal(7, 11)),
    example("embedding", F.embedding, integers(0, 23, 3, 5), TABLE),
    example("embedding_bag_sum", embedding_bag(mode="sum"), *BAGS),
    example("embedding_bag_mean", embedding_bag(mode="mean"), *BAGS),
    example("embedding_bag_max", embedding_bag(mode="max"), *BAGS),
    example("embedding_bag_padding", embedding_bag(padding_idx=2), integers(0, 5, 19), *BAGS[1:]),
    example(
        "embedding_bag_last_offset",
        embedding_bag(include_last_offset=True),
        TOKENS,
        TABLE,
        fixed([0, 4, 11, 19]),
    ),
    example("embedding_bag_weighted", weighted_embedding_bag, *BAGS, uniform(0, 2, 19)),
    example("embedding_bag_2d", F.embedding_bag, integers(0, 23, 5, 7), TABLE),
    example("embedding_bag_core", lambda i, w, o: aten._embedding_bag(w, i, o)[0], *BAGS),
]

CREATION = [
    example("arange", lambda a: a + torch.arange(43), MATRIX),
    example("arange_step", lambda a: a + torch.arange(-2, 10.8, 0.3, dtype=a.dtype), MATRIX),
    example("linspace", lambda a: a * torch.linspace(-1, 2, 43, dtype=a.dtype), MATRIX),
    example("full", lambda a: a * torch.full((7, 1), 0.3, dtype=a.dtype), MATRIX),
    example("full_like", lambda a: a + torch.full_like(a, 0.3), MATRIX),
    example("fill", lambda a: a * aten.fill.Scalar(a, 0.3), MATRIX),
    example("ones_and_zeros", lambda a: torch.ones_like(a) / a.exp() + a.new_zeros(43), MATRIX),
    example("eye", lambda a: a + torch.eye(7, 43, dtype=a.dtype), MATRIX),
    example("scalar_tensor", lambda a: a * torch.scalar_tensor(0.3, dtype=a.dtype), MATRIX),
    example(
        "literal_tensor", lambda a: a * torch.tensor([0.3, -1.7], dtype=a.dtype), normal(43, 2)
    ),
    example("one_hot", lambda a, i: a * F.one_hot(i, 43), MATRIX, integers(0, 43, 7)),
]

EXAMPLES = SHAPES + PADDING + INDEXING + CREATION
