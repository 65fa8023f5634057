"""A mixture of experts, in plain ops: a token's experts are gathered, and multiplied at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, normal, trained_kernel, trained_layer
from opgauge.catalog.types import Case, Example, Op
from opgauge.package.dtypes import DType

_WIDTH, _HIDDEN = 40, 24


def _case(name: str, experts: int, chosen: int, tokens: int, routed: bool = False) -> Case:
    """Unless the model has a router, the experts of each token and their shares are inputs."""

    def build(rng: Rng, dtype: DType) -> Example:
        from opgauge.catalog.modules import Experts, parameter

        shapes = (experts, 2 * _HIDDEN, _WIDTH), (experts, _WIDTH, _HIDDEN)
        weights = [4 * trained_kernel(rng, *shape).weight for shape in shapes]
        router = [2 * trained_layer(rng, experts, _WIDTH).weight] if routed else []
        model = Experts(chosen, *(parameter(weight, dtype) for weight in (*weights, *router)))
        inputs: list[Any] = [normal(rng, tokens, _WIDTH).astype(dtype)]
        if not routed:
            ids = rng.permuted(np.tile(np.arange(experts), (tokens, 1)), axis=1)[:, :chosen]
            inputs += [np.ascontiguousarray(ids), rng.dirichlet([2] * chosen, tokens).astype(dtype)]
        return Example(model, [inputs])

    return Case(name, build, layers=("moe",), schemes=("float",))


def cases() -> Iterator[Case]:
    yield _case("decode", experts=7, chosen=3, tokens=1)
    yield _case("prefill", experts=5, chosen=2, tokens=13)
    yield _case("one_expert_each", experts=3, chosen=1, tokens=9)
    yield _case("with_its_router", experts=6, chosen=2, tokens=11, routed=True)


OPS = [Op("moe", cases, ("f32",), "each token through some gated experts, and their weighted sum")]
