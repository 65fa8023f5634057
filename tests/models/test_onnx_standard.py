"""The translations of ONNX's operators, against the test cases that come with the standard."""

import re
import warnings
from collections import Counter

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from opgauge.arithmetics.model import RECORDED
from opgauge.auditing.groups import groups_of
from opgauge.auditing.judging import Case, Judge
from opgauge.models import read_model
from opgauge.models.onnx.operator import translations

LEFT_OUT = re.compile(
    r"""expanded|optional  # the same again; inputs that are no tensors
    |last_window_starts_on_pad|gridsample_bicubic$  # written down with four digits
    |attention.*(fp|bf)16  # NumPy rounds every step of the softmax to 16 bits
    |^test_(sce|nllloss)_.*(d3|weight)  # many, slow, and made of ops that have their own
    |mod_float_edge  # an infinite divisor
    |dilations_large_count_include_pad_is_1_ceil_mode_is_True  # ONNX Runtime differs too""",
    re.VERBOSE,
)


def array_of(given):
    return (
        onnx.numpy_helper.to_array(given)
        if isinstance(given, onnx.TensorProto)
        else np.asarray(given)
    )


def test_each_case_is_within_its_bound_or_is_declined(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if not LEFT_OUT.search(case.name)]
    verdicts, passed, wrong = Counter(), set(), []
    for case in cases:
        given = [x for side in case.data_sets[0] for x in side]
        if any(x is None or isinstance(x, list) for x in given):
            continue
        onnx.save(case.model, path := tmp_path / "case.onnx")
        model = read_model(path)
        tensors = dict(zip([*model.inputs, *model.outputs], map(array_of, given), strict=True))
        for group in groups_of(model, tensors):
            result = Judge(model, "onnx", RECORDED).hear(Case(group, tensors, tensors))
            verdicts[result.verdict] += 1
            passed.update(node.op for node in group.nodes if result.verdict == "pass")
            wrong += [case.name] * (result.verdict not in ("pass", "unsupported"))
    assert wrong == []
    assert verdicts["pass"] > 1150
    assert len(passed) > 170
    # test_onnx_runtime_ops.py has these.
    untested = {op for domain, op in translations() if not domain} - passed
    assert {op for op in untested if onnx.defs.has(op) and "Sequence" not in op} <= {"GlobalLpPool"}
