"""Roundings as a file spells them: "bf16", "f16 toward zero", "f16, then bf16", "none"."""

import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opgauge.arithmetics.entries import Slip, not_a, unknown
from opgauge.numerics import formats
from opgauge.numerics.formats import Format, Rounding

DTYPE, NONE = "dtype", "none"
FORMATS = {
    form.name: form
    for form in (formats.F32, formats.TF32, formats.F16, formats.BF16, formats.E4M3, formats.E5M2)
}
NEAREST, TOWARD_ZERO, EITHER_WAY, LOOSELY = "to nearest", "toward zero", "either way", "loosely"
# Those that give one result. `EITHER_WAY` and `LOOSELY` leave a range.
MODES: dict[str, Rounding] = {
    NEAREST: np.rint,
    TOWARD_ZERO: np.trunc,
    "ties away": formats.half_away,
    "ties up": formats.half_up,
    "down": np.floor,
    "up": np.ceil,
    "to odd": formats.to_odd,
}
_OTHER_NAMES = {
    **dict.fromkeys(["float32", "fp32", "float"], "f32"),
    **dict.fromkeys(["float16", "fp16", "half"], "f16"),
    "bfloat16": "bf16",
}
_HINTS = {"truncate": TOWARD_ZERO, "truncated": TOWARD_ZERO, "rtz": TOWARD_ZERO, "rne": NEAREST}
_CUSTOM = re.compile(r"e([4-8])m([2-9]|1\d|2[0-3])")
_MOST_CASTS = 3


class Cast(NamedTuple):
    format: str
    mode: str = NEAREST

    def __str__(self) -> str:
        return self.format if self.mode == NEAREST else f"{self.format} {self.mode}"


Casts: TypeAlias = tuple[Cast, ...]  # one after another


def format_name(value: Any) -> str:
    """`dtype` stands for the op's own. `e8m12` has 8 bits of exponent and 12 of fraction."""
    if not isinstance(value, str):
        raise not_a('a format such as "bf16"', value)
    name = _OTHER_NAMES.get(value.lower(), value.lower())
    if name not in (*FORMATS, DTYPE) and not _CUSTOM.fullmatch(name):
        raise unknown("format", value, [*FORMATS, DTYPE])
    return name


def format_of(name: str, own: Format) -> Format:
    if name in FORMATS or (custom := _CUSTOM.fullmatch(name)) is None:
        return FORMATS.get(name, own)
    bias = 2 ** (int(custom[1]) - 1) - 1
    return Format(name, int(custom[2]) + 1, 1 - bias, bias)


def mode_name(value: Any, known: tuple[str, ...] = (*MODES, EITHER_WAY, LOOSELY)) -> str:
    if not isinstance(value, str):
        raise not_a(f'a rounding such as "{TOWARD_ZERO}"', value)
    name = " ".join(value.lower().split())
    if name in _HINTS:
        raise Slip(f"unknown rounding {value!r}; did you mean {_HINTS[name]!r}?")
    if name not in known:
        raise unknown("rounding", value, known)
    return name


def read_casts(value: Any) -> Casts:
    if not isinstance(value, str) or not value.strip():
        raise not_a('text such as "bf16" or "f16 toward zero"', value)
    if value.strip().lower() == NONE:
        return ()
    parts = " ".join(value.replace(",", " ").split()).split(" then ")
    if len(parts) > _MOST_CASTS:
        raise Slip(f"a value can be rounded at most {_MOST_CASTS} times in a row")
    pairs = (part.partition(" ")[::2] for part in parts)
    return tuple(Cast(format_name(name), mode_name(mode or NEAREST)) for name, mode in pairs)


def spelled(casts: Casts) -> str:
    return ", then ".join(map(str, casts)) or NONE
