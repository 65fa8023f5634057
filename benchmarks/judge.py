"""Judging stored outputs, beside the ratio rule: `python -m benchmarks.judge`."""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import opgauge
from benchmarks.measure import CASES, OPGAUGE, measure, median
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.package.tensors import serialize
from opgauge.report.text import table
from tests.support.kernels.linear import SCHEMES, Kernel
from tests.support.kernels.linear_tables import FAULTS, HONEST

KERNELS = {
    "honest": HONEST["blas"],
    "one cause": FAULTS["last-of-k"].kernel,
    "two causes": Kernel(
        total=FAULTS["last-of-k"].kernel.total, operand=FAULTS["tf32-operands"].kernel.operand
    ),
    "unexplained": FAULTS["gain"].kernel,
    "unknown quantizer": Kernel(scale_of=lambda span: span / 256, always_quantize=True),
    "noise": FAULTS["loud-noise"].kernel,
}


def store_outputs(packages: Path, kernel: Kernel) -> None:
    for package in map(Package, packages.glob("*.ptn")):
        outputs = {}
        for name in package.methods:
            run = kernel.load(package.method(name))
            outputs |= {c.output_keys[0]: run(*c.inputs) for c in calls_of(package, "golden", name)}
        (packages / f"{package.name}.safetensors").write_bytes(b"".join(serialize(outputs)))


def row(name: str, folder: Path, repeats: int, *options: str) -> list[object]:
    report = folder / "report.json"
    command = [*OPGAUGE, "check", folder, "--outputs", folder, "--json", report, *options]
    cost = median(lambda: measure(command, 0 if name.startswith("honest") else 1), repeats)
    results = json.loads(report.read_text())["results"]
    counts = Counter(r["verdict"] == "pass" for r in results)
    named = sum(bool(r["causes"]) for r in results)
    return [name, counts[True], counts[False], named, f"{cost.seconds:.1f}", round(cost.largest_mb)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="one small case, once")
    arguments = parser.parse_args()
    repeats, cases = (1, ["small"]) if arguments.quick else (arguments.repeats, CASES)
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), []
        opgauge.generate(folder, ops=["linear"], schemes=SCHEMES, cases=cases)
        for name, kernel in KERNELS.items():
            store_outputs(folder, kernel)
            if name == "honest":
                rows.append(row("honest, ratio rule", folder, repeats, "--rule", "ratio"))
            if name == "honest" and not arguments.quick:
                rows.append(row("honest, largest only", folder, repeats, "--methods", "decode_*"))
            rows.append(row(name, folder, repeats))
        if not arguments.quick:
            opgauge.generate(folder, ops=["linear"], schemes=SCHEMES)
            store_outputs(folder, KERNELS["honest"])
            rows.append(row("honest, every case", folder, repeats))
    header = ["outputs", "pass", "do not", "with a cause", "seconds", "MB, largest process"]
    print("\n".join(table([header, *rows])))


if __name__ == "__main__":
    main()
