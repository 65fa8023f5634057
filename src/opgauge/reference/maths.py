"""`m`, the first argument of every formula: the primitives that have sites or choices in them."""

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from opgauge.numerics import functions, sums
from opgauge.numerics.dot import Terms, Weights, dot, with_rounded_shares
from opgauge.numerics.dynamic import Activations
from opgauge.numerics.formats import F32, FORMATS
from opgauge.numerics.movement import joined
from opgauge.numerics.selection import either
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array, DType
from opgauge.reference.choices import ROUNDED, UNROUNDED, Choices
from opgauge.reference.memo import Memo, Passed
from opgauge.reference.sites import Edit, Kind, Scope, Site, Standing
from opgauge.reference.window import WHOLE

T = TypeVar("T")
_BAND_ELEMENTS = 1 << 20


@dataclass
class Evaluation:
    """What the nodes of one pass over a graph share."""

    choices: Choices
    edits: Sequence[Edit]
    rough: bool
    memo: Memo | None
    # If set, an error that one step hands to the next is replaced by a sample of it.
    sample: Callable[[Value], Value] | None = None
    survey: dict[tuple[str, str], Site] | None = None  # if set, gets each site, by node and name
    sizes: dict[str, int] = field(default_factory=dict)  # M, N and K of the first product


class Moments(NamedTuple):
    mean: Value
    deviations: Value
    variance: Value


