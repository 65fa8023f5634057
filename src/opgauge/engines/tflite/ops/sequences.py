"""Attention, rotary embeddings and the GRU. TFLite has none, so each is written out in float32."""

import numpy as np

from opgauge.engines.helpers.plain_forms import attention_scale
from opgauge.engines.tflite.graph import BOOL, Value, cast, constant, integers, operator
from opgauge.engines.tflite.ops.elementwise import add, apply, mul, sub, widened
from opgauge.engines.tflite.ops.movement import gathered, joined, permuted, reshaped, sliced
from opgauge.engines.tflite.ops.products import fully_connected, product
from opgauge.engines.tflite.ops.reductions import reduced
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32

_MOST_STEPS = 1024  # of a GRU, over all layers and directions; each is about 20 operators


def _attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool = False,
) -> Value:
    q, k, v = map(widened, (query, key, value))
    if enable_gqa:
        k, v = (_repeated(x, q.shape[-3]) for x in (k, v))
    scores = mul(product(q, k, transposed=True), attention_scale(q.shape[-1], scale))
    if is_causal:  # PyTorch aligns the first query with the first key
        scores = add(scores, constant(np.triu(np.full(scores.shape[-2:], -np.inf, F32), 1)))
    if attn_mask is None:
        return cast(product(apply("SOFTMAX", scores, beta=1.0), v), query.dtype)
    if attn_mask.dtype == BOOL:
        seen, added = attn_mask, apply("SELECT_V2", attn_mask, constant(np.zeros((), F32)), -np.inf)
    else:
        added = widened(attn_mask)
        hidden = constant(np.array(-np.inf, F32))
        seen = operator("NOT_EQUAL", [added, hidden], added.shape, Value((), BOOL))
    weights = apply("SOFTMAX", add(scores, added), beta=1.0)
    # A query that sees no key has a softmax of NaN, and a result of zero.
    sees = cast(reduced("REDUCE_MAX", cast(reshaped(seen, seen.shape or (1,)), F32), [-1]), BOOL)
    return cast(product(apply("SELECT_V2", sees, weights, 0.0), v), query.dtype)


def _repeated(x: Value, heads: int) -> Value:
    own = x.shape[-3]
    return x if own == heads else gathered(x, -3, integers(np.arange(heads) // (heads // own)))


def _rope(
    input: Value, position_ids: Value, inv_freq: Value, interleaved: bool, attention_scale: float
) -> Value:
    *batch, tokens = position_ids.shape
    angles = mul(cast(reshaped(position_ids, (*batch, 1, tokens, 1)), F32), widened(inv_freq))
    cos, sin = (mul(apply(kind, angles), attention_scale) for kind in ("COS", "SIN"))
    x, pairs = widened(input), inv_freq.shape[0]
    if interleaved:
        u, v = sliced(x, -1, 0, 2 * pairs, 2), sliced(x, -1, 1, 2 * pairs, 2)
    else:
        u, v = sliced(x, -1, 0, pairs), sliced(x, -1, pairs, 2 * pairs)
    halves = [sub(mul(u, cos), mul(v, sin)), add(mul(v, cos), mul(u, sin))]
    if interleaved:
        halves = [reshaped(half, (*half.shape, 1)) for half in halves]
    y = reshaped(joined(halves, -1), (*x.shape[:-1], 2 * pairs))
    if 2 * pairs < x.shape[-1]:
        y = joined([y, sliced(x, -1, 2 * pairs)], -1)
    return cast(y, input.dtype)


def _gru(
    input: Value,
    hx: Value,
    params: list[Value],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Value, Value]:
    order = (1, 0, 2) if batch_first else (0, 1, 2)
    x, ways, each = permuted(widened(input), order), 1 + bidirectional, 4 if has_biases else 2
    if x.shape[0] * num_layers * ways > _MOST_STEPS:
        raise Unsupported(f"a GRU is unrolled, and this has more than {_MOST_STEPS} steps")
    states, ends = widened(hx), []
    for layer in range(num_layers):
        outputs = []
        for number in range(layer * ways, (layer + 1) * ways):
            own = list(map(widened, params[number * each : (number + 1) * each]))
            steps = _unrolled(x, sliced(states, 0, number, number + 1), own, bool(number % ways))
            ends.append(steps[-1])
            outputs.append(joined(steps[::-1] if number % ways else steps))
        x = joined(outputs, -1)
    return cast(permuted(x, order), input.dtype), cast(joined(ends), input.dtype)


def _unrolled(x: Value, state: Value, params: list[Value], backward: bool) -> list[Value]:
    """The state after each step, as [1, batch, hidden]."""
    from_input, from_state, *biases = params
    projected = fully_connected(x, from_input, biases[0] if biases else None)
    size, states = state.shape[-1], []
    for step in range(x.shape[0])[:: -1 if backward else 1]:
        given = sliced(projected, 0, step, step + 1)
        kept = fully_connected(state, from_state, biases[1] if biases else None)
        gates = apply("LOGISTIC", add(sliced(given, 2, 0, 2 * size), sliced(kept, 2, 0, 2 * size)))
        reset, update = sliced(gates, 2, 0, size), sliced(gates, 2, size)
        new = apply("TANH", add(sliced(given, 2, 2 * size), mul(reset, sliced(kept, 2, 2 * size))))
        state = add(new, mul(update, sub(state, new)))
        states.append(state)
    return states


TRANSLATIONS = [("gru", _gru), ("rope", _rope), ("scaled_dot_product_attention", _attention)]
