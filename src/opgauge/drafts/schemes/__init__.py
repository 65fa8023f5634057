"""A file for each family of schemes, with its `SCHEMES`."""

from functools import cache

from opgauge.discovery import declared
from opgauge.drafts.drafter import DraftScheme


@cache
def schemes() -> dict[str, DraftScheme]:
    """By name, and `float` first."""
    return {s.name: s for s in (DraftScheme("float"), *declared(__name__, "SCHEMES"))}
