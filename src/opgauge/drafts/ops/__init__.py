"""A function for each op of the catalog. It takes a Drafter, the operands and the attributes."""

from collections.abc import Callable, Sequence

from opgauge.drafts.ops import blocks, layers, movement, plain, quantization
from opgauge.package import Ref
from opgauge.package.dtypes import METHOD_DTYPES

OPS: dict[str, Callable[..., Ref | Sequence[Ref]]] = {
    name: function
    for family in (layers, plain, quantization, movement, blocks)
    for name, function in family.OPS.items()
}


def dtypes_of(op: str) -> tuple[str, ...]:
    if op in ("gru", "quantize_w8", *blocks.OPS):
        return ("f32",)
    return ("f32", "f16") if op in (*quantization.OPS, "sdpa_grouped") else tuple(METHOD_DTYPES)
