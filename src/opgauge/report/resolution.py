"""Words for a resolution: the smallest error that a verdict would have caught."""

import math
import statistics
from collections.abc import Sequence

from opgauge.results import Result


def resolution_of(resolution: float) -> str:
    """A sentence on one method."""
    if resolution == 0:
        return "Resolution 0: the outputs must be equal."
    if not math.isfinite(resolution):
        return "No resolution: an error of any size could pass."
    return f"Resolution {resolution:.2g}: an RMS error below that share of the outputs could pass."


def resolution_of_passes(results: Sequence[Result]) -> list[str]:
    """What the passes of a run rest on: the figures, and then what they mean.

    Empty if no pass has a resolution, as in a file from before there were any.
    """
    passes = [result for result in results if result.verdict == "pass"]
    measured = [(r.resolution, r) for r in passes if r.resolution is not None]
    if not measured:
        return []
    which = "the passes" if len(measured) == len(passes) else f"{len(measured)} of the passes"
    coarsest, result = max(measured, key=lambda pair: pair[0])
    if coarsest == 0:
        return [f"Resolution of {which}: 0, as their outputs must be equal."]
    median = statistics.median(resolution for resolution, _ in measured)
    several = len({r.engine for r in results}) > 1
    place = " ".join(result.key if several else result.key[1:])
    return [
        f"Resolution of {which}: median {median:.2g}, coarsest {coarsest:.2g} ({place}).",
        "An RMS error of that share of a method's outputs would not have passed.",
    ]
