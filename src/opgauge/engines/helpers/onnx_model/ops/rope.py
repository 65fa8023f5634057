"""Rotary position embeddings. RotaryEmbedding turns the pairs, and is given its two tables."""

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.errors import Unsupported
from opgauge.package import Node
from opgauge.package.dtypes import F32


def _rope(t: Translator, node: Node) -> list[str]:
    x, positions, frequencies = (node.args[key] for key in ("input", "position_ids", "inv_freq"))
    width = 2 * t.shape(frequencies.name)[0]
    if not width:  # to ONNX, a width of 0 means the whole head
        raise Unsupported("a rope without frequencies")
    column = t.op("Unsqueeze", t.cast(positions, F32), np.array([-1]))
    angles = t.op("Mul", column, t.cast(frequencies, F32))
    # The kernel doesn't broadcast one row of positions over the batch.
    batch = t.op("Concat", t.op("Shape", x, end=1), np.array([1, 1]), axis=0)
    angles = t.op("Expand", angles, batch)
    scale = np.array(node.args["attention_scale"], F32)
    cos, sin = (
        t.cast(t.op("Mul", t.op(function, angles), scale), t.result_dtype(node))
        for function in ("Cos", "Sin")
    )
    interleaved = int(node.args["interleaved"])
    return [
        t.op("RotaryEmbedding", x, cos, sin, interleaved=interleaved, rotary_embedding_dim=width)
    ]


TRANSLATIONS = [("native.rope.default", _rope)]
