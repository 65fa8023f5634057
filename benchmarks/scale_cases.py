"""The cases that `benchmarks.scale` records."""

import numpy as np

from opgauge.catalog import Case, Op
from opgauge.catalog.case_data import linear_example, normal, trained_layer


def _case(name: str, m: int, n: int, k: int) -> Case:
    def build(rng: np.random.Generator, dtype):
        return linear_example(trained_layer(rng, n, k), [normal(rng, m, k)], dtype)

    return Case(name, build)


def _many(count: int) -> Op:
    """`count` cases of three methods each, of which few have the same shapes."""
    cases = [_case(f"c{i}", 1 + i % 16, 240 + i % 37, 512) for i in range(count)]
    return Op("scale", lambda: cases)


ONE, USUAL, TENFOLD = _many(1), _many(40), _many(400)
LAYER_TENTH = Op("scale", lambda: [_case("layer", 8, 410, 14336)])
LAYER = Op("scale", lambda: [_case("layer", 8, 4096, 14336)])
