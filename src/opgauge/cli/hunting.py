"""The options that only `opgauge hunt` has.

Of those that it shares with `check`, `--shard K/N` takes every Nth pair of op and scheme, and
`--strict` also fails an op of which the engine ran nothing.
"""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from opgauge.errors import UsageError

_RANGE = re.compile(r"(\w+)=([0-9]{1,18})(?:(?:\.\.|-|:)([0-9]{1,18}))?")


def add_arguments(parser: ArgumentParser, words: Callable[..., None]) -> None:
    """`words` adds an option that takes a list."""
    group = parser.add_argument_group("where to hunt (default: everywhere), and how long")
    words(group, "--ops", "OP", "see 'opgauge list ops'")
    words(group, "--schemes", "SCHEME", "see 'opgauge list schemes'")
    words(group, "--dtypes", "DTYPE", "f32, f16, bf16")
    words(group, "--shape", "NAME=LOW..HIGH", "limit an axis, such as N=1..64 or M=1; may repeat")
    length = group.add_mutually_exclusive_group().add_argument
    length("--seconds", type=float, metavar="S", help="for each engine (default: 60)")
    length("--trials", type=int, metavar="N", help="so many cases; shrinking takes more")
    add = group.add_argument
    add("--seed", type=int, metavar="N", help="with --trials, repeats a hunt (default: a new one)")
    add("--stop-after", type=int, metavar="N", help="end the hunt at so many findings")
    add("--out", default="found", metavar="DIR", help="where to save findings (default: found)")
    parser.set_defaults(methods=None, hostile=True)


def options(arguments: Namespace) -> dict[str, Any]:
    names = ("ops", "schemes", "dtypes", "seconds", "trials", "seed", "stop_after", "out")
    shape = {}
    for text in arguments.shape or ():
        if not (found := _RANGE.fullmatch(text)):
            raise UsageError(f"--shape takes NAME=LOW..HIGH, such as N=1..64, and not {text!r}")
        if found[1] in shape:
            raise UsageError(f"--shape limits {found[1]} twice")
        shape[found[1]] = int(found[2]), int(found[3] or found[2])
    return {name: getattr(arguments, name) for name in names} | {"shape": shape}
