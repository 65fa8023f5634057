"""What can be known of the light install without making it. `.ci/light` makes it."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_it_is_the_same_project_without_the_heavy_dependencies():
    full, light = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "light")
    )
    heavy = ("torch", "torchao", "wgpu")
    full["dependencies"] = [name for name in full["dependencies"] if not name.startswith(heavy)]
    assert light == {key: full[key] for key in light}
    assert full.keys() - light.keys() == {"readme", "license-files", "optional-dependencies"}


def test_the_example_needs_under_40_lines_of_glue():
    assert len((ROOT / "examples/hunt_c/glue.c").read_text().splitlines()) < 40


def test_the_extra_all_has_every_other():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    (everything,) = extras.pop("all")
    assert set(everything.removeprefix("opgauge[").removesuffix("]").split(",")) == set(extras)
