"""Rotary position embedding, as ExecuTorch's `to_native` stores it."""

from dataclasses import replace

from opgauge.numerics.movement import joined
from opgauge.numerics.value import Value
from opgauge.package.dtypes import F32
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths


@formula("native.rope")
def rope(
    m: Maths,
    x: Value,
    position_ids: Value,
    inv_freq: Value,
    interleaved: bool = False,
    attention_scale: float = 1.0,
) -> Value:
    positions = m.setting("positions", position_ids)[..., None, :, None]
    angles = m.site("angles", positions * replace(inv_freq, dtype=F32))
    cos, sin = (m.site("unscaled cosines and sines", m.apply(f, angles)) for f in ("cos", "sin"))
    cos, sin = (m.site("cosines and sines", y * attention_scale) for y in (cos, sin))
    cos, sin = (m.may_round("cosines and sines", y, by_default=True) for y in (cos, sin))
    pairs = inv_freq.shape[0]
    if neighbours := m.setting("interleaved", interleaved):
        u, v = x[..., 0 : 2 * pairs : 2], x[..., 1 : 2 * pairs : 2]
    else:
        u, v = x[..., :pairs], x[..., pairs : 2 * pairs]
    # A fused multiply-add leaves one product of a pair unrounded, so each is a choice.
    products = {"u cos": u * cos, "v sin": v * sin, "v cos": v * cos, "u sin": u * sin}
    u_cos, v_sin, v_cos, u_sin = (m.may_round(*pair, by_default=True) for pair in products.items())
    axis = -1 if neighbours else -2
    halves = [
        y[..., None] if neighbours else y[..., None, :] for y in (u_cos - v_sin, v_cos + u_sin)
    ]
    turned = joined(halves, axis).reshape((*x.shape[:-1], 2 * pairs))
    return joined([turned, x[..., 2 * pairs :]], -1)
