"""Quantizing a weight, as the schemes with integer codes all do."""

import numpy as np

from opgauge.drafts.drafter import Codes, Weight
from opgauge.package.dtypes import Array, DType


def quantized(
    weight: Weight, group: int, limits: tuple[int, int], dtype: DType, floor: Array | float
) -> Codes:
    """With a column of scales in `dtype`: one for each `group` elements, and none below `floor`."""
    if isinstance(weight, Codes):
        scales = np.asarray(weight.scales).astype(dtype).reshape(-1, 1)
        return Codes(np.asarray(weight.codes).astype(np.int8), scales)
    if not isinstance(weight, np.ndarray):
        raise TypeError(f"this scheme takes no weight in {weight.codec}")
    groups = weight.astype(np.float64).reshape(-1, group)
    scales = np.abs(groups).max(1, keepdims=True) / ((limits[1] - limits[0]) / 2)
    scales = np.maximum(scales, floor).astype(dtype)
    codes = np.rint(groups / scales.astype(np.float64)).clip(*limits)
    return Codes(codes.astype(np.int8).reshape(weight.shape), scales)
