"""The quantized products of ggml's GPU back ends in NumPy, block by block as their kernels go.

They are written from a reading of ggml 0.15.3, and share no code with the reference.
"""

import numpy as np

from opgauge.engines import layer

f32 = np.float32
OFFSETS = {"q4_0": 8, "q5_0": 16}  # what is added to a code to store it


def half(x):
    return x.astype(np.float16).astype(f32)


def blocks(x, size):
    return x.reshape(len(x), -1, size)


def by_integers(x, weight, offset=0, *, size=32, scale=half, sums=None, product=f32, pair=f32):
    """`pair` rounds a group's scale and its minimum, and `product` what comes of each."""
    group = weight.group_size
    d = np.abs(blocks(x, size)).max(-1, keepdims=True) / f32(127)
    steps = np.divide(blocks(x, size), d, out=np.zeros_like(blocks(x, size)), where=d > 0)
    codes = blocks(np.trunc(steps + np.copysign(f32(0.5), steps)), group)
    d = d[..., 0].repeat(size // group, -1)
    exact = scale(d) * codes.sum(-1)
    stored = {"codes": half(d * codes.sum(-1)), "inputs": half(blocks(x, group).sum(-1))}
    stored["most inputs"] = np.where(np.arange(d.shape[1]) % 8 < 6, stored["inputs"], exact)
    scales, _, minimums = weight.groups(dtype=f32)
    scales = pair(scales)
    added = -offset * scales if minimums is None else pair(minimums)
    integers = np.einsum("mgk,ngk->mng", codes, blocks(weight.codes() + offset, group))
    both = product(scale(d)[:, None] * scales) * integers
    return (both + product(stored.get(sums, exact)[:, None] * added)).sum(-1)


def cuda(kind, x, weight):
    if len(x) <= 8 and kind in ("q4_1", "q5_1"):
        return by_integers(x, weight, sums="inputs", product=half)
    if len(x) <= 8:
        return by_integers(x, weight, OFFSETS.get(kind, 0), sums=kind in OFFSETS and "inputs")
    if kind == "q2_k":
        return by_integers(x, weight, size=64, sums="most inputs", pair=half)
    if kind in ("q4_1", "q5_1", "q4_k", "q5_k"):
        return by_integers(x, weight, sums="inputs", pair=half)
    return by_integers(x, weight, scale=half if kind == "q4_0" else f32)


def metal(kind, x, weight):
    narrow = half if len(x) > 8 and x.shape[1] >= 64 else f32
    return narrow(x) @ narrow(weight.decode(f32)).T


def vulkan_int8(kind, x, weight):
    has_sums = kind in ("q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k")
    pair = half if len(x) > 8 and kind != "q2_k" else f32
    return by_integers(x, weight, OFFSETS.get(kind, 0), sums=has_sums and "codes", pair=pair)


def vulkan(kind, x, weight):
    if len(x) <= 8:
        return vulkan_int8(kind, x, weight)
    parts = np.einsum("mgk,ngk->gmn", blocks(half(x), 16), blocks(half(weight.decode(f32)), 16))
    total = np.zeros_like(parts[0])
    for part in parts:
        total = half(total + part)
    return total


BACK_ENDS = {
    "ggml-cuda": cuda,
    "ggml-metal": metal,
    "ggml-vulkan": vulkan,
    "ggml-vulkan-int8": vulkan_int8,
}


class Simulated:
    def __init__(self, name, fault=lambda y: y):
        self.product, self.fault = BACK_ENDS[name], fault

    def load(self, method):
        found = layer(method, schemes=["gguf_*"])
        kind = found.weight.codec.removeprefix("gguf:")

        def kernel(x):
            y = self.product(kind, x.reshape(-1, x.shape[-1]).astype(f32), found.weight)
            y = self.fault(y) + (0 if found.bias is None else found.bias.astype(f32))
            return y.reshape(*x.shape[:-1], -1).astype(x.dtype)

        return kernel
