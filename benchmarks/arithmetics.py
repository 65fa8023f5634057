"""Does a declared arithmetic let its engine pass, and still catch and name a fault on top?

    python -m benchmarks.arithmetics [PART OF AN ACCELERATOR'S NAME ...]

Each simulated accelerator runs the catalog's packages that it concerns. A fault counts where it
is caught in the same engine with the default arithmetic, so the last columns show what is lost.
"""

import sys
from collections import Counter

import opgauge
from tests.conftest import CATALOG
from tests.support.accelerators import ACCELERATORS
from tests.support.helpers import judge, through
from tests.support.strangers import FAULTS

PLANTED = ("gain-1.01", "sums-one-short", "sums-in-bf16", "bias-dropped", "high-nibble-first")
SLOW = ("prefill", "prefill_long", "tall")  # to simulate
# The cases that faults are planted in: long and short sums, odd sizes, one row and many.
CASES = ("small", "odd", "odd_groups_m1", "plain", "same_sign_m1", "cross")


def honest(accelerator, path):
    def keep(name):
        case, _, dtype = name.rpartition("_")
        return case not in SLOW and dtype in accelerator.dtypes

    outputs = through(accelerator.engine())
    declared = judge(path, outputs, keep, arithmetic=accelerator.arithmetic)
    return Counter(result.verdict for result in declared.values())


def planted(accelerator, path, fault):
    def keep(name):
        case, _, dtype = name.rpartition("_")
        return case in CASES and dtype in accelerator.dtypes

    plain = judge(path, through(fault.engine()), keep)
    seen = {name for name, result in plain.items() if result.verdict == "fail"}
    outputs = through(accelerator.engine(fault.name))
    results = judge(path, outputs, seen.__contains__, arithmetic=accelerator.arithmetic)
    counts = Counter()
    for name, result in results.items():
        ids = {cause.id for cause in result.causes}
        counts["planted"] += 1
        counts["caught"] += result.verdict != "pass"
        counts["named by default"] += bool(plain[name].causes)
        counts["named"] += bool(ids) and ids <= set(fault.causes)
        counts["misnamed"] += bool(ids - set(fault.causes))
    return counts


def main(parts):
    columns = ("pass", "inconclusive", "fail", "planted", "caught", "named by default", "named")
    columns += ("misnamed",)
    print(f"| Accelerator | {' | '.join(columns)} |")
    for name, accelerator in ACCELERATORS.items():
        if parts and not any(part in name for part in parts):
            continue
        counts = Counter()
        for path in (CATALOG / f"{package}.ptn" for package in accelerator.packages):
            counts += honest(accelerator, path)
            for fault in (FAULTS[name] for name in PLANTED if FAULTS[name].fits(path.stem)):
                counts += planted(accelerator, path, fault)
        print(f"| {name} | {' | '.join(str(counts[column]) for column in columns)} |", flush=True)


if __name__ == "__main__":
    opgauge.generate(CATALOG)
    main(sys.argv[1:])
