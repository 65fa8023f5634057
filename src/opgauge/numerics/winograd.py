"""The error of Winograd's convolution, which mixes all the inputs of a tile into each output."""

from dataclasses import replace

import numpy as np

from opgauge.numerics.dot import Terms, times
from opgauge.numerics.value import Value, cleaned
from opgauge.package.dtypes import Array

# By how much the transforms of F(4, 3) and F(6, 3) magnify a rounding. Tests run both.
_GROWTH = 8.0


def widened(total: Value, terms: Terms, image: Array) -> Value:
    """Each input counts as the largest of its image, [calls, batch, channels, ...]."""
    if total.rough:
        return total
    w = terms.w
    largest = np.abs(np.nan_to_num(image, posinf=0, neginf=0)).max(tuple(range(1, image.ndim)))
    size = largest.reshape(-1, 1, 1, 1, 1) * np.sqrt(times(np.ones_like(w[..., :1, :]), w * w))
    sigma = _GROWTH * total.unit * np.sqrt(terms.count / 9 + 16) * size
    return replace(total, sigma=cleaned(total.sigma + sigma, total.center))
