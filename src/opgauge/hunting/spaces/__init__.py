"""A file for each family of ops, with its `SPACES`."""

from functools import cache

from opgauge.discovery import declared
from opgauge.hunting.space import Space


@cache
def spaces() -> dict[str, Space]:
    """By op."""
    return {space.op: space for space in declared(__name__, "SPACES")}
