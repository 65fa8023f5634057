"""The conditions that a trigger may be made of, each with a cost: the plainer, the lower."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from opgauge.hunting.conditions import Condition

Offer: TypeAlias = tuple[Condition, float]
_TILES = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
_ODD_TILES = (3, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 20, 24, 28, 40, 48, 96, 192)
_MOST_THRESHOLDS = 24


def on_option(name: str, own: Any, wanted: set[Any], unwanted: set[Any]) -> Iterator[Offer]:
    """All offers hold for the value `own`. They should hold for those `wanted`, and not for those
    `unwanted`. What the data holds is worth more than the name of the recipe that made it."""
    extra = 0.8 * name.endswith("_values") + len(name) / 1000
    yield Condition(name, "==", own), 1 + extra
    if not isinstance(own, bool):
        others = sorted(unwanted - {own}, key=repr)
        yield from ((Condition(name, "!=", x), 1.1 + extra + 0.4 * bool(x)) for x in others)
        if len(wanted) > 1:
            options = tuple(sorted(wanted, key=repr))
            yield Condition(name, "in", options), 1 + extra + 0.4 * len(options)


def on_number(
    name: str, own: float, wanted: set[Any], unwanted: set[Any], is_size: bool
) -> Iterator[Offer]:
    # A product of sizes, or anything else that the kernel would have to work out, is less likely.
    extra = 0 if name.isidentifier() else 0.5 if "*" in name else 0.15
    extra += len(name) / 1000
    yield from ((Condition(name, ">=", x), 1.1 + extra) for x in _few(wanted, own, below=True))
    yield from ((Condition(name, "<=", x), 1.2 + extra) for x in _few(wanted, own, below=False))
    if isinstance(own, float) and not name.isidentifier():  # a measurement of the values
        return
    yield Condition(name, "==", own), (1 if own in (0, 1) else 1.3) + extra
    for x in sorted(unwanted - wanted)[:_MOST_THRESHOLDS]:
        yield Condition(name, "!=", x), (1.15 if x in (0, 1) else 2.4 if is_size else 1.6) + extra
    for modulus in (*_TILES, *_ODD_TILES) if is_size else ():
        cost = 1.2 + extra + 0.35 * (modulus in _ODD_TILES) + 1e-5 * modulus
        rest, rests = own % modulus, {x % modulus for x in wanted}
        yield Condition(name, "==", rest, modulus), cost + 0.2 * bool(rest)
        if rest:
            yield Condition(name, "!=", 0, modulus), cost
        if modulus in _TILES[1:6] and len(rests) > 1:  # the tail's own length
            yield Condition(name, ">", min(rests) - 1, modulus), cost + 0.9
            yield Condition(name, "<", max(rests) + 1, modulus), cost + 0.9


def on_pairs(sizes: Sequence[str], own: Any) -> Iterator[Offer]:
    for first, second in itertools.combinations(sizes, 2):
        for relation in ("==", "!=", ">", "<", ">=", "<="):
            if (condition := Condition(first, relation, other=second)).holds(own):
                yield condition, 1.45 if relation == "==" else 1.7


def _few(values: set[Any], own: float, below: bool) -> list[Any]:
    """Of those on one side of `own`, spread evenly from the farthest."""
    side = sorted((x for x in values if x == own or (x < own) == below), reverse=not below)
    return side[:: len(side) // _MOST_THRESHOLDS + 1]
