"""Resizing an image, and sampling one at given places."""

from functools import partial

import numpy as np

from opgauge.numerics import sums
from opgauge.numerics.movement import move
from opgauge.numerics.selection import INDEX, clamp, less, maximum, where
from opgauge.numerics.value import Value
from opgauge.package.dtypes import F32, Array
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.rows import Rows

_CUBIC_SLOPE = -0.75
# The pixels around a coordinate, from its floor: those with a weight, and one more on each side.
_AROUND = {False: np.arange(-1, 3), True: np.arange(-2, 4)}  # by whether it is cubic


def _linear(distance: Value) -> Value:
    return maximum(1 - distance, 0)


def _cubic(d: Value) -> Value:
    near = ((_CUBIC_SLOPE + 2) * d - (_CUBIC_SLOPE + 3)) * d * d + 1
    far = (((d - 5) * d + 8) * d - 4) * _CUBIC_SLOPE
    return where(less(d, 1), near, where(less(2, d), d.like(0 * d.center), far))


def _taps(m: Maths, coordinates: Value, cubic: bool) -> tuple[Array, Value]:
    """The pixels around each coordinate, and their weights. A rounding may shift it to the next."""
    pixels = np.floor(np.nan_to_num(coordinates.center))[..., None] + _AROUND[cubic]
    distances = m.apply("abs", coordinates[..., None] - coordinates.like(pixels))
    return pixels, _cubic(distances) if cubic else _linear(distances)


def _resize(
    mode: str,
    m: Maths,
    x: Value,
    output_size: list[int] | None,
    align_corners: bool = False,
    scale_factors: list[float] | None = None,
    scales: float | None = None,
    scales_d: float | None = None,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Value:
    rank = x.ndim - 2
    factors = scale_factors or [scales_d, scales_h, scales or scales_w][-rank:]
    around = np.abs(x.center)  # the sizes of the pixels that each result is made of, added up
    for axis, factor in enumerate(factors, -rank):
        size = x.shape[axis]
        count = output_size[axis] if output_size else int(size * (factor or 1))
        step = 1 / factor if factor else size / count
        if mode.startswith("nearest"):  # torch finds the source in float32
            shift = 0.5 if mode == "nearest exact" else 0.0
            places = np.arange(count, dtype=np.float32) + np.float32(shift)
            sources = np.minimum((places * np.float32(step)).astype(np.intp), size - 1)
            x = x[(..., sources, *[slice(None)] * (-1 - axis))]
            continue
        places_of = m.tensor(np.arange(count), F32)
        if align_corners:
            coordinates = places_of * (size - 1) / max(count - 1, 1)
        elif factor and (count != size or mode != "linear"):
            coordinates = (places_of + 0.5) / factor - 0.5
        else:
            coordinates = (places_of + 0.5) * size / count - 0.5
        pixels, weights = _taps(m, coordinates, mode == "cubic")
        rows, sources = Rows(x, [axis]), pixels[0].astype(np.intp).clip(0, size - 1)
        nearby = rows.value[..., sources]
        y = m.sum(nearby * m.loosely_rounded_steps(weights, 1, weights.center != 0))[..., 0]
        x = rows.resized(y)
        used = np.moveaxis(around, axis, -1)[..., sources] * (weights.center[0] != 0)
        around = np.moveaxis(used.sum(-1), -1, axis)
    return x if mode.startswith("nearest") else sums.interpolated(x, around, rank)


for _mode, _ops in {
    "nearest": [f"upsample_nearest{rank}d" for rank in (1, 2, 3)],
    "nearest exact": [f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)],
    "linear": ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"],
    "cubic": ["upsample_bicubic2d"],
}.items():
    formula(*(f"aten.{op}" for op in _ops), channel_axis=1)(partial(_resize, _mode))

_BILINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _folded(m: Maths, coordinates: Value, size: int, padding: int, aligned: bool) -> Value:
    """Coordinates outside the image, brought back in."""
    if padding == _REFLECTION and size > aligned:
        low, span = (0.0, size - 1) if aligned else (-0.5, size)
        turns = coordinates.like(np.rint((coordinates.center - low) / (2 * span)))
        coordinates = m.apply("abs", coordinates - low - turns * (2 * span)) + low
    return coordinates if padding == _ZEROS else clamp(coordinates, 0, size - 1)


@formula("aten.grid_sampler", "aten.grid_sampler_2d", channel_axis=1)
def grid_sample(
    m: Maths, x: Value, grid: Value, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Value:
    batch, channels, height, width = x.shape
    indices, weights = [], []
    for part, size in ((1, height), (0, width)):
        given, one = grid[..., part], m.tensor(1.0)
        at = sums.regrouped(given + one, given, one) * ((size - align_corners) / 2)
        at = at - 0.5 * (not align_corners)
        at = m.loosely_rounded_steps(at, 3, relative_to=size)
        if interpolation_mode != _BICUBIC:
            at = _folded(m, at, size, padding_mode, align_corners)
        if interpolation_mode == _NEAREST:
            at = m.apply("round", at)
        pixels, weight = _taps(m, at, interpolation_mode == _BICUBIC)
        pixels = _folded(m, grid.like(pixels), size, padding_mode, align_corners).center
        weights.append(weight.where((pixels < 0) | (pixels >= size), 0.0))
        indices.append(np.rint(pixels).clip(0, size - 1))
    flat = grid.like(indices[0][..., None] * width + indices[1][..., None, :], INDEX)
    nearby = move(
        lambda image, at: np.take_along_axis(image, at, -1),
        [x.reshape((batch, channels, -1))],
        [flat.reshape((batch, 1, -1))],
    )
    shape = (*grid.shape[1:3], indices[0].shape[-1] ** 2)
    both = (weights[0][..., None] * weights[1][..., None, :]).reshape((batch, 1, *shape))
    return m.sum_in_place(nearby.reshape((batch, channels, *shape)) * both)[..., 0]
