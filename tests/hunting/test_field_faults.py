"""Each fault of tests/support/field_faults.py is found, also with another tile size.

To be quick, each hunt is given the scheme and the dtype, and the slowest ones a size too.
`benchmarks/hunt.py field` gives only the op.
"""

import itertools

import numpy as np
import pytest

from opgauge.drafts import draft
from opgauge.hunting.search import Search
from opgauge.hunting.selection import domains
from tests.support.field_faults import FAULTS, Imitation
from tests.support.hunts import in_this_process
from tests.support.strangers import HONEST

INF, ones, array = np.inf, np.ones, np.array


def count(*shape):
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape)


def tokens(*values, heads=1):
    return np.broadcast_to(array(values, float)[:, None], (1, heads, len(values), 1))


# The scheme and the dtype; the operands that expose it; an output's place, its right value and
# the imitation's.
EXPOSED = {
    "cube-is-channels-last": ("float f32", [count(1, 2, 2, 2)] * 2, 0, 204, 190),
    "pointwise-ignores-stride": (
        "float f32",
        [count(1, 1, 3, 3), ones((1, 1, 1, 1)), {"stride": 2}],
        2,
        7,
        3,
    ),
    "depthwise-taps-first": (
        "int8 f32",
        [ones((1, 2, 2)), array([[[1.0, 1]], [[-1, -1]]]), {"groups": 2}],
        0,
        1.992,
        0,
    ),
    "one-row-drops-columns": (
        "int4wo_g32 f32",
        [ones((1, 32)), np.full((33, 32), 7.5)],
        32,
        224,
        0,
    ),
    "half-tile-takes-other-rows": (
        "int8wo bf16",
        [ones((17, 2)), ones((48, 2)) * [1, -1]],
        32,
        0,
        2,
    ),
    "batch-index-wraps": (
        "float f32",
        [count(65537, 1, 1), ones((1, 1)), array([0.5])],
        0,
        1.5,
        65537.5,
    ),
    "long-sum-overruns": (
        "float f32",
        [ones((1, 16, 32767)), ones((1, 32767, 16))],
        0,
        32767,
        32768,
    ),
    "variance-cancels": ("float f32", [count(1, 4) + 39999], 0, -1.342, np.nan),
    "eps-after-scaling": ("float f32", [100 * np.eye(1, 4096), ones(4096)], 0, 64, 62.73),
    "masked-tile-gives-nan": ("float f32", [np.repeat([[-INF, 0]], 1024, 1)], 0, 0, np.nan),
    "scale-in-bf16": (
        "float bf16",
        [tokens(*[1] * 9), tokens(30, 0), tokens(1, -1), array([[-30.0, 0]]), {"scale": 1.0}],
        *(0, 0, 0.027),
    ),
    "mask-for-the-first-head": (
        "float f32",
        [tokens(0, heads=2), tokens(0, 0, heads=2), tokens(1, 3, heads=2), array([[True, False]])],
        *(1, 1, 2),
    ),
    "queries-share-a-causal-limit": (
        "float f16",
        [*[tokens(0, 0, 0, 0)] * 2, tokens(1, 2, 3, 4), {"is_causal": True}],
        0,
        1,
        2.5,
    ),
    "one-row-for-the-first-row": ("float f32", [count(2, 2), array([[50.0, 60]])], 2, 53, 3),
    "alpha-is-left-out": ("float f32", [array([1.0]), array([2.0]), {"alpha": 3}], 0, 7, 3),
    "operands-swap-without-scales": ("int8 f32", [array([0.0, 100]), array([1.0])], 0, 1.19, 99.8),
    "multiplier-cannot-shift-left": (
        "int8 f32",
        [array([[100.0, 255], [0, 0]]), array([[1.0], [255]])],
        *(0, 100, 50),
    ),
    "nan-becomes-one": ("float f32", [array([np.nan, 0])], 0, np.nan, 1),
    "overhang-is-counted": ("float f32", [ones((1, 1, 3, 3)), 2, {"ceil_mode": True}], 3, 1, 0.25),
    "window-leaves-the-dilated-grid": (
        "float f32",
        [count(1, 1, 1, 4), (1, 2), 1, (0, 1), (1, 2)],
        0,
        2,
        1,
    ),
    "zero-point-after-the-clamp": (
        "float f32",
        [array([[200.0]]), ones((1, 1), "f"), array([[-100]])],
        0,
        100,
        27,
    ),
}
SHAPES = {"long-sum-overruns": {"B": 1}, "batch-index-wraps": {"N": 1, "K": 1}}
OTHER_TILES = {
    "one-row-drops-columns": 12,
    "half-tile-takes-other-rows": 8,
    "batch-index-wraps": 32768,
    "masked-tile-gives-nan": 128,
    "queries-share-a-causal-limit": 16,
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_imitation_does_what_its_report_says(name):
    flavour, operands, place, right, wrong = EXPOSED[name]
    attributes = operands[-1] if isinstance(operands[-1], dict) else {}
    operands = operands[:-1] if attributes else operands
    made = draft(FAULTS[name].op, *flavour.split(), *operands, **attributes)
    for engine, value in ((HONEST["pairwise"], right), (Imitation(name), wrong)):
        got = float(engine.load(made.method)(*made.inputs)[0].flat[place])
        assert got == pytest.approx(value, abs=0.02, nan_ok=True)


@pytest.mark.parametrize(("name", "tile"), [*dict.fromkeys(FAULTS).items(), *OTHER_TILES.items()])
def test_a_hunt_finds_the_imitated_fault(name, tile):
    tester = in_this_process(Imitation(name, tile))
    chosen = domains(FAULTS[name].op, *EXPOSED[name][0].split(), SHAPES.get(name, {}))
    batches = itertools.islice(
        itertools.chain.from_iterable(Search(tester, chosen, 0).rounds()), 60
    )
    symptoms = (t.symptom for track, count in batches for t in track.run(tester, count, []))
    assert next(filter(None, symptoms)).kind == "wrong values"
