"""A second set of faults, written without sight of the first set's code or of the judge.

It measures whether a cause is recognized as a kind, so don't tune the judge on it. A fault
without causes is one that no cause describes: the right answer is to name nothing.
"""

from tests.support.strangers.held_out import (
    formulas,
    integers,
    outputs,
    pairs,
    quantizing,
    sums,
    unlisted,
)

__all__ = ["HELD_OUT"]

FAMILIES = (outputs, sums, quantizing, integers, formulas, unlisted, pairs)
HELD_OUT = {fault.name: fault for family in FAMILIES for fault in family.FAULTS}
