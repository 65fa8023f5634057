"""Faults that are planted in one node, and the tensors that a device would dump."""

import numpy as np
import pytest

from opgauge.report.audit_findings import coverage, folded
from tests.support.models import onnx_models, planted
from tests.support.models.auditing import audit_dump, not_passed
from tests.support.models.onnx_models import F32, every_tensor, feeds, saved

MODELS = {
    "cnn": onnx_models.cnn,
    "integer cnn": onnx_models.integer_cnn,
    "int4": onnx_models.int4_layers,
}
MODEL = onnx_models.transformer()
INPUTS = feeds(MODEL)


def with_faults(**kernels):
    """In several nodes, each of which gets what the earlier ones gave."""
    given = dict(INPUTS)
    for node, kernel in kernels.items():
        given[f"{node}:0"] = (dump := planted.dump_with(MODEL, given, node, kernel))[f"{node}:0"]
    return dump


@pytest.mark.parametrize(
    "fault", planted.IN_SMALL_MODELS, ids=lambda fault: f"{fault.node} {fault.what}"
)
def test_a_fault_is_put_on_its_node_alone_and_named(fault, tmp_path):
    model = MODELS[fault.model]()
    dump = planted.dump_with(model, feeds(model), fault.node, fault.kernel)
    [(node, _, *causes)] = not_passed(audit_dump(saved(model, tmp_path), dump))
    assert node == fault.node
    assert set(causes) & set(fault.causes.split())


def test_the_nodes_between_dumped_tensors_are_one_group(tmp_path):
    dump = with_faults(**{"0/up": lambda y, a, b: a[..., :-1] @ b[:-1]})
    del dump["0/up:0"], dump[MODEL.graph.output[0].name]
    report = audit_dump(saved(MODEL, tmp_path), {**dump, "stray": np.zeros(1)})
    group, last = (result for result in report.results if result.verdict != "pass")
    assert (group.nodes, group.cause_ids, group.causes[0].node) == (
        ("0/up", "0/up/bias"),
        ("tail",),
        "0/up",
    )
    assert (last.verdict, last.message) == ("unsupported", "the dump has no tensor that follows it")
    assert coverage(report.results) == (len(MODEL.graph.node) - 1, [("Add", last.message, 1)])
    assert report.audits[0].notes == ("The model has no tensor called stray.",)


def test_inputs_that_a_dump_lacks_are_never_made_up(tmp_path):
    dump = {name: y for name, y in every_tensor(MODEL, INPUTS).items() if name not in INPUTS}
    path = saved(MODEL, tmp_path)
    assert not_passed(audit_dump(path, dump, methods=["embed", "0/q"])) == [
        ("embed", "unsupported")
    ]
    np.savez(tmp_path / "inputs.npz", **INPUTS)
    assert not_passed(audit_dump(path, dump, methods="embed", inputs=tmp_path / "inputs.npz")) == []


def test_the_effect_is_what_the_fault_does_to_the_outputs_of_a_real_run(tmp_path):
    dump, name = with_faults(**{"0/v": lambda y, *_: y * F32(1.05)}), MODEL.graph.output[0].name
    right = every_tensor(MODEL, INPUTS)[name]
    [result] = audit_dump(saved(MODEL, tmp_path), dump, methods="0/v").results
    assert result.effect == pytest.approx(
        np.linalg.norm(dump[name] - right) / np.linalg.norm(right), 1e-3
    )


def test_findings_are_folded_over_layers_and_ordered_by_their_effect(tmp_path):
    def shifted(y, *_):  # a large error, which the softmax after it takes out again
        return y + F32(5)

    dump = with_faults(
        **{"0/scores": shifted, "1/scores": shifted, "1/down": lambda y, *_: y * F32(1.001)}
    )
    first, second = folded(audit_dump(saved(MODEL, tmp_path), dump).results)
    assert [(r.method, *r.cause_ids) for r in first] == [("1/down", "gain")]
    assert [(r.method, *r.cause_ids) for r in second] == [
        ("0/scores", "offset"),
        ("1/scores", "offset"),
    ]
    assert second[0].effect < 1e-5 < first[0].effect


def test_nan_is_blamed_on_the_node_that_made_it(tmp_path):
    dump = with_faults(**{"0/k": lambda y, *_: planted.zeroed(y, np.s_[:, 3], np.nan)})
    [result] = (r for r in audit_dump(saved(MODEL, tmp_path), dump).results if r.verdict != "pass")
    assert (result.method, result.effect) == ("0/k", np.inf)


def test_shards_share_the_nodes_out(tmp_path):
    path, dump = saved(MODEL, tmp_path), every_tensor(MODEL, INPUTS)
    shards = [audit_dump(path, dump, shard=(number, 2)) for number in (1, 2)]
    assert sorted(r.place for s in shards for r in s.results) == list(
        range(1, len(MODEL.graph.node) + 1)
    )


def test_a_dump_of_rounded_copies_passes_and_a_fault_in_it_does_not(tmp_path):
    b = onnx_models.Builder()
    x = b.input("x", [9, 64], np.float16)
    for n in range(2):
        x = b.MatMul(x, b.normal(64, 64, size=0.2).astype(np.float16), name=f"product{n}")
        x = b.Exp(b.Sub(b.Softmax(x), b.normal(64).astype(np.float16)))
    path, inputs = saved(model := b.model(x), tmp_path), feeds(model)
    report = audit_dump(path, every_tensor(model, inputs))
    assert not_passed(report) == []
    assert "16-bit copies" in report.audits[0].notes[0]
    dump = planted.dump_with(model, inputs, "product1", lambda y, a, b: a[:, :56] @ b[:56])
    assert not_passed(audit_dump(path, dump)) == [("product1", "fail", "tail")]
