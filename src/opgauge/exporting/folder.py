"""Exporting packages, each into a folder of its own."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from opgauge.errors import UsageError, unknown_name
from opgauge.exporting import manifest
from opgauge.exporting.c_arrays import CWriter
from opgauge.exporting.naming import escaped
from opgauge.exporting.tensor_files import write_tensor
from opgauge.package import Package
from opgauge.package.dtypes import Array
from opgauge.package.reader import blaming
from opgauge.package.selection import StrPath, find_packages, select_methods

FORMATS = ("npy", "raw", "c")
_MANIFEST, _TENSORS, _SOURCE, _HEADER = "manifest.json", "tensors", "package.c", "opgauge.h"
_HARNESS, _WEIGHTS = "opgauge_hostile.h", "opgauge_weights.h"
_PARTS = (_TENSORS, _SOURCE, _HEADER, _HARNESS, _WEIGHTS)


def export(
    paths: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    format: str = "npy",
    methods: str | Sequence[str] | None = None,
    hostile: bool = False,
) -> list[Path]:
    """Write the graphs, constants and inputs of packages into `out`, and none of their outputs.

    `format` is "npy", "raw" or "c", and `methods` are globs. Returns a folder for each package
    that has such methods. An earlier export there is replaced, and other files are left alone.
    With `hostile`, the C headers run the export in their hostile harness.
    """
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    globs = ["*"] if methods is None else [methods] if isinstance(methods, str) else methods
    newer: dict[tuple[Path, str], str] = {}  # `check` reports these as unsupported
    selected = select_methods(find_packages(paths), globs, "export", newer)
    if newer and not selected:
        (path, name), reason = next(iter(newer.items()))
        raise UsageError(f"nothing to export: {name} of {path} can't be read: {reason}")
    # The stem of "...ptn" would lead out of `out`.
    folders = [Path(out, p.stem if p.stem.strip(".") else escaped(p.stem)) for p in selected]
    try:
        for folder in folders:
            _check_replaceable(folder)
        for folder, (path, names) in zip(folders, selected.items(), strict=True):
            _replace(folder, Package(path), names, format, hostile)
    except OSError as error:
        raise UsageError(f"can't export into {out}: {str(error.strerror).lower()}") from error
    return folders


def write_export(
    folder: Path,
    package: Package,
    methods: Sequence[str],
    format: str,
    salt: int = 0,
    hostile: bool = False,
) -> None:
    """Make the new `folder`. A `salt` gives the outputs names that no other export asks for."""

    def store(label: str, array: Array) -> manifest.Entry:
        file = f"{_TENSORS}/{label}.{'npy' if format == 'npy' else 'bin'}"
        write_tensor(folder / file, array)
        return {"file": file}

    folder.mkdir(parents=True)
    with blaming(package.path):
        if format == "c":
            with (folder / _SOURCE).open("w", encoding="ascii") as stream:
                writer = CWriter(stream)
                content = manifest.build(package, methods, format, writer.store, salt, hostile)
                writer.finish(content)
            constants = (c for method in content["methods"] for c in method["constants"])
            has_codecs = any("planes" in constant.get("packed", ()) for constant in constants)
            for header in (_HEADER, *[_HARNESS] * hostile, *[_WEIGHTS] * has_codecs):
                shutil.copyfile(Path(__file__).with_name("include") / header, folder / header)
        else:
            (folder / _TENSORS).mkdir()
            content = manifest.build(package, methods, format, store, salt, hostile)
    (folder / _MANIFEST).write_text(manifest.as_text(content), encoding="ascii")


def _check_replaceable(folder: Path) -> None:
    if (folder / _MANIFEST).is_file():
        with (folder / _MANIFEST).open("rb") as stream:
            if stream.read(len(manifest.OPENING)) == manifest.OPENING.encode():
                return
    for name in (_MANIFEST, *_PARTS):
        if os.path.lexists(folder / name):
            raise UsageError(f"{folder / name} was not exported by opgauge; choose another --out")


def _replace(
    folder: Path, package: Package, methods: Sequence[str], format: str, hostile: bool
) -> None:
    """Built aside and moved in, so that a failure leaves the earlier export as it was."""
    aside = folder / ".opgauge-partial"
    shutil.rmtree(aside, ignore_errors=True)  # a killed export's
    try:
        write_export(aside / "new", package, methods, format, hostile=hostile)
        # In this order, a manifest never lies beside the tensors of another.
        for name in _PARTS:
            if os.path.lexists(folder / name):
                (folder / name).rename(aside / name)
        for name in (_MANIFEST, *_PARTS):
            if (aside / "new" / name).exists():
                (aside / "new" / name).replace(folder / name)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
