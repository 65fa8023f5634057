"""Fuzz each reader for a while. An input that breaks one is saved, and ends the run."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

# The judge's arithmetic is left out: following it would only make each run slower.
_FOLLOWED = [
    "opgauge.arithmetics",
    "opgauge.auditing",
    "opgauge.models",
    "opgauge.package",
    "opgauge.exporting",
    "opgauge.reference",
    "tomllib",
    "zipfile",
    "tests.support.fuzzing",
]
_SECONDS_AN_INPUT, _MEGABYTES = 20, 2048


def fuzz(name: str, packages: Path, work: Path, options: list[str]) -> None:
    """Never returns: libFuzzer ends the process."""
    for module in [loaded for loaded in sys.modules if loaded.startswith(("zipfile", "tomllib"))]:
        del sys.modules[module]  # to import it again, with its coverage
    with atheris.instrument_imports(include=_FOLLOWED):
        from opgauge.errors import OpgaugeError
        from tests.support.fuzzing import models
        from tests.support.fuzzing.seeds import cut_seeds
        from tests.support.fuzzing.targets import TARGETS

    target = (TARGETS | models.TARGETS)[name](cut_seeds(packages.glob("*.ptn")), work)
    corpus = work / "corpus"
    corpus.mkdir()
    for number, data in enumerate(target.corpus()):
        target(data)
        (corpus / str(number)).write_bytes(data)

    def run(data: bytes) -> None:
        with contextlib.suppress(OpgaugeError):
            target(data)

    atheris.Setup([sys.argv[0], *options], run)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    names = ["archive", "graph", "index", "lies", "outputs", "arithmetics", "rules"]
    names += ["onnx", "tflite", "pt2", "gguf", "tensors"]
    parser.add_argument("--targets", nargs="+", choices=names, default=names)
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument("--packages", type=Path, help="to cut seeds from (default: record them)")
    parser.add_argument("--replay", type=Path, help="run one saved input, with the same packages")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        [name] = arguments.targets
        options = [
            f"-max_total_time={arguments.seconds}",
            f"-timeout={_SECONDS_AN_INPUT}",
            f"-rss_limit_mb={_MEGABYTES}",
            f"-artifact_prefix={arguments.out / name}-",
            "-verbosity=0",
            "-print_final_stats=1",
            str(arguments.replay or arguments.work / "corpus"),
        ]
        return fuzz(name, arguments.packages, arguments.work, options)

    import opgauge

    packages = arguments.packages or Path("build/catalog")
    if arguments.packages is None:
        opgauge.generate(packages)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.targets:
        print(f"Fuzzing {name}", flush=True)
        with tempfile.TemporaryDirectory() as work:
            own = ["--targets", name, "--packages", str(packages), "--work", work]
            if status := subprocess.call([sys.executable, "-m", "fuzz", *sys.argv[1:], *own]):
                sys.exit(status)
    return None


if __name__ == "__main__":
    main()
