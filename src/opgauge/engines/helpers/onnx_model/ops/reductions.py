"""Reductions along some axes. ONNX has none for the median."""

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translation, Translator
from opgauge.package import Node


def _reduce(kind: str) -> Translation:
    def translate(t: Translator, node: Node) -> list[str]:
        x, axes = t.cast(node.args["self"], t.result_dtype(node)), node.args.get("dim") or []
        keep = int(node.args.get("keepdim", False))
        return [t.op(kind, x, np.array(axes, np.int64), keepdims=keep)]

    return translate


def _locate(kind: str) -> Translation:
    def translate(t: Translator, node: Node) -> list[str]:
        x, axis = node.args["self"], node.args["dim"]
        if axis is None:
            x, axis = t.op("Reshape", x, np.array([-1])), 0
        shape = np.array(t.shape(node.outputs[0].name), np.int64)
        return [t.op("Reshape", t.op(kind, x, axis=axis), shape, allowzero=1)]

    return translate


TRANSLATIONS = [
    ("aten.amax.default", _reduce("ReduceMax")),
    ("aten.amin.default", _reduce("ReduceMin")),
    ("aten.argmax.default", _locate("ArgMax")),
    ("aten.argmin.default", _locate("ArgMin")),
    ("aten.mean.default", _reduce("ReduceMean")),
    ("aten.mean.dim", _reduce("ReduceMean")),
    ("aten.sum.default", _reduce("ReduceSum")),
    ("aten.sum.dim_IntList", _reduce("ReduceSum")),
]
