"""Faults of unpacking, each in one step of `decoders.py`, and the engine that has them."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from tests.support.unpacking.decoders import E2M1, IQ4_NL, minifloat, unpacked


class Fault(NamedTuple):
    name: str
    causes: str  # the ids that describe it truthfully
    schemes: str  # globs
    step: str
    wrong: Any  # takes the step's right value, and its context by name

    def fits(self, scheme):
        return any(fnmatchcase(scheme, glob) for glob in self.schemes.split())


@dataclass(frozen=True)
class Unpacker:
    """A linear or an embedding in float32. `way` is how it gets from the parts to a result."""

    fault: Fault | None = None
    way: str = "decoded"

    def _step(self, name, value, **context):
        return (
            self.fault.wrong(value, **context) if self.fault and self.fault.step == name else value
        )

    def load(self, method):
        (node,) = method.graph.nodes
        parts = unpacked(method, node.args["weight"].name, self._step)
        dtype = method.graph.specs[method.results[0]].dtype
        bias = node.args.get("bias") and method.constant(node.args["bias"].name).astype(np.float32)

        @np.errstate(all="ignore")
        def kernel(x):
            y = WAYS[self.way](parts, dtype, x if node.op == "aten.embedding.default" else None, x)
            return [(y if bias is None else y + bias).astype(dtype)]

        return kernel


def _apply(weights, indices, x):
    weights = weights.astype(np.float32)
    return x.astype(np.float32) @ weights.T if indices is None else weights[indices]


def _by_group(parts, dtype, indices, x):
    """As ggml does it: sums of codes and of inputs for each 16 weights, and then the scales."""
    if indices is not None:
        return parts.values()[indices]
    x, y = x.astype(np.float32), np.float32(0)
    for at in range(0, x.shape[-1], 16):
        own, codes = x[..., at : at + 16], parts.codes[:, at : at + 16]
        y = y + own @ codes.T * parts.scales[:, at] + own.sum(-1)[..., None] * parts.offsets[:, at]
    return y


def _in_own_type(parts, dtype, indices, x):
    codes, scales, offsets = (part.astype(dtype) for part in parts)
    return _apply(codes * scales + offsets, indices, x)


WAYS = {
    "decoded": lambda parts, dtype, indices, x: _apply(parts.values(), indices, x),
    "rounded": lambda parts, dtype, indices, x: _apply(parts.values().astype(dtype), indices, x),
    "by group": _by_group,
    "in its own type": _in_own_type,
}

_NIBBLES = "gguf_q[456]* gguf_iq4_nl *fp4 nf4 int4_*"
_HALVES, _NEIGHBOURS = "gguf_q[45]_[01] gguf_iq4_nl gguf_mxfp4", "mxfp4 nvfp4 nf4 int4_*"
_CENTERED, _UNSIGNED = "gguf_q[45]_0 gguf_q[36]_k", "gguf_q[45]_1 gguf_q[245]_k int4_mlx*"
_SIX_BITS, _SUB_MINIMUMS, _HIGH = "gguf_q[45]_k", "gguf_q[245]_k", "gguf_q[356]_*"
_MINIMUMS, _BLOCKS = _UNSIGNED, "gguf* *fp4 nf4 int4_* mxfp8 fp8*block"
_F16_SCALES, _FP8, _FP4 = "gguf_q* gguf_iq*", "fp8* mxfp8", "*fp4"


def _faults(causes, *rows):
    return [Fault(name, causes, *rest) for name, *rest in rows]


def _next(axis):
    return lambda value, **_: np.roll(value, -1, axis)


def _both(change):
    return lambda pair, **_: tuple(map(change, pair))


def _swapped(pair, **_):
    return pair[::-1]


def _zero(value, **_):
    return 0 * value


def _flushed(least):
    return lambda value, **_: value * (np.abs(value) >= least)


def _twos_complement(value, stored, bits, **_):
    return stored - 2**bits * (stored >= 2 ** (bits - 1))


FAULTS = [
    *_faults(
        "nibble-order",
        ("nibbles swapped", _NIBBLES, "nibble halves", _swapped),
        ("low nibble twice", _NIBBLES, "nibble halves", lambda pair: [pair[0], pair[0]]),
        ("neighbours share a byte", f"{_HALVES} gguf_q[456]_k", "nibble run", lambda *a, **_: 1),
        ("halves share a byte", _NEIGHBOURS, "nibble run", lambda run, size: size),
        ("runs of 16", "gguf_q[456]_k", "nibble run", lambda *a, **_: 16),
        ("one run", _SIX_BITS, "nibble run", lambda run, size: size),
        ("pairs from the top", "gguf_q[23]_k", "low places", lambda at, **_: (at[0], 6 - at[1])),
        ("four to a byte", "gguf_q[23]_k", "low places", lambda at, i, **_: (i // 4, i % 4 * 2)),
        ("qs not advanced", "gguf_q[23]_k", "low places", lambda at, **_: (at[0] % 32, at[1])),
    ),
    *_faults(
        "nibble-sign",
        ("offset not taken off", _CENTERED, "code", lambda value, stored, **_: stored),
        ("offset one short", _CENTERED, "code", lambda value, **_: value + 1),
        ("two's complement", f"*q4_0 *q6_k {_UNSIGNED} int4_p*", "code", _twos_complement),
        ("centered too", _UNSIGNED, "code", lambda value, bits, **_: value - 2 ** (bits - 1)),
        (
            "signed shift",
            "gguf_q4_* int4_*",
            "nibble halves",
            lambda pair: [pair[0], pair[1] - 16 * (pair[1] > 7)],
        ),
        ("unmasked", "gguf_q4_*", "nibble halves", lambda pair: [pair[0] + 16 * pair[1], pair[1]]),
        ("no sign bit", _FP4, "table", lambda value, index: E2M1[index & 7]),
    ),
    *_faults(
        "wraps",
        ("unsigned bytes", "gguf_q8_0", "int8", lambda value: value % 256),
        ("bytes less 128", "gguf_q8_0", "int8", lambda value: value % 256 - 128),
    ),
    *_faults("range-127", ("no -128", "gguf_q8_0", "int8", lambda value: value.clip(-127))),
    *_faults(
        "high-bits",
        ("high bit as a sign", "gguf_q5_0 gguf_q3_k", "code", _twos_complement),
        ("high bits dropped", _HIGH, "high bits", _zero),
        ("high bits inverted", _HIGH, "high bits", lambda bits: bits.max() - bits),
        ("top bit first", _HIGH, "high places", lambda at, width, **_: (at[0], 8 - width - at[1])),
        ("big-endian qh", "gguf_q5_[01]", "high places", lambda at, **_: (3 - at[0], at[1])),
        ("first half's bits", "gguf_q5_[01]", "high places", lambda at, **_: (at[0] % 2, at[1])),
        ("mask not moved on", "gguf_q[35]_k", "high places", lambda at, **_: (at[0], at[1] % 2)),
        ("bits in a row", "gguf_q[35]_k", "high places", lambda at, i, **_: (i // 8, i % 8)),
        ("qh not advanced", "gguf_q6_k", "high places", lambda at, **_: (at[0] % 32, at[1])),
    ),
    *_faults(
        "code-value",
        ("no table", "gguf_iq4_nl *fp4", "table", lambda value, index: index - 8),
        ("another table", "gguf_iq4_nl nf4", "table", lambda value, index: E2M1[index]),
        ("even steps", "nf4", "table", lambda value, index: index / 7.5 - 1),
        ("a typing error", "gguf_iq4_nl", "table", lambda value, index: value + 9 * (index == 12)),
        ("8 for 6", _FP4, "table", lambda value, index: value + 2 * (index == 7)),
        ("table as bytes", "gguf_iq4_nl", "table", lambda value, index: (IQ4_NL % 256)[index]),
        ("other fp8", _FP8, "fp8", lambda _, bits, layout: _as_other_fp8(bits, layout)),
        ("fp8 unsigned", _FP8, "fp8", lambda value, **_: np.abs(value)),
        (
            "no fp8 denormals",
            "fp8_e4* mxfp8",
            "fp8",
            lambda _, bits, layout: minifloat(bits, *layout, denormals=False),
        ),
        ("weights as bf16", "w16a32", "f16", lambda _, bits, kind: minifloat(bits, 8, 7)),
        ("f16 unsigned", "w16a32", "f16", lambda value, **_: np.abs(value)),
    ),
    *_faults("code-value gain", ("fnuz", "fp8*", "fp8", lambda value, **_: value / 2)),
    *_faults(
        "flushes-denormals",
        ("f16 scales flushed", _F16_SCALES, "scale", _flushed(2**-14)),
        ("fp8 flushed", "fp8_e4* mxfp8", "fp8", _flushed(2**-6)),
        ("f16 flushed", "w16a32", "f16", _flushed(2**-14)),
    ),
    *_faults("flushes-denormals code-value", ("half is zero", _FP4, "table", _flushed(1))),
    *_faults(
        "scale-value",
        ("scale unsigned", f"{_F16_SCALES} int4_mlx*", "scale", lambda value, **_: np.abs(value)),
        ("scale as bf16", _F16_SCALES, "scale", lambda _, bits, kind: minifloat(bits, 8, 7)),
        ("scale inverted", "fp8*row fp8*block nf4", "scale", lambda value, **_: 1 / value),
        ("scale as e5m2", "nvfp4", "scale", lambda _, bits, kind: minifloat(bits, 5, 2)),
    ),
    *_faults(
        "scale-value gain",
        ("exponent bias 128", "*mxfp?", "exponent", lambda exponent: exponent - 1),
        ("no tensor scale", "nvfp4", "tensor scale", lambda value, **_: 0 * value + 1),
    ),
    *_faults(
        "scale-index",
        ("next block's scale", _BLOCKS, "scale", _next(1)),
        ("first block's scale", _BLOCKS, "scale", lambda value, **_: 0 * value + value[:, :1]),
        ("next row's scale", f"{_BLOCKS} fp8*row", "scale", _next(0)),
        ("next block's header", _MINIMUMS, "scale and minimum", _both(_next(1))),
        ("next sub-block's scale", "gguf_q?_k", "sub-block scales", _next(2)),
        ("one scale for two", "gguf_q?_k", "sub-block scales", lambda s: s[..., ::2].repeat(2, -1)),
        ("next sub-block's fields", _SUB_MINIMUMS, "sub-block fields", _both(_next(2))),
    ),
    *_faults(
        "sub-block-scale",
        ("scales and minimums swapped", _SUB_MINIMUMS, "sub-block fields", _swapped),
        ("no top bits", _SIX_BITS, "six-bit tops", _both(_zero)),
        ("top bits swapped", _SIX_BITS, "six-bit tops", _swapped),
        ("top bits of the minimum", _SIX_BITS, "six-bit tops", lambda t, **_: (t[1], t[1])),
        ("top bits of own byte", _SIX_BITS, "six-bit tops", lambda _, third: (third >> 6,) * 2),
        ("low nibbles swapped", _SIX_BITS, "six-bit lows", _swapped),
        ("first four unmasked", _SIX_BITS, "six-bit firsts", lambda _, whole: whole),
        ("first four as nibbles", _SIX_BITS, "six-bit firsts", _both(lambda a: a & 15)),
        (
            "no second branch",
            _SIX_BITS,
            "six-bit fields",
            lambda _, packed: (packed[..., :8] & 63, packed[..., 4:] & 63),
        ),
        ("32 not taken off", "gguf_q3_k", "sub-block scales", lambda s: s + 32),
        ("unsigned sub-scales", "gguf_q6_k", "sub-block scales", lambda s: s % 256),
        ("q3 nibbles in pairs", "gguf_q3_k", "q3 low", lambda _, packed, j: _in_pairs(packed, j)),
        ("q3 without top bits", "gguf_q3_k", "q3 top", _zero),
    ),
    *_faults(
        "block-minimum",
        ("no minimum", _MINIMUMS, "minimum", _zero),
        ("minimum negated", _MINIMUMS, "minimum", lambda value, **_: -value),
        ("next block's minimum", _MINIMUMS, "minimum", _next(1)),
        ("d for dmin", _MINIMUMS, "scale and minimum", lambda pair: (pair[0], pair[0])),
        ("d and m swapped", _MINIMUMS, "scale and minimum", _swapped),
        ("offset scaled", "int4_mlx*", "scale and minimum", lambda p: (p[0], p[0] * p[1])),
        ("next sub-block's minimum", _SUB_MINIMUMS, "sub-block minimums", _next(2)),
        ("four-bit minimums", _SIX_BITS, "sub-block minimums", lambda m: m & 15),
    ),
    *_faults(
        "zero-point-correction",
        ("always 8", "int4_partial*", "zero points", lambda z, **_: 0 * z + 8),
        ("as in GPTQ", "int4_partial*", "zero points", lambda z, **_: z + 1),
        ("next zero point", "int4_partial*", "zero points", _next(1)),
        (
            "zero points' nibbles swapped",
            "int4_partial*",
            "zero points",
            lambda z, padded: padded[:, np.arange(z.shape[1]) ^ 1],
        ),
    ),
]


def _as_other_fp8(bits, layout):
    return minifloat(bits, *((5, 2) if layout == (4, 3) else (4, 3)))


def _in_pairs(packed, j):
    return packed[..., j // 2] >> 4 * (j % 2)
