"""What the numbers in a case's tensors are like.

Each float tensor has two parameters: `x_values`, a key of KINDS, and `x_exponent`, the power of
two that they are then multiplied by.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from opgauge.hunting.parameters import Band, Choice, Number, Parameter
from opgauge.numerics.formats import FORMATS
from opgauge.package.dtypes import F16, METHOD_DTYPES, Array

Rng: TypeAlias = np.random.Generator
# From ordinary values as [rows, the last axis], which it may change in place.
Kind: TypeAlias = Callable[[Rng, Array], Array]
ORDINARY = "ordinary"
_F16_EXPONENTS = (-24, 14)


def ordinary(rng: Rng, shape: Sequence[int]) -> Array:
    """From 0.5 to 2 in size. None is so small that leaving it out would go unseen."""
    x = rng.uniform(-1.5, 1.5, shape)
    return np.asarray(x + np.copysign(0.5, x))


def _some(rng: Rng, x: Array, share: float, values: Sequence[float]) -> Array:
    """With at least one of `values`, which is often the first element or the last."""
    places = np.flatnonzero(rng.random(x.size) < share * rng.integers(2))
    places = np.append(places, rng.choice([0, x.size - 1, *rng.integers(x.size, size=2)]))
    x.flat[places] = rng.choice(values, len(places))
    return x


def _some_rows(rng: Rng, x: Array, rows: Array) -> Array:
    chosen = rng.random((len(x), 1)) < 0.4
    chosen[rng.integers(len(x))] = True
    return np.where(chosen, rows, x)


def hidden_tiles(rng: Rng, rows: int, length: int) -> Array:
    """True in whole aligned tiles, as under a sliding window or padding, but not in a whole row."""
    sizes = [1 << bits for bits in range((length - 1).bit_length())] or [1]
    tile = np.arange(length) // sizes[-min(rng.geometric(0.5), len(sizes))]
    hidden = rng.random((rows, tile[-1] + 1)) < 0.6
    hidden[np.arange(rows), rng.integers(tile[-1] + 1, size=rows)] = False
    return hidden[:, tile]


FINITE: dict[str, Kind] = {
    ORDINARY: lambda rng, x: x,
    "positive": lambda rng, x: np.abs(x),
    "negative": lambda rng, x: -np.abs(x),
    "gaussian": lambda rng, x: rng.standard_normal(x.shape),
    "whole": lambda rng, x: np.rint(rng.uniform(-8, 8, x.shape)),
    "ties": lambda rng, x: np.floor(rng.uniform(-8, 8, x.shape)) + 0.5,
    "extremes": lambda rng, x: 2 * np.sign(x),  # the first and the last code
    "ones": lambda rng, x: np.ones_like(x),
    "rising": lambda rng, x: np.sort(4 * x),
    "sparse": lambda rng, x: _some(rng, x * (rng.random(x.shape) < 0.5), 0.1, [0.0, -0.0]),
    "zero rows": lambda rng, x: _some_rows(rng, x, np.zeros(1)),
    "flat rows": lambda rng, x: _some_rows(rng, x, x[:, :1]),
    "uneven rows": lambda rng, x: np.ldexp(x, rng.integers(-10, 3, (len(x), 1))),
    "uneven": lambda rng, x: np.ldexp(x, rng.integers(-12, 4, x.shape)),
    "outliers": lambda rng, x: _some(rng, x, 0.02, [-700, -60, 100, 1000]),
    "large mean": lambda rng, x: x + rng.choice([-100, 10, 100, 1000], (len(x), 1)),
}
NOT_FINITE: dict[str, Kind] = {
    "infinities": lambda rng, x: _some(rng, x, 0.1, [np.inf, -np.inf]),
    "NaN": lambda rng, x: _some(rng, x, 0.1, [np.nan]),
}
MASKED: dict[str, Kind] = {
    "masked tiles": lambda rng, x: np.where(hidden_tiles(rng, *x.shape), -np.inf, x),
    "masked rows": lambda rng, x: _some_rows(rng, x, np.array([-np.inf])),
}
KINDS = FINITE | NOT_FINITE | MASKED


@dataclass(frozen=True)
class Values(Choice):
    """A key of KINDS."""

    @property
    def bands(self) -> Sequence[Band]:
        weights = {ORDINARY: len(self.options), **dict.fromkeys(NOT_FINITE, 2), "masked tiles": 4}
        return [Band(weights.get(kind, 1), [kind]) for kind in self.options]


@dataclass(frozen=True)
class Exponent(Number):
    """The power of two that a tensor's values are multiplied by."""


