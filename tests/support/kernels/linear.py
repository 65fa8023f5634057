"""A linear kernel in float32 NumPy, in steps that honest and faulty kernels can replace.

It shares no code with opgauge's reference or its causes: it unpacks the stored bytes itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from opgauge.package import Method

Array = np.ndarray
Step = Callable[..., Any]
f32 = np.float32
# The schemes that it is tried on. ExecuTorch's `to_native` accepts each of them too.
SCHEMES = ["float", "int4wo_g32", "int4wo_g128", "8da4w_g32", "8da4w_g128"]


@dataclass
class Operands:
    """One call's data, filled in as the kernel goes."""

    dtype: np.dtype
    dynamic: bool
    group: int  # K, for a float weight
    codes: Array | None  # [N, K]
    scales: Array | None  # [N, groups]
    w: Array
    bias: Array
    x: Array = None  # [M, K], dequantized if it was quantized
    q: Array = None
    zp: Array = None
    s: Array = None


def through(x: Array, dtype: Any) -> Array:
    return np.asarray(x).astype(dtype).astype(f32)


def grouped(matrix: Array, size: int) -> Array:
    return matrix.reshape(len(matrix), -1, size)


def group_dots(x: Array, o: Operands) -> Array:
    """[M, N, groups] sums of x * code. For integers up to 255 these are exact."""
    blocks = grouped(x, o.group).transpose(1, 0, 2) @ grouped(o.codes, o.group).transpose(1, 2, 0)
    return blocks.transpose(1, 2, 0)


def plain_sum(o: Operands) -> Array:
    return o.x @ o.w.T + o.bias


def clamp(t: Array, zp: Array) -> Array:
    return np.clip(t + zp, -128, 127)


def token_range(x: Array) -> tuple[Array, Array]:
    return np.minimum(x.min(-1, keepdims=True), 0), np.maximum(x.max(-1, keepdims=True), 0)


def asymmetric(k: "Kernel", x: Array, dtype: np.dtype) -> tuple[Array, Array, Array]:
    """Codes, zero points and scales."""
    work = dtype if k.native_scales else f32
    low, high = k.extent(x)
    s = through(k.scale_of(through(high - low, work)), work)
    s = np.maximum(s, f32(k.floor or ml_dtypes.finfo(dtype).smallest_normal))
    zp = np.clip(-128 - np.rint(through(low / s, work)), -128, 127)
    s = through(s, dtype) if k.stored_scales else s
    work = dtype if k.native_codes else f32
    t = through(x / s if k.divides else x * through(k.inverse(s), work), work)
    return k.encode(t, zp), zp, s


@dataclass(frozen=True)
class Kernel:
    # Honest choices.
    native_scales: bool = False
    stored_scales: bool = False
    native_codes: bool = False
    divides: bool = False
    round_weights: bool = False
    round_activations: bool = False
    scale_of: Step = lambda span: span / f32(255)
    total: Step = plain_sum
    # Places for faults.
    unpack: Step = lambda b: np.stack([b & 15, b >> 4], -1).astype(f32) - 8
    weight_scales: Step = lambda scales: scales
    read: Step = lambda x: x
    quantize: Step | None = asymmetric
    always_quantize: bool = False
    extent: Step = token_range
    floor: float | None = None
    inverse: Step = lambda s: 1 / s
    encode: Step = lambda t, zp: clamp(np.rint(t), zp)
    center: Step = lambda q, zp: q - zp
    operand: Step = lambda values: values
    finish: Step = lambda y, o: y
    cast: Step = lambda y, dtype: y.astype(dtype)

    def load(self, method: Method) -> Callable[[Array], Array]:
        linear = method.graph.nodes[-1]
        weight, bias = (
            method.constants.get(getattr(linear.args[key], "name", ""))
            for key in ("weight", "bias")
        )
        n, k = weight.spec.shape
        dtype = method.graph.specs[method.graph.inputs[0]].dtype
        group, codes, scales = k, None, None
        if quant := weight.spec.quant:
            group, codes = quant.group_size, self.unpack(method.data[weight.key]).reshape(n, k)
            scales = self.weight_scales(method.data[quant.scale_key].astype(f32))
            w = (grouped(codes, group) * scales[..., None]).reshape(n, k)
            w = through(w, dtype) if self.round_weights else w
        else:
            w = method.data[weight.key].astype(f32)
        w = self.operand(w)
        bias = method.data[bias.key].astype(f32) if bias else np.zeros(n, f32)
        dynamic = len(method.graph.nodes) > 1

        @np.errstate(all="ignore")
        def call(x: Array) -> Array:
            o = Operands(dtype, dynamic, group, codes, scales, w, bias)
            o.x = self.read(x).astype(f32).reshape(-1, k)
            if self.quantize and (dynamic or self.always_quantize):
                o.q, o.zp, o.s = self.quantize(self, o.x, dtype)
                o.x = (self.center(o.q, o.zp) * o.s).reshape(-1, k)
                o.x = through(o.x, dtype) if self.round_activations else o.x
            o.x = self.operand(o.x)
            y = self.finish(np.array(self.total(o)), o)
            return self.cast(y, dtype).reshape(*x.shape[:-1], n)

        return call
