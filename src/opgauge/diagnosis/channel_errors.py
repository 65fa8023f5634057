"""Errors that are the same throughout each channel. Only a bias is the same for every input."""

from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.clues import Clues
from opgauge.numerics.formats import F32
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site

_FEWEST_ROWS = 8  # with fewer, a value for each channel would fit by chance
_GROSS = 0.05  # the share of the bias by which the channels' errors must differ
_CONSTANT = 30  # how much less than the results the errors of one channel may vary


def may_be_constant(clues: Clues) -> bool:
    """False only if the errors show that they are not. A second, smaller fault may vary."""
    if (sides := _errors_and_results(clues)) is None:
        return True
    errors = sides[0]
    return bool(errors.std(0).max() < np.abs(errors.mean(0)).max())


def are_constant(clues: Clues) -> bool:
    if (sides := _errors_and_results(clues)) is None:
        return False
    if len(np.unique(clues.wrong)) == 1:  # such channels hold a fill, and no sum at all
        return False
    errors, results = sides
    shifts, sway = errors.mean(0), errors.std(0).max()
    # A rounded bias, or one offset for all, has a cause of its own.
    size = max(np.abs(clues.sites("bias")[0].value.center).max(), abs(shifts.mean()))
    is_steady = _CONSTANT * sway < min(np.abs(shifts).max(), results.std(0).mean())
    return bool(is_steady and shifts.std() > _GROSS * size)


def any_bias(clues: Clues) -> Edit:
    """The edit that takes each channel's bias from the outputs."""
    axis = clues.sites("bias")[0].scope.channel_axis
    return Edit(
        f"adds other values than the bias along axis {axis}",
        Kind.OUTPUT,
        partial(_shifted, axis),
        lambda site: site.holds_floats and site.value.ndim >= -axis,
        whole=True,
        alone=True,
    )


def _errors_and_results(clues: Clues) -> tuple[Array, Array] | None:
    """Each as [rows, channels]. None unless the outputs are one layer's floats, and many."""
    biases, part = clues.sites("bias"), clues.whole.comparisons[0]
    if len(biases) != 1 or not clues.is_one_node or not clues.is_finite:
        return None
    axis = biases[0].scope.channel_axis
    if part.expected.grid or not part.expected.is_float or part.observed.ndim <= -axis:
        return None
    errors, results = (_by_channel(a, axis) for a in (part.difference, part.expected.center))
    return (errors, results) if len(errors) >= _FEWEST_ROWS else None


def _by_channel(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


def _shifted(axis: int, y: Value, site: Site) -> Value:
    """Each channel moves by its mean error, which is as uncertain as its outputs are."""
    if len(_by_channel(y.center, axis)) < _FEWEST_ROWS:
        return y
    others = tuple(a for a in range(-y.center.ndim, 0) if a != axis)
    shifts = (site["observed"] - y.center).mean(others, keepdims=True)
    rounding = site.scope.format.roundoff * np.abs(site["observed"]) + F32.roundoff * abs(shifts)
    blur = (y.margin + rounding).mean(others, keepdims=True)
    return replace(y, center=y.center + shifts).widened(blur)
