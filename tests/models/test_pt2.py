"""Exported PyTorch programs, which are read without torch's loader."""

import pickle
import random
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import torch

import opgauge
from opgauge.auditing.groups import groups_of, translated
from opgauge.models import read_model
from opgauge.models.model import Translation
from tests.support.fuzzing.damage import damaged
from tests.support.fuzzing.models import Pt2
from tests.support.fuzzing.seeds import zipped
from tests.support.models.auditing import not_passed
from tests.support.models.other_formats import export_pt2


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return (path := tmp_path_factory.mktemp("pt2") / "model.pt2"), export_pt2(path)


def outputs_of(path, ids):
    model, tensors = read_model(path), {"ids": ids}
    for group in groups_of(model, model.tappable()):
        tensors |= {n: y.array for n, y in translated(model, group, tensors, Translation()).items()}
    return [tensors[name] for name in model.outputs]


def edited(path, folder, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    (folder / "edited.pt2").write_bytes(zipped(members))
    return folder / "edited.pt2"


def test_the_translation_gives_the_modules_outputs_at_another_length(exported):
    (path, module), ids = exported, np.arange(11)[None]
    for ours, theirs in zip(outputs_of(path, ids), module(torch.tensor(ids)), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_torch_passes_each_node(exported):
    report = opgauge.audit(exported[0], engine="torch")
    assert not_passed(report) == []
    assert {"aten.conv1d", "aten.sin", "aten.chunk", "aten.topk"} < {r.op for r in report.results}
    assert "ids int64[1, 7]" in report.audits[0].notes[0]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled_or_evaluated(exported, tmp_path):
    sprung = tmp_path / "sprung"

    def change(name, content):
        if name.endswith(("model.pt", "weight_0")):
            return pickle.dumps(Trap(sprung))
        content = content.replace(b'"use_pickle": false', b'"use_pickle": true', 1)
        return content.replace(b"Symbol(", f"open('{sprung}', 'w') and Symbol(".encode())

    results = opgauge.audit(edited(exported[0], tmp_path, change), engine="reference").results
    assert not sprung.exists()
    assert any("a pickled weight" in result.message for result in results)


def test_an_op_with_side_effects_is_not_run(exported, tmp_path):
    path = edited(
        exported[0], tmp_path, lambda name, data: data.replace(b"aten.sin.", b"aten.from_file.")
    )
    with pytest.raises(opgauge.Unsupported, match="not a pure tensor op"):
        outputs_of(path, np.arange(5)[None])


def test_every_damaged_graph_is_taken_or_refused(exported, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tests.support.models.other_formats.export_pt2",
        lambda path: path.write_bytes(exported[0].read_bytes()),
    )
    target, rng, taken = Pt2([], tmp_path), random.Random(0), 0
    corpus = list(target.corpus())
    for _ in range(40):
        with suppress(opgauge.OpgaugeError):
            target(damaged(rng.choice(corpus), rng))
            taken += 1
    assert 0 < taken < 40
