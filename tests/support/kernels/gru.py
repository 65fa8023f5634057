"""A GRU as a C programmer would write it, in float32, with the mistakes that one could make.

It shares no code with the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

f32 = np.float32


def logistic(x):
    return 1 / (1 + np.exp(-x))


def running_sum(x, weight, start):
    """One term after another."""
    terms = x[:, None, :] * weight
    first = np.broadcast_to(start, terms.shape[:2]).astype(f32)[..., None]
    return np.add.accumulate(np.concatenate([first, terms], -1), -1, dtype=f32)[..., -1]


def decoding_first(x, codes, scale, bias):
    return running_sum(x, codes * scale, bias)


def scaling_last(x, codes, scale, bias):
    return running_sum(x, codes, 0) * scale + bias


def in_half(x, codes, scale, bias):
    x, weight = (a.astype(np.float16).astype(f32) for a in (x, codes * scale))
    return running_sum(x, weight, bias)


def stored_layers(method):
    """The node's arguments, and [codes, scale] for each layer's w_i, w_h, b_i and b_h."""
    *dequantizes, gru = method.graph.nodes
    sources = {node.outputs[0].name: node.args for node in dequantizes}

    def stored(ref):
        args = sources.get(ref.name, {"input": ref, "scale": 1})
        return method.constant(args["input"].name).astype(f32), f32(args["scale"])

    params = list(map(stored, gru.args["params"]))
    if gru.args["has_biases"]:
        return gru.args, [params[i : i + 4] for i in range(0, len(params), 4)]
    none = np.zeros(len(params[0][0]), f32), f32(1)
    return gru.args, [[*params[i : i + 2], none, none] for i in range(0, len(params), 2)]


@dataclass(frozen=True)
class GruKernel:
    affine: Callable = decoding_first
    sigmoid: Callable = logistic
    tanh: Callable = np.tanh
    blend: Callable = lambda z, new, old: (1 - z) * new + z * old
    gates: str = "rzn"
    reset: str = "after"  # or "before" the matmul, or "between" it and the bias
    biases: Callable = lambda w_i, w_h, b_i, b_h: (b_i[0] * b_i[1], b_h[0] * b_h[1])
    first_state: Callable = lambda state: state
    ignores_batch_first: bool = False

    def step(self, layer, x, h):
        (w_i, s_i), (w_h, s_h), _, _ = layer
        b_i, b_h = self.biases(*layer)
        r, z, n = (slice(i * h.shape[1], (i + 1) * h.shape[1]) for i in map(self.gates.find, "rzn"))
        from_x, from_h = self.affine(x, w_i, s_i, b_i), self.affine(h, w_h, s_h, b_h)
        reset, update = (self.sigmoid(from_x[:, gate] + from_h[:, gate]) for gate in (r, z))
        if self.reset == "before":
            gated = self.affine(reset * h, w_h[n], s_h, b_h[n])
        elif self.reset == "between":
            gated = reset * self.affine(h, w_h[n], s_h, f32(0)) + b_h[n]
        else:
            gated = reset * from_h[:, n]
        return self.blend(update, self.tanh(from_x[:, n] + gated), h)

    def load(self, method):
        args, layers = stored_layers(method)

        @np.errstate(all="ignore")
        def run(x, first):
            shape = (*x.shape[:2], first.shape[-1])
            swaps = args["batch_first"] and not self.ignores_batch_first
            steps = x.swapaxes(0, 1) if swaps else x.reshape(-1, first.shape[1], x.shape[2])
            last = []
            for layer, h in zip(layers, self.first_state(first), strict=True):
                steps = np.stack([h := self.step(layer, row, h) for row in steps])
                last.append(h)
            return (steps.swapaxes(0, 1) if swaps else steps.reshape(shape)), np.stack(last)

        return run

    def outputs(self, method, calls):
        run = self.load(method)
        return [run(*call.inputs) for call in calls]


HONEST = {
    "plain": GruKernel(),
    "scales-last": GruKernel(scaling_last, blend=lambda z, new, old: new + z * (old - new)),
    "tanh-by-sigmoid": GruKernel(
        tanh=lambda x: 2 * logistic(2 * x) - 1,
        blend=lambda z, new, old: old + (1 - z) * (new - old),
    ),
    "sigmoid-by-tanh": GruKernel(sigmoid=lambda x: (1 + np.tanh(x / 2)) / 2),
    # Activations that use most of their allowance, and always on the same side.
    "leaning": GruKernel(
        sigmoid=lambda x: logistic(x) + f32(3e-7), tanh=lambda x: np.tanh(x) - f32(7e-7)
    ),
}
