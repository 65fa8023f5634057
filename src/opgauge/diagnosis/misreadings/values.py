"""Codes and small integers whose bits are right, but are read as the wrong number."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opgauge.diagnosis.misreadings.floats import has_e8m0, other_floats
from opgauge.diagnosis.misreadings.making import read_as, valued
from opgauge.package.codecs import formats
from opgauge.package.dtypes import Array
from opgauge.package.encoding import numbers
from opgauge.package.encoding.layout import Field, Role
from opgauge.package.encoding.numbers import Float, Integer, Table
from opgauge.package.encoding.weight import WeightFormat
from opgauge.reference.encoded_weights import CODES
from opgauge.reference.sites import Edit, Site

_CODES = [Role.CODES]


def other_integers(what: str, role: Role, field: Field) -> Iterator[Edit]:
    right, half = field.number, 2 ** (field.bits - 1)
    if not isinstance(right, Integer):
        return
    ways = {"as unsigned": Integer(), "as two's complement": Integer(signed=True)}
    biases = [half, half - 1, half + 1, half // 2, 2 * half] if right.bias else [half, half - 1]
    ways |= {f"as unsigned, less {bias}": Integer(bias) for bias in biases}
    ways[f"as two's complement, less {half}"] = Integer(half, signed=True)
    if role is Role.CODES and right.bias and field.pieces[-1].width == 1:
        del ways["as two's complement"]  # which is the same as inverting the high bit
    for words, number in ways.items():
        if number != right:
            yield read_as(f"reads {what} {words}", [role], number)
    if right != numbers.UNSIGNED:
        yield valued(f"ignores the sign of {what}", [role], lambda _, right: np.abs(right))
        text = f"does not extend the sign of {what} after it subtracts"
        yield valued(text, [role], lambda _, right: right % (2 * half))
        if right.bias:
            text = f"subtracts {right.bias} from {what} in an unsigned byte"
            yield valued(text, [role], lambda _, right: right % 256)


def _unmasked(change: Callable[[Array, Array, Array], Array], codes: Array, site: Site) -> Array:
    """`change` takes each nibble, whether it is the high one, and the other nibble of its byte."""
    field = site["weight"].format.roles[Role.CODES]
    starts, k = field.pieces[0].starts, codes.shape[1]
    blocks = np.pad(codes, [(0, 0), (0, -k % len(starts))]).reshape(len(codes), -1, len(starts))
    nibbles, order = (blocks + getattr(field.number, "bias", 0)) % 16, np.argsort(starts)
    partners = order[np.searchsorted(starts[order], starts ^ 4).clip(max=len(starts) - 1)]
    errors = change(nibbles, starts & 4 > 0, nibbles[..., partners])
    wrong: Array = codes + errors.reshape(len(codes), -1)[:, :k]
    return wrong


def nibble_signs(form: WeightFormat) -> Iterator[Edit]:
    field = form.roles[Role.CODES]
    if field.bits >= 8:
        return
    if not isinstance(field.number, Integer):
        yield valued("ignores the sign of each code", _CODES, lambda _, right: np.abs(right))
        entries = field.number.read(np.arange(16), 4)
        text = "takes a code with its top bit set for two's complement"
        yield valued(text, _CODES, lambda q, right: np.where(q > 8, -entries[-q % 16], right))
        yield valued("flips the top bit of each code", _CODES, lambda q, _: entries[q ^ 8])
        return
    yield from other_integers("each code", Role.CODES, field)
    for text, change in {
        "shifts the high nibble down as a signed byte": lambda q, high, _: -16 * (high & (q > 7)),
        "masks the high nibble, but does not shift it down": lambda q, high, _: 15 * q * high,
        "does not mask the low nibble": lambda q, high, other: 16 * other * ~high,
    }.items():
        if field.pieces[0].width == 4:
            yield Edit(text, CODES, partial(_unmasked, change))


def byte_signs(form: WeightFormat) -> Iterator[Edit]:
    if (field := form.roles[Role.CODES]).bits == 8:
        yield from other_integers("each int8 code", Role.CODES, field)


def lowest_code(form: WeightFormat) -> Iterator[Edit]:
    field = form.roles[Role.CODES]
    if isinstance(field.number, Integer) and field.number != numbers.UNSIGNED:
        lowest = -field.largest
        for wrong in (lowest + 1, -lowest):
            text = f"reads the weight code {lowest:.0f} as {wrong:.0f}"
            yield valued(text, _CODES, partial(_replaced, lowest, wrong))


def _replaced(old: float, new: float, stored: Array, right: Array) -> Array:
    return np.where(right == old, new, right)


def with_entry(index: int, value: float) -> Edit:
    def wrong(stored: Array, right: Array) -> Array:
        return np.where(stored == index, value, right)

    return valued(f"has {value:.9g} for the code {index} in its table", _CODES, wrong)


def code_values(form: WeightFormat) -> Iterator[Edit]:
    field = form.roles[Role.CODES]
    if isinstance(field.number, Float):
        yield from other_floats(form, _CODES, "weight")
    if field.bits == 4 and not isinstance(field.number, Integer):
        yield from _other_tables(field)
    if field.bits == 8 and isinstance(field.number, Float):
        yield read_as("reads fp8 weights as int8", _CODES, numbers.SIGNED)
        text = "reads fp8 weights with the other split of exponent and fraction, and no NaN"
        yield valued(text, _CODES, partial(_shifted_out, 2 if field.number == numbers.E4M3 else 3))
    if field.bits == 8 and not isinstance(field.number, Integer) and not has_e8m0(form):
        text = "reads fp8 weights with an exponent bias that is one more, as in the fnuz types"
        yield valued(text, _CODES, lambda _, right: right / 2)
        text = "reads fp8 weights with an exponent bias that is one less"
        yield valued(text, _CODES, lambda _, right: right * 2)


def _shifted_out(fraction_bits: int, stored: Array, right: Array) -> Array:
    exponent, fraction = np.divmod(stored & 127, 2**fraction_bits)
    bias = 2 ** (6 - fraction_bits) - 1
    size = ((exponent > 0) + fraction / 2**fraction_bits) * 2.0 ** (np.maximum(exponent, 1) - bias)
    signed: Array = np.where(stored > 127, -size, size)
    return signed


def _other_tables(field: Field) -> Iterator[Edit]:
    q = np.arange(16)
    right = field.number.read(q, 4)
    tables = {"the code less 8": q - 8.0, "the code itself": q, "two's complement": (q ^ 8) - 8}
    for other in formats().values():
        if (own := other.roles[Role.CODES]).bits == 4 and not isinstance(own.number, Integer):
            tables[f"its value in {other.scheme}"] = own.number.read(q, 4)
    halved = {f"half of {words}": table / 2 for words, table in tables.items()}
    doubled = {f"twice {words}": table * 2 for words, table in tables.items()}
    # Where a format's table is doubled and its scale halved, a kernel's need not be.
    tables |= {**halved, **doubled} if right[7] in (6, 12) else {}
    tables |= {
        "evenly spaced values": np.linspace(right.min(), right.max(), 16),
        "the code less 8, over 8": (q - 8) / 8,
        "the code less 7, over 8": (q - 7) / 8,
        "the table's entry from its other end": right[::-1],
        "the table's next entry": right[np.minimum(q + 1, 15)],
        "the table's previous entry": right[np.maximum(q - 1, 0)],
        "the table's entry as an unsigned byte": right % 256,
        "the table's entry rounded to f16": numbers.F16.rounded(right),
        "the table's entry rounded to bf16": numbers.BF16.rounded(right),
    }
    for words, table in tables.items():
        if not np.array_equal(table * right[7], right * table[7]):  # which is a gain
            yield read_as(f"takes each code for {words}", _CODES, Table(tuple(table)))
