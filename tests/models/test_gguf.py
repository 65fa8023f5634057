"""The matrices of a `.gguf` file, against the `gguf` library's own decoding."""

import numpy as np

import opgauge
from tests.support.models.auditing import audit_dump, not_passed
from tests.support.models.other_formats import write_gguf

UNKNOWN = ("blk.0.ffn_down.weight", "unsupported")


def test_each_matrix_is_a_layer_with_the_weights_that_the_library_decodes(tmp_path):
    decoded, x = (
        write_gguf(path := tmp_path / "model.gguf"),
        np.float32(np.sin(np.arange(512)).reshape(2, 256)),
    )
    tensors = {f"{name}:output": x @ weight.T for name, weight in decoded.items()}
    tensors |= {"rows_of_256": x, "token_embd.weight:ids": np.array([11, 0])}
    tensors["token_embd.weight:output"] = decoded["token_embd.weight"][[11, 0]]
    report = audit_dump(path, tensors)
    assert not_passed(report) == [UNKNOWN]
    assert [r.op for r in report.results[:2]] == ["embedding Q8_0", "linear Q4_0"]
    assert "1 vector" in report.audits[0].notes[1]


def test_an_engine_gets_the_stored_bytes(tmp_path):
    write_gguf(path := tmp_path / "model.gguf")
    report = opgauge.audit(
        path, engine="tests.support.models.engines:SwapsNibbles", methods="blk.*"
    )
    wrong = [(f"blk.{n}.attn_q.weight", "fail", "nibble-order") for n in (0, 1)]
    assert not_passed(report) == [*wrong, UNKNOWN]
