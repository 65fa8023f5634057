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
_TABLE = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines
    )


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
    users = {}
    for job in (job for job in _jobs() if job.methods):
        package = Package(_recorded(job))
        for name in (name for name in package.methods if name.endswith("_f32")):
            for node in package.method(name).graph.nodes:
                users.setdefault((short_op_name(node.op), node.op, *node.args), set()).add(job.op)
    rows = [
        [
            f"`{name}`",
            f"`{op}`",
            f"`{', '.join(args)}`",
            ", ".join(sorted(found)) if len(found) < 6 else f"{len(found)} ops",
        ]
        for (name, op, *args), found in sorted(users.items())
    ]
    return _table(["Operation", "Node", "Arguments", "In the packages of"], rows)


def _ops():
    jobs, rows = _jobs(), []
    for name, op in sorted(ops().items()):
        own = [job for job in jobs if job.op == name and job.methods]
        encoded = [job.methods for job in own if job.scheme in formats_by_scheme()]
        under = ", ".join(
            f"`{j.scheme}` {j.methods}" for j in own if j.scheme not in formats_by_scheme()
        )
        under += f", each weight format {min(encoded)} to {max(encoded)}" if encoded else ""
        rows.append([f"`{name}`", op.description, " ".join(op.dtypes), under])
    return _table(["Op", "What it computes", "Dtypes", "Methods under each scheme"], rows)


def _causes(kind):
    rows = [[f"`{c.id}`", c.meaning, c.fix] for c in opgauge.causes().values() if c.kind == kind]
    return _table(["Cause", "Meaning", "Usual fix"], rows)


def _reach():
    """Ops with the same causes share a row."""
    anywhere = {cause.id for cause in opgauge.causes().values() if cause.residual}
    in_floats, quantized = defaultdict(set), defaultdict(set)
    for job in _jobs():
        if job.methods and (job.scheme in _SOME_FORMATS or job.scheme not in formats_by_scheme()):
            own = in_floats if job.scheme == "float" else quantized
            own[job.op] |= causes_within_reach(_recorded(job)) - anywhere
    rows = defaultdict(list)
    for op in sorted(in_floats):
        rows[_listed(in_floats[op]), _listed(quantized[op] - in_floats[op])].append(op)
    table = _table(
        ["Ops", "Causes", "Also, in quantized schemes"],
        [[_listed(own), *causes] for causes, own in rows.items()],
    )
    return f"Any op, in the catalog or not, can get {_listed(anywhere)}.\n\n{table}"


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


def _plane(form, plane):
    fields = ", ".join(str(field.role) for field in form.fields if field.plane is plane)
    extent = {0: "the row", 1: "a weight"}.get(plane.weights, f"{plane.weights} weights")
    extent = {0: "the tensor", 1: extent}.get(plane.rows, f"{extent} of {plane.rows} rows")
    return f"{fields}: {plane.size} B for {extent}"


def _formats():
    rows = [
        [
            f"`{scheme}`",
            f"`{form.codec}`"
            + ", `_f16`, `_bf16`, by the scales' dtype" * (len(set(own.values())) > 1),
            "any" if form.width_step == 1 else f"{form.width_step} n",
            "; ".join(_plane(form, plane) for plane in form.planes),
        ]
        for scheme, own in formats_by_scheme().items()
        for form in [own["f32"]]
    ]
    return _table(["Scheme", "Codec", "K", "Planes, and their fields in order"], rows)


TABLES = {
    "formats": _formats,
    "formulas": _formulas,
    "reach": _reach,
    "ops": _ops,
    "nodes": _nodes,
    "schemes": lambda: _table(
        ["Scheme", "Quantization"], [[f"`{s.name}`", s.description] for s in schemes().values()]
    ),
    "engines": lambda: _table(
        ["Engine", "What runs"], [[f"`{name}`", text] for name, text in engines().items()]
    ),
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
