"""The weights of a probe, as each scheme stores them."""

import math

import numpy as np

from opgauge.drafts import Codes, schemes
from opgauge.fingerprinting.data import ProbeData, Style
from opgauge.fingerprinting.family import Subject
from opgauge.numerics.value import Grid
from opgauge.package.dtypes import Array

_STEPS_OF_AN_INPUT, _TYPICAL_OUTPUT = 30, 50  # under static int8


def takes_floats(subject: Subject) -> bool:
    """Whether its scheme chooses the codes and scales by itself."""
    return schemes()[subject.scheme].shortlisted


def weights(
    subject: Subject, data: ProbeData, shape: tuple[int, ...], size: float = 1
) -> Array | Codes:
    """Codes and scales are chosen apart, so that half the channels decode exactly in any format."""
    n, k = shape[0], math.prod(shape[1:])
    if subject.scheme == "float" or data.style is Style.RANDOM or takes_floats(subject):
        return (data.channels(n, k) * size).reshape(shape)
    group = schemes()[subject.scheme].width_step
    top, groups = (7, k // group) if group > 1 else (127, 1)
    codes = data.rng.integers(-top, top + 1, (n, k))
    scales = np.abs(data.channels(n, groups)) * size / (top + 1) * 2
    number = np.arange(n)[:, None]
    if data.is_exact:
        codes, scales = data.channels(n, k), np.ones_like(scales)
    elif data.has_denormals:  # no quantizer makes scales that f16 could not hold
        scales = np.maximum(scales, 2.0**-21 * data.spread(n, groups))
    else:
        short = (number % 2 == 1) | (data.style is Style.SHORT)
        codes = np.where(short, codes // ((top + 1) // 8) * ((top + 1) // 8), codes).clip(-top)
        codes = np.where(number % 5 == 4, np.abs(codes), codes)
        scales = np.where(short, 2.0 ** np.rint(np.log2(scales)), scales)
    return Codes(codes.reshape(shape), scales[:1, :1] if subject.scheme == "w8a32" else scales)


def static_layer(
    subject: Subject, data: ProbeData, x: Array, shape: tuple[int, ...]
) -> tuple[Array, Codes, Array, list[Grid]]:
    """Inputs of the shape of `x`, the weight, the bias and the grids.

    Rounding twice changes one code in 2^n, if the accumulator is scaled down by 2^n. So some
    channels have few and small weights, and scales to match.
    """
    n, k = shape[0], math.prod(shape[1:])
    given, returned = Grid(0.0371, -7), Grid(0.0523, 11)
    is_small = (np.arange(n)[:, None] % 2 == 0) & (data.style is not Style.RANDOM)
    small = data.signs(n, k) * (data.rng.random((n, k)) < 16 / k) * math.ceil(4 / k**0.5)
    small[:, -1] = 3
    codes = np.where(is_small, small, data.rng.integers(-127, 128, (n, k)))
    sums = _STEPS_OF_AN_INPUT * np.maximum(np.linalg.norm(codes, axis=1), 1)
    scales = _TYPICAL_OUTPUT * data.rng.uniform(0.5, 1, n) / sums * returned.scale / given.scale
    x = data.normal(*x.shape) * _STEPS_OF_AN_INPUT * given.scale
    bias = data.normal(n) * 16 * returned.scale
    if schemes()[subject.scheme].code_bits == 16:  # the same ranges, in finer steps
        given, returned = (Grid(grid.scale / 256) for grid in (given, returned))
    return x, Codes(codes.reshape(shape), scales), bias, [given, returned]
