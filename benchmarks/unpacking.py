"""How often a planted fault of unpacking is caught and named, in each weight format.

python -m benchmarks.unpacking [--op linear] [--dtype f32] [--cases GLOB ...] [--schemes ...]
"""

import argparse
import time
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import opgauge
from opgauge.package.codecs import formats_by_scheme
from tests.support.helpers import judge, named, through, verdicts
from tests.support.unpacking.faults import FAULTS, Unpacker

CATALOG = Path(__file__).parents[1] / "build" / "catalog"


def outcome(fault, results):
    ids = named(results)
    rivals = {c.id for r in results.values() for causes in r.candidates for c in causes}
    right = set(fault.causes.split())
    if "fail" not in verdicts(results):
        return "missed"
    if ids - right:
        return "misnamed"
    return "named" if ids else "among the candidates" if rivals & right else "unnamed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", default="linear")
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--cases", nargs="+", default=["*"])
    parser.add_argument("--faults", nargs="+", default=["*"])
    parser.add_argument("--schemes", nargs="+", default=list(formats_by_scheme()))
    given, counts = parser.parse_args(), Counter()

    def is_chosen(name):
        return any(fnmatchcase(name, f"{glob}_{given.dtype}") for glob in given.cases)

    faults = [f for f in FAULTS if any(fnmatchcase(f.name, glob) for glob in given.faults)]
    schemes = [name for name in given.schemes if given.dtype in formats_by_scheme()[name]]
    for made in opgauge.generate(CATALOG, ops=[given.op], schemes=schemes, jobs=1):
        for fault in (fault for fault in faults if fault.fits(made.scheme)):
            results = judge(made.path, through(Unpacker(fault)), is_chosen)
            counts[found := outcome(fault, results)] += 1
            counts["failing methods"] += sum(r.verdict == "fail" for r in results.values())
            counts["with a cause"] += sum(bool(r.causes) for r in results.values())
            if found != "named":
                print(f"{made.scheme}, {fault.name}: {found} {sorted(named(results))}", flush=True)
    print(dict(counts), f"in {time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
