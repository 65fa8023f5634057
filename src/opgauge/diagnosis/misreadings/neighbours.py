"""Scales and other numbers that are taken from a neighbour."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opgauge.diagnosis.misreadings.making import Roles, of_each, present, spoken
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Role
from opgauge.package.encoding.weight import WeightFormat
from opgauge.reference.sites import Edit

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


def _next_stored(run: int, numbers: Array) -> Array:
    flat = numbers.ravel()
    return np.append(flat[run:], flat[-run:]).reshape(numbers.shape)


def neighbours(names: dict[int, str], run: int = 1) -> Iterator[tuple[str, Callable[..., Array]]]:
    """Whose numbers a kernel may take instead, and how. `names` has a word for some axes."""
    for axis, name in names.items():
        for words, index in _INDICES.items():
            yield words.format(name), partial(_indexed, index, axis, run)
    if 1 in names:
        yield f"the {names[1]} that is stored next", partial(np.roll, shift=-run)
        yield f"the {names[1]} that is stored before", partial(np.roll, shift=run)
        yield f"the {names[1]} that is stored next, but for the last", partial(_next_stored, run)
    if names.keys() >= {0, 1}:
        yield "a grid that is read by columns", lambda a: a.reshape(a.shape[::-1]).T
        yield "a grid that is stored by columns", lambda a: a.T.reshape(a.shape)


def of_neighbours(form: WeightFormat, roles: Roles) -> Iterator[Edit]:
    field = form.roles[roles[0]]
    if field.role in (Role.SUB_SCALE, Role.SUB_MINIMUM):
        ways = [*neighbours({2: "sub-block"}, field.count)]
        ways += [*neighbours({1: "block"}, field.count)][:5]
        ways += [way for way in neighbours({1: "sub-block of the row"}) if "half" not in way[0]]
    else:
        ways = [*neighbours({1: "block", 0: "row" if field.plane.rows == 1 else "row of tiles"})]
    for words, pick in ways:
        yield of_each(f"takes the {spoken(roles)} of {words}", roles, pick)


def scale_indices(form: WeightFormat) -> Iterator[Edit]:
    sets = (
        [Role.SCALE],
        [Role.SUB_SCALE],
        [Role.SCALE, Role.MINIMUM],
        [Role.SUB_SCALE, Role.SUB_MINIMUM],
    )
    for roles in present(form, *sets, [Role.SCALE, Role.ZERO_POINT]):
        yield from of_neighbours(form, roles)
