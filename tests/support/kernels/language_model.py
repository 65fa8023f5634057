"""Float32 NumPy kernels whose steps can be swapped. They share no code with the reference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray
f32 = np.float32
LOG2E = f32(1.4426950408889634)


def same(x: Any, *context: Any) -> Any:
    return x


def pairwise(terms: Array) -> Array:
    return terms.sum(-1, keepdims=True, dtype=f32)


def in_order(terms: Array, dtype: Any = f32) -> Array:
    return np.cumsum(terms.astype(dtype), -1, dtype=dtype)[..., -1:].astype(f32)


def in_lanes(terms: Array) -> Array:
    padded = np.pad(terms, [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % 8)])
    return in_order(in_order(padded.reshape(*terms.shape[:-1], -1, 8).swapaxes(-1, -2))[..., 0])


def row_max(x: Array) -> Array:
    return x.max(-1, keepdims=True)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """`rounds` names the steps whose results are kept in `narrow`, or else in the dtype."""

    rounds: tuple[str, ...] = ()
    narrow: Any = None
    finish: Callable[..., Array] = same  # takes the result in float32

    def load(self, method: Any) -> Callable[..., Array]:
        node = method.graph.nodes[-1]
        dtype = method.graph.specs[method.results[0]].dtype

        def keep(step: str, x: Array) -> Array:
            return x.astype(self.narrow or dtype).astype(f32) if step in self.rounds else x

        def constant(key: str, of: Any = node) -> Any:
            value = of.args.get(key) and method.constant(of.args[key].name)
            return value.astype(f32) if isinstance(value, Array) else value

        @np.errstate(all="ignore")
        def run(*inputs: Array) -> Array:
            wide = [x if x.dtype.kind in "bi" else keep("input", x.astype(f32)) for x in inputs]
            y = self.compute(*wide, nodes=method.graph.nodes, constant=constant, keep=keep)
            assert y.dtype == f32
            return self.finish(np.array(y)).astype(dtype)

        return run

    def compute(self, *inputs: Array, nodes: Any, constant: Any, keep: Any) -> Array:
        raise NotImplementedError


def welford(x: Array) -> tuple[Array, Array]:
    mean, squares = np.zeros((2, len(x)), f32)
    for count, column in enumerate(x.T, 1):
        delta = column - mean
        mean = mean + delta / f32(count)
        squares = squares + delta * (column - mean)
    return mean[:, None], squares[:, None]


@dataclass(frozen=True, kw_only=True)
class Norm(Kernel):
    total: Callable[[Array], Array] = pairwise
    moments: str = "two-pass"
    centered: Callable[[bool], bool] = same
    count: Callable[[int], int] = same
    root: Callable[[Array, Any], Array] = lambda variance, eps: np.sqrt(variance + eps)
    weight: Callable[[Array], Array] = same
    bias: Callable[[Array], Array] = same
    row: Callable[[list[int]], list[int]] = same
    folded: bool = False

    def compute(self, x: Array, *, nodes: Any, constant: Any, keep: Any) -> Array:
        args = nodes[-1].args
        rows = x.reshape(-1, np.prod(self.row(args["normalized_shape"])))
        n, centered = rows.shape[1], self.centered("layer_norm" in nodes[-1].op)
        mean = keep("mean", self.total(rows) / f32(n)) if centered else f32(0)
        if centered and self.moments == "welford":
            mean, squares = welford(rows)
        elif self.moments == "one-pass":
            squares = np.maximum(self.total(rows * rows) - f32(n) * (mean * mean), 0)
        else:
            squares = self.total(keep("squares", np.square(keep("deviations", rows - mean))))
        variance = keep("variance", squares / f32(self.count(n)))
        factor = keep("factor", 1 / self.root(variance, f32(args["eps"])))
        y = (
            rows * factor - mean * factor
            if self.folded
            else keep("deviations", rows - mean) * factor
        )
        y = keep("normalized", y).reshape(x.shape)
        if args["weight"]:
            y = keep("weighted", y * self.weight(constant("weight")))
        return y + self.bias(constant("bias")) if args.get("bias") else y


@dataclass(frozen=True, kw_only=True)
class Softmax(Kernel):
    total: Callable[[Array], Array] = pairwise
    top: Callable[[Array], Any] = row_max
    exp: Callable[[Array, Array], Array] = lambda x, top: np.exp(x - top)
    axis: Callable[[int], int] = same
    block: int | None = None  # of an online pass for the maximum and the sum
    guarded: bool = True  # against a maximum that is still -inf

    def compute(self, x: Array, *, nodes: Any, constant: Any, keep: Any) -> Array:
        axis = self.axis(nodes[-1].args["dim"])
        rows = np.moveaxis(x, axis, -1)
        if self.block:
            top, total, _ = self.online(rows, None, keep)
        else:
            top = self.top(rows)
            total = keep("sum", self.total(keep("exponentials", self.exp(rows, top))))
        numerators = keep("numerators", keep("exponentials", self.exp(rows, top)))
        return np.moveaxis(numerators * (1 / total), -1, axis)

    def online(self, x: Array, values: Array | None, keep: Any) -> tuple[Array, Array, Any]:
        """The maximum, the sum of exponentials and their product with `values`, in one pass."""
        highest, total, weighted = f32(-np.inf), f32(0), f32(0)
        block = max(self.block, x.shape[-1] // 1000)
        for start in range(0, x.shape[-1], block):
            part = x[..., start : start + block]
            before, highest = highest, np.maximum(highest, row_max(part))
            top = np.where(np.isneginf(highest) & self.guarded, f32(0), highest)
            rescale, e = np.exp(before - top), self.exp(part, top)
            total = total * rescale + self.total(e)
            if values is not None:
                products = keep("exponentials", e) @ values[..., start : start + block, :]
                weighted = weighted * rescale + products
        return top, total, weighted


@dataclass(frozen=True, kw_only=True)
class Attention(Softmax):
    scale: Callable[[float, int], float] = same  # takes the right one, and the size of a head
    shared: Callable[[Array, int], Array] = lambda kv, group: kv.repeat(group, 1)
    diagonal: Callable[[int, int], int] = lambda queries, keys: 0
    mask: Callable[[Array], Array] = same
    hidden: float = -np.inf
    keys: Callable[[int], int] = same
    empty: float = 0.0
    scale_first: bool = False

    def compute(self, *inputs: Array, nodes: Any, constant: Any, keep: Any) -> Array:
        (q, k, v, *masks), args = inputs, nodes[-1].args
        k, v = (self.shared(keep("cache", x), q.shape[1] // x.shape[1]) for x in (k, v))
        size, width = (q.shape[2], k.shape[2]), q.shape[3]
        scale = f32(self.scale(args["scale"] or width**-0.5, width))
        if self.scale_first:
            scores = keep("scaled queries", q * scale) @ k.swapaxes(2, 3)
        else:
            scores = keep("scores", keep("products", q @ k.swapaxes(2, 3)) * scale)
        masks = list(map(self.mask, masks))
        if args["is_causal"]:
            masks = [np.arange(size[1]) <= np.arange(size[0])[:, None] + self.diagonal(*size)]
        for mask in masks:
            added = np.where(mask, f32(0), f32(self.hidden)) if mask.dtype == bool else mask
            scores = keep("scores", scores + added)
        scores, v = scores[..., : self.keys(size[1])], v[:, :, : self.keys(size[1])]
        if self.block:
            _, total, weighted = self.online(scores, v, keep)
            y = weighted / total
        else:
            e = keep("exponentials", self.exp(scores, self.top(scores)))
            y = keep("probabilities", e / self.total(e)) @ v
        unseen = np.isneginf(scores).all(-1, keepdims=True) & self.guarded
        return np.where(unseen, f32(self.empty), y)


@dataclass(frozen=True, kw_only=True)
class Embedding(Kernel):
    index: Callable[..., Array] = same  # takes the indices, and the number of rows
    nibbles: Callable[[Array], tuple[Array, Array]] = lambda byte: (byte & 15, byte >> 4)
    codes: Callable[[Array], Array] = same  # signed
    scales: Callable[[Array], Array] = same
    folded: bool = False  # scales the unsigned code and its offset apart
    zero_padding: bool = False

    def compute(self, indices: Array, *, nodes: Any, constant: Any, keep: Any) -> Array:
        table = self.table(nodes, constant)
        y = keep("table", table)[self.index(indices, len(table))]
        y[(indices == nodes[-1].args["padding_idx"]) & self.zero_padding] = 0
        return y

    def table(self, nodes: Any, constant: Any) -> Array:
        if len(nodes) == 2:  # int8, under a dequantize node
            codes, scales, offset = constant("input", nodes[0]), constant("scale", nodes[0]), 128
        elif isinstance(weight := constant("weight"), Array):
            return weight
        else:
            stored = np.stack(self.nibbles(weight.packed), -1).reshape(weight.shape)
            codes, scales, offset = stored.astype(f32) - 8, weight.scales.astype(f32), 8
        codes, scales = self.codes(codes).astype(f32), self.scales(scales)
        scales = scales.repeat(codes.shape[1] // scales.shape[1], 1)
        return (codes + offset) * scales - offset * scales if self.folded else codes * scales
