import re
import shlex
import shutil

from opgauge.package import Package
from tests.support.manual import DOCS, snippets

PLACE = "recording.md#your-own-ops-schemes-and-models"


def test_the_examples_run(tmp_path, cli):
    (tmp_path / "mine.py").write_text("\n".join(snippets(PLACE, "python")))
    shutil.copytree(DOCS.parent / "examples/extending", tmp_path / "examples/extending")
    cases, scheme, model = (cli(*shlex.split(command)[1:]) for command in snippets(PLACE, "sh"))
    assert [done.returncode for done in (cases, scheme, model)] == [0, 0, 0]
    assert snippets(PLACE, "text")[0] in cases.stdout
    packages = {path.stem: Package(path) for path in tmp_path.glob("packages/*.ptn")}
    assert packages.keys() == {"swiglu_float", "linear_float", "linear_fp8w"}
    assert packages["swiglu_float"].methods == ("k8_f32", "k8_f16", "k33_f32", "k33_f16")
    assert re.search(r"^linear2 +Linear +[\d.]+ +[\d.]+/[\d.]+$", model.stdout, re.MULTILINE)
    assert "reference ran 4 of the 4 layers of block, and gets none wrong" in model.stdout
