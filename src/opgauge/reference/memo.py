"""Keeping the parts of an evaluation that the next edit will leave as they were.

A search evaluates one method under hundreds of edits. An edit of the weights leaves the
quantized activations alone, and one in the last node leaves all the others. So each part notes
the sites and choices that it passes, and is computed again only if one of those has changed.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from opgauge.numerics.value import Value
from opgauge.reference.choices import Choices
from opgauge.reference.sites import Edit

T = TypeVar("T")
_MOST_ELEMENTS = 1 << 21


@dataclass(slots=True)
class Passed:
    """What a computation came by."""

    sites: set[str] = field(default_factory=set)  # their names and kinds
    freedoms: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def update(self, other: "Passed") -> None:
        self.sites |= other.sites
        self.freedoms |= other.freedoms


class _Entry(NamedTuple):
    result: Any
    passed: Passed
    elements: int


class Memo:
    """The least recently used results go first."""

    def __init__(self) -> None:
        self._ever: dict[Hashable, Passed] = {}  # for each part, under all edits so far
        self._entries: dict[Hashable, _Entry] = {}
        self._elements = 0

    def recall(
        self,
        part: Hashable,
        given: Hashable,
        edits: Sequence[Edit],
        choices: Choices,
        compute: Callable[[], tuple[T, Passed]],
    ) -> tuple[T, Passed]:
        """`part` names the computation, and `given` is all that it reads."""
        ever = self._ever.get(part) or self._ever.setdefault(part, Passed())

        def key() -> Hashable:
            touching = tuple([edit for edit in edits if not edit.at.isdisjoint(ever.sites)])
            options = tuple([choices.option(*freedom) for freedom in ever.freedoms.items()])
            return part, given, touching, options

        if (entry := self._entries.pop(key(), None)) is None:
            result, passed = compute()
            ever.update(passed)
            entry = _Entry(result, passed, _elements(result))
            if entry.elements > _MOST_ELEMENTS:
                return result, passed
            self._elements += entry.elements
            while self._entries and self._elements > _MOST_ELEMENTS:
                self._elements -= self._entries.pop(next(iter(self._entries))).elements
        self._entries[key()] = entry
        return entry.result, entry.passed


def _elements(result: Any) -> int:
    if isinstance(result, list | tuple):
        return sum(map(_elements, result))
    value = getattr(result, "value", result)  # activations and weights hold one
    return value.center.size + 256 if isinstance(value, Value) else 0
