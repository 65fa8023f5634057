"""Kernels with two independent faults. Either's causes are true of them."""

from tests.support.strangers.faults.fault import FLOAT_LAYERS, INT4, NORMS, Fault, floats
from tests.support.strangers.held_out import formulas, integers, outputs, quantizing, sums

SINGLE = {
    fault.name: fault
    for family in (formulas, integers, outputs, quantizing, sums)
    for fault in family.FAULTS
}


def both(first, second, packages):
    """The two must be in different steps, or one hook would replace the other."""
    a, b = SINGLE[first], SINGLE[second]
    assert a.hooks.keys().isdisjoint(b.hooks)
    causes = tuple(dict.fromkeys(a.causes + b.causes))
    return Fault(f"{first}+{second}", causes, packages, a.hooks | b.hooks)


FAULTS = [
    both("bias-in-whole-8s", "stores-upper-halves", FLOAT_LAYERS),
    both("words-big-endian", "groups-twice-as-long", INT4),
    both("epsilon-1e-3", "poison-after-whole-12s", NORMS),
    both("scale-with-log2-e", "all-heads-read-the-first", floats("sdpa")),
    both("pads-with-lowest-code", "requantize-only-shifts", ("conv?d_int8",)),
    both("sums-whole-24s", "gain-4", floats("linear", "bmm", "sum", "mean")),
]
