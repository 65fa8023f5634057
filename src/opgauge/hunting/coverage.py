"""Choosing bands so that every pair of them comes up soon, and values so that each does."""

import itertools
import random
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np


class PairCoverage:
    """`weights` has, for each parameter, how often each of its bands should be taken.

    One parameter after another gets the band that has been paired least, for its weight, with
    the bands chosen so far.
    """

    def __init__(self, weights: Mapping[str, Sequence[float]], rng: random.Random) -> None:
        ends = list(itertools.accumulate(map(len, weights.values()), initial=0))
        self._places = list(zip(weights, ends, ends[1:], strict=False))
        self._rarity = np.concatenate([sum(own) / np.array(own) for own in weights.values()])
        self._counts = np.zeros((ends[-1], ends[-1]))
        self._rng, self._noise = rng, np.random.default_rng(rng.getrandbits(64))

    def choose(self) -> dict[str, int]:
        """The number of a band for each parameter."""
        self._rng.shuffle(self._places)
        # Chance breaks ties, and keeps the choices out of a cycle that would leave triples out.
        counts = self._counts.diagonal().copy()
        noise, scale = 2 * self._noise.random(len(counts)), 1.0
        chosen, bands = [], {}
        for name, start, end in self._places:
            own = slice(start, end)
            bands[name] = int(((counts[own] + scale * noise[own]) * self._rarity[own]).argmin())
            chosen.append(band := start + bands[name])
            counts += self._counts[band] * self._rarity[band]
            scale += self._rarity[band]
        self._counts[np.ix_(chosen, chosen)] += 1
        return bands


class Decks:
    """Deals all the values of a list, in a random order, before it repeats one."""

    def __init__(self, rng: random.Random) -> None:
        self._rng, self._left = rng, dict[Hashable, list[Any]]()

    def deal(self, key: Hashable, values: Sequence[Any]) -> Any:
        if not self._left.get(key):
            self._left[key] = self._rng.sample(values, len(values))
        return self._left[key].pop()
