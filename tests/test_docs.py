import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import opgauge
from docs import tables
from opgauge.catalog import ops
from opgauge.reference.formula import formulas
from tests.support.manual import headings, snippets, text_of

ROOT = Path(__file__).parents[1]


def examples(place):
    return snippets(place, "python")


def test_the_python_examples_run(tmp_path, cli):
    saving = (ROOT / "examples/python_program/save_outputs.py").read_text()
    for source in [*examples("checking.md"), saving, *examples("format.md")]:
        subprocess.run([sys.executable, "-c", source], cwd=tmp_path, check=True)
    assert (
        "Passed: 1 pass, 2 unsupported" in cli("check", "packages", "--outputs", "outputs").stdout
    )


def test_the_example_engine_passes_what_it_accepts(tmp_path, cli, packages):
    (tmp_path / "my_engine.py").write_text(examples("adapters.md")[0])
    done = cli(
        "check", packages, "--engine", "my_engine.py:MyEngine", "--methods", "*small_*,lead*"
    )
    assert done.returncode == 0
    assert re.search(r"Passed: \d\d pass, \d+ unsupported", done.stdout)


def consoles(page):
    """The lines of its console blocks, with `$ ` before those that are typed."""
    return "".join(re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL)).splitlines()


def test_the_tutorial_and_the_readme_show_what_their_commands_print(tmp_path, command):
    shutil.copytree(ROOT / "examples/demo", tmp_path, dirs_exist_ok=True)
    how = command(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    tutorial = consoles(ROOT / "docs/tutorial.md")
    assert tutorial
    for line in tutorial:
        if line.startswith("$ "):
            done = subprocess.run(**how | {"args": line[2:]}, shell=True)
            assert done.returncode in (0, 1), done.stderr
        else:
            assert line in done.stdout.splitlines(), done.stdout + done.stderr
    assert set(consoles(ROOT / "README.md")) <= set(tutorial)


def test_the_example_op_has_a_bound_and_the_example_cause_is_named_in_it(monkeypatch):
    monkeypatch.setitem(formulas(), "mylib.local_response_norm", None)  # to take it out afterwards
    del formulas()["mylib.local_response_norm"]
    monkeypatch.setattr("opgauge.diagnosis.cause._CAUSES", opgauge.causes())
    for source in examples("development.md"):
        exec(source, {})

    @torch.library.custom_op("mylib::local_response_norm", mutates_args=())
    def norm(input: torch.Tensor, size: int, alpha: float, beta: float) -> torch.Tensor:
        return F.local_response_norm(input, size, alpha, beta)

    x = torch.randn(2, 9, 7, generator=torch.Generator().manual_seed(0))
    opgauge.assert_correct(F.local_response_norm(x, 5, 0.5, 0.75), norm, x, 5, 0.5, 0.75)
    unsquared = x / (1 + 0.5 * F.avg_pool1d(x.abs().mT, 5, 1, 2).mT) ** 0.75
    with pytest.raises(AssertionError, match="unsquared"):
        opgauge.assert_correct(unsquared, norm, x, 5, 0.5, 0.75)


def test_the_assertion_says_what_its_page_shows():
    exec(examples("testing.md")[0], given := {})
    x, w = given["x"], given["w"]
    with pytest.raises(AssertionError) as raised:
        opgauge.assert_correct(given["my_kernel"](x[:, :240], w[:, :240]), F.linear, x, w)
    assert "\n".join(str(raised.value).splitlines()[:3]) in text_of("testing.md")


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_generated_tables_are_current(page):
    assert page.read_text() == tables.current(page), "run: make docs"


def test_every_linear_case_is_documented():
    page = "".join(map(text_of, ["catalog.md", "recording.md", "weight-formats.md"]))
    names = {case.name.removesuffix("_m1") for case in ops()["linear"].cases()}
    assert {name for name in names if f"`{name}`" not in page} == set()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text(errors="replace")
            anchors = [name for name, _, _ in headings(text)]
            assert not anchor or anchors.count(anchor) == 1, (page.name, file, anchor)
