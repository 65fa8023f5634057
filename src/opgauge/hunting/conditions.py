"""Conditions on a case, such as `N % 16 != 0`. A trigger is a few of them that all hold."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

Measures: TypeAlias = Mapping[str, Any]
RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "in": lambda value, options: value in options,
}


class Condition(NamedTuple):
    """A measure, or its remainder by `modulus`, in a relation to `value` or to another measure."""

    measure: str
    relation: str
    value: Any = None
    modulus: int = 0
    other: str | None = None

    def holds(self, measures: Measures) -> bool:
        if self.measure not in measures or (self.other and self.other not in measures):
            return False  # it speaks of another scheme
        left, right = measures[self.measure], measures[self.other] if self.other else self.value
        return bool(RELATIONS[self.relation](left % self.modulus if self.modulus else left, right))

    @property
    def is_threshold(self) -> bool:
        return self.relation[0] in "<>" and not self.modulus and not self.other

    @property
    def names(self) -> list[str]:
        """The words in its measures, among which are the parameters that it depends on."""
        return re.findall(r"[A-Za-z_]\w*", f"{self.measure} {self.other or ''}")

    def __str__(self) -> str:
        """As a Python expression."""
        if isinstance(self.value, bool):
            return self.measure if self.value == (self.relation == "==") else f"not {self.measure}"
        if self.value is None and not self.other:
            return f"{self.measure} is {'' if self.relation == '==' else 'not '}None"
        left = f"{self.measure} % {self.modulus}" if self.modulus else self.measure
        right = f"{self.value:.9g}" if isinstance(self.value, float) else repr(self.value)
        return f"{left} {self.relation} {self.other or right}"


def all_hold(conditions: Iterable[Condition], measures: Measures) -> bool:
    return all(condition.holds(measures) for condition in conditions)


def spelled(conditions: Sequence[Condition]) -> str:
    return " and ".join(map(str, conditions))


def roundest(condition: Condition, excluded: float) -> Condition:
    """A threshold that is met exactly, moved to the roundest number short of the value `excluded`.

    A kernel's own constant is likelier to be 64 or 1000 than the size that happened to be tried.
    """
    met, sign = condition.value, condition.relation[0]
    low, high = sorted((met, excluded))
    if isinstance(met, float):
        return condition._replace(relation=sign, value=_roundest_between(low, high))
    low, high = int(low), int(high)
    units = [1 << bits for bits in range(20)] + [10**digits for digits in range(1, 7)]
    numbers = {n for unit in units if low <= (n := high - high % unit)} | {low, high}

    def roundness(n: int) -> tuple[float, bool]:
        unit = max(unit for unit in units if n % unit == 0)
        # `> 1` and `> 0` read better than `>= 2` and `>= 1`.
        return {1: 3, 0: 4 if met == 1 else 0.5}.get(n, unit), n != met

    best = max(sorted(numbers), key=roundness)
    return condition._replace(relation=f"{sign}=" if best == met else sign, value=best)


# The ends of f16 and float32, which decide many a branch.
_LANDMARKS = (0.0, 65504.0, 2.0**-14, 2.0**-126)


def _roundest_between(low: float, high: float) -> float:
    low, high = max(low, -1e39), min(high, 1e39)
    middles = [low / 2 + high / 2]
    if low * high > 0:  # far apart, a power of ten lies between them
        middles.insert(0, abs(low) ** 0.5 * abs(high) ** 0.5 * (1 if low > 0 else -1))
    tens = (sign * 10.0**power for power in sorted(range(-45, 39), key=abs) for sign in (1, -1))
    rounded = (float(f"{x:.{digits}g}") for digits in range(1, 10) for x in middles)
    return next((x for x in (*_LANDMARKS, *tens, *rounded) if low < x < high), middles[-1])
