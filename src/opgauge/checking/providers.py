"""Where the outputs to judge come from: engines, a folder or a program."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from opgauge.engines.registry import labelled
from opgauge.engines.running.isolated import IsolatedEngine
from opgauge.engines.running.patience import Patience
from opgauge.engines.running.stored import StoredOutputs
from opgauge.errors import UsageError
from opgauge.judge.observation import Outcome
from opgauge.package import Package
from opgauge.package.selection import StrPath
from opgauge.record.selection import as_list

DEFAULT_TIMEOUT = 60.0


class OutputProvider(Protocol):
    """An engine, a folder of stored outputs or a command: the checker treats them alike."""

    name: str
    description: dict[str, str]
    patience: Patience

    def start(self) -> object: ...

    def close(self) -> None: ...

    def outcomes(
        self, package: Package, methods: Sequence[str], scratch: Path, on_method: Callable[[], None]
    ) -> Mapping[str, Outcome]:
        """One for each method. After Ctrl-C it raises Interrupted, with those that it has."""


def choose_providers(
    engine: str | Sequence[str],
    outputs: StrPath | None,
    command: str | Sequence[str] | None,
    options: Mapping[str, str],
    timeout: float,
    verbose: bool,
    hostile: bool = False,
) -> dict[OutputProvider, list[str]]:
    """Each with the arguments that name it on a command line. None is started yet."""
    names = list(dict.fromkeys(as_list(engine)))
    if bool(names) + (outputs is not None) + (command is not None) != 1:
        raise UsageError("give either an engine, a folder of outputs or a command")
    if not 0 < timeout < 1e6:
        raise UsageError(f"the timeout must be a positive number of seconds, not {timeout}")
    manner = [] if timeout == DEFAULT_TIMEOUT else ["--timeout", f"{timeout:g}"]
    manner += ["--hostile"] if hostile else []
    providers: dict[OutputProvider, list[str]] = {}
    for name, own in _options_by_engine(names, options).items():
        pairs = [word for k, v in own.items() for word in ("--engine-option", f"{k}={v}")]
        isolated = IsolatedEngine(name, own, timeout, verbose, hostile)
        providers[isolated] = ["--engine", name, *pairs, *manner]
    if outputs is not None:
        providers[StoredOutputs(Path(outputs), hostile)] = ["--outputs", str(outputs)]
    if command is not None:
        from opgauge.engines.running.command import CommandEngine

        program = CommandEngine(command, timeout, verbose, hostile)
        providers[program] = ["--command", program.text, *manner]
    return providers


def _options_by_engine(
    names: Sequence[str], options: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    if options and not names:
        raise UsageError("engine options need an engine")
    by_engine: dict[str, dict[str, str]] = {name: {} for name in names}
    by_label = {labelled(name)[0]: name for name in names}
    if len(by_label) < len(names):
        raise UsageError("two engines have the same label")
    for key, value in options.items():
        owner, _, bare = key.rpartition(".")
        if owner and owner not in by_label:
            raise UsageError(f"the option {key} is for {owner}, which is not being checked")
        for name in [by_label[owner]] if owner else names:
            by_engine[name][bare] = str(value)
    return by_engine
