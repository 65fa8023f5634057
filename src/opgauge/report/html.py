"""A report as one HTML file that needs no network. `page/` holds its markup, styles and scripts.

Nothing from a package or an engine becomes markup: it travels as JSON, and the scripts set it as
text. The page's content security policy admits only those scripts, and forbids every request.
The page stores nothing but the choice of theme.

Its address holds the filters and the open method, so the part from `#` on also works after the
address of a colleague's copy. The arrows, Home and End move in the list of methods and in a heat
map, where N goes to the next cell outside the bound. In the search box, `*` stands for anything.
"""

import base64
import gzip
import hashlib
import html
import json
import os
from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path
from string import Template
from typing import Any

from opgauge.files import atomic_write
from opgauge.report.html_index import index
from opgauge.report.json_file import plain
from opgauge.report.summary import summarize
from opgauge.report.text import printable, printable_lines
from opgauge.results import Report, Result

BUDGET = 4_900_000  # bytes
_FEWEST_CELLS = 32
_STYLES = ("theme.css", "overview.css", "matrix.css", "method.css", "charts.css", "audit.css")
# They are joined into one module, so each sees the others' names. page/sections.js says how to add
# a section; the page shows those in the order of their scripts.
_SCRIPTS = (
    *("dom.js", "words.js", "model.js", "search.js", "view.js", "sections.js", "scrolling.js"),
    *("header.js", "filters.js", "links.js", "heat_map.js", "histogram.js", "method.js"),
    *("hunt.js", "audit.js", "causes.js", "matrix.js", "list.js", "tables.js", "environment.js"),
    "main.js",
)
_IN_INDEX = ("engine", "package", "method", "verdict")
_SCREEN = os.terminal_size((140, 120))  # of the summary that stands in where scripts are off


def write_html(report: Report, path: str | os.PathLike[str], *, strict: bool = False) -> None:
    """`strict` decides which results the page shows as failing the run."""
    style, script = "".join(map(_asset, _STYLES)), "".join(map(_asset, _SCRIPTS))
    summary = "\n".join(printable(line.text) for line in summarize(report, strict, _SCREEN))
    # The index is small and stays searchable. The details are far larger, and packed.
    parts = {
        "outcome": "Passed" if report.passed(strict=strict) else "Failed",
        "style": style,
        "style_hash": _digest(style),
        "script": script,
        "script_hash": _digest(script),
        "summary": html.escape(summary),
        "index": _json(_visible(plain(index(report, strict)))),
    }
    template = Template(_asset("page.html"))
    room = BUDGET - len(template.substitute(parts, details="").encode())
    page = template.substitute(parts, details=_packed(report.results, room))
    with atomic_write(Path(path)) as stream:
        stream.write(page.encode())


def _asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text("utf-8")


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _visible(value: Any) -> Any:
    """With control characters spelled out, such as one that would reverse the text after it."""
    if isinstance(value, dict):
        return {printable(key): _visible(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_visible, value))
    return printable_lines(value) if isinstance(value, str) else value


def _json(value: Any) -> str:
    """Safe inside a script element, which only a `<` could end."""
    text = json.dumps(value, separators=(",", ":"))
    return text.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")


def _details(result: Result) -> dict[str, Any]:
    """Empty fields are left out to save room. A resolution of 0 is not empty: it means exact."""
    fields = {key: value for key, value in vars(result).items() if key not in _IN_INDEX}
    return {key: value for key, value in fields.items() if value or isinstance(value, float)}


def _packed(results: Sequence[Result], room: int) -> str:
    """Heat maps are made coarser until they fit in `room`, those of passes first."""
    details = [_visible(plain(_details(result))) for result in results]
    profiles: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
    for result, own in zip(results, details, strict=True):
        profiles[result.verdict == "pass"] += [own["profile"]] if result.profile else []
    passes, others = profiles.values()

    def pack() -> bytes:
        return base64.b64encode(gzip.compress(_json(details).encode(), 5, mtime=0))

    packed = pack()
    for halved in filter(None, [passes * 2, passes * 2 + others, passes + others * 2]):
        if len(packed) > room:
            for profile in halved:
                _halve(profile)
            packed = pack()
    return packed.decode()


def _halve(profile: dict[str, Any]) -> None:
    """Merge pairs of cells. Each still holds the worst of what it covers."""
    rows = profile["heat_map"]
    columns = max(map(len, rows), default=0)
    if len(rows) * columns <= _FEWEST_CELLS:
        return
    pairs = [(row[::2], row[1::2] + "0") for row in rows]
    if tall := columns <= 4 * len(rows):
        pairs = list(zip_longest(rows[::2], rows[1::2], fillvalue=rows[-1]))
    profile["heat_map"] = ["".join(map(max, *pair)) for pair in pairs]
    profile["cell"][0 if tall else 1] *= 2
