"""Minimums and zero points that are left out, mixed up or misapplied."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opgauge.diagnosis.misreadings.making import (
    exchanging,
    of_each,
    of_fields,
    of_parameters,
    taking,
)
from opgauge.diagnosis.misreadings.neighbours import neighbours, of_neighbours
from opgauge.diagnosis.misreadings.places import moved, other_places
from opgauge.diagnosis.misreadings.sub_blocks import misread_fields
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Role
from opgauge.package.encoding.weight import Numbers, WeightFormat
from opgauge.reference.sites import Edit


def _scaled_too(sign: int, numbers: Numbers) -> Numbers:
    return {Role.MINIMUM: sign * numbers[Role.MINIMUM] * numbers[Role.SCALE]}


def minimums(form: WeightFormat) -> Iterator[Edit]:
    if Role.MINIMUM not in form.roles:
        return
    right, wrong = ("subtract", "adds") if form.subtracts_minimum else ("add", "subtracts")
    yield of_each("leaves out the minimum", [Role.MINIMUM], np.zeros_like)
    yield of_each(f"{wrong} the minimum that it should {right}", [Role.MINIMUM], np.negative)
    yield of_each("applies the minimum twice", [Role.MINIMUM], lambda numbers: 2 * numbers)
    yield exchanging("exchanges a block's scale and minimum", Role.SCALE, Role.MINIMUM)
    yield taking("takes a block's scale for its minimum", Role.SCALE, Role.MINIMUM)
    for sign, verb in ((1, "adds"), (-1, "subtracts")):
        text = f"{verb} the minimum before it scales"
        yield of_parameters(text, partial(_scaled_too, sign))
    yield from of_neighbours(form, [Role.MINIMUM])
    if Role.SUB_MINIMUM in form.roles:
        yield taking(
            "takes each sub-block's scale for its minimum", Role.SUB_SCALE, Role.SUB_MINIMUM
        )
        yield from misread_fields(form, [Role.SUB_MINIMUM])
        yield from of_neighbours(form, [Role.SUB_MINIMUM])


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
    yield (
        "reads the weights' zero points with the other signedness",
        lambda z: ((z - lowest) ^ 8) - 8,
    )
    yield "reads the weights' zero points without the padding of each row", _unpadded
    for words, pick in neighbours({1: "group", 0: "row"}):
        yield f"takes the zero point of {words}", pick


def zero_points(form: WeightFormat) -> Iterator[Edit]:
    if Role.ZERO_POINT not in form.roles:
        return
    for text, change in wrong_zero_points(8):
        yield of_each(text, [Role.ZERO_POINT], partial(lambda f, z: f(z.astype(int)), change))
    yield of_each("takes 1 from the weights' zero points", [Role.ZERO_POINT], lambda z: z - 1)
    for words, starts in other_places(form.roles[Role.ZERO_POINT].pieces[0]).items():
        yield of_fields(
            f"reads the zero points {words}", [Role.ZERO_POINT], partial(moved, 0, starts)
        )
