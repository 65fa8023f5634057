"""The small integer scales and minimums of a super-block, unpacked wrongly."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.misreadings.making import (
    Roles,
    exchanging,
    of_each,
    of_fields,
    present,
    spoken,
    taking,
)
from opgauge.diagnosis.misreadings.places import moved, other_places
from opgauge.diagnosis.misreadings.values import other_integers
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Bits, Field, Role
from opgauge.package.encoding.weight import WeightFormat
from opgauge.reference.sites import Edit

_BOTH = Role.SUB_SCALE, Role.SUB_MINIMUM


def sub_block_scales(form: WeightFormat) -> Iterator[Edit]:
    for roles in present(form, [Role.SUB_SCALE], _BOTH):
        yield from misread_fields(form, roles)
    if Role.SUB_MINIMUM in form.roles:
        yield exchanging("exchanges each sub-block's scale and minimum", *_BOTH)
        text = "takes each sub-block's minimum for its scale"
        yield taking(text, Role.SUB_MINIMUM, Role.SUB_SCALE)


def misread_fields(form: WeightFormat, roles: Roles) -> Iterator[Edit]:
    field, what = form.roles[roles[0]], spoken(roles)
    yield of_each(f"leaves out each {what}", roles, np.ones_like)
    if len(roles) == 1:
        yield from other_integers(f"each {what}", roles[0], field)
    if len(field.pieces) != 2:
        return
    text = f"leaves out the top bits of each {what}"
    yield of_fields(text, roles, lambda own: replace(own, pieces=own.pieces[:1]))
    first = min(form.roles[r].pieces[0].starts.min() for r in _BOTH if r in form.roles)
    text = f"reads the {what}s as numbers of {field.bits} bits that follow one another"
    yield of_fields(text, roles, partial(_in_a_stream, first))
    if Role.SUB_MINIMUM in form.roles:
        yield from _of_six_bits(form, roles)
        return
    for number, part in enumerate(("low nibbles", "top bits")):
        for words, starts in other_places(field.pieces[number]).items():
            text = f"reads the {part} of the {what}s {words}"
            yield of_fields(text, roles, partial(moved, number, starts))


def _in_a_stream(first: int, field: Field) -> Field:
    """The minimums come after all the scales."""
    items = np.arange(field.count) + field.count * (field.role is Role.SUB_MINIMUM)
    pairs = (Bits(2, first + field.bits * items + bit) for bit in range(0, field.bits, 2))
    return replace(field, pieces=tuple(pairs))


def _as_the_first_half(field: Field) -> Field:
    item = np.arange(field.count)
    return replace(
        field, pieces=tuple(replace(p, starts=p.starts[0] + 8 * item) for p in field.pieces)
    )


def _of_six_bits(form: WeightFormat, roles: Roles) -> Iterator[Edit]:
    """A block's first half has six bits of a byte each, and its second half what is left over."""
    count, what = form.roles[roles[0]].count, spoken(roles)

    def in_half(half: int, text: str, change: Callable[[Array], Array]) -> Edit:
        def edited(numbers: Array) -> Array:
            halves = np.arange(numbers.shape[1]) % count // (count // 2)
            return np.where(halves == half, change(numbers), numbers)

        return of_each(text, roles, edited)

    for half, words in enumerate(("first", "second")):
        text = f"leaves out the top bits of each {what} in a block's {words} half"
        yield in_half(half, text, lambda a: a % 16)
    text = f"does not mask each {what} in a block's first half to six bits"
    yield in_half(0, text, lambda a: a + 64 * (np.roll(a, -count // 2, 1) // 16))
    for shift in (0, 2, 6):
        text = f"shifts the top bits of a later {what} up by {shift}, not 4"
        yield in_half(1, text, partial(_with_top_bits_at, shift))

    yield of_fields(
        f"unpacks a later {what} in the way of the first ones", roles, _as_the_first_half
    )
    for by in (4, -4, 8):
        text = f"takes the top bits of a later {what} from the byte {by:+d} places on"
        yield _later(text, roles, 1, {r: form.roles[r].pieces[1].starts + 8 * by for r in roles})
    text = f"takes the top bits of a later {what} from the byte that has its low ones"
    own_bytes = form.roles[Role.SUB_SCALE].pieces[0].starts + 6
    yield _later(text, roles, 1, dict.fromkeys(roles, own_bytes))
    for number, words in enumerate(("low nibble", "top bits")):
        text = f"takes the {words} of a later {what} from the other of scale and minimum"
        others = (form.roles[role].pieces[number].starts for role in reversed(_BOTH))
        yield _later(text, roles, number, dict(zip(_BOTH, others, strict=True)))


def _with_top_bits_at(shift: int, numbers: Array) -> Array:
    shifted: Array = numbers % 16 + numbers // 16 * 2**shift
    return shifted


def _later(text: str, roles: Roles, number: int, starts: dict[Role, Array]) -> Edit:
    """In a block's second half, one piece of each field is read from its `starts`."""

    def change(field: Field) -> Field:
        is_later = np.arange(field.count) >= field.count // 2
        places = np.where(is_later, starts[field.role], field.pieces[number].starts)
        return moved(number, places, field)

    return of_fields(text, roles, change)
