"""The ops that move or pick elements along one axis of a tensor, or pad its last two."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from opgauge.drafts import Draft, DraftScheme
from opgauge.hunting.parameters import Choice, Parameter, Size
from opgauge.hunting.space import Make, Settings
from opgauge.hunting.spaces.common import TensorSpace
from opgauge.hunting.values import NOT_FINITE, Data, values

_SIDES = ("left", "right", "top", "bottom")


class Pad(TensorSpace):
    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            *self.shape_parameters(empty=False),
            *(Choice(side, (0, 1, 2, 3, 8, 17), usual=2) for side in _SIDES),
            Choice("mode", ("constant", "reflection", "replication"), usual=3),
            Choice("value", (0.0, -1.5, -math.inf), usual=3),
            *values("x", NOT_FINITE),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        if s.mode != "constant":
            s.rank, s.value = max(s.rank, 3), 0.0
        super().tidy(s, kept)
        if s.rank == 1:
            s.top = s.bottom = 0
        for side, size in zip(_SIDES, (s.N, s.N, s.M, s.M), strict=True):
            if s.mode == "reflection" and getattr(s, side) >= size:
                setattr(s, side, 0)

    def work(self, s: Settings) -> float:
        return float(2 * s.B * s.C * (s.M + s.top + s.bottom) * (s.N + s.left + s.right))

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        sides = [getattr(s, side) for side in _SIDES[: 2 * min(s.rank, 2)]]
        return make(data("x", *self.shape(s)), sides, s.value, s.mode)


class AlongAnAxis(TensorSpace):
    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        axis = Choice("dim", (-1, -2, -3, -4), usual=2)
        return [*self.shape_parameters(empty=False), axis, *self.others(), *values("x", NOT_FINITE)]

    def others(self) -> list[Parameter]:
        raise NotImplementedError

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        s.dim = max(s.dim, -s.rank)

    def length(self, s: Settings) -> int:
        return int(self.shape(s)[s.dim])

    def derived(self, s: Settings) -> dict[str, Any]:
        return super().derived(s) | {"length": self.length(s)}


class Split(AlongAnAxis):
    def others(self) -> list[Parameter]:
        return [Choice("parts", (2, 1, 3, 5)), Choice("equal_parts", (True, False))]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        s.parts = s.parts if s.parts <= self.length(s) else 1
        s.equal_parts |= s.parts == 1

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        """Equal parts differ by one at most."""
        length, weights = self.length(s), np.arange(1, s.parts + 1) ** (2 - 2 * s.equal_parts)
        ends = np.cumsum([0, *weights]) * (length - s.parts) // weights.sum()
        return make(data("x", *self.shape(s)), (1 + np.diff(ends)).tolist(), s.dim)


class RepeatInterleave(AlongAnAxis):
    def others(self) -> list[Parameter]:
        return [Choice("repeats", (2, 1, 3, 4, 7, 16))]

    def work(self, s: Settings) -> float:
        return float(super().work(s) * s.repeats)

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        return make(data("x", *self.shape(s)), s.repeats, s.dim)


class Picking(AlongAnAxis):
    """K elements of the axis are picked."""

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        s.K = min(s.K, self.length(s))


class IndexPut(Picking):
    def others(self) -> list[Parameter]:
        places = Choice("places", ("last", "first", "scattered", "negative"))
        return [Size("K"), places, Choice("index_dtype", ("int64", "int32"), usual=3)]

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        length, shape = self.length(s), self.shape(s)
        places = data.rng.permutation(length)[: s.K] - length * (s.places == "negative")
        if s.places in ("first", "last"):
            places = np.arange(s.K) + (length - s.K) * (s.places == "last")
        x, shape[s.dim] = data("x", *shape), s.K
        return make(
            x, [*[None] * (s.rank + s.dim), places.astype(s.index_dtype)], data("new", *shape)
        )


class Topk(Picking):
    def others(self) -> list[Parameter]:
        return [Size("K"), Choice("largest", (True, False), usual=2)]

    def work(self, s: Settings) -> float:
        return 4 * super().work(s)

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        return make(data("x", *self.shape(s), axis=s.dim), s.K, s.dim, s.largest)


SPACES = [
    Pad("pad"),
    Split("split"),
    RepeatInterleave("repeat_interleave"),
    IndexPut("index_put"),
    Topk("topk"),
]
