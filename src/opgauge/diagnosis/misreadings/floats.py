"""Floats that are misread, be they weights, scales or minimums."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np

from opgauge.diagnosis.misreadings.making import (
    Misread,
    Roles,
    of_each,
    of_fields,
    present,
    read_as,
    spoken,
    valued,
)
from opgauge.package.dtypes import Array
from opgauge.package.encoding import numbers
from opgauge.package.encoding.layout import Field, Role
from opgauge.package.encoding.numbers import Float, PowerOfTwo, Table
from opgauge.package.encoding.weight import WeightFormat
from opgauge.reference.sites import Edit

_CODES = [Role.CODES]
_SCALES = [Role.SCALE], [Role.MINIMUM], [Role.SCALE, Role.MINIMUM]


def has_e8m0(form: WeightFormat) -> bool:
    return Role.SCALE in form.roles and isinstance(form.roles[Role.SCALE].number, PowerOfTwo)


def _smallest_normal(field: Field) -> float:
    assert isinstance(field.number, Float)
    return float(ml_dtypes.finfo(field.number.dtype).smallest_normal)  # type: ignore[no-untyped-call]


def _bytes_reversed(field: Field) -> Field:
    return replace(field, pieces=field.pieces[::-1])


def _of_denormals(text: str, roles: Roles, wrong: Callable[[Array, float], Array]) -> Edit:
    def change(field: Field) -> Field:
        if not isinstance(field.number, Float):  # another edit has come first
            return field
        least = _smallest_normal(field)
        number = Misread(field.number, lambda _, x: np.where(np.abs(x) < least, wrong(x, least), x))
        return replace(field, number=number)

    return of_fields(text, roles, change)


def other_floats(form: WeightFormat, roles: Roles, what: str) -> Iterator[Edit]:
    bits = form.roles[roles[0]].bits
    if bits > 4:
        yield valued(f"ignores the sign of each {what}", roles, lambda _, right: np.abs(right))
    if bits > 8:
        yield of_fields(f"reads each {what} as big-endian", roles, _bytes_reversed)
    others = {8: ("E4M3", "E5M2"), 16: ("F16", "BF16")}.get(bits, ())
    for name in (name for name in others if getattr(numbers, name) != form.roles[roles[0]].number):
        yield read_as(f"reads each {what} as {name.lower()}", roles, getattr(numbers, name))
    if form.roles[roles[0]].number == numbers.E4M3:
        text = f"takes a {what} with the top exponent for infinite or NaN, as in IEEE's types"
        yield valued(text, roles, lambda _, right: np.where(np.abs(right) > 240, np.nan, right))
    text = f"gives a denormal {what} the leading 1 of a normal one"
    yield _of_denormals(text, roles, lambda x, least: (x + np.copysign(least, x)) / 2)
    yield _of_denormals(
        f"{text}, but for zero", roles, lambda x, least: (x + np.sign(x) * least) / 2
    )
    yield _of_denormals(f"halves each denormal {what}", roles, lambda x, least: x / 2)


def flushed(form: WeightFormat) -> Iterator[Edit]:
    for roles in present(form, _CODES, *_SCALES):
        if isinstance(form.roles[roles[0]].number, Float):
            what = "weight code" if roles is _CODES else spoken(roles)
            yield _of_denormals(f"flushes each denormal {what} to zero", roles, lambda x, _: 0 * x)
    if isinstance(table := form.roles[Role.CODES].number, Table) and table.values[7] == 12:
        text = "flushes each denormal weight code to zero"
        yield valued(text, _CODES, lambda stored, right: right * (stored % 8 > 1))


def scale_values(form: WeightFormat) -> Iterator[Edit]:
    for roles in present(form, [Role.SCALE], [Role.SCALE, Role.MINIMUM]):
        if isinstance(form.roles[Role.SCALE].number, Float):
            yield from other_floats(form, roles, spoken(roles))
    for roles in present(form, [Role.SCALE], [Role.TENSOR_SCALE]):
        yield of_each(f"leaves out the {spoken(roles)}", roles, np.ones_like)
        yield of_each(f"divides by the {spoken(roles)}", roles, lambda scales: 1 / scales)
        yield of_each(f"applies the {spoken(roles)} twice", roles, np.square)
    if has_e8m0(form):
        for factor, bias in ((2, 126), (0.5, 128)):
            text = f"takes each scale for 2^(e - {bias}), or its codes times {factor}"
            yield of_each(text, [Role.SCALE], partial(np.multiply, factor))
    elif Role.SCALE in form.roles and form.roles[Role.SCALE].bits == 8:
        yield read_as("reads each scale as e8m0", [Role.SCALE], PowerOfTwo())


def minimum_values(form: WeightFormat) -> Iterator[Edit]:
    if Role.MINIMUM in form.roles:
        yield from other_floats(form, [Role.MINIMUM], "minimum")
