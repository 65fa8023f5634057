"""Ops made of matrix products."""

import numpy as np

from opgauge.package.dtypes import F32
from tests.support.strangers.ops.elementwise import sigmoid, tanh
from tests.support.strangers.ops.reductions import probabilities


def _by_group(k, rows):
    """The weight's codes are summed as they are, against the input's if it has any."""
    codes, scales, zero_points = k.coded[1]
    weights = (codes - zero_points).swapaxes(0, 1)
    scales = np.broadcast_to(scales, (*codes.shape[:2], 1))[..., 0].astype(F32)
    row_scales = np.float32(1)
    if 0 in k.coded:
        codes, row_scales, zero_points = k.coded[0]
        rows, row_scales = (codes - zero_points).reshape(rows.shape), row_scales.reshape(-1, 1)
    groups = rows.reshape(len(rows), len(weights), -1).swapaxes(0, 1)
    sums = groups @ weights.mT if 0 in k.coded else k.dot(groups, weights.astype(F32))
    return k.sum(k.product(np.moveaxis(sums, 0, -1).astype(F32), scales)) * row_scales


def linear(k, x, weight, bias=None):
    rows = k.step("activations", x.reshape(-1, x.shape[-1]))
    grouped = k.engine.by_group and 1 in k.coded
    y = k.step("sums", _by_group(k, rows) if grouped else k.dot(rows, weight), x=rows, w=weight)
    if bias is not None:
        y = k.step("before bias", y) + k.step("bias", bias)
    return y.reshape(*x.shape[:-1], -1)


def attention(k, query, keys, values, mask, dropout, causal, scale, grouped):
    heads, kv_heads = query.shape[-3], keys.shape[-3]
    shared = k.step("heads", np.arange(heads) // (heads // kv_heads), kv_heads=kv_heads)
    width = query.shape[-1]
    scale = k.step("score scale", width**-0.5 if scale is None else scale, width=width)
    scores = k.step("scores", k.dot(query, keys.take(shared, -3))) * scale
    if causal:
        queries, count = scores.shape[-2:]
        mask = np.tri(queries, count, k.step("diagonal", 0, lag=count - queries), bool)
    mask = k.step("mask", mask, causal=causal)
    if mask is not None and mask.dtype == bool:
        mask = np.where(mask, np.float32(0), k.step("hidden score", np.float32(-np.inf)))
    if mask is not None:
        scores = scores + mask
    blind = np.isneginf(scores).all(-1, keepdims=True)
    weights = np.where(blind, k.step("blind row", np.float32(0)), probabilities(k, scores))
    return k.dot(k.step("probabilities", weights), values.take(shared, -3).mT)


def _gru_step(k, x, state, w_input, w_hidden, b_input=0, b_hidden=0):
    b_input, b_hidden = k.step("biases", (b_input, b_hidden))
    given = k.step("gates", np.split(k.dot(x, w_input) + b_input, 3, -1))
    held = k.step("gates", np.split(k.dot(state, w_hidden) + b_hidden, 3, -1))
    reset, update = sigmoid(k, given[0] + held[0]), sigmoid(k, given[1] + held[1])
    w_new, b_new = np.split(w_hidden, 3)[2], np.split(b_hidden + np.zeros(len(w_hidden), F32), 3)[2]
    recalled = k.step("reset", reset * held[2], reset=reset, state=state, w=w_new, b=b_new)
    update = k.step("update", update)
    return (1 - update) * tanh(k, given[2] + recalled) + update * state


def gru(k, x, states, parameters, biased, layers, dropout, train, bidirectional, batch_first):
    steps, count, last = x.swapaxes(0, 1) if batch_first else x, 4 if biased else 2, []
    for layer, state in enumerate(states):
        outputs = []
        for step in steps:
            state = _gru_step(k, step, state, *parameters[layer * count :][:count])
            outputs.append(state)
        steps = np.stack(outputs)
        last.append(state)
    return steps.swapaxes(0, 1) if batch_first else steps, np.stack(last)


OPS = {
    "aten.linear.default": linear,
    "aten.bmm.default": lambda k, a, b: k.dot(a, k.step("right", b).mT),
    "aten.scaled_dot_product_attention.default": attention,
    "aten.gru.input": gru,
}
