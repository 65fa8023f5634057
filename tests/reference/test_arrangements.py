"""Honest float32 kernels that are arranged otherwise than the textbook, or meet a ramp."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import opgauge

F32 = np.float32


def randn(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, F32)


def assert_honest(y, function, *inputs, gain=1.001):
    """It passes, and the bound is still tight enough to see a gain."""
    assert y.dtype == inputs[0].dtype
    tensors = list(map(torch.from_numpy, inputs))
    opgauge.assert_correct(y, function, *tensors)
    with pytest.raises(AssertionError, match=r"^fail: "):
        opgauge.assert_correct((y * gain).astype(y.dtype), function, *tensors)


def in_turn(terms):
    return terms.cumsum(-1)[..., -1]


def welford(x):
    mean = squares = np.zeros_like(x[:, 0])
    for count, column in enumerate(x.T, 1):
        mean, before = mean + (column - mean) / count, mean
        squares = squares + (column - before) * (column - mean)
    return squares / x.shape[1]


@pytest.mark.parametrize(("low", "high"), [(-20, 20), (0, 1), (10, 11)])
def test_sums_over_a_ramp_lean_one_way(low, high):
    x = np.linspace(low, high, 8 * 2048, dtype=F32).reshape(8, -1)
    flat = np.ones((3, 2048), F32) * F32([[1], [0.5], [0.37]])
    assert_honest(in_turn(x), lambda x: x.sum(-1), x)
    assert_honest(x.cumsum(-1), lambda x: x.cumsum(-1), x)
    assert_honest(in_turn(x[:, None] * flat), functional.linear, x, flat)
    assert_honest(in_turn(flat[:, None] * x), functional.linear, flat, x)
    assert_honest(welford(x), lambda x: x.var(-1, correction=0), x, gain=1.1)


def test_an_accumulator_may_start_from_what_is_added_to_the_product():
    x, w, b = randn(4, 512), randn(512, 16, seed=1) / 50, randn(16) + 100
    terms = np.concatenate([np.broadcast_to(b[:, None], (4, 16, 1)), x[:, None] * w.T], -1)
    assert_honest(in_turn(terms), lambda x, w, b: x @ w + b, x, w, b)
    assert_honest(in_turn(terms), lambda x, w, b: b + functional.linear(x, w.T), x, w, b)


def test_a_grid_may_be_scaled_before_it_is_shifted():
    x = randn(1, 1, 1, 30)
    grid = np.zeros((1, 1, 4000, 2), F32)
    grid[..., 0] = np.random.default_rng(0).uniform(-1, 1, 4000)
    at = grid[0, 0, :, 0] * 15 + F32(14.5)
    row, left, share = np.pad(x.ravel(), 1), np.floor(at).astype(int) + 1, at - np.floor(at)
    y = (row[left] * (1 - share) + row[left + 1] * share).reshape(1, 1, 1, -1)
    assert_honest(y, lambda x, grid: functional.grid_sample(x, grid, align_corners=False), x, grid)


def test_a_rounded_coordinate_may_bring_in_another_cubic_tap():
    def resize(x):
        return functional.interpolate(x, (23, 1), mode="bicubic", align_corners=True)

    x = np.zeros((1, 1, 14, 1), F32)
    x[:, :, 11] = 1
    y = resize(torch.from_numpy(x)).numpy()
    distance = F32(22) * (F32(13) / F32(22)) - 11  # of the last row from that pixel: nearly 2
    y[:, :, -1] = ((F32(-0.75) * distance + F32(3.75)) * distance - 6) * distance + 3
    assert y[0, 0, -1, 0] != 0
    assert_honest(y, resize, x)


def test_softplus_needs_no_branch():
    x = 8 * randn(1500)
    y = (np.maximum(3 * x, 0) + np.log1p(np.exp(-np.abs(3 * x)))) / 3
    assert_honest(y, lambda x: functional.softplus(x, 3.0), x)


def test_a_factor_may_be_folded_through_a_clamp():
    x = 3 * randn(1500)
    y = x * np.clip(x * F32(1 / 6) + F32(0.5), 0, 1)
    assert_honest(y, lambda x: x * functional.relu6(x + 3) / 6, x)


def test_a_written_out_norm_may_fold_its_mean_into_its_bias():
    def norm(x, weight, bias):
        variance = x.var(-1, keepdim=True, correction=0)
        return (x - x.mean(-1, keepdim=True)) / torch.sqrt(variance + 1e-5) * weight + bias

    x, weight, bias = randn(8, 128) / 1000, randn(128, seed=1), randn(128, seed=2)
    factor = weight * (1 / np.sqrt(x.var(-1, keepdims=True) + F32(1e-5)))
    y = x * factor + (bias - x.mean(-1, keepdims=True) * factor)
    assert_honest(y, norm, x, weight, bias)


def test_a_written_out_gelu_in_f16_may_keep_its_cube_in_float32():
    def gelu(x, tanh=torch.tanh):
        return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x**3)))

    x = randn(1500).astype(np.float16)
    assert_honest(gelu(x.astype(F32), np.tanh).astype(np.float16), gelu, x, gain=1.01)
