"""One dot product, bit for bit as the unit that an arithmetic states would add it."""

from typing import Any

import ml_dtypes
import numpy as np

from opgauge.arithmetics import places
from opgauge.arithmetics.roundings import MODES, format_of
from opgauge.arithmetics.statements import Accumulator
from opgauge.arithmetics.sum_edits import adder_of
from opgauge.errors import UsageError
from opgauge.numerics import accumulator, casts
from opgauge.numerics.formats import BF16, E4M3, E5M2, F16, F32, Format
from opgauge.package.dtypes import Array

_FORMATS = {
    np.dtype(np.float32): F32,
    np.dtype(np.float16): F16,
    np.dtype(ml_dtypes.bfloat16): BF16,
    np.dtype(ml_dtypes.float8_e4m3fn): E4M3,
    np.dtype(ml_dtypes.float8_e5m2): E5M2,
}


def format_for(a: Array) -> Format:
    if a.dtype not in _FORMATS:
        known = ", ".join(dtype.name for dtype in _FORMATS)
        raise UsageError(f"the dtype of a picks the unit, so it is one of {known}; not {a.dtype}")
    return _FORMATS[a.dtype]


def dot(name: str, stated: dict[str, Any], a: Array, b: Array, c: Any) -> Array:
    """`stated` is what the arithmetic says of a matmul in the dtype of `a`."""
    own, how = format_for(a), stated.get("accumulator") or Accumulator(rounding="")
    if how.rounding not in MODES:
        raise UsageError(f"the arithmetic {name!r} does not fix how {own.name} products are added")
    adder, start = adder_of(how, own), np.asarray(c)
    result: Any = np.float32
    if start.dtype == np.float16 and how.alignment:  # a tensor core's other accumulator
        adder, result = adder._replace(format=F16, rounding=np.rint), np.float16
    flushed = {place for group in stated.get("flush", ()) for place in places.members(group)}

    def read(numbers: Array, form: Format, place: str) -> Array:
        numbers = form.round(numbers.astype(np.float64))
        for narrow, mode in stated.get(f"round.{place}", ()):
            if mode not in MODES:
                raise UsageError(f"the arithmetic {name!r} does not fix how {place} are rounded")
            numbers = (form := format_of(narrow, own)).round(numbers, MODES[mode])
        return casts.without_denormals(numbers, form) if place in flushed else numbers

    if min(a.ndim, b.ndim) == 0 or a.shape[-1] != b.shape[-1]:
        raise UsageError(f"a and b must have the same last axis, not {a.shape} and {b.shape}")
    try:
        shape = np.broadcast_shapes(a.shape[:-1], b.shape[:-1], start.shape)
    except ValueError:
        raise UsageError(f"{a.shape} . {b.shape} + {start.shape} does not broadcast") from None
    with np.errstate(all="ignore"):
        # An fp8 unit may take one format on each side.
        right = _FORMATS[b.dtype] if b.itemsize == a.itemsize == 1 and b.dtype in _FORMATS else own
        x, w = read(a, own, "activations"), read(b, right, "weights")
        x, start = np.broadcast_to(x, (*shape, x.shape[-1])), read(start, F32, "bias")
        total = accumulator.dot(adder, x, w, start, (own, right))
        return read(np.asarray(total), F32, "outputs").astype(result)
