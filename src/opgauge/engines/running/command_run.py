"""What one run of a program has left, and which method its bad end is to be blamed on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from opgauge.engines.running.program import ProgramExit
from opgauge.engines.running.restarting import Launch
from opgauge.engines.running.stored import OutputsReader, requests
from opgauge.errors import PackageError
from opgauge.exporting.naming import Request
from opgauge.exporting.returned import ReturnedFiles
from opgauge.judge.observation import NoOutputs, Outcome
from opgauge.package import Package
from opgauge.results import Verdict

_CLOCK_GRAIN_SECONDS = 2
_MISSING = "missing output"
_UNFINISHED = (_MISSING, "short output")
_PERHAPS_EARLIER = "(It may have printed that in an earlier method.)"

Keep: TypeAlias = Callable[[str, Outcome], None]


class CommandRun:
    def __init__(
        self,
        folder: Path,
        package: Package,
        methods: Sequence[str],
        salt: int,
        hostile: bool,
        ending: ProgramExit,
        started: float,
    ) -> None:
        self._returned = ReturnedFiles()
        # What it printed, and what it wrote.
        for place in filter(Path.is_dir, [folder, folder / "outputs"]):
            self._returned.add_folder(place)
        self._reader = OutputsReader(folder / "outputs", package, self._returned, hostile)
        self._requests = requests(package, methods, salt)
        self._ending, self._started = ending, started
        self._finished: list[str] = []
        self._absent: list[str] = []
        self._traced: list[str] = []  # all that are not absent
        self._broken: dict[str, NoOutputs] = {}
        self._conditions: dict[str, str] = {}  # of the hostile harness, as a method broke off

    @property
    def has_outputs(self) -> bool:
        """Whether `collect` found all the outputs of any method."""
        return bool(self._finished)

    def collect(self, keep: Keep) -> Launch:
        """Calls `keep` with the outcome of each method, and for some again with a better one."""
        for name, request in self._requests:
            keep(name, self._outcome(name, request))
        unfinished = [n for n, bad in self._broken.items() if bad.reason.startswith(_UNFINISHED)]
        last = self._traced[-1] if self._traced else ""
        # After a fault, a board resets or stops, and its emulator exits as if all were well.
        stopped = last in unfinished and self._broken[last].reason.startswith(_MISSING)
        if not (trouble := self._ending.trouble or ("stopped" if stopped else None)):
            return Launch(self._traced)
        # A method may also report its error or its memory fault, and then take the program along.
        ended_in = unfinished or [last] * (last in self._broken)
        # Nothing in its output says where one method ends and the next begins.
        quotes_others = len(self._traced) > 1 and bool(self._ending.last_lines)
        quotes_others &= not self._ending.has_report
        for name in ended_in:
            if self._broken[name].verdict == "error":
                where = f"in this method{self._conditions.get(name, '')}"
                reason = self._broken[name].reason  # that outputs are missing goes without saying
                more = [] if reason.startswith(_MISSING) else [reason]
                error = self._ended(f"{trouble} {where}", *more)
                caveat = f"\n{_PERHAPS_EARLIER}" * quotes_others
                keep(name, error._replace(reason=error.reason + caveat))
        done = [name for name in self._traced if name not in ended_in]
        if len(ended_in) == 1:
            for name in self._absent:
                keep(name, self._ended(f"{trouble} in {ended_in[0]}, before it got to this method"))
            quotes_others &= self._broken[ended_in[0]].verdict == "error"
            timed_out = self._ending.timed_out
            return Launch(done, self._absent, ended_in[0], None, timed_out, quotes_others)
        return self._without_culprit(keep, trouble, done, [*ended_in, *self._absent])

    def _without_culprit(
        self, keep: Keep, trouble: str, done: list[str], lost: list[str]
    ) -> Launch:
        is_alone = len(self._absent) == 1 and not self._traced
        where = "in this method" if is_alone else "before it got to this method"
        for name in self._absent:
            keep(name, self._ended(f"{trouble} {where}"))
        if not lost:  # as when a sanitizer reports at exit; any that ran may be to blame
            done = self._finished or done
            for name in done:
                keep(name, self._ended(f"{trouble} at its end"))
        unexplained = self._ended(f"{trouble}, though on none of its methods alone")
        return Launch(done, lost, unexplained=unexplained, timed_out=self._ending.timed_out)

    def _outcome(self, name: str, request: Request) -> Outcome:
        """As if the program had ended well."""
        if (outcome := self._read(request)) is None:
            self._absent.append(name)
            return NoOutputs("unsupported", "the program wrote no outputs for it")
        self._traced.append(name)
        if not isinstance(outcome, NoOutputs):
            self._finished.append(name)
        elif outcome.verdict != "unsupported":
            self._broken[name] = outcome
            if (attempt := self._returned.last_attempt(request)) and attempt.condition:
                self._conditions[name] = f", with {attempt.condition}"
            return self._failure(outcome.verdict, outcome.reason)
        return outcome

    def _ended(self, how: str, *more: str) -> NoOutputs:
        return self._failure("error", f"the program {how}", *more)

    def _failure(self, verdict: Verdict, *problem: str) -> NoOutputs:
        return NoOutputs(verdict, "\n".join([*problem, *self._ending.last_lines]))

    def _read(self, request: Request) -> Outcome | None:
        # A file that is named as the package has no stamp, so its age is all there is to go by.
        paths = [file.path for file in self._reader.keyed_files]
        for path in paths:
            if path.stat().st_mtime < self._started - _CLOCK_GRAIN_SECONDS:
                return NoOutputs("error", f"stale output: {path.name} is older than this run")
        try:
            return self._reader.outcome(request)
        except PackageError as error:
            if error.path not in paths or error.path is None:
                raise
            problem = str(error).replace(str(error.path), error.path.name)
            return NoOutputs("error", f"damaged output: {problem}")
