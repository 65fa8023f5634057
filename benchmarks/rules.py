"""Four pass rules, scored on honest and faulty linear kernels.

    python -m benchmarks.rules [--seeds 20] [--only KERNEL...]

A trial is one kernel in one scheme and dtype. A rule rejects it if it rejects any of its methods.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.processes import ONE_THREAD, WORKER
from opgauge.report.text import table
from opgauge.verdicts import judge_package
from opgauge.verdicts.explaining import UNSURE
from tests.support.kernels.linear import SCHEMES, Array, Kernel
from tests.support.kernels.linear_tables import FAULTS, HONEST, true_causes

RULES = ("bound", "ratio", "assert_close", "nmse")
# torch.testing.assert_close's defaults: |engine - golden| <= 1e-5 + rtol * |golden|.
RTOL = {"f32": 1.3e-6, "f16": 1e-3, "bf16": 1.6e-2}
NMSE_LIMIT = 5e-4  # ggml's for matrix products
FIRST_FRESH_SEED = 1000


@dataclass
class Score:
    kernel: str
    package: str
    dtype: str
    changed: bool = False  # whether a fault moved any output by more than float32 rounding
    rejected: set[str] = field(default_factory=set)  # by which rules
    causes: set[str] = field(default_factory=set)
    untrue: list[str] = field(default_factory=list)  # methods with a wrong cause
    # Those that fit a convention which the kernel lacks, and whose result says that it is unsure.
    unsure: list[str] = field(default_factory=list)
    verdicts: Counter[str] = field(default_factory=Counter)
    explained: int = 0


def outputs_of(package: Package, name: str, kernel: Kernel | None) -> list[list[Array]]:
    """None stands for golden itself."""
    calls = calls_of(package, "golden", name)
    if kernel is None:
        return [list(call.outputs) for call in calls]
    run = kernel.load(package.method(name))
    return [[run(*call.inputs)] for call in calls]


def _flat(outputs: list[list[Array]]) -> Array:
    return np.concatenate([call[0].ravel() for call in outputs]).astype(np.float64)


@np.errstate(all="ignore")
def score(path: Path, kernel_name: str) -> list[Score]:
    package, fault = Package(path), FAULTS.get(kernel_name)
    kernel = fault.kernel if fault else HONEST.get(kernel_name)
    scores = {dtype: Score(kernel_name, package.name, dtype) for dtype in RTOL}
    outcomes = {name: outputs_of(package, name, kernel) for name in package.methods}
    for name, outputs in outcomes.items():
        trial = scores[name.rpartition("_")[2]]
        ours, golden = _flat(outputs), _flat(outputs_of(package, name, None))
        if not (np.abs(ours - golden) <= 1e-5 + RTOL[trial.dtype] * np.abs(golden)).all():
            trial.rejected.add("assert_close")
        if not np.sum((ours - golden) ** 2) <= NMSE_LIMIT * np.sum(golden**2):
            trial.rejected.add("nmse")
        if fault and trial.dtype not in fault.honest_in and not trial.changed:
            trial.changed = _differs(ours, package, name, kernel)
    for rule in ("bound", "ratio"):
        for result in judge_package(kernel_name, package, outcomes, rule):
            trial = scores[result.method.rpartition("_")[2]]
            if result.verdict not in ("pass", "inconclusive"):
                trial.rejected.add(rule)
            if rule == "bound":
                trial.verdicts[result.verdict] += 1
                named = {cause.id for cause in result.causes}
                listed = trial.unsure if UNSURE in result.details else trial.untrue
                if fault and not named <= true_causes(kernel_name, result.method):
                    listed.append(f"{package.name} {result.method} {sorted(named)}")
                elif fault and not fault.causes and result.verdict == "differs":
                    listed.append(f"{package.name} {result.method} only differs")
                trial.causes |= named
                trial.explained += bool(result.causes)
    return list(scores.values())


def _differs(ours: Array, package: Package, name: str, kernel: Kernel) -> bool:
    """From every honest kernel that a faulty one is built on, in any bit."""
    twins = (HONEST[twin] for twin in ("blas", "integer-groups"))
    return not any(np.array_equal(ours, _flat(outputs_of(package, name, t))) for t in twins)


def score_all(folder: Path, kernels: Iterable[str], seed: int) -> list[Score]:
    paths = [r.path for r in opgauge.generate(folder, ops=["linear"], schemes=SCHEMES, seed=seed)]
    tasks = [(path, kernel) for kernel in kernels for path in paths]
    scores = []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for done, some in enumerate(pool.map(score, *zip(*tasks, strict=True)), 1):
            scores += some
            print(f"seed {seed}: {done} of {len(tasks)}", end="\r", file=sys.stderr)
    return scores


def report_faults(scores: Sequence[Score]) -> bool:
    rows, right, wrong = [], Counter(), []
    for name in dict.fromkeys(s.kernel for s in scores):
        everything = [s for s in scores if s.kernel == name]
        trials, expected = [s for s in everything if s.changed], set(FAULTS[name].causes.split())
        named = set().union(*(s.causes for s in everything))
        failed = sum(s.verdicts.total() - s.verdicts["pass"] for s in trials)
        caught = [sum(rule in s.rejected for s in trials) for rule in RULES]
        explained = f"{sum(s.explained for s in trials)}/{failed}"
        rows.append([name, " ".join(sorted(named)) or "-", len(trials), *caught, explained])
        if expected:
            right.update(kernels=1, right_kernels=named >= expected, trials=len(trials))
            right.update(right_trials=sum(bool(s.causes) and not s.untrue for s in trials))
        wrong += [f"{name} on {method}" for s in everything for method in s.untrue]
    totals = [sum(row[column] for row in rows) for column in range(2, 7)]
    header = ["faulty kernel", "causes named", "trials", *RULES, "methods explained"]
    print(
        "\n".join(table([header, *rows, [f"caught, of {len(rows)} kernels", "", *totals, ""]], 2))
    )
    print(
        f"Right cause: {right['right_kernels']} of {right['kernels']} kernels, "
        f"{right['right_trials']} of {right['trials']} trials. Wrong cause: {wrong or 'none'}"
    )
    unsure = [f"{s.kernel} on {method}" for s in scores for method in s.unsure]
    print(f"Said to differ by another convention, with a doubt: {unsure or 'none'}")
    missed = [
        (s.kernel, s.package, s.dtype) for s in scores if s.changed and "bound" not in s.rejected
    ]
    print(f"Missed by the bound rule: {missed or 'none'}\n")
    return not missed and not wrong


def report_honest(scores: Sequence[Score]) -> bool:
    rows = []
    for name in dict.fromkeys(s.kernel for s in scores):
        trials = [s for s in scores if s.kernel == name]
        rows.append([name, len(trials), *(sum(r in s.rejected for s in trials) for r in RULES)])
    totals = [sum(row[column] for row in rows) for column in range(1, 6)]
    print("\n".join(table([["honest kernel", "trials", *RULES], *rows, ["false alarms", *totals]])))
    return not totals[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="for the honest kernels")
    parser.add_argument("--first-seed", type=int, default=FIRST_FRESH_SEED)
    parser.add_argument("--only", nargs="+", default=[*FAULTS, *HONEST, "golden"])
    args = parser.parse_args()
    faulty = [name for name in args.only if name in FAULTS]
    honest = [name for name in args.only if name in (*HONEST, "golden")]
    os.environ.update(WORKER | ONE_THREAD)
    sound = True
    with tempfile.TemporaryDirectory() as folder:
        if faulty:
            sound &= report_faults(score_all(Path(folder), faulty, 0))
        seeds = range(args.first_seed, args.first_seed + args.seeds) if honest else ()
        if scores := [s for seed in seeds for s in score_all(Path(folder), honest, seed)]:
            sound &= report_honest(scores)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
