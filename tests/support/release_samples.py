"""Records the samples that a release leaves for later versions to read.

    python -m tests.support.release_samples tests/data/release-VERSION

They are a small package under each scheme, and `export.zip`: an export of one of them, with the
outputs that a correct device would send back.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import opgauge
from opgauge.catalog import schemes
from opgauge.package import Package

EXPORTED = "linear_int4wo_g32"
# One dtype for each scheme keeps the samples small. The schemes not named here get f32.
_DTYPES = {"int4wo_g32": "f16", "int4wo_g128": "bf16", "8da4w_g32": "bf16", "8da4w_g128": "f16"}


def record(folder: Path) -> None:
    for dtype in ("f32", "f16", "bf16"):
        names = [name for name in schemes() if _DTYPES.get(name, "f32") == dtype]
        opgauge.generate(folder, ops=["linear"], schemes=names, dtypes=[dtype], cases=["small"])


def export_with_outputs(package: Package, folder: Path) -> None:
    [export] = opgauge.export(package.path, folder / "inputs", format="raw")
    [method] = package.methods
    requests = json.loads((export / "manifest.json").read_text())["calls"]
    (folder / "outputs").mkdir()
    for request, call in zip(requests, package.sample_set("golden").calls_of(method), strict=True):
        call.outputs[0].tofile(folder / "outputs" / request["outputs"][0]["file"])


if __name__ == "__main__":
    out = Path(sys.argv[1])
    record(out)
    with tempfile.TemporaryDirectory() as scratch:
        export_with_outputs(Package(out / f"{EXPORTED}.ptn"), Path(scratch))
        shutil.make_archive(str(out / "export"), "zip", scratch)
