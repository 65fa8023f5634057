"""Bits that are taken from the wrong place in a block."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.misreadings.making import of_fields, valued
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Bits, Field, Role, packed
from opgauge.package.encoding.numbers import UNSIGNED
from opgauge.package.encoding.weight import WeightFormat
from opgauge.reference.sites import Edit

_POWERS = (1, 2, 4, 8, 16, 32, 64, 128)
_AWQ = np.array([0, 4, 1, 5, 2, 6, 3, 7])  # the nibble of a 32-bit word that each weight has


def other_places(piece: Bits) -> dict[str, Array]:
    """Where else a kernel may look for each item of a piece. The words follow "reads them"."""
    starts, width, count = piece.starts, piece.width, len(piece.starts)
    at, item = int(starts.min()) // 8, np.arange(count)
    byte, shift = starts // 8 - at, starts % 8
    turned = 8 - width - shift
    found = {"from the other end of each byte": 8 * (at + byte) + turned}
    for run in (run for run in _POWERS if count % (run * 8 // width) == 0):
        layout = (
            "as neighbours in one byte" if run == 1 else f"as if each byte held j and j + {run}"
        )
        found[layout] = packed(count, at, width, run).starts
        found[f"{layout}, the top bits first"] = packed(count, at, width, run, True).starts
    for size in (size for size in (2, 4) if count * width % (8 * size) == 0):
        reverse = 8 * (at + (byte ^ size - 1))
        found[f"with the bytes of each {8 * size}-bit word in reverse"] = reverse + shift
        found[f"from the top of each {8 * size}-bit word down"] = reverse + turned
    if width == 4 and count % 8 == 0:
        found["in the order of AWQ"] = starts.reshape(-1, 8)[:, _AWQ].ravel()
        found["in the inverse of AWQ's order"] = starts.reshape(-1, 8)[:, _AWQ.argsort()].ravel()
    for bit in (bit for bit in (1, 2, 4) if width <= bit):
        found[f"without the shift by {bit} within a byte"] = starts & ~bit
        found[f"with the shift by {bit} within a byte the wrong way round"] = starts ^ bit
    for early in (early for early in (1, 2, 4) if early <= at):
        found[f"from {8 * early} bits too early"] = starts - 8 * early
    found["from the lowest bits of each byte"] = starts - shift
    found["from the top bits of each byte"] = starts - shift + 8 - width
    for step in (step for step in _POWERS if count <= 8 * step < 8 * count):
        found[f"from the first {step} again and again"] = starts[item % step]
        found[f"with every two runs of {step} exchanged"] = starts[item ^ step]
        if count > 2 * step:
            found[f"from each run of {step} twice"] = starts[item & ~step]
    distinct: dict[bytes, str] = {starts.tobytes(): ""}
    for words, places in found.items():
        distinct.setdefault(places.tobytes(), words)
    return {words: found[words] for words in distinct.values() if words}


def moved(number: int, starts: Array, field: Field) -> Field:
    """With one piece read from `starts`."""
    pieces = list(field.pieces)
    pieces[number] = replace(pieces[number], starts=starts)
    return replace(field, pieces=tuple(pieces))


def _moved_whole(starts: Array, field: Field) -> Field:
    """The other pieces follow the lowest, so each code is right but goes to the wrong weight."""
    order = np.argsort(field.pieces[0].starts)
    items = order[np.searchsorted(field.pieces[0].starts[order], starts)]
    return replace(field, pieces=tuple(replace(p, starts=p.starts[items]) for p in field.pieces))


def code_orders(form: WeightFormat) -> Iterator[Edit]:
    low, *others = form.roles[Role.CODES].pieces
    if low.width == 8:
        return
    what = "the nibbles" if low.width == 4 else f"the {low.width}-bit fields"
    for words, starts in other_places(low).items():
        yield of_fields(f"reads {what} {words}", [Role.CODES], partial(moved, 0, starts))
        if others:
            text = f"reads {what} {words}, each with its own high bits"
            yield of_fields(text, [Role.CODES], partial(_moved_whole, starts))


def _with_high_bits(low: int, change: Array, field: Field, stored: Array, right: Array) -> Array:
    return field.number.read(stored % low + change[stored // low], field.bits + 1)


def high_bits(form: WeightFormat) -> Iterator[Edit]:
    codes = form.roles[Role.CODES]
    if len(codes.pieces) != 2 or codes.bits > 8:
        return
    low, high = 2 ** codes.pieces[0].width, codes.pieces[1]
    each = np.arange(2**high.width)
    inverts = "inverts the high bits of each code"
    if high.width == 1 and codes.number != UNSIGNED:
        inverts = "inverts the high bit of each code, as if that were two's complement"
    for text, change in {
        "leaves out the high bits of each code": 0 * each,
        inverts: each[::-1] * low,
        "takes the high bits of each code as set": (0 * each + each[-1]) * low,
        "shifts the high bits of each code one place too few": each * low // 2,
        "shifts the high bits of each code one place too many": each * low * 2,
        "adds the high bits of each code without shifting them": each,
        "keeps only the lowest of the high bits": each % 2 * low,
    }.items():
        yield valued(text, [Role.CODES], partial(_with_high_bits, low, change, codes))
    places, count = other_places(high), len(high.starts)
    item = np.arange(count)
    for by in (1, -1, 4, -4):
        later = np.where(item < count // 2, item, (item + by) % count)
        places[f"of weight j {by:+d} for weight j"] = np.roll(high.starts, -by)
        places[f"of weight j {by:+d} in the second half of a block"] = high.starts[later]
    for words, starts in places.items():
        yield of_fields(f"reads the high bits {words}", [Role.CODES], partial(moved, 1, starts))
