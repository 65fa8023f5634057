"""No false alarm and no false comfort, on many methods. tests/support/invariants.py has both.

python -m benchmarks.invariants [--methods 100000] [--packages FOLDER...]
"""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from opgauge.package import Package
from opgauge.processes import ONE_THREAD, WORKER
from tests.support.invariants import SPOILED, on_generated, on_recorded


def on_package(seed: int, path: Path) -> tuple[list[str], Counter]:
    """Each method is spoiled in one way, which changes with the seed."""
    package, broken, counts = Package(path), [], Counter()
    for number, name in enumerate(package.methods, seed):
        way = list(SPOILED)[number % len(SPOILED)]
        lines, verdicts = on_recorded(package, name, number, [way])
        broken += lines
        counts += verdicts
    return broken, counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", type=int, default=100_000, help="how many to generate")
    parser.add_argument("--packages", type=Path, nargs="+", default=[], help="recorded ones too")
    parser.add_argument("--allowing", type=float, default=0.1, help="the share with --allow")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    os.environ.update(WORKER | ONE_THREAD)
    paths = [path for folder in args.packages for path in sorted(folder.glob("*.ptn"))]
    seeds, total = range(args.seed, args.seed + args.methods), 0
    generated = partial(on_generated, allowing=args.allowing)
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        for title, outcomes in (
            (f"{len(paths)} packages", pool.map(partial(on_package, args.seed), paths)),
            (f"{len(seeds)} generated methods", pool.map(generated, seeds, chunksize=100)),
        ):
            counts = Counter()
            for done, (broken, verdicts) in enumerate(outcomes, 1):
                counts += verdicts
                total += len(broken)
                for line in broken:
                    print(line, flush=True)
                if done % 1000 == 0:
                    print(done, end="\r", file=sys.stderr)
            print(
                f"{title}:", ", ".join(f"{n} {' '.join(key)}" for key, n in sorted(counts.items()))
            )
    print(f"{total} verdicts break an invariant")
    return int(total > 0)


if __name__ == "__main__":
    sys.exit(main())
