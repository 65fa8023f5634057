"""A family for each group of ops that are probed alike. Each file lists its own in `FAMILIES`."""

from functools import cache

from opgauge.discovery import declared
from opgauge.fingerprinting.family import Family


@cache
def families() -> dict[str, Family]:
    """By op."""
    return {op: family for family in declared(__name__, "FAMILIES") for op in family.ops}
