"""Writes the generated tables of the docs, and of a C header, from the code: `make docs`."""

import re
from collections import defaultdict
from pathlib import Path

from filelock import FileLock

import opgauge
from docs.reach import causes_within_reach
from opgauge.catalog import ops, schemes
from opgauge.engines import engines
from opgauge.engines.helpers.operations import short_op_name
from opgauge.exporting import include_dir
from opgauge.exporting.c_formats import with_tables
from opgauge.package import Package
from opgauge.package.codecs import formats_by_scheme
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.record.planner import Planner
from opgauge.record.selection import Selection
from opgauge.reference.formula import formulas

_NAMES = ("adapters.md", "bound.md", "catalog.md", "causes.md", "weight-formats.md")
PAGES = [Path(__file__).with_name(name) for name in _NAMES]
_CATALOG = Path(__file__).parents[1] / "build" / "catalog"  # which the tests share
_SOME_FORMATS = ("gguf_q5_k", "nvfp4")  # between them they have every kind of field
_USUAL = ("narrow-operands", "tail")  # causes that nearly every op can get
_TABLE = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines
    )


def _definitions(texts):
    return "".join(f"- `{name}`: {text}\n" for name, text in texts.items())


def _jobs():
    return Planner(Selection(None, None, list(METHOD_DTYPES), ["*"], False, (), 0)).jobs()


def _recorded(job):
    path = _CATALOG / f"{job.op}_{job.scheme}.ptn"
    if not path.exists():
        with FileLock(f"{_CATALOG}.lock"):
            opgauge.generate(_CATALOG, ops=[job.op], schemes=[job.scheme])
    return path


def _nodes():
    """Read from the recorded graphs themselves."""
    names = set()
    for job in (job for job in _jobs() if job.methods):
        package = Package(_recorded(job))
        for name in (name for name in package.methods if name.endswith("_f32")):
            names |= {short_op_name(node.op) for node in package.method(name).graph.nodes}
    return f"{_listed(names)}.\n"


def _ops():
    """Ops with the same dtypes and schemes share a row."""
    jobs, rows = _jobs(), defaultdict(list)
    for name, op in sorted(ops().items()):
        own = [job.scheme for job in jobs if job.op == name and job.methods]
        under = [f"`{scheme}`" for scheme in own if scheme not in formats_by_scheme()]
        under += ["the weight formats"] if len(under) < len(own) else []
        rows[" ".join(op.dtypes), ", ".join(under)].append(name)
    return _table(["Ops", "Dtypes", "Schemes"], [[_listed(own), *key] for key, own in rows.items()])


def _schemes():
    plain = {n: s.description for n, s in schemes().items() if n not in formats_by_scheme()}
    formats = _listed(formats_by_scheme())
    return f"{_definitions(plain)}\nThe [weight formats](weight-formats.md) are {formats}.\n"


def _causes(kind):
    return _definitions({c.id: c.meaning for c in opgauge.causes().values() if c.kind == kind})


def _reach():
    """What most ops share is said once, above the table. Ops with the same rest share a row."""
    anywhere = {cause.id for cause in opgauge.causes().values() if cause.residual}
    reach = defaultdict(dict)  # by op, and then by scheme
    for job in _jobs():
        if job.methods and (job.scheme in _SOME_FORMATS or job.scheme not in formats_by_scheme()):
            reach[job.op][job.scheme] = causes_within_reach(_recorded(job)) - anywhere
    said = [f"Any op, in the catalog or not, can get {_listed(anywhere)}."]
    for cause in _USUAL:
        lacking = [op for op, own in reach.items() if cause not in set().union(*own.values())]
        said.append(f"All but {_listed(lacking)} can get `{cause}`.")
    static = set.intersection(*(own["int8"] for own in reach.values() if "int8" in own)) - {*_USUAL}
    said.append(f"Under `int8`, every op can get {_listed(static)}.")
    rows = defaultdict(list)
    for op, own in sorted(reach.items()):
        in_floats = own["float"] - {*_USUAL}
        quantized = set().union(*own.values()) - in_floats - {*_USUAL}
        quantized -= static if "int8" in own else set()
        parts = [_listed(in_floats), quantized and f"quantized: {_listed(quantized)}"]
        if further := "; ".join(filter(None, parts)):
            rows[further].append(op)
    table = _table(["Ops", "Further causes"], [[_listed(own), text] for text, own in rows.items()])
    return "".join(f"- {sentence}\n" for sentence in said) + f"\n{table}"


def _listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def _formulas():
    files = {}
    for name, formula in sorted(formulas().items()):
        if name.startswith("aten."):
            module = getattr(formula.function, "func", formula.function).__module__
            files.setdefault(module.rpartition(".")[2], []).append(f"`{name[5:]}`")
    rows = [[f"`{file}.py`", ", ".join(names)] for file, names in sorted(files.items())]
    count = f"**{sum(map(len, files.values()))} ATen ops** have a formula.\n\n"
    return count + _table(["In `reference/ops/`", "Ops"], rows)


def _planes(form):
    """The order of the fields within a block is left to the format's file."""
    if len(form.planes) == 1 < len(form.fields):
        return "one, of whole blocks"
    return ", ".join(
        str(field.role) for p in form.planes for field in form.fields if field.plane is p
    )


def _formats():
    """Formats with the same planes and the same rule for K share a row."""
    rows = defaultdict(list)
    for scheme, by_dtype in formats_by_scheme().items():
        form = by_dtype["f32"]
        rows[str(form.width_step), _planes(form)].append(scheme)
    header = ["Schemes", "K is a multiple of", "Planes"]
    return _table(header, [[_listed(own), *key] for key, own in rows.items()])


TABLES = {
    "formats": _formats,
    "formulas": _formulas,
    "reach": _reach,
    "ops": _ops,
    "nodes": _nodes,
    "schemes": _schemes,
    "engines": lambda: _definitions(engines()),
    "conventions": lambda: _causes("convention"),
    "faults": lambda: _causes("fault"),
}


def current(page):
    return _TABLE.sub(lambda found: found[1] + TABLES[found[2]]() + found[3], page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page))
    header = include_dir() / "opgauge_weights.h"
    header.write_text(with_tables(header.read_text()))
