"""Examples of products, attention, recurrences and small models."""

import torch
import torch.nn.functional as F

from tests.support.aten_inputs import CUBE, MATRIX, ROW, by_rows, example, fixed, normal, weight

attend = F.scaled_dot_product_attention
RIGHT = normal(43, 11)
BATCHES = (CUBE, normal(3, 19, 11))
LINEAR = (MATRIX, weight(19, 43), normal(19))
HEADS = normal(2, 3, 7, 16)
QKV = (HEADS, HEADS, HEADS)
LONGER_KEYS = (HEADS, normal(2, 3, 11, 16), normal(2, 3, 11, 16))
KEPT_KEYS = fixed([[True] * 8 + [False] * 3])
ANGLES = normal(7, 8, scale=3.0)


def einsum(equation):
    return lambda *operands: torch.einsum(equation, *operands)


def rope_halves(x, angles):
    first, second = x.chunk(2, -1)
    both = torch.cat([angles, angles], -1)
    return x * both.cos() + torch.cat([-second, first], -1) * both.sin()


def rope_interleaved(x, angles):
    even, odd, cos, sin = x[..., 0::2], x[..., 1::2], angles.cos(), angles.sin()
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


def rope_from_positions(x):
    frequencies = 1 / 10000 ** (torch.arange(0, 16, 2).float() / 16)
    angles = torch.outer(torch.arange(7).float(), frequencies)
    return rope_halves(x.float(), angles).to(x.dtype)


def scores(q, k):
    return q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5


def attention_arange_mask(q, k, v):
    positions = torch.arange(q.shape[-2])
    future = positions[None, :] > positions[:, None]
    return scores(q, k).masked_fill(future, -torch.inf).softmax(-1) @ v


def attention_tril_mask(q, k, v):
    past = torch.ones(7, 7, dtype=torch.bool).tril()
    return torch.where(past, scores(q, k), torch.finfo(q.dtype).min).softmax(-1) @ v


def attention_added_mask(q, k, v):
    mask = torch.full((7, 7), -torch.inf, dtype=q.dtype).triu(1)
    return (scores(q, k) + mask).softmax(-1) @ v


def recurrence(kind, layers=1, directions=1, bias=True, batch_first=False):
    """The function and the inputs of an LSTM or a GRU of 5 steps, 3 sequences and 7 units."""
    gates, states = (28, 2) if kind == "lstm" else (21, 1)
    draws = [normal(3, 5, 9) if batch_first else normal(5, 3, 9)]
    draws += [normal(layers * directions, 3, 7, scale=0.5)] * states
    for width in [9] * directions + [7 * directions] * directions * (layers - 1):
        draws += [weight(gates, width), weight(gates, 7)] + [normal(gates, scale=0.3)] * 2 * bias
    options = (bias, layers, 0.0, False, directions == 2, batch_first)

    def run(x, *rest):
        if kind == "lstm":
            return torch.lstm(x, rest[:2], rest[2:], *options)
        return torch.gru(x, rest[0], rest[1:], *options)

    return run, *draws


def mlp(x, w1, b1, w2, b2, w3, b3):
    return F.linear(F.gelu(F.linear(F.relu(F.linear(x, w1, b1)), w2, b2)), w3, b3)


