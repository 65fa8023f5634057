"""Why methods were not run, summed up: many messages come to a few reasons."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from opgauge.results import Result

_MOST_NAMES = 4  # in one reason
_FEWEST_WORDS = 3  # in a shorter message, one word is too much of its meaning


class Reason(NamedTuple):
    engine: str
    reason: str
    methods: int


def reasons(results: Iterable[Result]) -> list[Reason]:
    """Of those that are `unsupported`, the commonest first."""
    declined = [result for result in results if result.verdict == "unsupported"]
    reason_for = reasons_by_message(declined)
    counts = Counter((r.engine, reason_for[r.engine, r.message]) for r in declined)
    return [Reason(*key, count) for key, count in counts.most_common()]


def reasons_by_message(results: Iterable[Result]) -> dict[tuple[str, str], str]:
    """For an engine and its message on an `unsupported` method, the reason that it counts under.

    "K 67 is no multiple of 32" and "K 1 is no multiple of 32" come to "K # is no multiple of 32".
    "no shader for gelu" and "no shader for relu" come to "no shader for gelu or relu".
    """
    by_engine: dict[str, dict[str, str]] = {}
    for result in results:
        if result.verdict == "unsupported":
            first_line = result.message.partition("\n")[0]
            by_engine.setdefault(result.engine, {})[result.message] = first_line
    found = {}
    for engine, first_lines in by_engine.items():
        general = _without_sizes(set(first_lines.values()))
        joined = _with_alternatives(set(general.values()))
        for message, line in first_lines.items():
            found[engine, message] = joined[general[line]] or "no reason given"
    return found


def _without_sizes(messages: Collection[str]) -> dict[str, str]:
    """Messages that differ only in their numbers are one reason, with # for those that vary."""
    alike: dict[tuple[str, ...], list[list[str]]] = {}
    for message in messages:
        parts = re.split(r"(\b\d+\b)", message)
        alike.setdefault(tuple(parts[::2]), []).append(parts)
    general = {}
    for group in alike.values():
        text = "".join(p[0] if len(set(p)) == 1 else "#" for p in zip(*group, strict=True))
        general.update(dict.fromkeys(map("".join, group), text))
    return general


def _with_alternatives(messages: Collection[str]) -> dict[str, str]:
    """Messages that differ in a single word, such as an op's name, are one that lists the words."""
    gaps: dict[tuple[str, str], dict[str, str]] = {}  # by the text before and after that word
    for message in sorted(messages):
        words = list(re.finditer(r"[^\s,;]+", message))
        for word in words if len(words) >= _FEWEST_WORDS else ():
            around = message[: word.start()], message[word.end() :]
            gaps.setdefault(around, {})[message] = word[0]
    joined: dict[str, str] = {}
    for (before, after), fillings in sorted(gaps.items(), key=lambda gap: -len(gap[1])):
        left = {message: word for message, word in fillings.items() if message not in joined}
        if len(left) > 1:
            joined.update(dict.fromkeys(left, before + _either(list(left.values())) + after))
    return {message: joined.get(message, message) for message in messages}


def _either(words: list[str]) -> str:
    if len(words) > _MOST_NAMES:
        words = [*words[: _MOST_NAMES - 1], f"{len(words) - _MOST_NAMES + 1} others"]
    return f"{', '.join(words[:-1])} or {words[-1]}"
