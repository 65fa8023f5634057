"""Softmax, the norms, and reductions over axes."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from opgauge.drafts import Draft, DraftScheme
from opgauge.hunting.parameters import Choice, Parameter
from opgauge.hunting.space import Make, Settings
from opgauge.hunting.spaces.common import AXES, TensorSpace, operand
from opgauge.hunting.values import MASKED, NOT_FINITE, Data, values


class Softmax(TensorSpace):
    """`axis` is the name of the one that it runs along."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        axis = [Choice("axis", AXES[::-1], usual=6), Choice("negative_dim", (True, False))]
        x = operand("x", scheme, [*NOT_FINITE, *MASKED], highest=110)
        return [*self.shape_parameters(), *axis, *x]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        if s.axis not in AXES[-s.rank :] or not getattr(s, s.axis):
            s.axis = "N"

    def derived(self, s: Settings) -> dict[str, Any]:
        return super().derived(s) | {"length": getattr(s, s.axis)}

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        dim = AXES.index(s.axis) - len(AXES)
        return make(data("x", *self.shape(s), axis=dim), dim if s.negative_dim else dim + s.rank)


class Norm(TensorSpace):
    """Over the last `axes` axes."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            *self.shape_parameters(),
            Choice("axes", (1, 2), usual=6),
            Choice("weight", (True, False), usual=3),
            *([Choice("bias")] if self.op == "layer_norm" else []),
            Choice("eps", (1e-5, 1e-6, 1e-12, 1e-3), usual=3),
            *values("x", ["NaN"], highest=40),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        s.axes = min(s.axes, s.rank) if s.M else 1
        if self.op == "layer_norm":
            s.bias &= s.weight

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        shape = self.shape(s)
        leading, row = shape[: -s.axes], shape[-s.axes :]
        x = data("x", *leading, math.prod(row)).reshape(shape)
        weight = data("weight", *row) if s.weight else None
        bias = [data("bias", *row) if s.bias else None] if self.op == "layer_norm" else []
        return make(x, weight, *bias, eps=s.eps, axes=s.axes)


class Reduction(TensorSpace):
    """`over_N` says whether that axis is reduced."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        over = [Choice(f"over_{axis}") for axis in AXES[:-1]] + [Choice("over_N", (True, False))]
        spelling = [Choice("keepdim"), Choice("negative_dim", (True, False))]
        x = values("x", [*NOT_FINITE, *MASKED]) if self.op == "amax" else None
        x = x or operand("x", scheme, highest=90)
        return [*self.shape_parameters(), *over, *spelling, *x]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        super().tidy(s, kept)
        for axis in AXES:  # of these ops, only a sum of nothing has a value
            if axis not in AXES[-s.rank :] or (not getattr(s, axis) and self.op != "sum"):
                setattr(s, f"over_{axis}", False)
        s.over_N |= not self._dims(s)

    def _dims(self, s: Settings) -> list[int]:
        return [n - len(AXES) for n, axis in enumerate(AXES) if getattr(s, f"over_{axis}")]

    def derived(self, s: Settings) -> dict[str, Any]:
        length = math.prod(self.shape(s)[dim] for dim in self._dims(s))
        return super().derived(s) | {"length": length, "len(dim)": len(self._dims(s))}

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        dims = self._dims(s)
        x = data("x", *self.shape(s), axis=dims[-1])
        return make(x, dims if s.negative_dim else [dim + s.rank for dim in dims], s.keepdim)


SPACES = [
    Softmax("softmax"),
    *map(Norm, ("rms_norm", "layer_norm")),
    *map(Reduction, ("sum", "mean", "amax")),
]
