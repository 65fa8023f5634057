"""opgauge_weights.h, in the example that runs every weight format with it."""

import subprocess

import numpy as np
import pytest

import opgauge
from opgauge.drafts import draft
from opgauge.drafts.runner import blank_call
from opgauge.exporting import include_dir
from opgauge.exporting.c_formats import with_tables
from opgauge.package.codecs import formats
from opgauge.package.encoding.random_blocks import random_weight
from tests.support.devices import EXAMPLE, SANITIZERS, compile_c, manifest_of, read_back, save
from tests.support.unpacking.decoders import unpacked


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("c") / "weights", EXAMPLE / "weights.c", *SANITIZERS)


def test_its_tables_are_those_of_the_codecs():
    header = (include_dir() / "opgauge_weights.h").read_text()
    assert header == with_tables(header), "run `make docs`"


def test_it_decodes_every_format_as_the_format_says(program, tmp_path):
    rng, made = np.random.default_rng(0), []
    for number, form in enumerate(formats().values()):
        weight = random_weight(form, rng, (130, 163 if form.partial_blocks else 512), 1, True)
        rows = np.array([0, 3, 129])
        made.append(
            draft("embedding", form.scheme, form.dtypes[0], rows, weight, name=f"m{number}")
        )
    path = save(tmp_path / "p.ptn", [d.method for d in made], [[blank_call(d)] for d in made])
    (folder,) = opgauge.export(path, tmp_path, format="raw")
    (out := tmp_path / "out").mkdir()
    subprocess.run([program, folder, out], check=True)
    found = read_back(path, out)
    for d in made:
        ((ours,),) = found[d.method.name]
        expected = unpacked(d.method, "p_weight").values()[d.inputs[0]].astype(ours.dtype)
        assert np.array_equal(ours, expected), d.scheme


def test_the_manifest_says_where_the_planes_are(recorded, tmp_path):
    (folder,) = opgauge.export(recorded(["linear"], ["nf4"]), tmp_path, methods="small_f32")
    (weight, _) = manifest_of(folder)["methods"][0]["constants"]
    assert weight["packed"] == {
        "codec": "opgauge:nf4",
        "shape": [16, 128],
        "planes": [
            {"fields": ["codes"], "offset": 0, "shape": [16, 2, 32]},
            {"fields": ["scale"], "offset": 1024, "shape": [16, 2, 4]},
        ],
    }


def test_a_linear_passes_on_it_under_the_hostile_harness(program, recorded):
    packages = recorded(["linear"], ["gguf_q6_k", "int4_partial_g32"])
    command = f"{program} {{inputs}} {{outputs}}"
    report = opgauge.check(packages, command=command, methods="tiny_scales_f32", hostile=True)
    assert [result.verdict for result in report.results] == ["pass", "pass"]
