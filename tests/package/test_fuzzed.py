"""The targets of `make fuzz`, briefly: every input loads, or gives opgauge's own error."""

import random
from pathlib import Path

import pytest

from opgauge import OpgaugeError
from opgauge.resources import memory_cap
from tests.support.fuzzing.damage import damaged
from tests.support.fuzzing.seeds import cut_seeds
from tests.support.fuzzing.targets import TARGETS

OPS = ["conv2d", "dequantize_per_token", "gru", "sdpa", "softmax", "embedding", "add"]


@pytest.fixture(scope="module")
def seeds(recorded):
    paths = recorded(OPS, ["float", "int8"])
    return cut_seeds([*paths, Path(__file__).parents[1] / "data/format1_8da4w.ptn"])


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("archive", 300),
        ("graph", 300),
        ("index", 200),
        ("lies", 60),
        ("outputs", 200),
        ("arithmetics", 200),
        ("rules", 100),
    ],
)
def test_every_input_is_taken_or_refused(seeds, tmp_path, name, runs):
    target, rng, refused = TARGETS[name](seeds, tmp_path), random.Random(0), 0
    corpus = list(target.corpus())
    for _ in range(runs):
        data = rng.choice(corpus)
        try:
            with memory_cap(2 << 30):
                target(data + rng.randbytes(5) if name in ("lies", "rules") else damaged(data, rng))
        except OpgaugeError:
            refused += 1
    assert 0 < refused < runs
