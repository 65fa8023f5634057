"""Honest and faulty linear kernels. Each is also an engine:

opgauge run --ops linear --engine tests.support.kernels.linear_tables:engine \\
    --engine-option name=swapped-nibbles
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tests.support.kernels.linear import (
    Array,
    Kernel,
    Operands,
    Step,
    clamp,
    f32,
    group_dots,
    grouped,
    plain_sum,
    through,
    token_range,
)

f16, bf16 = np.float16, ml_dtypes.bfloat16


def by_terms(reduce: Callable[[Array], Array]) -> Step:
    """A sum from a function of one row's [N, K] products."""
    return lambda o: np.stack([reduce(row * o.w) for row in o.x]) + o.bias


def running(terms: Array, dtype: Any = f32) -> Array:
    return np.cumsum(terms.astype(dtype), -1, dtype=dtype)[..., -1].astype(f32)


def in_lanes(terms: Array, lanes: int, dtype: Any = f32) -> Array:
    padded = np.pad(terms, [(0, 0), (0, -terms.shape[1] % lanes)])
    return running(running(grouped(padded, lanes).swapaxes(1, 2), dtype), dtype)


def fused_from_bias(o: Operands) -> Array:
    """One fused multiply-add for each term, from the last to the first."""
    total = np.broadcast_to(o.bias, (len(o.x), len(o.w)))
    for x, w in zip(o.x.T[::-1].astype(float), o.w.T[::-1].astype(float), strict=True):
        total = (x[:, None] * w + total).astype(f32)
    return total


def integer_groups(narrow: Step = lambda sums: sums) -> Step:
    def total(o: Operands) -> Array:
        if o.codes is None:
            return plain_sum(o)
        if o.q is None:
            return running(group_dots(o.x, o) * o.scales) + o.bias
        return running(narrow(group_dots(o.q - o.zp, o)) * o.scales) * o.s + o.bias

    return total


def late_zero_point(weight_sum: Step = lambda sums, o: running(sums * o.scales)) -> Step:
    """Sums raw codes, and takes zero point * sum of weights off first, as XNNPACK does."""

    def total(o: Operands) -> Array:
        if o.q is None:
            return plain_sum(o)
        start = -o.zp * weight_sum(grouped(o.codes, o.group).sum(-1), o)
        return running(np.dstack([start, group_dots(o.q, o) * o.scales])) * o.s + o.bias

    return total


def late_nibble_offset(o: Operands) -> Array:
    """Sums unsigned nibbles, and takes 8 * sum of activations off last, as ONNX Runtime does."""
    if o.codes is None:
        return plain_sum(o)
    offsets = 8 * grouped(o.x, o.group).sum(-1) @ o.scales.T
    return running(group_dots(o.x, replace(o, codes=o.codes + 8)) * o.scales) - offsets + o.bias


HONEST = {
    "blas": Kernel(),
    "float64": Kernel(total=lambda o: o.x.astype(float) @ o.w.T + o.bias, divides=True),
    "sequential": Kernel(total=by_terms(running), scale_of=lambda span: span * f32(1 / 255)),
    "worst-order": Kernel(total=by_terms(lambda terms: running(np.sort(terms)))),
    "eight-lanes": Kernel(total=by_terms(lambda t: in_lanes(t, 8)), round_activations=True),
    "fma-backwards": Kernel(total=fused_from_bias, round_weights=True),
    "integer-groups": Kernel(total=integer_groups()),
    "late-zero-point": Kernel(total=late_zero_point(), stored_scales=True),
    "zero-row-scale-1": Kernel(
        total=late_zero_point(), scale_of=lambda span: np.where(span > 0, span / f32(255), f32(1))
    ),
    "late-nibble-offset": Kernel(total=late_nibble_offset),
    "all-in-dtype": Kernel(True, False, True, round_weights=True, round_activations=True),
    "divides-in-dtype": Kernel(True, False, True, divides=True, total=integer_groups()),
    "scales-in-dtype": Kernel(native_scales=True, divides=True, round_weights=True),
    "stored-scales": Kernel(stored_scales=True, native_codes=True, round_activations=True),
}


def symmetric(block: int | None = None, top: int = 127) -> Step:
    def quantize(k: Kernel, x: Array, dtype: np.dtype) -> tuple[Array, Any, Array]:
        blocks = grouped(x, block if block and x.shape[1] % block == 0 else x.shape[1])
        s = np.maximum(np.abs(blocks).max(-1, keepdims=True) / f32(top), f32(1e-37))
        return np.clip(np.rint(blocks / s), -top, top), 0, s

    return quantize


def seven_bits(k: Kernel, x: Array, dtype: np.dtype) -> tuple[Array, Array, Array]:
    low, high = token_range(x)
    s = np.maximum((high - low) / f32(127), f32(1e-37))
    zp = -64 - np.rint(low / s)
    return np.clip(np.rint(x / s) + zp, -64, 63), zp, s


