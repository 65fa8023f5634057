"""The cases that an op can have, and one of them."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import SimpleNamespace as Settings
from typing import Any, TypeAlias

import numpy as np

from opgauge import drafts
from opgauge.drafts import Draft, DraftScheme
from opgauge.hunting import grids
from opgauge.hunting.conditions import Condition
from opgauge.hunting.parameters import Parameter, Size
from opgauge.hunting.values import Data, Exponent, Values, exponent_in, facts, tensor_of
from opgauge.package.dtypes import Array

__all__ = ["Case", "Domain", "Make", "Settings", "Space"]

Make: TypeAlias = Callable[..., Draft]  # `drafts.draft`, with the op, scheme and dtype filled in


@dataclass(frozen=True)
class Space:
    """What an op's file in `spaces/` declares. `s` has a value for each of its parameters."""

    op: str

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        raise NotImplementedError

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        """Change `s` into a valid case, if possible without changing the parameters `kept`.

        What has no effect is set to its simplest, so that one case has one spelling.
        """

    def work(self, s: Settings) -> float:
        """About how many elements it reads and writes; ten products count as one."""
        raise NotImplementedError

    def derived(self, s: Settings) -> dict[str, Any]:
        """What else a trigger may speak of."""
        return {}

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        raise NotImplementedError


class Domain:
    """The part of a space that a hunt was asked for. `limits` are ranges of sizes, by name."""

    def __init__(
        self,
        space: Space,
        dtypes: Mapping[str, Sequence[str]],
        limits: Mapping[str, tuple[int, int]],
    ) -> None:
        self.space, self.op = space, space.op
        self.parameters: dict[str, dict[str, Parameter]] = {}  # by scheme, then by name
        for scheme in (drafts.schemes()[name] for name in dtypes):
            own = [*space.parameters(scheme), *grids.parameters(space.op, scheme)]
            own = [_limited(p, scheme, limits) if isinstance(p, Size) else p for p in own]
            if all(p.least <= p.most or p.empty for p in own if isinstance(p, Size)):
                self.parameters[scheme.name] = {p.name: p for p in own}
        # Each scheme with each of its dtypes, the simplest first.
        self.flavours = [(scheme, dtype) for scheme in self.parameters for dtype in dtypes[scheme]]

    def case(
        self, given: Mapping[str, Any], seed: int, kept: Collection[str] = ()
    ) -> "Case | None":
        """The valid case nearest to the `given` settings, unless the limits rule it out."""
        parameters = self.parameters[given["scheme"]]
        s = Settings(scheme=given["scheme"], dtype=given["dtype"])
        for name, p in parameters.items():
            value = p.nearest(given.get(name, p.simplest))
            setattr(s, name, exponent_in(s.dtype, value) if isinstance(p, Exponent) else value)
        sizes = [p for p in parameters.values() if isinstance(p, Size)]
        self.space.tidy(s, {*kept, *(size.name for size in sizes if size.limited)})
        settings = vars(s)
        valid = all(p.nearest(settings[p.name]) == settings[p.name] for p in sizes)
        return Case(self, settings, seed) if valid else None


def _limited(size: Size, scheme: DraftScheme, limits: Mapping[str, tuple[int, int]]) -> Size:
    if size.name in limits:
        low, high = limits[size.name]
        size = replace(size, most=high, limited=True).within(low, high)
    return size.within(scheme.least_width, size.most, scheme.width_step) if size.width else size


@dataclass(frozen=True, eq=False)
class Case:
    domain: Domain = field(repr=False)
    settings: Mapping[str, Any]  # `scheme`, `dtype`, and a value for each parameter
    seed: int  # of its values
    given: Mapping[str, Array] = field(default_factory=dict, repr=False)  # in place of those

    def __getitem__(self, name: str) -> Any:
        return self.settings[name]

    @property
    def flavour(self) -> tuple[str, str]:
        """Its scheme and its dtype, which together mostly pick the engine's kernel."""
        return self["scheme"], self["dtype"]

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self.domain.parameters[self["scheme"]]

    @property
    def sizes(self) -> list[Size]:
        return [p for p in self.parameters.values() if isinstance(p, Size)]

    @property
    def value_parameters(self) -> list[Parameter]:
        return [p for p in self.parameters.values() if isinstance(p, Values | Exponent)]

    @property
    def attributes(self) -> list[Parameter]:
        return [p for p in self.parameters.values() if not isinstance(p, Size | Values | Exponent)]

    @cached_property
    def work(self) -> float:
        """An empty axis counts as 1, since a kernel may still walk along the others."""
        empty = {size.name: 1 for size in self.sizes if not self[size.name]}
        return self.domain.space.work(Settings(**{**self.settings, **empty}))

    @cached_property
    def complexity(self) -> tuple[Any, ...]:
        """The order that shrinking follows. Unusual values come first, since with ordinary ones
        a fault shows at every size where it strikes."""
        values, sizes, attributes = (
            [p.rank(self[p.name]) for p in group]
            for group in (self.value_parameters, self.sizes, self.attributes)
        )
        flavour = self.domain.flavours.index(self.flavour)
        return sum(map(bool, values)), flavour, math.prod(sizes), sizes, attributes, values

    def changed(self, changes: Mapping[str, Any]) -> "Case | None":
        return self.domain.case({**self.settings, **changes}, self.seed, changes)

    def reseeded(self, seed: int) -> "Case":
        return Case(self.domain, self.settings, seed)

    def build(self, name: str) -> tuple[Draft, dict[str, Array]]:
        """The method, and its float tensors by name."""
        s, data = Settings(**self.settings), Data(self.settings, self.seed, self.given)
        has_grids = drafts.schemes()[s.scheme].calibrated
        choices = grids.choices(self.domain.op, s, data.rng) if has_grids else ()
        make = partial(drafts.draft, self.domain.op, s.scheme, s.dtype, name=name, grids=choices)
        with np.errstate(all="ignore"):
            return self.domain.space.build(s, data, make), data.tensors

    @cached_property
    def measures(self) -> dict[str, Any]:
        """What a condition on its sizes and attributes can speak of, by name."""
        own = {p.name: self[p.name] for p in (*self.sizes, *self.attributes)}
        major = [size.name for size in self.sizes if not size.minor]
        pairs = itertools.combinations(major, 2) if len(major) <= 3 else ()
        products = {f"{a} * {b}": self[a] * self[b] for a, b in pairs}
        return own | self.domain.space.derived(Settings(**self.settings)) | products

    @cached_property
    def value_measures(self) -> dict[str, dict[str, Any]]:
        """And one on its values: by tensor, and then by name. This builds the case."""
        tensors = self.build("case")[1]
        kinds = (p for p in self.value_parameters if isinstance(p, Values))
        return {(t := tensor_of(p)): {p.name: self[p.name]} | facts(t, tensors[t]) for p in kinds}

    def meets(self, conditions: Sequence[Condition]) -> bool:
        on_values = [c for c in conditions if c.measure not in self.measures]
        if not all(c.holds(self.measures) for c in conditions if c.measure in self.measures):
            return False
        return all(any(map(c.holds, self.value_measures.values())) for c in on_values)
