"""A tensor as the reference sees it: a value, and how far an honest engine may be from it.

`+`, `-`, `*` and `/` carry that distance along, so a formula is written as in a textbook:

    >>> y = (x - mean) * factor
    >>> y.center, y.margin    # the exact result, and what float32 may add to it

A result takes each operand's error times its slope, and `u` of itself once a later step reads it. A
denormal result adds 2^-126, since it may be flushed.

`sigma` also limits errors that are each allowed, but not all together (`_drift` in
../judge/bound.py). Let z be what is left of an error beyond the slack and the half ulp, in sigmas,
over n distinct values, and let t = 32. By the chi-square tail for sub-Gaussian variables, mean(z^2)
exceeds 1 + 2 sqrt(t / n) + 2 t / n with the probability exp(-t). By Hoeffding's inequality, mean(z)
and mean(z sign(center)) stay within 1/2 + 8 / sqrt(n), where the half is what taking off allowances
on one side can shift a mean by. The three together fail an honest method with a probability of
6.3e-14. Where sigma was sampled, outputs share their errors, so only the first applies, at four
times its limit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opgauge.errors import Unsupported
from opgauge.numerics.formats import F32, FORMATS, Format, Rounding, is_power_of_two
from opgauge.package import dtypes
from opgauge.package.dtypes import Array, DType

# How many of its `sigma`s a sum of rounding errors may reach. An honest element goes further with a
# probability of at most 2 exp(-8^2 / 2), or 2.5e-14. Six would tighten this part of the bound by
# only a quarter, and fail an honest run of a million outputs 3% of the time.
SIGMAS = 8.0
# In roundings, of which an ulp is at most two: a GPU's division may be 2.5 ulps off.
DIVISION_ROUNDINGS = 5
# The relative error of a fixed-point multiplier. Those of integer additions commonly have 20 bits.
MULTIPLIER_ERROR = 2.0**-20

# Set where a declared arithmetic lets every operation round to either neighbour.
EITHER_WAY = ContextVar("either way", default=False)

Operand: TypeAlias = "Value | float"
_INT32 = (-(2**31), 2**31 - 1)


class Grid(NamedTuple):
    """Says that values stand for integers: `scale * (code - zero_point)`."""

    scale: Any  # a number; for accumulators, an array that broadcasts
    zero_point: float = 0
    limits: tuple[int, int] = _INT32
    channel_axis: int = -1
    terms: int = 1  # of a mean of codes, whose `scale` has been divided by this

    @property
    def is_accumulator(self) -> bool:
        return self.limits == _INT32

    def codes(self, values: Array) -> Array:
        """Halfway between two codes where it could be either."""
        codes: Array = np.rint(2 * values / self.scale) / 2 + self.zero_point
        return codes

    def values(self, codes: Any) -> Any:
        return (codes - self.zero_point) * self.scale


@dataclass(eq=False, slots=True)
class Value:
    """Float64 numbers, for a tensor that the graph declares as `dtype`. Never changed in place.

    Calls of equal shapes are evaluated together, so each array has one more axis than the
    tensor: its first, which has one entry if all calls share it. `shape` leaves that axis out,
    and axes are counted from the end. `slack` and `sigma` are numbers, or arrays that broadcast.
    """

    center: Array
    dtype: DType
    slack: Any = 0.0  # errors that may all lean one way, such as values that lie on a tie
    sigma: Any = 0.0  # the scale of the errors that add up at random
    grid: Grid | None = None  # in a statically quantized graph
    # A fresh result, whose rounding is not yet in the slack: that depends on where it goes next.
    pending: bool = False
    # Only the center is wanted, here and in all that is computed from it, which is much faster.
    rough: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.center.shape[1:]

    @property
    def ndim(self) -> int:
        return self.center.ndim - 1

    @property
    def is_float(self) -> bool:
        return self.dtype in FORMATS

    @property
    def is_codes(self) -> bool:
        """Whether it was dequantized from codes with a recorded scale."""
        return self.grid is not None and not self.grid.is_accumulator

    @property
    def unit(self) -> float:
        """The relative error of one rounding in an honest kernel; `u` in the docs."""
        # In float64 the reference errs as much as the engine does.
        return 2.0**-52 if self.dtype == dtypes.F64 else F32.roundoff * (1 + EITHER_WAY.get())

    @property
    def tiny(self) -> float:
        """What an honest kernel may flush to zero."""
        return 2.0**-1022 if self.dtype == dtypes.F64 else F32.smallest_normal

    @property
    def margin(self) -> Any:
        return self.slack + SIGMAS * self.sigma if nonzero(self.sigma) else self.slack

    @property
    def exact(self) -> bool:
        return self.rough or not (nonzero(self.slack) or nonzero(self.sigma))

    @property
    def ends(self) -> tuple[Array, Array]:
        """The lowest and the highest that an honest engine may have."""
        margin = 0.0 if self.rough else self.margin
        return self.center - margin, self.center + margin

    def axis(self, dim: int) -> int:
        """torch's `dim`, counted from the end."""
        rank = max(self.ndim, 1)
        if not -rank <= dim < rank:
            raise Unsupported(f"the axis {dim} of a tensor with {self.ndim}")
        return dim % rank - rank

    # Moving values, which adds no error.

    def map(self, rearrange: Callable[[Array], Array]) -> Value:
        """With `rearrange` (a reshape, a selection) applied to each of its arrays."""

        def part(array: Any) -> Any:
            if not isinstance(array, np.ndarray):
                return array
            whole = array.shape == self.center.shape
            return rearrange(array if whole else np.broadcast_to(array, self.center.shape))

        grid = self.grid and self.grid._replace(scale=part(self.grid.scale))
        center, slack, sigma = rearrange(self.center), part(self.slack), part(self.sigma)
        return Value(center, self.dtype, slack, sigma, grid, self.pending, self.rough)

    def each_call(self, rearrange: Callable[[Array], Array]) -> Value:
        """As `map`, for a function of the tensor of one call."""
        return self.map(lambda calls: np.stack([rearrange(call) for call in calls]))

    def reshape(self, shape: Sequence[int]) -> Value:
        if -1 in shape:
            known = -math.prod(shape)
            shape = [math.prod(self.shape) // (known or 1) if n == -1 else n for n in shape]
        return self.map(lambda a: a.reshape(len(a), *shape))

    def with_rank(self, rank: int) -> Value:
        """With leading axes of one, to broadcast against a tensor of `rank` axes."""
        return self if self.ndim >= rank else self.reshape((1,) * (rank - self.ndim) + self.shape)

    def moveaxis(self, source: Any, target: Any) -> Value:
        return self.map(lambda a: np.moveaxis(a, source, target))

    def __getitem__(self, index: Any) -> Value:
        places = (slice(None), *(index if isinstance(index, tuple) else (index,)))
        return self.map(lambda a: a[places])

    def where(self, mask: Any, center: Any) -> Value:
        """With exactly `center` wherever `mask` is set."""
        slack, sigma = (np.where(mask, 0.0, e) if nonzero(e) else 0.0 for e in self._errors)
        return replace(self, center=np.where(mask, center, self.center), slack=slack, sigma=sigma)

    @property
    def _errors(self) -> tuple[Any, Any]:
        return self.slack, self.sigma

    # Rounding.

    def like(self, center: Any, dtype: DType | None = None) -> Value:
        """An exact value, in the same dtype unless another is given."""
        return Value(center, self.dtype if dtype is None else dtype, rough=self.rough)

    def constant(self, tensor: Any) -> Value:
        """Numbers that a formula brings in itself. An engine holds them in float32."""
        center = np.asarray(tensor, np.float64)[None]
        whole = isinstance(tensor, int) and abs(tensor) <= 2**24
        dtype = self.dtype if self.is_float or isinstance(tensor, int) else dtypes.F32
        return Value(center, dtype, pending=dtype in FORMATS and not whole, rough=self.rough)

    def widened(self, error: Any) -> Value:
        """With `error` more slack."""
        if self.rough:
            return self
        return replace(self, slack=cleaned(self.slack + error, self.center))

    def held(self) -> Value:
        """As the next operation reads it: rounded to float32 or, as in an FMA, not at all."""
        if not self.pending or self.rough:
            return self
        size = np.abs(self.center)
        if self.exact and self.dtype != dtypes.F64:  # so small whole numbers stay exact
            error = np.fmin(np.abs(self.center.astype(np.float32) - self.center), self.unit * size)
            error = np.sign(error) * self.unit * size if EITHER_WAY.get() else error
            # With a little to spare, since the reference's own float64 steps round too.
            error = np.where(size < self.tiny, size, error) * (1 + 2.0**-16)
        else:
            error = self.unit * (size + self.margin) + self.tiny
        slack = cleaned(self.slack + error, self.center)
        return Value(self.center, self.dtype, slack if slack.any() else 0.0, self.sigma, self.grid)

    def rounded(self, to: Format, rounding: Rounding = np.rint) -> Value:
        """After rounding. Only what lies within its margin of a boundary stays uncertain."""
        x = self.held() if to.bits < F32.bits else self
        if x.exact:
            return Value(to.round(x.center, rounding), x.dtype, rough=x.rough)
        low, high = (to.round(end, rounding) for end in x.ends)
        decided = (low == high) | ~np.isfinite(high - low)
        center = np.where(decided, to.round(x.center, rounding), (low + high) / 2)
        slack = np.where(decided, 0.0, (high - low) / 2)
        return Value(center, x.dtype, np.where(np.isinf(x.margin), np.inf, slack))

    def cast(self) -> Array:
        """The center, in `dtype`."""
        with np.errstate(all="ignore"):
            center = FORMATS[self.dtype].round(self.center) if self.is_float else self.center
            return center.astype(self.dtype)

    # Arithmetic. IEEE 754 rounds a sum and a product correctly, which `pending` stands for.

    def __neg__(self) -> Value:
        return Value(-self.center, self.dtype, *self._errors, None, self.pending, self.rough)

    def __add__(self, other: Operand) -> Value:
        a, b = aligned(self, other)
        if a.rough or b.rough:
            return _result(a.center + b.center, a, b)
        slack = a.slack + b.slack
        if a.grid and b.grid and a.is_codes and b.is_codes:
            # Integer kernels scale the stored codes, and take the zero points off together.
            spans = (g.scale * (g.limits[1] - g.limits[0]) for g in (a.grid, b.grid))
            slack = slack + MULTIPLIER_ERROR * sum(spans)
        return _result(a.center + b.center, a, b, slack, a.sigma + b.sigma)

    def __sub__(self, other: Operand) -> Value:
        negated = -other
        if isinstance(other, Value) and isinstance(negated, Value):
            negated.grid = other.grid  # for the error of an integer kernel
        return self + negated

    def __rsub__(self, other: float) -> Value:
        return -self + other

    def __mul__(self, other: Operand) -> Value:
        a, b = aligned(self, other)
        if a.rough or b.rough or (a.exact and b.exact):
            product = _result(a.center * b.center, a, b)
        else:
            size_a, size_b = np.abs(a.center), np.abs(b.center)
            slack = size_a * b.slack + size_b * a.slack + a.margin * b.margin
            random = nonzero(a.sigma) or nonzero(b.sigma)
            sigma = size_a * b.sigma + size_b * a.sigma if random else 0.0
            product = _result(a.center * b.center, a, b, slack, sigma)
        if a.grid and b.grid and a.is_codes and b.is_codes:
            product.grid = Grid(a.grid.scale * b.grid.scale)
        return product

    def __truediv__(self, other: Operand) -> Value:
        a, b = aligned(self, other)
        a, center = (a if a.is_float or b.is_float else replace(a, dtype=dtypes.F32)), a.center
        quotient = center / b.center
        if a.rough or b.rough:
            return _result(quotient, a, b)
        size = np.abs(quotient)
        slack, sigma = DIVISION_ROUNDINGS * a.unit * size, 0.0
        if b.exact:  # dividing by a power of two is exact on any hardware
            slack = slack * ~is_power_of_two(np.abs(b.center))
        if not (a.exact and b.exact):
            least = np.maximum(np.abs(b.center) - b.margin, 0)  # a divisor that could be zero
            slack = slack + (a.slack + size * b.slack) / least
            if nonzero(a.sigma) or nonzero(b.sigma):
                sigma = (a.sigma + size * b.sigma) / least
        return _result(quotient, a, b, slack, sigma)

    def __rtruediv__(self, other: float) -> Value:
        return self.constant(float(other)) / self

    __radd__, __rmul__ = __add__, __mul__


def aligned(*operands: Operand) -> list[Value]:
    """The operands of an elementwise operation, as it reads them, and all of one rank."""
    example = next(x for x in operands if isinstance(x, Value))
    values = [x if isinstance(x, Value) else example.constant(x) for x in operands]
    rank, most = max(x.ndim for x in values), max(x.center.size for x in values)
    values = [x.held().with_rank(rank) for x in values]
    # One error that is broadcast to many elements does not average out among them.
    return [x if x.center.size == most else all_slack(x) for x in values]


def all_slack(x: Value) -> Value:
    return replace(x, slack=x.margin, sigma=0.0) if nonzero(x.sigma) else x


def promoted(*values: Value) -> DType:
    """The widest float dtype among them, or else the first dtype."""
    floats = [x.dtype for x in values if x.is_float]
    return max(floats, key=lambda dtype: dtype.itemsize) if floats else values[0].dtype


def _result(center: Array, a: Value, b: Value, slack: Any = 0.0, sigma: Any = 0.0) -> Value:
    dtype = a.dtype if a.dtype == b.dtype else promoted(a, b)
    slack, sigma = cleaned(slack, center), cleaned(sigma, center)
    return Value(center, dtype, slack, sigma, None, dtype in FORMATS, a.rough or b.rough)


def cleaned(error: Any, center: Array) -> Any:
    """An infinity or NaN is exactly that, and an error that can't be told is unlimited."""
    if not isinstance(error, np.ndarray) or math.isfinite(error.sum()):
        return error
    return np.where(np.isfinite(center), np.where(np.isnan(error), np.inf, error), 0.0)


def nonzero(value: Any) -> bool:
    """`np.any`, but quick for a plain number."""
    return bool(value.any() if isinstance(value, np.ndarray) else value)


def enclosing(center: Array, dtype: DType, *others: Array) -> Value:
    """The narrowest value that holds `center` and `others`. NaN among those is left out."""
    low = high = center
    for other in others:
        low, high = np.fmin(low, other), np.fmax(high, other)
    spread = np.where(np.isfinite(center) & (low < high), high - low, 0.0)
    middle = np.where(np.isfinite(spread) & (spread > 0), low + spread / 2, center)
    return Value(middle, dtype, spread / 2)


def exactly(array: Array) -> Value:
    """`array` has a first axis over the calls."""
    with np.errstate(invalid="ignore"):  # A signalling NaN is a fair input.
        center = array.astype(np.float64)
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8 and (np.abs(center) >= 2**53).any():
        raise Unsupported("integers beyond 2^53")
    return Value(center, array.dtype)
