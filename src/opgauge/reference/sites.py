"""Sites, the named places in a formula, and edits, which change what passes through them.

A formula marks a site with `m.site("exponentials", e)`, and the primitives mark their own. An
edit names sites, or kinds of site, and never an op:

    Edit("rounds the exponentials to f16", "exponentials", lambda e, site: e.rounded(F16))
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from opgauge.numerics.formats import Format
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.window import Window


class Kind(StrEnum):
    """What passes through is a `Value`, unless it says otherwise."""

    INPUT = "inputs"  # a float tensor that a node reads
    LEFT = "left operands"  # of a dot product: activations, queries
    RIGHT = "right operands"  # weights, keys
    BIAS = "biases"
    CODES = "weight codes"  # an array [channels, K]
    SCALES = "stored scales"  # an array; of a weight, [channels, groups]
    ACCUMULATOR = "accumulators"  # a finished sum. The fact `terms` says what went into it.
    INTERMEDIATE = "intermediates"  # a step of a formula, with a value for each element
    STATISTIC = "statistics"  # one that many outputs depend on, or that is a sum: a mean, a score
    RESULT = "results"  # of a node, before it is rounded to its dtype
    OUTPUT = "outputs"  # of the method. The fact `observed` is what the engine has there.
    SETTING = "settings"  # anything else, which only its name tells about: an epsilon, a mask


class Scope(NamedTuple):
    """The node that a site belongs to."""

    node: str
    format: Format  # of its float result, or else of its input
    window: Window  # the part of its result that is being computed
    channel_axis: int = -1
    operands: Mapping[str, Any] = {}  # by the names of the formula's parameters


@dataclass(eq=False, slots=True)
class Site:
    name: str
    kind: Kind
    scope: Scope
    value: Any  # as it arrived
    facts: dict[str, Any]  # what else the formula tells an edit

    def __getitem__(self, fact: str) -> Any:
        return self.facts[fact]

    @property
    def shape(self) -> tuple[int, ...]:
        """For a result: of the whole of it, of which `value` may be a window."""
        return self.scope.window.whole_shape(self.value.shape)

    def places(self, axis: int) -> Array:
        """For a result: the index that each element has along an axis of the whole."""
        indices = self.scope.window.along(axis, self.value.shape[axis])
        return indices.reshape(-1, *[1] * (-1 - axis))

    def flat_places(self, axes: list[int]) -> tuple[Array, int]:
        """The same along several axes taken as one, and the size of that."""
        places, size, shape = np.zeros((), int), 1, self.shape
        for axis in axes:
            places, size = places * shape[axis] + self.places(axis), size * shape[axis]
        return places, size

    @property
    def holds_floats(self) -> bool:
        return isinstance(self.value, Value) and self.value.is_float


@dataclass(frozen=True, init=False)
class Edit:
    """One way to depart from the recorded arithmetic. Edits with the same words are the same."""

    text: str  # completes "The engine ..."
    at: frozenset[str]  # the names or kinds of its sites
    node: str | None  # None: in every node
    change: Callable[[Any, Site], Any] = field(compare=False)
    when: Callable[[Site], Any] = field(compare=False)  # at other sites it changes nothing
    # Edits of a family are one explanation with unknown details, and are reported by this text.
    family: str | None = field(compare=False)
    # A loose edit widens the bound where the others of its family predict values.
    loose: bool = field(compare=False)
    whole: bool = field(compare=False)  # it moves results around, so a window won't do
    alone: bool = field(compare=False)  # it is so free that it would prop up a wrong second edit
    # Like edits that no engine makes. Outputs that fit one of these too prove nothing of this one.
    controls: tuple["Edit", ...] = field(compare=False)

    def __init__(
        self,
        text: str,
        at: str | tuple[str, ...] | frozenset[str],
        change: Callable[[Any, Site], Any],
        when: Callable[[Site], Any] = lambda site: True,
        *,
        node: str | None = None,
        family: str | None = None,
        loose: bool = False,
        whole: bool = False,
        alone: bool = False,
        controls: tuple["Edit", ...] = (),
    ) -> None:
        vars(self).update(text=text, change=change, when=when, node=node, family=family)
        vars(self).update(at=frozenset([at] if isinstance(at, str) else at), loose=loose)
        vars(self).update(whole=whole, alone=alone, controls=controls)

    def in_node(self, node: str) -> "Edit":
        other = copy.copy(self)
        vars(other).update(node=node, controls=tuple(e.in_node(node) for e in self.controls))
        return other

    def reaches(self, site: Site) -> bool:
        named = site.name in self.at or site.kind in self.at
        return named and self.node in (None, site.scope.node) and bool(self.when(site))


class Standing(NamedTuple):
    """What a declared arithmetic makes of one node, whatever other edits are tried there."""

    first: tuple[Edit, ...] = ()  # settings, which another edit may change further
    last: tuple[Edit, ...] = ()  # roundings, which a faulty value goes through too
    either_way: bool = False  # whether every operation may round to either neighbour