def values(
    name: str, also: Iterable[str] = (), lowest: int = -140, highest: int = 126
) -> list[Parameter]:
    """The parameters of a tensor: finite values, or else of the kinds `also`.

    The exponent stays where no step of an honest kernel leaves float32's range.
    """
    ranges = [
        Band(16, [0]),
        *(Band(2, range(*ends)) for ends in ((1, 5), (5, 13), (-12, 0))),
        *(Band(0.7, range(*ends)) for ends in ((13, highest - 3), (lowest + 16, -12))),
        *(Band(0.7, range(*ends)) for ends in ((highest - 3, highest + 1), (lowest, lowest + 16))),
    ]
    ranges = [Band(w, [e for e in own if lowest <= e <= highest]) for w, own in ranges]
    kinds = Values(f"{name}_values", [*FINITE, *also])
    return [kinds, Exponent(f"{name}_exponent", [band for band in ranges if band.values])]


def tensor_of(parameter: Parameter) -> str:
    return parameter.name.rpartition("_")[0]


def exponent_in(dtype: str, exponent: int) -> int:
    """One that is beyond f16 becomes one near that end of it."""
    low, high = _F16_EXPONENTS
    if METHOD_DTYPES[dtype] != F16 or low <= exponent <= high:
        return exponent
    return high - exponent % 4 if exponent > 0 else low + exponent % 10


class Data:
    """Makes the float tensors of one case, and keeps them by name. `given` replaces some."""

    def __init__(self, settings: Mapping[str, Any], seed: int, given: Mapping[str, Array]) -> None:
        self.rng, self.tensors = np.random.default_rng(seed), dict[str, Array]()
        self._settings, self._given = settings, given
        self._dtype = METHOD_DTYPES[settings["dtype"]]

    def __call__(
        self, name: str, *shape: int, gain: Any = 1.0, axis: int = -1, positive: bool = False
    ) -> Array:
        """Its rows lie along `axis`. If `positive`, few kinds of values leave any negative."""
        kind = self._settings.get(f"{name}_values", ORDINARY)
        x = ordinary(self.rng, shape).swapaxes(axis, -1)
        if x.size:
            x = KINDS[kind](self.rng, x.reshape(-1, x.shape[-1])).reshape(x.shape)
        x = x.swapaxes(axis, -1) * (gain * 2.0 ** self._settings.get(f"{name}_exponent", 0))
        if positive and kind not in ("negative", "gaussian", "infinities"):
            x = np.abs(x)
        largest = FORMATS[self._dtype].largest
        x = np.where(np.isinf(x), x, x.clip(-largest, largest))
        self.tensors[name] = self._given.get(name, x).astype(self._dtype)
        return self.tensors[name]


def facts(name: str, tensor: Array) -> dict[str, Any]:
    """What a trigger can say of a tensor, each as NumPy would spell it."""
    x = np.atleast_1d(tensor.astype(np.float64))
    finite = x[np.isfinite(x)]
    sizes, numbers = np.abs(finite), np.where(np.isnan(x), 0, x)
    return {
        f"isnan({name}).any()": bool(np.isnan(x).any()),
        f"isinf({name}).any()": bool(np.isinf(x).any()),
        f"isposinf({name}).any()": bool(np.isposinf(x).any()),
        f"isneginf({name}).any()": bool(np.isneginf(x).any()),
        f"isfinite({name}).all()": finite.size == x.size,
        f"({name} == 0).any()": bool((x == 0).any()),
        f"({name} == 0).all(-1).any()": bool((x == 0).all(-1).any()),
        f"({name} < 0).all(-1).any()": bool((x < 0).all(-1).any()),
        f"isneginf({name}).all(-1).any()": bool(np.isneginf(x).all(-1).any()),
        f"({name} == {name}[..., :1]).all(-1).any()": bool((x == x[..., :1]).all(-1).any()),
        f"abs({name}).max()": float(sizes.max(initial=0)),
        f"abs({name}[{name} != 0]).min()": float(sizes[sizes > 0].min(initial=np.inf)),
        f"{name}.max()": float(numbers.max(initial=-np.inf)),
        f"{name}.min()": float(numbers.min(initial=np.inf)),
    }
