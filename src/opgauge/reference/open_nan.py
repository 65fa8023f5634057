"""Where an op's meaning leaves NaN open. PyTorch's answer is NaN, and one other is as defensible.

Each is a choice that a kernel makes for all elements alike, and is met only on data that needs it.
"""

import numpy as np

from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.maths import Maths


def _unless_kept(m: Maths, x: Value, places: Array, number: float) -> Value:
    if places.any() and m.choose("NaN", ("kept", "avoided")) == "avoided":
        return x.where(places, number)
    return x


def as_floor(m: Maths, x: Value, floor: float) -> Value:
    """For max(x, floor): C's `fmax` and `x > floor ? x : floor` both give the floor for NaN."""
    return _unless_kept(m, x, np.isnan(x.center), floor)


def as_lowest(m: Maths, rows: Value) -> Value:
    """For the largest of each row, which `fmax` takes among the numbers, if there are any."""
    missing = np.isnan(rows.center)
    return _unless_kept(m, rows, missing & ~missing.all(-1, keepdims=True), -np.inf)


def as_limit(m: Maths, y: Value, places: Array) -> Value:
    """Zero at those `places`, where a formula gives NaN for what is masked with -inf."""
    return _unless_kept(m, y, places, 0.0)
