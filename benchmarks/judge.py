"""Judging stored outputs, beside an earlier release: `python -m benchmarks.judge`.

The release comes from this repository's history, and runs on the same files.
"""

import argparse
import compileall
import io
import json
import os
import statistics
import subprocess
import tarfile
import tempfile
import timeit
from pathlib import Path

import opgauge
from benchmarks.measure import CASES, OPGAUGE, measure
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
    "gain": FAULTS["gain"].kernel,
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


def released(commit: str, folder: Path) -> dict[str, str]:
    """An environment in which `opgauge` is that commit's."""
    archive = subprocess.run(["git", "archive", commit, "src"], check=True, capture_output=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    for source in (folder / "src", Path(opgauge.__file__).parent):  # both start from bytecode
        compileall.compile_dir(source, quiet=1)
    return {**os.environ, "PYTHONPATH": str(folder / "src")}


def row(name: str, folder: Path, repeats: int, earlier: dict, *options: str) -> list[object]:
    report, status = folder / "report.json", 0 if name.startswith("honest") else 1
    command = [*OPGAUGE, "check", folder, "--outputs", folder, "--json", report, *options]
    # In turns, so that a busy moment slows both.
    runs = [[measure(command, status, env) for env in (earlier, None)] for _ in range(repeats)]
    before, now = (min(costs) for costs in zip(*runs, strict=True))
    results = json.loads(report.read_text())["results"]
    passed, named = (sum(map(test, results)) for test in (_passed, _has_a_cause))
    times = (f"{now.seconds:.2f}", f"{before.seconds:.2f}", f"{now.seconds / before.seconds:.2f}")
    return [name, passed, len(results) - passed, named, *times, round(now.largest_mb)]


def _passed(result: dict) -> bool:
    return result["verdict"] == "pass"


def _has_a_cause(result: dict) -> bool:
    return bool(result["causes"])


def assertion_times() -> str:
    import torch

    x, w = torch.randn(64, 256), torch.randn(256, 256)
    y, linear = x @ w.T, torch.nn.functional.linear
    checks = {
        "assert_correct": lambda: opgauge.assert_correct(y, linear, x, w),
        "assert_close": lambda: torch.testing.assert_close(y, linear(x, w)),
    }
    times = {name: timeit.repeat(check, number=1, repeat=31)[1:] for name, check in checks.items()}
    each = (f"{name} {1000 * statistics.median(own):.1f} ms" for name, own in times.items())
    return f"A further call on a 64 x 256 x 256 linear: {', '.join(each)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of which the quickest counts")
    parser.add_argument("--quick", action="store_true", help="one small case, once")
    parser.add_argument("--beside", default="3f72a24", metavar="COMMIT")
    parser.add_argument("--only", nargs="+", default=list(KERNELS), choices=list(KERNELS))
    arguments = parser.parse_args()
    repeats, cases = (1, ["small"]) if arguments.quick else (arguments.repeats, CASES)
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch, "packages"), []
        earlier = released(arguments.beside, Path(scratch))
        opgauge.generate(folder, ops=["linear"], schemes=SCHEMES, cases=cases)
        for name in arguments.only:
            store_outputs(folder, KERNELS[name])
            if name == "honest":
                rows.append(row("honest, ratio rule", folder, repeats, earlier, "--rule", "ratio"))
            rows.append(row(name, folder, 3 * repeats if name == "honest" else repeats, earlier))
    header = ["outputs", "pass", "do not", "with a cause", "seconds", arguments.beside, "ratio"]
    print("\n".join(table([[*header, "MB, largest process"], *rows])))
    print(assertion_times())


if __name__ == "__main__":
    main()
