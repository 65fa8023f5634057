"""Getting every tensor of a model from an engine that reads its format.

The model runs in parts, each from the tensors that the engine gave for the parts before it. That
is one run with every tensor tapped, but the engine never holds more than a part's tensors.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from opgauge.auditing.groups import Group
from opgauge.auditing.store import Store
from opgauge.checking.providers import choose_providers
from opgauge.engines.helpers.wrapped_model import RUN, SURVIVORS, wrapped
from opgauge.engines.registry import labelled
from opgauge.engines.running.isolated import IsolatedEngine
from opgauge.errors import Unsupported, UsageError
from opgauge.judge.observation import NoOutputs
from opgauge.models.model import Model
from opgauge.package import Method
from opgauge.package.dtypes import BF16, F16, Array

_PART_BYTES = 16 << 20
UNKNOWN_INPUTS = NoOutputs("unsupported", "its inputs are unknown")


class _Reader(NamedTuple):
    target: str
    # How many nodes run at once. One, where the engine may hand the next node a tensor in another
    # precision than the one that it shows at the tap.
    part: int
    fuses: bool = True
    tells_survivors: bool = False


_READERS = {
    ("onnxruntime", "onnx"): _Reader(
        "opgauge.engines.onnxruntime.model_files:ModelFiles", 32, tells_survivors=True
    ),
    ("openvino", "onnx"): _Reader("opgauge.engines.openvino.model_files:ModelFiles", 1),
    ("litert", "tflite"): _Reader("opgauge.engines.tflite.model_files:ModelFiles", 32),
    ("torch", "pt2"): _Reader("opgauge.engines.torch:TorchEngine", 1, fuses=False),
}


class Tapper:
    def __init__(self, model: Model, engine: IsolatedEngine, reader: _Reader) -> None:
        self._model, self.engine, self.fuses = model, engine, reader.fuses
        self._largest = _PART_BYTES // 4  # of the latest tensors, in bytes. It sizes the next part.
        self._tells_survivors = reader.tells_survivors
        # ONNX Runtime computes most 16-bit ops in float32, and rounds only what it shows.
        self._part = reader.part if {F16, BF16}.isdisjoint(model.dtypes.values()) else 1

    def tappable(self) -> set[str]:
        """A constant by itself is no model that every engine takes."""
        return self._model.tappable().difference(self._model.constants if self._part == 1 else ())

    def untapped(self, inputs: Mapping[str, Array]) -> dict[str, Array] | NoOutputs:
        """The outputs of the file itself, as any user gets them."""
        outputs = [name for name in self._model.outputs if name not in self._model.untappable]
        return self._call(wrapped(self._model.path, inputs, outputs, RUN), inputs, outputs)

    def survivors(self) -> set[str] | None:
        """The tensors that the engine does not fuse away, if it tells."""
        if not self._tells_survivors:
            return None
        found = self._call(wrapped(self._model.path, {}, ["names"], SURVIVORS), {}, ["names"])
        return None if isinstance(found, NoOutputs) else set(json.loads(found["names"].tobytes()))

    def run(
        self, groups: Sequence[Group], tensors: Mapping[str, Array], wanted: Sequence[str]
    ) -> dict[str, Array] | NoOutputs:
        """Some groups as a model of their own, with taps on `wanted` alone."""
        nodes = sorted(
            {n for group in groups for n in group.nodes}, key=self._model.places.__getitem__
        )
        made = {name for node in nodes for name in node.outputs}
        read = dict.fromkeys(name for group in groups for name in group.inputs if name not in made)
        if not all(name in tensors for name in read):
            return UNKNOWN_INPUTS
        given = {name: tensors[name] for name in read}
        try:
            part = self._model.part(nodes, given, wanted)
        except Unsupported as reason:
            return NoOutputs("unsupported", str(reason))
        return self._call(part, given, wanted)

    def each(
        self, groups: Sequence[Group], store: Store
    ) -> Iterator[tuple[Group, NoOutputs | None]]:
        """Each group, once its outputs are in `store`, or else with why it has none.

        The caller may then put others there, for the groups after it.
        """
        first = 0
        while first < len(groups):
            count = min(max(_PART_BYTES // self._largest, 1), self._part)
            yield from self._halving(groups[first : first + count], store)
            first += count

    def _halving(
        self, groups: Sequence[Group], store: Store
    ) -> Iterator[tuple[Group, NoOutputs | None]]:
        found = self.run(groups, store, [name for group in groups for name in group.outputs])
        if not isinstance(found, NoOutputs):
            store.update(found)
            self._largest = max([self._largest // 2, 1, *(y.nbytes for y in found.values())])
            del found
            yield from ((group, None) for group in groups)
        elif len(groups) == 1:
            yield groups[0], found
        else:
            yield from self._halving(groups[: len(groups) // 2], store)
            yield from self._halving(groups[len(groups) // 2 :], store)

    def _call(
        self, method: Method, given: Mapping[str, Array], names: Sequence[str]
    ) -> dict[str, Array] | NoOutputs:
        (outcome,) = self.engine.call_each([(method, [[given[n] for n in method.graph.inputs]])])
        if isinstance(outcome, NoOutputs):
            return outcome
        return dict(zip(names, outcome[0], strict=True))


def tapper_for(
    model: Model,
    arguments: Sequence[str],
    options: Mapping[str, str],
    timeout: float,
    verbose: bool,
    hostile: bool,
) -> Tapper | None:
    """If the engine that these command-line `arguments` name reads the model's format."""
    label, engine = labelled(arguments[1])
    if arguments[0] != "--engine" or (reader := _READERS.get((engine, model.format))) is None:
        return None
    if hostile:
        raise UsageError(f"--hostile is for engines that get one node at a time, not for {engine}")
    own = {key: value for key, value in options.items() if key.rpartition(".")[0] in ("", label)}
    name = f"{label}={reader.target}"
    (provider,) = choose_providers(name, None, None, own, timeout, verbose)
    assert isinstance(provider, IsolatedEngine)
    return Tapper(model, provider, reader)
