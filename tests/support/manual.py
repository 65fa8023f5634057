"""The manual's pages and their code blocks, which the tests run."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
# A code block is matched whole, so that a comment inside it is not taken for a heading.
_BLOCK_OR_HEADING = re.compile(r"^```.*?^```$|^(#+) ([^\n]*)", re.DOTALL | re.MULTILINE)


def headings(page):
    """The anchor, depth and position of each."""
    return [
        (re.sub(r"[^\w -]", "", found[2].lower()).replace(" ", "-"), len(found[1]), found.start())
        for found in _BLOCK_OR_HEADING.finditer(page)
        if found[1]
    ]


def text_of(place):
    """A page, or with `page.md#anchor` one section and those below it."""
    name, _, wanted = place.partition("#")
    page = (DOCS / name).read_text()
    if not wanted:
        return page
    ((depth, start),) = [(d, at) for anchor, d, at in headings(page) if anchor == wanted]
    end = next((at for _, d, at in headings(page) if at > start and d <= depth), None)
    return page[start:end]


def snippets(place, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(place), re.DOTALL)
