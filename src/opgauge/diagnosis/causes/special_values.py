"""Results that are wrong only at the ends of the number line."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import Precedence, cause
from opgauge.diagnosis.clues import Clues
from opgauge.judge.bound import Comparison
from opgauge.numerics.formats import FORMATS
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site


def _is_huge(y: Value) -> Array:
    """Or infinite, or NaN."""
    huge: Array = ~(np.abs(y.center) < FORMATS[y.dtype].largest / 4)
    return huge


def _is_tiny(y: Value) -> Array:
    tiny: Array = np.abs(y.center) < FORMATS[y.dtype].smallest_normal
    return tiny


def _anything_where(tests: list[Callable[[Value], Array]], y: Value, site: Site) -> Value:
    """But for a zero in place of a denormal, which is `flushes-denormals`."""
    special = np.logical_or.reduce([test(y) for test in tests])
    return y.where(special & ((site["observed"] != 0) | ~_is_tiny(y)), site["observed"])


def _follows_the_values(part: Comparison) -> bool:
    """Whether results like the wrong ones are wrong too, wherever they stand, and others right."""
    center, wrong = part.expected.center, part.excess > 1
    alike = np.isnan(center) & np.isnan(center[wrong]).any()
    for side in (center >= 1, center <= -1, np.abs(center) < 1):
        if (own := center[wrong & side]).size:
            alike |= (own.min() <= center) & (center <= own.max())
    return not wrong.all() and bool(2 * (alike & ~wrong).sum() <= wrong.sum())


@cause(
    "special-values",
    "fault",
    "Is right but where the result is infinite, NaN, or at an end of its format's range.",
    "Give log(0), 1 / 0 and an overflow their IEEE 754 results: don't clamp the argument or the "
    "result, and turn off fast-math.",
    residual=True,
    precedence=Precedence.DESCRIBES,
)
def special_values(clues: Clues) -> Iterator[Edit]:
    if not all(_follows_the_values(part) for part in clues.whole.comparisons if not part.inside):
        return
    ways: dict[str, list[Callable[[Value], Array]]] = {
        "infinite, NaN or about to overflow": [_is_huge]
    }
    if clues.sites("function exp", "function exp2"):  # elsewhere a zero is an ordinary result
        ways["about to underflow"] = [_is_tiny]
        ways["at either end of the range"] = [_is_huge, _is_tiny]
    for text, tests in ways.items():
        change = partial(_anything_where, tests)
        yield Edit(f"is wrong where the result is {text}", Kind.OUTPUT, change, _is_float)


def _is_float(site: Site) -> bool:
    return site.holds_floats and site.value.grid is None
