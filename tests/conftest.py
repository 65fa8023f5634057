import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import opgauge
import opgauge.catalog

ROOT = Path(__file__).parents[1]
# Kept between runs. `make test` records the whole catalog into it first, on every core.
CATALOG = ROOT / "build" / "catalog"


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, which our commands would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection():
    gc.disable()  # importing torch and ExecuTorch makes millions of objects, and no garbage


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(autouse=True)
def seeded_torch():
    """So that a test draws the same weights and inputs on every run, alone or among others."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def recorded():
    """The paths of the packages of some ops under some schemes. Tests must not change them."""

    def record(ops=None, schemes=None):
        CATALOG.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{CATALOG}.lock"):
            recordings = opgauge.generate(CATALOG, ops=ops, schemes=schemes)
        assert [r.error for r in recordings if r.status == "failed"] == []
        return [r.path for r in recordings if r.status != "empty"]

    return record


@pytest.fixture(scope="session")
def packages(recorded, tmp_path_factory):
    """A folder with the float and int4 linear packages, and those of the quantize ops."""
    folder = tmp_path_factory.mktemp("packages")
    ops = [name for name in opgauge.catalog.ops() if name == "linear" or "_per_t" in name]
    for path in recorded(ops, ["float", "int4wo_g32", "int4wo_g128", "8da4w_g32", "8da4w_g128"]):
        (folder / path.name).symlink_to(path)
    return folder


@pytest.fixture
def command(tmp_path):
    """The arguments of `subprocess.run` for the opgauge command, in a folder of the test's own."""

    def build(*arguments, **env):
        return {
            "args": [sys.executable, "-m", "opgauge", *map(str, arguments)],
            "cwd": tmp_path,
            "env": {**os.environ, "PYTHONPATH": str(ROOT), "OPGAUGE_CACHE": "cache", **env},
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }

    return build


@pytest.fixture
def cli(command):
    return lambda *arguments, **env: subprocess.run(**command(*arguments, **env), timeout=300)
