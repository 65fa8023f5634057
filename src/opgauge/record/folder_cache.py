"""What is known of a folder of packages, so that finding it up to date reads no tensor data.

It is kept in the cache folder, and losing it only costs time.

A package that has been touched or copied is compared with its checksums, and recorded again if it
is damaged. Damage that leaves no trace in the file's times is caught by `check`, which always
compares checksums, and is mended by `--force`.
"""

import contextlib
import json
from pathlib import Path
from typing import Any

from opgauge.files import atomic_write, cache_folder
from opgauge.record.selection import Job, digest

_VERSION = 1
_MOST_FOLDERS = 100


def _stamp(path: Path) -> list[int] | None:
    """Any write changes this. Unlike the time of modification, `st_ctime` can't be set back."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class FolderCache:
    def __init__(self, folder: Path) -> None:
        self._path = (
            cache_folder() / "folders" / f"{digest([_VERSION, str(folder.resolve())])}.json"
        )
        self._entries: dict[str, Any] = {}
        self._changed = False
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._entries.update(json.loads(self._path.read_bytes()))

    def _note(self, key: str, value: object) -> None:
        self._entries[key], self._changed = value, True

    def is_whole(self, path: Path) -> bool:
        """Whether the file is as it was when it was written, or last matched its checksums."""
        return bool(self._entries.get(path.name, ()) == _stamp(path))

    def note_whole(self, path: Path) -> None:
        self._note(path.name, _stamp(path))

    def skipped_if_empty(self, job: Job) -> dict[str, str] | None:
        """What the job skipped, if it has been tried and gave no package."""
        match self._entries.get(job.name):
            case [key, dict(skipped)] if key == digest(job.provenance):
                return skipped
        return None

    def note_empty(self, job: Job, skipped: dict[str, str]) -> None:
        self._note(job.name, [digest(job.provenance), skipped])

    def save(self) -> None:
        if not self._changed:
            return
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path) as stream:
                stream.write(json.dumps(self._entries).encode())
            files = sorted(self._path.parent.glob("*.json"), key=lambda p: p.stat().st_mtime)
            for old in files[:-_MOST_FOLDERS]:
                old.unlink()
