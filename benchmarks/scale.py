"""Time and memory at ten times the usual size, beside the usual: `python -m benchmarks.scale`."""

import argparse
import math
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import OPGAUGE, Cost, measure
from opgauge import PackageError
from opgauge.package import (
    Call,
    Constant,
    Graph,
    Method,
    Node,
    Output,
    Package,
    PackageWriter,
    Ref,
    SampleSet,
    TensorSpec,
)
from opgauge.package.tensors import serialize
from opgauge.report.text import table
from tests.support.fuzzing.excess import EXCESSES, read_all

CASES = Path(__file__).with_name("scale_cases.py")
HEADER = ["", "methods", "package, MB", "step", "seconds", "MB, largest process"]
HUGE_METHODS, HUGE_SHAPE = 260, (1024, 4096)  # 16 MiB each, so that one member is over 4 GiB
MEMORY_CAP = 2 * 10**9

Row = list[object]


def row(title: str, path: Path, step: str, cost: Cost) -> Row:
    size = [len(Package(path).methods), round(path.stat().st_size / 1e6)]
    return [title, *size, step, f"{cost.seconds:.1f}", round(cost.largest_mb)]


def store_outputs(package: Package, gain: float) -> None:
    """Golden's, times `gain` in every tenth method. No cause explains that, so all are tried."""
    outputs = {}
    for number, name in enumerate(package.methods):
        [call] = package.sample_set("golden").calls_of(name)
        [key], [y] = call.output_keys, call.outputs
        outputs[key] = y if number % 10 else (y * gain).astype(y.dtype)
    package.path.with_suffix(".safetensors").write_bytes(b"".join(serialize(outputs)))


def record_and_check(folder: Path, *sources: str, dtypes: str = "f32,f16,bf16") -> Iterator[Row]:
    path = folder / "scale_8da4w_g32.ptn"
    for source in sources:
        title = f"{source.lower().replace('_', ', a ')} ({dtypes})"
        selection = ["--from", f"{CASES}:{source}", "--schemes", "8da4w_g32", "--dtypes", dtypes]
        record = [*OPGAUGE, "record", "--out", folder, "--force", *selection]
        yield row(title, path, "record", measure(record))
        check = [*OPGAUGE, "check", path]
        yield row(title, path, "check an engine", measure([*check, "--engine", "reference"]))
        for step, gain in (("judge right outputs", 1), ("judge a tenth wrong", 1.05)):
            store_outputs(Package(path), gain)
            yield row(title, path, step, measure([*check, "--outputs", folder], int(gain != 1)))


def methods(folder: Path) -> Iterator[Row]:
    yield HEADER
    yield from record_and_check(folder, "ONE", "USUAL", "TENFOLD")


def layer(folder: Path) -> Iterator[Row]:
    yield HEADER
    yield from record_and_check(folder, "LAYER_TENTH", "LAYER", dtypes="bf16")
    yield from record_and_check(folder, "LAYER")


def write_linears(path: str, count: int) -> None:
    rng = np.random.default_rng(0)
    weight = rng.standard_normal(HUGE_SHAPE, np.float32)
    node = Node("y", "aten.linear.default", {"input": Ref("x"), "weight": Ref("w")}, (Output("y"),))
    with PackageWriter(path) as writer:
        for name in map("m{}".format, range(count)):
            weight[:, 0] = rng.standard_normal(len(weight))  # so that a wrong offset would show
            x = rng.standard_normal((1, weight.shape[1]), np.float32)
            y = x @ weight.T
            specs = {n: TensorSpec(a.dtype, a.shape) for n, a in {"x": x, "y": y}.items()}
            constants = {"w": Constant(name, TensorSpec(weight.dtype, weight.shape))}
            graph = Graph((node,), ("x",), ("y",), specs)
            writer.add_method(Method(name, graph, constants, data={name: weight}))
            for set_name in ("golden", "precise"):
                writer.add_samples(set_name, SampleSet([[Call(name, [x], [y])]]))


def huge(folder: Path) -> Iterator[Row]:
    if shutil.disk_usage(folder).free < 3 * HUGE_METHODS * 4 * math.prod(HUGE_SHAPE):
        raise SystemExit(f"the package over 4 GiB needs 13 GB free in {folder}")
    yield HEADER
    path = folder / "huge.ptn"
    for title, count in (("a tenth", HUGE_METHODS // 10), ("over 4 GiB", HUGE_METHODS)):
        script = f"from benchmarks.scale import *; write_linears({str(path)!r}, {count})"
        yield row(title, path, "write", measure([sys.executable, "-c", script]))
        yield row(title, path, "inspect", measure([*OPGAUGE, "inspect", path]))
        store_outputs(Package(path), 1)
        yield row(title, path, "judge", measure([*OPGAUGE, "check", path, "--outputs", folder]))
        path.unlink()


def limits(folder: Path) -> Iterator[Row]:
    """The time is that of reading the package, in a process that has imported opgauge."""
    yield ["refused under a 2 GB cap", "seconds", "CPU seconds"]
    path = folder / "excess.ptn"
    for complaint, write in EXCESSES.items():
        write(path)
        script = f"from benchmarks.scale import *; time_refusal({str(path)!r}, {complaint!r})"
        yield [
            complaint,
            *subprocess.check_output([sys.executable, "-c", script], text=True).split(),
        ]
        path.unlink()


def time_refusal(path: str, complaint: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        read_all(Path(path))
    except PackageError as error:
        if complaint not in str(error):
            raise
        print(f"{time.perf_counter() - wall:.2f} {time.process_time() - cpu:.2f}")
    else:
        raise SystemExit(f"accepted, though {complaint}")


def main() -> None:
    parts = {part.__name__: part for part in (methods, layer, huge, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch:
            print("\n".join(table(list(parts[name](Path(scratch))))), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
