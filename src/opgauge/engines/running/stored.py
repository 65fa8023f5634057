"""Outputs that were computed elsewhere, and stored in a folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opgauge.engines.running.attempts import worst_attempt
from opgauge.engines.running.patience import Patience
from opgauge.engines.running.spool import Spool
from opgauge.errors import UsageError
from opgauge.exporting.keyed_files import keyed_files
from opgauge.exporting.naming import Request
from opgauge.exporting.returned import ReturnedFiles
from opgauge.exporting.tensor_files import BadOutput
from opgauge.judge.observation import NoOutputs, NotedOutputs, Outcome
from opgauge.package import Package
from opgauge.package.reader import blaming

NOT_HOSTILE = "--hostile had no effect: it needs an export with it, run by this release's C header"


class StoredOutputs:
    name = "outputs"

    def __init__(self, folder: Path, hostile: bool = False) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder of outputs")
        self._folder, self._returned, self._hostile = folder, ReturnedFiles(), hostile
        self.description = {"folder": str(folder)}
        self.patience = Patience()  # which files never try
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
        reader = OutputsReader(self._folder, package, self._returned, self._hostile)
        absent = NoOutputs("unsupported", "the folder has no outputs for it")
        with Spool(scratch) as spool:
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
    """One package's outputs, from one file that is named as it is, or from a file for each."""

    def __init__(
        self, folder: Path, package: Package, returned: ReturnedFiles, hostile: bool
    ) -> None:
        self._package, self._hostile, self._returned = package, hostile, returned
        self.keyed_files = keyed_files(folder, package.name)

    def outcome(self, request: Request) -> Outcome | None:
        """None if nothing is there. Raises PackageError if one of `keyed_files` is damaged."""
        try:
            loose = self._returned.outputs(request)
            keyed = ((file, file.outputs(request)) for file in self.keyed_files)
            found = {file.path.name: outputs for file, outputs in keyed if outputs is not None}
            found |= {} if loose is None else {"other files": loose}
            if len(found) > 1:
                raise BadOutput(f"ambiguous output: both {' and '.join(list(found)[:2])} have it")
            if loose is not None and self._returned.last_attempt(request):
                others = list(self._returned.other_outputs(request))
                with blaming(self._package.path):
                    return worst_attempt(self._package, request.method.name, loose, others)
        except BadOutput as bad:
            return NoOutputs(bad.verdict, str(bad))
        outputs = next(iter(found.values()), None)
        if outputs is not None and self._hostile:
            outputs = NotedOutputs(outputs)
            outputs.note = NOT_HOSTILE
        return outputs
