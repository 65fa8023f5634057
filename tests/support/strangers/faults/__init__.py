"""The planted faults, by name."""

from tests.support.strangers.faults import decoding, formulas, integers, outputs, quantizing, sums
from tests.support.strangers.faults.fault import Fault

__all__ = ["FAULTS", "Fault"]

FAMILIES = (outputs, sums, quantizing, decoding, integers, formulas)
FAULTS = {fault.name: fault for family in FAMILIES for fault in family.FAULTS}
