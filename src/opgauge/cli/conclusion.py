"""How a command that has a report ends: the summary, the files asked for, and the exit status."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import opgauge
from opgauge.errors import Interrupted, UsageError
from opgauge.report.text import show

_ASSUMED_SCREEN = os.terminal_size((160, 40))  # where there is no terminal
_FILES = ("json", "junit", "html", "write_expect")


def vet_files(arguments: Namespace) -> None:
    """What would go wrong with the files to write is found out now, and not after the work."""
    given = {name: getattr(arguments, name) for name in _FILES}
    inputs = [arguments.expect, getattr(arguments, "baseline", None)]
    taken = {Path(path).resolve() for path in [*inputs, *getattr(arguments, "paths", ())] if path}
    for name, text in given.items():
        if text is None:
            continue
        path = Path(text)
        place = path if path.exists() else path.parent
        if path.is_dir() or not (os.access(place, os.W_OK) and path.parent.is_dir()):
            raise UsageError(f"can't write {text}: it must be a file in a writable folder")
        if path.exists() and not path.is_file():
            continue  # a pipe or a device
        if name == "write_expect" and path.exists():
            from opgauge.report.expectations import read_expectations

            read_expectations(path)
        elif path.resolve() in taken and not (name == "json" and path.suffix == ".json"):
            raise UsageError(f"can't write {text}: another argument names that file too")
        taken.add(path.resolve())


@contextmanager
def concluding_if_interrupted(arguments: Namespace) -> Iterator[None]:
    """After Ctrl-C, the results so far are shown and written as a whole run's are."""
    try:
        yield
    except Interrupted as interrupt:
        conclude(interrupt.so_far, arguments)
        raise


def _write(
    writer: Callable[..., None], report: "opgauge.Report", path: str, **options: Any
) -> None:
    try:
        writer(report, path, **options)
    except KeyboardInterrupt:  # the run's work is done, and only another Ctrl-C throws it away
        if not Path(path).is_fifo():
            writer(report, path, **options)
        raise


def conclude(report: "opgauge.Report", arguments: Namespace) -> bool:
    from opgauge.report.layer_tables import layer_tables
    from opgauge.report.summary import summarize

    strict, screen = arguments.strict, _ASSUMED_SCREEN
    if sys.stdout.isatty():
        columns, lines = shutil.get_terminal_size()
        screen = os.terminal_size((columns, lines - 1))  # the prompt needs a line too
    with ExitStack() as afterwards:  # Ctrl-C, or a file that fails, stops none of the rest
        if arguments.write_expect:
            afterwards.callback(_write, opgauge.write_expect, report, arguments.write_expect)
        if arguments.html:
            afterwards.callback(_write, opgauge.write_html, report, arguments.html, strict=strict)
        if arguments.junit:
            afterwards.callback(_write, opgauge.write_junit, report, arguments.junit, strict=strict)
        if arguments.json:
            afterwards.callback(_write, opgauge.write_json, report, arguments.json)
        show(layer_tables(report.layers, report.results, every_dtype=arguments.verbose))
        show(summarize(report, strict, None if arguments.verbose else screen))
    return report.passed(strict=strict)
