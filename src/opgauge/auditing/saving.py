"""A faulty node as a package of its own, with its real weights and activations."""

import os
import re
from pathlib import Path

from opgauge.auditing.groups import translated
from opgauge.auditing.judging import Case
from opgauge.auditing.one_by_one import Job
from opgauge.drafts.stored import Stored, write
from opgauge.errors import UsageError
from opgauge.models.model import Model, Translation


def vetted(folder: Path) -> Path:
    """What would stop a node from being saved is found out before the audit."""
    existing = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise UsageError(f"can't write into {folder}: {existing} is not a writable folder")
    return folder


def save(model: Model, case: Case, folder: Path) -> Path:
    """Raises Unsupported. Only letters and digits of the model's names reach the path."""
    last, group = case.group.main[-1], case.group
    words = (_plain(model.path.stem)[:40], str(model.places[last] + 1), _plain(group.name)[-60:])
    results = translated(model, group, case.tensors, Translation())
    job = Job.of(group, results, f"node{model.places[last] + 1}")
    path = folder / f"{'_'.join(filter(None, words))}.ptn"
    folder.mkdir(parents=True, exist_ok=True)
    origin = {"model": model.path.name, "nodes": [node.name for node in group.members]}
    write(path, [Stored.of(job.draft)], "opgauge audit", origin)
    return path


def _plain(name: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", name))
