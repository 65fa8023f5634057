"""What a rule can state. Each key has one line in `KEYS`: how it is read, written and said.

docs/arithmetics.md introduces every key. The finer points are these:

- `accuracy`, `may_flush`, `rounding`, `winograd`, an accumulator in any order, and a rounding
  "either way" or "loosely" only leave room, and so always hold. "loosely" is for values such as
  flash attention's probabilities.
- With a list for `round.PLACE`, a method takes one of its items throughout.
- A flushed denormal keeps its sign. The denormals are those of the format that the place is rounded
  to, or else of the dtype; for a formula's inner steps, of float32.
- `accuracy` counts ulps of the dtype, and replaces the function's default. That of exp also holds
  in a softmax of codes.
- `activation_quantizer` replaces any quantizer of the graph's. Its symmetric 8-bit codes go from
  -127 to 127.
- `saturating_pairs` is for x86 without VNNI, which multiplies uint8 by int8 codes. A convolution
  pairs its terms tap by tap, and either goes on into the next tap or does not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from opgauge.arithmetics import entries, places, roundings
from opgauge.arithmetics.entries import Slip, as_written, entry, flag, number, one_or_more, whole
from opgauge.arithmetics.roundings import EITHER_WAY, MODES, NEAREST, NONE, format_name, mode_name
from opgauge.numerics.functions import FUNCTIONS

# Only rounding to nearest makes codes. Any other way is off by half a code on average: a fault.
_to_codes = partial(mode_name, known=(NEAREST, "ties away", "ties up"))
_LONGEST = 1 << 16
_SUMMANDS = {"codes": "the codes", "inputs": "the inputs", "either": "the codes or the inputs"}


@dataclass(frozen=True)
class Accumulator:
    """How terms are added up.

    In turn, term k goes to lane k mod `lanes`. A convolution takes its kernel "by rows" or "by
    columns", with all channels at each tap, or with the taps "inner": all taps of each channel.

    In "any" order, the sum is bounded for every split of K into runs and lanes. That leaves out
    only an order that depends on the data, such as a sorted one. Under a tensor core's accumulator,
    on normal data at K = 4,096, a dropped term, a gain of 1.005 and a sum in bf16 all still fail.
    """

    format: str = entry("f32", format_name)
    rounding: str = entry(NEAREST, partial(mode_name, known=(*MODES, EITHER_WAY)))
    block: int = entry(1, whole(1, _LONGEST))  # so many terms are added with one rounding
    alignment: int | None = entry(None, whole(8, 40))  # fraction bits kept below the largest term
    promote: int | None = entry(None, whole(2, _LONGEST))  # terms that go to float32 at a time
    order: str = entry("any", entries.word("order", ("any", "in turn")))
    # The rest is for a known order.
    lanes: int = entry(1, whole(1, 256))
    fused: bool = entry(True, flag)  # whether a product goes unrounded into its sum
    bias: str = entry("last", entries.word("place for the bias", ("first", "last")))
    taps: str = entry("by rows", entries.word("order of taps", ("by rows", "by columns", "inner")))

    def __post_init__(self) -> None:
        if self.order == "any" and (self.lanes, self.bias, self.taps) != (1, "last", "by rows"):
            raise Slip('lanes, bias and taps need order = "in turn"')
        if self.order != "any" and (self.alignment or self.rounding == EITHER_WAY):
            raise Slip("a sum that is aligned, or rounds either way, is held in any order", "order")

    @property
    def is_predicted(self) -> bool:
        return self.order != "any"

    def __str__(self) -> str:
        parts = [f"in {roundings.Cast(self.format, self.rounding)}"]
        parts += [f"in blocks of {self.block}"] if self.block > 1 else []
        parts += [f"aligned to {self.alignment} bits"] if self.alignment else []
        parts += [f"moved to float32 every {self.promote} terms"] if self.promote else []
        parts += [f"in {self.lanes} lanes"] if self.lanes > 1 else []
        parts += ["in turn"] if self.order != "any" else []
        parts += [f"taps {self.taps}"] if self.taps != "by rows" else []
        parts += [] if self.fused else ["with rounded products"]
        return ", ".join([*parts, *(["from the bias"] if self.bias == "first" else [])])


def _block(value: Any) -> int | str:
    named = entries.word("block", ("token", "group", "tensor"))
    return named(value) if isinstance(value, str) else whole(2, _LONGEST)(value)


@dataclass(frozen=True)
class ActivationQuantizer:
    """How a linear takes its activations to integers at run time."""

    bits: int = entry(8, whole(4, 16))
    symmetric: bool = entry(False, flag)
    block: int | str = entry("token", _block)
    divisor: float | None = entry(None, number(7, 32768))  # of max|x|; by default the top code
    scale: str = entry("f32", format_name)  # what the scale is stored in
    rounding: str = entry(NEAREST, _to_codes)
    sums: str = entry(NONE, entries.word("kind of sum", (NONE, *_SUMMANDS)))  # stored as the scale
    scale_products: str = entry("f32", format_name)  # of the two sides' scales, and minimum by sum

    def __post_init__(self) -> None:
        top = 2 ** (self.bits - 1) - 1
        if self.divisor is not None and not (self.symmetric and top <= self.divisor <= top + 1):
            raise Slip(f"a divisor needs symmetric = true, and is {top} to {top + 1}", "divisor")
        if self.scale_products != "f32" and self.sums == NONE:
            raise Slip('scale_products needs sums = "codes" or "inputs"', "scale_products")

    def __str__(self) -> str:
        way = "symmetrically" if self.symmetric else "asymmetrically"
        way += f" by max|x| / {self.divisor:g}" if self.divisor else ""
        scope = f"in blocks of {self.block}" if type(self.block) is int else f"per {self.block}"
        more = [f"with {self.scale} scales"] if self.scale != "f32" else []
        more += [self.rounding] if self.rounding != NEAREST else []
        more += [f"with sums of {_SUMMANDS[self.sums]}"] if self.sums != NONE else []
        products = self.scale_products
        more += [f"scales multiplied in {products}"] if products != "f32" else []
        return ", ".join([f"quantized to {self.bits} bits {way}", scope, *more])


@dataclass(frozen=True)
class Quantize:
    """How a quantize op goes from x to its code. What is None stays as recorded."""

    rounding: str | None = entry(None, _to_codes)
    inverse: str | None = entry(None, lambda v: NONE if v == NONE else format_name(v))
    scale: str | None = entry(None, format_name)  # what it is rounded to first
    product: str | None = entry(None, format_name)
    zero_point: str | None = entry(None, entries.word("place", ("before", "after")))
    loose_ties: bool = entry(False, flag)  # what float32 can't tell from a tie may go either way

    def __str__(self) -> str:
        parts = [f"rounds {self.rounding}"] if self.rounding else []
        parts += [f"takes the scale in {self.scale}"] if self.scale else []
        if self.inverse:
            parts += ["divides" if self.inverse == NONE else f"takes 1 / scale in {self.inverse}"]
        parts += [f"scales in {self.product}"] if self.product else []
        parts += [f"adds the zero point {self.zero_point} rounding"] if self.zero_point else []
        parts += ["may round either way next to a tie"] if self.loose_ties else []
        return ", ".join(parts) or "is as recorded"


@dataclass(frozen=True)
class Accuracy:
    """The larger of `ulps + ulps_per_x |x|` and `absolute + absolute_per_x |x|`."""

    ulps: float = entry(0.5, number(0.5, 8192))
    ulps_per_x: float = entry(0, number(0, 64))
    absolute: float = entry(0, number(0, 2.0**-7))
    absolute_per_x: float = entry(0, number(0, 2.0**-7))

    def __str__(self) -> str:
        def linear(first: float, slope: float) -> str:
            parts = [f"{first:.3g}"] * bool(first) + [f"{slope:.3g}|x|"] * bool(slope)
            return " + ".join(parts)

        absolute = linear(self.absolute, self.absolute_per_x)
        return f"{linear(self.ulps, self.ulps_per_x)} ulps" + f" or {absolute}" * bool(absolute)


@dataclass(frozen=True)
class Lookup:
    """A table of a function, with an entry for each number of a narrow format."""

    format: str = entry("f16", format_name)  # of the argument and of the entry
    below: float | None = entry(None, number(1, 65504))  # a larger magnitude goes past the table

    def __str__(self) -> str:
        reach = f" below {self.below:g}" if self.below else ""
        return f"from a table in {self.format}{reach}"


class Key(NamedTuple):
    read: Callable[[Any], Any]
    write: Callable[[Any], Any]
    say: Callable[[Any], str]


def _rounding(place: str) -> Key:
    def say(options: tuple[roundings.Casts, ...]) -> str:
        ways = " or ".join(map(roundings.spelled, filter(None, options)))
        said = [f"rounded to {ways}"] * bool(ways) + ["not rounded"] * (() in options)
        return f"{places.words_for(place)} {', or '.join(said)}"

    return Key(
        partial(one_or_more, roundings.read_casts),
        lambda options: as_written(list(map(roundings.spelled, options))),
        say,
    )


def _flushing(how: str) -> Key:
    def read(value: Any) -> tuple[str, ...]:
        named = entries.word("place", places.NAMES)
        return () if value in (NONE, []) else one_or_more(named, value)

    def say(names: tuple[str, ...]) -> str:
        return f"denormals {how} in {' and '.join(map(places.words_for, names)) or 'nothing'}"

    return Key(read, lambda names: as_written(names or [NONE]), say)


def _table(kind: type, example: str, subject: str, if_none: str) -> Key:
    return Key(
        lambda value: None if value == NONE else entries.from_table(kind, value, example),
        lambda record: NONE if record is None else entries.to_table(record),
        lambda record: f"{subject} {record or if_none}",
    )


def _accuracy(name: str) -> Key:
    def read(value: Any) -> Accuracy:
        table = {"ulps": value} if isinstance(value, int | float) else value
        return entries.from_table(Accuracy, table, "{ ulps = 3, absolute = 1e-5 }, or a number")

    def write(accuracy: Accuracy) -> Any:
        return accuracy.ulps if accuracy == Accuracy(accuracy.ulps) else entries.to_table(accuracy)

    return Key(read, write, lambda accuracy: f"{name} within {accuracy}")


def _plain(read: Callable[[Any], Any], say: Callable[[Any], str]) -> Key:
    return Key(read, lambda value: value, say)


REQUANTIZERS = {
    "single": "once",
    "double": "twice",
    "double ties up": "twice, halves upward",
    "any": "once or twice",
}
PAIRS = {
    "neighbours": "pairs of integer products saturate at 16 bits",
    "within taps": "pairs of integer products within a tap saturate at 16 bits",
    NONE: "integer products are added in 32 bits",
}
INEXACT = [name for name, function in FUNCTIONS.items() if not function.is_exact]
_SUMS = '{ format = "f16" }'

KEYS: dict[str, Key] = {
    **{f"round.{name}": _rounding(name) for name in places.NAMES},
    "rounding": _plain(
        partial(mode_name, known=(NEAREST, EITHER_WAY)), "every operation rounds {}".format
    ),
    "flush": _flushing("flushed"),
    "may_flush": _flushing("may be flushed"),
    "activation_quantizer": _table(
        ActivationQuantizer, "{ symmetric = true, block = 32 }", "activations", "left in float"
    ),
    "accumulator": _table(Accumulator, _SUMS, "sums", "in float32"),
    "row_accumulator": _table(Accumulator, _SUMS, "sums of rows", "in float32"),
    "winograd": _plain(flag, lambda on: "Winograd's convolution" if on else "direct convolution"),
    **{f"accuracy.{name}": _accuracy(name) for name in ("outputs", *INEXACT)},
    **{f"lookup.{name}": _table(Lookup, _SUMS, name, "is computed") for name in INEXACT},
    "quantize": _table(Quantize, '{ rounding = "ties away" }', "quantize", "is as recorded"),
    "scale_floor": _plain(number(0, 1e-2), "dynamic scales floored at {:.3g}".format),
    "floor_keeps_zero_point": _plain(
        flag, lambda on: f"a floored scale {'keeps' if on else 'moves'} its zero point"
    ),
    "scale_of_zeros": _plain(number(1e-38, 1), "a row of zeros gets the scale {:.3g}".format),
    "requantize": Key(
        partial(one_or_more, entries.word("way to requantize", REQUANTIZERS)),
        as_written,
        lambda ways: f"requantize rounds {' or '.join(REQUANTIZERS[way] for way in ways)}",
    ),
    "saturating_pairs": _plain(entries.word("way to pair products", PAIRS), PAIRS.__getitem__),
    "multiplier_bits": _plain(whole(8, 31), "multipliers of {} bits".format),
}
