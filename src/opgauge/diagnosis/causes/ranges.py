"""Codes that are clamped to the wrong range, in the wrong place, or not at all."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import QUANTIZERS, replacing
from opgauge.diagnosis.misreadings import values
from opgauge.diagnosis.misreadings.making import for_formats
from opgauge.diagnosis.partial_sums import DOMAINS, block_sums, of_integer_sums
from opgauge.numerics.quantizer import Quantizer, saturate
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array, DType
from opgauge.reference.sites import Edit, Kind, Site

_INT8, _INT16, _INT32 = map(np.dtype, (np.int8, np.int16, np.int32))
Saturation = Callable[[Quantizer, Array, Array], Array]


def _wrap(values: Array, dtype: DType) -> Array:
    info = np.iinfo(dtype)
    wrapped: Array = (values - info.min) % 2.0**info.bits + info.min
    return wrapped


def _moved_end(quantizer: Quantizer, site: Site | None = None, by: int = 1) -> Quantizer:
    """A range of [-128, 127] as [-127, 127], or with `by` = -1 the reverse. Likewise in int16."""
    low, high = quantizer.limits
    return replace(quantizer, limits=(low + by, high)) if low + high == -(by > 0) else quantizer


def _clamp_one_short(quantizer: Quantizer, codes: Array, zero_point: Array) -> Array:
    return saturate(_moved_end(quantizer), codes, zero_point)


def _clamp_below_the_top(quantizer: Quantizer, codes: Array, zero_point: Array) -> Array:
    low, high = quantizer.limits
    return saturate(replace(quantizer, limits=(low, high - 1)), codes, zero_point)


def _as_unsigned(x: Value, site: Site) -> Value:
    assert x.grid is not None
    return replace(x, center=x.grid.values(x.grid.codes(x.center) % 256))


def _dtype_ends(quantizer: Quantizer, codes: Array, zero_point: Array) -> Array:
    info = np.iinfo(quantizer.storage)
    return saturate(replace(quantizer, limits=(info.min, info.max)), codes, zero_point)


def _saturating(text: str, saturation: Saturation) -> Iterator[Edit]:
    yield replacing(text, QUANTIZERS, saturation=saturation)
    yield replacing(f"{text} when it requantizes", "requantizer", saturation=saturation)
    yield replacing(
        f"{text}, wherever it makes codes", (*QUANTIZERS, "requantizer"), saturation=saturation
    )


@cause(
    "range-127",
    "fault",
    "Keeps to another range of codes: -127 for -128 or the reverse, -7 for -8, the dtype's.",
    "Clamp to the op's own quant_min and quant_max, not the dtype's, and take scales for that "
    "range. Don't negate the lowest code, or take its abs, in its own width.",
)
def range_127(clues: Clues) -> Iterator[Edit]:
    yield from _saturating("clamps codes one above the lowest (-127)", _clamp_one_short)
    yield from _saturating("clamps codes one below the highest", _clamp_below_the_top)
    yield Edit("chooses scales for [-127, 127]", ("dynamic quantizer", "chooser"), _moved_end)
    lower = partial(_moved_end, by=-1)
    yield Edit("lets codes go one below the lowest, as to -128", QUANTIZERS, lower)
    yield Edit("lets requantized codes go one below the lowest, as to -128", "requantizer", lower)
    text = "ignores quant_min and quant_max, and saturates at the ends of the dtype"
    yield from _saturating(text, _dtype_ends)
    yield from for_formats(clues, values.lowest_code)
    yield Edit(
        "reads the lowest weight code as the next, as -7 for -8",
        Kind.CODES,
        lambda codes, site: np.maximum(codes, site["weight"].quant_min + 1),
    )
    yield replacing(
        "reads the lowest code as the next, as -127 for -128",
        "dequantizer",
        centering=lambda q, codes, zero_point: _clamp_one_short(q, codes, zero_point) - zero_point,
    )


def _clamped_first(
    then: Saturation, quantizer: Quantizer, codes: Array, zero_point: Array
) -> Array:
    shifted = saturate(quantizer, codes - zero_point, zero_point) + zero_point
    return then(quantizer, shifted, zero_point)


def _at_code(code: int, ends: tuple[Any, Any], site: Site) -> tuple[Any, ...]:
    return tuple(None if end is None else end + float(site["x"].grid.values(code)) for end in ends)


@cause(
    "clamp-ignores-zero-point",
    "fault",
    "Clamps before it adds the zero point, or applies ReLU at code 0.",
    "Add the zero point first, then clamp the code. ReLU clamps at the zero point.",
)
def clamp_ignores_zero_point(clues: Clues) -> Iterator[Edit]:
    afterwards: dict[str, Saturation] = {
        "": lambda q, codes, zero_point: codes,
        " and again after": saturate,
        " and lets the sum wrap": lambda q, codes, zero_point: _wrap(codes, q.storage),
    }
    for text, then in afterwards.items():
        text = f"clamps before it adds the zero point{text}"
        yield from _saturating(text, partial(_clamped_first, then))
    for text, code in (("as if the zero point were 0", 0), ("at the unsigned code 0", -128)):
        text = f"applies ReLU or a clamp {text}"
        yield Edit(text, "clamp ends", partial(_at_code, code), lambda site: site["x"].is_codes)


def _no_clamp(quantizer: Quantizer, codes: Array, zero_point: Array) -> Array:
    # Past int32, what a cast gives depends on the processor.
    return np.where(np.abs(codes) < 2**31, _wrap(codes, quantizer.storage), np.nan)


def _through_int32(quantizer: Quantizer, codes: Array, zero_point: Array, x86: bool) -> Array:
    """Past int32, x86 casts to its minimum, and a cast through int64 keeps the low bits."""
    steps = quantizer.adding.round(codes - zero_point)
    low_bits = np.nan_to_num(_wrap(steps, _INT32))
    steps = np.where(np.abs(steps) < 2**31, steps, -(2.0**31) if x86 else low_bits)
    return saturate(quantizer, _wrap(steps + zero_point, _INT32), zero_point)


def _has_int16_codes(site: Site) -> bool:
    grid = site["terms"].left.value.grid
    return grid is not None and grid.limits[1] > 255


@cause(
    "wraps",
    "fault",
    "An integer wraps around where it should saturate or be widened.",
    "Clamp in float before the cast; read int8 as signed; subtract zero points and sum in 32 bits.",
)
def wraps(clues: Clues) -> Iterator[Edit]:
    yield from _saturating("casts codes without a clamp", _no_clamp)
    for text, x86 in (("casts to int32", True), ("keeps the low 32 bits", False)):
        saturation = partial(_through_int32, x86=x86)
        yield replacing(f"{text} before it clamps", "quantizer", saturation=saturation)
    yield replacing(
        "subtracts the zero point in the codes' own type",
        ("dynamic quantizer", "dequantizer"),
        centering=lambda q, codes, zero_point: _wrap(codes - zero_point, q.storage),
    )
    yield replacing(
        "subtracts the zero point in int8",
        "dequantizer",
        centering=lambda q, codes, zero_point: _wrap(codes - zero_point, _INT8),
    )
    text = "reads int8 activations as uint8"
    yield Edit(text, Kind.INPUT, _as_unsigned, lambda site: site.value.is_codes)
    yield replacing(
        "reads int8 codes as uint8",
        ("dynamic quantizer", "dequantizer"),
        lambda site: site.value.storage == _INT8,
        centering=lambda q, codes, zero_point: codes % 256 - zero_point,
    )
    for domain in DOMAINS:
        text = f"holds each group's sum over {domain} in an int16"
        yield of_integer_sums(text, domain, lambda *given: _wrap(block_sums(*given), _INT16))
    yield from for_formats(clues, values.byte_signs)
    yield of_integer_sums(
        "holds a sum of int16 codes in an int32",
        "codes less their zero point",
        lambda *given: _wrap(block_sums(*given), _INT32),
        _has_int16_codes,
    )
    int8 = partial(Edit, at=Kind.CODES, when=lambda site: site["weight"].bits == 8)
    yield int8("reads int8 weights as uint8", change=lambda codes, site: codes & 255)
    text = "adds 128 to int8 weights, and reads them as int8"
    yield int8(text, change=lambda codes, site: (codes & 255) - 128)
