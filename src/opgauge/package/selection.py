"""Finding the packages and the methods that a command is about."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

from opgauge.errors import PackageError, Unsupported, UsageError, unknown_name
from opgauge.package.reader import Package

StrPath: TypeAlias = str | os.PathLike[str]


def find_packages(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """The files that `paths` name, each a package or a folder of them."""
    found: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        files = [path]
        if path.is_dir():  # macOS puts such a file beside each that it copies to another system
            files = [file for file in sorted(path.glob("*.ptn")) if not file.name.startswith("._")]
        if not files:
            raise UsageError(f"{path}: there is no .ptn package in this folder")
        for file in files:
            if found.setdefault(file.stem, file).resolve() != file.resolve():
                raise UsageError(
                    f"{found[file.stem]} and {file} have the same name; check them one at a time"
                )
    if not found:
        raise UsageError("no package was given")
    return list(found.values())


def select_methods(
    paths: Sequence[Path],
    globs: Sequence[str],
    verb: str = "check",
    newer: dict[tuple[Path, str], str] | None = None,
) -> dict[Path, list[str]]:
    """The methods to use in each package. All are opened first, so bad input stops no work.

    Those that use a later part of the format go into `newer` instead, if given, with the reason.
    """
    selected: dict[Path, list[str]] = {}
    names: list[str] = []
    for path in paths:
        package = Package(path)
        if "golden" not in package.sets:
            raise PackageError(f"{path}: it has no 'golden' samples to check against")
        sampled = package.sample_set("golden").samples_of
        if strangers := sampled.keys() - package.methods:
            raise PackageError(f"{path}: its samples call the unknown method {min(strangers)!r}")
        names += sampled
        if chosen := [n for n in sampled if any(fnmatchcase(n, pattern) for pattern in globs)]:
            package.verify()
        for name in chosen:
            try:
                package.validate(name)
            except Unsupported as reason:
                if newer is not None:
                    newer[path, name] = str(reason)
                    continue
            package.release()
            selected.setdefault(path, []).append(name)
    for pattern in globs or [""]:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise UsageError(f"nothing to {verb}: {unknown_name('method', pattern, names)}")
    return selected
