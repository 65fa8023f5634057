"""When to give up on an engine that hangs, since each hang costs the whole timeout.

After three hangs in a row, the rest of their package is left out. The engine is then asked again
for a method that it has answered before. If it answers, only that package is at fault, and the run
goes on. If it hangs there too, it is given up. One that has never answered gets a second package.
"""

import re
from collections.abc import Callable, Sequence

from opgauge.judge.observation import NotRun

_IN_A_PACKAGE = 3
_WITH_NO_ANSWER = 5
_HANG = re.compile(r"the (engine|program) timed out after \S+ s( in this method|$)", re.MULTILINE)


def timed_out(seconds: float) -> str:
    """What a message says of "the engine" or "the program" that was stopped."""
    return f"timed out after {seconds:g} s"


def tells_of_a_hang(message: str) -> bool:
    """In this very method. An engine's own "the connection timed out" is an error like others."""
    return bool(_HANG.match(message))


class Patience:
    """One engine's record. Only outputs count as an answer: to decline needs no device."""

    def __init__(self) -> None:
        self.most_with_no_answer = _WITH_NO_ANSWER
        self.hangs = self._in_a_row = self._in_this_package = 0
        self._given_up: NotRun | None = None
        self._ask_again: Callable[[], object] | None = None

    def start_package(self) -> None:
        self._in_this_package = 0

    def note_hang(self) -> None:
        self.hangs += 1
        self._in_a_row += 1
        self._in_this_package += 1

    def note_answer(self) -> None:
        self._in_a_row = self._in_this_package = 0

    def remember(self, ask_again: Callable[[], object]) -> None:
        """`ask_again` runs a method that the engine has answered."""
        self._ask_again = ask_again

    def give_up(self, refusal: NotRun) -> None:
        self._given_up = self._given_up or refusal

    @property
    def given_up(self) -> NotRun | None:
        """What stands for every later method, once the engine is given up for good."""
        return self._given_up

    @property
    def refusal(self) -> NotRun | None:
        """What stands for this package's next method, if that is not to be run."""
        if self._given_up is None and self._in_this_package >= _IN_A_PACKAGE:
            why = f"gave up on its package after {_IN_A_PACKAGE} timeouts in a row"
            return NotRun.because(why)
        return self._given_up

    def review(self) -> None:
        """Between two packages: decide whether to go on."""
        if self._given_up or self._in_a_row < _IN_A_PACKAGE:
            return
        if self._ask_again is not None:
            self._ask_again()
        if self._in_a_row >= (1 if self._ask_again else self.most_with_no_answer):
            why = f"gave up on the engine after {self._in_a_row} timeouts in a row"
            self.give_up(NotRun.because(why))


def past_neighbours(waiting: Sequence[str]) -> tuple[list[str], list[str]]:
    """After a hang: the methods to go on with, and its neighbours, which are put off.

    Those are often the same case in other dtypes, and one case must not cost its whole package.
    """
    start = len(waiting) // 3
    return list(waiting[start:]), list(waiting[:start])
