"""The cases that a hunt draws."""

import itertools
import random

import numpy as np
import pytest

from opgauge import UsageError, drafts
from opgauge.hunting.coverage import PairCoverage
from opgauge.hunting.generator import Generator
from opgauge.hunting.selection import domains
from opgauge.hunting.spaces import spaces
from opgauge.hunting.steering import Steering
from tests.support.hunts import in_this_process
from tests.support.strangers import HONEST


def generator(op, scheme="float", dtypes=None, **shape):
    (domain,) = domains(op, scheme, dtypes, shape)
    return Generator(domain, scheme, random.Random(0))


def test_every_op_has_a_space():
    assert set(spaces()) == set(drafts.OPS)


@pytest.mark.parametrize("op", spaces())
def test_honest_kernels_pass_in_every_scheme(op):
    """`benchmarks/hunt.py honest` is the long form."""
    (domain,) = domains(op, None, None, {})
    for scheme, engine in zip(domain.parameters, itertools.cycle(HONEST.values())):
        draw = Generator(domain, scheme, random.Random(op)).draw
        cases = [case for case in (draw() for _ in range(8)) if case.work < 30_000]
        assert cases, scheme
        results = in_this_process(engine).run(cases)
        assert [tried for tried in results if tried.symptom or tried.skipped] == []


def test_pairs_of_bands_are_covered_sooner_than_by_chance():
    rng, weights = random.Random(0), {name: [1] * 6 for name in "abcdefgh"}

    def trials_for_all(choose):
        pairs, count = set(), 0
        while len(pairs) < 28 * 36:
            pairs.update(itertools.combinations(sorted(choose().items()), 2))
            count += 1
        return count

    by_chance = trials_for_all(lambda: {name: rng.randrange(6) for name in weights})
    assert trials_for_all(PairCoverage(weights, rng).choose) < 0.6 * by_chance


def test_sizes_of_every_kind_come_up():
    draw = generator("linear").draw
    cases = [draw() for _ in range(1200)]
    columns = {case["N"] for case in cases}
    assert columns >= {*range(66), 127, 128, 129}
    assert all(max(case[axis] for case in cases) > 2**16 for axis in "BMNK")
    assert any(case["M"] == case["N"] == case["K"] > 1 for case in cases)


def test_a_small_range_is_swept_in_each_dtype():
    draw = generator("linear", "int4wo_g32", M=1, N=(1, 20), K=(1, 64)).draw
    seen = {(c["dtype"], c["M"], c["N"], c["K"]) for c in (draw() for _ in range(170))}
    assert seen == set(itertools.product(["f32", "f16", "bf16"], [1], range(1, 21), [32, 64]))


def test_a_limit_holds_where_other_parameters_depend_on_it():
    draw = generator("conv2d", C=(5, 6), H=(1, 2), W=(300, 2000)).draw
    for case in (draw() for _ in range(60)):
        _, channels, height, width = case.build("case")[0].inputs[0].shape
        assert (channels in (5, 6), height in (1, 2), 300 <= width <= 2000) == (True,) * 3


def test_every_pattern_of_broadcasting_comes_up():
    draw = generator("add", B=1, C=2, M=3, N=4).draw
    shapes = {tuple(x.shape for x in draw().build("case")[0].inputs) for _ in range(500)}
    padded = {tuple((1,) * (3 - len(shape)) + shape[-3:] for shape in pair) for pair in shapes}
    assert len(padded) == 3**3
    assert {((2, 3, 4), (4,)), ((3, 1), (2, 3, 4))} <= shapes


def test_values_reach_the_ends_of_the_dtype():
    draw = generator("tanh", dtypes="f16", M=2, N=8).draw
    x = np.concatenate([draw().build("case")[0].inputs[0].ravel() for _ in range(150)])
    sizes = abs(x[np.isfinite(x) & (x != 0)])
    assert (np.isnan(x).any(), np.isinf(x).any()) == (True, True)
    assert sizes.min() < 2**-20 < 2**14 < sizes.max()


def test_it_steers_away_from_what_the_engine_declines():
    steering, taken = Steering(generator("linear"), random.Random(0)), []
    for _ in range(400):
        case = steering.draw([])
        taken.append(case["K"] % 32 == 0 and case["dtype"] == "f16" and not case["bias"])
        steering.note(case, declined=not taken[-1])
    assert sum(taken[-150:]) > 75  # about 4 would be by chance


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("liner", None, None, {}), "did you mean 'linear'"),
        (("relu", "w8a32", None, {}), "none of these ops"),
        (("linear", None, None, {"n": 4}), "no axis 'n'; these ops have B, M, N, K"),
        (("linear", None, None, {"N": (9, 3)}), "no range"),
        (("linear", None, None, {"N": "3"}), "a size or a pair"),
        (("linear", "int4wo_g32", None, {"K": (1, 31)}), "whole groups"),
        (("linear", None, None, {"N": 10**6, "K": 2**19}), "too large"),
    ],
)
def test_a_selection_without_cases_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        domains(*options)
