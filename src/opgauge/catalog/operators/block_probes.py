"""Cases of linear and embedding for the schemes of weight formats, whose blocks are wide."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Layer, Rng, linear_example, normal, trained_layer
from opgauge.catalog.types import Case, Example
from opgauge.package.codecs import formats_by_scheme
from opgauge.package.dtypes import Array, DType
from opgauge.package.encoding.random_blocks import random_weight

ENCODED = tuple(formats_by_scheme())
# With the other schemes that record only the shortlist.
SHORTLISTED = (*ENCODED, "int4wo_asym_*", "onnx_dynamic")


def with_random_blocks(example: Example, rng: Rng, tiny_rows: bool = False) -> Example:
    """Every code and sub-block scale, and scales of both signs, which no encoder would give."""
    layer: Any = example.model
    shape = tuple(layer.weight.shape)
    layer.plant = partial(random_weight, rng=rng, shape=shape, size=0.25, tiny_rows=tiny_rows)
    return example


def _one_hot(rng: Rng, k: int) -> list[Array]:
    """Each output is one weight. An odd stride reaches each place of each sub-block in turn."""
    return [np.eye(k, dtype=np.float32)[np.arange(96) * 37 % k]]


def _rows(m: int, calls: int, rng: Rng, k: int) -> list[Array]:
    return [normal(rng, m, k) for _ in range(calls)]


def _random_blocks(
    name: str, n: int, k: int, inputs: Callable[[Rng, int], list[Array]], tiny_rows: bool = False
) -> Case:
    def build(rng: Rng, dtype: DType) -> Example:
        layer = Layer(trained_layer(rng, n, k).weight)  # a bias would hide the smallest rows
        return with_random_blocks(linear_example(layer, inputs(rng, k), dtype), rng, tiny_rows)

    return Case(name, build, weight_widths=(k,), layers=("linear",), schemes=ENCODED)


def linear_probes() -> Iterator[Case]:
    yield _random_blocks("random_blocks", 24, 512, partial(_rows, 12, 1))
    yield _random_blocks("one_hot_blocks", 12, 512, _one_hot)
    yield _random_blocks("tiny_scales", 24, 256, partial(_rows, 1, 6), tiny_rows=True)