def gated_mlp(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def conv_block(x, w, mean, spread):
    return F.max_pool2d(F.batch_norm(F.conv2d(x, w, padding=1), mean, spread.exp()).relu(), 2)


def transformer_block(x, gain, qkv, out, up, down):
    heads = F.linear(F.layer_norm(x, (24,), gain), qkv).view(2, 7, 3, 3, 8).permute(2, 0, 3, 1, 4)
    x = x + F.linear(attend(*heads.unbind(), is_causal=True).transpose(1, 2).flatten(2), out)
    return x + F.linear(F.gelu(F.linear(F.layer_norm(x, (24,)), up)), down)


PRODUCTS = [
    example("mm", torch.mm, MATRIX, RIGHT),
    example("mm_transposed", lambda a, b: a @ b.T, MATRIX, MATRIX),
    example("bmm", torch.bmm, *BATCHES),
    example("mv", torch.mv, MATRIX, ROW),
    example("dot", by_rows(torch.dot), MATRIX, MATRIX),
    example("outer", torch.outer, normal(7), ROW),
    example("matmul_1d_1d", by_rows(torch.matmul), MATRIX, MATRIX),
    example("matmul_1d_2d", torch.matmul, ROW, RIGHT),
    example("matmul_2d_1d", torch.matmul, MATRIX, ROW),
    example("matmul_2d_2d", torch.matmul, MATRIX, RIGHT),
    example("matmul_1d_3d", torch.matmul, normal(7), CUBE),
    example("matmul_3d_1d", torch.matmul, CUBE, normal(19)),
    example("matmul_2d_3d", torch.matmul, normal(5, 7), CUBE),
    example("matmul_3d_2d", torch.matmul, CUBE, normal(19, 11)),
    example("matmul_3d_3d", torch.matmul, *BATCHES),
    example("matmul_broadcast", torch.matmul, normal(2, 1, 5, 7), CUBE),
    example("addmm", torch.addmm, normal(11), MATRIX, RIGHT),
    example(
        "addmm_scaled",
        lambda c, a, b: c.addmm(a, b, beta=0.3, alpha=-1.7),
        normal(7, 11),
        MATRIX,
        RIGHT,
    ),
    example("addmm_beta_0", lambda c, a, b: c.addmm(a, b, beta=0), normal(11), MATRIX, RIGHT),
    example("addmv", lambda c, a, b: c.addmv(a, b, alpha=0.3), normal(7), MATRIX, ROW),
    example("baddbmm", lambda c, a, b: c.baddbmm(a, b, beta=2, alpha=0.3), normal(7, 11), *BATCHES),
    example("addbmm", torch.addbmm, normal(7, 11), *BATCHES),
    example("einsum_batches", einsum("bik,bkj->bij"), *BATCHES),
    example("einsum_heads", einsum("bhqd,bhkd->bhqk"), HEADS, HEADS),
    example("einsum_rows", einsum("ij,ij->i"), MATRIX, MATRIX),
    example("einsum_three", einsum("ij,jk,k->i"), MATRIX, RIGHT, normal(11)),
    example("einsum_trace", einsum("bii->b"), normal(5, 9, 9)),
    example("tensordot", torch.tensordot, CUBE, normal(7, 19, 5)),
    example("linear", F.linear, *LINEAR),
    example("linear_no_bias", F.linear, CUBE, weight(11, 19)),
    example("linear_3d", F.linear, CUBE, weight(11, 19), normal(11)),
    example("linear_vector", F.linear, ROW, *LINEAR[1:]),
    example("linear_relu_", lambda x, w, b: F.linear(x, w, b).relu_(), *LINEAR),
    example("linear_sigmoid_", lambda x, w, b: F.linear(x, w, b).sigmoid_(), *LINEAR),
    example("bilinear", F.bilinear, normal(7, 9), normal(7, 5), weight(11, 9, 5), normal(11)),
]

ATTENTION = [
    example("rope_halves", rope_halves, HEADS, ANGLES),
    example("rope_interleaved", rope_interleaved, HEADS, ANGLES),
    example("rope_from_positions", rope_from_positions, HEADS),
    example("attention_by_hand", lambda q, k, v: scores(q, k).softmax(-1) @ v, *LONGER_KEYS),
    example("attention_arange_mask", attention_arange_mask, *QKV),
    example("attention_tril_mask", attention_tril_mask, *QKV),
    example("attention_added_mask", attention_added_mask, *QKV),
    example("sdpa", attend, *LONGER_KEYS),
    example("sdpa_causal", lambda q, k, v: attend(q, k, v, is_causal=True), *QKV),
    example("sdpa_scale", lambda q, k, v: attend(q, k, v, scale=0.1), *QKV),
    example("sdpa_bool_mask", attend, *LONGER_KEYS, KEPT_KEYS),
    example("sdpa_float_mask", attend, *LONGER_KEYS, normal(7, 11)),
    example(
        "sdpa_grouped",
        lambda q, k, v: attend(q, k, v, enable_gqa=True),
        normal(2, 6, 7, 16),
        HEADS,
        HEADS,
    ),
]

RECURRENCES = [
    example("lstm", *recurrence("lstm")),
    example("lstm_no_bias", *recurrence("lstm", bias=False, batch_first=True)),
    example("lstm_bidirectional", *recurrence("lstm", directions=2)),
    example("lstm_stacked", *recurrence("lstm", layers=2)),
    example("gru", *recurrence("gru")),
    example("gru_no_bias", *recurrence("gru", bias=False, batch_first=True)),
    example("gru_bidirectional", *recurrence("gru", directions=2)),
    example("gru_stacked", *recurrence("gru", layers=2)),
    example("gru_stacked_bidirectional", *recurrence("gru", layers=2, directions=2)),
]

MLP = (*LINEAR, weight(23, 19), normal(23), weight(11, 23), normal(11))
CONV_BLOCK = (normal(2, 3, 9, 11), weight(5, 3, 3, 3), normal(5), normal(5))
PROJECTIONS = (weight(72, 24), weight(24, 24), weight(37, 24), weight(24, 37))
MODELS = [
    example("mlp", mlp, *MLP),
    example("gated_mlp", gated_mlp, MATRIX, weight(29, 43), weight(29, 43), weight(43, 29)),
    example("conv_block", conv_block, *CONV_BLOCK),
    example("transformer_block", transformer_block, normal(2, 7, 24), normal(24), *PROJECTIONS),
]

EXAMPLES = PRODUCTS + ATTENTION + RECURRENCES + MODELS
