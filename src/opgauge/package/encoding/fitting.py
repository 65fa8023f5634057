"""Steps that several encoders take to choose their scales. All work along the last axis."""

import numpy as np

from opgauge.package.dtypes import Array
from opgauge.package.encoding.weight import in_groups

__all__ = ["extreme", "in_groups", "inverse", "magnitude", "power_of_two_scale", "span"]


def span(x: Array) -> tuple[Array, Array]:
    """The least and the greatest."""
    # NumPy reduces a short last axis slowly, so that axis goes first.
    across = np.ascontiguousarray(np.moveaxis(x, -1, 0))
    return across.min(0)[..., None], across.max(0)[..., None]


def magnitude(x: Array) -> Array:
    largest: Array = np.abs(extreme(x))
    return largest


def extreme(x: Array) -> Array:
    """The first value of the greatest magnitude, with its sign."""
    return np.take_along_axis(x, np.abs(x).argmax(-1, keepdims=True), -1)


def inverse(scales: Array) -> Array:
    """1 / scale, or 0 for a scale too small to have one."""
    inverses = 1 / scales
    return np.where(np.isfinite(inverses), inverses, 0)


def power_of_two_scale(x: Array, largest_exponent: int) -> Array:
    """The MX standard's: it rounds down, so that the greatest value often has to be clamped."""
    largest = magnitude(x)
    exponents = np.where(largest > 0, np.frexp(largest)[1] - 1 - largest_exponent, -127)
    scales: Array = np.ldexp(np.float32(1), np.maximum(exponents, -127))
    return scales
