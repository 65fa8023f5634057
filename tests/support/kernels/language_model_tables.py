"""The honest kernels and the planted faults. Each is also an engine:

opgauge run --ops sdpa --engine tests.support.kernels.language_model_tables:engine \\
    --engine-option name=tiled-heads
"""

from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tests.support.kernels.language_model import (
    LOG2E,
    Array,
    Attention,
    Embedding,
    Kernel,
    Norm,
    Softmax,
    f32,
    in_lanes,
    in_order,
    pairwise,
    row_max,
)

f16, bf16 = np.float16, ml_dtypes.bfloat16
OPS = ["embedding", "rms_norm", "layer_norm", "softmax", "sdpa"]
SCHEMES = ["float", "int4wo_g32", "int8wo"]
NORMS = ("rms_norm_float", "layer_norm_float")
RMS, LAYER = NORMS[:1], NORMS[1:]
SOFTMAX, SDPA = ("softmax_float",), ("sdpa_float",)
INT4, INT8 = ("embedding_int4wo_g32",), ("embedding_int8wo",)
TABLES = ("embedding_float", *INT4, *INT8)


class Planted(NamedTuple):
    kernel: Kernel
    packages: tuple[str, ...]
    causes: str = ""  # none for an honest kernel, and for a fault outside the table
    dtype: str = "f32"  # one in which it shows


def through(x: Array, dtype: Any) -> Array:
    return x.astype(dtype).astype(f32)


def _exp2(x: Array, top: Array) -> Array:
    return np.exp2(x * LOG2E - top * LOG2E)


def _exp_off(ulps: int) -> Any:
    """Too high or too low, by the last bit of the argument."""

    def exp(x: Array, top: Array) -> Array:
        sign = 1 - 2 * ((x - top).view(np.int32) & 1)
        return (np.exp((x - top).astype(float)) * (1 + sign * ulps * 2.0**-24)).astype(f32)

    return exp


def _backwards(terms: Array) -> Array:
    return in_order(terms[..., ::-1])


def _largest_first(terms: Array) -> Array:
    return _backwards(np.sort(terms))


HONEST = {
    "norm-pairwise": Planted(Norm(), NORMS),
    "norm-in-order": Planted(Norm(total=in_order), NORMS),
    "norm-largest-first": Planted(Norm(total=_largest_first), NORMS),
    "norm-welford": Planted(Norm(moments="welford"), LAYER),
    "norm-folded-lanes": Planted(Norm(total=in_lanes, folded=True), NORMS),
    "norm-rounds-before-weight": Planted(Norm(rounds=("normalized",)), NORMS),
    "norm-rounds-before-bias": Planted(Norm(rounds=("normalized", "weighted")), LAYER),
    "softmax-pairwise": Planted(Softmax(), SOFTMAX),
    "softmax-in-order-exp2": Planted(Softmax(total=in_order, exp=_exp2), SOFTMAX),
    "softmax-largest-first": Planted(Softmax(total=_largest_first, exp=_exp_off(5)), SOFTMAX),
    "softmax-online": Planted(Softmax(block=1, exp=_exp_off(5)), SOFTMAX),
    "softmax-online-blocks": Planted(Softmax(block=16, total=in_lanes), SOFTMAX),
    "softmax-rounds-numerators": Planted(Softmax(rounds=("numerators",)), SOFTMAX),
    "softmax-rounds-exponentials": Planted(Softmax(rounds=("exponentials",)), SOFTMAX),
    "attention-plain": Planted(Attention(), SDPA),
    "attention-scales-queries": Planted(Attention(scale_first=True, total=_backwards), SDPA),
    "attention-rounds-probabilities": Planted(Attention(rounds=("probabilities",)), SDPA),
    "attention-rounds-twice": Planted(Attention(rounds=("exponentials", "probabilities")), SDPA),
    "attention-key-by-key": Planted(Attention(block=1, exp=_exp_off(5)), SDPA),
    "attention-flash": Planted(Attention(block=16, rounds=("exponentials",)), SDPA),
    "embedding-plain": Planted(Embedding(), TABLES),
    "embedding-folded": Planted(Embedding(folded=True), INT4 + INT8),
}


def _whole_vectors(terms: Array) -> Array:
    n = terms.shape[-1]
    return pairwise(terms[..., : n - n % 8 or n])


def _zero(where: Any) -> Any:
    def finish(y: Array) -> Array:
        y[where(y)] = 0
        return y

    return finish


def _truncated(y: Array) -> Array:
    return (y.view(np.uint32) & 0xFFFF0000).view(f32)


def _noise(y: Array) -> Array:
    return y * (1 + 0.03 * np.random.default_rng(0).standard_normal(y.shape, f32))


