"""Resizing along one axis, with the source of each output as a line: (i + shift) * step + start."""

import math
from typing import NamedTuple

import numpy as np

from opgauge.models import aten
from opgauge.models.tensor import INT64, Tensor, constant, require_modest
from opgauge.package.dtypes import F32, Array

# A kernel finds a source in float32, so one that is this close to a tie may fall on either side.
_TIE = 2.0**-21


class Sources(NamedTuple):
    outputs: int
    step: float
    shift: float = 0.0
    start: float = 0.0

    def exact(self) -> Array:
        require_modest([self.outputs])
        return (np.arange(self.outputs) + self.shift) * self.step + self.start

    def computed(self) -> Tensor:
        """By ops of the graph, so that the bound has the roundings of an engine's coordinates."""
        return constant(np.arange(self.outputs) + self.shift, F32) * self.step + self.start


def nearest(x: Tensor, axis: int, sources: Sources, rounding: str) -> Tensor:
    """`rounding` is floor, ceil, round_prefer_floor or round_prefer_ceil."""
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0.0)
    whole = "ceil" if rounding in ("ceil", "round_prefer_floor") else "floor"
    sources, last = sources._replace(start=sources.start + shift), x.shape[axis] - 1
    exact = sources.exact()
    on_tie = (np.abs(exact - np.rint(exact)) <= _TIE * np.abs(exact)) & (exact != 0)
    # Enlarging or shrinking by a whole factor has ties all over, which every kernel gets right.
    if not on_tie.any() or (1 / sources.step).is_integer() or sources.step.is_integer():
        places = getattr(np, whole)(np.where(on_tie, np.rint(exact), exact))
        return aten.take(x, axis, constant(places.clip(0, last), INT64))
    places = aten.clamp(aten.unary(whole, sources.computed()), 0, last)
    return aten.take(x, axis, aten.cast(places, INT64))


def interpolated(
    x: Tensor,
    axis: int,
    sources: Sources,
    cubic_slope: float | None = None,
    antialias: bool = False,
    only_inside: bool = False,
) -> Tensor:
    """Linear, unless it has the slope of a cubic. Beyond its ends the input repeats them."""
    width, size = max(sources.step, 1.0) if antialias else 1.0, x.shape[axis]
    reach = math.ceil(width * (1 if cubic_slope is None else 2))
    # One more on each side, for a coordinate that rounds across a whole number.
    pixels = np.floor(sources.exact())[:, None] + np.arange(-reach, reach + 2)
    require_modest([x.size // max(size, 1), pixels.size])
    distance = aten.unary("abs", aten.unsqueeze(sources.computed(), 1) - constant(pixels, F32))
    # A kernel may compute a + w (b - a), which errs by the size of `a` however small its weight.
    # A division that is never exact gives each weight that much room.
    weights = _weights(distance * 3 / (3 * width), cubic_slope)
    if only_inside:
        weights = weights * constant((pixels >= 0) & (pixels < size), F32)
    if only_inside or width > 1:
        weights = weights / aten.reduce("sum", weights, [1], True)
    nearby = aten.take(aten.moveaxis(x, axis, -1), -1, constant(pixels.clip(0, size - 1), INT64))
    return aten.moveaxis(aten.reduce("sum", nearby * weights, [-1], False), -1, axis)


def _weights(d: Tensor, slope: float | None) -> Tensor:
    if slope is None:
        return aten.clamp(1 - d, 0, None)
    d = aten.clamp(d, None, 2)
    near = (d * (slope + 2) - (slope + 3)) * d * d + 1
    far = (((d - 5) * d + 8) * d - 4) * slope
    return aten.where(aten.compare("lt", d, 1), near, far)
