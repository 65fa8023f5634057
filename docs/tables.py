"""Writes the generated tables of the docs from the code: `make docs`."""

import re
from pathlib import Path

import opgauge
from opgauge.catalog import ops, schemes
from opgauge.engines import engines
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.record.planner import Planner
from opgauge.record.selection import Selection
from opgauge.reference.formula import formulas

PAGES = [Path(__file__).with_name(name) for name in ("catalog.md", "causes.md", "ops.md")]
_TABLE = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines
    )


def _ops():
    everything = Selection(None, None, list(METHOD_DTYPES), ["*"], False, (), 0)
    jobs, rows = Planner(everything).jobs(), []
    for name, op in sorted(ops().items()):
        under = ", ".join(f"`{j.scheme}` {j.methods}" for j in jobs if j.op == name and j.methods)
        rows.append([f"`{name}`", op.description, " ".join(op.dtypes), under])
    return _table(["Op", "What it computes", "Dtypes", "Methods under each scheme"], rows)


def _causes(kind):
    rows = [[f"`{c.id}`", c.meaning, c.fix] for c in opgauge.causes().values() if c.kind == kind]
    return _table(["Cause", "Meaning", "Usual fix"], rows)


def _formulas():
    files = {}
    for name, formula in sorted(formulas().items()):
        if name.startswith("aten."):
            module = getattr(formula.function, "func", formula.function).__module__
            files.setdefault(module.rpartition(".")[2], []).append(f"`{name[5:]}`")
    rows = [[f"`{file}.py`", ", ".join(names)] for file, names in sorted(files.items())]
    count = f"**{sum(map(len, files.values()))} ATen ops** have a formula.\n\n"
    return count + _table(["In `reference/ops/`", "Ops"], rows)


TABLES = {
    "formulas": _formulas,
    "ops": _ops,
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
