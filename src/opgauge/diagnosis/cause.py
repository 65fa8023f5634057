"""A cause: a named way to depart from the reference, with the edits that reproduce it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Literal, TypeAlias

from opgauge.discovery import import_all

if TYPE_CHECKING:
    from opgauge.diagnosis.clues import Clues
    from opgauge.reference.sites import Edit

Edits: TypeAlias = "Callable[[Clues], Iterable[Edit]]"


class Precedence(IntEnum):
    """Which cause is named where several give the very same outputs."""

    LAST_RESORT = -2  # it describes the outputs, and could do so whatever the cause
    DESCRIBES = -1  # it says where they are wrong, so any cause that says why comes first
    EQUAL = 0
    SIMPLEST = 1  # it is true whichever of them is at work


@dataclass(frozen=True, eq=False)
class Cause:
    """A `convention` is defensible but not what was recorded; a `fault` is wrong."""

    id: str
    kind: Literal["convention", "fault"]
    meaning: str
    fix: str
    # The plainest first: where the outputs can't tell them apart, that one is reported.
    edits: Edits = field(repr=False)
    # Whether it shows in the residual, the outputs less the reference, whatever the op.
    residual: bool = field(default=False, repr=False)
    precedence: Precedence = field(default=Precedence.EQUAL, repr=False)
    # For a cause whose edits are all loose, and so prove nothing: a test that does.
    shows: Callable[[Clues], bool] | None = field(default=None, repr=False)


_CAUSES: dict[str, Cause] = {}


def cause(
    id: str,
    kind: Literal["convention", "fault"],
    meaning: str,
    fix: str,
    residual: bool = False,
    precedence: Precedence = Precedence.EQUAL,
    shows: Callable[[Clues], bool] | None = None,
) -> Callable[[Edits], Edits]:
    """Declares a cause, from a function that yields its edits. Those that reach no site of a
    method are left out, so the function need not ask which op it is."""

    def declare(edits: Edits) -> Edits:
        assert id not in _CAUSES, f"{id} is declared twice"
        _CAUSES[id] = Cause(id, kind, meaning, fix, edits, residual, precedence, shows)
        return edits

    return declare


@cache
def _declare_all() -> None:
    import_all("opgauge.diagnosis.causes")


def causes() -> dict[str, Cause]:
    _declare_all()
    return {c.id: c for c in sorted(_CAUSES.values(), key=lambda c: (c.kind, c.id))}
