"""The orders in which kernels add up terms, reproduced in a 16-bit format."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opgauge.diagnosis.clues import Clues
from opgauge.numerics.dot import in_blocks
from opgauge.numerics.formats import DTYPES, Format
from opgauge.numerics.sums import running_sum
from opgauge.package.dtypes import Array

# How the lanes of a vector become one sum.
IN_FLOAT32, IN_TURN, IN_PAIRS, BY_HALVES = "in float32", "in turn", "in pairs", "by halves"
MERGES = (IN_TURN, IN_PAIRS, BY_HALVES, IN_FLOAT32)


class Order(NamedTuple):
    lanes: int | None = 1  # term k goes to lane k % lanes; None: each term has its own
    fused: bool = False  # whether a term goes unrounded into its lane
    merge: str = IN_TURN

    def __str__(self) -> str:
        if self.lanes is None:
            return self.merge
        way = "term by term" if self.lanes == 1 else f"in {self.lanes} lanes merged {self.merge}"
        return way + ", with fused multiply-adds" * self.fused

    def sums(self, narrow: Format, side: int, terms: Array) -> Array:
        """Of each row. A `side` of -1 or 1 gives the lowest or highest that a kernel may get,
        since it may round to float32 on the way or not."""
        if self.lanes is not None:
            steps = in_blocks(terms, self.lanes)
            terms = fused_sum(narrow, side, steps) if self.fused else running_sum(steps.mT, narrow)
        if self.merge == IN_FLOAT32:
            return np.asarray(terms.sum(-1))
        while self.merge != IN_TURN and terms.shape[-1] > 1:
            pairs = in_blocks(terms, 2)
            pairs = pairs if self.merge == IN_PAIRS else pairs.reshape(*terms.shape[:-1], 2, -1).mT
            terms = running_sum(pairs, narrow)
        return running_sum(terms, narrow)


def fused_sum(narrow: Format, side: int, steps: Array) -> Array:
    """Along the last axis but one, with the total rounded after each step."""
    total = np.zeros((), DTYPES[narrow])
    if not side:
        for step in np.ascontiguousarray(np.moveaxis(steps, -2, 0), np.float32):
            total = (step + total).astype(total.dtype)
        return total.astype(np.float64)
    outermost, total = np.maximum if side > 0 else np.minimum, np.zeros(())
    for step in np.ascontiguousarray(np.moveaxis(steps, -2, 0)):
        exact = total + step
        # A cast to 16 bits goes by way of float32, so it is told which way that has erred.
        wide = exact.astype(np.float32)
        beyond = np.nextafter(wide, np.float32(side * np.inf))
        total = outermost(wide, np.where((exact - wide) * side > 0, beyond, wide))
        total = total.astype(DTYPES[narrow]).astype(np.float64)
    return total


class Walk(NamedTuple):
    """The order in which a kernel comes by the terms of a sum."""

    text: str = ""
    places: tuple[int, ...] = ()  # of each term in turn; none for the reference's order

    def of(self, terms: Array) -> Array:
        return terms[..., self.places] if len(self.places) == terms.shape[-1] else terms


def walks(clues: Clues) -> Iterator[Walk]:
    """The reference takes a convolution tap by tap, and each tap's channels together."""
    yield Walk()
    for site in clues.sites("patches")[:1]:
        shape = site.value.shape[-1 - site["rank"] :]
        places, seen = np.arange(np.prod(shape)).reshape(shape), {tuple(range(np.prod(shape)))}
        others = {", channel by channel": np.moveaxis(places, -1, 0)}
        others[", down the kernel's columns"] = places.swapaxes(0, -2)
        for text, other in others.items():
            if (order := tuple(other.ravel().tolist())) not in seen:
                seen.add(order)
                yield Walk(f"{text} over {shape[:-1]} taps of {shape[-1]}", order)
