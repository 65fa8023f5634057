"""The operands of a pointwise op. torch promotes their dtypes, and ONNX does not."""

from typing import Any

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Operand, Translation, Translator
from opgauge.package import Node, Ref
from opgauge.package.dtypes import F32, is_float


def operand(t: Translator, node: Node, value: Any, wide: bool = False) -> Operand:
    """A tensor or a number in the result's dtype.

    `wide` is for an op that takes several of ONNX's, which would each round to f16.
    """
    dtype = t.result_dtype(node)
    dtype = np.promote_types(dtype, F32) if wide and is_float(dtype) else dtype
    if not isinstance(value, Ref):
        return np.array(value).astype(dtype)
    return value if t.dtype(value.name) == dtype else t.cast(value, dtype)


def operands(t: Translator, node: Node, *keys: str, wide: bool = False) -> list[Operand]:
    return [operand(t, node, node.args[key], wide) for key in keys]


def direct(kind: str, *keys: str, **attributes: str) -> Translation:
    """`keys` name the operands after `self`, and `attributes` the arguments that give them."""

    def translate(t: Translator, node: Node) -> list[str]:
        given = {name: node.args[key] for name, key in attributes.items()}
        given = {name: v if isinstance(v, str) else float(v) for name, v in given.items()}
        return [t.op(kind, *operands(t, node, "self", *keys), **given)]

    return translate
