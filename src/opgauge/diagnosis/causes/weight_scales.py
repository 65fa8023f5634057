"""Other ways for a quantizer to choose the scale of a weight."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import replacing
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

Unfloored = Callable[[Array, Array], Array]  # from how far values reach below and above zero


def _for_all_codes(unfloored: Unfloored, old: Any, site: Site) -> Any:
    if site.name == "scale rule":
        return old._replace(unfloored=unfloored)
    return replace(old, limits=(-128, 127))


def _over(steps: float) -> Unfloored:
    return lambda below, above: np.maximum(below, above) / steps


@cause(
    "scale-127.5",
    "fault",
    "A quantizer takes its symmetric scale for [-128, 127], where codes stop at ±127.",
    "Divide the largest magnitude by 127; in an observer, set quant_min to -127.",
)
def scale_127_5(clues: Clues) -> Iterator[Edit]:
    rules: dict[str, Unfloored] = {
        "max / 127.5": _over(127.5),
        "max / 128": _over(128),
        "the larger of max / 127 and min / -128": lambda low, top: np.maximum(low / 128, top / 127),
    }
    for text, unfloored in rules.items() if clues.sites("scale rule") else ():
        text = f"takes the scale as {text}, for codes in [-128, 127]"
        yield Edit(text, ("scale rule", "quantizer"), partial(_for_all_codes, unfloored))
    text = "takes the scale as max / 127.5, and clamps codes at ±127"
    yield replacing(text, "scale rule", unfloored=_over(127.5))
