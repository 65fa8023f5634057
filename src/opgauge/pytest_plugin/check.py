"""What one `opgauge` marker checks, and judging each of its packages once."""

import glob
import hashlib
import inspect
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

import opgauge
from opgauge.arithmetics.files import is_name
from opgauge.checking.rerunning import from_here, recording_afresh
from opgauge.engines.running.command import split_command
from opgauge.engines.running.patience import Patience, tells_of_a_hang
from opgauge.errors import OpgaugeError, UsageError, unknown_name
from opgauge.files import cache_folder
from opgauge.package.selection import find_packages, select_methods
from opgauge.record import Recording
from opgauge.record.selection import as_list, cache_key, source_list
from opgauge.results import Report, Result

_RECORDING = ("ops", "schemes", "dtypes", "cases", "suite", "sources")
_PROVIDING = ("engine", "command", "outputs", "engine_options", "timeout", "hostile")
_CHECKING = (*_PROVIDING, "rule", "arithmetic", "allow", "expect")
_KEYWORDS = (*_RECORDING, *_CHECKING, "methods", "strict")


class Check:
    """A marker's arguments, whose relative paths start from the test's `folder`.

    Making one records its packages, if need be: pytest must know their methods to collect.
    """

    def __init__(self, paths: Sequence[Any], keywords: Mapping[str, Any], folder: Path) -> None:
        for key in keywords.keys() - set(_KEYWORDS):
            raise unknown_name("keyword", key, _KEYWORDS)
        given = {key: placed(key, v, folder) for key, v in keywords.items() if v is not None}
        if sum(key in given for key in ("engine", "command", "outputs")) != 1:
            raise UsageError("give one of engine=, command= and outputs=")
        self.strict = bool(given.get("strict"))
        self._options = {key: given[key] for key in _CHECKING if key in given}
        selection = {key: given[key] for key in _RECORDING if key in given}
        if paths and selection:
            raise UsageError(f"give packages, or else {next(iter(selection))}= to record them")
        self._recordings = [] if paths else _record(selection)
        self._sources = selection.get("sources", ())
        recorded = [recording.path for recording in self._recordings]
        files = find_packages([folder / path for path in paths]) if paths else recorded
        self.methods = select_methods(files, as_list(given.get("methods", "*")))
        self._judged: dict[Path, dict[str, Result] | str] = {}
        self._patience = Patience()  # across packages, each of which is a check of its own

    def results(self, path: Path, shared: Path) -> Mapping[str, Result]:
        """By method. Processes that name the same folder `shared` take turns, and share them."""
        if path not in self._judged:
            self._judged[path] = self._judge(path, shared)
        if isinstance(judged := self._judged[path], str):
            raise OpgaugeError(judged)
        return judged

    def _judge(self, path: Path, shared: Path) -> dict[str, Result] | str:
        # Every method, whichever tests are selected: a cause is named on a package's evidence.
        methods = list(map(glob.escape, self.methods[path]))
        digest = hashlib.sha256(ascii([path, methods, self._options]).encode()).hexdigest()
        file = shared / f"{digest[:16]}.json"
        with FileLock(file.with_suffix(".lock")):
            try:
                if not file.exists():
                    self._patience.review()
                    if refusal := self._patience.given_up:
                        return refusal.reason
                    opgauge.write_json(self._check(path, methods), file)
            except OpgaugeError as error:
                return str(error)
        return {result.method: self._portable(result) for result in opgauge.read_json(file).results}

    def _portable(self, result: Result) -> Result:
        """With a rerun command that also works in a colleague's checkout."""
        return from_here(recording_afresh(result, self._recordings, self._sources))

    def _check(self, path: Path, methods: Sequence[str]) -> Report:
        report = opgauge.check(path, methods=methods, **self._options)
        if answered := next((result for result in report.results if result.rule), None):
            self._patience.note_answer()
            self._patience.remember(partial(self._check, path, [glob.escape(answered.method)]))
        if not answered or any(result.left_out for result in report.results):
            for result in report.results:
                if tells_of_a_hang(result.message):
                    self._patience.note_hang()
        return report


def _record(selection: Mapping[str, Any]) -> list[Recording]:
    """Into the cache that `opgauge run` uses."""
    given = selection.get
    key = cache_key(given("dtypes"), given("cases"), given("suite", False), given("sources", ()))
    folder = cache_folder().absolute() / key
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):  # every xdist worker collects, and one is to record
        recordings = opgauge.generate(folder, **selection)
    for recording in recordings:
        if recording.status == "failed":
            raise OpgaugeError(f"{recording.path.name} was not recorded: {recording.error}")
    return [recording for recording in recordings if recording.status != "empty"]


def placed(key: str, value: Any, folder: Path) -> Any:
    """A marker's argument, with relative paths starting from `folder`."""
    match key:
        case "outputs" | "expect" | "out":
            return folder / value
        case "arithmetic":
            is_file = isinstance(value, str | os.PathLike) and not is_name(value)
            value = folder / value if is_file else value
            opgauge.arithmetic(value)  # a slip in it shows once, and not in every test
        case "sources":
            return [_target(s, folder) if isinstance(s, str) else s for s in source_list(value)]
        case "engine":
            return _target(value, folder) if isinstance(value, str) else _name_of(value)
        case "command":
            words = split_command(value)
            is_path = "/" in words[0] and not words[0].startswith("{")
            return [str(folder / words[0]) if is_path else words[0], *words[1:]]
    return value


def _target(name: str, folder: Path) -> str:
    source, _, attribute = name.rpartition(":")
    return f"{folder / source}:{attribute}" if source.endswith(".py") else name


def _name_of(engine: Any) -> str:
    """How the engine's own process can import a class or a function."""
    module, name = inspect.getmodule(engine), getattr(engine, "__qualname__", "")
    if module is None or getattr(module, name, None) is not engine:
        raise UsageError(
            "engine= takes one name, or a class or a function at the top level of a module"
        )
    file = Path(inspect.getfile(module)).absolute()
    in_package = file.with_name("__init__.py").exists() or file.suffix != ".py"
    return f"{module.__name__ if in_package else file}:{name}"
