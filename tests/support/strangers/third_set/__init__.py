"""A third set of faults, written without sight of the other two sets or of the judge.

Like the held-out set, it measures whether a cause is recognized as a kind, so don't tune the
judge on it. A fault without causes is one that no cause describes: the right answer is to name
nothing.
"""

from tests.support.strangers.third_set import (
    formulas,
    integers,
    pairs,
    quantizing,
    stores,
    sums,
    unlisted,
)

__all__ = ["THIRD_SET"]

FAMILIES = (stores, sums, formulas, quantizing, integers, pairs, unlisted)
THIRD_SET = {fault.name: fault for family in FAMILIES for fault in family.FAULTS}
