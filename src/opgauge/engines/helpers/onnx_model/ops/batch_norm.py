"""Batch normalization, by stored statistics or by those of the batch."""

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.package import Node

# ONNX wants all four vectors. One that the node lacks is filled with the value that does nothing.
_NEUTRAL = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}


def _batch_norm(t: Translator, node: Node) -> list[str]:
    x, dtype = node.args["input"], t.result_dtype(node)
    channels = t.op("Shape", x, start=1, end=2)
    # A 16-bit model may keep its statistics in float32, and the kernel takes only one dtype.
    wide = np.promote_types(dtype, np.float32)
    vectors = [
        t.cast(node.args.get(key) or t.op("Expand", np.array(neutral), channels), wide)
        for key, neutral in _NEUTRAL.items()
    ]
    training = int(node.args.get("training", False))  # which has two more outputs in ONNX
    attributes = {"epsilon": float(node.args["eps"]), "training_mode": training}
    y, *_ = t.several(
        1 + 2 * training, "BatchNormalization", t.cast(x, wide), *vectors, **attributes
    )
    return [t.cast(y, dtype)]


TRANSLATIONS = [
    ("aten._native_batch_norm_legit.no_stats", _batch_norm),
    ("aten._native_batch_norm_legit_no_training.default", _batch_norm),
]
