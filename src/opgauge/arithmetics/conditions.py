"""When a rule holds: for which ops, schemes, dtypes and sizes.

In `ops`, `convolution` and `matmul` stand for all of their kind, and a requantization counts as the
op before it. In `schemes`, `int4wo`, `8da4w`, `gguf`, `fp8`, `fp8_e4m3` and `fp8_e5m2` stand for
all that start so. `dtypes` may also name f64. A depthwise convolution has 1 for both `channels` and
`filters`. `has_bias` is for an engine that adds the bias in a second kernel, and so rounds before
it only where there is one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opgauge.arithmetics import facts
from opgauge.arithmetics.entries import flag, not_a, one_or_more, unknown, word
from opgauge.arithmetics.facts import Facts
from opgauge.arithmetics.roundings import format_name
from opgauge.package.codecs import formats_by_scheme

DTYPES = ("f32", "f16", "bf16", "f64", "e4m3", "e5m2")
_SCHEMES = (
    *("float", *facts.STATIC, "w8a32", "int8wo", "int4wo", "int4wo_g32", "int4wo_g128"),
    *("8da4w", "8da4w_g32", "8da4w_g128", "int4wo_asym", "int4wo_asym_g32", "onnx_dynamic"),
    *("gguf", "fp8", "fp8_e4m3", "fp8_e5m2", *formats_by_scheme()),
)
_SCHEME = re.compile(r"(int[1-8]wo|8da[1-8]w)(_g[1-9]\d{0,5})?")
_NUMBER = r"(-?\d{1,12})"
_SIZES = 'a number, or text such as "17..", "2..64", "multiple of 4" or "not multiple of 4"'


@dataclass(frozen=True)
class Span:
    """Some whole numbers."""

    low: int | None = None
    high: int | None = None
    multiple_of: int = 1
    not_multiple_of: int | None = None

    def __contains__(self, size: int) -> bool:
        inside = (self.low is None or self.low <= size) and (self.high is None or size <= self.high)
        barred = self.not_multiple_of is not None and size % self.not_multiple_of == 0
        return inside and size % self.multiple_of == 0 and not barred

    @property
    def written(self) -> int | str:
        if self.low is not None and self == Span(self.low, self.low):
            return self.low
        ends = "..".join("" if end is None else str(end) for end in (self.low, self.high))
        parts = [ends] if ends != ".." else []
        parts += [f"multiple of {self.multiple_of}"] if self.multiple_of > 1 else []
        parts += [f"not multiple of {self.not_multiple_of}"] if self.not_multiple_of else []
        return " and ".join(parts) or "multiple of 1"


_PHRASES: dict[str, Callable[..., dict[str, int]]] = {
    f"=?{_NUMBER}": lambda n: {"low": n, "high": n},
    rf"{_NUMBER}\.\.{_NUMBER}": lambda low, high: {"low": low, "high": high},
    rf"{_NUMBER}\.\.": lambda n: {"low": n},
    rf"\.\.{_NUMBER}": lambda n: {"high": n},
    f">={_NUMBER}": lambda n: {"low": n},
    f">{_NUMBER}": lambda n: {"low": n + 1},
    f"<={_NUMBER}": lambda n: {"high": n},
    f"<{_NUMBER}": lambda n: {"high": n - 1},
    r"a?multipleof([1-9]\d{0,11})": lambda n: {"multiple_of": n},
    r"nota?multipleof([1-9]\d{0,11})": lambda n: {"not_multiple_of": n},
}


def _span(value: Any) -> Span:
    if type(value) not in (int, str):
        raise not_a(_SIZES, value)
    given: dict[str, int] = {}
    for part in "".join(str(value).lower().split()).split("and"):
        matches = ((re.fullmatch(pattern, part), read) for pattern, read in _PHRASES.items())
        more = next((read(*map(int, match.groups())) for match, read in matches if match), None)
        if more is None or more.keys() & given.keys():
            raise not_a(_SIZES, value)
        given |= more
    if given.keys() >= {"low", "high"} and given["low"] > given["high"]:
        raise not_a("a range from the lower end to the higher", value)
    return Span(**given)


def _scheme(value: Any) -> str:
    if isinstance(value, str) and _SCHEME.fullmatch(value):
        return value
    return word("scheme", _SCHEMES)(value)


def _dtype(value: Any) -> str:
    return "f64" if value == "f64" else word("dtype", DTYPES)(format_name(value))


def _op(value: Any) -> str:
    if not isinstance(value, str):
        raise not_a('the name of an op, such as "linear"', value)
    if value not in facts.op_names():
        raise unknown("op", value, facts.op_names())
    return value


READERS: dict[str, Callable[[Any], Any]] = {
    "ops": _op,
    "schemes": _scheme,
    "dtypes": _dtype,
    **dict.fromkeys(facts.SIZES, _span),
    "has_bias": flag,
}


@dataclass(frozen=True)
class Condition:
    """It holds if any of its options does."""

    key: str
    options: tuple[Any, ...]

    @classmethod
    def of(cls, key: str, value: Any) -> "Condition":
        return cls(key, one_or_more(READERS[key], value))

    def holds(self, node: Facts) -> bool:
        if self.key == "ops":
            return not node.ops.isdisjoint(self.options)
        if self.key == "schemes":  # "int4wo" stands for any size of group, and "gguf" for any type
            return any(f"{node.scheme}_".startswith(f"{option}_") for option in self.options)
        if self.key == "dtypes":
            return node.dtype in self.options
        if self.key == "has_bias":
            return node.has_bias in self.options
        return self.key in node.sizes and any(node.sizes[self.key] in s for s in self.options)

    @property
    def written(self) -> list[Any]:
        return [o.written if isinstance(o, Span) else o for o in self.options]

    def __str__(self) -> str:
        if self.key in facts.SIZES:
            return f"{self.key} = {' or '.join(map(str, self.written))}"
        if self.key == "has_bias":
            return f"{' or '.join('with' if has else 'without' for has in self.options)} a bias"
        return "/".join(self.written)
