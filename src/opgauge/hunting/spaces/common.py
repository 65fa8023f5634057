"""What several spaces share."""

import math
from collections.abc import Collection, Sequence

from opgauge.drafts import DraftScheme
from opgauge.hunting.parameters import Choice, Parameter, Size
from opgauge.hunting.space import Settings, Space
from opgauge.hunting.values import NOT_FINITE, values

AXES = ("B", "C", "M", "N")  # a tensor of a lower rank has the last of them


def factor(name: str, scheme: DraftScheme, finite: bool = False) -> list[Parameter]:
    """The values of an operand of a product. No quantizer gives NaN and infinities a meaning."""
    if scheme.name != "float":
        return values(name, lowest=-20, highest=13)
    return values(name, () if finite else NOT_FINITE, highest=40)


def operand(
    name: str, scheme: DraftScheme, special: Collection[str] = NOT_FINITE, highest: int = 126
) -> list[Parameter]:
    """The values of any other operand, which are special only where they stay floats."""
    return factor(name, scheme) if scheme.calibrated else values(name, special, highest=highest)


def make_multiple(s: Settings, names: Sequence[str], divisor: str, kept: Collection[str]) -> None:
    """Round those sizes up to multiples of `divisor`, or else make that divide them."""
    fixed = [getattr(s, name) for name in names if name in kept]
    setattr(s, divisor, math.gcd(getattr(s, divisor), *fixed))
    for name in names:
        setattr(s, name, getattr(s, name) + -getattr(s, name) % getattr(s, divisor))


class TensorSpace(Space):
    """For an op on a tensor of any rank, whose shape is the end of [B, C, M, N]."""

    def shape_parameters(self, empty: bool = True) -> list[Parameter]:
        leading = [Size("B", minor=True), Size("C", minor=True)]
        return [*leading, Size("M", empty=empty), Size("N"), Choice("rank", (2, 1, 3, 4), usual=2)]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        for rank, name in zip((4, 3, 2), AXES, strict=False):
            if rank > s.rank and getattr(s, name) != 1 and name in kept:
                s.rank = rank
            elif rank > s.rank:
                setattr(s, name, 1)

    def shape(self, s: Settings) -> list[int]:
        return [getattr(s, name) for name in AXES[-s.rank :]]

    def work(self, s: Settings) -> float:
        return 2 * math.prod(self.shape(s))

    def derived(self, s: Settings) -> dict[str, object]:
        return {"elements": math.prod(self.shape(s)), "rows": math.prod(self.shape(s)[:-1])}
