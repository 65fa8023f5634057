"""An engine with a function for each op. `evaluator` declines every op that is not in `OPS`."""

import numpy as np

from opgauge.engines import evaluator, plain_attention, plain_norm, program, with_host_tail


def rms_norm(op, input, **_):
    rows, width, weight, _, eps = plain_norm(op)
    x = input.reshape(rows, width).astype(np.float32)
    y = x / np.sqrt((x * x).mean(1, keepdims=True) + eps) * (1 if weight is None else weight)
    return y.reshape(input.shape).astype(input.dtype)


def attention(query, key, value, attn_mask, is_causal, scale, enable_gqa):
    q, k, v, mask, scale = plain_attention(query, key, value, attn_mask, is_causal, scale)
    scores = q.astype(np.float32) @ k.swapaxes(-1, -2) * scale + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights @ v / weights.sum(-1, keepdims=True)).astype(query.dtype)


OPS = {
    "relu": lambda input: np.maximum(input, 0),
    "rms_norm": rms_norm,
    "scaled_dot_product_attention": attention,
}


class Eager:
    def load(self, method):
        return with_host_tail(lambda head: evaluator(program(head), OPS), method)
