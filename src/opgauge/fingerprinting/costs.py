"""What a kernel's choices cost in accuracy."""

import math

import numpy as np

from opgauge.fingerprinting.probe import Probe
from opgauge.fingerprinting.ways import PLAIN
from opgauge.judge.resolution import share
from opgauge.package.dtypes import Array
from opgauge.verdicts.under_arithmetic import cost_db

_UNQUANTIZED = PLAIN.taking({"activation_quantizer": "none"})
_FLOAT32_SUMS = 2.0**-22  # about the error of a few hundred terms


def cost_of(probe: Probe) -> float | None:
    """In dB: its error, over that of the recorded arithmetic. None for codes."""
    recorded = probe.fit(PLAIN, rough=True).comparisons[0]
    if not recorded.expected.is_float:
        return None
    if (grid := recorded.expected.grid) is not None and recorded.expected.is_codes:
        noise = grid.scale**2 / 12  # of rounding to a code
        return round(10 * math.log10(1 + np.mean(recorded.difference**2) / noise), 1)
    if probe.holds(PLAIN):
        return 0.0
    exact = probe.fit(_UNQUANTIZED, rough=True).comparisons[0].expected.center

    def error(outputs: Array) -> float:
        """Each as a share of its own size, since a function's results span many magnitudes."""
        sizes = np.maximum(np.abs(exact), np.median(np.abs(exact))) + math.ulp(0)
        return share((outputs.astype(np.float64) - exact) / sizes, exact / sizes)

    least = _FLOAT32_SUMS if "K" in probe.sizes else 0
    return cost_db(error(recorded.observed), max(error(recorded.expected.cast()), least))
