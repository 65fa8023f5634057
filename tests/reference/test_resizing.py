"""Kernels resize an image in several honest ways, and each must pass."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import opgauge

F32 = np.float32


def by_differences(x, axis, count, divides):
    """As `a + share * (b - a)`, in float32."""
    size, places = x.shape[axis], np.arange(count, dtype=F32) + F32(0.5)
    at = places / F32(count / size) if divides else places * F32(size / count)
    at = np.maximum(at - F32(0.5), 0)
    low = at.astype(int)
    a, b = (np.moveaxis(x, axis, -1)[..., i] for i in (low, np.minimum(low + 1, size - 1)))
    return np.moveaxis(a + (at - low.astype(F32)) * (b - a), -1, axis)


@pytest.mark.parametrize("divides", [False, True])
@pytest.mark.parametrize("axes", [(-1, -2), (-2, -1)])
@pytest.mark.parametrize("count", [24, 96, 8, 17])
def test_any_order_of_axes_and_any_arrangement_passes(count, axes, divides):
    rng = np.random.default_rng(count)
    x = (rng.standard_normal((4, 8, 12, 12)) * 10 ** rng.uniform(-3, 0, (4, 8, 12, 12))).astype(F32)
    y = x
    for axis in axes:
        y = by_differences(y, axis, count, divides)

    def resize(image):
        return functional.interpolate(image, (count, count), mode="bilinear")

    opgauge.assert_correct(y, resize, torch.from_numpy(x))
    with pytest.raises(AssertionError, match="gain"):
        opgauge.assert_correct(y * F32(1.0001), resize, torch.from_numpy(x))
