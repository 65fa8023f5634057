"""What a device has sent back: each method's outputs and status, from the files of a folder."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from opgauge.errors import UsageError
from opgauge.exporting import hostile
from opgauge.exporting.copies import Copy, copies_in
from opgauge.exporting.naming import RETURNED_FILE, Request, RequestedOutput
from opgauge.exporting.tensor_files import BadOutput, decode_tensor, read_limit
from opgauge.exporting.text import decoded
from opgauge.judge.observation import Outputs
from opgauge.package.dtypes import Array

_MAX_STATUS = 1000


class ReturnedFiles:
    """The files are listed when they are added, and read when a method is asked for."""

    def __init__(self) -> None:
        self._copies: defaultdict[str, dict[Path, Copy]] = defaultdict(dict)  # by name
        self._stamps: defaultdict[str, set[str]] = defaultdict(set)  # by package and method
        self._attempts: defaultdict[str, dict[str, re.Match[str]]] = defaultdict(dict)  # the same

    def add_folder(self, folder: Path) -> None:
        try:
            for copy in copies_in(folder):  # of two in one log, the later counts
                self._add(copy)
        except OSError as error:
            problem = str(error.strerror).lower()
            raise UsageError(f"can't read {error.filename or folder}: {problem}") from error

    def _add(self, copy: Copy) -> None:
        if parts := RETURNED_FILE.fullmatch(copy.name):
            self._copies[copy.name][copy.path] = copy
            self._stamps[parts["owner"]].add(parts["stamp"])
            if parts["attempt"]:
                self._attempts[parts["owner"]][copy.name] = parts

    def outputs(self, request: Request) -> Outputs | None:
        """None if nothing came back for the method. Raises BadOutput if not all of it did."""
        if request.owner not in self._stamps:
            return None
        stamps = self._stamps[request.owner]
        if request.stamp not in stamps:
            raise BadOutput(
                f"stale output: {request.owner}.{min(stamps)}.* answer an earlier run or another "
                f"recording, and there is no {request.owner}.{request.stamp}.*"
            )
        if status := self._only(request.status_file):
            _heed(status)
        return [[self._tensor(request, slot) for slot in call] for call in request.slots]

    def last_attempt(self, request: Request) -> hostile.Attempt | None:
        """The last that the hostile harness began. None if the method ran without one."""
        try:
            status = self._only(request.status_file)
            return hostile.attempt_in(_text_of(status)) if status else None
        except BadOutput:  # `outputs` reports it
            return None

    def other_outputs(self, request: Request) -> Iterator[hostile.OtherOutput]:
        """Those of the hostile harness's later attempts, in the order they were made."""
        own = [p for p in self._attempts[request.owner].values() if p["stamp"] == request.stamp]
        for parts in sorted(own, key=lambda p: (int(p["call"]), int(p["number"]))):
            call, output, number = (int(parts[field]) for field in ("call", "output", "number"))
            if call >= len(request.slots) or output >= len(request.slots[call]):
                raise BadOutput(f"damaged output: {parts[0]} was not asked for")
            attempt, slot = hostile.Attempt(parts["attempt"]), request.slots[call][output]
            if attempt.kind == "alone":  # they come after the zeroed one, which is number 0
                buffers = dict(enumerate(hostile.buffers_of(request.method), 1))
                attempt = hostile.Attempt("misaligned", buffers.get(number))
            copy = self._only(parts[0])
            assert copy is not None
            values = decode_tensor(copy.name, copy.read(read_limit(slot)), slot)
            yield hostile.OtherOutput(call, output, attempt, values)

    def _tensor(self, request: Request, slot: RequestedOutput) -> Array:
        copy = self._only(request.file(slot, ".npy"), request.file(slot, ".bin"))
        if copy is None:
            absent = request.file(slot, ".*")
            raise BadOutput(f"missing output: the method was started, but there is no {absent}")
        return decode_tensor(copy.name, copy.read(read_limit(slot)), slot)

    def _only(self, *names: str) -> Copy | None:
        """To choose between two would risk passing an engine on its old results."""
        copies = [copy for name in names for copy in self._copies.get(name, {}).values()]
        if len(copies) > 1:
            raise BadOutput(f"ambiguous output: both {copies[0].path} and {copies[1].path} have it")
        return copies[0] if copies else None


def _text_of(status: Copy) -> str:
    return " ".join(decoded(status.read(_MAX_STATUS)).split())


def _heed(status: Copy) -> None:
    text = _text_of(status)
    if fault := hostile.fault_in(text):
        raise BadOutput(fault, "fail")
    words = text.split()
    reason = " ".join(words[1:]) or "no reason given"
    match words:
        case ["unsupported", *_]:
            raise BadOutput(reason, "unsupported")
        case ["error", *_]:
            raise BadOutput(reason)
        # A program that is killed may leave it empty.
        case ["started"] | ["started", "hostile", *_] | []:
            return
    raise BadOutput(f"damaged output: {status.name} says neither started, unsupported nor error")
