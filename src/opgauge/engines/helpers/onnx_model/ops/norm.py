"""RMS and layer normalization."""

from functools import partial

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.errors import Unsupported
from opgauge.package import Node


def _norm(kind: str, t: Translator, node: Node) -> list[str]:
    x, row, eps = (node.args[key] for key in ("input", "normalized_shape", "eps"))
    if not row or list(t.method.graph.specs[node.outputs[0].name].shape[-len(row) :]) != row:
        raise Unsupported(f"{node.op} over other than the last axes of a fixed shape")
    dtype = t.result_dtype(node)
    weight = t.cast(node.args["weight"] or np.ones(row, dtype), dtype)
    bias = [t.cast(node.args["bias"], dtype)] if node.args.get("bias") else []
    epsilon = float(np.finfo(np.promote_types(dtype, np.float32)).eps if eps is None else eps)
    return [t.op(kind, x, weight, *bias, axis=-len(row), epsilon=epsilon)]


TRANSLATIONS = [
    ("aten.rms_norm.default", partial(_norm, "RMSNormalization")),
    ("aten.layer_norm.default", partial(_norm, "LayerNormalization")),
    ("aten.native_layer_norm.default", partial(_norm, "LayerNormalization")),
]
