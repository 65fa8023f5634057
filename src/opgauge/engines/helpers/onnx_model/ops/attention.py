"""Softmax and attention."""

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Operand, Translator
from opgauge.errors import Unsupported
from opgauge.package import Node


def _softmax(t: Translator, node: Node) -> list[str]:
    x = t.cast(node.args["self"], t.result_dtype(node))
    return [t.op("Softmax", x, axis=node.args["dim"])]


def _attention(t: Translator, node: Node) -> list[str]:
    args, rank = node.args, len(t.method.graph.specs[node.outputs[0].name].shape)
    if args["dropout_p"] or rank > 4:
        raise Unsupported("attention with dropout, or with more than one batch dimension")
    # With three dimensions, Attention would look for the heads in the last.
    added = np.arange(4 - rank)
    operands: list[Operand] = [args[key] for key in ("query", "key", "value")]
    if added.size:
        operands = [t.op("Unsqueeze", operand, added) for operand in operands]
    if args["attn_mask"] is not None:
        # The kernel broadcasts a mask over batches and heads, but not over queries or keys.
        sizes = (t.op("Shape", operand, start=2, end=3) for operand in operands[:2])
        operands.append(t.op("Expand", args["attn_mask"], t.op("Concat", *sizes, axis=0)))
    scale = {} if args["scale"] is None else {"scale": float(args["scale"])}
    y = t.op("Attention", *operands, is_causal=int(args["is_causal"]), **scale)
    return [t.op("Squeeze", y, added) if added.size else y]


TRANSLATIONS = [
    ("aten._softmax.default", _softmax),
    ("aten.softmax.int", _softmax),
    ("aten.scaled_dot_product_attention.default", _attention),
]
