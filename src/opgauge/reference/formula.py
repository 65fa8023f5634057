"""Declaring a formula, and finding the one for an op."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from opgauge.discovery import import_all

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Formula:
    """`function` takes a `Maths`, and then the op's arguments by name, with `x` for the first."""

    function: Callable[..., Any]
    elementwise: bool = False  # each result depends on the operands at its own place only
    channel_axis: int = -1  # of the result, counted as torch does
    wide_numbers: bool = False  # whether PyTorch keeps an operand that is a number in float32
    loose_numbers: bool = False  # whether a float32 kernel may keep one wider than that
    only: Mapping[str, Collection[Any]] = field(default_factory=dict)  # the values it knows

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.function).parameters.items())[1:])


_FORMULAS: dict[str, Formula] = {}


def formula(*ops: str, **traits: Any) -> Callable[[F], F]:
    """Declares the maths of `ops`, such as "aten.add", in all their overloads."""

    def declare(function: F) -> F:
        for op in ops:
            assert op not in _FORMULAS, f"{op} has two formulas"
            _FORMULAS[op] = Formula(function, **traits)
        return function

    return declare


@cache
def formulas() -> dict[str, Formula]:
    import_all("opgauge.reference.ops")  # importing each file declares its formulas
    return _FORMULAS


def plain_name(op: str) -> str:
    """Without its overload. An op that works in place, or copies a view, is its plain form."""
    name = ".".join(op.split(".")[:2])
    if name in formulas():
        return name
    return name.removesuffix("_copy") if name.endswith("_copy") else name.removesuffix("_")


def is_known(op: str) -> bool:
    return plain_name(op) in formulas()
