"""Faults with random triggers, planted in the honest engine of `strangers`.

Each knows its own trigger and, by brute force, its smallest case. Nothing here knows how a hunt
draws, shrinks or explains.
"""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np

from opgauge.package import PackedWeight
from tests.support.strangers import Stranger
from tests.support.strangers.ops import OPS
from tests.support.unpacking.decoders import unpacked

TILES = (4, 8, 8, 16, 16, 32, 32, 64, 12, 24)
# By op: its node, its axes, and conditions on its attributes.
TARGETS = {
    "linear": ("aten.linear.default", "MNK", ["bias", "not bias"]),
    "bmm": ("aten.bmm.default", "MNK", ["B > 1"]),
    "rms_norm": ("aten.rms_norm.default", "MN", ["not weight"]),
    "conv1d": (
        "aten.convolution.default",
        "CNW",
        ["stride_w > 1", "padding_w > 0", "dilation_w > 1", "bias", "stride_w == 2"],
    ),
}
_FAR = 330  # no smallest case has a larger size


def _last(y, value):
    y = y.copy()
    y[..., -1] = value
    return y


def _raises(y):
    raise IndexError(f"index {y.size} is out of bounds")


EFFECTS = {
    "unwritten": lambda y: _last(y, 0),
    "gain": lambda y: y * np.float32(0.5),
    "slight gain": lambda y: y * np.float32(1.03),
    "negated": lambda y: _last(y, -y[..., -1]),
    "NaN": lambda y: _last(y, np.nan),
    "raises": _raises,
}


def _on_a_size(rng, axis):
    tile = rng.choice(TILES)
    return rng.choice(
        [
            f"{axis} % {tile} != 0 and {axis} > {tile}",
            f"{axis} % {tile} != 0",
            f"{axis} % {tile} == 0",
            f"{axis} % {tile} == {rng.randrange(1, tile)}",
            f"{axis} > {rng.choice([1, 2, 4, 8, 16, 32, 64, 128, 256])}",
            f"{axis} >= {rng.randrange(3, 100)}",
            f"{axis} < {rng.choice([4, 8, 16, 32])}",
            f"{axis} == 1",
        ]
    )


class Plant(NamedTuple):
    op: str
    trigger: str
    effect: str
    dtype: str | None  # the only one that has it
    packed: bool  # whether only int4 weights have it

    @classmethod
    def numbered(cls, number):
        rng = random.Random(number)
        op = rng.choice(["linear"] * 3 + list(TARGETS))
        _, axes, attributes = TARGETS[op]
        packed = op == "linear" and rng.random() < 0.25
        chosen = rng.sample(axes.replace("K", "") if packed else axes, rng.choice([1, 2, 2]))
        parts = [_on_a_size(rng, axis) for axis in chosen]
        if len(chosen) == 2 and rng.random() < 0.12:
            parts = [f"{chosen[0]} == {chosen[1]} and {chosen[0]} > 1"]
        parts += [rng.choice(attributes)] * (rng.random() < 0.35)
        dtype = rng.choice([None, None, None, "float32", "float16", "bfloat16"])
        return cls(op, " and ".join(parts), rng.choice(list(EFFECTS)), dtype, packed)

    def strikes(self, point):
        return bool(eval(self.trigger, {}, point))

    def smallest(self):
        """The size of each axis in the case with the fewest elements."""
        axes, parts = TARGETS[self.op][1], self.trigger.split(" and ")
        on_sizes = " and ".join(part for part in parts if part[0] in axes)
        named = [axis for axis in axes if axis in on_sizes]
        test = compile(on_sizes, "trigger", "eval")
        points = itertools.product(range(1, _FAR), repeat=len(named))
        inside = (p for p in points if eval(test, {}, dict(zip(named, p, strict=True))))
        best = dict(zip(named, min(inside, key=math.prod), strict=True))
        return dict.fromkeys(axes, 1) | ({"K": 32} if self.packed else {}) | best

    def is_trigger(self, claim):
        """Whether `claim` is true of just the same cases, among many small and large ones."""
        rng, own, claimed = (
            random.Random(0),
            *(compile(t, "", "eval") for t in (self.trigger, claim)),
        )
        least = self.smallest()
        for _ in range(4000):
            point = _random_attributes(rng)
            for axis, size in least.items():
                point[axis] = rng.choice([size, *(rng.randint(1, n) for n in (20, 140, 1100))])
            point |= {"K": 32 * rng.randint(1, 40)} if self.packed else {}
            try:
                if bool(eval(own, {}, point)) != bool(eval(claimed, {}, point)):
                    return False
            except NameError:  # it speaks of something that has no part in the fault
                return False
        return True


def _random_attributes(rng):
    flags = {name: rng.random() < 0.5 for name in ("bias", "weight")}
    counts = {name: rng.choice([1, 1, 2, 3, 4]) for name in ("B", "stride_w", "dilation_w")}
    return flags | counts | {"padding_w": rng.randrange(4)}


def _point(op, first, second, *rest):
    """The sizes and attributes of one call, as a kernel would read them off its arguments."""
    match op:
        case "linear":
            n, k = second.shape
            return {"M": first.size // k, "N": n, "K": k, "bias": rest[0] is not None}
        case "bmm":
            return dict(zip("BMK", first.shape, strict=True)) | {"N": second.shape[2]}
        case "rms_norm":
            return {"M": (1, *first.shape)[-2], "N": first.shape[-1], "weight": rest[0] is not None}
    bias, (stride,), (padding,), (dilation,), *_ = rest
    sizes = {"C": first.shape[1], "N": len(second), "W": first.shape[2], "bias": bias is not None}
    return sizes | {"stride_w": stride, "padding_w": padding, "dilation_w": dilation}


class Planted:
    """The engine: with the plant of that `number`, or else with the `trigger` and `effect` given.

    Several of those are separated by semicolons.
    """

    def __init__(self, number=None, trigger="False", effect="unwritten", op="linear"):
        pairs = zip(trigger.split(";"), effect.split(";"), strict=True)
        given = [Plant(op, *pair, None, False) for pair in pairs]
        self.plants = given if number is None else [Plant.numbered(int(number))]

    def load(self, method):
        op, node = self.plants[0].op, TARGETS[self.plants[0].op][0]
        constants = (unpacked(method, n) or method.constant(n) for n in method.constants)
        packed = any(isinstance(constant, PackedWeight) for constant in constants)

        def kernel(k, *arguments):
            y, point = (
                OPS[node](k, *arguments),
                _point(op, *arguments) | {"x": arguments[0], "np": np},
            )
            for plant in self.plants:
                suits = plant.dtype in (None, k.dtype.name) and packed >= plant.packed
                y = EFFECTS[plant.effect](y) if suits and plant.strikes(point) else y
            return y

        return Stranger("pairwise", ops={node: kernel}).load(method)
