"""Rerun commands that work on another machine, which has neither this one's cache nor its paths."""

import glob
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from opgauge.catalog.types import SUITE_PREFIX
from opgauge.record import Recording, Source
from opgauge.record.selection import source_list
from opgauge.results import Result


def literal(name: str) -> str:
    """A glob for just this name. Commas and spaces would split it into a list."""
    return "".join(c if c.isprintable() and c not in ", " else "?" for c in glob.escape(name))


def option(flag: str, value: str) -> list[str]:
    """On its own, a value that starts with a dash would be taken for a flag."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def recording_afresh(
    result: Result, recordings: Sequence[Recording], sources: Source | Sequence[Source]
) -> Result:
    """With a command that records its one method, in place of one that checks the cached package.

    A case's data don't depend on what is recorded with it, so the method is the same. A source
    that is an object has no name on a command line, and then only the cached file can serve.
    """
    listed = source_list(sources)
    named = [source for source in listed if isinstance(source, str)]
    recording = next((r for r in recordings if r.path.stem == result.package), None)
    if result.rerun is None or recording is None or len(named) < len(listed):
        return result
    case, _, dtype = result.method.rpartition("_")
    words = ["opgauge", "run", *(word for source in named for word in option("--from", source))]
    words += ["--suite"] if case.startswith(SUITE_PREFIX) else []
    words += ["--ops", recording.op, "--schemes", recording.scheme, "--dtypes", dtype]
    words += option("--cases", literal(case))
    # The command was: opgauge check PACKAGE, the engine and its rules, and then --methods.
    engine_and_rules = shlex.split(result.rerun)[3 : -len(option("--methods", result.method))]
    return replace(result, rerun=shlex.join([*words, *engine_and_rules]))


def from_here(result: Result) -> Result:
    """With the paths in its command that lie below the working directory made relative to it."""
    if result.rerun is None:
        return result
    # At the start of a word, also within the value of --command, or after LABEL=.
    here = re.compile(r"""(?<![^\s='"])""" + re.escape(os.getcwd() + os.sep))
    words = (here.sub("./", word) for word in shlex.split(result.rerun))
    return replace(result, rerun=shlex.join(words))
