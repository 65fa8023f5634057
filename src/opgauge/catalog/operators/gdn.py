"""`native.gated_delta_rule`, the recurrence of a Gated DeltaNet layer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opgauge.catalog.case_data import Rng, normal
from opgauge.catalog.operators.plain import Inputs, dynamic_case, plain_case
from opgauge.catalog.types import Case, Op
from opgauge.package.dtypes import Array

_HEADS = 3


def _inputs(tokens: int, keys: int = 16, values: int = 12, snapshots: int = 1) -> Inputs:
    """Keys and values differ in width, so that a transposed state shows. Each head forgets at a
    rate of its own."""

    def draw(rng: Rng) -> list[Array]:
        gates = 2, tokens, _HEADS
        q, k, v = (normal(rng, *gates, width) for width in (keys, keys, values))
        decay = -rng.random(gates) * np.array([2**-6, 2**-2, 4])
        state = normal(rng, 2, *[snapshots] * (snapshots > 1), _HEADS, values, keys)
        return [q, k / np.float32(keys**0.5), v, decay, rng.random(gates), state]

    return draw


def _rule(*settings: Any) -> Any:
    def function(torch: Any, *inputs: Any) -> Any:
        from opgauge.native_ops import gated_delta_rule

        return gated_delta_rule(*inputs, *settings)

    return function


def cases() -> Iterator[Case]:
    yield plain_case("gdn", "decode", _rule(True), _inputs(1, 64, 48))
    yield plain_case("gdn", "prefill", _rule(True), _inputs(11))
    yield plain_case("gdn", "past_a_chunk", _rule(True), _inputs(67, 8, 5))
    yield plain_case("gdn", "keys_as_given", _rule(False), _inputs(5))
    yield plain_case("gdn", "snapshots", _rule(True, 4), _inputs(2, snapshots=4))
    yield dynamic_case("gdn", _rule(True), lambda tokens: _inputs(tokens, 8, 5))


OPS = [Op("gdn", cases, ("f32",), "the gated delta rule, whose state goes in and comes out")]
