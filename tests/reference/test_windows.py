import tracemalloc

import numpy as np
import pytest

from opgauge.diagnosis.cause import causes
from opgauge.diagnosis.clues import Clues
from opgauge.judge.focus import Focus
from opgauge.judge.observation import Observation, calls_of
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.package import Package
from opgauge.reference.interpreter import Reference
from opgauge.reference.window import WHOLE
from tests.support.helpers import linear_package


@pytest.mark.parametrize(
    ("op", "scheme", "name"),
    [
        ("linear", "8da4w_g32", "rank4_bf16"),
        ("conv2d", "int8", "depthwise_f32"),
        ("sdpa", "float", "prefill_grouped_f16"),
        ("layer_norm", "float", "two_axes_f32"),
        ("bmm", "float", "odd_f32"),
    ],
)
@np.errstate(all="ignore")
def test_windows_and_bands_equal_the_whole_under_every_edit(
    recorded, monkeypatch, op, scheme, name
):
    package = Package(*recorded([op], [scheme]))
    noisy = [[np.ones_like(call.outputs[0])] for call in calls_of(package, "golden", name)]
    trial, banded = (Trial(Observation.of(package, name, noisy)) for _ in "ab")
    focus = Focus(trial, Hypothesis(), trial.fit(Hypothesis()))
    clues = Clues(focus)
    monkeypatch.setattr(Clues, "within_reach", lambda *_: True)
    edits = [
        edit for cause in causes().values() for edit in cause.edits(clues) if clues.nodes(edit)
    ]
    assert len(edits) > 40
    assert focus.window.indices
    for hypothesis in [Hypothesis(), *(Hypothesis(edits=(edit,)) for edit in edits)]:
        [whole] = trial.compare(focus.batch, hypothesis, WHOLE, rough=True).comparisons
        [part] = focus.fit(hypothesis, rough=True).comparisons
        expected, said = focus.window.crop(whole.expected).center, str(hypothesis.edits)
        np.testing.assert_allclose(part.expected.center, expected, 1e-9, 1e-12, err_msg=said)
    [whole] = trial.fit(Hypothesis()).comparisons
    monkeypatch.setattr("opgauge.reference.maths._BAND_ELEMENTS", 64)
    [parts] = banded.fit(Hypothesis()).comparisons
    np.testing.assert_allclose(parts.expected.ends, whole.expected.ends, 1e-9, 1e-12)


def test_a_large_weight_is_never_whole_in_float64(tmp_path):
    weight = np.ones((4096, 4096), np.float32)
    method = Package(linear_package(tmp_path / "a.ptn", weight[:1], weight)).method("forward")
    tracemalloc.start()
    [y] = Reference(method)(weight[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (y == 4096).all()
    assert peak < 8 * weight.size
