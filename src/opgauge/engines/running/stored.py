"""Outputs that were computed elsewhere, and stored in a folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opgauge.engines.running.attempts import worst_attempt
from opgauge.engines.running.spool import Spool
from opgauge.errors import UsageError
from opgauge.exporting.naming import Request
from opgauge.exporting.returned import ReturnedFiles
from opgauge.exporting.tensor_files import BadOutput, check_shape
from opgauge.judge.observation import NoOutputs, NotedOutputs, Outcome, Outputs
from opgauge.package import Package
from opgauge.package.reader import blaming
from opgauge.package.tensors import MappedFile, Tensors

NOT_HOSTILE = "--hostile had no effect: it needs an export with it, run by this release's C header"


class StoredOutputs:
    name = "outputs"

    def __init__(self, folder: Path, hostile: bool = False) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder of outputs")
        self._folder, self._returned, self._hostile = folder, ReturnedFiles(), hostile
        self.description = {"folder": str(folder)}
        self._returned.add_folder(folder)

    def start(self) -> None:
        """There is nothing to start."""

    def close(self) -> None:
        """Nor anything to stop."""

    def outcomes(
        self, package: Package, methods: Sequence[str], scratch: Path, on_method: Callable[[], None]
    ) -> Spool:
        own = self._folder / package.name
        if os.path.isdir(own) and package.name.strip("."):
            self._returned.add_folder(own)
        spool = Spool(scratch)
        reader = OutputsReader(self._folder, package, self._returned, self._hostile)
        absent = NoOutputs("unsupported", "the folder has no outputs for it")
        for name, request in requests(package, methods):
            outcome = reader.outcome(request)
            spool.add(name, absent if outcome is None else outcome)
            on_method()
        return spool


def requests(
    package: Package, methods: Sequence[str], salt: int = 0
) -> Iterator[tuple[str, Request]]:
    for name in methods:
        with blaming(package.path):
            request = Request(package, name, salt)
        yield name, request
        package.release()


class OutputsReader:
    """One package's outputs, from `<package stem>.safetensors` or from a file for each tensor."""

    def __init__(
        self, folder: Path, package: Package, returned: ReturnedFiles, hostile: bool
    ) -> None:
        self._package, self._hostile = package, hostile
        self.path, self._returned = folder / f"{package.name}.safetensors", returned
        self._content: tuple[MappedFile, Tensors] | None = None

    def outcome(self, request: Request) -> Outcome | None:
        """None if nothing is there. Raises PackageError for a damaged safetensors file."""
        try:
            loose, together = self._returned.outputs(request), self._from_safetensors(request)
            if loose is not None and together is not None:
                raise BadOutput(f"ambiguous output: both {self.path.name} and other files have it")
            if loose is not None and self._returned.last_attempt(request):
                others = list(self._returned.other_outputs(request))
                with blaming(self._package.path):
                    return worst_attempt(self._package, request.method.name, loose, others)
        except BadOutput as bad:
            return NoOutputs(bad.verdict, str(bad))
        outputs = together if loose is None else loose
        if outputs is not None and self._hostile:
            outputs = NotedOutputs(outputs)
            outputs.note = NOT_HOSTILE
        return outputs

    def _from_safetensors(self, request: Request) -> Outputs | None:
        if not os.path.isfile(self.path):
            return None
        with blaming(self.path):
            if self._content is None:
                file = MappedFile(self.path)
                self._content = file, Tensors(file.view, "the file")
            file, tensors = self._content
            file.release()
            slots = [slot for call in request.slots for slot in call]
            found = {slot.key: tensors.view(slot.key) for slot in slots if slot.key in tensors}
        if slots and not found:
            return None
        for slot in slots:
            if slot.key not in found:
                partly = f"{self.path.name} has some of its outputs, but not {slot.key}"
                raise BadOutput(f"missing output: {partly}")
            # Here, and not by the judge: a tensor of another shape may be too vast to copy.
            check_shape(slot.key, found[slot.key].dtype, found[slot.key].shape, slot)
        return [[found[slot.key] for slot in call] for call in request.slots]
