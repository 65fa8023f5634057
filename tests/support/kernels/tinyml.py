"""Softmax, pooling, ReLU6 and a linear on codes, as a microcontroller's library would have them.

It takes methods of one op between Q and DQ nodes, in int8 or int16, and shares no code with the
judge. A quirk makes it go wrong in one place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _rounded(total, count):
    """Halves go away from zero."""
    return np.sign(total) * ((np.abs(total) + count // 2) // count)


class TinyKernel:
    def __init__(self, quirk=None):
        self.quirk = quirk

    def load(self, method):
        nodes = method.graph.nodes
        (op,) = (node for node in nodes if node.op.startswith("aten."))
        given, *_, wanted = (node.args for node in nodes if ".quantize_per_tensor" in node.op)
        kernel = getattr(self, op.op.split(".")[1].strip("_").removesuffix("_with_indices"))
        self.method, self.shape = method, method.graph.specs[method.results[0]].shape
        self.given, self.wanted = given, wanted

        def run(x):
            codes = np.rint(x / np.float32(given["scale"])).astype(np.int64) + given["zero_point"]
            codes = kernel(codes.clip(given["quant_min"], given["quant_max"]), **op.args)
            if self.quirk != "does not saturate":
                codes = codes.clip(wanted["quant_min"], wanted["quant_max"])
            steps = (
                codes.astype(np.int64).astype(wanted["dtype"]).astype(int) - wanted["zero_point"]
            )
            return (steps * wanted["scale"]).astype(np.float32)

        return run

    def _codes(self, steps):
        cast = np.floor if self.quirk == "shifts without rounding" else np.rint
        return cast(steps) + self.wanted["zero_point"]

    def softmax(self, x, /, dim, **_):
        below = x.max(dim, keepdims=True) - x
        terms = np.rint(np.exp(-below * self.given["scale"]) * 2**30)
        return self._codes(terms / terms.sum(dim, keepdims=True) / self.wanted["scale"])

    def hardtanh(self, x, /, min_val, max_val, **_):
        zero = 0 if self.quirk == "clamps without the zero point" else self.given["zero_point"]
        return x.clip(*(zero + round(end / self.given["scale"]) for end in (min_val, max_val)))

    def _windows(self, x, fill, /, kernel_size, stride, padding, **_):
        """[..., rows, columns, taps, taps]. There is no dilation, and ceil_mode adds `fill`."""
        down, across = stride = stride or kernel_size
        edges = [(0, 0)] * (x.ndim - 2) + [
            (n, n + more) for n, more in zip(padding, stride, strict=True)
        ]
        every = sliding_window_view(np.pad(x, edges, constant_values=fill), kernel_size, (-2, -1))
        rows, columns = self.shape[-2:]
        return every[..., : rows * down : down, : columns * across : across, :, :]

    def max_pool2d(self, x, /, **window):
        fill = 0 if self.quirk == "pads with code 0" else self.given["quant_min"]
        largest = self._windows(x, fill, **window).max((-2, -1))
        return np.maximum(largest, 0) if self.quirk == "starts at code 0" else largest

    def avg_pool2d(self, x, /, count_include_pad, **window):
        zero = self.given["zero_point"]
        fill = 0 if self.quirk == "pads with code 0" else zero * count_include_pad
        counted = count_include_pad or self.quirk == "divides by the kernel"
        fill = zero if self.quirk == "divides by the kernel" else fill
        total = self._windows(x, fill, **window).sum((-2, -1))
        count = self._windows(np.ones_like(x), int(counted), **window).sum((-2, -1))
        return total // count if self.quirk == "shifts without rounding" else _rounded(total, count)

    def linear(self, x, /, weight, bias, **_):
        def stored(value, key):
            (node,) = (n for n in self.method.graph.nodes if n.outputs[0].name == value.name)
            return self.method.constant(node.args[key].name)

        total = (x - self.given["zero_point"]) @ stored(weight, "input").astype(np.int64).T
        total = total.astype(np.int32) if self.quirk == "sums in int32" else total
        total = total + (0 if bias is None else stored(bias, "input").astype(np.int64))
        factors = (
            stored(weight, "scales").astype(float) * self.given["scale"] / self.wanted["scale"]
        )
        if self.quirk == "has a multiplier of 15 bits":
            fractions, powers = np.frexp(factors)
            factors = np.ldexp(np.rint(fractions * 2**15).clip(0, 2**15 - 1), powers - 15)
        return self._codes(total * factors)
