"""Matrix products, and the other ops that have a matrix of weights."""

from collections.abc import Collection, Sequence

import numpy as np

from opgauge.drafts import Draft, DraftScheme
from opgauge.hunting.parameters import Choice, Parameter, Size
from opgauge.hunting.space import Make, Settings, Space
from opgauge.hunting.spaces.common import factor, make_multiple
from opgauge.hunting.values import NOT_FINITE, Data, values
from opgauge.package import EncodedWeight
from opgauge.package.codecs import formats_by_scheme
from opgauge.package.dtypes import Array
from opgauge.package.encoding.random_blocks import random_weight


def _blocks(scheme: DraftScheme) -> list[Parameter]:
    """An encoder leaves much out: a negative scale, the lowest code, the top bit of a minimum."""
    return [Choice("random_blocks")] if scheme.name in formats_by_scheme() else []


def _stored(s: Settings, data: Data, weight: Array) -> Array | EncodedWeight:
    if not getattr(s, "random_blocks", False):
        return weight
    form, size = formats_by_scheme()[s.scheme][s.dtype], float(np.abs(weight).max()) / 2
    return random_weight(form, data.rng, (s.N, s.K), size)


class Linear(Space):
    """M counts all rows. From rank 3 on, the input is [B, M / B, K]."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            Size("B", minor=True),
            Size("M", empty=True),
            Size("N", empty=scheme.name == "float"),
            Size("K", empty=True, width=True, summed=True),
            Choice("rank", (2, 1, 3, 4), usual=4),
            Choice("bias"),
            *factor("x", scheme),
            *factor("weight", scheme, finite=True),
            *_blocks(scheme),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        if s.rank < 3 and "B" not in kept:
            s.B = 1
        if s.rank == 1 and "M" not in kept:
            s.M = 1
        make_multiple(s, ["M"], "B", kept)
        s.rank = max(s.rank, 3 if s.B > 1 else 1 if s.M == 1 else 2)

    def work(self, s: Settings) -> float:
        return float(s.M * s.K + s.N * s.K + s.M * s.N * (1 + s.K / 10))

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        rows = {1: [], 2: [s.M], 3: [s.B, s.M // s.B], 4: [1, s.B, s.M // s.B]}[s.rank]
        x, weight = data("x", *rows, s.K), data("weight", s.N, s.K)
        gain = 2.0 ** (s.x_exponent + s.weight_exponent)  # so that the bias hides no product
        return make(x, _stored(s, data, weight), data("bias", s.N, gain=gain) if s.bias else None)


class Bmm(Space):
    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        sizes = [Size("M", empty=True), Size("N", empty=True), Size("K", empty=True, summed=True)]
        return [
            Size("B", minor=True, empty=True),
            *sizes,
            *factor("a", scheme),
            *factor("b", scheme),
        ]

    def work(self, s: Settings) -> float:
        return float(s.B * (s.M * s.K + s.N * s.K + s.M * s.N * (1 + s.K / 10)))

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        return make(data("a", s.B, s.M, s.K), data("b", s.B, s.K, s.N, axis=-2))


class Embedding(Space):
    """M tokens are looked up in a table of N rows of K."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        weights = (
            values("weight", NOT_FINITE) if scheme.name == "float" else factor("weight", scheme)
        )
        return [
            Size("B", minor=True),
            Size("M", empty=True),
            Size("N"),
            Size("K", width=True),
            Choice("rank", (1, 2, 3)),
            Choice("index_dtype", ("int64", "int32"), usual=2),
            Choice("padding_idx", (None, "first", "last"), usual=4),
            *weights,
            *_blocks(scheme),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        if s.rank == 1 and "B" not in kept:
            s.B = 1
        make_multiple(s, ["M"], "B", kept)
        s.rank = max(s.rank, 1 + (s.B > 1))

    def work(self, s: Settings) -> float:
        return float((s.M + s.N) * s.K)

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        shape = {1: [s.M], 2: [s.B, s.M // s.B], 3: [1, s.B, s.M // s.B]}[s.rank]
        indices = data.rng.integers(s.N, size=s.M).astype(s.index_dtype)
        indices[1:2], indices[:1] = 0, s.N - 1  # both ends of the table
        padding = {None: -1, "first": 0, "last": s.N - 1}[s.padding_idx]
        return make(indices.reshape(shape), _stored(s, data, data("weight", s.N, s.K)), padding)


class Gru(Space):
    """T steps of K inputs, with N units."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            Size("B", minor=True),
            Size("T", minor=True, most=17),
            Size("N", most=320),
            Size("K"),
            Choice("num_layers", (1, 2, 3), usual=6),
            Choice("bias"),
            Choice("batch_first", (True, False)),
            *values("x", lowest=-20, highest=7),
        ]

    def work(self, s: Settings) -> float:
        weights = 3 * s.N * (s.K + s.N * (2 * s.num_layers - 1))
        return float(weights * (1 + s.B * s.T) + 4000 * s.T * s.num_layers + 20 * s.B * s.T * s.N)

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        layers = []
        for number in range(s.num_layers):
            widths = {"ih": s.N if number else s.K, "hh": s.N}
            layer = [
                data(f"weight_{n}{number}", 3 * s.N, k, gain=k**-0.5 / 2) for n, k in widths.items()
            ]
            layer += [data(f"bias_{n}{number}", 3 * s.N, gain=0.25) for n in widths if s.bias]
            layers.append(layer)
        x, state = data("x", s.B, s.T, s.K), data("state", s.num_layers, s.B, s.N, gain=0.5)
        return make(x if s.batch_first else np.swapaxes(x, 0, 1), state, layers, s.batch_first)


SPACES = [Linear("linear"), Bmm("bmm"), Embedding("embedding"), Gru("gru")]
