"""The verdict and causes of every faulty kernel on every method, to compare two versions by.

    python -m benchmarks.verdicts [--only KERNEL...] [--save FILE]

Without `--save`, it prints what has changed since the release whose verdicts are stored beside it.
"""

import argparse
import json
import lzma
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import opgauge
from opgauge.judge.observation import calls_of
from opgauge.package import Package
from opgauge.processes import ONE_THREAD, WORKER
from opgauge.verdicts import judge_package
from tests.support.kernels import graph, language_model_tables, linear_tables
from tests.support.kernels.linear import SCHEMES

RELEASED = Path(__file__).with_name("verdicts-3f72a24.json.xz")


def planted() -> Iterator[tuple[str, object, str]]:
    """The name of each faulty kernel, the kernel, and a package that it is tried on."""
    for name, fault in linear_tables.FAULTS.items():
        yield from ((f"linear/{name}", fault.kernel, f"linear_{scheme}") for scheme in SCHEMES)
    for quirk, _, packages in graph.FAULTS:
        yield from ((f"graph/{quirk}", graph.GraphKernel(quirk), p) for p in packages)
    for name, fault in language_model_tables.FAULTS.items():
        yield from ((f"model/{name}", fault.kernel, package) for package in fault.packages)


def verdicts_of(folder: Path, number: int) -> dict[str, str]:
    """By method, such as "fail tail". The kernels hold lambdas, so a worker gets a number."""
    name, kernel, stem = list(planted())[number]
    package, outcomes = Package(folder / f"{stem}.ptn"), {}
    for method in package.methods:
        run = kernel.load(package.method(method))
        with np.errstate(all="ignore"):
            results = [run(*call.inputs) for call in calls_of(package, "golden", method)]
        outcomes[method] = [y if isinstance(y, list) else [y] for y in results]
    return {
        result.method: " ".join([result.verdict, *(cause.id for cause in result.causes)])
        for result in judge_package(name, package, outcomes)
    }


def print_changes(verdicts: dict[str, dict[str, str]]) -> None:
    released, same = json.loads(lzma.decompress(RELEASED.read_bytes())), 0
    changes: dict[tuple[str, str, str], list[str]] = {}
    for key in filter(released.__contains__, verdicts):
        kernel, package = key.rsplit(" ", 1)
        for method, before in released[key].items():
            now = verdicts[key].get(method, "gone")
            same += now == before
            if now != before:
                changes.setdefault((kernel, before, now), []).append(f"{package}:{method}")
    for (kernel, before, now), methods in changes.items():
        print(f"{kernel}: {len(methods)} from '{before}' to '{now}', such as {methods[0]}")
    kinds = Counter((old.split()[0], new.split()[0]) for (_, old, new) in changes)
    print(f"{same} methods are as they were, and {sum(map(len, changes.values()))} are not")
    print("Lines by verdict:", ", ".join(f"{n} {old} to {new}" for (old, new), n in kinds.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of 'kernel package'")
    parser.add_argument("--save", type=Path)
    parser.add_argument("--packages", type=Path, help="a folder that holds the whole catalog")
    args = parser.parse_args()
    keys = {number: f"{name} {stem}" for number, (name, _, stem) in enumerate(planted())}
    keys = {n: key for n, key in keys.items() if any(part in key for part in args.only)}
    os.environ.update(WORKER | ONE_THREAD)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.packages or Path(scratch)
        if args.packages is None:
            opgauge.generate(folder)
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            found = pool.map(verdicts_of, [folder] * len(keys), keys)
            verdicts = dict(zip(keys.values(), found, strict=True))
    if args.save:
        args.save.write_bytes(lzma.compress(json.dumps(verdicts).encode()))
    else:
        print_changes(verdicts)


if __name__ == "__main__":
    main()
