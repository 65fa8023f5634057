"""A model is untrusted: a bad one gets one clear error, and quickly."""

import random
import re

import numpy as np
import onnx
import pytest

import opgauge
from opgauge import OpgaugeError, PackageError, UsageError
from opgauge.models import limits, read_model
from opgauge.package.limits import spell
from opgauge.resources import memory_cap
from tests.support.fuzzing.damage import damaged
from tests.support.fuzzing.models import TARGETS
from tests.support.manual import text_of
from tests.support.models import onnx_models, tflite_models
from tests.support.models.auditing import audit_dump, not_passed
from tests.support.models.onnx_models import Builder, every_tensor, feeds, saved
from tests.support.models.other_formats import write_gguf


@pytest.mark.parametrize(
    ("name", "runs"), [("onnx", 60), ("tflite", 60), ("gguf", 40), ("tensors", 60)]
)
def test_every_input_is_taken_or_refused(tmp_path, name, runs):
    target, rng, refused = TARGETS[name]([], tmp_path), random.Random(0), 0
    corpus = list(target.corpus())
    for _ in range(runs):
        try:
            with memory_cap(3 << 30):
                target(damaged(rng.choice(corpus), rng))
        except OpgaugeError:
            refused += 1
    assert 0 < refused < runs


@pytest.mark.parametrize("suffix", [".onnx", ".tflite", ".pt2", ".GGUF"])
@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", ""),
        (b"<html>Not found</html>", ""),
        (b"version https://git-lfs.github.com", "git lfs pull"),
    ],
)
def test_what_is_no_model_is_refused_by_name(tmp_path, suffix, content, complaint):
    (path := tmp_path / f"model{suffix}").write_bytes(content)
    with pytest.raises(PackageError, match=f"^{re.escape(str(path))}: .*{complaint}"):
        read_model(path)


def test_another_kind_of_file_is_told_what_is_accepted(tmp_path):
    with pytest.raises(UsageError, match=r"as \.onnx, \.tflite, \.pt2 or \.gguf"):
        opgauge.audit(tmp_path / "model.pt", engine="torch")


def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch):
    write_gguf(tmp_path / "model.gguf")
    monkeypatch.setattr(limits, "NODES", 3)
    monkeypatch.setattr(limits, "GGUF_VALUES", 20)
    for path in (
        saved(onnx_models.cnn(), tmp_path),
        tflite_models.int8_cnn().saved(tmp_path),
        tmp_path / "model.gguf",
    ):
        with pytest.raises(PackageError, match="over the limit of"):
            read_model(path)


def test_the_limits_are_documented():
    page = text_of("audit.md")
    for name, limit in vars(limits).items():
        if name.isupper():
            assert (spell(limit) if name.endswith("BYTES") else f"{limit:,}") in page, name


def test_a_node_that_asks_for_too_much_is_not_judged(tmp_path):
    b = Builder()
    x, endless = b.input("x", [1]), onnx.helper.make_graph([], "body", [], [])
    endless.input.extend(map(onnx.helper.make_empty_tensor_value_info, ("turn", "going")))
    endless.output.append(endless.input[1])
    ends = (
        b.Expand(x, np.array([2**20, 2**20]), name="vast"),
        b.Loop(None, None, body=endless, name="endless"),
    )
    report = audit_dump(
        saved(b.model(*ends), tmp_path), dict.fromkeys((x, *ends), np.ones(1, np.float32))
    )
    assert not_passed(report) == [("vast", "unsupported"), ("endless", "unsupported")]
    assert all("more than" in result.message for result in report.results)


@pytest.fixture
def external(tmp_path):
    (folder := tmp_path / "model").mkdir()
    model = onnx_models.cnn()
    tensors = every_tensor(model, feeds(model))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    return folder / "model.onnx", tensors


def test_external_data_is_read_also_through_the_links_of_a_download_cache(external, tmp_path):
    (path, tensors), snapshot = external, tmp_path / "snapshot"
    snapshot.mkdir()
    for name in ("model.onnx", "weights"):
        (snapshot / name).symlink_to(path.with_name(name))
    assert not_passed(audit_dump(snapshot / "model.onnx", tensors)) == []
    assert not_passed(opgauge.audit(path, engine="onnxruntime")) == []


def test_external_data_must_be_whole_and_in_the_models_folder(external, tmp_path):
    weights = external[0].with_name("weights")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(PackageError, match="weights is cut short"):
        read_model(external[0])
    weights.rename(tmp_path / "elsewhere")
    with pytest.raises(PackageError, match="in weights, which is not beside it"):
        read_model(external[0])
    weights.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(PackageError, match="outside the model's folder"):
        read_model(external[0])


def test_nodes_may_be_out_of_order_and_without_names_but_form_no_cycle(tmp_path):
    model = onnx_models.cnn()
    tensors, nodes = every_tensor(model, feeds(model)), list(model.graph.node)
    for node in nodes[:2]:
        node.name = ""
    nodes[3].name = nodes[2].name
    model.graph.ClearField("node")
    model.graph.node.extend(nodes[::-1])
    results = audit_dump(saved(model, tmp_path), tensors).results
    assert [result.method for result in results[:4]] == ["stem:0", "Relu_1:0", "pool#2", "pool"]
    model.graph.node[-1].input[0] = "head:0"
    with pytest.raises(PackageError, match="before it is computed"):
        read_model(saved(model, tmp_path))
