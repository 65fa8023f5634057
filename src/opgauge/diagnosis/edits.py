"""Short ways to write the commonest edits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opgauge.numerics.formats import FORMATS, Format, Rounding
from opgauge.numerics.selection import corners
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

At: TypeAlias = str | tuple[str, ...]
When: TypeAlias = Callable[[Site], Any]

# The sites of a `Quantizer` that makes codes from floats, but for a requantization's.
QUANTIZERS = ("quantizer", "dynamic quantizer")


def always(site: Site) -> bool:
    return True


def setting(text: str, at: At, value: Any, when: When = always) -> Edit:
    return Edit(text, at, lambda old, site: value, when)


def replacing(text: str, at: At, when: When = always, **fields: Any) -> Edit:
    """Of some fields of a setting. Edits of its other fields stay in force."""

    def change(old: Any, site: Site) -> Any:
        return old._replace(**fields) if isinstance(old, tuple) else replace(old, **fields)  # type: ignore[attr-defined]

    return Edit(text, at, change, when)


def changing(text: str, at: At, change: Callable[[Array], Any]) -> Edit:
    """Of a value's numbers, which stay as certain as they were."""
    return Edit(text, at, lambda x, site: replace(x, center=change(x.center)))


def rounding(text: str, at: At, to: Format, how: Rounding = np.rint) -> Edit:
    return Edit(text, at, lambda x, site: x.rounded(to, how), lambda site: site.holds_floats)


def together(text: str, *edits: Edit) -> Edit:
    """One edit of several, for what kernels do at once and none of which comes closer alone."""

    def reaching(site: Site) -> list[Edit]:
        return [edit for edit in edits if edit.reaches(site)]

    def change(value: Any, site: Site) -> Any:
        for edit in reaching(site):
            value = edit.change(value, site)
        return value

    at = frozenset().union(*(edit.at for edit in edits))
    return Edit(text, at, change, reaching, family=edits[0].family)


def times(x: Value, factor: Any) -> Value:
    """Exactly: a factor that an edit has fitted brings no rounding of its own."""
    size = np.abs(factor)
    return replace(x, center=x.center * factor, slack=x.slack * size, sigma=x.sigma * size)


def as_stored(y: Value) -> Value:
    """As it lies in the output buffer."""
    return y.rounded(FORMATS[y.dtype]) if y.is_float else y


def is_16_bit(site: Site) -> bool:
    return site.holds_floats and site.value.dtype.itemsize == 2


def saturated(y: Value) -> Value:
    """Codes stay within their dtype."""
    if y.dtype.kind not in "iu":
        return y
    info = np.iinfo(y.dtype)
    return corners(lambda codes: codes.clip(info.min, info.max), y)


def listed(names: list[str]) -> str:
    """Such as "the keys and the values"."""
    *first, last = (f"the {name}" for name in names)
    return f"{', '.join(first)} and {last}" if first else last
