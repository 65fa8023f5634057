"""ONNX. `reader` opens a file, `operator` finds a node's translation, and `ops/` has those.

It reads any opset; external data; Q/DQ per tensor, channel or block; the QOperator and dynamic
forms; and branches, loops and functions. Of ONNX Runtime's own ops, it has `MatMulNBits`, the fused
norms, GELUs, convolutions and attentions, and the `QLinear` family.

Without a translation are the ops on strings and optionals, those for training or random numbers,
`Unique`, `Det`, `MaxUnpool`, `DeformConv`, `RoiAlign`, `NonMaxSuppression` and a few rarer ones.
"""

from opgauge.models.onnx.reader import read

__all__ = ["read"]
