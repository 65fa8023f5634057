"""What an engine computes only when it is not tapped.

A tap keeps an engine from fusing the nodes around it. So if the outputs with and without taps
differ in any bit, two searches look for the groups that it fuses:

1. Tap only the tensors that survive its optimizer, and those between quantized ops. If the outputs
   are now those of the untapped run, bit for bit, no fusion has been missed.
2. Otherwise run overlapping stretches of the model untapped, and shrink each that changes.

No tolerance decides anything here. Each group that is found is held to its own bound.
"""

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from opgauge.auditing.effects import change
from opgauge.auditing.groups import Group, group_of, groups_of
from opgauge.auditing.judging import Case
from opgauge.auditing.store import Store
from opgauge.auditing.tapping import Tapper
from opgauge.judge.observation import NoOutputs
from opgauge.models.model import Model
from opgauge.package.dtypes import Array
from opgauge.package.spill import SpillFile
from opgauge.report.text import plural
from opgauge.results import UNDECIDED

_LARGEST = 64  # nodes of a fused group. A larger one is cut, as its bound would show little.
_STRETCH = 48  # groups
_MOST_SHRUNK = 12  # stretches
_NOISE = 2.0**-19  # a stretch that changes by less has only rounded otherwise, and is not shrunk


class Fusions:
    def __init__(self, model: Model, tapper: Tapper, file: SpillFile) -> None:
        self._model, self._tapper, self._file = model, tapper, file
        self._is_complete = False  # whether some run with taps gave the untapped outputs
        self._gap = 0.0  # if not, how far the closest was from them

    def cases(self, tapped: Store, untapped: Mapping[str, Array]) -> Iterator[Case]:
        if self._compare(tapped, untapped):
            return
        groups, tensors = self._hinted(tapped), tapped
        if any(len(group.nodes) > 1 for group in groups):
            tensors = Store(self._file, {name: tapped[name] for name in self._model.inputs})
            for group, failure in self._tapper.each(groups, tensors):
                if failure is not None:
                    tensors.update({n: tapped[n] for n in group.outputs if n in tapped})
                elif len(group.members) > 1 or _differs(group, tensors, tapped):
                    yield Case(group, tensors, tensors)
            if self._compare(tensors, untapped):
                return
        yield from self._searched(groups, tensors)

    def note(self, verdicts: Sequence[str]) -> str:
        """`verdicts` are those on the groups that were judged."""
        if self._is_complete and not verdicts:
            return "The taps do not change the model's outputs."
        undecided = sum(verdict in UNDECIDED for verdict in verdicts)
        text = f"The taps switch off fusions, so {plural(len(verdicts), 'group')} ran again as one"
        text += f"; {undecided} of them could not be judged." if undecided else "."
        if self._is_complete:
            return f"{text} The outputs are then those without taps, bit for bit."
        return f"{text} The outputs are then {self._gap:.1g} of their size from those without taps."

    def _compare(self, tensors: Mapping[str, Array], untapped: Mapping[str, Array]) -> bool:
        pairs = [(name, y, tensors[name]) for name, y in untapped.items() if name in tensors]
        self._gap = max((change(self._model, *pair) for pair in pairs), default=0.0)
        self._is_complete = all(_same(ours, theirs) for _, ours, theirs in pairs)
        return self._is_complete

    def _hinted(self, tapped: Store) -> list[Group]:
        model, survivors = self._model, self._tapper.survivors()
        kept = set(tapped) - model.fixed - model.inside_integer_kernels()
        kept = (kept if survivors is None else survivors & set(tapped)) | (
            set(model.outputs) & set(tapped)
        )
        for node in model.nodes:
            if hidden := [name for name in node.outputs if name in tapped and name not in kept]:
                group = group_of(model, kept, node, ())
                if sum(not model.fixed.issuperset(n.outputs) for n in group.nodes) >= _LARGEST:
                    kept.update(hidden)
        return groups_of(model, kept)

    def _searched(self, groups: Sequence[Group], tensors: Store) -> Iterator[Case]:
        starts = range(0, max(len(groups) - _STRETCH // 2, 1), _STRETCH // 2)
        stretches = [list(groups[start : start + _STRETCH]) for start in starts]
        changes = [(self._change(stretch, tensors), stretch) for stretch in stretches]
        changes.sort(key=lambda pair: -pair[0])
        seen: set[Group] = set()
        for size, stretch in changes[:_MOST_SHRUNK]:
            if seen.intersection(stretch):  # it overlaps another, and may change only for that
                stretch = [group for group in stretch if group not in seen]
                size = self._change(stretch, tensors)
            if size <= _NOISE:
                continue
            seen.update(smallest := self._shrunk(stretch, size, tensors))
            if not isinstance(found := self._run(smallest, tensors), NoOutputs):
                own = ChainMap[str, Array](Store(self._file, found), tensors)  # type: ignore[arg-type]
                hidden = {name for group in smallest for name in group.outputs} - found.keys()
                last = [group.nodes[-1] for group in smallest]
                for group in groups_of(self._model, set(tensors) - hidden, last):
                    yield Case(group, own, own)

    def _shrunk(self, groups: list[Group], size: float, tensors: Store) -> list[Group]:
        """Leaves out ever shorter runs of them, for as long as a good part of the change stays."""
        least, length = max(min(size, 1.0) / 8, _NOISE), len(groups)
        while length > 1:
            length, start = math.ceil(min(length, len(groups)) / 2), 0
            while start < len(groups) and len(groups) > 1:
                fewer = groups[:start] + groups[start + length :]
                if fewer and self._change(fewer, tensors) >= least:
                    groups = fewer
                else:
                    start += length
        return groups

    def _run(self, groups: Sequence[Group], tensors: Store) -> dict[str, Array] | NoOutputs:
        """With taps on only what the rest of the model needs."""
        inside, model = {node for group in groups for node in group.nodes}, self._model
        wanted = [
            name
            for group in groups
            for name in group.outputs
            if name in model.outputs or not inside.issuperset(model.readers.get(name, ()))
        ]
        return self._tapper.run(groups, tensors, wanted) if wanted else {}

    def _change(self, groups: Sequence[Group], tensors: Store) -> float:
        if isinstance(found := self._run(groups, tensors), NoOutputs):
            return 0.0
        sizes = (change(self._model, n, y, tensors[n]) for n, y in found.items() if n in tensors)
        return max(sizes, default=0.0)


def _same(ours: Array, theirs: Array) -> bool:
    return ours.shape == theirs.shape and bool(
        ((ours == theirs) | ((ours != ours) & (theirs != theirs))).all()
    )


def _differs(group: Group, tensors: Store, tapped: Store) -> bool:
    """Whether one node gives other outputs on the same inputs, as with weights that are folded."""
    names = [name for name in (*group.outputs, *group.inputs) if name in tapped]
    same = (np.array_equal(tensors[name], tapped[name]) for name in names[len(group.outputs) :])
    return all(same) and not all(_same(tensors[n], tapped[n]) for n in names[: len(group.outputs)])
