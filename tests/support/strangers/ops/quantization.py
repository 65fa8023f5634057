"""Choosing scales, quantizing and decoding, with the roundings that PyTorch makes."""

import numpy as np

from tests.support.strangers.formats import smallest_normal, through, widen

SCALE_FLOOR = 2.0**-23


def _in_groups(x, size):
    return x.reshape(*x.shape[:-1], -1, size)


def _weight(k, codes, scales, zero_points):
    """From [..., groups, group size] and [..., groups, 1]."""
    return k.decode(codes, k.step("weight scales", scales), zero_points)


def unpack(k, weight):
    codes = weight.codes()
    if weight.bits == 4:
        nibbles = k.step("nibbles", codes - weight.quant_min)
        codes = k.step("nibble value", nibbles + weight.quant_min, nibbles=nibbles)
    zero_points = 0 if weight.zero_points is None else weight.zero_points[..., None]
    scales = widen(weight.scales)[..., None]
    decoded = _weight(k, _in_groups(codes, weight.group_size), scales, zero_points)
    return k.stored(decoded.reshape(weight.shape))


def dequantize_per_tensor(k, codes, scale, zero_point, *_):
    grouped = _in_groups(codes, codes.shape[-1] if codes.ndim else 1)
    decode = _weight if k.constant and codes.ndim > 1 else _activations
    return decode(k, grouped, np.asarray(scale, np.float32), zero_point).reshape(codes.shape)


def _activations(k, codes, scales, zero_points):
    codes = k.step("codes read", codes, zero_points=zero_points)
    return k.decode(codes, k.step("token scales", scales), zero_points)


def dequantize_per_token(k, codes, scales, zero_points, *_):
    return _activations(k, codes, scales, zero_points)


def dequantize_per_channel(k, codes, scales, zero_points, axis, *_):
    moved = np.moveaxis(codes, axis, 0)
    zero_points = 0 if zero_points is None else zero_points.reshape(-1, 1, 1)
    parts = moved.reshape(len(moved), 1, -1), scales.reshape(-1, 1, 1), zero_points
    decoded = _weight(k, *parts) if codes.ndim > 1 else k.decode(*parts)
    return np.moveaxis(decoded.reshape(moved.shape), 0, axis)


def _affine_parts(x, block, scales, zero_points):
    grouped = _in_groups(x, block[-1])
    shape = (*grouped.shape[:-1], 1)  # one scale for a whole tensor is repeated for each row
    return grouped, np.resize(scales, shape), np.resize(zero_points, shape)


def dequantize_affine(k, codes, block, scales, zero_points, *_):
    decode = _weight if k.constant else _activations
    return decode(k, *_affine_parts(codes, block, scales, zero_points)).reshape(codes.shape)


def _quantize(k, x, scales, zero_points, limits, *, shift_first=False, narrow=lambda x: x):
    """`narrow` rounds each step of an op that PyTorch computes in 16 bits."""
    inverse = k.step("inverse", narrow(1 / scales), scales=scales)
    steps = narrow(k.step("steps", x * inverse, x=x, scales=scales))
    zero_points = np.asarray(zero_points).astype(steps.dtype)
    inside = zero_points if k.step("shift first", shift_first) else np.zeros_like(zero_points)
    unrounded = narrow(steps + inside)
    shifted = k.step("rounded", np.rint(unrounded), x=unrounded) + (zero_points - inside)
    shifted = np.where(np.isnan(shifted), zero_points, shifted).astype(np.float64)
    low, high = k.step("limits", limits)
    context = {"shifted": shifted, "zero_points": zero_points, "low": low, "high": high}
    return k.step("codes", shifted.clip(low, high), **context)


def quantize_per_tensor(k, x, scale, zero_point, low, high, dtype):
    return _quantize(k, x, scale, zero_point, k.step("range", (low, high), dtype=dtype))


def quantize_per_token(k, x, scales, zero_points, low, high, dtype):
    limits = k.step("range", (low, high), dtype=dtype)
    return _quantize(k, x, k.step("token scales", scales), zero_points, limits, shift_first=True)


def quantize_affine(k, x, block, scales, zero_points, dtype, low, high):
    parts = _affine_parts(x, block, scales, zero_points)
    codes = _quantize(k, *parts, (low, high), narrow=lambda step: through(step, k.dtype))
    return codes.reshape(x.shape)


def _scales(k, x, steps, floor):
    """The ends of each row's range, which includes zero, and its scale."""
    x = k.step("candidates", x)
    ends = np.minimum(x.min(-1, keepdims=True), 0), np.maximum(x.max(-1, keepdims=True), 0)
    low, high = k.step("ends", ends)
    scales = through(through(high - low, k.dtype) / steps, k.dtype)
    return low, high, through(np.maximum(scales, k.step("scale floor", floor)), k.dtype)


def choose_affine(k, x, mapping, block, dtype, least, most, eps, *_):
    floor = smallest_normal(k.dtype) if eps is None else eps
    groups = _in_groups(x, block[-1]) if max(block[:-1], default=1) == 1 else x.reshape(1, -1)
    low, _, scales = _scales(k, groups, most - least, floor)
    zero_points = (least - np.rint(through(low / scales, k.dtype))).clip(least, most)
    return scales[..., 0], zero_points[..., 0]


def choose_per_token(k, x, dtype):
    def narrow(value):
        return through(value, k.dtype)

    low, high, scales = _scales(k, x, 255, SCALE_FLOOR)
    low, high = narrow(low / scales), narrow(high / scales)
    from_low = narrow(low - 128) + narrow(high + 127) > 0
    unrounded = narrow(np.where(from_low, -128 - low, 127 - high)).clip(-128, 127)
    return scales, k.step("rounded", np.rint(unrounded), x=unrounded)


def quantize_w8(k, tensors):
    largest = max(abs(x).max() for x in tensors).reshape(1)
    scale = np.maximum(largest / k.step("half range", 127), k.step("scale floor", SCALE_FLOOR))
    return *(_quantize(k, x, scale, 0, (-127, 127)) for x in tensors), scale


OPS = {
    "quantized_decomposed.choose_qparams_per_token_asymmetric.default": choose_per_token,
    "quantized_decomposed.dequantize_per_channel.default": dequantize_per_channel,
    "quantized_decomposed.dequantize_per_tensor.default": dequantize_per_tensor,
    "quantized_decomposed.dequantize_per_token.default": dequantize_per_token,
    "quantized_decomposed.quantize_per_tensor.default": quantize_per_tensor,
    "quantized_decomposed.quantize_per_token.default": quantize_per_token,
    "torchao.choose_qparams_affine.default": choose_affine,
    "torchao.dequantize_affine.default": dequantize_affine,
    "torchao.quantize_affine.default": quantize_affine,
    "opgauge.quantize_w8.default": quantize_w8,
}
