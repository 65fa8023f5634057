"""The command line's grammar. Imports nothing slow, so that `--help` answers at once."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from opgauge.cli import auditing, hunting
from opgauge.errors import UsageError, unknown_name

LISTABLE = ("ops", "schemes", "engines", "causes", "arithmetics", "devices")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _split(text: str) -> list[str]:
    """At commas and spaces, but not those in the path of a FILE.py:NAME that exists."""
    if (path := text.rpartition(":")[0]).endswith(".py") and os.path.isfile(path):
        return [text]
    if "," in text:
        return [word for part in text.split(",") for word in _split(part.strip())]
    return text.split()


class _Words(argparse.Action):
    """A list, given with spaces or commas, once or more than once."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        words = [word for value in values for word in _split(value)]
        if not words:
            parser.error(f"argument {option}: the list is empty")
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or []) + words)


class _Version(argparse.Action):
    def __call__(self, parser: Any, *rest: Any, **more: Any) -> None:
        from importlib.metadata import version

        print(f"opgauge {version('opgauge')}")
        parser.exit()


def _words(group: Any, flag: str, metavar: str, text: str, **more: Any) -> None:
    group.add_argument(flag, nargs="+", action=_Words, metavar=metavar, help=text, **more)


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not K/N, such as 1/4")
    return int(number), int(count)


