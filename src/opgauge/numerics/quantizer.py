"""The steps from a float to an integer code and back, each of which an engine may do otherwise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from opgauge.numerics.formats import F64, Format, Rounding
from opgauge.package.dtypes import Array, DType


class Scaling(NamedTuple):
    """How x / scale is computed."""

    product: Format = F64  # of the result, and of adding the zero point to it
    inverse: Format | None = None  # of 1 / scale; None divides
    scale: Format = F64  # the scale is first rounded to this
    overflow: float | None = None  # what an inverse past 65504 becomes

    def __call__(self, x: Array, scale: Array) -> Array:
        scale = self.scale.round(scale)
        steps = x / scale if self.inverse is None else x * self.inverse.round(1 / scale)
        if self.overflow is not None:
            steps = np.where(1 / scale >= 65520, x * self.overflow, steps)
        return self.product.round(steps)


@lru_cache(maxsize=256)
def _rounded(limits: tuple[int, int], to: Format) -> list[float]:
    return list(to.round(np.array(limits, np.float64)))


def saturate(quantizer: Quantizer, codes: Array, zero_point: Array) -> Array:
    low, high = _rounded(quantizer.limits, quantizer.adding)
    clamped: Array = np.minimum(np.maximum(codes, low), high)
    return clamped


def subtract(quantizer: Quantizer, codes: Array, zero_point: Array) -> Array:
    centered: Array = codes - zero_point
    return centered


@dataclass(frozen=True)
class Quantizer:
    """One way to quantize and dequantize. A cause replaces some of these fields."""

    limits: tuple[int, int]
    scaling: Scaling = Scaling()  # noqa: RUF009 (immutable)
    storage: DType = np.dtype(np.int8)  # noqa: RUF009 (immutable)
    rounding: Rounding = np.rint
    zero_point_first: bool = False  # whether it is added before rounding
    sum_format: Format | None = None  # of that addition; None: as the product
    fused: bool = False  # whether the product goes unrounded into that addition
    # Both take codes and their zero point. A saturation gives NaN for "could be any code".
    saturation: Callable[[Quantizer, Array, Array], Array] = saturate
    centering: Callable[[Quantizer, Array, Array], Array] = subtract

    # For scales that are chosen at run time:
    floor: float = 0.0  # the smallest scale
    span_format: Format = F64  # of max - min
    scale_format: Format = F64
    zero_point_rounding: Rounding = np.rint
    levels: float | None = None  # what max - min is divided by; None: the number of steps
    symmetric: bool = False  # takes -max|x| and max|x| for the ends, and no zero point
    block: int | None = None  # elements that share a scale; None: a token; 0: a whole tensor
    exact_ties: bool = True  # whether a tie that no rounding error blurs must follow `rounding`
    stored_scale: Format = F64  # what the scale is rounded to after it has made the codes
    # See block_sums.py. A sum is stored as the scale is, and adds up "codes", "inputs" or "either".
    sums: str | None = None
    scale_products: Format = F64

    @property
    def steps_in_range(self) -> float:
        return self.levels or self.limits[1] - self.limits[0]

    @property
    def adding(self) -> Format:
        return self.sum_format or self.scaling.product

    def centered(self, codes: Array, zero_point: Array) -> Array:
        return self.centering(self, codes, zero_point)

    def steps(self, x: Array, scale: Array) -> Array:
        """x / scale."""
        return (self.scaling._replace(product=F64) if self.fused else self.scaling)(x, scale)

    def codes(self, steps: Array, zero_point: Any) -> Array:
        """The codes of `steps`. NaN gives the zero point."""
        adding = self.adding
        zero_point = adding.round(zero_point)
        if self.zero_point_first:
            codes = self.rounding(adding.round(steps + zero_point))
        else:
            codes = adding.round(self.rounding(steps) + zero_point)
        if np.isnan(codes).any():
            codes = np.where(np.isnan(codes), zero_point, codes)
        return self.saturation(self, codes, zero_point)
