"""What an engine computes only when it is not tapped.

A tap keeps an engine from fusing the nodes around it. So if the outputs with and without taps
differ in any bit, two searches look for the groups that it fuses:

1. Tap only the tensors that survive its optimizer, or else those between quantized ops. If the
   outputs are now those of the untapped run, bit for bit, no fusion has been missed.
2. Otherwise run overlapping stretches of the model untapped, and shrink each that changes.

Each group that is found is held to its own bound, and one that fails is shrunk while it fails.
"""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence

from opgauge.auditing.effects import change
from opgauge.auditing.groups import Group, group_of, groups_of
from opgauge.auditing.judging import Case
from opgauge.auditing.ledger import Ledger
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
    def __init__(self, model: Model, tapper: Tapper, file: SpillFile, ledger: Ledger) -> None:
        self._model, self._tapper, self._file, self._ledger = model, tapper, file, ledger
        self._verdicts: list[str] = []
        self._gap = 0.0  # between the untapped outputs and those of the last run with taps
        # By a group's ops, the part that failed. Later layers try that part first.
        self._smallest: dict[tuple[str, ...], list[int]] = {}

    def search(self, tapped: Store, untapped: Mapping[str, Array]) -> None:
        if self._gives(untapped, tapped):
            return
        groups, tensors = self._hinted(tapped), tapped
        if any(len(group.nodes) > 1 for group in groups):
            tensors = Store(self._file, {name: tapped[name] for name in self._model.inputs})
            for group, failure in self._tapper.each(groups, tensors):
                if failure is not None:
                    tensors.update({n: tapped[n] for n in group.outputs if n in tapped})
                elif len(group.members) > 1:
                    self._judge(Case(group, tensors, tensors), tapped)
            if self._gives(untapped, tensors):
                return
        for smallest in self._changing(groups, tensors):
            for case in self._cases(smallest, tensors):
                self._judge(case, tapped)

    def note(self) -> str:
        if not self._gap and not self._verdicts:
            return "The taps do not change the model's outputs."
        still = f"Untapped, the outputs move by {self._gap:.1g} of their size."
        if not self._verdicts:
            return f"{still} No fusion was found to judge."
        undecided = sum(verdict in UNDECIDED for verdict in self._verdicts)
        text = f"Taps switch off fusions, so {plural(len(self._verdicts), 'group')} also ran fused"
        text += f"; {undecided} could not be judged." if undecided else "."
        return f"{text} {still if self._gap else 'That gives the untapped outputs, bit for bit.'}"

    def _gives(self, untapped: Mapping[str, Array], tensors: Mapping[str, Array]) -> bool:
        self._gap = self._largest_change(untapped, tensors)
        return not self._gap

    def _largest_change(self, found: Mapping[str, Array], known: Mapping[str, Array]) -> float:
        sizes = (change(self._model, n, y, known[n]) for n, y in found.items() if n in known)
        return max(sizes, default=0.0)

    def _hinted(self, tapped: Store) -> list[Group]:
        model, survivors = self._model, self._tapper.survivors()
        if survivors is None:
            survivors = set(tapped) - model.fixed - model.inside_integer_kernels()
        kept = survivors.union(model.outputs).intersection(tapped)
        for node in model.nodes:
            if hidden := [name for name in node.outputs if name in tapped and name not in kept]:
                group = group_of(model, kept, node, ())
                if sum(not model.fixed.issuperset(n.outputs) for n in group.nodes) >= _LARGEST:
                    kept.update(hidden)
        return groups_of(model, kept)

    def _changing(self, groups: Sequence[Group], tensors: Store) -> list[list[Group]]:
        """The smallest sets of them that give other values when they run together."""

        def size_of(some: Sequence[Group]) -> float:
            return self._largest_change(self._run(some, tensors), tensors)

        starts = range(0, max(len(groups) - _STRETCH // 2, 1), _STRETCH // 2)
        stretches = [list(groups[start : start + _STRETCH]) for start in starts]
        found: list[list[Group]] = []
        for stretch in sorted(stretches, key=size_of, reverse=True):
            while len(found) < _MOST_SHRUNK:
                # It may hold several, or overlap another stretch and change only for that.
                stretch = [group for group in stretch if not any(group in own for own in found)]
                if (size := size_of(stretch)) <= _NOISE:
                    break
                least = max(min(size, 1.0) / 8, _NOISE)
                found.append(_shrunk(stretch, lambda some: size_of(some) >= least))  # noqa: B023
                if len(stretches) >= _MOST_SHRUNK:
                    break
        return found

    def _judge(self, case: Case, tapped: Store) -> None:
        ledger, nodes = self._ledger, case.group.nodes
        if not ledger.faulty.isdisjoint(nodes) or not ledger.selection.matches(case.group):
            return
        cases = [case]
        if ledger.judge.is_outside(case):
            parts, ops = groups_of(self._model, tapped, nodes), tuple(node.op for node in nodes)

            def failing(some: Sequence[Group]) -> list[Case]:
                return list(filter(ledger.judge.is_outside, self._cases(some, tapped)))

            known = [parts[n] for n in self._smallest.get(ops, ()) if n < len(parts)]
            if not (found := failing(known)) and failing(parts):
                smallest = _shrunk(parts, failing)
                self._smallest[ops], found = list(map(parts.index, smallest)), failing(smallest)
            cases = found or cases
        for own in cases:
            self._verdicts.append(verdict := ledger.enter_fused(own).verdict)
            if verdict in ("fail", "differs"):
                ledger.faulty.update(own.group.main)

    def _cases(self, groups: Sequence[Group], tensors: Store) -> list[Case]:
        """Those between the tensors that are left when the groups run together."""
        if not (found := self._run(groups, tensors)):
            return []
        own = ChainMap[str, Array](Store(self._file, found), tensors)  # type: ignore[arg-type]
        hidden = {name for group in groups for name in group.outputs} - found.keys()
        known = {name for group in groups for name in (*group.inputs, *group.outputs)} - hidden
        merged = groups_of(self._model, known, [group.nodes[-1] for group in groups])
        return [Case(group, own, own) for group in merged]

    def _run(self, groups: Sequence[Group], tensors: Store) -> dict[str, Array]:
        """With taps on only what the rest of the model needs. Nothing, if the engine fails."""
        inside, model = {node for group in groups for node in group.nodes}, self._model
        wanted = [
            name
            for group in groups
            for name in group.outputs
            if name in model.outputs or not inside.issuperset(model.readers.get(name, ()))
        ]
        found = self._tapper.run(groups, tensors, wanted) if wanted else {}
        return {} if isinstance(found, NoOutputs) else found


def _shrunk(groups: list[Group], still: Callable[[Sequence[Group]], object]) -> list[Group]:
    """Leaves out ever shorter runs of them, for as long as `still` holds for the rest."""
    length = len(groups)
    while length > 1:
        length, start = math.ceil(min(length, len(groups)) / 2), 0
        while start < len(groups):
            fewer = groups[:start] + groups[start + length :]
            if fewer and still(fewer):
                groups = fewer
            else:
                start += length
    return groups
