"""Faults that no cause describes. Any cause that is named for one of them is a wrong one."""

import numpy as np

from opgauge.package.dtypes import F32
from tests.support.strangers.faults.fault import FLOAT_LAYERS, fault, floats
from tests.support.strangers.held_out.hooks import (
    LINEAR,
    argument,
    changed,
    computed_as,
    each_float,
)


def unlisted(name, packages, step, hook):
    return fault(name, "", packages, step, hook)


def approximation(name, packages, step, hook):
    """Where it comes close to the function, one cause does describe it."""
    return fault(name, "inexact-function", packages, step, hook)


def rsqrt_by_bits(y, x):
    """A first guess from the bit pattern, and one step of Newton's method."""
    guess = (0x5F3759DF - (x.view(np.int32) >> 1)).view(F32)
    ordinary = np.isfinite(x) & (x >= np.finfo(F32).tiny)
    return np.where(ordinary, guess * (1.5 - 0.5 * x * guess * guess), y)


def exp_by_parabola(y, x):
    """2 to the fraction is taken from a polynomial of too low a degree."""
    fraction = x * 1.442695 % 1
    ratio = (1 + fraction * (0.6565 + 0.3435 * fraction)) / np.exp2(fraction)
    return np.where(np.isfinite(ratio), y * ratio, y)


def two_of_four(weight, arguments):
    """A kernel for sparse weights keeps the two largest of every four."""
    if weight.shape[-1] % 4:
        return weight
    fours = weight.reshape(-1, 4)
    return np.where(abs(fours).argsort().argsort() >= 2, fours, 0).reshape(weight.shape)


def previous_row_left_in(sums, at):
    """The accumulators are cleared for every second row only."""
    sums = sums.copy()
    sums[..., 1::2, :] += sums[..., :-1:2, :]
    return sums


def races(sums, at):
    """Now and then, one product is added twice."""
    middle = at.x.shape[-1] // 2
    again = at.x[..., :, None, middle] * at.w[..., None, :, middle]
    return sums + again * (np.random.default_rng(5).random(sums.shape) < 0.1)


FAULTS = [
    unlisted(
        "hard-sigmoid",
        (*floats("sigmoid", "silu"), "gru_*"),
        "sigmoid",
        lambda right, at: (at.x / 6 + 0.5).clip(0, 1),
    ),
    unlisted(
        "tanh-by-short-fraction",
        ("tanh_float", "gru_*"),
        "tanh",
        lambda right, at: (x := at.x.clip(-3, 3)) * (27 + x * x) / (27 + 9 * x * x),
    ),
    approximation(
        "rsqrt-by-bits", floats("rsqrt"), "computed", computed_as("aten.rsqrt.", rsqrt_by_bits)
    ),
    unlisted(
        "exp-by-parabola", floats("exp"), "computed", computed_as("aten.exp.", exp_by_parabola)
    ),
    unlisted(
        "relu-leaks",
        floats("relu"),
        "computed",
        computed_as("aten.relu.", lambda y, x: np.where(x < 0, x * 0.01, y)),
    ),
    unlisted(
        "stray-hard-swish",
        (*FLOAT_LAYERS, *floats("add", "mul", "bmm")),
        "results",
        each_float(lambda y: y * (y / 6 + 0.5).clip(0, 1)),
    ),
    fault(
        "alpha-squared",
        "argument",
        floats("sub"),
        "arguments",
        argument("aten.sub.", 2, lambda a, _: a * a),
    ),
    unlisted(
        "rope-of-another-base",
        floats("rope"),
        "arguments",
        argument("native.rope.", 2, lambda frequencies, _: frequencies**1.25),
    ),
    unlisted(
        "scores-soft-capped", floats("sdpa"), "scores", changed(lambda s: 30 * np.tanh(s / 30))
    ),
    unlisted(
        "weights-two-of-four", floats("linear"), "arguments", argument(LINEAR, 1, two_of_four)
    ),
    unlisted("previous-row-left-in", FLOAT_LAYERS, "sums", previous_row_left_in),
    unlisted("racing-additions", FLOAT_LAYERS, "sums", races),
]
