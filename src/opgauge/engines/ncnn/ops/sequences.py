"""Attention, rotary embeddings and the GRU. Each layer takes one sample at a time."""

import numpy as np

from opgauge.engines.helpers.plain_forms import plain_attention
from opgauge.engines.ncnn.net import Nets, tagged
from opgauge.engines.ncnn.ops.elementwise import binary, unary
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, Array

_BOTH_WAYS = 2  # a recurrent layer's direction


def _attention(
    nets: Nets,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = False,
) -> Array:
    if scale is not None and not np.float32(scale):
        raise Unsupported("to ncnn's SDPA, a scale of zero means the default")
    query, key, value = (np.array(x, ndmin=3) for x in (query, key, value))
    if key.shape[-3] != value.shape[-3] or query.shape[-3] % key.shape[-3]:
        raise Unsupported("ncnn's SDPA has as many heads of keys as of values, and no more queries")
    operands = [query, key, value]  # the layer shares each head of keys among its queries
    if masked := attn_mask is not None or is_causal:
        operands.append(plain_attention(query, key, value, attn_mask, is_causal).mask)
    layer = nets.load("SDPA", {5: masked, 6: float(scale or 0)}, b"", len(operands))
    batch = np.broadcast_shapes(*(x.shape[:-3] for x in operands))
    operands = [np.broadcast_to(x, (*batch, *x.shape[-3:])) for x in operands]
    results = [layer(*(x[sample] for x in operands))[0] for sample in np.ndindex(batch)]
    return np.reshape(results, (*batch, *results[0].shape))


def _rope(
    nets: Nets,
    input: Array,
    position_ids: Array,
    inv_freq: Array,
    interleaved: bool,
    attention_scale: float,
) -> Array:
    """RotaryEmbed turns the pairs, and is given its two tables."""
    if input.ndim != 4 or position_ids.shape[-1:] != input.shape[2:3]:
        raise Unsupported("a rope of anything but [batch, heads, tokens, features]")
    exact, width = nets.in_float32(), 2 * inv_freq.size
    angles = binary("mul", exact, position_ids.astype(F32)[..., None], inv_freq)
    cos, sin = (
        np.broadcast_to(
            binary("mul", exact, unary(name, exact, angles), attention_scale),
            (len(input), *angles.shape[-2:]),
        )
        for name in ("cos", "sin")
    )
    layer = nets.load("RotaryEmbed", {0: interleaved}, b"", inputs=3)
    turned = [layer(*sample)[0] for sample in zip(input[..., :width], cos, sin, strict=True)]
    return np.concatenate([np.stack(turned), input[..., width:].astype(F32)], axis=-1)


def _gru(
    nets: Nets,
    input: Array,
    hx: Array,
    params: list[Array],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Array, Array]:
    x, ways, each = input if batch_first else input.swapaxes(0, 1), 1 + bidirectional, 2
    each += 2 * has_biases
    ends = []
    for number in range(num_layers):
        own = params[number * ways * each : (number + 1) * ways * each]
        from_input, from_state, *biases = (np.stack(own[i::each]).astype(F32) for i in range(each))
        size = from_state.shape[-1]
        bias = _gru_bias(*biases) if biases else np.zeros((ways, 4, size), F32)
        parameters = {0: size, 1: from_input.size, 2: _BOTH_WAYS * bidirectional}
        stored = tagged(from_input) + tagged(bias) + tagged(from_state)
        layer = nets.load("GRU", parameters, stored, inputs=2, outputs=2)
        starts = hx[number * ways : (number + 1) * ways].swapaxes(0, 1)
        x, end = map(np.stack, zip(*map(layer, x, starts), strict=True))
        ends.append(end.swapaxes(0, 1))
    return x if batch_first else x.swapaxes(0, 1), np.concatenate(ends)


def _gru_bias(of_input: Array, of_state: Array) -> Array:
    """ncnn adds up the two biases of the reset and update gates, and keeps both of the third."""
    first, second = (bias.reshape(len(bias), 3, -1) for bias in (of_input, of_state))
    return np.concatenate([first[:, :2] + second[:, :2], first[:, 2:], second[:, 2:]], axis=1)


TRANSLATIONS = [("gru", _gru), ("rope", _rope), ("scaled_dot_product_attention", _attention)]