class Maths:
    """For one node. `dtype` is that of its first result."""

    def __init__(self, evaluation: Evaluation, scope: Scope, dtype: DType) -> None:
        self._evaluation, self.scope, self.dtype = evaluation, scope, dtype
        self._edits = [edit for edit in evaluation.edits if edit.node in (None, scope.node)]
        self.is_narrow = scope.format.bits < F32.bits
        self.passed = Passed()

    # Sites and choices.

    def adopt(self, standing: Standing) -> None:
        self._edits = [*standing.first, *self._edits, *standing.last]

    def site(self, name: str, value: T, kind: Kind = Kind.INTERMEDIATE, **facts: Any) -> T:
        """`value`, after any edits of this site."""
        self.passed.sites.update((name, kind))
        if (survey := self._evaluation.survey) is not None:
            survey.setdefault((self.scope.node, name), Site(name, kind, self.scope, value, facts))
        for edit in self._edits:
            if (name in edit.at or kind in edit.at) and value is not None:
                site = Site(name, kind, self.scope, value, facts)
                value = edit.change(value, site) if edit.when(site) else value
        return value

    def setting(self, name: str, value: T, **facts: Any) -> T:
        return self.site(name, value, Kind.SETTING, **facts)

    def is_edited(self, *names_or_kinds: str) -> bool:
        """For a formula that takes a short cut unless one of these sites is edited."""
        self.passed.sites.update(names_or_kinds)
        return any(not edit.at.isdisjoint(names_or_kinds) for edit in self._edits)

    def choose(self, name: str, options: tuple[str, ...]) -> str:
        """The option taken where a 16-bit kernel has a choice. PyTorch's is the first."""
        self.passed.freedoms[name] = options
        return self._evaluation.choices.option(name, options)

    def may_round(self, name: str, x: Value, by_default: bool = False) -> Value:
        """`x`, which an honest 16-bit kernel may or may not round to its dtype."""
        options = (ROUNDED, UNROUNDED) if by_default else (UNROUNDED, ROUNDED)
        rounds = self.is_narrow and self.choose(name, options) == ROUNDED
        return x.rounded(self.scope.format) if rounds else x

    def partly_rounded(self, x: Value) -> Value:
        """`x`, of which a 16-bit kernel may round some elements and not others."""
        return either(x, x.rounded(self.scope.format)) if self.is_narrow else x

    def loosely_rounded(self, x: Value) -> Value:
        """`x`, which a 16-bit kernel may reach by roundings that can't be reproduced."""
        if not self.is_narrow or x.rough:
            return x
        return x.widened(self.scope.format.ulp(np.abs(x.center)) / 2)

    def loosely_rounded_steps(self, x: Value, steps: int = 1, relative_to: Any = None) -> Value:
        """`x`, where PyTorch's 16-bit kernel rounds on the way, and others need not."""
        if not self.is_narrow or self.choose("steps", ("loose", UNROUNDED)) == UNROUNDED or x.rough:
            return x
        size = np.abs(x.center) if relative_to is None else relative_to
        return x.widened(steps * self.scope.format.roundoff * size)

    def carried(self, state: Value) -> Value:
        """What one step of a recurrence hands to the next."""
        state, sample = self.setting("state", state), self._evaluation.sample
        return state if sample is None else sample(state)

    # Computing a part of the result.

    def crop(self, x: Value, but: Iterable[int] = ()) -> Value:
        """The part of an operand that the window needs. A formula need not call this."""
        return self.scope.window.crop(x, tuple(but))

    def indices(self, axis: int, size: int) -> Array:
        """Those that the window needs along an axis of the result."""
        return self.scope.window.along(axis, size)

    def in_bands(
        self, axis: int, size: int, cost: int, compute: Callable[["Maths"], Value]
    ) -> Value:
        """`compute`, for a few indices of `axis` at a time if each takes `cost` elements."""
        indices = self.indices(axis, size)
        count = min(len(indices), len(indices) * cost // _BAND_ELEMENTS)
        if count < 2:
            return compute(self)
        bands = []
        for part in np.array_split(indices, count):
            band = copy.copy(self)
            band.scope = self.scope._replace(window=self.scope.window.narrowed(axis, size, part))
            bands.append(compute(band))
        return joined(bands, axis)

    def whole(self, compute: Callable[["Maths"], T]) -> T:
        """For a formula that builds on another whose result has other axes."""
        other = copy.copy(self)
        other.scope = self.scope._replace(window=WHOLE)
        return compute(other)

    def remember(self, part: str, given: Hashable, compute: Callable[[], T]) -> T:
        """`compute`, unless it has been done for the same `given` and the same edits."""
        evaluation, outer = self._evaluation, self.passed
        if evaluation.memo is None:
            return compute()

        def watched() -> tuple[T, Passed]:
            self.passed = Passed()
            try:
                return compute(), self.passed
            finally:
                self.passed = outer

        given = given, self.scope.window, evaluation.rough
        result, passed = evaluation.memo.recall(
            (self.scope.node, part), given, self._edits, evaluation.choices, watched
        )
        outer.update(passed)
        return result

    def report_sizes(self, m: int, n: int, k: int) -> None:
        self._evaluation.sizes = self._evaluation.sizes or {"M": m, "N": n, "K": k}

    # Primitives. Those without sites are in `numerics`, and arithmetic is written with operators.

    def tensor(self, numbers: Any, dtype: DType | None = None) -> Value:
        """Numbers that are the same in every call."""
        dtype, center = dtype or self.dtype, np.asarray(numbers, np.float64)[None]
        return Value(center, dtype, pending=dtype in FORMATS, rough=self._evaluation.rough)

    def apply(self, name: str, x: Value) -> Value:
        """One of `numerics.functions.FUNCTIONS`."""
        function = self.setting(f"function {name}", functions.FUNCTIONS[name], argument=x)
        return functions.apply(function, self.setting("table index", x) if x.is_codes else x)

    def sum(self, terms: Value, running: bool = False) -> Value:
        """Along the last axis, which stays. `running` gives every partial sum."""
        terms = self.setting("terms", terms)
        total = sums.total(terms, running)
        is_watched = self.is_edited("row sums", Kind.ACCUMULATOR)
        if running or not (is_watched or self._evaluation.survey is not None):
            return total
        # To an edit, a sum is a dot product with ones.
        ones = Weights(terms.like(np.ones((1,) * (terms.ndim + 1) + terms.shape[-1:])))
        column = Terms(Activations(terms.held()[..., None, :]), ones)
        return self.site("row sums", total[..., None], Kind.ACCUMULATOR, terms=column)[..., 0]

    def sum_in_place(self, terms: Value) -> Value:
        """A sum that PyTorch builds up in its output, with a rounding after each term."""
        if self.is_narrow and self.choose("running sums", (UNROUNDED, ROUNDED)) == ROUNDED:
            return sums.in_order(terms, self.scope.format)
        return self.sum(terms)

    def blend(self, first: Value, second: Value, share: Value) -> Value:
        """(1 - share) first + share second, in any of its arrangements."""
        return sums.blend(first, second, share, self.scope.format.roundoff * self.is_narrow)

    def mean(self, terms: Value) -> Value:
        return self.sum(terms) / self.setting("divisor", float(terms.shape[-1]))

    def dot(
        self,
        left: Value | Activations,
        right: Value | Weights,
        bias: Value | None = None,
        names: tuple[str, str, str] = ("activations", "weights", "bias"),
    ) -> Value:
        """left [..., M, K] times right [..., N, K], plus the bias. `names` are their sites'."""
        x = left if isinstance(left, Activations) else Activations.of(left.held())
        w = right if isinstance(right, Weights) else Weights(right.held())
        if w.value.ndim < x.value.ndim:
            ones = tuple(range(1, 1 + x.value.ndim - w.value.ndim))
            w = w.map(lambda a: np.expand_dims(a, ones))
        given = x.in_float32() if self.is_edited(names[0], Kind.LEFT) else x.value
        if (edited := self.site(names[0], given, Kind.LEFT, left=x, right=w)) is not x.value:
            x = replace(x, value=edited.held())
        if (edited := self.site(names[1], w.value, Kind.RIGHT, right=w)) is not w.value:
            w = replace(w, value=edited.held())
        terms = Terms(x, w)
        if bias is not None:
            bias = self.site(names[2], bias.with_rank(x.value.ndim), Kind.BIAS, terms=terms)
            terms = Terms(x, w, bias.held())
        return self.site("dot products", dot(terms), Kind.ACCUMULATOR, terms=terms)

    def deviations(self, x: Value, mean: Value) -> Value:
        """x - mean, on its way to being multiplied by something."""
        return sums.with_folding(x - mean, x)

    def moments(self, x: Value, centered: bool = True, correction: float = 0) -> Moments:
        """Along the last axis, in two passes or by Welford's method."""
        count = x.shape[-1]
        mean, deviations = x.like(np.zeros((*x.center.shape[:-1], 1))), x
        lean = sums.lean_of_the_mean(x) if centered else 0.0
        if centered:
            mean = sums.with_running_update(self.mean(x), x, lean)
            mean = self.site("mean", mean, Kind.STATISTIC)
            deviations = x - mean
        given = self.site("deviations", deviations)
        # The error of the mean all but cancels in the squares, unless an edit has rounded them.
        cancels = centered and given is deviations
        base = x - mean.like(mean.center) if cancels else given
        squares = self.sum(self.site("squares", base * base))
        if cancels:
            squares = sums.with_shifted_mean(squares, mean, count, lean)
        divisor = self.setting("count", max(count - correction, 0), terms=count)
        variance = sums.at_least_zero(squares / float(divisor))
        variance = self.site("variance", variance, Kind.STATISTIC, x=x, centered=centered)
        return Moments(mean, sums.with_folding(given, x) if centered else given, variance)

    def shifted_exp(self, x: Value) -> tuple[Value, Value]:
        """exp(x - shift), and that shift: the largest of each row. It cancels, so it is exact."""
        largest = x.center.max(-1, keepdims=True, initial=-np.inf)
        shift = x.like(self.setting("maximum", largest, logits=x.center))
        exponents = self.site("exponents", x - shift)
        return self.site("exponentials", functions.shifted_exp(exponents, x)), shift

    def sum_of_exponentials(self, terms: Value, shift: Value) -> Value:
        facts = {"count": terms.shape[-1], "shift": shift}
        return self.site("sum of exponentials", self.sum(terms), Kind.STATISTIC, **facts)

    def weighted_mean(self, logits: Value, values: Value) -> Value:
        """Of `values` [..., N, K], by the softmax of each row of `logits` [..., M, K]."""
        weights, shift = self.shifted_exp(logits)
        total = self.sum_of_exponentials(weights, shift)
        names = ("probabilities", "values", "bias")
        # Dividing last keeps the total's error a mere gain. An edit needs the quotients.
        if self.is_edited("probabilities", Kind.LEFT):
            y = self.dot(weights / total, values, names=names)
        else:
            y = self.dot(weights, values, names=names) / total
        if not self.is_narrow or y.rough:
            return y
        shares = weights.center / total.center
        return with_rounded_shares(y, shares, values.center, self.scope.format)
