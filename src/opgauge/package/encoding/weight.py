"""A weight format, and a matrix that is stored in one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from opgauge.package.dtypes import METHOD_DTYPES, Array, describe
from opgauge.package.encoding.layout import MINIMUMS, SCALES, Field, Plane, Role

Numbers: TypeAlias = Mapping[Role, Array]
Rows: TypeAlias = Array | slice
ALL = slice(None)
PLANE_ALIGNMENT = 16  # each plane starts at a multiple of so many bytes


@dataclass(frozen=True, eq=False)
class WeightFormat:
    """What a file in `codecs/` lists in its `FORMATS`."""

    codec: str  # its name in a package
    scheme: str  # the name of the scheme that records it
    description: str
    fields: tuple[Field, ...]  # their planes are stored in this order
    # From a float32 matrix to the numbers of each field, which are then rounded and clamped.
    quantize: Callable[[Array], Numbers]
    dtypes: tuple[str, ...] = tuple(METHOD_DTYPES)  # of the methods that its scheme uses it in
    subtracts_minimum: bool = False
    negative_scales: bool = False  # whether a decoder must be ready for them
    partial_blocks: bool = False  # whether a row may end in a block that is not full

    @cached_property
    def roles(self) -> dict[Role, Field]:
        return {own.role: own for own in self.fields}

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        return tuple(dict.fromkeys(own.plane for own in self.fields))

    @property
    def width_step(self) -> int:
        """The length of a row is a multiple of this."""
        return 1 if self.partial_blocks else max(1, *(plane.weights for plane in self.planes))

    def with_fields(self, *changed: Field) -> WeightFormat:
        """With those in place of the ones that have their roles."""
        roles = self.roles | {own.role: own for own in changed}
        return replace(self, fields=tuple(roles.values()))

    def extents(self, shape: tuple[int, int]) -> dict[Plane, slice]:
        """The bytes that each plane takes."""
        extents, end = {}, 0
        for plane in self.planes:
            start = end + -end % PLANE_ALIGNMENT
            end = start + math.prod(plane.grid(shape)) * plane.size
            extents[plane] = slice(start, end)
        return extents

    def stored_shape(self, shape: tuple[int, int]) -> tuple[int, ...]:
        """A row of bytes for each row of weights if there is one plane, and else flat."""
        size = self.extents(shape)[self.planes[-1]].stop
        return (shape[0], size // shape[0]) if len(self.planes) == 1 else (size,)

    def check_shape(self, shape: tuple[int, int]) -> None:
        if min(shape) < 1 or shape[1] % self.width_step:
            blocks = f"whole blocks of {self.width_step}"
            raise ValueError(f"the shape {list(shape)} is not rows of {blocks}, for {self.codec}")

    def weight(self, data: Array, shape: tuple[int, int]) -> EncodedWeight:
        """Of bytes that are already in this format. Raises ValueError if they don't fit."""
        self.check_shape(shape)
        stored = self.stored_shape(shape)
        if data.dtype != np.uint8 or data.size != math.prod(stored):
            found, wanted = describe(data.dtype, data.shape), f"{math.prod(stored)} bytes"
            raise ValueError(f"{found} is not the {wanted} of {list(shape)} in {self.codec}")
        return EncodedWeight(self, data.reshape(stored), shape)

    def pack(self, numbers: Numbers, shape: tuple[int, int]) -> EncodedWeight:
        self.check_shape(shape)
        weight = EncodedWeight(self, np.zeros(self.stored_shape(shape), np.uint8), shape)
        for own in self.fields:
            own.write(weight.blocks(own.plane), numbers[own.role])
        return weight

    def encode(self, matrix: Array) -> EncodedWeight:
        """Quantizes a matrix of finite floats."""
        n, k = matrix.shape
        self.check_shape((n, k))
        with np.errstate(all="ignore"):  # what overflows is clamped as it is stored
            return self.pack(self.quantize(matrix.astype(np.float32, copy=False)), (n, k))


class Groups(NamedTuple):
    """A weight is `scale * (code - zero_point) + minimum`. Each is [rows, groups], or None."""

    scales: Array
    zero_points: Array | None
    minimums: Array | None

    def of_rows(self, rows: Rows) -> Groups:
        points, minimums = (None if a is None else a[rows] for a in self[1:])
        return Groups(self.scales[rows], points, minimums)


