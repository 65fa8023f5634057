"""Each command, from its arguments to whether it succeeded. `main` finds it as NAME_command."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

import opgauge
from opgauge.cli import auditing, hunting, listings
from opgauge.cli.conclusion import conclude, concluding_if_interrupted, vet_files
from opgauge.cli.progress import HuntDisplay, ProgressDisplay
from opgauge.discovery import importing
from opgauge.pool import JUDGING, starting_ahead
from opgauge.report.text import printable, show

if TYPE_CHECKING:
    from opgauge.record import Recording

_SELECTION = ("ops", "schemes", "dtypes", "cases", "suite", "sources")
_RECORDING = (*_SELECTION, "jobs", "memory_budget_gb", "force")
_CHECKING = ("methods", "shard", "rule", "arithmetic", "expect", "timeout", "verbose")
_FIRST_JUDGES = 2  # how many more are worth having is known only when the packages are open


def _recording_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _RECORDING}


def _checking_options(arguments: Namespace) -> dict[str, Any]:
    vet_files(arguments)
    return {
        **{name: getattr(arguments, name) for name in _CHECKING},
        "engine": arguments.engine or (),
        "command": arguments.program,
        "engine_options": dict(arguments.engine_option),
        "allow": arguments.allow or (),
        "hostile": arguments.hostile,
    }


def record_command(arguments: Namespace) -> bool:
    with ProgressDisplay("recording") as progress:
        made = opgauge.generate(arguments.out, progress=progress, **_recording_options(arguments))
    show(listings.recordings(made, each=True))
    written = [r.path for r in made if r.status in ("recorded", "up-to-date")]
    if written and arguments.sources:
        from opgauge.report.layer_tables import layer_tables

        show(layer_tables(opgauge.layer_costs(written)))
    return all(recording.status != "failed" for recording in made)


def check_command(arguments: Namespace) -> bool:
    options = _checking_options(arguments)
    with starting_ahead(JUDGING, _FIRST_JUDGES):
        with importing():
            check = opgauge.check
        with concluding_if_interrupted(arguments), ProgressDisplay("checking") as progress:
            report = check(arguments.paths, outputs=arguments.outputs, progress=progress, **options)
    return conclude(report, arguments)


def run_command(arguments: Namespace) -> bool:
    options = _recording_options(arguments) | _checking_options(arguments)
    with concluding_if_interrupted(arguments), ProgressDisplay("recording") as progress:

        def on_recorded(made: "list[Recording]") -> None:
            progress.clear()
            progress.label = "checking"
            show(listings.recordings(made, each=False))

        report = opgauge.run(progress=progress, on_recorded=on_recorded, **options)
    return conclude(report, arguments)


def hunt_command(arguments: Namespace) -> bool:
    options = _checking_options(arguments) | hunting.options(arguments)
    del options["methods"]
    with concluding_if_interrupted(arguments), HuntDisplay() as progress:
        report = opgauge.hunt(progress=progress, **options)
    return conclude(report, arguments)


def audit_command(arguments: Namespace) -> bool:
    options = _checking_options(arguments) | auditing.options(arguments)
    with concluding_if_interrupted(arguments), ProgressDisplay("auditing", "nodes") as progress:
        report = opgauge.audit(arguments.paths[0], progress=progress, **options)
    return conclude(report, arguments)


def fingerprint_command(arguments: Namespace) -> bool:
    from opgauge.cli import fingerprint

    return fingerprint.run(arguments)


def report_command(arguments: Namespace) -> bool:
    vet_files(arguments)
    report = opgauge.merge(arguments.paths, expect=arguments.expect, baseline=arguments.baseline)
    return conclude(report, arguments)


def path_command(arguments: Namespace) -> bool:
    from opgauge import exporting

    print(exporting.cmake_dir() if arguments.what == "cmake" else exporting.include_dir())
    return True


def export_command(arguments: Namespace) -> bool:
    options = {
        "format": arguments.format,
        "methods": arguments.methods,
        "hostile": arguments.hostile,
    }
    for folder in opgauge.export(arguments.paths, arguments.out, **options):
        print(printable(str(folder)))
    return True


def inspect_command(arguments: Namespace) -> bool:
    show(listings.package(opgauge.inspect(arguments.package)))
    return True


def list_command(arguments: Namespace) -> bool:
    show(listings.catalogue(arguments.what))
    return True
