"""Probes for a linear, or a 1 x 1 convolution, under static int8 or int16.

For int8, their calibration rows span 255 steps of a power of two, and each channel's weights
reach 127 of another, so the quantizer arrives at exactly the scales that a probe is about.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from opgauge.catalog.case_data import Layer, Rng, linear_example
from opgauge.catalog.types import STATIC, Case, Example
from opgauge.package.dtypes import Array, DType

ROWS, K, WIDE_K, SINGLE_ROWS = 48, 32, 1024, 16


class Planted(NamedTuple):
    rows: Array
    layer: Layer
    calibration: Array | None = None  # None: the rows


def _weights(rng: Rng, n: int) -> Array:
    """Each channel under a scale unlike its neighbours'."""
    codes = rng.integers(-127, 128, (n, K))
    codes[:, 2] = 127
    weights: Array = np.ldexp(codes, np.arange(n)[:, None] * 2 % 3 - 9)
    return weights


def _rows(rng: Rng, zero_point: int) -> Array:
    """All over the range of codes, in steps of 1/16."""
    codes = rng.integers(-128, 128, (ROWS, K))
    codes[0, :2] = -128, 127
    return (codes - zero_point) / 16


def _quarter(rng: Rng, n: int) -> Planted:
    """The multiplier 1/4 on small accumulators, where rounding twice shows at every fourth."""
    weight, calibration = np.zeros((n, K)), np.zeros((ROWS, K))
    weight[:, 0], weight[:, 1] = 127, np.resize([1, -1], n)
    calibration[:2, :3] = [4, 2, 127], [-4, -2, -128]  # outputs from -510 to 510
    rows = np.zeros((ROWS, K))
    rows[:, 1] = sorted(range(-ROWS // 2, ROWS // 2), key=abs)
    return Planted(rows, Layer(weight), calibration)


def quarter_4(rng: Rng) -> Planted:
    return _quarter(rng, 4)


def quarter_5(rng: Rng) -> Planted:
    return _quarter(rng, 5)


def saturating_pairs(rng: Rng) -> Planted:
    """The highest code against weights of ±127: two such products don't fit 16 bits."""
    weight = np.where(rng.random((24, K)) < 0.8, np.resize([127, -127], (24, 1)), 40)
    rows = np.where(rng.random((ROWS, K)) < np.resize([1, 0.9, 0.7, 0.4], (ROWS, 1)), 255, 3)
    return Planted(rows / 16, Layer(weight / 512))


def real_zero(rng: Rng) -> Planted:
    """Under the zero point -100, inputs of real zero must give the bias alone."""
    rows = _rows(rng, -100)
    rows[1::2] = 0
    return Planted(rows, Layer(_weights(rng, 24), (np.arange(24) - 11.5) * 4))


def out_of_range(rng: Rng) -> Planted:
    """Results past both ends of a calibrated range whose zero point is far from 0."""
    rows = _rows(rng, 1)
    calibration, weight = rows / 4, _weights(rng, 24)
    calibration[0, :2], weight[:, :2] = rows[0, :2], 0
    return Planted(rows, Layer(weight, np.full(24, 8.0)), calibration)


def wide_sums(rng: Rng) -> Planted:
    """For int16. The highest code against weights of ±127: 517 such products leave int32."""
    weight = np.where(rng.random((24, WIDE_K)) < 0.9, np.resize([127, -127], (24, 1)), 40)
    shares = np.resize([1, 0.9, 0.7, 0.4], (ROWS, 1))
    return Planted(
        np.where(rng.random((ROWS, WIDE_K)) < shares, 32767, 3) / 4096, Layer(weight / 512)
    )


Probe: TypeAlias = Callable[[Rng], Planted]
# Each with the schemes that it is for.
PROBES: dict[Probe, tuple[str, ...]] = {
    **dict.fromkeys((quarter_4, quarter_5, saturating_pairs, real_zero), ("int8",)),
    out_of_range: STATIC,
    wide_sums: ("int16x8",),
}


def _as_linear(probe: Probe, singly: bool) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        rows, layer, calibration = probe(rng)
        given = linear_example(layer, list(rows[:SINGLE_ROWS, None]) if singly else [rows], dtype)
        seen = (rows if calibration is None else calibration).astype(dtype)
        return Example(given.model, given.samples, calibration=[[seen]])

    name = f"{probe.__name__}_m1" if singly else probe.__name__
    widths = (WIDE_K if probe is wide_sums else K,)
    return Case(name, build, weight_widths=widths, layers=("linear",), schemes=PROBES[probe])


def _as_convolution(probe: Probe, *positions: int) -> Case:
    def image(rows: Array) -> list[list[Array]]:
        return [[rows.T.reshape(1, -1, *positions)]]

    def build(rng: Rng, dtype: DType) -> Example:
        from opgauge.catalog.modules import convolution, example

        rows, (weight, bias), calibration = probe(rng)
        model = convolution(
            Layer(weight.reshape(*weight.shape, *[1] * len(positions)), bias), dtype
        )
        return example(
            model, dtype, image(rows), None if calibration is None else image(calibration)
        )

    return Case(probe.__name__, build, layers=(f"conv{len(positions)}d",), schemes=PROBES[probe])


def linear_probes() -> Iterator[Case]:
    return (_as_linear(probe, singly) for probe in PROBES for singly in (False, True))


def convolution_probes(dimensions: int) -> Iterator[Case]:
    positions = (ROWS,) if dimensions == 1 else (6, ROWS // 6)
    return (_as_convolution(probe, *positions) for probe in PROBES)
