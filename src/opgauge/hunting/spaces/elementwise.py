"""Functions of one element, and arithmetic on two tensors in every pattern of broadcasting."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from opgauge.drafts import Draft, DraftScheme
from opgauge.drafts.ops.movement import COMPARISONS
from opgauge.drafts.ops.plain import FUNCTIONS
from opgauge.hunting.parameters import Choice, Parameter
from opgauge.hunting.space import Make, Settings
from opgauge.hunting.spaces.common import AXES, TensorSpace, operand
from opgauge.hunting.values import Data


class Function(TensorSpace):
    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        forms = [Choice("approximate", ("none", "tanh"))] if self.op == "gelu" else []
        return [*self.shape_parameters(), *forms, *operand("x", scheme)]

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        x = data("x", *self.shape(s), positive="log" in self.op or "sqrt" in self.op)
        return make(x, getattr(s, "approximate", "none"))


class Rectifier(TensorSpace):
    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        settings = [Choice("beta", (1, 2.5, 0.25), usual=2), Choice("threshold", (20, 6), usual=2)]
        settings = [Choice("alpha", (1.0, 1.6733, 0.1), usual=2)] if self.op == "elu" else settings
        return [*self.shape_parameters(), *settings, *operand("x", scheme, highest=120)]

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        settings = [s.alpha] if self.op == "elu" else [s.beta, s.threshold]
        return make(data("x", *self.shape(s)), *settings)


class Binary(TensorSpace):
    """`broadcast_N` names the operand that has 1 in place of N. With `ranks_differ`, an operand
    also goes without its leading axes of 1."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        patterns = [Choice(f"broadcast_{axis}", (None, "b", "a"), usual=2.5) for axis in AXES]
        alphas = (1, 3, -0.375, 2, 0.1, -1) if self.op in ("add", "sub") else ()
        alpha = [Choice("alpha", alphas, usual=10)] if alphas and not scheme.calibrated else []
        highest = 110 if alphas else 126  # alpha * b must not overflow where the sum would not
        operands = (*operand("a", scheme, highest=highest), *operand("b", scheme, highest=highest))
        return [
            *self.shape_parameters(),
            *patterns,
            Choice("ranks_differ", usual=2),
            *alpha,
            *operands,
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        for axis in AXES:
            if getattr(s, axis) == 1:
                setattr(s, f"broadcast_{axis}", None)
        s.ranks_differ &= len(self._shape_of(s, "a")) != len(self._shape_of(s, "b"))

    def _shape_of(self, s: Settings, which: str) -> list[int]:
        marks = [getattr(s, f"broadcast_{axis}") for axis in AXES[-s.rank :]]
        shape = [1 if m == which else n for m, n in zip(marks, self.shape(s), strict=True)]
        # The other operand keeps the rank of the result.
        if s.ranks_differ and next(filter(None, marks), "b") == which:
            return list(itertools.dropwhile(lambda n: n == 1, shape)) or [1]
        return shape

    def derived(self, s: Settings) -> dict[str, Any]:
        marks = [getattr(s, f"broadcast_{axis}") for axis in AXES]
        found = {"a_is_broadcast": "a" in marks, "b_is_broadcast": "b" in marks}
        return super().derived(s) | found | {"shapes_differ": any(marks)}

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        a, b = (data(name, *self._shape_of(s, name)) for name in "ab")
        return make(a, b, getattr(s, "alpha", 1))


class Comparison(Binary):
    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        """Some elements are made equal, as chance would hardly do."""
        a, b = (data(name, *self._shape_of(s, name)).copy() for name in "ab")
        count = min(a.size, b.size)
        b.flat[1:count:3] = a.flat[1:count:3]
        return make(a, b)


SPACES = [
    *map(Function, FUNCTIONS),
    *map(Rectifier, ("elu", "softplus")),
    *map(Binary, ("add", "sub", "mul", "div")),
    *map(Comparison, COMPARISONS),
]
