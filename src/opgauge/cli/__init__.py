"""The `opgauge` command: arguments and exit codes."""

import sys
from collections.abc import Sequence

from opgauge.cli.arguments import parse
from opgauge.cli.signals import interrupt_on_signals
from opgauge.cli.streams import outlast_readers
from opgauge.discovery import importing
from opgauge.errors import OpgaugeError, left_out, one_line

PASSED, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    outlast_readers()
    try:
        arguments = parse(argv)
        interrupt_on_signals()
        with importing():
            from opgauge.cli import commands

        command = getattr(commands, f"{arguments.command}_command")
        return PASSED if command(arguments) else FAILED
    except KeyboardInterrupt:
        print("opgauge: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as from `--json /dev/stdout | head`
        return FAILED
    except OpgaugeError as error:
        message = one_line(error, limit=600)
    except ModuleNotFoundError as error:
        if not left_out(error):
            raise
        message = one_line(error)
    except OSError as error:
        message = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    from opgauge.report.text import printable

    print(f"opgauge: {printable(message)}", file=sys.stderr)
    return BAD_INPUT
