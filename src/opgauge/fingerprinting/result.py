"""What a fingerprint returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from opgauge.arithmetics import files
from opgauge.arithmetics.conditions import Span
from opgauge.arithmetics.model import Arithmetic
from opgauge.fingerprinting.family import Subject
from opgauge.fingerprinting.ways import Way


def described(sizes: Mapping[str, int | str]) -> list[str]:
    return [
        f"{'with' if size else 'without'} a bias" if axis == "has_bias" else f"{axis} = {size}"
        for axis, size in sizes.items()
    ]


class Trait(NamedTuple):
    """How one subject is computed at some shapes."""

    subject: Subject
    spans: dict[str, Span]
    ways: tuple[Way, ...]  # several, if no size tells which of them a method has
    cost_db: float | None = None


class Row(NamedTuple):
    """How some ops are computed: a row of the table."""

    ops: tuple[str, ...]
    schemes: tuple[str, ...]
    dtypes: tuple[str, ...]
    sizes: Mapping[str, int | str]  # as a rule's conditions
    words: str  # empty where they are computed as recorded
    cost_db: float | None  # the most that it costs any of them

    @property
    def where(self) -> str:
        """Such as "f32/f16 int8wo linear, M = 1"."""
        schemes = () if self.schemes == ("float",) else self.schemes
        kinds = " ".join("/".join(names) for names in (self.dtypes, schemes) if names)
        return ", ".join([f"{kinds} {'/'.join(self.ops)}", *described(self.sizes)])

    def __str__(self) -> str:
        cost = "" if self.cost_db is None else f"; costs {round(self.cost_db)} dB"
        return f"{self.where}: {self.words or 'as recorded'}{cost}"


class Doubt(NamedTuple):
    """A probe that the fingerprint could not account for."""

    op: str
    scheme: str
    dtype: str
    sizes: Mapping[str, int]
    reason: str


@dataclass(frozen=True)
class Fingerprint:
    engine: str
    arithmetic: Arithmetic  # for `opgauge.check` and the like
    rows: tuple[Row, ...]
    doubts: tuple[Doubt, ...]
    declined: Mapping[tuple[str, str, str], str]  # the engine's reason, by op, scheme and dtype
    probes: int  # how many the engine ran
    is_brief: bool = False  # whether it was so slow that it got fewer shapes
    # Why it was cut short, if it was, and the ops, schemes and dtypes that it never got to.
    stopped: str | None = None
    left_out: tuple[tuple[str, str, str], ...] = ()

    def write(self, path: str | os.PathLike[str]) -> None:
        """The arithmetic as TOML."""
        files.write(self.arithmetic, path)
