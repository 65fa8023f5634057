"""The bound rule and the ratio rule, scored on kernels for the ops of a language model.

    python -m benchmarks.language_model [--seeds 20] [--only KERNEL...] [--quick]

A trial is one kernel on one package in one dtype. A rule rejects it if it rejects any method.
A fault's trial counts if the fault changes an output of the kernel that it was planted in.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.report.text import table
from opgauge.verdicts import judge_package
from tests.support.kernels.language_model import Array, Kernel
from tests.support.kernels.language_model_tables import (
    FAULTS,
    HONEST,
    LITERALLY_TRUE,
    OPS,
    SCHEMES,
    Planted,
)

DTYPES = ("f32", "f16", "bf16")
FIRST_FRESH_SEED = 1000


def outputs_of(package: Package, kernel: Kernel | None, dtype: str) -> dict[str, list[list[Array]]]:
    """None stands for golden itself."""
    outputs = {}
    for name in filter(lambda name: name.endswith(f"_{dtype}"), package.methods):
        calls, run = calls_of(package, "golden", name), kernel and kernel.load(package.method(name))
        outputs[name] = [[run(*call.inputs)] if run else list(call.outputs) for call in calls]
    return outputs


def trials(folder: Path, planted: Planted, dtypes: Sequence[str]) -> Iterator[tuple[Package, str]]:
    for name in planted.packages:
        package = Package(folder / f"{name}.ptn")
        yield from ((package, dtype) for dtype in dtypes)


def score(package: Package, outputs: dict[str, list[list[Array]]]) -> tuple[Counter[str], set[str]]:
    bound, ratio = (judge_package("kernel", package, outputs, rule) for rule in ("bound", "ratio"))
    failed = [result for result in bound if result.verdict != "pass"]
    counts = Counter(
        trials=1,
        bound=int(bool(failed)),
        ratio=int(any(result.verdict != "pass" for result in ratio)),
        failed=len(failed),
        explained=sum(bool(result.causes) for result in failed),
    )
    return counts, {cause.id for result in failed for cause in result.causes}


def _equal(ours: dict[str, list[list[Array]]], theirs: dict[str, list[list[Array]]]) -> bool:
    """Call by call, since those of a dynamic case differ in shape."""
    calls = (pair for name in ours for pair in zip(ours[name], theirs[name], strict=True))
    return all(np.array_equal(*pair) for pair in calls)


def report_faults(folder: Path, names: Sequence[str], quick: bool) -> bool:
    rows, totals, wrong = [], Counter[str](), []
    for name in names:
        fault, counts, named = FAULTS[name], Counter[str](), set[str]()
        for package, dtype in trials(folder, fault, [fault.dtype] if quick else DTYPES):
            outputs = outputs_of(package, fault.kernel, dtype)
            if not _equal(outputs, outputs_of(package, type(fault.kernel)(), dtype)):
                more, causes = score(package, outputs)
                counts.update(more)
                named |= causes
        totals.update(counts)
        wrong += [name] * (named - {LITERALLY_TRUE.get(name)} != set(fault.causes.split()))
        caught = [counts[key] for key in ("trials", "bound", "ratio")]
        explained = f"{counts['explained']}/{counts['failed']}"
        rows.append([name, " ".join(sorted(named)) or "-", *caught, explained])
    header = ["faulty kernel", "causes named", "trials", "bound", "ratio", "methods explained"]
    caught = [totals[key] for key in ("trials", "bound", "ratio")]
    print(
        "\n".join(table([header, *rows, [f"caught, of {len(rows)} kernels", "", *caught, ""]], 2))
    )
    print(f"Causes other than those planted: {wrong or 'none'}\n")
    return not wrong


def report_honest(folder: Path, names: Sequence[str], seeds: range) -> bool:
    counts = {name: Counter[str]() for name in names}
    for seed in seeds:
        recorded = opgauge.generate(folder, ops=OPS, schemes=SCHEMES, seed=seed, jobs=1)
        golden = Planted(None, tuple(r.path.stem for r in recorded if r.status != "empty"))
        for name in names:
            planted = HONEST.get(name, golden)
            for package, dtype in trials(folder, planted, DTYPES):
                counts[name].update(score(package, outputs_of(package, planted.kernel, dtype))[0])
    rows = [[name, c["trials"], c["bound"], c["ratio"]] for name, c in counts.items()]
    totals = [sum(row[column] for row in rows) for column in (1, 2, 3)]
    header = ["honest kernel", "trials", "bound", "ratio"]
    print("\n".join(table([header, *rows, ["false alarms", *totals]])))
    return not totals[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="for the honest kernels")
    parser.add_argument("--only", nargs="+", default=[*FAULTS, *HONEST, "golden"])
    parser.add_argument("--quick", action="store_true", help="one seed; each fault in one dtype")
    args, sound = parser.parse_args(), True
    seeds = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + (1 if args.quick else args.seeds))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if faulty := [name for name in args.only if name in FAULTS]:
            opgauge.generate(folder, ops=OPS, schemes=SCHEMES, jobs=1)
            sound &= report_faults(folder, faulty, args.quick)
        if honest := [name for name in args.only if name in (*HONEST, "golden")]:
            sound &= report_honest(folder, honest, seeds)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
