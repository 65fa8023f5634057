"""A conformance kit for quantized on-device inference.

The names below load on first use, so that importing opgauge, or asking for `--help`, is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from opgauge import errors
from opgauge.errors import (
    MissingDependencyError,
    OpgaugeError,
    PackageError,
    Unsupported,
    UsageError,
)

if TYPE_CHECKING:
    from opgauge.arithmetics.files import arithmetic
    from opgauge.assertion import assert_correct
    from opgauge.auditing import audit
    from opgauge.catalog import capture
    from opgauge.checking import check, run
    from opgauge.diagnosis.cause import causes
    from opgauge.exporting import export
    from opgauge.fingerprinting import fingerprint
    from opgauge.hunting import hunt
    from opgauge.inspection import inspect
    from opgauge.judge.layer_costs import layer_costs
    from opgauge.record import generate
    from opgauge.report.expect_writer import write_expect
    from opgauge.report.html import write_html
    from opgauge.report.json_file import read_json, write_json
    from opgauge.report.junit import write_junit
    from opgauge.report.merging import merge
    from opgauge.results import Report, Result

_HOMES = {
    "Report": "results",
    "Result": "results",
    "arithmetic": "arithmetics.files",
    "assert_correct": "assertion",
    "audit": "auditing",
    "capture": "catalog",
    "causes": "diagnosis.cause",
    "check": "checking",
    "export": "exporting",
    "fingerprint": "fingerprinting",
    "generate": "record",
    "hunt": "hunting",
    "inspect": "inspection",
    "layer_costs": "judge.layer_costs",
    "merge": "report.merging",
    "read_json": "report.json_file",
    "run": "checking",
    "write_expect": "report.expect_writer",
    "write_html": "report.html",
    "write_json": "report.json_file",
    "write_junit": "report.junit",
}

__all__ = [
    "MissingDependencyError",
    "OpgaugeError",
    "PackageError",
    "Report",
    "Result",
    "Unsupported",
    "UsageError",
    "arithmetic",
    "assert_correct",
    "audit",
    "capture",
    "causes",
    "check",
    "export",
    "fingerprint",
    "generate",
    "hunt",
    "inspect",
    "layer_costs",
    "merge",
    "read_json",
    "run",
    "write_expect",
    "write_html",
    "write_json",
    "write_junit",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'opgauge' has no attribute {name!r}")
    if name == "assert_correct":
        errors.require_full_install(name, "torch")
    return getattr(importlib.import_module(f"opgauge.{_HOMES[name]}"), name)