def _corrupted(y: Array) -> Array:
    rng = np.random.default_rng(y.size)
    y.flat[rng.integers(0, y.size, 3)] += rng.uniform(0.5, 2, 3)
    return y


def _fast_exp(x: Array, top: Array) -> Array:
    """A straight line between powers of two."""
    t = np.maximum((x - top) * LOG2E, -200)
    return np.ldexp(1 + t - np.floor(t), np.floor(t).astype(int))


_STATISTICS = ("mean", "deviations", "squares", "variance", "factor")
_LAST_COLUMNS = _zero(lambda y: np.s_[..., y.shape[-1] - y.shape[-1] % 4 or y.shape[-1] :])

FAULTS = {
    "built-in-epsilon": Planted(Norm(root=lambda v, e: np.sqrt(v + f32(1e-5))), NORMS, "epsilon"),
    "no-epsilon": Planted(Norm(root=lambda v, e: np.sqrt(v)), NORMS, "epsilon", "bf16"),
    "epsilon-outside": Planted(Norm(root=lambda v, e: np.sqrt(v) + e), NORMS, "epsilon", "f16"),
    "unbiased": Planted(Norm(count=lambda n: n - 1), NORMS, "variance", "bf16"),
    "padded-count": Planted(Norm(count=lambda n: -(-n // 8) * 8), NORMS, "variance"),
    "one-pass": Planted(Norm(moments="one-pass", total=in_lanes), LAYER, "variance"),
    "other-norm": Planted(Norm(centered=lambda c: not c), NORMS, "norm-formula", "f16"),
    "one-plus-weight": Planted(Norm(weight=lambda w: 1 + w), NORMS, "norm-formula"),
    "no-bias": Planted(Norm(bias=np.zeros_like), LAYER, "bias"),
    "last-axis-only": Planted(Norm(row=lambda shape: shape[-1:]), NORMS, "layout"),
    "norm-tail": Planted(Norm(total=_whole_vectors), NORMS, "tail"),
    "f16-squares": Planted(Norm(rounds=("squares",)), RMS, "f16-overflow narrow-operands", "f16"),
    "bf16-factor": Planted(Norm(rounds=("factor",)), NORMS, "narrow-accumulator", "bf16"),
    "bf16-radicand": Planted(
        Norm(root=lambda v, e: np.sqrt(through(v + e, bf16))), NORMS, "narrow-accumulator"
    ),
    "norm-in-bf16": Planted(
        Norm(rounds=_STATISTICS, narrow=bf16, root=lambda v, e: np.sqrt(through(v + e, bf16))),
        NORMS,
        "narrow-accumulator",
        "bf16",
    ),
    "norm-truncates": Planted(Norm(finish=_truncated), NORMS, "truncates", "bf16"),
    "no-maximum": Planted(Softmax(top=lambda x: f32(0)), SOFTMAX, "softmax-max"),
    "maximum-from-zero": Planted(
        Softmax(top=lambda x: np.maximum(row_max(x), 0)), SOFTMAX, "softmax-max", "f16"
    ),
    "unguarded-online": Planted(Softmax(block=16, guarded=False), SOFTMAX, "softmax-max"),
    "always-last-axis": Planted(Softmax(axis=lambda dim: -1), SOFTMAX, "layout", "bf16"),
    "softmax-tail": Planted(Softmax(total=_whole_vectors), SOFTMAX, "tail"),
    "f16-sum": Planted(
        Softmax(total=partial(in_order, dtype=f16)), SOFTMAX, "narrow-accumulator", "f16"
    ),
    "f16-logits": Planted(Softmax(rounds=("input",), narrow=f16), SOFTMAX, "narrow-operands"),
    "one-key-too-many": Planted(Attention(diagonal=lambda q, k: 1), SDPA, "attention-mask"),
    "own-key-hidden": Planted(Attention(diagonal=lambda q, k: -1), SDPA, "attention-mask", "f16"),
    "other-corner": Planted(Attention(diagonal=lambda q, k: k - q), SDPA, "attention-mask", "bf16"),
    "inverted-mask": Planted(
        Attention(mask=lambda m: ~m if m.dtype == bool else m), SDPA, "attention-mask"
    ),
    "first-batch-mask": Planted(
        Attention(mask=lambda m: m[:1] if m.ndim == 4 else m), SDPA, "attention-mask"
    ),
    "nan-rows": Planted(Attention(empty=np.nan), SDPA, "attention-mask"),
    "lowest-float-mask": Planted(Attention(hidden=-3e38), SDPA, "masked-row"),
    "mask-of-10000": Planted(Attention(hidden=-1e4), SDPA, "masked-row", "f16"),
    "no-scale": Planted(Attention(scale=lambda s, d: 1), SDPA, "attention-scale", "bf16"),
    "default-scale": Planted(Attention(scale=lambda s, d: d**-0.5), SDPA, "attention-scale"),
    "tiled-heads": Planted(
        Attention(shared=lambda kv, group: np.tile(kv, (1, group, 1, 1))), SDPA, "head-mapping"
    ),
    "scores-unshifted": Planted(Attention(top=lambda x: f32(0)), SDPA, "softmax-max"),
    "unguarded-flash": Planted(Attention(block=32, guarded=False), SDPA, "softmax-max", "f16"),
    "key-tail": Planted(Attention(keys=lambda n: n - n % 8), SDPA, "tail"),
    "f16-cache": Planted(Attention(rounds=("cache",), narrow=f16), SDPA, "narrow-operands"),
    "bf16-scaled-queries": Planted(
        Attention(scale_first=True, rounds=("scaled queries",)), SDPA, "narrow-operands", "bf16"
    ),
    "unfused-bf16": Planted(
        Attention(rounds=("products", "scores"), narrow=bf16), SDPA, "narrow-accumulator", "bf16"
    ),
    "unfused-f16": Planted(
        Attention(rounds=("products", "scores", "probabilities")),
        SDPA,
        "narrow-accumulator f16-overflow",
        "f16",
    ),
    "next-row": Planted(Embedding(index=lambda i, n: (i + 1) % n), TABLES, "embedding-index"),
    "uint16-index": Planted(Embedding(index=lambda i, n: i.astype("u2")), INT8, "embedding-index"),
    "f16-index": Planted(
        Embedding(index=lambda i, n: i.astype(f16).astype(int).clip(0, n - 1)),
        INT4,
        "embedding-index",
    ),
    "zeroed-padding": Planted(Embedding(zero_padding=True), TABLES, "embedding-index", "f16"),
    "swapped-nibbles": Planted(Embedding(nibbles=lambda b: (b >> 4, b & 15)), INT4, "nibble-order"),
    "unsigned-nibbles": Planted(Embedding(codes=lambda c: c + 8), INT4, "nibble-sign", "bf16"),
    "unsigned-bytes": Planted(Embedding(codes=lambda c: c % 256), INT8, "wraps"),
    "from-127": Planted(Embedding(codes=lambda c: np.maximum(c, -127)), INT8, "range-127"),
    "first-group-scale": Planted(Embedding(scales=lambda s: s[:, :1]), INT4, "scale-index"),
    "next-row-scale": Planted(Embedding(scales=lambda s: np.roll(s, -1, 0)), INT8, "scale-index"),
    "f16-scales": Planted(Embedding(scales=lambda s: through(s, f16)), INT4 + INT8, "scales-f16"),
    "scale-floor": Planted(Embedding(scales=lambda s: s.clip(1e-6)), INT4 + INT8, "scale-floor"),
    "f16-table": Planted(Embedding(rounds=("table",), narrow=f16), TABLES, "narrow-output"),
    "embedding-tail": Planted(Embedding(finish=_LAST_COLUMNS), TABLES[:1], "tail"),
    "epsilon-3e-5": Planted(Norm(root=lambda v, e: np.sqrt(v + f32(3e-5))), NORMS, "epsilon"),
    "two-keys-too-many": Planted(Attention(diagonal=lambda q, k: 2), SDPA, "attention-mask"),
    "scale-times-1.05": Planted(
        Attention(scale=lambda s, d: 1.05 * s), SDPA, "attention-scale", "bf16"
    ),
    # Outside the table, but for the zeros.
    "reversed-weight": Planted(Norm(weight=np.flip), NORMS, dtype="f16"),
    "fast-exp": Planted(Softmax(exp=_fast_exp), SOFTMAX),
    "sum-plus-one": Planted(Softmax(total=lambda e: 1 + pairwise(e)), SOFTMAX, dtype="bf16"),
    "row-times-3": Planted(Embedding(index=lambda i, n: 3 * i % n), TABLES),
    **{
        f"{kind.__name__.lower()}-{name}": Planted(kind(finish=finish), packages, causes, dtype)
        for kind, packages in (
            (Norm, NORMS),
            (Softmax, SOFTMAX),
            (Attention, SDPA),
            (Embedding, INT4),
        )
        for name, finish, causes, dtype in (
            ("noise", _noise, "", "bf16"),
            ("corrupted", _corrupted, "", "f16"),
            ("zeros", np.zeros_like, "unwritten", "f32"),
        )
    },
}


def engine(name: str) -> Kernel:
    return (HONEST | FAULTS)[name].kernel


# Causes that describe some cases to the last bit, though the kernel was planted without them.
LITERALLY_TRUE = {
    "norm-truncates": "narrow-output",  # where bf16 is not the op's own dtype
    "fast-exp": "inexact-function",
    "sum-plus-one": "gain",  # where all rows have about the same sum
    "row-times-3": "misplaced",  # where every row of the table is read
}
