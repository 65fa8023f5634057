"""The recurrence of a Gated DeltaNet layer, as ExecuTorch's `native.gated_delta_rule`."""

from dataclasses import replace

from opgauge.numerics.movement import joined
from opgauge.numerics.value import Value, all_slack
from opgauge.package.dtypes import F32, F64
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.sites import Kind


def _normalized(m: Maths, x: Value) -> Value:
    squares = m.site("squared length", m.sum(x * x), Kind.STATISTIC)
    return x * m.apply("rsqrt", squares + 1e-6)


@formula("native.gated_delta_rule")
def gated_delta_rule(
    m: Maths,
    query: Value,  # this and the key are [B, T, H, K]
    key: Value,
    value: Value,  # [B, T, H, V]
    g: Value,  # this and beta are [B, T, H]
    beta: Value,
    state: Value,  # [B, H, V, K], or the latest few as [B, snapshots, H, V, K], the newest first
    qk_l2norm: bool = False,
    snapshots: int = 1,
) -> list[Value]:
    wide = F64 if query.dtype == F64 else F32
    q, k, v, g, beta, state = (replace(x, dtype=wide) for x in (query, key, value, g, beta, state))
    if qk_l2norm:
        q, k = _normalized(m, q), _normalized(m, k)
    q, decay = q * q.shape[-1] ** -0.5, m.site("decay", m.apply("exp", g))
    history = [state[:, slot] for slot in range(snapshots)] if snapshots > 1 else [state]
    memory, outputs = history[0], []
    for time in range(q.shape[1]):
        q_t, k_t, v_t = (x[:, time, :, None] for x in (q, k, v))
        memory = memory * decay[:, time, :, None, None]
        recalled = m.dot(k_t, memory, names=("keys", "memory", "bias"))
        delta = m.site("corrections", (v_t - recalled) * beta[:, time, :, None, None])
        latest = memory + delta.moveaxis(-1, -2) * k_t
        memory, history = m.carried(latest), [latest, *history[: snapshots - 1]]
        outputs.append(m.dot(q_t, memory, names=("queries", "memory", "bias")).moveaxis(-2, -3))
    final = joined([s[:, None] for s in history], -4) if snapshots > 1 else history[0]
    return [all_slack(joined(outputs, -3) if outputs else value), all_slack(final)]
