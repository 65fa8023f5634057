"""Conversions between number formats."""

import numpy as np

from opgauge.package.dtypes import BF16, F16, F32, is_float


def widen(x):
    return x.astype(F32) if x.dtype in (F16, BF16) else x


def cast(x, dtype):
    """To the nearest value of a dtype. Integers saturate."""
    x = np.asarray(x)
    if x.dtype == dtype or is_float(dtype) or not is_float(x.dtype):
        return x.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    return np.nan_to_num(np.rint(x, dtype=np.float64)).clip(limits.min, limits.max).astype(dtype)


def through(x, dtype):
    """What is left of x after a stay in another float format."""
    return widen(np.asarray(x).astype(dtype))


def to_tf32(x):
    bits = np.array(x, F32).view(np.uint32)
    return ((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000).view(F32)


def smallest_normal(dtype):
    return 2.0**-14 if dtype == F16 else 2.0**-126


def flush(x, dtype):
    """Denormals become zeros."""
    return np.where(abs(x) < smallest_normal(dtype), x * 0, x) if is_float(dtype) else x
