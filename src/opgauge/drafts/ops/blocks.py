"""Whole blocks of a language model: the gated delta rule, and a mixture of experts."""

from collections.abc import Callable
from typing import Any

from opgauge.drafts.drafter import Drafter, spec
from opgauge.drafts.ops.movement import parts
from opgauge.package import Ref
from opgauge.package.dtypes import Array

_OPERANDS = ("query", "key", "value", "g", "beta", "state")


def gdn(d: Drafter, *operands: Array, qk_l2norm: bool = False, snapshots: int = 1) -> list[Ref]:
    """`reference/ops/gated_delta_rule.py` has the shapes of the six operands."""
    given = dict(zip(_OPERANDS, map(d.activation, operands), strict=True))
    results = [spec(d.dtype, d.shape(given[name])) for name in ("value", "state")]
    op = "native.gated_delta_rule.default"
    return d.node(op, results, **given, qk_l2norm=qk_l2norm, snapshots=snapshots)


def moe(d: Drafter, x: Array, ids: Array, shares: Array, gate_up: Array, down: Array) -> Ref:
    """`x` is [M, K], `ids` and `shares` are [M, chosen], and the weights are [experts, 2 N, K]
    and [experts, K, N]."""
    (tokens, width), hidden, pairs = x.shape, down.shape[2], ids.shape

    def viewed(value: Ref, *shape: int) -> Ref:
        return d.call("aten.view_copy.default", shape, self=value, size=list(shape))

    def through(name: str, weights: Array, column: Ref) -> Ref:
        stored, shape = d.parameter(name, weights), (*pairs, *weights.shape[1:])
        own = d.call("aten.index.Tensor", shape, self=stored, indices=[chosen])
        return d.call("aten.matmul.default", (*shape[:-1], 1), self=own, other=column)

    inputs, chosen, weighting = d.activation(x), d.input(ids), d.activation(shares)
    both = through("gate_up", gate_up, viewed(inputs, tokens, 1, width, 1))
    gate, up = parts(d, both, [hidden, hidden], 2)
    gate = d.call("aten.silu.default", d.shape(gate), self=gate)
    each = through("down", down, d.call("aten.mul.Tensor", d.shape(up), self=gate, other=up))
    operands = {"self": viewed(each, *pairs, width), "other": viewed(weighting, *pairs, 1)}
    weighted = d.call("aten.mul.Tensor", (*pairs, width), **operands)
    return d.call(
        "aten.sum.dim_IntList", x.shape, self=weighted, dim=[1], keepdim=False, dtype=None
    )


OPS: dict[str, Callable[..., Any]] = {"gdn": gdn, "moe": moe}
