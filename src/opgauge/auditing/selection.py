"""Which nodes `--methods` and `--shard` ask for."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from opgauge.auditing.groups import Group
from opgauge.errors import unknown_name
from opgauge.models.model import Model
from opgauge.record.selection import as_list


class Selection:
    def __init__(
        self, model: Model, methods: str | Sequence[str] | None, shard: tuple[int, int] | None
    ) -> None:
        self._places, (self._number, self._count) = model.places, shard or (1, 1)
        self.has_fusions = self._number == 1  # a fusion may span shards, so the first has them all
        self._names = {node.name for node in model.nodes}
        if methods is not None:
            names, self._names = self._names, set()
            for glob in as_list(methods):
                if not (matching := {n for n in names if n == glob or fnmatchcase(n, glob)}):
                    raise unknown_name("node", glob, sorted(names)[:20] if "*" in glob else names)
                self._names |= matching

    def matches(self, group: Group) -> bool:
        return any(node.name in self._names for node in group.nodes)

    def __contains__(self, group: Group) -> bool:
        is_ours = self._places[group.nodes[-1]] % self._count == self._number - 1
        return is_ours and self.matches(group)

    def needed(self, groups: Sequence[Group]) -> list[Group]:
        """The selected ones, and those that feed them."""
        kept, read = [], set[str]()
        for group in reversed(groups):
            if group in self or not read.isdisjoint(group.outputs):
                kept.append(group)
                read.update(group.inputs)
        return kept[::-1]
