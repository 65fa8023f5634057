"""Where an op's meaning leaves NaN open, each defensible answer passes, and no other."""

import numpy as np
import pytest

from opgauge.drafts import draft
from opgauge.drafts.runner import blank_call
from opgauge.judge.choices import settle
from opgauge.judge.observation import Observation
from opgauge.judge.trial import Hypothesis, Trial

NAN, INF = np.nan, np.inf
# The op, its input and attributes, the answers that are right, and some that are not.
CASES = [
    ("relu", [NAN, 2], (), [[NAN, 2], [0, 2]], [[1, 2], [0, NAN]]),
    ("relu6", [NAN, 7], (), [[NAN, 6], [0, 6]], [[1, 6], [0, NAN]]),
    (
        "amax",
        [[1, NAN, 3], [NAN] * 3],
        ([1],),
        [[NAN, NAN], [3, NAN], [3, -INF]],
        [[1, NAN], [3, 0]],
    ),
    ("max_pool2d", [[[1, NAN], [3, 2]]], (2,), [[[[NAN]]], [[[3]]]], [[[[2]]]]),
    (
        "softmax",
        [[-INF] * 2, [0, -INF]],
        (),
        [[[x, x], [1, 0]] for x in (NAN, 0)],
        [[[0.5] * 2, [1, 0]]],
    ),
    ("silu", [-INF, 0], (), [[NAN, 0], [0, 0]], [[1, 0]]),
    ("gelu", [-INF, 0], (), [[NAN, 0], [0, 0]], [[1, 0]]),
    ("sigmoid", [NAN, 0], (), [[NAN, 0.5]], [[1, 0.5], [0, 0.5]]),
]


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("op", "x", "attributes", "right", "wrong"), CASES, ids=[c[0] for c in CASES]
)
def test_only_the_defensible_answers_pass(op, x, attributes, right, wrong, dtype):
    made = draft(op, "float", dtype, np.array(x), *attributes)
    call = blank_call(made)

    def passes(y):
        outputs = [[np.array(y, call.outputs[0].dtype)]]
        observation = Observation(made.method, [call], outputs, [call.outputs], None)
        with np.errstate(all="ignore"):
            return settle(Trial(observation), Hypothesis())[1].holds

    assert [passes(y) for y in right + wrong] == [True] * len(right) + [False] * len(wrong)
