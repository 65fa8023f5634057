"""Any program as an engine: it is given an export of each package, and leaves its outputs."""

import os
import re
import secrets
import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from opgauge.engines.running.program import ProgramExit, run_program
from opgauge.engines.running.spool import Spool
from opgauge.engines.running.stored import OutputsReader, requests
from opgauge.errors import PackageError, UsageError, unknown_name
from opgauge.exporting.folder import FORMATS, write_export
from opgauge.exporting.naming import Request
from opgauge.exporting.returned import ReturnedFiles
from opgauge.judge.observation import NoOutputs, Outcome
from opgauge.package import Package
from opgauge.results import Verdict

_PLACEHOLDER = re.compile(r"(?<!\$)\{(outputs(?=\})|inputs)(?::(\w*))?\}")
# Other braces belong to the program, but these can only be a slip.
_SLIP = re.compile(r"(?<!\$)\{((in|out)(puts?)?(_?dir)?|package)(:\w+)?\}", re.IGNORECASE)
_CLOCK_GRAIN_SECONDS = 2


class CommandEngine:
    """`command` is split into words as a POSIX shell would, unless it already is."""

    name = "command"

    def __init__(self, command: str | Sequence[str], timeout: float, verbose: bool) -> None:
        self._words, self._timeout, self._verbose = split_command(command), timeout, verbose
        self.text = command if isinstance(command, str) else " ".join(map(_quoted, self._words))
        self.description = {"program": self.text}
        self._format = _format_asked_for(self._words)
        if not _PLACEHOLDER.search(self._words[0]) and shutil.which(self._words[0]) is None:
            problem = "it is not executable" if Path(self._words[0]).exists() else "no such program"
            raise UsageError(f"can't run {self._words[0]}: {problem}")

    def start(self) -> None:
        """The program is started for each package."""

    def close(self) -> None:
        """And has ended by the time `outcomes` does."""

    def outcomes(
        self, package: Package, methods: Sequence[str], scratch: Path, on_method: Callable[[], None]
    ) -> Spool:
        # Without {inputs}, the program has them from `opgauge export`, whose names have no salt.
        salt = 1 + secrets.randbelow(2**32 - 1) if self._format else 0
        folder, spool = scratch.absolute().with_name(f"{scratch.name}-run"), Spool(scratch)
        try:
            run = self._run(folder, package, methods, salt)
            unfinished, finished = False, []
            for name, request in requests(package, methods, salt):
                outcome = run.outcome(request)
                spool.add(name, outcome)
                unfinished |= isinstance(outcome, NoOutputs) and outcome.verdict == "error"
                finished += [] if isinstance(outcome, NoOutputs) else [name]
                on_method()
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if run.ending.trouble and not unfinished:  # as when a sanitizer reports at exit
            late = run.failure("error", f"the program {run.ending.trouble} at its end")
            for name in finished or methods:
                spool.add(name, late)
        return spool

    def _run(self, folder: Path, package: Package, methods: Sequence[str], salt: int) -> "_Run":
        (folder / "outputs").mkdir(parents=True)
        started = folder.stat().st_mtime
        if self._format:
            write_export(folder / "inputs", package, methods, self._format, salt)
        words = [_PLACEHOLDER.sub(lambda found: str(folder / found[1]), w) for w in self._words]
        slots = [s for _, r in requests(package, methods) for call in r.slots for s in call]
        # Enough for a dump in hexadecimal with a prefix on each line, and no flood.
        room = (64 << 20) + 8 * sum(slot.size for slot in slots)
        ending = run_program(words, self._timeout, folder, room, self._verbose)
        return _Run(folder, package, ending, started)


def split_command(command: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(os.fspath, command))
    except ValueError as error:
        raise UsageError(f"can't read the command: {str(error).lower()}") from error
    if not words or any("\0" in word for word in words):
        raise UsageError("the command is empty, or has a null character")
    for word in words:
        if slip := _SLIP.search(_PLACEHOLDER.sub("", word)):
            raise UsageError(f"unknown placeholder {slip[0]}; there are {{inputs}} and {{outputs}}")
    return words


def _quoted(word: str) -> str:
    """A bare placeholder needs no quotes, and they would be doubled in a rerun command."""
    return word if _PLACEHOLDER.fullmatch(word) else shlex.quote(word)


def _format_asked_for(words: Sequence[str]) -> str | None:
    found = [match for word in words for match in _PLACEHOLDER.finditer(word)]
    formats = {match[2] or "npy" for match in found if match[1] == "inputs"}
    for format in formats - set(FORMATS):
        raise unknown_name("format", format, FORMATS)
    if len(formats) > 1:
        raise UsageError(f"the command asks for its inputs as {' and '.join(sorted(formats))}")
    return next(iter(formats), None)


class _Run:
    """What one run of the program has left."""

    def __init__(self, folder: Path, package: Package, ending: ProgramExit, started: float) -> None:
        returned = ReturnedFiles()
        # What it printed, and what it wrote.
        for place in filter(Path.is_dir, [folder, folder / "outputs"]):
            returned.add_folder(place)
        self._reader = OutputsReader(folder / "outputs", package, returned)
        self.ending, self._started = ending, started

    def outcome(self, request: Request) -> Outcome:
        outcome, trouble = self._read(request), self.ending.trouble
        if outcome is None and trouble:
            return self.failure("error", f"the program {trouble} before it got to this method")
        if outcome is None:
            return NoOutputs("unsupported", "the program wrote no outputs for it")
        if not isinstance(outcome, NoOutputs) or outcome.verdict == "unsupported":
            return outcome
        if trouble and outcome.verdict == "error":
            return self.failure("error", f"the program {trouble} in this method", outcome.reason)
        return self.failure(outcome.verdict, outcome.reason)

    def failure(self, verdict: Verdict, *problem: str) -> NoOutputs:
        return NoOutputs(verdict, "\n".join([*problem, *self.ending.last_lines]))

    def _read(self, request: Request) -> Outcome | None:
        # A safetensors file has no stamp in its name, so its age is all there is to go by.
        path = self._reader.path
        if os.path.isfile(path) and path.stat().st_mtime < self._started - _CLOCK_GRAIN_SECONDS:
            return NoOutputs("error", f"stale output: {path.name} is older than this run")
        try:
            return self._reader.outcome(request)
        except PackageError as error:
            if error.path != path:
                raise
            return NoOutputs("error", f"damaged output: {str(error).replace(str(path), path.name)}")
