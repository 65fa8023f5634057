"""Findings as ordinary packages, to which a later hunt may add."""

from collections.abc import Sequence
from pathlib import Path

from opgauge.drafts import stored
from opgauge.drafts.stored import SETS, Stored
from opgauge.errors import UsageError
from opgauge.package import Package


def write(path: Path, op: str, scheme: str, methods: Sequence[Stored]) -> None:
    stored.write(path, methods, "opgauge hunt", {"op": op, "scheme": scheme, "hunted": True})


def read(path: Path) -> dict[str, Stored]:
    """What earlier hunts have left there, by name. Raises if the file is anything else."""
    if not path.exists():
        return {}
    package = Package(path)
    if not (package.provenance or {}).get("hunted"):
        raise UsageError(f"{path} was not written by a hunt; choose another --out")
    package.verify()
    found = {}
    for name in package.methods:
        calls = {key: package.sample_set(key).calls_of(name) for key in SETS}
        if any(len(own) != 1 for own in calls.values()):
            raise UsageError(f"{path} has been changed since a hunt wrote it; choose another --out")
        found[name] = Stored(package.method(name), {key: own[0] for key, own in calls.items()})
    return found
