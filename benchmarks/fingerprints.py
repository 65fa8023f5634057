"""Fingerprints of simulated accelerators with random parameters, and of engines with faults.

    python -m benchmarks.fingerprints [--seeds 200] [--only accelerators|faults] [--packages DIR]

It exits with 1 if a method of an accelerator fails under that accelerator's fingerprint, or if a
fingerprint lets a fault pass.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import opgauge
from opgauge.arithmetics.files import ALLOWABLE
from opgauge.arithmetics.model import RECORDED
from opgauge.fingerprinting import select
from opgauge.package import Package
from opgauge.processes import ONE_THREAD
from opgauge.report.text import some_of
from tests.support.simulated import draw, faulty
from tests.support.simulated.oracle import fingerprint_of, outputs_of, outside, phrases
from tests.support.strangers import FAULTS, HELD_OUT

PLAIN_LINEAR = ("linear", "float", "f32")
OTHER_OPS = ("conv1d", "conv2d", "bmm", "embedding", "exp", "log", "tanh", "sigmoid", "rsqrt")
# What an arithmetic can state, beside the causes that it may allow.
PRECISION = {*ALLOWABLE, "truncates", "inexact-function", "int16-saturation", "f16-overflow"}


def package_of(folder: Path, subject: tuple[str, str, str]) -> Package:
    return Package(folder / f"{subject[0]}_{subject[1]}.ptn")


def accelerator(seed: int, folder: Path) -> Counter[str]:
    """A third each are probed in an f32 linear, in any linear, and in another op."""
    subjects = [[PLAIN_LINEAR], select(["linear"], None, None), select(OTHER_OPS, None, None)]
    subject, engine = random.Random(seed).choice(subjects[seed % 3]), draw(seed)
    found, package = fingerprint_of("draw", subject, seed=seed), package_of(folder, subject)
    outputs = outputs_of(engine, package, subject[2])
    failing = outside(package, outputs, found.arithmetic)
    units = [engine.unit, *([engine.switch.unit] if engine.switch else [])]
    wanted = [words for unit in units for words in phrases(unit) if subject == PLAIN_LINEAR]
    unsaid = [words for words in wanted if not any(words in f.words for f in found.rows)]
    if failing or unsaid:
        print(f"seed {seed}, {' '.join(subject)}: fails {some_of(failing)}; lacks {unsaid}")
    return Counter(
        {
            "accelerators": 1,
            "of them with a failing method": bool(failing),
            "of them with a doubt": bool(found.doubts),
            "methods": len(outputs),
            "failing with nothing declared": len(outside(package, outputs, RECORDED)),
            "failing under the fingerprint": len(failing),
            "parameters of f32 linears": len(wanted),
            "of them found": len(wanted) - len(unsaid),
        }
    )


def fault(name: str, seed: int | None, folder: Path) -> Counter[str]:
    """On an accelerator, if there is a seed. It counts if it shows under the right arithmetic."""
    planted = (FAULTS | HELD_OUT)[name]
    fitting = [s for s in select(None, None, None) if planted.fits(f"{s.op}_{s.scheme}")]
    fitting = [s for s in fitting if seed is None or s.op in ("linear", *OTHER_OPS)]
    if not fitting:
        return Counter()
    subject = random.Random(f"{name} {seed}").choice(fitting)
    package, engine = (
        package_of(folder, subject),
        faulty(name) if seed is None else draw(seed, name),
    )
    right = RECORDED if seed is None else fingerprint_of("draw", subject, seed=seed).arithmetic
    outputs = outputs_of(engine, package, subject.dtype)
    if not (shown := outside(package, outputs, right)):
        return Counter()
    options = {"fault": name} if seed is None else {"fault": name, "seed": seed}
    own = fingerprint_of("faulty" if seed is None else "draw", subject, **options)
    still = outside(package, {method: outputs[method] for method in shown}, own.arithmetic)
    if len(still) < len(shown):
        rules = " | ".join(map(str, own.arithmetic.rules))
        print(f"{name}, seed {seed}: {len(still)} of {len(shown)} methods still fail under {rules}")
    return Counter(
        {
            "faulty engines": 1,
            "of them passing under their fingerprint": not still,
            "methods that show a fault": len(shown),
            "of them still failing": len(still),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="how many accelerators")
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--every", type=int, default=1, help="take only each so-manyth fault")
    parser.add_argument("--only", choices=["accelerators", "faults"])
    parser.add_argument("--packages", type=Path, help="a folder that holds the whole catalog")
    args, total = parser.parse_args(), Counter[str]()
    os.environ.update(ONE_THREAD)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder, start = args.packages or Path(scratch), time.monotonic()
        if args.packages is None:
            opgauge.generate(folder)
        for seed in range(args.first, args.first + args.seeds) if args.only != "faults" else ():
            total.update(accelerator(seed, folder))
        names = [n for n, f in (FAULTS | HELD_OUT).items() if PRECISION.isdisjoint(f.causes)]
        names = names[:: args.every]
        for number, name in enumerate(names, args.first) if args.only != "accelerators" else ():
            total.update(fault(name, number if number % 2 else None, folder))
    print(*(f"{count:6} {what}" for what, count in total.items()), sep="\n")
    print(f"{time.monotonic() - start:6.0f} seconds")
    wrong = ("failing under the fingerprint", "of them passing under their fingerprint")
    sys.exit(any(total[what] for what in wrong))


if __name__ == "__main__":
    main()
