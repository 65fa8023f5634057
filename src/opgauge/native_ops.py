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

NATIVE_OPS: dict[str, Any] = {"native.rope.default": rope}  # by the name in a package
_STORED_NAMES = {op: name for name, op in NATIVE_OPS.items()}


def stored_name(op: Any) -> str:
    """What a package calls a torch op, be it one of these or any other."""
    return _STORED_NAMES.get(op) or str(op)
