"""Attention, and the rotary embedding before it."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from opgauge.drafts import Draft, DraftScheme
from opgauge.hunting.parameters import Choice, Parameter, Size
from opgauge.hunting.space import Make, Settings, Space
from opgauge.hunting.spaces.common import make_multiple
from opgauge.hunting.values import Data, hidden_tiles, values
from opgauge.package.dtypes import Array

_MASK_SHAPES = ("L, S", "1, S", "B, 1, 1, S", "B, 1, L, S", "1, heads, L, S", "B, heads, L, S")
_HIDDEN = ("scattered", "tiles", "window", "nothing")


class Attention(Space):
    """L queries and S keys of width E, and values of width Ev. Every query sees some key."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            Size("B", minor=True),
            Size("heads", minor=True),
            Size("kv_heads", minor=True, like="heads"),
            Size("L"),
            Size("S"),
            Size("E", most=576),
            Size("Ev", most=576, like="E"),
            Choice("is_causal", usual=2),
            Choice("mask", (None, "boolean", "added")),
            Choice("mask_shape", _MASK_SHAPES),
            Choice("hidden", _HIDDEN, usual=1.5, of_data=True),
            Choice("scale", (None, 1.0, 0.11, 2.0**-10), usual=4),
            *(p for name in "qkv" for p in values(name, lowest=-40, highest=8)),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        make_multiple(s, ["heads"], "kv_heads", kept)
        if s.is_causal and s.mask:
            s.is_causal, s.mask = (False, s.mask) if "mask" in kept else (True, None)
        if not s.mask:
            s.mask_shape, s.hidden = _MASK_SHAPES[0], _HIDDEN[0]

    def work(self, s: Settings) -> float:
        widths = s.E + s.Ev
        return float(s.B * s.heads * ((s.L + s.S) * widths + s.L * s.S * (3 + widths / 10)))

    def derived(self, s: Settings) -> dict[str, Any]:
        shared = bool(s.mask) and "heads" not in s.mask_shape
        return {"heads // kv_heads": s.heads // s.kv_heads, "heads_share_a_mask": shared}

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        q, k = data("q", s.B, s.heads, s.L, s.E), data("k", s.B, s.kv_heads, s.S, s.E)
        v = data("v", s.B, s.kv_heads, s.S, s.Ev)
        return make(q, k, v, self._mask(s, data) if s.mask else None, s.is_causal, s.scale)

    def _mask(self, s: Settings, data: Data) -> Array:
        shape = [getattr(s, name, 1) for name in s.mask_shape.split(", ")]
        rows, keys = math.prod(shape[:-1]), np.arange(s.S)
        seen = data.rng.integers(s.S, size=(rows, 1))
        match s.hidden:
            case "tiles":
                hidden = hidden_tiles(data.rng, rows, s.S)
            case "window":
                hidden = (keys > seen) | (keys < seen - data.rng.integers(s.S))
            case _:
                share = 0.5 if s.hidden == "scattered" else 0
                hidden = (keys != seen) & (data.rng.random((rows, s.S)) < share)
                hidden |= (keys == (seen + 1) % s.S) & (keys != seen) & bool(share)
        hidden = hidden.reshape(shape)
        return ~hidden if s.mask == "boolean" else np.where(hidden, -np.inf, data("mask", *shape))


class GroupedAttention(Attention):
    """At least two heads share each head of the keys, if the limits allow that."""

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        if s.heads == s.kv_heads and "heads" not in kept:
            s.heads *= 2


class Rope(Space):
    """L tokens of width E."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            *(Size("B", minor=True), Size("heads", minor=True), Size("L"), Size("E", 2, 576)),
            Choice("interleaved"),
            Choice("partial", usual=2),
            Choice("attention_scale", (1.0, 1.2), usual=3),
            Choice("first_position", (1, 0, 517, 2049, 70001, 2**20), usual=2),
            Choice("own_positions", usual=2),
            Choice("frequencies_in_f32", (True, False)),
            *values("x", highest=100),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        s.frequencies_in_f32 |= s.dtype == "f32"

    def work(self, s: Settings) -> float:
        return float(4 * s.B * s.heads * s.L * s.E)

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        pairs = max(s.E // 4, 1) if s.partial else s.E // 2
        frequencies = 10000.0 ** -(np.arange(pairs) / pairs)
        frequencies = frequencies.astype(np.float32 if s.frequencies_in_f32 else np.float64)
        steps = data.rng.integers(s.L + 50, size=(s.B, s.L)) if s.own_positions else [range(s.L)]
        x, positions = data("x", s.B, s.heads, s.L, s.E), s.first_position + np.array(steps)
        return make(x, positions, frequencies, s.interleaved, s.attention_scale)


SPACES = [Attention("sdpa"), GroupedAttention("sdpa_grouped"), Rope("rope")]
