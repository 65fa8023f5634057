"""Scales, minimums and zero points that are mixed up, or taken from a neighbour."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.misreadings.making import (
    Roles,
    of_each,
    of_fields,
    of_parameters,
    present,
    spoken,
)
from opgauge.diagnosis.misreadings.places import moved, other_places
from opgauge.diagnosis.misreadings.values import other_integers
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Field, Role
from opgauge.package.encoding.weight import Numbers, WeightFormat
from opgauge.reference.encoded_weights import FORMAT
from opgauge.reference.sites import Edit, Site

_SCALE, _SUB_SCALE, _MINIMUM, _SUB_MINIMUM, _ZERO_POINT = (
    Role.SCALE,
    Role.SUB_SCALE,
    Role.MINIMUM,
    Role.SUB_MINIMUM,
    Role.ZERO_POINT,
)
_INDICES: dict[str, Callable[[Array, int], Array]] = {
    "the next {}, wrapping around": lambda i, count: (i + 1) % count,
    "the previous {}, wrapping around": lambda i, count: (i - 1) % count,
    "the next {}": lambda i, count: i + 1,
    "the previous {}": lambda i, count: i - 1,
    "the first {}": lambda i, count: 0 * i,
    "the last {}": lambda i, count: 0 * i + count,
    "the other {} of each pair": lambda i, count: i ^ 1,
    "the first {} of each pair": lambda i, count: i & -2,
    "{} i / 2": lambda i, count: i // 2,
    "the same {} of the first half": lambda i, count: i % max(count // 2, 1),
    "{} i, counted from the end": lambda i, count: count - 1 - i,
}


def _indexed(index: Callable[[Array, int], Array], axis: int, run: int, numbers: Array) -> Array:
    """Along an axis of [rows, blocks, the `run` numbers of a block]."""
    blocks = numbers.reshape(len(numbers), -1, run)
    count = blocks.shape[axis]
    return blocks.take(index(np.arange(count), count), axis, mode="clip").reshape(numbers.shape)


def neighbours(names: dict[int, str], run: int = 1) -> Iterator[tuple[str, Callable[..., Array]]]:
    """Whose numbers a kernel may take instead, and how. `names` has a word for some axes."""
    for axis, name in names.items():
        for words, index in _INDICES.items():
            yield words.format(name), partial(_indexed, index, axis, run)
    if 1 in names:
        yield f"the {names[1]} that is stored next", partial(np.roll, shift=-run)
        yield f"the {names[1]} that is stored before", partial(np.roll, shift=run)
    if names.keys() >= {0, 1}:
        yield "a grid that is read by columns", lambda a: a.reshape(a.shape[::-1]).T
        yield "a grid that is stored by columns", lambda a: a.T.reshape(a.shape)


def _of_neighbours(form: WeightFormat, roles: Roles) -> Iterator[Edit]:
    field = form.roles[roles[0]]
    if field.role in (_SUB_SCALE, _SUB_MINIMUM):
        ways = [*neighbours({2: "sub-block"}, field.count)]
        ways += [(words, pick) for words, pick in neighbours({1: "block"}, field.count)][:5]
    else:
        ways = [*neighbours({1: "block", 0: "row" if field.plane.rows == 1 else "row of tiles"})]
    for words, pick in ways:
        yield of_each(f"takes the {spoken(roles)} of {words}", roles, pick)


def scale_indices(form: WeightFormat) -> Iterator[Edit]:
    sets = [_SCALE], [_SUB_SCALE], [_SCALE, _MINIMUM], [_SUB_SCALE, _SUB_MINIMUM]
    for roles in present(form, *sets, [_SCALE, _ZERO_POINT]):
        yield from _of_neighbours(form, roles)


def _exchanged(number: int, roles: Roles, form: WeightFormat, site: Site) -> WeightFormat:
    """Each of `roles` takes one piece from the other of the two sub-block fields."""
    other = {_SUB_SCALE: form.roles[_SUB_MINIMUM], _SUB_MINIMUM: form.roles[_SUB_SCALE]}
    changed = []
    for role in roles:
        own, theirs = form.roles[role].pieces[number].starts, other[role].pieces[number].starts
        later = np.arange(len(own)) >= len(own) // 2
        changed.append(moved(number, np.where(later, theirs, own), form.roles[role]))
    return form.with_fields(*changed)


def _in_half(half: int, change: Callable[[Array], Array], run: int, numbers: Array) -> Array:
    return np.where(
        np.arange(numbers.shape[1]) % run // (run // 2) == half, change(numbers), numbers
    )


def _unmasked(run: int, numbers: Array) -> Array:
    """The first half has the top bits of the second in its bytes."""
    return _in_half(0, lambda a: a + 64 * (np.roll(a, -run // 2, 1) // 16), run, numbers)


def _tops_from(bytes_on: int, field: Field) -> Field:
    starts = field.pieces[1].starts
    return moved(1, starts + 8 * bytes_on * (np.arange(len(starts)) >= len(starts) // 2), field)


def _sub_block_fields(form: WeightFormat, roles: Roles) -> Iterator[Edit]:
    field, what = form.roles[roles[0]], spoken(roles)
    yield of_each(f"leaves out each {what}", roles, np.ones_like)
    if len(roles) == 1:
        yield from other_integers(f"each {what}", roles[0], field)
    if len(field.pieces) == 2:
        text = f"leaves out the top bits of each {what}"
        yield of_fields(text, roles, lambda own: replace(own, pieces=own.pieces[:1]))
    if len(field.pieces) == 2 and _SUB_MINIMUM in form.roles:  # six bits, packed in two ways
        for half, words in enumerate(("first", "second")):
            text = f"leaves out the top bits of each {what} in a block's {words} half"
            yield of_each(text, roles, partial(_in_half, half, lambda a: a % 16, field.count))
        text = f"does not mask each {what} in a block's first half to six bits"
        yield of_each(text, roles, partial(_unmasked, field.count))
        for shift in (0, 2):
            text = f"shifts the top bits of a later {what} up by {shift}, not 4"
            late = partial(lambda by, a: a % 16 // 1 + a // 16 * 2**by, shift)
            yield of_each(text, roles, partial(_in_half, 1, late, field.count))
        for by in (4, -4, 8):
            text = f"takes the top bits of a later {what} from the byte {by:+d} places on"
            inside = all(form.roles[role].pieces[1].starts[-1] + 8 * by >= 0 for role in roles)
            yield from [of_fields(text, roles, partial(_tops_from, by))] * inside
        third = form.roles[_SUB_SCALE].pieces[0].starts + 6
        text = f"takes the top bits of a later {what} from the byte that has its low ones"
        yield of_fields(text, roles, lambda own: moved(1, _later(own.pieces[1].starts, third), own))
        for number, words in enumerate(("low nibble", "top bits")):
            text = f"takes the {words} of a later {what} from the other of scale and minimum"
            yield Edit(text, FORMAT, partial(_exchanged, number, roles))
    elif len(field.pieces) == 2:
        for number, part in enumerate(("low nibbles", "top bits")):
            for words, starts in other_places(field.pieces[number]).items():
                text = f"reads the {part} of the {what}s {words}"
                yield of_fields(text, roles, partial(moved, number, starts))


def _later(own: Array, other: Array) -> Array:
    return np.where(np.arange(len(own)) >= len(own) // 2, other, own)


def _taking(text: str, **sources: Role) -> Edit:
    """Each keyword names a role, which gets the numbers of another."""

    def change(numbers: Numbers) -> Numbers:
        return {Role[name]: numbers[source] for name, source in sources.items()}

    return of_parameters(text, change)


def sub_block_scales(form: WeightFormat) -> Iterator[Edit]:
    for roles in present(form, [_SUB_SCALE], [_SUB_SCALE, _SUB_MINIMUM]):
        yield from _sub_block_fields(form, roles)
    if _SUB_MINIMUM in form.roles:
        text = "exchanges each sub-block's scale and minimum"
        yield _taking(text, SUB_SCALE=_SUB_MINIMUM, SUB_MINIMUM=_SUB_SCALE)
        yield _taking("takes each sub-block's minimum for its scale", SUB_SCALE=_SUB_MINIMUM)


def minimums(form: WeightFormat) -> Iterator[Edit]:
    if _MINIMUM not in form.roles:
        return
    right, wrong = ("subtract", "adds") if form.subtracts_minimum else ("add", "subtracts")
    yield of_each("leaves out the minimum", [_MINIMUM], np.zeros_like)
    yield of_each(f"{wrong} the minimum that it should {right}", [_MINIMUM], np.negative)
    yield of_each("applies the minimum twice", [_MINIMUM], lambda numbers: 2 * numbers)
    yield _taking("exchanges a block's scale and minimum", SCALE=_MINIMUM, MINIMUM=_SCALE)
    yield _taking("takes a block's scale for its minimum", MINIMUM=_SCALE)
    for sign, verb in ((1, "adds"), (-1, "subtracts")):
        text = f"{verb} the minimum before it scales"
        scaled = partial(lambda by, all: {_MINIMUM: by * all[_MINIMUM] * all[_SCALE]}, sign)
        yield of_parameters(text, scaled)
    yield from _of_neighbours(form, [_MINIMUM])
    if _SUB_MINIMUM in form.roles:
        yield _taking("takes each sub-block's scale for its minimum", SUB_MINIMUM=_SUB_SCALE)
        yield from _sub_block_fields(form, [_SUB_MINIMUM])
        yield from _of_neighbours(form, [_SUB_MINIMUM])


def _unpadded(points: Array) -> Array:
    padded = np.pad(points, [(0, 0), (0, points.shape[1] % 2)])
    return padded.ravel()[: points.size].reshape(points.shape)


def wrong_zero_points(middle: int) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    """Of int4 weights. `middle` is the zero point of symmetric ones."""
    lowest = middle - 8
    yield "ignores the weights' zero points, as if they were symmetric", lambda z: 0 * z + middle
    yield "subtracts nothing from the weights' unsigned codes", lambda z: 0 * z + lowest
    yield "adds the weights' zero points", lambda z: -z
    yield "adds 1 to the weights' zero points, as for GPTQ", lambda z: z + 1
    yield "reads the weights' zero points with the other signedness", lambda z: (z - lowest ^ 8) - 8
    yield "reads the weights' zero points without the padding of each row", _unpadded
    for words, pick in neighbours({1: "group", 0: "row"}):
        yield f"takes the zero point of {words}", pick


def zero_points(form: WeightFormat) -> Iterator[Edit]:
    if _ZERO_POINT not in form.roles:
        return
    for text, change in wrong_zero_points(8):
        yield of_each(text, [_ZERO_POINT], partial(lambda f, z: f(z.astype(int)), change))
    yield of_each("takes 1 from the weights' zero points", [_ZERO_POINT], lambda z: z - 1)
    for words, starts in other_places(form.roles[_ZERO_POINT].pieces[0]).items():
        yield of_fields(f"reads the zero points {words}", [_ZERO_POINT], partial(moved, 0, starts))
