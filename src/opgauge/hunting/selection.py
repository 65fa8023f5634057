"""From the options of a hunt to the cases that it may draw."""

import random
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from opgauge import drafts
from opgauge.errors import UsageError
from opgauge.hunting.generator import Generator
from opgauge.hunting.parameters import Size
from opgauge.hunting.space import Domain
from opgauge.hunting.spaces import spaces
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.record.selection import choose

Names: TypeAlias = str | Sequence[str] | None
Shape: TypeAlias = Mapping[str, int | Sequence[int]]  # by axis: one size, or the least and the most
LARGEST_SIZE, _MOST_WORK = 1 << 20, 1 << 27


def domains(
    ops: Names, schemes: Names, dtypes: Names, shape: Shape, shard: tuple[int, int] | None = None
) -> list[Domain]:
    """Raises UsageError for an unknown name, and if nothing at all is left to hunt."""
    chosen = choose("op", ops, sorted(spaces()))
    families = choose("scheme", schemes, list(drafts.schemes()))
    floats = choose("dtype", dtypes, list(METHOD_DTYPES))
    limits = {name: _range(name, given) for name, given in shape.items()}
    axes = {name: None for op in chosen for name in axes_of(op)}
    if unknown := limits.keys() - axes.keys():
        raise UsageError(f"there is no axis {min(unknown)!r}; these ops have {', '.join(axes)}")
    pairs = [
        (op, scheme, own)
        for op in chosen
        for scheme in families
        if (own := [dtype for dtype in drafts.dtypes_under(op, scheme) if dtype in floats])
    ]
    if not pairs:
        raise UsageError("nothing to hunt: none of these ops has these schemes and dtypes")
    if shard:
        pairs = pairs[shard[0] - 1 :: shard[1]] or [pairs[(shard[0] - 1) % len(pairs)]]
    found = []
    for op in dict.fromkeys(op for op, _, _ in pairs):
        own_dtypes = {scheme: own for other, scheme, own in pairs if other == op}
        found.append(Domain(spaces()[op], own_dtypes, limits))
        if limits:
            _check_sizes(found[-1])
    if not any(domain.flavours for domain in found):
        raise UsageError(
            "nothing to hunt: no size in that range fits; int4 needs K in whole groups"
        )
    return [domain for domain in found if domain.flavours]


def axes_of(op: str) -> list[str]:
    parameters = spaces()[op].parameters(drafts.schemes()["float"])
    return [p.name for p in parameters if isinstance(p, Size)]


def _range(name: str, given: int | Sequence[int]) -> tuple[int, int]:
    match given:
        case int():
            low = high = given
        case range(step=1):
            low, high = given.start, given.stop - 1
        case [int(low), int(high)]:
            pass
        case _:
            raise UsageError(f"the axis {name} needs a size or a pair (low, high), not {given!r}")
    if not 0 <= low <= high <= LARGEST_SIZE:
        raise UsageError(f"{name}={low}..{high} is no range of sizes from 0 to {LARGEST_SIZE}")
    return low, high


def _check_sizes(domain: Domain) -> None:
    for scheme in domain.parameters:
        if Generator(domain, scheme, random.Random(0)).round_case().work > _MOST_WORK:
            raise UsageError(f"with such sizes a case of {domain.op} is too large to hunt with")
