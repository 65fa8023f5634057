"""Accelerators with random parameters."""

import random
from dataclasses import replace

from tests.support.simulated.engine import Accelerator, Switch
from tests.support.simulated.units import Blocks, Cast, Codes, Unit
from tests.support.strangers import FAULTS, HELD_OUT

_CASTS = [Cast(to, cut) for to in ("f16", "bf16", "tf32") for cut in (False, False, True)]
_SCALES = [(Cast("f16"),), (Cast("bf16"),), (Cast("bf16", True),), (Cast("f16"), Cast("bf16"))]
_FUNCTIONS = ("exp", "log", "tanh", "sigmoid", "sqrt", "rsqrt")
_SWITCHES = [
    ("M", "==", [1]),
    ("rank", "==", [1]),
    ("M", ">=", [3, 4, 8, 16, 32]),
    ("K", ">=", [128, 256, 512, 1024]),
    ("N", ">=", [16, 32, 64]),
    ("N", "%", [2, 4, 8, 16]),
    ("K", "%", [4, 8, 32, 64]),
]


def draw(seed, fault=None):
    """Both may be text, as engine options are. `fault` names a planted one."""
    rng = random.Random(int(seed))
    switch = None
    if rng.random() < 0.4:
        size, relation, numbers = rng.choice(_SWITCHES)
        switch = Switch(size, relation, rng.choice(numbers), _unit(rng))
    unit = _unit(rng)
    if switch:  # a weight is decoded in one way, before any kernel is chosen
        switch = switch._replace(unit=replace(switch.unit, scales=unit.scales))
    ulps = tuple((f, rng.choice([2, 5, 30, 200])) for f in _FUNCTIONS if rng.random() < 0.3)
    order = rng.choice(["in-order", "pairwise", "lanes"])
    return Accelerator(
        order, fault=fault and (FAULTS | HELD_OUT)[fault], unit=unit, switch=switch, ulps=ulps
    )


def faulty(fault):
    """With no precision of its own."""
    return Accelerator(fault=(FAULTS | HELD_OUT)[fault])


def _unit(rng):
    def maybe(chance, options):
        return rng.choice(options) if rng.random() < chance else None

    activations = maybe(0.5, _CASTS)
    weights = activations if rng.random() < 0.6 else maybe(0.5, _CASTS)
    blocks = [None, None, 16, 32, 32, 64, 128, 256]
    quantizer = maybe(0.25, [Codes(both, block) for both in (True, False) for block in blocks])
    accumulator = maybe(0.15, ["f16", "bf16"]) or "f32"
    if activations and weights and not quantizer and rng.random() < 0.5:
        length, bits = rng.choice([2, 4, 8, 16, 32]), rng.choice([13, 16, 19, 22, 23, 24, 25])
        accumulator = Blocks(length, bits, truncates=rng.random() < 0.8)
    outputs = maybe(0.3, [cast for cast in _CASTS if cast.to != "tf32"])
    return Unit(
        activations=activations,
        weights=weights,
        scales=maybe(0.3, _SCALES) or (),
        bias=maybe(0.3, [weights]),
        before_bias=maybe(0.25, [outputs or Cast("bf16"), outputs or Cast("f16")]),
        outputs=outputs,
        quantizer=quantizer,
        accumulator=accumulator,
        flushes=rng.random() < 0.25,
        rounds_twice=rng.random() < 0.3,
    )
