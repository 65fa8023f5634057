"""Recording, beside the plain way: `python -m benchmarks.record [linear] [catalog] [suite]`.

The plain way would take half an hour over the whole suite, so it records a fixed sample: every
tenth module, whole, under `float`. It is spared the slower schemes, which opgauge records too.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CASES, OPGAUGE, measure
from opgauge.catalog import suite
from opgauge.package import Package
from opgauge.report.text import table
from tests.support.kernels.linear import SCHEMES

HEADER = ["", "ops", "methods", "seconds", "CPU s", "methods/s", "x plain", "x plain, CPU", "MB"]


def commands(part: str, folder: str, jobs: int, quick: bool) -> dict[str, list[object]]:
    plain = [sys.executable, "-m", "benchmarks.plain_recorder", folder, jobs]
    record = [*OPGAUGE, "record", "--out", folder, "--jobs", jobs]
    if part == "linear":
        selection = ["--ops", "linear", "--schemes", *SCHEMES, "--cases", *CASES]
        return {"plain": plain, "opgauge": [*record, *selection, "--force"]}
    if part == "catalog":
        return {"opgauge": [*record, "--force"], "up to date": record}
    record += ["--suite", "--cases", "suite_*"]
    sample = suite.modules()[9 :: 40 if quick else 10]
    return {"plain": [*plain, *sample], "opgauge": [*record, "--force"], "up to date": record}


def timed(command: list[object]) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak MB of all its processes together."""
    before, cost, after = os.times(), measure(command), os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    return cost.seconds, cpu, cost.total_mb


def rows(part: str, jobs: int, repeats: int, quick: bool) -> Iterator[list[object]]:
    baseline = None
    with tempfile.TemporaryDirectory() as folder:
        for name, command in commands(part, folder, jobs, quick).items():
            runs = [timed(command) for _ in range(1 if name == "plain" else repeats)]
            seconds, cpu, mb = map(statistics.median, zip(*runs, strict=True))
            packages = [Package(path) for path in Path(folder).glob("*.ptn")]
            ops = {(p.provenance or {}).get("op") or p.name.split("_float")[0] for p in packages}
            methods = sum(len(package.methods) for package in packages)
            rates = methods / seconds, methods / cpu
            baseline = rates if name == "plain" else baseline
            gains = ["", ""]
            if baseline and name == "opgauge":
                gains = [
                    f"{ours / theirs:.1f}" for ours, theirs in zip(rates, baseline, strict=True)
                ]
            count = 1 if part == "linear" else len(ops)
            figures = f"{seconds:.2f}", f"{cpu:.2f}", f"{rates[0]:.1f}"
            yield [f"{part}: {name}", count, methods, *figures, *gains, round(mb)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="linear, catalog, suite (default: all three)")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument(
        "--repeats", type=int, default=3, help="of opgauge; the plain way runs once"
    )
    parser.add_argument("--quick", action="store_true", help="one run; two modules the plain way")
    args = parser.parse_args()
    known, repeats = ["linear", "catalog", "suite"], 1 if args.quick else args.repeats
    if unknown := set(args.parts).difference(known):
        parser.error(f"unknown part {min(unknown)!r}")
    found = [r for part in args.parts or known for r in rows(part, args.jobs, repeats, args.quick)]
    print("\n".join(table([HEADER, *found])))


if __name__ == "__main__":
    main()
