"""A number or a switch of the op that the kernel does not follow."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import Precedence, cause
from opgauge.diagnosis.clues import Clues
from opgauge.numerics.value import Value
from opgauge.package import dtypes
from opgauge.reference.sites import Edit, Kind, Site

# With these values, an argument has no effect.
_FACTORS = {"alpha": 1.0, "beta": 1.0, "negative_slope": 0.0, "lambd": 0.0}
_LIMITS = {"min": -np.inf, "min_val": -np.inf, "max": np.inf, "max_val": np.inf}


def _number_of(argument: Any) -> float | None:
    """None for a tensor, and for an argument that is left out."""
    if isinstance(argument, Value):
        return float(argument.center.item()) if not argument.shape else None
    return float(argument) if isinstance(argument, int | float) else None


def _taking(name: str, text: str, number: float) -> Edit:
    def change(old: Any, site: Site) -> Any:
        if not isinstance(old, Value):
            return number
        center = np.full_like(old.center, number)
        return replace(old, center=center, dtype=dtypes.F32, pending=True)

    def is_another(site: Site) -> bool:
        return _number_of(site.value) not in (None, number)

    return Edit(text.format(name=name, number=number), f"argument {name}", change, is_another)


@cause(
    "argument",
    "fault",
    "Ignores an argument of the op, such as alpha, a slope or align_corners, or takes another.",
    "Read the argument from the node, and decline the values that the kernel has no code for.",
    precedence=Precedence.DESCRIBES,
)
def argument(clues: Clues) -> Iterator[Edit]:
    yield Edit("takes the other align_corners", "argument align_corners", lambda old, s: not old)
    # Among codes, a limit that is lost is a matter of the range, and has its own causes.
    has_codes = any(site.value.is_codes for site in clues.sites(Kind.INPUT))
    for name, neutral in (_FACTORS if has_codes else _FACTORS | _LIMITS).items():
        yield _taking(name, "ignores {name}", neutral)
    for name in _FACTORS:
        other = partial(_taking, name, "takes {number:.9g} for {name}")
        for site in clues.sites(f"argument {name}")[:1]:
            # A factor of 1 that is another is a gain, a bias or a scale, which say more.
            if (own := _number_of(site.value)) and own != 1:
                found = clues.tuned(other, own, 2 * own)
                yield from (other(number) for number in found if abs(number / own - 1) > 0.01)
