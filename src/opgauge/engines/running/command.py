"""Any program as an engine: it is given an export of each package, and leaves its outputs."""

import os
import re
import secrets
import shlex
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from opgauge.engines.running.command_run import CommandRun
from opgauge.engines.running.launches import Launches
from opgauge.engines.running.patience import Patience
from opgauge.engines.running.program import ProgramExit, run_program
from opgauge.engines.running.spool import Spool
from opgauge.engines.running.stored import NOT_HOSTILE, requests
from opgauge.errors import Interrupted, UsageError, unknown_name
from opgauge.exporting.folder import FORMATS, write_export
from opgauge.judge.observation import NotRun, Outcome
from opgauge.package import Package

_PLACEHOLDER = re.compile(r"(?<!\$)\{(outputs(?=\})|inputs)(?::(\w*))?\}")
# Other braces belong to the program, but these can only be a slip.
_SLIP = re.compile(r"(?<!\$)\{((in|out)(puts?)?(_?dir)?|package)(:\w+)?\}", re.IGNORECASE)


class CommandEngine:
    """`command` is split into words as a POSIX shell would, unless it already is."""

    name = "command"

    def __init__(
        self, command: str | Sequence[str], timeout: float, verbose: bool, hostile: bool = False
    ) -> None:
        self._words, self._timeout, self._verbose = split_command(command), timeout, verbose
        self._hostile = hostile
        self.text = command if isinstance(command, str) else " ".join(map(_quoted, self._words))
        self.description = {"program": self.text}
        self.patience, self._has_run = Patience(), False
        self._format = _format_asked_for(self._words)
        if not _PLACEHOLDER.search(self._words[0]) and shutil.which(self._words[0]) is None:
            problem = "it is not executable" if Path(self._words[0]).exists() else "no such program"
            raise UsageError(f"can't run {self._words[0]}: {problem}")

    def start(self) -> None:
        """The program is started for each package, and again after a crash."""

    def close(self) -> None:
        """And has ended by the time `outcomes` does."""

    def outcomes(
        self, package: Package, methods: Sequence[str], scratch: Path, on_method: Callable[[], None]
    ) -> Spool:
        folder, spool = scratch.absolute().with_name(f"{scratch.name}-run"), Spool(scratch)

        def keep(name: str, outcome: Outcome) -> None:
            if name not in spool:
                on_method()
            if getattr(outcome, "note", None) == NOT_HOSTILE:
                self.description["hostile"] = "ignored by the program"
            spool.add(name, outcome)

        self.patience.start_package()
        launches = Launches(partial(self._run, folder, package), folder, keep, self.patience)
        with spool:
            launches.run(methods, can_restart=self._format is not None)
        spool.put_in_order(methods)
        return spool

    def _run(self, folder: Path, package: Package, methods: Sequence[str]) -> CommandRun:
        # Without {inputs}, the program has them from `opgauge export`, whose names have no salt.
        salt = 1 + secrets.randbelow(2**32 - 1) if self._format else 0
        (folder / "outputs").mkdir(parents=True)
        started = folder.stat().st_mtime
        if self._format:
            write_export(folder / "inputs", package, methods, self._format, salt, self._hostile)
        words = [_PLACEHOLDER.sub(lambda found: str(folder / found[1]), w) for w in self._words]
        slots = [s for _, r in requests(package, methods) for call in r.slots for s in call]
        # Enough for a dump in hexadecimal with a prefix on each line, and no flood.
        room = (64 << 20) + 8 * sum(slot.size for slot in slots) * (4 if self._hostile else 1)
        left = partial(CommandRun, folder, package, methods, salt, self._hostile, started=started)
        try:
            ending = run_program(words, self._timeout, folder, room, self._verbose)
        except KeyboardInterrupt:
            raise Interrupted(left(ProgramExit("was interrupted", [], False))) from None
        except UsageError as error:
            if self._has_run:  # as when it lay on a drive that has been unplugged
                why = f"the program could not be started again: {error}"
                self.patience.give_up(NotRun.because(why))
            raise
        self._has_run = True
        return left(ending)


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
