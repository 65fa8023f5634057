"""The report that makes the largest HTML page for its number of methods."""

import numpy as np

import opgauge
from opgauge.judge.profile import EDGES, MAX_CELLS
from opgauge.results import Accuracy, Element, Finding, Profile, Statistics

METHODS = 5000


def hardest_report(count: int = METHODS) -> opgauge.Report:
    """Every method fails, with a heat map of the largest size that is all noise."""
    rng, causes = np.random.default_rng(0), list(opgauge.causes().values())
    digits = np.frombuffer(b"0123456789abcdefghijk", np.uint8)

    def result(number: int) -> opgauge.Result:
        cause, values = causes[number % len(causes)], rng.standard_normal(16).tolist()
        short = [float(f"{abs(value):.4g}") for value in values]
        levels = digits[rng.integers(0, len(EDGES) + 1, (16, MAX_CELLS // 16))]
        package, method = f"op{number % 101}_scheme{number % 3}", f"case{number}_f32"
        profile = Profile(
            output=0,
            dtype="f32",
            shape=(64, 512),
            calls=8,
            peak=1e3 * short[8],
            histogram=tuple(rng.integers(0, 9999, len(EDGES) + 1).tolist()),
            heat_map=tuple(row.tobytes().decode() for row in levels),
            cell=(4, 8),
            engine=Statistics(*short[:4], 0),
            golden=Statistics(*short[4:8], 0),
        )
        return opgauge.Result(
            engine=f"engine{number % 4}",
            package=package,
            method=method,
            verdict="fail",
            rule="bound",
            causes=(Finding(cause.id, cause.kind, cause.meaning.lower()),),
            message=f"{number} of 262144 outputs are outside the bound, by up to {short[8]} times",
            outside=number,
            worst=Element(f"samples[{number}].calls[0].out[0]", (3, number % 512), *values[9:14]),
            accuracy=Accuracy(values[14], values[15], False),
            rerun=f"opgauge check packages/{package}.ptn --engine engine --methods {method}",
            profile=profile,
        )

    return opgauge.Report(tuple(map(result, range(count))))