def _add_recording(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to record (default: everything but the suite)")
    _words(group, "--ops", "OP", "see 'opgauge list ops'")
    _words(group, "--schemes", "SCHEME", "see 'opgauge list schemes'")
    _words(group, "--dtypes", "DTYPE", "f32, f16, bf16")
    _words(group, "--cases", "GLOB", "such as 'decode' or 'ties*'")
    add = group.add_argument
    add("--suite", action="store_true", help="add the models of ExecuTorch's backend test suite")
    add(
        "--from",
        dest="sources",
        action="append",
        default=[],
        metavar="FILE.py:NAME",
        help="your own Op, Scheme or list of Cases; may repeat",
    )
    add("--jobs", type=int, metavar="N", help="packages at a time (default: by CPUs and memory)")
    add("--memory-budget-gb", type=float, metavar="G", help="run fewer jobs to stay within this")
    add("--force", action="store_true", help="record again, even if up to date or narrower")


def _add_checking(
    parser: argparse.ArgumentParser,
    stored_outputs: bool,
    methods: bool = True,
    of_model: bool = False,
) -> None:
    group = parser.add_argument_group("what to check, and how")
    source = group.add_mutually_exclusive_group(required=True)
    engines = "see 'opgauge list engines', or give [LABEL=]MODULE:NAME or FILE.py:NAME; may repeat"
    _words(source, "--engine", "NAME", engines)
    if stored_outputs:
        source.add_argument(
            "--outputs",
            metavar="DIR",
            help="holds .safetensors, .npz, .npy or .bin files, or serial logs",
        )
    if of_model:
        text = "the model's tensors as a device computed them, in .npz or .safetensors"
        source.add_argument("--tensors", metavar="FILE", help=text)
    source.add_argument(
        "--command",
        dest="program",
        metavar="CMD",
        help="run a program once a package, without a shell; "
        "{inputs} and {outputs} stand for its folders",
    )
    add = group.add_argument
    add(
        "--engine-option",
        type=_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for every engine, or with ENGINE.KEY for one; may repeat",
    )
    if methods:
        examples = "of node names" if of_model else "such as 'decode_*' or '*_f16'"
        _words(group, "--methods", "GLOB", f"{examples} (default: all)")
    add("--shard", type=_shard, metavar="K/N", help="check only part K of N, counted from 1")
    add("--rule", choices=["bound", "ratio"], default="bound", help="default: bound")
    add(
        "--arithmetic",
        metavar="NAME|FILE.toml",
        help="how the engine computes on purpose; see 'opgauge list arithmetics'",
    )
    _words(group, "--allow", "CAUSE", "add causes to the arithmetic; see 'opgauge list causes'")
    add(
        "--timeout",
        type=float,
        default=60.0,
        metavar="S",
        help="for one method, or with --command for one package (default: 60)",
    )
    add(
        "--hostile",
        action=argparse.BooleanOptionalAction,
        default=bool(parser.get_default("hostile")),
        help="dirty outputs, and misaligned and guarded buffers (default: only in a hunt)",
    )
    _add_reporting(parser)


def _add_fingerprinting(parser: argparse.ArgumentParser) -> None:
    add, source = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    engine = "see 'opgauge list engines', or give MODULE:NAME or FILE.py:NAME"
    source.add_argument("--engine", metavar="NAME", help=engine)
    source.add_argument("--command", dest="program", metavar="CMD", help="as for 'opgauge check'")
    options = {"type": _option, "action": "append", "default": [], "help": "may repeat"}
    add("--engine-option", metavar="KEY=VALUE", **options)  # type: ignore[arg-type]
    _words(parser, "--ops", "OP", "see 'opgauge list ops' (default: all)")
    _words(parser, "--schemes", "SCHEME", "see 'opgauge list schemes' (default: all)")
    _words(parser, "--dtypes", "DTYPE", "f32, f16, bf16 (default: all)")
    add("--out", metavar="FILE.toml", help="write the arithmetic, for --arithmetic")
    add("--timeout", type=float, default=60.0, metavar="S", help="for one probe (default: 60)")
    add(
        "-v", "--verbose", action="store_true", help="show every reason, and what the engine prints"
    )


def _add_reporting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what fails the run, and what to write").add_argument
    add(
        "--strict",
        action="store_true",
        help="also fail on 'differs', 'inconclusive' and 'unsupported'",
    )
    add("--expect", metavar="FILE", help="known verdicts, in TOML: only new ones fail the run")
    add("--write-expect", metavar="FILE", help="write or update such a file from this run")
    add("--json", metavar="FILE", help="write every result, for 'opgauge report' and scripts")
    add("--junit", metavar="FILE", help="write JUnit XML")
    add("--html", metavar="FILE", help="write a report with heat maps, in one offline file")
    add("-v", "--verbose", action="store_true", help="show every finding, and what engines print")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="opgauge",
        description="Check an inference engine's quantized ops, and name the cause of a mismatch.",
        epilog="Start with: opgauge run --engine onnxruntime --ops linear. "
        "Exit status: 0 nothing failed, 1 something failed, 2 bad usage or input, "
        "130 interrupted.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    run = command("run", "record packages into a cache, then check an engine on them")
    _add_recording(run)
    _add_checking(run, stored_outputs=False)

    record = command("record", "record reference packages")
    record.add_argument("--out", required=True, metavar="DIR", help="the folder to write to")
    _add_recording(record)

    check = command("check", "check an engine, or stored outputs, against packages")
    check.add_argument("paths", nargs="+", metavar="PATH", help="a package or a folder of them")
    _add_checking(check, stored_outputs=True)

    hunt = command("hunt", "search for inputs that break an engine, and say when it fails")
    hunting.add_arguments(hunt, _words)
    _add_checking(hunt, stored_outputs=False, methods=False)

    audit = command("audit", "judge each node of a model file, and name the one that is wrong")
    auditing.add_arguments(audit)
    _add_checking(audit, stored_outputs=False, of_model=True)

    text = "find an engine's arithmetic from its outputs, and write it for --arithmetic"
    _add_fingerprinting(command("fingerprint", text))

    report = command("report", "merge results that --json wrote, or compare them with older ones")
    report.add_argument("paths", nargs="+", metavar="RESULT.json")
    report.add_argument(
        "--baseline",
        metavar="FILE",
        help="older results: what fails there in the same way no longer fails the run",
    )
    _add_reporting(report)

    inspect = command("inspect", "show what a package holds")
    inspect.add_argument("package", metavar="PACKAGE")

    export = command("export", "write inputs, constants and graphs for a device without Python")
    export.add_argument("paths", nargs="+", metavar="PACKAGE", help="or a folder of them")
    export.add_argument("--out", required=True, metavar="DIR", help="the folder to write to")
    export.add_argument("--format", choices=["npy", "raw", "c"], default="npy", help="default: npy")
    _words(export, "--methods", "GLOB", "such as 'decode_*' or '*_f16' (default: all)")
    export.add_argument("--hostile", action="store_true", help="for the C header's hostile harness")

    listing = command("list", "list ops, schemes, engines, causes, arithmetics or GPU devices")
    listing.add_argument("what", nargs="?", metavar="|".join(LISTABLE))

    path = command("path", "print the folder of the CMake module or of the C header")
    path.add_argument("what", choices=["cmake", "include"])

    words = sys.argv[1:] if argv is None else argv
    if words and not words[0].startswith("-") and words[0] not in commands.choices:
        raise unknown_name("command", words[0], commands.choices)
    return parser.parse_args(words)
