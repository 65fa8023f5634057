"""Every built-in engine over the catalog: with nothing declared, and under its own fingerprint.

    python -m benchmarks.engines [--engines NAME...] [--only PART...] [--keep DIR] [--packages DIR]

It exits with 1 if over 5% of the failing methods are unexplained, if a cause is not true of its
engine, or if anything but a bug of docs/findings.md fails under a fingerprint or under the
built-in arithmetic of the engine's name.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import opgauge
from benchmarks.known_findings import bug_of, is_true
from benchmarks.stored_outputs import outputs_of
from opgauge.arithmetics.files import built_in_names
from opgauge.arithmetics.model import RECORDED, Arithmetic
from opgauge.engines.registry import engines
from opgauge.processes import ONE_THREAD
from opgauge.report.text import some_of, table
from opgauge.results import Result
from opgauge.verdicts import judge_package

PARTS = ("undeclared", "fingerprint", "built-in")
MOST_UNEXPLAINED = 0.05


def judged(engine: str, args: argparse.Namespace, arithmetic: Arithmetic) -> list[Result]:
    """Of the methods that ran."""
    paths = sorted({path for glob in args.stems for path in args.packages.glob(f"{glob}.ptn")})
    return [
        result
        for package, outcomes in outputs_of(engine, paths, args.keep)
        for result in judge_package(engine, package, outcomes, arithmetic=arithmetic)
        if result.verdict != "unsupported"
    ]


def show(title: str, results: Sequence[Result]) -> None:
    for package in dict.fromkeys(result.package for result in results):
        own = [result for result in results if result.package == package]
        names = ["+".join([r.method, *(cause.id for cause in r.causes)]) for r in own]
        print(f"  {own[0].engine}, {title}: {package} {some_of(names, 4)}", flush=True)


def undeclared(engine: str, args: argparse.Namespace) -> Counter[str]:
    results = judged(engine, args, RECORDED)
    failing = [result for result in results if result.verdict in ("fail", "differs")]
    unexplained = [result for result in failing if not (result.causes or result.candidates)]
    untrue = [r for r in failing if not all(is_true(r, cause.id) for cause in r.causes)]
    show("unexplained", unexplained)
    show("a cause that is not true", untrue)
    counts = map(len, (results, failing, unexplained, untrue))
    return Counter(dict(zip(("Ran", "Failing", "Unexplained", "Untrue"), counts, strict=True)))


def declared(engine: str, args: argparse.Namespace, arithmetic: Arithmetic) -> Counter[str]:
    results = judged(engine, args, arithmetic)
    failing = [result for result in results if result.verdict in ("fail", "error")]
    bugs = Counter(filter(None, map(bug_of, failing)))
    if bugs:
        print(f"  {engine}, bugs:", ", ".join(f"{bug} {count}" for bug, count in bugs.items()))
    show("no known bug", [result for result in failing if not bug_of(result)])
    verdicts = Counter(result.verdict for result in results)
    counts = Counter({"Rules": len(arithmetic.all_rules), "Ran": len(results)})
    counts.update({name.title(): verdicts[name] for name in ("pass", "differs", "inconclusive")})
    counts.update({"Known bugs": bugs.total(), "Other failures": len(failing) - bugs.total()})
    return counts


def cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def fingerprinted(engine: str, args: argparse.Namespace) -> Counter[str]:
    start, cpu = time.monotonic(), cpu_seconds()
    found = opgauge.fingerprint(engine=engine)
    seconds, cpu = time.monotonic() - start, cpu_seconds() - cpu
    found.write(args.keep / f"{engine}.toml")
    counts = Counter({"Probes": found.probes, "Seconds": round(seconds), "CPU": round(cpu)})
    counts.update(declared(engine, args, found.arithmetic))
    return counts


def built_in(engine: str, args: argparse.Namespace) -> Counter[str]:
    has_one = engine in built_in_names()
    return declared(engine, args, opgauge.arithmetic(engine) if has_one else RECORDED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", default=list(engines()))
    parser.add_argument("--only", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--stems", nargs="+", default=["*"], help="globs, such as 'linear_*'")
    parser.add_argument("--keep", type=Path, help="a folder for the outputs, to use them again")
    parser.add_argument("--packages", type=Path, help="a folder that holds the whole catalog")
    args = parser.parse_args()
    os.environ.update(ONE_THREAD)
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        args.keep = args.keep or Path(scratch, "outputs")
        args.keep.mkdir(parents=True, exist_ok=True)
        if args.packages is None:
            opgauge.generate(packages := Path(scratch, "catalog"))
            args.packages = packages
        for part, measure in zip(PARTS, (undeclared, fingerprinted, built_in), strict=True):
            if part in args.only:
                print(f"{part.title()}:", flush=True)
                rows = {engine: measure(engine, args) for engine in args.engines}
                columns = list(rows[args.engines[0]])
                rows["All"] = sum(rows.values(), Counter())
                cells = [[name, *(row[key] for key in columns)] for name, row in rows.items()]
                print("", *table([["Engine", *columns], *cells]), "", sep="\n", flush=True)
                total += rows["All"]
    if total["Failing"]:
        print(f"{total['Unexplained'] / total['Failing']:.1%} of failing methods are unexplained.")
    is_vague = total["Unexplained"] > MOST_UNEXPLAINED * total["Failing"]
    sys.exit(is_vague or total["Untrue"] + total["Other failures"] > 0)


if __name__ == "__main__":
    main()
