"""Inputs that are made up, and files of tensors as people save them."""

import numpy as np
import pytest
import safetensors.numpy

import opgauge
from opgauge.auditing.inputs import Inputs
from opgauge.models import read_model
from tests.support.models.auditing import audit_dump
from tests.support.models.onnx_models import Builder, saved


@pytest.fixture
def path(tmp_path):
    b, tokens = Builder(), ["batch", "tokens"]
    ids = b.Reshape(b.input("input_ids", tokens, np.int32), np.array([-1]))
    for name in ("attention_mask", "token_type_ids", "position_ids"):
        b.input(name, tokens, np.int64)
    b.input("pixel_values", ["batch", "channels", "height", "width"])
    b.input("past.0.key", ["batch", 2, "past_tokens", 8])
    b.input("speed", [1])
    return saved(b.model(b.Gather(b.normal(7, 4), ids)), tmp_path)


def chosen(path, file=None):
    return next(Inputs(read_model(path), file).choices())


def test_made_up_inputs_are_plausible(path):
    made = chosen(path)
    assert (made["input_ids"].dtype, made["input_ids"].shape, made["input_ids"].max()) == (
        "int32",
        (1, 16),
        6,
    )
    assert made["attention_mask"].all()
    assert not made["token_type_ids"].any()
    assert made["position_ids"].tolist() == [list(range(16))]
    assert (made["pixel_values"].shape, made["past.0.key"].shape) == ((1, 3, 64, 64), (1, 2, 0, 8))
    assert made["speed"] == 1


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("lists.npz", lambda file, ids: np.savez(file, input_ids=ids.tolist())),
        ("floats.npz", lambda file, ids: np.savez_compressed(file, input_ids=ids.astype(">f8"))),
        ("by columns.npz", lambda file, ids: np.savez(file, input_ids=np.asfortranarray(ids))),
        ("I.SAFETENSORS", lambda file, ids: safetensors.numpy.save_file({"input_ids": ids}, file)),
    ],
)
def test_given_inputs_are_cast_and_size_the_others(path, name, save):
    save(file := path.with_name(name), ids := np.arange(6).reshape(2, 3))
    made = chosen(path, file)
    assert (made["input_ids"].dtype, made["input_ids"].tolist()) == ("int32", ids.tolist())
    assert made["attention_mask"].shape == (2, 3)


@pytest.mark.parametrize(
    ("tensors", "complaint"),
    [
        ({"input_id": [[1]]}, "unknown input 'input_id'; did you mean 'input_ids'"),
        ({"input_ids": [1, 2]}, r"is int32\[2\], but the model takes int32\[batch, tokens\]"),
        ({"input_ids": [[0.5]]}, "its f64 values are not int32"),
        ({"input_ids": np.array([{}])}, "objects or text"),
    ],
)
def test_inputs_that_do_not_fit_are_refused_with_the_cause(path, tensors, complaint):
    np.savez(file := path.with_name("inputs.npz"), **tensors)
    with pytest.raises(opgauge.OpgaugeError, match=f"inputs.npz: .*{complaint}"):
        chosen(path, file)


def test_a_dump_with_other_names_is_refused(path):
    with pytest.raises(opgauge.UsageError, match=r"no name in the dump \('arr_0'\).*'Reshape_0:0'"):
        audit_dump(path, {"arr_0": np.zeros(1)})
