"""A file for each family of schemes, with its `SCHEMES`."""

from functools import cache

from opgauge.discovery import declared
from opgauge.drafts.drafter import DraftScheme


@cache
def schemes() -> dict[str, DraftScheme]:
    """By name, the plainest first: `float` leads, and the shortlisted ones come last."""
    found = sorted(declared(__name__, "SCHEMES"), key=lambda scheme: scheme.shortlisted)
    return {scheme.name: scheme for scheme in (DraftScheme("float"), *found)}
