"""Weights with every bit at random, which reach what no encoder writes."""

import math

import numpy as np

from opgauge.package.encoding.layout import Role
from opgauge.package.encoding.weight import EncodedWeight, WeightFormat


def random_weight(
    form: WeightFormat,
    rng: np.random.Generator,
    shape: tuple[int, int],
    size: float = 1.0,
    tiny_rows: bool = False,
) -> EncodedWeight:
    """Its scales are chosen, so that no weight is much greater than `size`.

    With `tiny_rows`, every fourth row has scales among the denormals of f16, and some are zero.
    """
    noise = form.weight(rng.integers(256, size=form.stored_shape(shape), dtype=np.uint8), shape)
    with np.errstate(invalid="ignore"):
        numbers = {role: noise.numbers(role) for role in form.roles}
    codes = numbers[Role.CODES]
    codes[~np.isfinite(codes)] = 0
    factors = {
        Role.SCALE: (Role.CODES, Role.SUB_SCALE),
        Role.MINIMUM: (Role.SUB_MINIMUM,),
    }
    for role in (role for role in factors if role in form.roles):
        grid = numbers[role].shape
        reach = math.prod(form.roles[r].largest for r in factors[role] if r in form.roles)
        chosen = np.ldexp(1 + rng.random(grid), rng.integers(-3, 0, grid))
        if Role.TENSOR_SCALE in form.roles:
            numbers[Role.TENSOR_SCALE] = np.full((1, 1), size / reach / 96)
            chosen *= 96
        else:
            chosen *= size / reach
        if tiny_rows:
            chosen[3::4] = np.ldexp(rng.integers(0, 1024, grid)[3::4], -24) / max(reach / 4096, 1)
        numbers[role] = chosen * rng.choice([1, -1] if form.negative_scales else [1], grid)
    return form.pack({role: own.astype(np.float32) for role, own in numbers.items()}, shape)
