"""A report as JSON. docs/reports.md describes the format."""

import json
import math
import os
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import msgspec

from opgauge.errors import UsageError
from opgauge.files import atomic_write
from opgauge.report.unsupported import reasons
from opgauge.results import Report

VERSION = 1


def plain(value: Any) -> Any:
    """As dicts and lists, with "nan", "inf" and "-inf" for the numbers that JSON lacks."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    items = vars(value) if is_dataclass(value) else value
    return {key: plain(item) for key, item in items.items()}


def write_json(report: Report, path: str | os.PathLike[str]) -> None:
    """Write every result, one to a line, so that grep and diff are of use."""
    content = {"version": VERSION, **plain(report)}
    content["unsupported"] = [reason._asdict() for reason in reasons(report.results)]
    results = ",\n".join(map(json.dumps, content.pop("results")))
    text = json.dumps(content, indent=1).removesuffix("\n}") + f',\n "results": [\n{results}\n]}}\n'
    with atomic_write(Path(path)) as stream:
        stream.write(text.encode())


def read_json(path: str | os.PathLike[str]) -> Report:
    """What `write_json` wrote. Raises UsageError, with the place, for anything else."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {str(error.strerror).lower()}") from error
    except json.JSONDecodeError as error:
        how = "is cut short" if error.pos >= len(error.doc.rstrip()) else "is not JSON"
        raise UsageError(f"{path}:{error.lineno}:{error.colno}: it {how} ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: it is not JSON; give a file that --json wrote") from error
    if not isinstance(content, dict) or not {"version", "results"} <= content.keys():
        raise UsageError(f"{path}: it holds no opgauge results; give a file that --json wrote")
    if content["version"] != VERSION:
        raise UsageError(
            f"{path}: its results have version {content['version']!r}, "
            f"and this opgauge reads version {VERSION}"
        )
    try:
        return msgspec.convert(content, Report, strict=False)  # not strict, for "nan"
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{path}: {error}") from error