@dataclass(frozen=True, eq=False)
class EncodedWeight:
    """A matrix [N, K] in a format of `codecs/`, whatever that is."""

    format: WeightFormat
    data: Array = field(repr=False)  # uint8
    shape: tuple[int, int]

    def __deepcopy__(self, memo: object) -> EncodedWeight:
        """Nothing in it changes, and a format is known by its identity."""
        return self

    @property
    def codec(self) -> str:
        return self.format.codec

    @property
    def group_size(self) -> int:
        """How many neighbours share all but their codes. The last group may have fewer."""
        spans = (own.span for own in self.format.fields if own.role is not Role.CODES)
        return min(filter(None, spans), default=self.shape[1])

    def blocks(self, plane: Plane) -> Array:
        """A view of one plane, as [rows, blocks, bytes]."""
        own = self.data.reshape(-1)[self.format.extents(self.shape)[plane]]
        return own.reshape(*plane.grid(self.shape), plane.size)

    def plane_of(self, role: Role) -> Array:
        """The bytes of the plane that holds a field, as [rows, bytes]."""
        blocks = self.blocks(self.format.roles[role].plane)
        return blocks.reshape(len(blocks), -1)

    def numbers(self, role: Role, rows: Rows = ALL) -> Array:
        """One field, in float32. `rows` are those of its plane, which may be fewer than N."""
        own = self.format.roles[role]
        count = -(-self.shape[1] // own.span) if own.span else 1
        return own.read(self.blocks(own.plane)[rows])[:, :count]

    def codes(self, rows: Rows = ALL) -> Array:
        """What the scales multiply: whole numbers, or else the entries of a table or a float."""
        return self.numbers(Role.CODES, rows)

    def parameters(self) -> Numbers:
        """Every field but the codes."""
        return {role: self.numbers(role) for role in self.format.roles if role is not Role.CODES}

    def groups(
        self, rows: Rows = ALL, dtype: DTypeLike = np.float64, parameters: Numbers | None = None
    ) -> Groups:
        """Multiplied out in `dtype`. `parameters` stand in for the stored ones."""
        chosen, size = np.arange(self.shape[0])[rows], self.group_size
        count = -(-self.shape[1] // size)

        def for_each_group(role: Role) -> Array:
            own = self.format.roles[role]
            theirs = chosen // (own.plane.rows or self.shape[0])
            numbers = self.numbers(role, theirs) if parameters is None else parameters[role][theirs]
            return numbers.astype(dtype).repeat(own.span // size or count, axis=1)[:, :count]

        def product(roles: Iterable[Role]) -> Any:
            factors = [for_each_group(role) for role in roles if role in self.format.roles]
            return reduce(np.multiply, factors) if factors else None

        scales, minimums = product(SCALES), product(MINIMUMS)
        return Groups(
            np.ones((len(chosen), count), dtype) if scales is None else scales,
            product([Role.ZERO_POINT]),
            -minimums if self.format.subtracts_minimum else minimums,
        )

    def decode(self, dtype: DTypeLike = np.float64, rows: Rows = ALL) -> Array:
        """With every step in `dtype`. In float64 none of them rounds."""
        with np.errstate(all="ignore"):
            groups = self.groups(rows, dtype)
            values = in_groups(self.codes(rows).astype(dtype, copy=False), self.group_size)
            if groups.zero_points is not None:
                values -= groups.zero_points[..., None]
            values *= groups.scales[..., None]
            if groups.minimums is not None:
                values += groups.minimums[..., None]
        return out_of_groups(values, self.shape[1])


def in_groups(rows: Array, size: int) -> Array:
    """[..., K] as [..., groups, size], filled up with zeros."""
    if missing := -rows.shape[-1] % size:
        rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, missing)])
    return rows.reshape(*rows.shape[:-1], rows.shape[-1] // size, size)


def out_of_groups(groups: Array, k: int) -> Array:
    return groups.reshape(*groups.shape[:-2], groups.shape[-2] * groups.shape[-1])[..., :k]
