"""The command `opgauge fingerprint`, and its table."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from opgauge.cli.progress import ProgressDisplay
from opgauge.errors import Interrupted, UsageError
from opgauge.fingerprinting import Doubt, Fingerprint, Row, fingerprint
from opgauge.fingerprinting.family import Subject
from opgauge.fingerprinting.result import described
from opgauge.fingerprinting.rules import grouped
from opgauge.report.text import Line, plural, show, some_of

_MOST_DOUBTS = 12  # lines, without --verbose


def run(arguments: Namespace) -> bool:
    """Whether the engine ran any probe, and lasted to the end."""
    out = arguments.out and Path(arguments.out)
    if out and (out.is_dir() or not (out.parent.is_dir() and os.access(out.parent, os.W_OK))):
        raise UsageError(f"can't write {out}: it must be a file in a writable folder")
    try:
        with ProgressDisplay("probing", "kernels") as progress:
            found = fingerprint(
                engine=arguments.engine,
                command=arguments.program,
                engine_options=dict(arguments.engine_option),
                **{name: getattr(arguments, name) for name in ("ops", "schemes", "dtypes")},
                timeout=arguments.timeout,
                verbose=arguments.verbose,
                progress=progress,
            )
    except Interrupted as interrupt:
        _conclude(interrupt.so_far, out, arguments.verbose)
        raise
    _conclude(found, out, arguments.verbose)
    return bool(found.probes) and not found.stopped


def _conclude(found: Fingerprint, out: Path | None, verbose: bool) -> None:
    if out and found.stopped and out.is_file():  # it may hold a whole one, or a user's own rules
        out = out.with_suffix(f".incomplete{out.suffix}")
    if out and found.probes:
        found.write(out)
    show(lines(found, verbose))
    if not found.probes:
        show([Line("No probe ran, so nothing was found.", "bold red")])
    elif out:
        rules = plural(len(found.arithmetic.rules), "rule")
        show(["", f"Wrote {rules} to {out}. To hold the engine to them, add: --arithmetic {out}"])
    if found.stopped:
        left = f"{plural(len(found.left_out), 'combination')} of op, scheme and dtype"
        show([Line(f"Incomplete, with nothing found for {left}: {found.stopped}", "bold red")])


def lines(found: Fingerprint, verbose: bool = False) -> Iterator[Line | str]:
    yield Line(f"{found.engine}, from {plural(found.probes, 'probe')}", "bold")
    if found.is_brief:
        yield "It is slow to build a method, so most schemes and dtypes got only three shapes."
    stated = [row for row in found.rows if row.words]
    yield from _section("In another precision", [str(row) for row in stated])
    yield from _section("As recorded", _as_recorded(found))
    doubts = list(_doubts(found.doubts))
    if len(doubts) > _MOST_DOUBTS and not verbose:
        doubts[_MOST_DOUBTS:] = [f"and {len(doubts) - _MOST_DOUBTS} more; --verbose shows them"]
    yield from _section("Could not tell, so no rule excuses these", doubts, "yellow")
    yield from _section("Declined", _declined(found, verbose))


def _section(title: str, rows: Sequence[str], style: str = "") -> Iterator[Line | str]:
    if rows:
        yield from (Line(""), Line(f"{title}:", "bold"))
        yield from (Line(f"  {row}", style) for row in rows)


def _where(subjects: Sequence[Subject]) -> str:
    return "; ".join(Row(*group, {}, "", None).where for group in grouped(subjects))


def _as_recorded(found: Fingerprint) -> list[str]:
    """The ops that are so wherever they run, and then what is left of the others."""
    plain = [row for row in found.rows if not row.words]
    others = {op for row in found.rows if row.words for op in row.ops}
    others |= {doubt.op for doubt in found.doubts}
    ops = sorted({op for row in plain if not row.sizes for op in row.ops})
    whole, rest = ([op for op in ops if (op in others) == side] for side in (False, True))
    rows = [", ".join(whole)] * bool(whole)
    rows += [f"{', '.join(rest)}, in their other schemes and dtypes"] * bool(rest)
    return rows + [row.where for row in plain if row.sizes]


def _doubts(doubts: Sequence[Doubt]) -> Iterator[str]:
    """One line for each op and reason."""
    alike: dict[tuple[str, str], list[Doubt]] = {}
    for doubt in doubts:
        alike.setdefault((doubt.op, doubt.reason), []).append(doubt)
    for (_, reason), own in alike.items():
        shapes = [", ".join(described(doubt.sizes)) for doubt in own]
        shapes = [f"({shape})" for shape in dict.fromkeys(shapes) if shape]
        at = f", at {some_of(shapes, 2)}" if shapes else ""
        yield f"{_where([Subject(*doubt[:3]) for doubt in own])}{at}: {reason}"


def _declined(found: Fingerprint, verbose: bool) -> list[str]:
    reasons: dict[str, list[Subject]] = {}
    for subject, reason in found.declined.items():
        reasons.setdefault(reason, []).append(Subject(*subject))
    if verbose or not found.probes:
        return [f"{_where(own)}: {reason}" for reason, own in reasons.items()]
    count = plural(len(found.declined), "combination")
    return [f"{count} of op, scheme and dtype; --verbose says why"] if reasons else []
