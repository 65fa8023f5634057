"""A function for each op of the catalog. It takes a Drafter, the operands and the attributes."""

from collections.abc import Callable, Sequence

from opgauge.drafts.ops import layers, plain, quantization
from opgauge.package import Ref
from opgauge.package.dtypes import METHOD_DTYPES

OPS: dict[str, Callable[..., Ref | Sequence[Ref]]] = layers.OPS | plain.OPS | quantization.OPS


def dtypes_of(op: str) -> tuple[str, ...]:
    if op in ("gru", "quantize_w8"):
        return ("f32",)
    return ("f32", "f16") if op in quantization.OPS else tuple(METHOD_DTYPES)
