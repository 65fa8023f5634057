"""Sums and maxima over axes, softmax, and the norms."""

import numpy as np


def maximum(k, x):
    """Over the last axis."""
    return k.step("candidates", x).max(-1)


def reduction(function):
    def reduce(k, x, axes, keepdim=False, dtype=None):
        axes = sorted(axis % x.ndim for axis in axes or range(x.ndim))
        moved = np.moveaxis(x, axes, range(-len(axes), 0))
        y = function(k, moved.reshape(*moved.shape[: -len(axes)], -1))
        return np.expand_dims(y, axes) if keepdim else y

    return reduce


def probabilities(k, x):
    """Softmax over the last axis."""
    exponentials = np.exp(x - k.step("shift", x.max(-1, keepdims=True), x=x))
    return exponentials / k.sum(exponentials)[..., None]


def softmax(k, x, axis, half_to_float):
    axis = k.step("axis", axis)
    return np.moveaxis(probabilities(k, np.moveaxis(x, axis, -1)), -1, axis)


def _norm(k, x, shape, weight, bias, eps, centred):
    rows = x.reshape(*x.shape[: -len(shape)], -1)
    mean = k.mean(rows)[..., None] if k.step("centred", centred) else np.float32(0)
    spread = rows - mean
    variance = k.sum(k.product(spread, spread))[..., None] / k.step("count", rows.shape[-1])
    variance = k.step("variance", variance, rows=rows, mean=mean)
    inverse = 1 / k.step("root", np.sqrt(variance + eps), variance=variance, eps=eps)
    weight = 1 if weight is None else k.step("norm weight", weight)
    bias = 0 if bias is None else k.step("bias", bias)
    y = k.multiply_add((spread * inverse).reshape(x.shape), weight, bias)
    kept = (*rows.shape[:-1], *[1] * len(shape))
    return y, np.broadcast_to(mean, inverse.shape).reshape(kept), inverse.reshape(kept)


def layer_norm(k, x, shape, weight, bias, eps):
    return _norm(k, x, shape, weight, bias, eps, centred=True)


def rms_norm(k, x, shape, weight, eps):
    eps = 2.0**-23 if eps is None else eps
    return _norm(k, x, shape, weight, None, eps, centred=False)[0]


OPS = {
    "aten.sum.dim_IntList": reduction(lambda k, x: k.sum(x)),
    "aten.mean.dim": reduction(lambda k, x: k.mean(x)),
    "aten.amax.default": reduction(maximum),
    "aten._softmax.default": softmax,
    "aten.native_layer_norm.default": layer_norm,
    "aten.rms_norm.default": rms_norm,
}
