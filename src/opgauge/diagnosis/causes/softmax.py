"""Exponentials that are not shifted by the maximum."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.numerics.formats import F16, F32, Format
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site


def _shifted(shift: Callable[[Array], Any], form: Format, old: Any, site: Site) -> Any:
    if site.name == "maximum":
        return shift(old)
    if site.name == "sum of exponentials":
        return old.where(old.center > F32.largest, np.inf)
    least = form.smallest_normal * form.roundoff
    e = old.widened(least).where(old.center > form.largest, np.inf)
    return e.where(old.center < least, 0.0)


def _hidden_start(count: int, old: Any, site: Site) -> Any:
    """An online softmax whose maximum is still -inf takes exp(-inf + inf)."""
    if site.name == "empty row":  # a query that sees no key starts that way too
        return np.nan
    return np.where(np.isneginf(site["logits"][..., :count]).all(-1, keepdims=True), np.nan, old)


@cause(
    "softmax-max",
    "fault",
    "Does not subtract a row's maximum before exp, or subtracts a wrong one.",
    "Subtract each row's maximum. Start it at -inf, and subtract 0 while it is still -inf.",
)
def softmax_max(clues: Clues) -> Iterator[Edit]:
    at, text = ("maximum", "exponentials", "sum of exponentials"), "does not subtract the maximum"
    yield Edit(text, at, partial(_shifted, np.zeros_like, F32))
    yield Edit(f"{text}, and takes exp in f16", at, partial(_shifted, np.zeros_like, F16))
    yield Edit(
        "starts its maximum at 0", at, partial(_shifted, lambda top: np.maximum(top, 0), F32)
    )
    for count in (1, 4, 8, 16, 32, 64, 128) if np.isnan(clues.wrong).any() else ():
        start = "-inf" if count == 1 else f"{count} times -inf"
        text = f"gives NaN for a row that starts with {start}"
        yield Edit(text, ("maximum", "empty row"), partial(_hidden_start, count))
