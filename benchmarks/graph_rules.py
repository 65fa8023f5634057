"""Scores the judge on convolutions, elementwise ops and static int8."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.verdicts import judge_package
from tests.support.kernels.graph import FAULTS, HONEST, OPS, GraphKernel


def record(folder, seed):
    made = opgauge.generate(folder, ops=[*OPS, "linear"], schemes=["int8", "w8a32"], seed=seed)
    made += opgauge.generate(folder, ops=OPS, schemes=["float"], seed=seed)
    return {r.path.stem: r.path for r in made if r.methods}


def judged(path, quirks, rule="bound"):
    """`quirks` of None stand for golden itself."""
    package, outcomes = Package(path), {}
    for name in package.methods:
        calls, run = (
            calls_of(package, "golden", name),
            GraphKernel(*quirks or ()).load(package.method(name)),
        )
        outcomes[name] = [call.outputs if quirks is None else run(*call.inputs) for call in calls]
    return judge_package("kernel", package, outcomes, rule)


def score_faults(paths):
    score = Counter()
    for quirk, cause, packages in FAULTS:
        for name in packages:
            results = judged(paths[name], [quirk])
            named = {finding.id for result in results for finding in result.causes}
            outcome = {
                "planted": True,
                "caught by the bound rule": any(r.verdict != "pass" for r in results),
                "caught by the ratio rule": any(
                    r.verdict != "pass" for r in judged(paths[name], [quirk], "ratio")
                ),
                "rightly named": named == {cause} - {None},
                "wrongly named": bool(named - {cause}),
            }
            score.update({key: int(value) for key, value in outcome.items()})
            if not (outcome["caught by the bound rule"] and outcome["rightly named"]):
                print(f"  {quirk} on {name}: named {sorted(named)}", flush=True)
    print("faults:", ", ".join(f"{count} {key}" for key, count in score.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="fresh seeds for the honest kernels")
    runs = alarms = 0
    for seed in range(parser.parse_args().seeds + 1):
        with tempfile.TemporaryDirectory() as folder:
            paths = record(Path(folder), seed)
            if seed == 0:
                score_faults(paths)
            for path, quirks in ((p, q) for p in paths.values() for q in (None, *HONEST)):
                for result in judged(path, quirks):
                    runs, alarms = runs + 1, alarms + (result.verdict != "pass")
                    if result.verdict != "pass":
                        print(f"  seed {seed}, {quirks}: {path.stem} {result.method}", flush=True)
    print(f"honest kernels and golden: {alarms} false alarms in {runs} methods")


if __name__ == "__main__":
    main()
