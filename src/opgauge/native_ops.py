"""The ops of ExecuTorch's namespace `native`, as torch ops that need no ExecuTorch.

torch lets only one library define an op, and ExecuTorch defines these whenever it is imported,
before us or after. So ours live in the namespace `opgauge_native`, and are renamed on their way
into a package and out of it.
"""

from typing import Any

import torch

_LIBRARY = torch.library.Library("opgauge_native", "FRAGMENT")


def _rope(
    x: torch.Tensor,
    positions: torch.Tensor,
    frequencies: torch.Tensor,
    interleaved: bool = False,
    attention_scale: float = 1.0,
) -> torch.Tensor:
    """Turns pair i of each head's channels by the angle position * frequencies[i]."""
    if (x.ndim, positions.ndim, frequencies.ndim) != (4, 2, 1) or 2 * len(frequencies) > x.shape[3]:
        raise ValueError("rope takes the shapes [B, H, T, D], [1 or B, T] and [at most D / 2]")
    # By the op's definition the tables are float32, whatever the dtype of x.
    angles = positions.float()[:, None, :, None] * frequencies.float()
    cos, sin = ((table * attention_scale).to(x.dtype) for table in (angles.cos(), angles.sin()))
    pairs, width = len(frequencies), 2 * len(frequencies)
    if interleaved:
        u, v = x[..., 0:width:2], x[..., 1:width:2]
    else:
        u, v = x[..., :pairs], x[..., pairs:width]
    turned = torch.stack([u * cos - v * sin, v * cos + u * sin], -1 if interleaved else -2)
    return torch.cat([turned.flatten(-2), x[..., width:]], -1)


_LIBRARY.define(
    "rope(Tensor input, Tensor position_ids, Tensor inv_freq,"
    " bool interleaved=False, float attention_scale=1.0) -> Tensor"
)
# As a composite op it is recorded whole, while a compiler that doesn't know it can split it.
_LIBRARY.impl("rope", _rope, "CompositeImplicitAutograd")
rope = torch.ops.opgauge_native.rope.default


def _gated_delta_rule(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    g: torch.Tensor,
    beta: torch.Tensor,
    state: torch.Tensor,
    qk_l2norm: bool = False,
    snapshots: int = 1,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each token lets a memory [V, K] decay, corrects what it recalls for the key, and reads it."""
    if query.ndim != 4 or state.ndim != 4 + (snapshots > 1):
        raise ValueError("the rule takes [B, T, H, K], and a state [B, H, V, K] for each snapshot")
    wide = torch.float64 if query.dtype == torch.float64 else torch.float32
    q, k, v, g, beta, state = (x.to(wide) for x in (query, key, value, g, beta, state))
    if qk_l2norm:
        q, k = (x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
    q, decay = q * q.shape[-1] ** -0.5, g.exp()
    history = list(state.unbind(1)) if snapshots > 1 else [state]
    outputs = [v[:, :0]]
    for time in range(q.shape[1]):
        q_t, k_t = q[:, time, :, None], k[:, time, :, None]
        memory = history[0] * decay[:, time, :, None, None]
        delta = (v[:, time] - (memory * k_t).sum(-1)) * beta[:, time, :, None]
        history = [memory + delta[..., None] * k_t, *history[: snapshots - 1]]
        outputs.append((history[0] * q_t).sum(-1)[:, None])
    final = torch.stack(history, 1) if snapshots > 1 else history[0].clone()
    return torch.cat(outputs, 1).to(query.dtype), final


_LIBRARY.define(
    "gated_delta_rule(Tensor query, Tensor key, Tensor value, Tensor g, Tensor beta, Tensor state,"
    " bool qk_l2norm=False, int snapshots=1) -> (Tensor, Tensor)"
)
_LIBRARY.impl("gated_delta_rule", _gated_delta_rule, "CompositeImplicitAutograd")
gated_delta_rule = torch.ops.opgauge_native.gated_delta_rule.default

# By the name in a package.
NATIVE_OPS: dict[str, Any] = {
    "native.rope.default": rope,
    "native.gated_delta_rule.default": gated_delta_rule,
}
_STORED_NAMES = {op: name for name, op in NATIVE_OPS.items()}


def stored_name(op: Any) -> str:
    """What a package calls a torch op, be it one of these or any other."""
    return _STORED_NAMES.get(op) or str(op)
