"""How often a planted fault gets its cause, on every op of the catalog.

    python -m benchmarks.causes [--methods 4] [--only FAULT...] [--packages PATTERN...]

The faults are those of tests/support/strangers, written apart from the judge. Each is put on
each package that it fits, and a few of that package's methods are judged together.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from multiprocessing import get_context
from pathlib import Path

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.processes import ONE_THREAD, WORKER
from opgauge.report.text import table
from opgauge.results import Result
from tests.support.helpers import judge, through
from tests.support.strangers import FAULTS, HELD_OUT, THIRD_SET, Fault
from tests.support.strangers.faults.outputs import skipping

SETS = {"first": FAULTS, "second": HELD_OUT, "third": THIRD_SET}
SETS["all"] = FAULTS | HELD_OUT | THIRD_SET
# A twin is a fault with the very same outputs, which nothing could tell from the one planted.
LAST_COLUMN = skipping("last-column-zero", "tail", lambda i, j, m, n: j == n - 1)
GRADES = ("right", "among rivals", "a twin's", "no cause", "wrong")


def grade(result: Result, fault: Fault) -> str:
    def is_true(findings) -> bool:
        return {finding.id for finding in findings} <= set(fault.causes)

    if result.causes:
        told = " ".join(line for line in result.details if line.startswith("On this data")).split()
        is_told = not set(fault.causes).isdisjoint(told)
        return "right" if is_true(result.causes) else "among rivals" if is_told else "wrong"
    if result.candidates:
        true = list(map(is_true, result.candidates))
        return "right" if all(true) else "among rivals" if any(true) else "wrong"
    return "no cause" if fault.causes else "right"  # for a fault that no cause describes


def has_twin(path: Path, result: Result, fault: Fault) -> bool:
    package = Package(path)
    given = package.method(result.method), calls_of(package, "golden", result.method)

    def outputs(fault: Fault) -> list[bytes]:
        return [(y + 0).tobytes() for call in through(fault.engine())(*given) for y in call]

    ours = outputs(fault)
    faults = [*SETS["all"].values(), LAST_COLUMN]
    others = (f for f in faults if f.fits(path.stem) and grade(result, f) != "wrong")
    return any(outputs(other) == ours for other in others)


def failures(path: Path, fault: Fault, count: int, seed: int) -> tuple[list[Result], float]:
    """Those among `count` methods, and the CPU time that it all took."""
    start, names = time.process_time(), list(Package(path).methods)
    random.Random(f"{seed} {fault.name} {path.name}").shuffle(names)
    results = judge(path, through(fault.engine()), names[:count].__contains__).values()
    return [r for r in results if r.verdict in ("fail", "differs")], time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", type=int, default=4, help="of each package, for each fault")
    parser.add_argument("--set", choices=list(SETS), default="all")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for faults")
    parser.add_argument("--packages", nargs="+", default=["*"])
    parser.add_argument("--seed", type=int, default=0, help="for the choice of methods")
    parser.add_argument("--catalog", type=Path, help="a folder that holds the recorded catalog")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--verbose", action="store_true", help="list all that is not right")
    args = parser.parse_args()
    os.environ.update(WORKER | ONE_THREAD)
    counts, seconds = defaultdict(Counter), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        if args.catalog is None:
            opgauge.generate(scratch)
        paths = sorted(Path(args.catalog or scratch).glob("*.ptn"))
        tasks = [
            (path, fault, args.methods, args.seed)
            for fault in SETS[args.set].values()
            for path in paths
            if fault.fits(path.stem)
            and any(fnmatchcase(fault.name, pattern) for pattern in args.only)
            and any(fnmatchcase(path.stem, pattern) for pattern in args.packages)
        ]
        with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
            done = pool.map(failures, *zip(*tasks, strict=True))
            for (path, fault, *_), (results, spent) in zip(tasks, done, strict=True):
                seconds[fault.name] += spent
                for r in results:
                    mark = grade(r, fault)
                    mark = "a twin's" if mark == "wrong" and has_twin(path, r, fault) else mark
                    counts[fault.name][mark] += 1
                    if mark == "wrong" or (args.verbose and mark != "right"):
                        said = [f"{f.id}: {f.text}" for c in (r.causes, *r.candidates) for f in c]
                        words = said or [r.message, *r.details]
                        print(f"{mark}: {fault.name} on {r.package} {r.method}", words, flush=True)
    total = sum(counts.values(), Counter())
    rows = [
        [name, *(own[g] for g in GRADES), f"{seconds[name]:.0f}"] for name, own in counts.items()
    ]
    rows.append(["all", *(total[g] for g in GRADES), f"{seconds.total():.0f}"])
    print("\n".join(table([["fault", *GRADES, "CPU seconds"], *rows])))
    print(f"Right: {total['right'] / total.total():.1%} of {total.total()} failing methods")
    return int(total["wrong"] > 0 or total["right"] < 0.95 * total.total())


if __name__ == "__main__":
    sys.exit(main())
