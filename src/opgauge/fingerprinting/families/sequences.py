"""Attention, rotary embeddings and recurrences: several steps, each of which may be rounded."""

import numpy as np

from opgauge.drafts import Draft
from opgauge.fingerprinting import aspects
from opgauge.fingerprinting.aspects import each_rounding, rounding
from opgauge.fingerprinting.data import ProbeData, Style, shortened
from opgauge.fingerprinting.family import Family, Subject, Tiers
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Aspect, Option
from opgauge.package.dtypes import Array

_HEADS = 8
_OPERANDS = ("queries", "keys", "values", "probabilities")
_STEPS = (
    *("score_scale", "unscaled_scores"),
    *("exponents", "exponentials", "denominator", "inverse_denominator"),
)


class Attention(Family):
    """`M` queries and `N` keys of `K` elements. A head's number says what is short in it."""

    ops, axes, has_products = ("sdpa",), ("M", "N", "K"), True

    def survey(self, subject: Subject) -> list[Sizes]:
        return [
            {"M": 16, "N": 24, "K": 20, "scaled": 1},
            {"M": 1, "N": 67, "K": 32},
            {"M": 24, "N": 24, "K": 64, "causal": 1},
            {"M": 9, "N": 600, "K": 32, "masked": 1},
        ]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        m, n, k = (sizes[axis] for axis in self.axes)
        head = np.arange(_HEADS)[:, None, None]

        def sample() -> list[Array]:
            query, key, value = (data.normal(1, _HEADS, count, k) for count in (m, n, n))
            if data.has_denormals:
                value *= data.tiny_factors(k).T
            elif data.style is Style.MIXED:
                query = np.where(head & 1, shortened(query), query)
                key = np.where(head & 2, shortened(key), key)
                value[..., ::2] = np.eye(n, k)[:, : (k + 1) // 2]  # these read one probability back
                query = np.where(head == 7, 64 * query, query)  # and these one value
            # Hidden keys, and a bias on the others.
            mask = np.where(data.rng.random((m, n)) < 0.2, -np.inf, data.normal(m, n))
            return [2 * query, key, value, *[mask] * sizes.get("masked", 0)]

        options = {"is_causal": "causal" in sizes, "scale": 0.173 if "scaled" in sizes else None}
        return subject.draft([sample() for _ in range(-(-8 // m))], **options)

    def tiers(self, subject: Subject) -> Tiers:
        narrow = aspects.steps(subject.dtype)
        # A kernel that scales the queries or the keys may round them before that, after it or both.
        scales = [{}, *rounding("score_scale", casts=narrow)]
        scaled: list[Aspect] = [
            [{**cast, **scale} for scale in scales for cast in rounding(name, casts=narrow)]
            for name in ("scaled_queries", "scaled_keys")
        ]
        common = [rounding("outputs"), rounding("queries", "keys", "values"), *scaled]
        common += [rounding("input", "other_inputs"), *each_rounding(*_OPERANDS, "mask")]
        scores = each_rounding("scores", "masked_scores", "scaled_scores", casts=narrow)
        common.append([option for aspect in scores for option in aspect])
        # Rounded scores show only once what they are made of is right, and the reverse.
        pairs = (
            rounding(name, "scores", casts=narrow) for name in ("scaled_queries", "scaled_keys")
        )
        common.append([option for aspect in pairs for option in aspect])
        common += each_rounding(*_STEPS, casts=narrow)
        flushing = aspects.flushing("values", "outputs")
        return Tiers(common, flushing, aspects.sums_in_turn("row_accumulator", subject.dtype))

    def rooms(self, subject: Subject, sizes: Sizes) -> list[Option]:
        loosely = [f"{name} loosely" for name in ("f16", "bf16")]
        steps = ("probabilities", "exponents", "exponentials", "denominator")
        return [
            *aspects.truncating(subject.dtype),
            *rounding("probabilities", casts=loosely),
            *rounding(*steps, casts=loosely),
            *rounding("scores", *steps, casts=loosely),
        ]

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        return [("exp",)]


class Rope(Family):
    ops = ("rope",)

    def survey(self, subject: Subject) -> list[Sizes]:
        """An engine may have a kernel for one form, and run the others op by op."""
        return [{}, {"exact angles": 1}, {"interleaved": 1}, {"partial": 1, "scaled": 1}]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        x, base, most = data.rows(256, 32).reshape(1, 1, 256, 32), 10000.0, 2.0**17
        if "exact angles" in sizes:  # what is left is the error of the sine and the cosine
            base, most = 2.0**16, 2.0**20
        positions = (most ** data.rng.random((1, 256))).astype(np.int64)
        positions[:, ::2] = data.rng.integers(0, int(most), 128)
        pairs = 12 if "partial" in sizes else 16
        frequencies = (base ** -(np.arange(pairs) / pairs)).astype(np.float32)
        scale = 1.19 if "scaled" in sizes else 1.0
        options = {"interleaved": "interleaved" in sizes, "attention_scale": scale}
        return subject.draft([[x, positions]], frequencies, **options)

    def tiers(self, subject: Subject) -> Tiers:
        common = each_rounding("outputs", "input", "other_inputs", "sines")
        steps = ("positions", "angles", "unscaled_sines")
        common += each_rounding(*steps, casts=aspects.steps(subject.dtype))
        common.append(rounding(*steps, casts=aspects.steps(subject.dtype)))
        return Tiers(common, aspects.flushing("input", "outputs"))

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        return [("sin", "cos")]


class Recurrent(Family):
    ops, has_products = ("gru",), True

    def survey(self, subject: Subject) -> list[Sizes]:
        return [{"steps": 1}, {"steps": 2}]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        batch, width, size = 32, 16, 12
        x = data.rows(batch * sizes["steps"], width).reshape(batch, -1, width)
        state = data.rows(batch, size)[None, ::-1] / 4 * (np.arange(batch)[:, None] % 3 > 0)
        own = ProbeData(Style.MIXED, subject.dtype, sizes) if data.has_denormals else data
        layer = [own.channels(3 * size, k) / 8 for k in (width, size)]
        layer += [own.biases(3 * size) / 4 for _ in range(2)]
        return subject.draft([[x, state]], [layer])

    def tiers(self, subject: Subject) -> Tiers:
        places = ("activations", "weights", "bias", "product", "state", "input", "other_inputs")
        common = [rounding("outputs"), rounding("activations", "weights"), *each_rounding(*places)]
        return Tiers(common, aspects.flushing("activations", "outputs"))

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        return [("sigmoid", "tanh")]


class DeltaRule(Family):
    ops, has_products = ("gdn",), True

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        heads, width = (2, 2, 4), 16  # batch, tokens and heads
        query, key, value = (data.normal(*heads, width) / 4 for _ in range(3))
        decays, rates = -data.spread(*heads) / 4, data.rng.random(heads)
        return subject.draft([[query, key, value, decays, rates, data.normal(2, 4, width, width)]])

    def tiers(self, subject: Subject) -> Tiers:
        common = [rounding("outputs"), rounding("input", "other_inputs")]
        return Tiers([*common, rounding("activations", "weights"), rounding("state")])

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        return [("exp",)]


FAMILIES = [Attention(), Rope(), Recurrent(), DeltaRule()]