def drop_bits(x: Array, bits: int) -> Array:
    return (x.astype(f32).view(np.uint32) >> bits << bits).view(f32)


def cast_toward_zero(y: Array, dtype: np.dtype) -> Array:
    nearest = y.astype(dtype)
    bits = nearest.view(f"u{nearest.itemsize}")
    return (bits - (np.abs(nearest.astype(f32)) > np.abs(y))).astype(bits.dtype).view(dtype)


def f16_group_overflow(y: Array, o: Operands) -> Array:
    if o.codes is not None:
        y[np.isinf(group_dots(o.x, o).astype(f16)).any(-1)] = np.inf
    return y


def pmaddubsw(o: Operands) -> Array:
    if o.q is None:
        return plain_sum(o)
    pairs = (grouped((row + 128) * o.codes * 16, 2).sum(-1).clip(-32768, 32767) for row in o.q)
    sums = np.stack([grouped(p, o.group // 2).sum(-1) / 16 for p in pairs])
    sums -= (o.zp + 128)[..., None] * grouped(o.codes, o.group).sum(-1)
    return (sums * o.scales).sum(-1) * o.s + o.bias


def skip_k(count: Callable[[Operands], int]) -> Step:
    def total(o: Operands) -> Array:
        stop = o.x.shape[1] - count(o)
        return o.x[:, :stop] @ o.w[:, :stop].T + o.bias

    return total


def zero_past(axis: int, tile: int) -> Step:
    def finish(y: Array, o: Operands) -> Array:
        y.swapaxes(0, axis)[y.shape[axis] // tile * tile :] = 0
        return y

    return finish


def int32_bias(y: Array, o: Operands) -> Array:
    if o.q is None:
        return y
    step = o.s.astype(float) * o.scales[:, 0]
    return (o.x @ o.w.T + np.rint(o.bias / step).clip(-(2**31), 2**31 - 1) * step).astype(f32)


def seeded(y: Array) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(y.tobytes()))


def one_wrong(y: Array, o: Operands) -> Array:
    rng = seeded(y)
    y.flat[rng.integers(y.size)] += np.abs(y).max() * rng.uniform(0.05, 1)
    return y


def noise(size: float) -> Step:
    return lambda y, o: y * (1 + size * seeded(y).standard_normal(y.shape, f32))


def wrap8(values: Array) -> Array:
    return values.astype(np.int32).astype(np.int8).astype(f32)


class Fault(NamedTuple):
    causes: str  # the ids that should be named; none for a fault outside the table
    kernel: Kernel
    # In these dtypes it is no fault: an honest kernel may round to its own dtype.
    honest_in: tuple[str, ...] = ()


def fault(causes: str, *honest_in: str, **steps: Any) -> Fault:
    return Fault(causes, Kernel(**steps), honest_in)


def rounding(rule: Step) -> Step:
    return lambda t, zp: clamp(rule(t), zp)


def nibbles(low: Step, high: Step) -> Step:
    return lambda b: np.stack([low(b), high(b)], -1).astype(f32)


def bf16_scales(scales: Array) -> Array:
    return through(scales, bf16)


FAULTS = {
    "ties-away": fault("ties-away", encode=rounding(lambda t: np.trunc(t + np.copysign(0.5, t)))),
    "ties-up": fault("ties-up", encode=rounding(lambda t: np.floor(t + 0.5))),
    "truncated-codes": fault("truncates", encode=rounding(np.trunc)),
    "truncated-cast": fault("truncates", cast=cast_toward_zero),
    "floored-codes": fault("floors", encode=rounding(np.floor)),
    "bf16-reciprocal": fault("reciprocal", "bf16", inverse=lambda s: through(1 / s, bf16)),
    "zero-point-first": fault("zero-point-order", encode=lambda t, zp: clamp(np.rint(t + zp), 0)),
    "bf16-scales": fault("scales-bf16", weight_scales=bf16_scales),
    "f16-scales": fault("scales-f16", weight_scales=lambda s: through(s, f16)),
    "unquantized": fault("activations-unquantized", quantize=None),
    "symmetric": fault("activations-symmetric", quantize=symmetric()),
    "blocks-of-32": fault("activations-per-block", quantize=symmetric(32)),
    "seven-bit-activations": fault("activations-7-bit", quantize=seven_bits),
    "needless-quantization": fault("activations-quantized", always_quantize=True),
    "one-scale": fault("activations-per-tensor", extent=lambda x: token_range(x.reshape(1, -1))),
    "f16-operands": fault("narrow-operands", "f16", operand=lambda v: through(v, f16)),
    "bf16-operands": fault("narrow-operands", "bf16", operand=lambda v: through(v, bf16)),
    "tf32-operands": fault("narrow-operands", operand=lambda v: drop_bits(v, 13)),
    "f16-sums": fault("narrow-accumulator", total=by_terms(lambda t: running(t, f16))),
    "bf16-lanes": fault("narrow-accumulator", total=by_terms(lambda t: in_lanes(t, 16, bf16))),
    "f16-group-overflow": fault("f16-overflow", finish=f16_group_overflow),
    "f16-inverse-limit": fault("f16-overflow", inverse=lambda s: np.minimum(1 / s, 65504)),
    "codes-from-127": fault("range-127", encode=lambda t, zp: clamp(np.rint(t), zp).clip(-127)),
    "weights-from-7": fault("range-127", unpack=lambda b: Kernel.unpack(b).clip(-7)),
    "early-clamp": fault(
        "clamp-ignores-zero-point", encode=lambda t, zp: clamp(clamp(np.rint(t), 0), zp)
    ),
    "no-clamp": fault("wraps", encode=lambda t, zp: wrap8(np.rint(t) + zp)),
    "int8-difference": fault("wraps", center=lambda q, zp: wrap8(q - zp)),
    "pmaddubsw": fault("int16-saturation", total=pmaddubsw),
    "int16-groups": fault(
        "int16-saturation", total=integer_groups(lambda s: s.clip(-32768, 32767))
    ),
    "no-floor": fault("zero-range", floor=1e-60),
    "floor-1e-5": fault("scale-floor", floor=1e-5),
    "weight-floor": fault("scale-floor", weight_scales=lambda s: np.maximum(s, f32(1e-6))),
    "swapped-nibbles": fault("nibble-order", unpack=lambda b: Kernel.unpack(b)[..., ::-1]),
    "twos-complement": fault(
        "nibble-sign",
        unpack=nibbles(lambda b: (b << 4).view(np.int8) >> 4, lambda b: b.view(np.int8) >> 4),
    ),
    "previous-group": fault("scale-index", weight_scales=lambda s: np.roll(s, 1, axis=1)),
    "first-channel": fault("scale-index", weight_scales=lambda s: s[:1].repeat(len(s), 0)),
    "last-of-k": fault("tail", total=skip_k(lambda o: 1)),
    "odd-group": fault(
        "tail", total=skip_k(lambda o: o.x.shape[1] % (2 * o.group) * (o.codes is not None))
    ),
    "channel-tail": fault("tail", finish=zero_past(1, 4)),
    "row-tail": fault("tail", finish=zero_past(0, 4)),
    "no-correction": fault("zero-point-correction", center=lambda q, zp: q),
    "first-group-correction": fault(
        "zero-point-correction", total=late_zero_point(lambda sums, o: (sums * o.scales)[:, 0])
    ),
    "no-bias": fault("bias", total=lambda o: o.x @ o.w.T),
    "bias-times-0.97": fault("bias", total=lambda o: o.x @ o.w.T + f32(0.97) * o.bias),
    "int32-bias": fault("bias", finish=int32_bias),
    "swapped-batches": fault("layout", read=lambda x: x.swapaxes(0, 1) if x.ndim > 2 else x),
    "bf16-scales-and-symmetric": fault(
        "scales-bf16 activations-symmetric", weight_scales=bf16_scales, quantize=symmetric()
    ),
    "swapped-nibbles-and-no-bias": fault(
        "nibble-order bias",
        unpack=lambda b: Kernel.unpack(b)[..., ::-1],
        total=lambda o: o.x @ o.w.T,
    ),
    "gain": fault("gain", finish=lambda y, o: y * f32(1.01)),
    "offset": fault("offset", finish=lambda y, o: y + f32(0.02)),
    "reversed-channels": fault("misplaced", finish=lambda y, o: y[:, ::-1]),
    "all-zero": fault("unwritten", finish=lambda y, o: 0 * y),
    "all-nan": fault("unwritten", finish=lambda y, o: np.nan * y),
    # Outside the table.
    "hundred-levels": fault("", quantize=symmetric(top=50)),
    "relu": fault("", finish=lambda y, o: np.maximum(y, 0)),
    "reversed-groups": fault("", unpack=lambda b: Kernel.unpack(b[:, ::-1])),
    "bias-alone": fault("", total=lambda o: 0 * plain_sum(o) + o.bias),
    "one-wrong-element": fault("", finish=one_wrong),
    "faint-noise": fault("", finish=noise(1e-3)),
    "loud-noise": fault("", finish=noise(0.1)),
}
# Causes that describe some cases to the last bit, though the kernel was written for another.
LITERALLY_TRUE = {
    # All zero where there is no bias.
    "bias-alone": {"unwritten": "*"},
    # Reordered where the input is an identity matrix.
    "reversed-groups": {"misplaced": "*"},
    # A sum of one term is only rounded.
    "f16-sums": {"narrow-output": "k1_*"},
    "bf16-lanes": {"narrow-output": "k1_*"},
}


def true_causes(name: str, method: str) -> set[str]:
    literal = LITERALLY_TRUE.get(name, {})
    return {*FAULTS[name].causes.split(), *(c for c in literal if fnmatchcase(method, literal[c]))}


def engine(name: str) -> Kernel:
    return HONEST[name] if name in HONEST else FAULTS[name].kernel
