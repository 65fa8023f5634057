"""What `record`, `inspect` and `list` print."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from opgauge.errors import unknown_name
from opgauge.report.text import Line, plural, some_of, table

if TYPE_CHECKING:
    from opgauge.inspection import PackageInfo
    from opgauge.record import Recording

_MOST_PACKAGES, _MOST_OPS, _MOST_NOTES, _MOST_UNFIT = 16, 40, 12, 6
_MOST_COLUMNS = 10
_WIDTH = 100


def recordings(made: Sequence[Recording], each: bool) -> Iterator[Line | str]:
    """With `each`, a line for every package, or for every op if that is too many."""
    for recording in made:
        if recording.status == "failed":
            yield Line(f"{recording.path}: failed: {recording.error}", "bold red")
    written = [r for r in made if r.status in ("recorded", "up-to-date")]
    fresh = [r for r in written if r.status == "recorded"]
    if each and len(written) <= _MOST_PACKAGES:
        yield from table([[r.path, r.status, plural(r.methods, "method")] for r in written], left=2)
    elif each:
        yield from _methods_by_op(written)
        yield (
            f"{plural(sum(r.methods for r in written), 'method')} in {len(written)} packages in "
            f"{written[0].path.parent}: {len(fresh)} recorded, "
            f"{len(written) - len(fresh)} up-to-date"
        )
    elif fresh:
        yield f"Recorded {plural(len(fresh), 'package')} in {fresh[0].path.parent}"
    yield from (
        Line(f"No package for {what}: no selected case fits.", "dim") for what in _unfit(made)
    )
    notes = list(dict.fromkeys(f"Note: {note}" for recording in made for note in recording.notes))
    yield from notes if each else notes[:_MOST_NOTES]
    if not each and notes[_MOST_NOTES:]:
        yield f"... and {plural(len(notes) - _MOST_NOTES, 'more note')}, which 'record' prints."


def _methods_by_op(written: Sequence[Recording]) -> Iterator[Line | str]:
    from opgauge.package.codecs import formats_by_scheme

    methods = {(r.op, r.scheme): r.methods for r in written}
    ops, schemes = (list(dict.fromkeys(names)) for names in zip(*methods, strict=True))
    if len(ops) > _MOST_OPS:
        return
    # The weight formats are many, and fit few ops. They get a table that is turned around.
    turned = [scheme for scheme in schemes if scheme in formats_by_scheme()]
    turned = turned if len(schemes) > _MOST_COLUMNS else []
    columns = [scheme for scheme in schemes if scheme not in turned]
    for across, down, cells in (
        (columns, ops, methods),
        (ops, turned, {(scheme, op): count for (op, scheme), count in methods.items()}),
    ):
        across = [name for name in across if any((other, name) in cells for other in down)]
        if across:
            rows = [[first, *(cells.get((first, name), ".") for name in across)] for first in down]
            header, *body = table([["methods", *across], *rows])
            yield Line(header, "bold")
            yield from body


def _unfit(made: Sequence[Recording]) -> list[str]:
    """Most ops fit few schemes, by design. So in a wide selection, only an idle op is news."""
    empty = [r for r in made if r.status == "empty"]
    if len(empty) > _MOST_UNFIT:
        fitted = {r.op for r in made if r.status != "empty"}
        idle = list(dict.fromkeys(r.op for r in empty if r.op not in fitted))
        return [some_of(idle, 5)] if idle else []
    return [
        f"{op} under {', '.join(r.scheme for r in empty if r.op == op)}"
        for op in dict.fromkeys(r.op for r in empty)
    ]


def package(info: PackageInfo) -> Iterator[Line | str]:
    yield Line(
        f"{info.name}: {plural(len(info.methods), 'method')}, {info.size / 1e6:.1f} MB", "bold"
    )
    sets = ", ".join(f"{name} ({plural(count, 'sample')})" for name, count in info.sets.items())
    yield f"Sample sets: {sets or 'none'}"
    versions = (info.provenance or {}).get("versions")
    if isinstance(versions, dict):
        yield "Recorded with: " + ", ".join(f"{name} {v}" for name, v in versions.items())
    yield "Ops: " + ", ".join(dict.fromkeys(op for method in info.methods for op in method.ops))
    rows = [
        [
            m.name,
            " ".join(m.inputs),
            " ".join(m.outputs),
            ", ".join(m.packed_weights) or "-",
            m.rule or "none",
            m.samples,
        ]
        for m in info.methods
    ]
    header, *body = table([["method", "inputs", "outputs", "packed", "rule", "samples"], *rows], 5)
    yield ""
    yield Line(header, "bold")
    yield from body
    unjudged = [method for method in info.methods if method.rule is None]
    if names := [method.name for method in unjudged if not method.samples]:
        yield f"Can't be judged, since no golden sample calls them: {some_of(names)}"
    if names := [method.name for method in unjudged if method.samples and not method.outputs]:
        yield f"Can't be read, since they use a later part of the format: {some_of(names)}"
    if names := [method.name for method in unjudged if method.samples and method.outputs]:
        lack = "they have no bound, and the ratio rule needs the samples 'precise'"
        yield f"Can't be judged, since {lack}: {some_of(names)}"


def _ops() -> list[str]:
    from opgauge.catalog import ops

    rows = [
        [op.name, " ".join(op.dtypes), plural(len(list(op.cases())), "case"), op.description]
        for op in ops().values()
    ]
    return table(rows, left=4)


def _suite_ops() -> list[str]:
    from opgauge.catalog import ops, suite

    names = ", ".join(name for name in suite.modules() if name not in ops())
    return ["", *textwrap.wrap(f"With --suite, also: {names}", _WIDTH)] if names else []


def _schemes() -> list[str]:
    from opgauge.catalog import schemes

    return table([[scheme.name, scheme.description] for scheme in schemes().values()], left=2)


def _engines() -> list[str]:
    from opgauge.engines import engines

    return table(list(engines().items()), left=2)


def _causes() -> list[str]:
    from opgauge.diagnosis.cause import causes

    return [
        line
        for cause in causes().values()
        for line in (f"{cause.id} ({cause.kind})", f"  {cause.meaning}", f"  Fix: {cause.fix}")
    ]


def _arithmetics() -> list[str]:
    from opgauge.arithmetics.files import arithmetic, built_in_names

    return table([[name, arithmetic(name).about] for name in built_in_names()], left=2)


def _devices() -> list[str]:
    from opgauge.vulkan import devices

    found = [f"{device.index}  {device}" for device in devices()]
    return found or ["No Vulkan device. On Debian, install libvulkan1 and mesa-vulkan-drivers."]


_LISTS: dict[str, Callable[[], list[str]]] = {
    "ops": _ops,
    "schemes": _schemes,
    "engines": _engines,
    "causes": _causes,
    "arithmetics": _arithmetics,
    "devices": _devices,
}


def catalogue(what: str | None) -> Iterator[Line | str]:
    if what is not None:
        if what not in _LISTS:
            raise unknown_name("list", what, _LISTS)
        yield from _LISTS[what]()
        yield from _suite_ops() if what == "ops" else ()
        return
    for name in ("ops", "schemes", "engines"):
        yield Line(name, "bold")
        yield from [*(f"  {line}" for line in _LISTS[name]()), ""]
    yield "Also: opgauge list causes, opgauge list arithmetics, opgauge list devices"
