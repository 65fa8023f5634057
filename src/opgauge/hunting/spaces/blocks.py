"""The gated delta rule, and a mixture of experts."""

from collections.abc import Collection, Sequence

import numpy as np

from opgauge.drafts import Draft, DraftScheme
from opgauge.hunting.parameters import Choice, Parameter, Size
from opgauge.hunting.space import Make, Settings, Space
from opgauge.hunting.values import Data, values


class GatedDeltaRule(Space):
    """T tokens, with keys of width K and values of width V."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            *(Size("B", minor=True), Size("heads", minor=True), Size("T", minor=True, most=70)),
            *(Size("K", most=256), Size("V", most=256, like="K")),
            Choice("qk_l2norm", (True, False)),
            Choice("snapshots", (1, 2, 5), usual=4),
            *values("v", lowest=-20, highest=7),
        ]

    def work(self, s: Settings) -> float:
        return float(s.B * s.heads * s.K * s.V * (20 * s.T + s.snapshots) + 8000 * s.T)

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        gates, slots = (s.B, s.T, s.heads), [s.snapshots] * (s.snapshots > 1)
        q, k = data("q", *gates, s.K), data("k", *gates, s.K, gain=s.K**-0.5 / 2)
        decay, beta = -(data.rng.random(gates) ** 3) * 4, data.rng.random(gates)
        state = data("state", s.B, *slots, s.heads, s.V, s.K, gain=2.0**s.v_exponent)
        options = {"qk_l2norm": s.qk_l2norm, "snapshots": s.snapshots}
        return make(q, k, data("v", *gates, s.V), decay, beta, state, **options)


class Experts(Space):
    """M tokens of width K each go through some `chosen` experts, which have N hidden units."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        counts = Size("experts", minor=True), Size("chosen", minor=True)
        return [Size("M"), Size("N"), Size("K"), *counts, *values("x", lowest=-20, highest=7)]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        if "experts" in kept:
            s.chosen = min(s.chosen, s.experts)
        s.experts = max(s.experts, s.chosen)

    def work(self, s: Settings) -> float:
        return float(3 * s.N * s.K * (s.experts + 4 * s.M * s.chosen))

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        ids = data.rng.permuted(np.tile(np.arange(s.experts), (s.M, 1)), axis=1)[:, : s.chosen]
        gate_up = data("gate_up", s.experts, 2 * s.N, s.K, gain=s.K**-0.5)
        down = data("down", s.experts, s.K, s.N, gain=s.N**-0.5)
        return make(
            data("x", s.M, s.K), ids, data.rng.dirichlet([2] * s.chosen, s.M), gate_up, down
        )


SPACES = [GatedDeltaRule("gdn"), Experts("moe")]
