"""Each decoder takes `step`, the stored bytes, N and K, and gives `Parts`.

`step(name, value, **context)` gives the value back, unless a fault has taken over that step.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

IQ4_NL = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
NF4 = np.array(
    [
        *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
    ],
    np.float32,
)


class Parts(NamedTuple):
    """A weight is scale * code + offset. All three are float32 [N, K]."""

    codes: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray

    def values(self):
        return self.codes * self.scales + self.offsets


def minifloat(bits, exponent_bits, fraction_bits, bias=None, denormals=True):
    """Without infinities or NaN, which no recorded weight has."""
    bias = 2 ** (exponent_bits - 1) - 1 if bias is None else bias
    exponent = bits >> fraction_bits & 2**exponent_bits - 1
    fraction = (bits & 2**fraction_bits - 1) / 2**fraction_bits
    normal = (1 + fraction) * 2.0 ** (exponent - bias)
    size = np.where((exponent == 0) & denormals, fraction * 2.0 ** (1 - bias), normal)
    return np.where(bits >> exponent_bits + fraction_bits & 1, -size, size)


def int8(byte):
    return byte - 256 * (byte > 127)


def _word(blocks, at, size):
    return sum(blocks[..., at + i : at + i + 1] << 8 * i for i in range(size))


def _float(step, name, blocks, at=0, kind="f16"):
    bits = _word(blocks, at, 4 if kind == "f32" else 2)
    value = minifloat(bits, *{"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23)}[kind])
    return step(name, value, bits=bits, kind=kind)


def _nibbles(step, packed, run, high_first=False):
    """`run` low nibbles, and then the high nibbles of the same bytes."""
    run = step("nibble run", run, size=packed.shape[-1])
    runs = packed.reshape(*packed.shape[:-1], -1, 1, run)
    halves = [runs >> 4, runs & 15] if high_first else [runs & 15, runs >> 4]
    return np.concatenate(step("nibble halves", halves), -2).reshape(*packed.shape[:-1], -1)


def _two_bits(step, name, packed):
    i = np.arange(256)
    byte, shift = step(name, (32 * (i // 128) + i % 32, 2 * (i // 32 % 4)), i=i, width=2)
    return packed[..., byte] >> shift & 3


def _one_bit(step, packed):
    i = np.arange(8 * packed.shape[-1])
    places = (i % 32, i // 32) if len(i) == 256 else (i // 8, i % 8)
    byte, shift = step("high places", places, i=i, width=1)
    return step("high bits", packed[..., byte] >> shift & 1)


def _parts(n, k, codes, scales, offsets=0.0):
    """The last axes of all three share out the same weights."""

    def spread(a):
        a = np.asarray(a, np.float32)
        a = a.repeat(codes.shape[-1] // a.shape[-1], -1) if a.ndim else a
        return np.broadcast_to(a, codes.shape).reshape(n, -1)[:, :k]

    return Parts(spread(codes), spread(scales), spread(offsets))


def _centered(step, stored, zero, bits):
    return step("code", stored - zero, stored=stored, zero=zero, bits=bits)


def _legacy(bits, has_minimum, step, raw, n, k):
    """Q4_0, Q4_1, Q5_0 and Q5_1."""
    b, at = raw.reshape(n, k // 32, -1), 2 + 2 * has_minimum
    q = _nibbles(step, b[..., -16:], 16)
    q = q + 16 * _one_bit(step, b[..., at : at + 4]) if bits == 5 else q
    d, m = _float(step, "scale", b), _float(step, "minimum", b, 2) if has_minimum else 0.0
    d, m = step("scale and minimum", (d, m)) if has_minimum else (d, m)
    return _parts(n, k, _centered(step, q, 0 if has_minimum else 2 ** (bits - 1), bits), d, m)


def q8_0(step, raw, n, k):
    b = raw.reshape(n, -1, 34)
    return _parts(n, k, step("int8", int8(b[..., 2:])), _float(step, "scale", b))


def _looked_up(step, table, index):
    return step("table", table[index], index=index)


def iq4_nl(step, raw, n, k):
    b = raw.reshape(n, -1, 18)
    codes = _looked_up(step, IQ4_NL, _nibbles(step, b[..., 2:], 16))
    return _parts(n, k, codes, _float(step, "scale", b))


def _power_of_two(step, byte):
    return step("scale", 2.0 ** step("exponent", byte - 127), bits=byte, kind="e8m0")


def gguf_mxfp4(step, raw, n, k):
    b = raw.reshape(n, -1, 17)
    codes = _looked_up(step, E2M1, _nibbles(step, b[..., 1:], 16))
    return _parts(n, k, codes, _power_of_two(step, b[..., :1]))


def _with_minimums(step, n, k, b, at, q, bits, s, m):
    d, dmin = _float(step, "scale", b, at), _float(step, "minimum", b, at + 2)
    d, dmin = step("scale and minimum", (d, dmin))
    s, m = step("sub-block fields", (step("sub-block scales", s), step("sub-block minimums", m)))
    return _parts(n, k, _centered(step, q, 0, bits), d * s, -dmin * m)


def q2_k(step, raw, n, k):
    b = raw.reshape(n, -1, 84)
    q = _two_bits(step, "low places", b[..., 16:80])
    return _with_minimums(step, n, k, b, 80, q, 2, b[..., :16] & 15, b[..., :16] >> 4)


def q3_k(step, raw, n, k):
    b, j = raw.reshape(n, -1, 110), np.arange(16)
    q = _two_bits(step, "low places", b[..., 32:96]) + 4 * _one_bit(step, b[..., :32])
    low = step("q3 low", b[..., 96 + j % 8] >> 4 * (j // 8), packed=b[..., 96:108], j=j) & 15
    top = step("q3 top", b[..., 104 + j % 4] >> 2 * (j // 4), packed=b[..., 96:108], j=j) & 3
    s = step("sub-block scales", low + 16 * top - 32)
    return _parts(n, k, _centered(step, q, 4, 3), _float(step, "scale", b, 108) * s)


def _k_quant(bits, step, raw, n, k):
    """Q4_K and Q5_K."""
    b = raw.reshape(n, k // 256, -1)
    first, second, third = b[..., 4:8], b[..., 8:12], b[..., 12:16]
    tops = step("six-bit tops", (first >> 6, second >> 6), third=third)
    lows = step("six-bit lows", (third & 15, third >> 4))
    firsts = step("six-bit firsts", (first & 63, second & 63), whole=(first, second))
    s, m = (np.concatenate([firsts[i], lows[i] + 16 * tops[i]], -1) for i in range(2))
    s, m = step("six-bit fields", (s, m), packed=b[..., 4:16])
    q = _nibbles(step, b[..., -128:], 32)
    q = q + 16 * _one_bit(step, b[..., 16:48]) if bits == 5 else q
    return _with_minimums(step, n, k, b, 0, q, bits, s, m)


def q6_k(step, raw, n, k):
    b = raw.reshape(n, -1, 210)
    high = step("high bits", _two_bits(step, "high places", b[..., 128:192]))
    q, s = _nibbles(step, b[..., :128], 64) + 16 * high, int8(b[..., 192:208])
    d = _float(step, "scale", b, 208)
    return _parts(n, k, _centered(step, q, 32, 6), d * step("sub-block scales", s))


def _planes(raw, *shapes):
    """Each starts at a multiple of 16 bytes."""
    raw, at = raw.ravel(), 0
    for shape in shapes:
        size = int(np.prod(shape))
        yield raw[at : at + size].reshape(shape)
        at += -(-size // 16) * 16


def mlx(kind, step, raw, n, k):
    floats = n, k // 64, 4 if kind == "f32" else 2
    packed, scales, biases = _planes(raw, (n, k // 64, 32), floats, floats)
    s, b = _float(step, "scale", scales, 0, kind), _float(step, "minimum", biases, 0, kind)
    codes = _centered(step, _nibbles(step, packed, 1), 0, 4)
    return _parts(n, k, codes, *step("scale and minimum", (s, b)))


def nbits(kind, step, raw, n, k):
    groups = -(-k // 32)
    shapes = (n, groups, 16), (n, groups, 4 if kind == "f32" else 2), (n, -(-groups // 2))
    packed, scales, zeros = _planes(raw, *shapes)
    padded = np.stack([zeros & 15, zeros >> 4], -1).reshape(n, -1)
    zeros = step("zero points", padded[:, :groups], padded=padded)
    codes = _centered(step, _nibbles(step, packed, 1), 0, 4) - zeros[..., None]
    return _parts(n, k, codes, _float(step, "scale", scales, 0, kind))


def nf4(step, raw, n, k):
    packed, scales = _planes(raw, (n, k // 64, 32), (n, k // 64, 4))
    codes = _looked_up(step, NF4, _nibbles(step, packed, 1, high_first=True))
    return _parts(n, k, codes, _float(step, "scale", scales, 0, "f32"))


def _fp8(step, bits, layout):
    return step("fp8", minifloat(bits, *layout), bits=bits, layout=layout)


def fp8(layout, extent, step, raw, n, k):
    tall, wide = {"tensor": (n, k), "row": (1, k), "block": (128, 128)}[extent]
    codes, scales = _planes(raw, (n, k), (-(-n // tall), -(-k // wide), 4))
    scales = _float(step, "scale", scales, 0, "f32")[..., 0]
    scales = scales[np.arange(n)[:, None] // tall, np.arange(k) // wide]
    return _parts(n, k, _fp8(step, codes, layout), scales)


def mxfp8(step, raw, n, k):
    codes, scales = _planes(raw, (n, k // 32, 32), (n, k // 32, 1))
    return _parts(n, k, _fp8(step, codes, (4, 3)), _power_of_two(step, scales))


def mxfp4(step, raw, n, k):
    packed, scales = _planes(raw, (n, k // 32, 16), (n, k // 32, 1))
    codes = _looked_up(step, E2M1, _nibbles(step, packed, 1))
    return _parts(n, k, codes, _power_of_two(step, scales))


def nvfp4(step, raw, n, k):
    packed, scales, whole = _planes(raw, (n, k // 16, 8), (n, k // 16, 1), (1, 1, 4))
    scales = step("scale", minifloat(scales, 4, 3), bits=scales, kind="e4m3")
    scales = scales * _float(step, "tensor scale", whole, 0, "f32")
    return _parts(n, k, _looked_up(step, E2M1, _nibbles(step, packed, 1)), scales)


def f16(step, raw, n, k):
    return _parts(n, k, _float(step, "f16", raw.reshape(n, k, 2)), 1.0)


DECODERS = {
    **{f"gguf:q{b}_{m}": partial(_legacy, b, m) for b in (4, 5) for m in (0, 1)},
    **{f"gguf:q{bits}_k": partial(_k_quant, bits) for bits in (4, 5)},
    **{f"gguf:{decoder.__name__}": decoder for decoder in (q8_0, iq4_nl, q2_k, q3_k, q6_k)},
    "gguf:mxfp4": gguf_mxfp4,
    **{f"opgauge:mlx_int4_g64_{kind}": partial(mlx, kind) for kind in ("f32", "f16", "bf16")},
    **{f"opgauge:nbits_int4_g32_{kind}": partial(nbits, kind) for kind in ("f32", "f16", "bf16")},
    **{
        f"opgauge:fp8_e{e}m{7 - e}_{extent}": partial(fp8, (e, 7 - e), extent)
        for e in (4, 5)
        for extent in ("tensor", "row", "block")
    },
    **{f"opgauge:{decoder.__name__}": decoder for decoder in (nf4, mxfp8, mxfp4, nvfp4, f16)},
}


def unpacked(method, name, step=lambda name, value, **context: value):
    """The `Parts` of a constant, or None if no codec has packed it."""
    constant = method.constants[name]
    if (codec := getattr(constant.spec.quant, "name", None)) is None:
        return None
    with np.errstate(all="ignore"):
        raw = method.data[constant.key].astype(np.int64)
        return DECODERS[codec](step, raw, *constant.spec.shape)
